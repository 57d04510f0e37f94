"""A matrix's effects and a search's trials, as tables."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

from enginebench.analyse.metrics import E2E, METRICS, THROUGHPUT
from enginebench.analyse.summary import Effect, Summary, TuningReport
from enginebench.analyse.wording import percent, to_precision
from enginebench.report.table import Figure, Table, csv_verdict, verdict_words
from enginebench.report.words import where
from enginebench.results.searches import Trial
from enginebench.study.sweeps import choice_text, value_text


def _subject(effect: Effect, wording: Callable[[str, bool], str] = verdict_words) -> list[str]:
    values = (value_text(effect.setting, value) for value in (effect.baseline, effect.value))
    words = wording(effect.verdict, effect.holds_overall)
    return [effect.matrix, effect.setting, *values, words]


def effects(summary: Summary) -> Table:
    figures = ["change %", "95% low", "95% high", "least %", "most %"]
    rows = [
        [*_subject(e, csv_verdict), e.change_pct, e.low_pct, e.high_pct, e.least_pct, e.most_pct]
        for e in summary.effects
    ]
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(figures, "{:+.1f}".format)
    columns = ["matrix", "setting", "from", "to", "verdict", *figures]
    whole = Table("What each setting does", columns, rows, formats)
    return replace(effects_to_read(summary), for_csv=whole)


def effects_to_read(summary: Summary) -> Table:
    def span(*ends: float | None) -> Figure | None:
        known = [end for end in ends if end is not None]
        return Figure(" to ".join(percent(end, None, None) for end in known)) if known else None

    rows = [
        [
            *(*_subject(e), span(e.change_pct), span(e.low_pct, e.high_pct)),
            span(e.least_pct, e.most_pct) if e.pairs > 1 else None,
        ]
        for e in summary.effects
    ]
    columns = ["matrix", "setting", "from", "to", "verdict", "change", "95% interval"]
    by = summary.ranked_by
    title = (
        f"What each setting does to {METRICS[by.metric].words}{where(summary, by.cell)}"
        if by
        else ""
    )
    return Table(title, [*columns, "across the others"], rows).without_empty_columns()


def trials(summary: Summary) -> Table:
    columns = ["variant", "settings", "trial", "status", "objective", "meets targets"]
    rows = [
        [
            *(search.variant, choice_text(t.settings), t.number, t.status, t.value),
            None if t.meets_targets is None else "yes" if t.meets_targets else "no",
            *(t.output_tokens_per_s, t.e2e_ms, t.error),
        ]
        for search in summary.tuning
        for t in search.trials
    ]
    return Table("Trials", [*columns, THROUGHPUT.column, E2E.column, "error"], rows)


def by_settings(search: TuningReport) -> list[list[Trial]]:
    """The pick first; then those that lasted longest, and among them the best."""
    groups: dict[str, list[Trial]] = {}
    for trial in search.trials:
        groups.setdefault(choice_text(trial.settings), []).append(trial)
    sign = -1 if METRICS[search.metric].higher_is_better else 1

    def order(own: list[Trial]) -> tuple[Any, ...]:
        is_out = own[-1].status != "ok"
        return (
            own[0].settings != search.settings,
            is_out,
            -len(own),
            sign * (mean(own, "value") or 0),
        )

    return sorted(groups.values(), key=order)


def mean(own: list[Trial], figure: str) -> float | None:
    known = [value for trial in own if (value := getattr(trial, figure)) is not None]
    return fmean(known) if known else None


def outcome(search: TuningReport, own: list[Trial]) -> str | None:
    if own[-1].status != "ok":
        return "ran out of memory" if own[-1].status == "infeasible" else f"failed: {own[-1].error}"
    if own[0].settings == search.settings:
        return "picked"
    misses = sum(trial.meets_targets is False for trial in own)
    return "misses the targets" if 2 * misses >= len(own) else None


def trials_to_read(search: TuningReport) -> Table:
    figures = {METRICS[search.metric].column: "value"}
    figures = {metric.column: metric.name for metric in (THROUGHPUT, E2E)} | figures
    rows = [
        [
            *(value_text(key, value) for key, value in own[0].settings.items()),
            len(own),
            *(mean(own, figure) for figure in figures.values()),
            outcome(search, own),
        ]
        for own in by_settings(search)
    ]
    formats: dict[str, Callable[[float], str]] = dict.fromkeys(
        figures, lambda value: to_precision(value, None)
    )
    columns = [*search.settings, "trials", *figures, "outcome"]
    return Table(f"The trials of {search.variant}, which are not results", columns, rows, formats)
