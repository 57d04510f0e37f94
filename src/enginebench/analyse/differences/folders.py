"""The whole list of differences, between two sides or between two results folders."""

from collections.abc import Iterable, Iterator

from enginebench.analyse.differences import servers, workloads
from enginebench.analyse.differences.difference import SideDifference, Topic
from enginebench.analyse.differences.side import Side
from enginebench.analyse.evidence import Evidence
from enginebench.results.folder import ResultsFolder


def differences_between(first: ResultsFolder, second: ResultsFolder) -> list[SideDifference]:
    """Return all that differs between two results folders, whose variants are matched by name."""
    a, b = first.study.variants, second.study.variants
    found = []
    for name in a | b:
        if name in a and name in b:
            found += between_sides(Side.of(first, name), Side.of(second, name))
        else:
            found.append(Topic("variant", name).one_sided(is_in_first=name in a))
    return _distinct(found)


def between_sides(first: Side, second: Side) -> list[SideDifference]:
    subject = first.name if first.name == second.name else None
    return [
        *workloads.in_workloads(first, second),
        *workloads.in_quality(first, second),
        *_in_protocols(first, second),
        *servers.in_settings(first, second, subject),
        *servers.in_materials(first, second, subject),
        *servers.in_machines(first, second),
    ]


def between_variants(evidence: Evidence, first: str, second: str) -> list[SideDifference]:
    """Return the differences between two variants, which may come from any kind of file."""
    own, other = (evidence.sides.get(name, []) for name in (first, second))
    # One name on the command line can gather several folders.
    found = [one for a in own for b in other for one in between_sides(a, b)]
    if not (own and other):
        reason = "only a results folder holds the prompts, the settings and the machine"
        found.append(Topic("variant").unknown("the set-up", reason))
    if not evidence.shared_design(first, second):
        barred = {one.subject for one in found if one.bars_verdict}
        groups = evidence.by_variant()
        for cell, rows in groups.get(first, {}).items():
            if cell.workload not in barred and (others := groups.get(second, {}).get(cell)):
                found += workloads.in_rows(cell, rows, others)
    return _distinct(found)


def _in_protocols(first: Side, second: Side) -> Iterator[SideDifference]:
    topic, a, b = Topic("protocol"), first.record, second.record
    yield from topic.each_changed(*(side.study.protocol.model_dump() for side in (first, second)))
    if not (a and b):
        return
    if a.enginebench != b.enginebench:
        yield topic.changed("enginebench", a.enginebench, b.enginebench)
    if len({record.identity.get("method") for record in (a, b)} - {None}) > 1:
        yield topic.differs("method", "(a release changed the way of measuring)", bars=True)


def _distinct(found: Iterable[SideDifference]) -> list[SideDifference]:
    return list({one.message: one for one in found}.values())
