"""The plots. Each function returns None where the study has nothing for it to show."""

import warnings
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plotnine as p9
import polars as pl
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from plotnine.exceptions import PlotnineWarning

from enginebench.analyse.metrics import METRICS
from enginebench.analyse.row import CellId, mean_of, values
from enginebench.analyse.summary import Summary
from enginebench.report.buyer_plots import BuyerPlots
from enginebench.report.cause_plot import CausePlot
from enginebench.report.choice_plots import ChoicePlots
from enginebench.report.outputs import EMPTY_SVG, MOST_PICTURE_BYTES, NOTHING_TO_SHOW, PHONE, PLOTS
from enginebench.report.style import (
    MOST_PANELS,
    Style,
    few_breaks,
    first_few,
    use_plain_text,
    with_direction,
)
from enginebench.report.traffic_plots import TrafficPlots
from enginebench.report.words import ranked_figure, ranking_texts, where
from enginebench.results.folder import ResultsFolder

_MOST_MARKS = 64
"""Down one panel. Cells are left out to keep to this, and never variants."""
_POINTS_PER_RUN = 60
_MOST_POINTS = 3000
_ROW_LABEL_COLUMNS = 30
_DPI = 130


class Plots:
    def __init__(self, summary: Summary, stored: ResultsFolder, *, is_narrow: bool = False) -> None:
        self._summary, self._stored, self._groups = summary, stored, summary.by_cell()
        variants, workloads = list(stored.study.variants), list(stored.study.workloads)
        self.style = Style(variants, "".join(workloads), is_narrow=is_narrow)
        self._workloads = self.style.labels(workloads, "workload")
        cells = [cell.label for cell in stored.study.cells]
        self._cells = self.style.labels(cells, "load", _ROW_LABEL_COLUMNS)
        self._rows = self.style.labels(cells, "load", 16) if is_narrow else self._cells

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
                "words": value + (", tied" if rank.tied_with_best and tied > 1 else ""),
            }
            for rank, (value, _) in zip(ranks, ranking_texts(self._summary), strict=True)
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
        height = 1.1 + len(ranks) * (0.15 + 0.11 * max(name.count("\n") + 1 for name in order))
        limit = "An interval is cut at the edge." * any(row["high"] > reach for row in rows)
        caption = self._caption(rows, limit)
        title = ranked_figure(self._summary) + where(self._summary, by.cell)
        title = with_direction(by.metric, self.style.labels([title], "figure", 70)[title])
        room = (0.2 if tied > 1 else 0.1) * (3 if self.style.is_narrow else 1)
        return (
            self.style.plot(frame, height, caption, x="variant", y="value")
            + p9.geom_col(p9.aes(fill="variant"), width=0.65, alpha=0.35, size=0)
            + p9.geom_linerange(p9.aes(ymin="low", ymax="high"), size=0.9)
            + p9.geom_point(data=self.style.frame(runs), size=1.6, alpha=0.7)
            + p9.geom_text(p9.aes(y="end", label="words"), color="#1b1f24", ha="left", size=9)
            + p9.scale_x_discrete(limits=order)
            + p9.scale_y_continuous(expand=(0, 0, room, 0), breaks=few_breaks)
            + p9.coord_flip()
            + p9.labs(x="", y=title)
            + p9.theme(
                legend_position="none",
                figure_size=(
                    self.style.width_in,
                    height + 0.17 * (len(caption.splitlines()) + 2 * self.style.is_narrow),
                ),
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
        cells, limit = first_few((c.cell for c in drawable), _MOST_MARKS // len(pairs), "loads")
        shown = [c for c in drawable if c.cell in cells]
        is_one_baseline = len({c.baseline for c in shown}) == 1
        names = {name: label.replace("\n", " ") for name, label in self.style.names.items()}
        rows = [
            {
                "variant": c.candidate,
                "row": self._rows[str(c.cell)]
                + ("" if is_one_baseline else f"\nagainst {self.style.names[c.baseline]}"),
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
        panels = frame["panel"].nunique()
        height = self._height(frame) * self.style.panel_rows(panels, 3)
        return (
            self.style.plot(
                frame,
                min(height, 66 if self.style.is_narrow else 22),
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
            + self.style.facets("panel", panels, 3, "free_x")
            + p9.labs(x="", y=f"Change{against} (%)")
        )

    def load(self) -> p9.ggplot | None:
        loaded = [row for row in self._summary.cells if row.concurrency or row.rate]
        workloads, limit = first_few((row.workload for row in loaded), MOST_PANELS, "workloads")
        rows: list[dict[str, Any]] = [
            {
                "variant": row.variant,
                "workload": self._workloads[row.workload] + (", by rate" if row.rate else ""),
                "load": row.concurrency or row.rate,
                "metric": METRICS[metric].axis,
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
        panels = frame["panel"].nunique()
        plot = self.style.plot(
            frame,
            0.5 + 2.2 * self.style.panel_rows(panels, 3),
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
            + self.style.facets("panel", panels, 3, "free")
            + p9.labs(
                x="Requests at a time, or requests a second for a workload by rate"
                if any(row.rate for row in loaded)
                else "Requests at a time",
                y="",
            )
        )

    def latency(self) -> p9.ggplot | None:
        if not self._summary.cells:
            return None
        requests = self._stored.frame("requests").filter(phase="measured")
        shares, rows = np.linspace(0, 1, 101), []
        cells, limit = first_few(self._cells, MOST_PANELS, "loads")
        labels = {CellId.of(cell): cell.label for cell in self._stored.study.cells}
        groups = requests.partition_by("variant", "workload", "concurrency", "rate", as_dict=True)
        for (variant, *cell), group in groups.items():
            for metric in ("ttft_ms", "tpot_ms", "e2e_ms"):
                times = group[metric].drop_nulls().to_numpy()
                if (label := labels[CellId(*cell)]) in cells and len(times):
                    panel = f"{METRICS[metric].words}\n{self._cells[label]}"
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
        panels = frame["panel"].nunique()
        height = 0.5 + 1.9 * self.style.panel_rows(panels, 3)
        return (
            self.style.plot(frame, height, self._caption(rows, limit), x="ms", y="share")
            + p9.geom_path(p9.aes(linetype="variant"), size=0.8)
            + p9.expand_limits(x=0)
            + p9.scale_x_continuous(breaks=few_breaks)
            + self.style.facets("panel", panels, 3, "free_x")
            + p9.labs(x="Latency (ms)", y="Requests at or under (%)")
        )

    def roofline(self) -> p9.ggplot | None:
        most = _MOST_MARKS // len(self.style.names)
        cells, limit = first_few((cell for _, cell in self._groups), most, "loads")
        rows = [
            {"variant": variant, "row": self._rows[str(cell)], "phase": phase, "share": share}
            for (variant, cell), runs in self._groups.items()
            for phase in ("prefill", "decode", "throughput")
            if cell in cells and (share := mean_of(runs, f"{phase}_roofline_pct")) is not None
        ]
        if not rows:
            return None
        frame = self.style.frame(rows, "row", "phase")
        panels = frame["phase"].nunique()
        return (
            self.style.plot(
                frame,
                self._height(frame) * self.style.panel_rows(panels, 3),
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
            + self.style.facets("phase", panels, 3, "fixed")
            + p9.labs(x="", y="Share of the hardware's limit (%)")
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

    def _height(self, frame: pd.DataFrame) -> float:
        lines = max(label.count("\n") + 1 for label in frame["row"].cat.categories)
        per_row = max(0.12 + 0.17 * frame["variant"].nunique(), 0.1 + 0.17 * lines)
        return float(
            min((0.9 if self.style.is_narrow else 1.3) + per_row * frame["row"].nunique(), 22)
        )


def save_plots(summary: Summary, stored: ResultsFolder, folder: Path) -> None:
    """Draw each plot twice: for a wide screen, and into the folder `phone` for a narrow one."""
    use_plain_text()
    (folder / PHONE).mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        # Such as a line with one point: true, harmless, and nothing that a user can act on.
        warnings.simplefilter("ignore", PlotnineWarning)
        for name, figure in _figures(summary, stored, is_narrow=False):
            _save_svg(figure, folder / f"{name}.svg")
            _save_png(figure, folder / f"{name}.png")
        for name, figure in _figures(summary, stored, is_narrow=True):
            _save_svg(figure, folder / PHONE / f"{name}.svg")


def _figures(
    summary: Summary, stored: ResultsFolder, *, is_narrow: bool
) -> Iterator[tuple[str, Figure | None]]:
    plots = Plots(summary, stored, is_narrow=is_narrow)
    style = plots.style
    makers: list[object] = [plots, BuyerPlots(summary, stored, style)]
    makers += [kind(summary, style) for kind in (CausePlot, ChoicePlots, TrafficPlots)]
    for name in PLOTS:
        plot = next(getattr(one, name) for one in makers if hasattr(one, name))()
        figure = style.draw(plot) if plot else None
        yield name, figure
        if figure:
            plt.close(figure)


def _save_svg(figure: Figure | None, path: Path) -> None:
    if figure:
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    else:
        path.write_text(EMPTY_SVG)


def _save_png(figure: Figure | None, path: Path) -> None:
    if not figure:
        picture = Image.new("L", (320, 40), "white")
        ImageDraw.Draw(picture).text((10, 15), NOTHING_TO_SHOW, fill="black")
        picture.save(path)
        return
    figure.savefig(path, dpi=_DPI)
    if path.stat().st_size > MOST_PICTURE_BYTES:
        Image.open(path).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path)
