"""The summary as tables of text, which the terminal, the page, Markdown and CSV all render."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from enginebench.analyse.metrics import METRICS
from enginebench.study.workload import cell_label

MISSING = "\N{EN DASH}"
Summary = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Any]]
    """Text, numbers, or None for what was not measured."""
    formats: dict[str, Callable[[float], str]] = field(default_factory=dict)

    def text_rows(self) -> list[list[str]]:
        return [
            [self._text(column, value) for column, value in zip(self.columns, row, strict=True)]
            for row in self.rows
        ]

    def is_numeric(self, index: int) -> bool:
        return any(isinstance(row[index], int | float) for row in self.rows)

    def _text(self, column: str, value: Any) -> str:
        if value is None:
            return MISSING
        return value if isinstance(value, str) else self.formats.get(column, number)(value)

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.columns)) if any(row[i] is not None for row in self.rows)]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table(self.title, [self.columns[index] for index in kept], rows, self.formats)


def number(value: float) -> str:
    size = abs(value)
    if size >= 1000 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if size >= 10 else f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def setting_text(value: Any) -> str:
    if value is None:
        return "not set"
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def exit_status(summary: Summary) -> int:
    return int(any(check["status"] == "fail" for check in summary["checks"]))


def label_of(entry: dict[str, Any]) -> str:
    return cell_label(entry["workload"], entry["concurrency"], entry["rate"])


def verdict_words(comparison: dict[str, Any]) -> str:
    verdict = str(comparison["verdict"])
    if verdict == "indistinguishable":
        return "cannot tell apart"
    if verdict in ("faster", "slower") and not comparison["holds_overall"]:
        return f"{verdict}, could be chance"
    return verdict


def comparisons(summary: Summary) -> Table:
    rows = [
        [
            c["baseline"],
            c["candidate"],
            label_of(c),
            METRICS[c["metric"]].column,
            verdict_words(c),
            *(c[key] for key in ("change_pct", "low_pct", "high_pct", "noise_pct")),
            *(c[key] for key in ("baseline_value", "candidate_value")),
            *(
                c[k] if c["verdict"] == "indistinguishable" else None
                for k in ("detectable_pct", "runs_needed")
            ),
        ]
        for c in summary["comparisons"]
    ]
    signed = ["change %", "95% low", "95% high"]
    columns = ["baseline", "candidate", "cell", "metric", "verdict", *signed, "noise %"]
    columns += ["baseline mean", "candidate mean", "can see %", "runs needed"]
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(signed, "{:+.1f}".format)
    return Table(
        "Comparisons",
        columns,
        rows,
        formats | dict.fromkeys(("noise %", "can see %"), "{:.1f}".format),
    )


def cell_means(summary: Summary, columns: list[str]) -> list[dict[str, Any]]:
    """Each variant in each cell, averaged over its runs."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in summary["cells"]:
        groups.setdefault((row["variant"], label_of(row)), []).append(row)
    means = []
    for (_, label), rows in groups.items():
        known = {name: [row[name] for row in rows if row[name] is not None] for name in columns}
        figures = {name: fmean(found) if found else None for name, found in known.items()}
        means.append(rows[0] | figures | {"cell": label, "runs": len(rows)})
    return means


def _per_cell(summary: Summary, title: str, columns: dict[str, str]) -> Table:
    rows = [
        [mean["variant"], mean["cell"], *(mean[name] for name in columns)]
        for mean in cell_means(summary, list(columns))
        if any(mean[name] is not None for name in columns)
    ]
    return Table(title, ["variant", "cell", *columns.values()], rows).without_empty_columns()


def figures(summary: Summary) -> Table:
    columns = {
        "output_tokens_per_s": "tokens/s",
        "ttft_ms": "TTFT ms",
        "ttft_p99_ms": "TTFT p99 ms",
        "tpot_ms": "TPOT ms",
        "itl_ms": "ITL ms",
        "e2e_ms": "E2E ms",
        "goodput_per_s": "goodput /s",
        "slo_attainment_pct": "on target %",
        "max_load": "highest load",
    }
    return _per_cell(summary, "Means over runs", columns)


def roofline(summary: Summary) -> Table:
    phases = ("prefill", "decode", "throughput")
    return _per_cell(
        summary, "Percent of the roofline", {f"{p}_roofline_pct": f"{p} %" for p in phases}
    )


def lengths(summary: Summary) -> Table:
    columns = {
        f"{side}_tokens{suffix}": f"{side} {word}"
        for side in ("input", "output")
        for suffix, word in (("_min", "shortest"), ("", "mean"), ("_max", "longest"))
    }
    columns |= {
        "cached_tokens": "cached mean",
        "requests_ok": "requests",
        "requests_failed": "failed",
    }
    return _per_cell(summary, "Tokens really sent and received, per run", columns)


def resources(summary: Summary) -> Table:
    columns = {
        "joules_per_token": "joules per token",
        "cost_per_million_tokens": f"{summary['currency']} per million tokens",
        "clock_mhz": "clock MHz",
        "temperature_max_c": "hottest °C",
        "queued_max": "most queued",
        "kv_use_max_pct": "most KV use %",
        "preemptions": "preemptions",
        "client_cpu_pct": "client CPU %",
    }
    return _per_cell(summary, "Energy, cost and load", columns)


def startup(summary: Summary) -> Table:
    keys = ("name", "startup_s", "compile_s", "first_start_s")
    rows = [[variant[key] for key in keys] for variant in summary["variants"]]
    return Table("Start-up", ["variant", "start-up s", "compile s", "first start s"], rows)


def settings(summary: Summary) -> Table:
    variants = summary["variants"]
    keys = dict.fromkeys(key for v in variants for key in [*v["settings"], *v["unproved"]])

    def shown(variant: dict[str, Any], key: str) -> str | None:
        value = variant["settings"].get(key)
        text = "" if value is None else setting_text(value)
        mark = (
            " (read back)"
            if key in variant["read_back"]
            else " (unproved)" * (key in variant["unproved"])
        )
        return (text + mark).strip() or None

    rows = [[key, *(shown(variant, key) for variant in variants)] for key in keys]
    return Table("What ran", ["setting", *(variant["name"] for variant in variants)], rows)


def checks(summary: Summary) -> Table:
    rows = [[check["name"], check["status"], check["message"]] for check in summary["checks"]]
    return Table("Checks", ["check", "status", "message"], rows)


def all_tables(summary: Summary) -> dict[str, Table]:
    makers = (comparisons, figures, roofline, lengths, resources, startup, settings, checks)
    return {make.__name__: make(summary) for make in makers}
