"""Gives each comparison its interval and its verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, median

from enginebench.analyse.checks.finding import Check, Finding
from enginebench.analyse.evidence import Design, Evidence
from enginebench.analyse.metrics import METRICS
from enginebench.analyse.objective import deciding_alpha, deciding_metrics
from enginebench.analyse.result import Result, Verdict, Withheld
from enginebench.analyse.row import CellId, Row
from enginebench.analyse.statistics import ALPHA, Gap, gap, holm, odd_run, typical
from enginebench.analyse.wording import number

# A search answers in steps, so runs that land on the same step are not free of noise.
_LEAST_NOISE = {"max_load": 0.02}


def by_run(rows: list[Row], metric: str) -> dict[int, float]:
    """The figures that a verdict may rest on."""
    least = METRICS[metric].least_requests if metric in METRICS else 0
    return {
        row.run: figure
        for row in rows
        if (figure := getattr(row, metric)) is not None
        and (row.requests_ok is None or row.requests_ok >= least)
    }


@dataclass(frozen=True)
class Samples:
    """One metric in the runs of two variants."""

    metric: str
    baseline: dict[int, float]
    candidate: dict[int, float]
    design: Design | None

    @classmethod
    def of(cls, metric: str, base: list[Row], other: list[Row], design: Design | None) -> "Samples":
        a, b = by_run(base, metric), by_run(other, metric)
        blocks = sorted(a.keys() & b.keys())
        if design and blocks and (design.is_open_ended or a.keys() == b.keys()):
            return cls(metric, {run: a[run] for run in blocks}, {r: b[r] for r in blocks}, design)
        return cls(metric, a, b, None)

    @property
    def sides(self) -> tuple[list[float], list[float]]:
        return list(self.baseline.values()), list(self.candidate.values())

    def gap(self, alpha: float = ALPHA) -> Gap:
        if not all(self.sides):
            return Gap(None)
        return gap(*self.sides, _LEAST_NOISE.get(self.metric, 0), self.design, alpha)

    def verdict(self, margin_pct: float, found: Gap, alpha: float = ALPHA) -> Verdict:
        if found.is_within(margin_pct) and any(self.baseline.values()):
            return "equivalent"
        if found.p_value is None or found.p_value >= alpha:
            return "indistinguishable"
        return "slower" if is_worse(self.metric, found.change_pct) else "faster"

    def means(self) -> list[float | None]:
        has_zero = any(0 in side for side in self.sides)
        return [(fmean if has_zero else typical)(side) if side else None for side in self.sides]


def is_worse(metric: str, change_pct: float | None) -> bool:
    """A rise from zero has no percentage."""
    is_higher = change_pct is None or change_pct > 0
    return is_higher != METRICS[metric].higher_is_better


@dataclass(frozen=True)
class _Meeting:
    """Two variants in one cell, and what the checks hold against them there."""

    names: tuple[str, str]
    cell: CellId
    base: list[Row]
    other: list[Row]
    findings: list[tuple[str, Finding]]
    metrics: list[str]
    """The figures to judge, wherever both sides have them."""

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(name for name, f in self.findings if f.status == "fail"))

    def subject(self, metric: str) -> tuple[str, str, str, int | None, float | None, str]:
        cell = self.cell
        return (*self.names, cell.workload, cell.concurrency, cell.rate, metric)

    def withholder(self, metric: str) -> tuple[str, Finding] | None:
        return next(((name, f) for name, f in self.findings if f.withholds_metric(metric)), None)

    def present(self) -> list[str]:
        combine = any if self.failed else all
        found = [m for m in self.metrics if combine(by_run(r, m) for r in (self.base, self.other))]
        # In a search, all else was measured at a different load on each side.
        return ["max_load"] if "max_load" in found else found


def objections(checks: list[Check]) -> dict[str | None, list[tuple[str, Finding]]]:
    """By variant: the findings that keep a figure from a verdict, each with its check's name."""
    found: dict[str | None, list[tuple[str, Finding]]] = {}
    for check in checks:
        for finding in check.findings:
            if finding.status == "fail" or finding.withholds:
                found.setdefault(finding.variant, []).append((check.name, finding))
    return found


