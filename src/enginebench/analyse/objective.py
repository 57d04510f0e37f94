"""Which figure ranks the variants, and which comparisons decide when a study stops."""

from collections.abc import Iterator

from enginebench.analyse.metrics import METRICS
from enginebench.analyse.row import CellId
from enginebench.analyse.sequential import ALPHA
from enginebench.errors import suggest
from enginebench.study.schema import Objective, Study
from enginebench.study.source import Keys
from enginebench.study.workload import Cell

LEAST_FOR_P99 = METRICS["ttft_p99_ms"].least_requests
"""Requests in one run of a cell."""
LEADING_METRICS = ("max_load", "output_tokens_per_s", "tpot_ms", "ttft_ms", "e2e_ms")
"""With no objective, the first of these that is judged in a cell speaks for it."""
_DEFAULT_METRIC = Objective().metric


def deciding_metrics(study: Study) -> dict[CellId, tuple[str, ...]]:
    """For each cell that decides, its metric and then those that may stand in for it."""
    if not (objective := study.objective):
        return {CellId.of(cell): LEADING_METRICS for cell in study.cells}
    return {
        CellId.of(cell): ("max_load" if cell.workload.search else objective.metric,)
        for cell in objective_cells(study, objective)
    }


def deciding_alpha(study: Study, pairs: int) -> float:
    return ALPHA / max(pairs * len(deciding_metrics(study)), 1)


def objective_cells(study: Study, objective: Objective) -> list[Cell]:
    return [
        cell
        for cell in study.cells
        if objective.workload in (None, cell.name)
        and objective.concurrency in (None, cell.concurrency)
        and objective.rate in (None, cell.rate)
    ]


def objective_problems(study: Study) -> Iterator[tuple[Keys, str]]:
    """The keys start at the top of the study."""
    if not (objective := study.objective):
        return
    if objective.metric not in METRICS:
        hint = suggest(objective.metric, METRICS)
        yield ("objective", "metric"), f'"{objective.metric}" is not a metric. {hint}'
    cells = objective_cells(study, objective)
    if objective.workload and objective.workload not in study.workloads:
        hint = suggest(objective.workload, study.workloads)
        yield ("objective", "workload"), f'"{objective.workload}" is not a workload. {hint}'
    elif not cells:
        key = "rate" if objective.rate else "concurrency"
        offered = [cell for cell in study.cells if objective.workload in (None, cell.name)]
        yield ("objective", key), f"no cell has this load. Choose from: {_listed(offered)}."
    elif len(cells) > 1:
        key = "concurrency" if cells[0].concurrency else "rate"
        key = "workload" if len({cell.name for cell in cells}) > 1 else key
        yield ("objective",), f"it fits {len(cells)} cells ({_listed(cells)}). Add {key}."
    elif message := _metric_problem(objective.metric, cells[0], study.protocol.rounds):
        yield ("objective", "metric"), message


def _listed(cells: list[Cell]) -> str:
    return "; ".join([cell.label for cell in cells[:8]] + ["..."] * (len(cells) > 8))


def _metric_problem(metric: str, cell: Cell, rounds: int) -> str | None:
    workload = cell.workload
    if workload.search:
        is_fit = metric in ("max_load", _DEFAULT_METRIC) or metric not in METRICS
        return None if is_fit else "a search compares only max_load. Use that."
    if metric == "max_load":
        return f"max_load needs a search. Add one to {cell.name}, or choose another metric."
    if metric == "goodput_per_s" and not workload.slo:
        return f"goodput needs latency targets. Add slo to {cell.name}."
    if metric == "later_ttft_ms" and not (workload.sessions or workload.turns > 1):
        return f"later turns need conversations. Add sessions or turns to {cell.name}."
    requests = cell.round_requests * workload.turns * rounds
    is_counted = not (workload.duration_s or workload.trace or workload.sessions)
    tail = METRICS.get(metric)
    if tail and is_counted and requests < tail.least_requests:
        return (
            f"a p{tail.percentile} needs {tail.least_requests} requests in a run, and "
            f"{cell.label} has {requests}. Raise requests or rounds."
        )
    return None
