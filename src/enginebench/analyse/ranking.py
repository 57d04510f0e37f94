"""The variants in order of one figure, with ties shown as ties."""

from enginebench.analyse.checks.finding import Check
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.luck import Expectation, expectations
from enginebench.analyse.metrics import METRICS
from enginebench.analyse.objective import LEADING_METRICS, deciding_metrics
from enginebench.analyse.result import Result
from enginebench.analyse.row import CellId, Row
from enginebench.analyse.statistics import ALPHA, interval, typical
from enginebench.analyse.summary import Rank, RankedBy
from enginebench.analyse.verdicts import Samples, by_run, judge, objections


def ranking(
    evidence: Evidence, checks: list[Check], results: list[Result] | None = None
) -> tuple[RankedBy | None, list[Rank]]:
    """Rank the variants. Pass the comparisons as `results` if they have been judged already."""
    groups, against = evidence.by_variant(), objections(checks)

    def entrants(cell: CellId, metric: str) -> dict[str, list[Row]]:
        return {
            name: cells[cell]
            for name, cells in groups.items()
            if by_run(cells.get(cell, []), metric)
            and not any(
                f.cell in (None, cell) and (f.status == "fail" or f.withholds_metric(metric))
                for _, f in against.get(name, [])
            )
        }

    choices = _choices(evidence)
    if not choices:
        return None, []
    cell, metric = max(choices, key=lambda choice: len(entrants(*choice)))
    by = RankedBy(**vars(cell), metric=metric)
    compared = {
        frozenset(result.pair): result
        for result in (judge(evidence, checks) if results is None else results)
        if (result.cell, result.metric) == (cell, metric) and result.verdict != "invalid"
    }
    return by, _ranks(evidence, metric, entrants(cell, metric), compared)


def _choices(evidence: Evidence) -> list[tuple[CellId, str]]:
    """The objective; or else a search, and then the first workload at its highest load."""
    if evidence.study and evidence.study.objective:
        return [(cell, metrics[0]) for cell, metrics in deciding_metrics(evidence.study).items()]
    if searches := [row.cell for row in evidence.rows if row.max_load is not None]:
        return [(searches[0], "max_load")]
    cells = list(dict.fromkeys(row.cell for row in evidence.rows))
    first = [cell for cell in cells if cell.workload == cells[0].workload]
    first.sort(key=lambda cell: -(cell.concurrency or cell.rate or 0))
    unasked = [name for name, metric in METRICS.items() if metric.is_judged_unasked]
    metrics = dict.fromkeys([*LEADING_METRICS[1:], *unasked])
    return [(cell, metric) for cell in first for metric in metrics]


def _ranks(
    evidence: Evidence,
    metric: str,
    entrants: dict[str, list[Row]],
    compared: dict[frozenset[str], Result],
) -> list[Rank]:
    figures = {name: list(by_run(rows, metric).values()) for name, rows in entrants.items()}
    is_descending = METRICS[metric].higher_is_better
    order = sorted(figures, key=lambda name: typical(figures[name]), reverse=is_descending)
    alpha = ALPHA / max(len(order) - 1, 1)
    intervals = {name: interval(figures[name], evidence.designs.get(name)) for name in order}

    def is_behind(name: str, leader: str) -> bool:
        # A pair that has a comparison keeps that verdict, so that the two never disagree.
        if result := compared.get(frozenset((leader, name))):
            return result.holds_overall and result.winner == leader
        design = evidence.shared_design(leader, name)
        samples = Samples.of(metric, entrants[leader], entrants[name], design)
        verdict = samples.verdict(evidence.margin_pct, samples.gap(alpha), alpha)
        # With few runs the corrected test is blind, and would tie figures that lie far apart.
        is_apart = _are_apart(intervals[name], intervals[leader])
        return verdict == "slower" or (verdict == "indistinguishable" and is_apart)

    # An untuned variant is no rival: it is there only to show what tuning gained.
    rivals = {
        name: by_run(entrants[name], metric) for name in order if name not in evidence.untuned
    }
    expected = expectations(rivals, evidence.designs, higher_is_better=is_descending)
    places: dict[str, int] = {}
    while rest := [name for name in order if name not in places]:
        tied = [name for name in rest if not is_behind(name, rest[0])]
        places |= dict.fromkeys(tied, len(places) + 1)
    return [
        Rank(
            variant=name,
            value=typical(figures[name]),
            low=low,
            high=high,
            tied_with_best=places[name] == 1,
            place=places[name],
            expected=promise.value,
            expected_low=promise.low,
            expected_high=promise.high,
        )
        for name in order
        for low, high in [intervals[name] or (None, None)]
        for promise in [expected.get(name) or Expectation(typical(figures[name]), low, high)]
    ]


def _are_apart(first: tuple[float, float] | None, second: tuple[float, float] | None) -> bool:
    return bool(first and second and (first[1] < second[0] or second[1] < first[0]))
