"""The plots. Each function returns None where the study has nothing for it to show."""

import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plotnine as p9
import polars as pl
from PIL import Image, ImageDraw
from plotnine.exceptions import PlotnineWarning

from enginebench.analyse.metrics import METRICS, THROUGHPUT
from enginebench.analyse.row import CellId, mean_of, values
from enginebench.analyse.summary import Summary
from enginebench.analyse.wording import number
from enginebench.report.choice_plots import ChoicePlots
from enginebench.report.outputs import EMPTY_SVG, MOST_PICTURE_BYTES, NOTHING_TO_SHOW, PLOTS
from enginebench.report.style import WIDTH_IN, Style, few_breaks, use_plain_text, with_direction
from enginebench.report.traffic_plots import TrafficPlots
from enginebench.results.folder import ResultsFolder

_MOST_MARKS = 64
"""Down one panel. Cells are left out to keep to this, and never variants."""
_MOST_PANELS = 8
_POINTS_PER_RUN = 60
_MOST_POINTS = 3000
_ROW_LABEL_COLUMNS = 30
_DPI = 130
_T = TypeVar("_T")


def _first(items: Iterable[_T], most: int, noun: str) -> tuple[list[_T], str]:
    """As many as fit, and the words for a caption where that is not all."""
    distinct = list(dict.fromkeys(items))
    kept = distinct[: max(most, 1)]
    limit = f"The first {len(kept)} of {len(distinct)} {noun}; the tables hold all."
    return kept, limit if kept != distinct else ""


