"""The workload that a demand is for, and whether its loads can size a fleet."""

from collections.abc import Iterator

from enginebench.errors import suggest
from enginebench.study.schema import Study
from enginebench.study.source import Problem


def demanded_workload(study: Study) -> str | None:
    """Return the workload that the demand names, or else the only one that it can mean."""
    if not study.demand:
        return None
    possible = [name for name, one in study.workloads.items() if one.slo] or list(study.workloads)
    return study.demand.workload or (possible[0] if len(possible) == 1 else None)


def demand_problems(study: Study) -> Iterator[Problem]:
    if not (demand := study.demand):
        return
    if not (name := demanded_workload(study)):
        choices = ", ".join(study.workloads)
        yield Problem(("demand",), f"say which workload it is for. Add `workload`: {choices}.")
        return
    if not (workload := study.workloads.get(name)):
        hint = suggest(name, study.workloads)
        yield Problem(("demand", "workload"), f'"{name}" is not a workload. {hint}')
        return
    if not workload.slo:
        yield Problem(
            ("demand",),
            f"{name} has no latency targets, so there is no telling how much one machine can "
            "serve. Add an slo to that workload, such as `slo: {ttft_ms: 1000}`.",
        )
    offered = {"rate" if cell.rate else "concurrency" for cell in study.cells if cell.name == name}
    if workload.search:
        offered = {workload.search.over}
    elif not any(cell.rate or cell.concurrency for cell in study.cells if cell.name == name):
        offered = set()
    if demand.over not in offered:
        search = f"`search: {{over: {demand.over}, min: 1, max: 64}}`"
        other = "".join(f"Give the demand as `{key}`, or else measure" for key in offered)
        yield Problem(
            ("demand", demand.over),
            f"{name} is not measured by {demand.over}. {other or 'Measure'} it with {search}.",
        )