def _meetings(evidence: Evidence, checks: list[Check]) -> Iterator[_Meeting]:
    groups, against = evidence.by_variant(), objections(checks)
    objective = evidence.study.objective if evidence.study else None
    asked = objective.metric if objective else None
    metrics = [name for name, one in METRICS.items() if one.is_judged_unasked or name == asked]
    for pair in evidence.pairs:
        names = (pair.baseline, pair.candidate)
        base, other = (groups.get(name, {}) for name in names)
        own = [entry for name in names for entry in against.get(name, [])]
        for cell in base | other:
            findings = [(name, f) for name, f in own if f.bears_on(names, cell)]
            yield _Meeting(names, cell, base.get(cell, []), other.get(cell, []), findings, metrics)


def withheld(evidence: Evidence, checks: list[Check]) -> list[Withheld]:
    return [
        Withheld(
            *meeting.subject(metric),
            name,
            f.message,
            f.status != "pass",
            steady=meeting.cell.steady,
        )
        for meeting in _meetings(evidence, checks)
        for metric in meeting.present()
        for name, f in filter(None, [meeting.withholder(metric)])
        if not meeting.failed
    ]


def judge(evidence: Evidence, checks: list[Check]) -> list[Result]:
    study = evidence.study
    deciding = deciding_metrics(study) if study else {}
    alpha = deciding_alpha(study, len(evidence.pairs)) if study else ALPHA
    results = []
    for meeting in _meetings(evidence, checks):
        design = evidence.shared_design(*meeting.names)
        metrics = [m for m in meeting.present() if meeting.failed or not meeting.withholder(m)]
        leading = next((m for m in deciding.get(meeting.cell, ()) if m in metrics), None)
        # End-to-end latency follows from TTFT and TPOT; judging it as well would only dilute them.
        if "ttft_ms" in metrics and leading != "e2e_ms":
            metrics = [metric for metric in metrics if metric != "e2e_ms"]
        for metric in metrics:
            samples = Samples.of(metric, meeting.base, meeting.other, design)
            result = _result(meeting, samples, evidence.margin_pct)
            if metric == leading and design and design.is_open_ended:
                result = _as_deciding(result, samples, evidence.margin_pct, alpha)
            results.append(result)
    return [
        replace(result, holds_overall=True) if stands and result.has_winner else result
        for result, stands in zip(results, standing(results), strict=True)
    ]


def standing(results: list[Result]) -> list[bool]:
    """Which gaps, of any size, are sure when all the comparisons are judged together."""
    tested = {
        index: result.p_value
        for index, result in enumerate(results)
        if result.p_value is not None and not result.failed_checks
    }
    stands = dict(zip(tested, holm(list(tested.values())), strict=True))
    return [stands.get(index, False) or r.holds_overall for index, r in enumerate(results)]


def _result(meeting: _Meeting, samples: Samples, margin_pct: float) -> Result:
    found = samples.gap()
    baseline_value, candidate_value = samples.means()
    return Result(
        *meeting.subject(samples.metric),
        "invalid" if meeting.failed else samples.verdict(margin_pct, found),
        baseline_value,
        candidate_value,
        len(samples.baseline),
        len(samples.candidate),
        **vars(found),
        steady=meeting.cell.steady,
        failed_checks=meeting.failed,
        odd_run=_odd_run(meeting.names, samples),
    )


def _as_deciding(result: Result, samples: Samples, margin_pct: float, alpha: float) -> Result:
    """Judged as the stop is: together with the other deciding comparisons alone."""
    verdict = samples.verdict(margin_pct, samples.gap(alpha), alpha)
    is_sure = verdict != "indistinguishable"
    # No number of runs tells two sides apart that never meet the target.
    is_void = result.baseline_value == result.candidate_value == 0 and result.low_pct is not None
    return replace(
        result,
        decides=True,
        is_settled=is_sure or is_void or result.verdict == "invalid",
        holds_overall=is_sure and result.has_winner,
    )


def _odd_run(names: tuple[str, str], samples: Samples) -> str | None:
    if samples.metric in _LEAST_NOISE or not (odd := odd_run(*samples.sides)):
        return None
    side, place = odd
    others = samples.sides[side]
    figure = others.pop(place)
    run = list((samples.baseline, samples.candidate)[side])[place]
    return (
        f"run {run} of {names[side]} gave {number(figure)} where its others gave "
        f"about {number(median(others))}"
    )