class Plots:
    def __init__(self, summary: Summary, stored: ResultsFolder) -> None:
        self._summary, self._stored, self._groups = summary, stored, summary.by_cell()
        variants, workloads = list(stored.study.variants), list(stored.study.workloads)
        self.style = Style(variants, "".join(workloads))
        self._workloads = self.style.labels(workloads, "workload")
        self._cells = self.style.labels(
            [c.label for c in stored.study.cells], "cell", _ROW_LABEL_COLUMNS
        )

    def _caption(self, rows: list[dict[str, Any]], limit: str = "") -> str:
        return self.style.caption({row["variant"] for row in rows}, limit)

    def ranking(self) -> p9.ggplot | None:
        by, ranks = self._summary.ranked_by, self._summary.ranking
        if not (by and ranks):
            return None
        tied = sum(rank.tied_with_best for rank in ranks)
        rows: list[dict[str, Any]] = [
            {
                "variant": rank.variant,
                "value": rank.value,
                "low": rank.value if rank.low is None else rank.low,
                "high": rank.value if rank.high is None else rank.high,
                "words": value + (", tied for best" if rank.tied_with_best and tied > 1 else ""),
            }
            for rank, (value, _) in zip(ranks, self._summary.ranking_texts(), strict=True)
        ]
        runs: list[dict[str, Any]] = [
            {"variant": rank.variant, "value": figure}
            for rank in ranks
            for figure in values(self._groups[rank.variant, by.cell], by.metric)
        ]
        # The interval of two runs can be many times the figure, which would then not be seen.
        reach = 1.5 * max(run["value"] for run in runs) or 1
        frame = self.style.frame(rows)
        frame["high"] = frame["high"].clip(upper=reach)
        frame["end"] = frame["high"].clip(lower=max(run["value"] for run in runs)) + reach / 60
        order = [self.style.names[rank.variant] for rank in reversed(ranks)]
        height = 0.9 + len(ranks) * (0.15 + 0.11 * max(name.count("\n") + 1 for name in order))
        limit = "An interval is cut at the edge." * any(row["high"] > reach for row in rows)
        caption = self._caption(rows, limit)
        title = with_direction(by.metric, METRICS[by.metric].column)
        return (
            self.style.plot(frame, height, caption, x="variant", y="value")
            + p9.geom_col(p9.aes(fill="variant"), width=0.65, alpha=0.35, size=0)
            + p9.geom_linerange(p9.aes(ymin="low", ymax="high"), size=0.9)
            + p9.geom_point(data=self.style.frame(runs), size=1.6, alpha=0.7)
            + p9.geom_text(p9.aes(y="end", label="words"), color="#1b1f24", ha="left", size=9)
            + p9.scale_x_discrete(limits=order)
            + p9.scale_y_continuous(expand=(0, 0, 0.3 if tied > 1 else 0.1, 0))
            + p9.coord_flip()
            + p9.labs(x="", y=f"{title} in {self._cells[str(by.cell)]}".replace("\n", " "))
            + p9.theme(
                legend_position="none",
                figure_size=(WIDTH_IN, height + 0.17 * len(caption.splitlines())),
            )
        )

    def gaps(self) -> p9.ggplot | None:
        drawable = [
            c
            for c in self._summary.comparisons
            if c.change_pct is not None and c.verdict != "invalid"
        ]
        if not drawable:
            return None
        pairs = {c.pair for c in drawable}
        cells, limit = _first((c.cell for c in drawable), _MOST_MARKS // len(pairs), "cells")
        shown = [c for c in drawable if c.cell in cells]
        is_one_baseline = len({c.baseline for c in shown}) == 1
        names = {name: label.replace("\n", " ") for name, label in self.style.names.items()}
        rows = [
            {
                "variant": c.candidate,
                "row": self._cells[str(c.cell)]
                + (
                    "" if is_one_baseline else f"\nagainst {names[c.baseline][:_ROW_LABEL_COLUMNS]}"
                ),
                "panel": with_direction(c.metric),
                "change": c.change_pct,
                "low": c.change_pct if c.low_pct is None else c.low_pct,
                "high": c.change_pct if c.high_pct is None else c.high_pct,
                "noise": c.noise_pct or 0,
            }
            for c in shown
        ]
        frame = self.style.frame(rows, "row", "panel")
        dodge = p9.position_dodge(0.75)
        against = f" against {names[shown[0].baseline]}"[:60] if is_one_baseline else ""
        caption = self.style.caption({name for c in shown for name in c.pair}, limit)
        height = self._height(frame) * -(-frame["panel"].nunique() // 3)
        return (
            self.style.plot(
                frame,
                min(height, 22),
                caption,
                x="row",
                y="change",
                shape="variant",
                group="variant",
            )
            + p9.geom_linerange(
                p9.aes(ymin="-noise", ymax="noise"), color="#d9d9d9", size=4, position=dodge
            )
            + p9.geom_hline(yintercept=0, color="#555555")
            + p9.geom_pointrange(
                p9.aes(ymin="low", ymax="high", fill="variant"), position=dodge, size=0.6
            )
            + p9.scale_x_discrete(limits=list(reversed(frame["row"].cat.categories)))
            + p9.scale_y_continuous(breaks=few_breaks)
            + p9.coord_flip()
            + p9.facet_wrap("panel", scales="free_x", ncol=min(frame["panel"].nunique(), 3))
            + p9.labs(x="", y=f"Change{against} (%)")
        )

    def load(self) -> p9.ggplot | None:
        loaded = [row for row in self._summary.cells if row.concurrency or row.rate]
        workloads, limit = _first((row.workload for row in loaded), _MOST_PANELS, "workloads")
        rows: list[dict[str, Any]] = [
            {
                "variant": row.variant,
                "workload": self._workloads[row.workload] + (", by rate" if row.rate else ""),
                "load": row.concurrency or row.rate,
                "metric": METRICS[metric].column,
                "value": getattr(row, metric),
            }
            for row in loaded
            for metric in ("output_tokens_per_s", "ttft_ms", "tpot_ms")
            if getattr(row, metric) is not None and row.workload in workloads
        ]
        if not rows:
            return None
        levels = [f"{load:g}" for load in sorted({row["load"] for row in rows})]
        for row in rows:
            row["panel"] = f"{row['metric']}\n{row['workload']}"
        frame = self.style.frame(rows, "panel")
        frame["load"] = pd.Categorical([f"{row['load']:g}" for row in rows], levels)
        dodge = p9.position_dodge(0.35)
        panel_rows = -(-frame["panel"].nunique() // 3)
        plot = self.style.plot(
            frame,
            0.5 + 2.4 * panel_rows,
            self._caption(rows, limit),
            x="load",
            y="value",
            group="variant",
        )
        return (
            plot
            + p9.stat_summary(fun_y=np.mean, geom="line", position=dodge, show_legend=False)
            + p9.geom_point(
                p9.aes(shape="variant", fill="variant"), position=dodge, alpha=0.7, size=2
            )
            + p9.expand_limits(y=0)
            + p9.facet_wrap("panel", scales="free", ncol=3)
            + p9.labs(
                x="Concurrency, or requests/s for a workload by rate"
                if any(row.rate for row in loaded)
                else "Concurrency",
                y="",
            )
        )

    def tradeoff(self) -> p9.ggplot | None:
        workloads, limit = _first((c.workload for _, c in self._groups), _MOST_PANELS, "workloads")
        rows = [
            {
                "variant": variant,
                "workload": self._workloads[cell.workload],
                "user": 1000 / tpot_ms,
                "total": total,
                "load": number(cell.concurrency or cell.rate or mean_of(runs, "max_load") or 1),
            }
            for (variant, cell), runs in self._groups.items()
            if cell.workload in workloads
            and (tpot_ms := mean_of(runs, "tpot_ms"))
            and (total := mean_of(runs, "output_tokens_per_s"))
        ]
        if not rows:
            return None
        frame = self.style.frame(rows, "workload")
        height = 0.6 + 2.6 * -(-frame["workload"].nunique() // 2)
        return (
            self.style.plot(frame, height, self._caption(rows, limit), x="user", y="total")
            + p9.geom_path(show_legend=False)
            + p9.geom_point(p9.aes(shape="variant", fill="variant"), size=2.5)
            + p9.geom_text(
                p9.aes(label="load"),
                format_string="{}\n",
                va="bottom",
                lineheight=0.6,
                size=8,
                show_legend=False,
            )
            + p9.expand_limits(x=0, y=0)
            + p9.scale_y_continuous(expand=(0.03, 0, 0.1, 0))
            + p9.facet_wrap("workload", scales="free", ncol=2)
            + p9.labs(x="Speed per user (tokens/s)", y=THROUGHPUT.axis)
        )

    def latency(self) -> p9.ggplot | None:
        if not self._summary.cells:
            return None
        requests = self._stored.frame("requests").filter(phase="measured")
        shares, rows = np.linspace(0, 1, 101), []
        cells, limit = _first(self._cells, _MOST_PANELS, "cells")
        labels = {CellId.of(cell): cell.label for cell in self._stored.study.cells}
        groups = requests.partition_by("variant", "workload", "concurrency", "rate", as_dict=True)
        for (variant, *cell), group in groups.items():
            for metric in ("ttft_ms", "tpot_ms", "e2e_ms"):
                times = group[metric].drop_nulls().to_numpy()
                if (label := labels[CellId(*cell)]) in cells and len(times):
                    panel = f"{METRICS[metric].column}\n{self._cells[label]}"
                    quantiles = np.quantile(times, shares, method="inverted_cdf")
                    rows += [
                        {
                            "variant": variant,
                            "panel": panel,
                            "rank": cells.index(label),
                            "ms": ms,
                            "share": 100 * share,
                        }
                        for ms, share in zip(quantiles, shares, strict=True)
                    ]
        if not rows:
            return None
        frame = self.style.frame(sorted(rows, key=lambda row: row["rank"]), "panel")
        height = 0.5 + 1.9 * -(-frame["panel"].nunique() // 3)
        return (
            self.style.plot(frame, height, self._caption(rows, limit), x="ms", y="share")
            + p9.geom_path(p9.aes(linetype="variant"), size=0.8)
            + p9.expand_limits(x=0)
            + p9.scale_x_continuous(breaks=few_breaks)
            + p9.facet_wrap("panel", scales="free_x", ncol=3)
            + p9.labs(x="Latency (ms)", y="Requests at or under (%)")
        )

    def roofline(self) -> p9.ggplot | None:
        most = _MOST_MARKS // len(self.style.names)
        cells, limit = _first((cell for _, cell in self._groups), most, "cells")
        rows = [
            {"variant": variant, "row": self._cells[str(cell)], "phase": phase, "share": share}
            for (variant, cell), runs in self._groups.items()
            for phase in ("prefill", "decode", "throughput")
            if cell in cells and (share := mean_of(runs, f"{phase}_roofline_pct")) is not None
        ]
        if not rows:
            return None
        frame = self.style.frame(rows, "row", "phase")
        return (
            self.style.plot(
                frame,
                self._height(frame),
                self._caption(rows, limit),
                x="row",
                y="share",
                fill="variant",
            )
            + p9.geom_col(
                position=p9.position_dodge(0.8, preserve="single"), width=0.7, show_legend=False
            )
            + p9.geom_point(
                p9.aes(shape="variant"), position=p9.position_dodge(0.8, preserve="single"), size=2
            )
            + p9.geom_hline(yintercept=100, linetype="dashed")
            + p9.scale_x_discrete(limits=list(reversed(frame["row"].cat.categories)))
            + p9.coord_flip()
            + p9.facet_wrap("phase", nrow=1)
            + p9.labs(x="", y="Share of the roofline estimate (%)")
        )

    def telemetry(self) -> p9.ggplot | None:
        readings = {"clock_mhz": "Clock (MHz)", "temperature_c": "Temperature (°C)"}
        readings |= {"power_w": "Power (W)", "load_pct": "Load (%)"}
        rows: list[dict[str, Any]] = []
        spans: list[dict[str, Any]] = []
        offset_s, previous_end = 0.0, None
        points = min(_POINTS_PER_RUN, _MOST_POINTS // max(len(self._stored.runs), 1) + 2)
        for run in self._stored.runs:
            start = datetime.fromisoformat(run.record.started).timestamp()
            seconds = run.record.seconds
            # Long pauses between sittings are closed up, or they would be all there is to see.
            offset_s += min(max(start - previous_end, 0), 300) if previous_end else 0
            minutes = ((pl.col("time") - start + offset_s) / 60).alias("minutes")
            bucket = ((pl.col("time") - start) / max(seconds, 1) * points).cast(int).alias("bucket")
            samples = run.tables.telemetry.group_by("device", bucket).agg(
                minutes.mean(), pl.col(list(readings)).mean()
            )
            rows += [
                {
                    "variant": run.variant,
                    "line": f"{len(spans)} {sample['device']}",
                    "minutes": sample["minutes"],
                    "reading": title,
                    "value": sample[column],
                }
                for column, title in readings.items()
                for sample in samples.iter_rows(named=True)
                if sample[column] is not None
            ]
            spans.append(
                {"variant": run.variant, "start": offset_s / 60, "end": (offset_s + seconds) / 60}
            )
            offset_s, previous_end = offset_s + seconds, start + seconds
        if not rows:
            return None
        frame = self.style.frame(rows, "reading")
        band = p9.aes(xmin="start", xmax="end", fill="variant")
        return (
            self.style.plot(
                frame,
                0.6 + 1.3 * frame["reading"].nunique(),
                self._caption(rows),
                x="minutes",
                y="value",
                group="line",
            )
            + p9.geom_rect(
                band,
                self.style.frame(spans),
                ymin=-np.inf,
                ymax=np.inf,
                alpha=0.12,
                inherit_aes=False,
                show_legend=False,
            )
            + p9.geom_line(show_legend=True)
            + p9.expand_limits(y=0)
            + p9.facet_wrap("reading", scales="free_y", ncol=1)
            + p9.labs(x="Time into the study (min)", y="")
        )

    @staticmethod
    def _height(frame: pd.DataFrame) -> float:
        lines = max(label.count("\n") + 1 for label in frame["row"].cat.categories)
        per_row = max(0.12 + 0.17 * frame["variant"].nunique(), 0.1 + 0.17 * lines)
        return float(min(1.3 + per_row * frame["row"].nunique(), 22))


def save_plots(summary: Summary, stored: ResultsFolder, folder: Path) -> None:
    use_plain_text()
    folder.mkdir(exist_ok=True)
    plots = Plots(summary, stored)
    makers = plots, ChoicePlots(summary, plots.style), TrafficPlots(summary, plots.style)
    with warnings.catch_warnings():
        # Such as a line with one point: true, harmless, and nothing that a user can act on.
        warnings.simplefilter("ignore", PlotnineWarning)
        for name in PLOTS:
            png, svg = folder / f"{name}.png", folder / f"{name}.svg"
            if not (plot := next(getattr(one, name) for one in makers if hasattr(one, name))()):
                _save_empty(png, svg)
                continue
            figure = plots.style.draw(plot)
            figure.savefig(png, dpi=_DPI)
            figure.savefig(svg, metadata={"Date": None, "Creator": None})
            plt.close(figure)
            if png.stat().st_size > MOST_PICTURE_BYTES:
                Image.open(png).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(png)


def _save_empty(png: Path, svg: Path) -> None:
    picture = Image.new("L", (320, 40), "white")
    ImageDraw.Draw(picture).text((10, 15), NOTHING_TO_SHOW, fill="black")
    picture.save(png)
    svg.write_text(EMPTY_SVG)
