"""The search for the highest load that meets a workload's latency targets."""

from collections.abc import Callable
from dataclasses import replace

from enginebench.analyse.cells import meets
from enginebench.measure.session import Session
from enginebench.runtimes.base import Say
from enginebench.study.workload import Cell, Search


def highest_passing(search: Search, passes: Callable[[float], bool]) -> float | None:
    """Doubles the load until it fails, then halves the gap. None if even the lowest fails."""
    good, bad, load = None, None, search.min
    while bad is None and good != search.max:
        if passes(load):
            good, load = load, min(2 * load, search.max)
        else:
            bad = load
    while good and bad and bad > good * (1 + search.precision_pct / 100):
        load = (good + bad) // 2 if search.over == "concurrency" else (good + bad) / 2
        if load == good:
            break
        good, bad = (load, bad) if passes(load) else (good, load)
    return good


def at_load(cell: Cell, load: float) -> Cell:
    assert cell.workload.search
    if cell.workload.search.over == "rate":
        return replace(cell, rate=load)
    return replace(cell, concurrency=int(load))


def search_cell(session: Session, key: str, cell: Cell, say: Say) -> Cell:
    """The cell at the load that was found, or at the lowest if none met the targets."""
    search, targets = cell.workload.search, cell.workload.slo
    assert search and targets
    steps = iter(range(-1, -1000, -1))  # numbered apart from the rounds that follow

    def passes(load: float) -> bool:
        requests = session.round(key, at_load(cell, load), next(steps), "search")
        attainment_pct = 100 * requests.select(meets(targets).mean()).item()
        met = bool(attainment_pct >= targets.attainment_pct)
        session.mark_last_round(met_targets=met)
        say(f"{cell.name}: at {search.over} {load:g}, {attainment_pct:.0f}% met the targets")
        return met

    return at_load(cell, highest_passing(search, passes) or search.min)
