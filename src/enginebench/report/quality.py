"""The answers' agreement and marks, as tables."""

from collections.abc import Callable
from typing import Any

from enginebench.analyse.quality.report import Agreement, QualityReport
from enginebench.analyse.quality.words import agreement_texts
from enginebench.analyse.summary import Verdicts
from enginebench.report.table import Figure, Table, verdict_words

_LEAST_SHOWN = 0.0001


def quality(summary: Verdicts) -> Table:
    columns = ["baseline", "candidate", "verdict", "agreement %", "95% low", "95% high"]
    columns += ["KL divergence", "KL low", "KL high", "floor %", "prompts", "positions", "cause"]
    rows = [
        [
            *(*q.pair, q.verdict, q.agreement_pct, q.low_pct, q.high_pct),
            *(q.kl_divergence, q.kl_low, q.kl_high, q.floor and q.floor.agreement_pct),
            *(q.prompts, q.positions, q.cause),
        ]
        for q in summary.quality
    ]
    return Table("Agreement of the answers", columns, rows)


def quality_to_read(summary: Verdicts) -> Table:
    """Each baseline's floor is the row above its candidates."""
    rows: list[list[Any]] = []
    for baseline in dict.fromkeys(report.baseline for report in summary.quality):
        own = [report for report in summary.quality if report.baseline == baseline]
        if floor := own[0].floor:
            rows.append([baseline, "its second start", "floor", *_figures(floor)])
        rows += [[report.candidate, baseline, report.verdict, *_figures(report)] for report in own]
    columns = ["variant", "against", "verdict", "agreement %", "95% interval"]
    columns += ["KL divergence", "its interval", "positions"]
    return Table("Agreement of the answers", columns, rows).without_empty_columns()


def _figures(found: Agreement) -> list[Any]:
    if found.agreement_pct is None:
        return [None] * 5
    divergences: list[Figure | None] = [None, None]
    if found.kl_divergence is not None:
        span = f"{_divergence(found.kl_low)} to {_divergence(found.kl_high)}"
        is_seen = found.kl_divergence >= _LEAST_SHOWN
        divergences = [Figure(_divergence(found.kl_divergence)), Figure(span) if is_seen else None]
    return [*map(Figure, agreement_texts(found)), *divergences, found.positions]


def _divergence(value: float | None) -> str:
    if not value or value < _LEAST_SHOWN:
        return f"under {_LEAST_SHOWN}" if value else "0"
    return f"{value:#.2g}".rstrip(".")


def by_kind(summary: Verdicts) -> Table:
    reports = [report for report in summary.quality if report.by_kind]
    kinds = list(dict.fromkeys(kind for report in reports for kind in report.by_kind))
    rows = [[r.candidate, r.baseline, *map(r.by_kind.get, kinds)] for r in reports]
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(kinds, "{:.0f}".format)
    title = "Agreement by kind of prompt, in percent. Each rests on few prompts"
    return Table(title, ["variant", "against", *kinds], rows, formats)


def marks(summary: Verdicts) -> Table:
    shares = ["right %", "95% low", "95% high"]
    columns = ["variant", "marked", *shares, "cut off", "unread"]
    columns += ["against", "verdict", "lost", "gained", "p"]
    rows = [
        [
            *(own.variant, own.marked, own.right_pct, own.low_pct, own.high_pct),
            *(own.cut_off, own.unread, *flips),
        ]
        for own in summary.accuracy
        for flips in _flips(own.variant, summary.quality) or [[None] * 5]
    ]
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(shares, "{:.0f}".format)
    return Table("Marked answers", columns, rows, formats | {"p": "{:.2g}".format})


def _flips(variant: str, reports: list[QualityReport]) -> list[list[Any]]:
    return [
        [report.baseline, verdict_words(own.verdict), own.lost, own.gained, own.p_value]
        for report in reports
        if report.candidate == variant and (own := report.marks)
    ]


def remarks(summary: Verdicts) -> list[str]:
    lines = [f"{r.candidate} against {r.baseline}: {r.cause}." for r in summary.quality if r.cause]
    lines += [note for report in summary.quality for note in report.notes]
    lines += [
        f"{own.cut_off} of the {own.marked} marked answers of {own.variant} were cut off. "
        "Raise quality.output_tokens."
        for own in summary.accuracy
        if 10 * own.cut_off > own.marked
    ]
    lines += [
        f"{own.unread} of the {own.marked} marked answers of {own.variant} could not be read, and "
        "count as not right. They were cut off, or state no single answer. A prompt that ends with "
        '"Finish with: The answer is ..." gives answers that are easier to read.'
        for own in summary.accuracy
        if own.unread
    ]
    return list(dict.fromkeys(lines))
