"""Differences in what the two sides were sent."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from enginebench.analyse.differences.difference import (
    SideDifference,
    Topic,
    has_hidden,
    unnumbered,
)
from enginebench.analyse.differences.side import Side
from enginebench.analyse.row import CellId, Row, values
from enginebench.study.workload import Workload, cells_of

# Each load is a cell of its own, targets only judge what was measured, and processes are ours.
_SAME_WORK = ("concurrency", "rate", "slo", "processes")
ROUNDS = ("warmup_rounds", "rounds", "seed")


def in_workloads(first: Side, second: Side) -> Iterator[SideDifference]:
    a, b = first.study.workloads, second.study.workloads
    for name in a | b:
        if name in a and name in b:
            yield from _in_workload(name, first, second)
        else:
            yield Topic("workload", name).one_sided(is_in_first=name in a)


def _stated(workload: Workload) -> dict[str, Any]:
    """Return the workload's keys. Of a file only its use counts here, since it may be renamed."""
    stated: dict[str, Any] = unnumbered(workload.model_dump(mode="json"))
    for key in ("input_tokens", "output_tokens"):
        if (lengths := getattr(workload, key)) and lengths.min == lengths.max:
            stated[key] = lengths.max
    stated |= {key: sorted(set(stated[key])) for key in ("concurrency", "rate")}
    stated |= {"steady": True} if workload.search else {}
    return stated | dict.fromkeys(workload.files, "a file")


def _in_workload(name: str, first: Side, second: Side) -> Iterator[SideDifference]:
    topic, both = Topic("workload", name), [side.study.workloads[name] for side in (first, second)]
    a, b = map(_stated, both)
    changed = [key for key in a if a[key] != b[key]]
    harmless = set(_SAME_WORK) - ({"slo"} if any(one.search for one in both) else set())
    harmless |= {"requests"} if _send_as_many(*both) else set()
    for key in changed:
        yield topic.changed(key, a[key], b[key], bars=key not in harmless)

    # A cell's key is one hash of the workload, its files and the protocol's rounds.
    shared = [cell for cell in first.cells if cell.workload == name and cell in second.cells]
    unequal = [cell for cell in shared if first.cells[cell][0] != second.cells[cell][0]]
    if shared and not unequal:
        return
    is_explained = bool(set(changed) - {"concurrency", "rate", "slo"}) or any(
        getattr(first.study.protocol, key) != getattr(second.study.protocol, key) for key in ROUNDS
    )
    suspects = []
    for key in both[0].files.keys() & both[1].files.keys():
        hashes = [_file_hash(side, name, key) for side in (first, second)]
        if not all(hashes):
            suspects.append(key)
        elif hashes[0] != hashes[1]:
            is_explained = True
            files = (
                f"{PurePath(one.files[key]).name} with hash {found}"
                for one, found in zip(both, hashes, strict=True)
            )
            yield topic.changed(key, *files, bars=True)
    suspects += ["body"] if has_hidden(a["body"]) and a["body"] == b["body"] else []
    formats = {side.cells[cell][1].format == 1 for side in (first, second) for cell in unequal}
    is_explained |= len(formats) > 1 and bool(both[0].prompts)  # format 1 hashed prompts otherwise
    if unequal and not is_explained:
        if "slo" not in changed and both[0].search:
            suspects.append("search")
        if suspects:
            yield topic.differs(" or ".join(suspects), _how(suspects), bars=True)
    else:
        reason = "it is stored only within one hash, together with other things that differ"
        yield from (topic.unknown(key, reason) for key in suspects)


def _how(suspects: list[str]) -> str:
    ways = {"body": "in a hidden value", "search": "in its method, which a release corrected"}
    return ", or ".join(ways.get(key, "in the content of the file") for key in suspects)


def _send_as_many(first: Workload, second: Workload) -> bool:
    """Return whether `requests` only spells out, on one side, what the other has by default."""
    if any(one.files or one.search or one.duration_s for one in (first, second)):
        return False
    a, b = ([cell.round_requests for cell in cells_of("", one)] for one in (first, second))
    return a == b


def _file_hash(side: Side, workload: str, key: str) -> str | None:
    for cell, (cell_key, record) in side.cells.items():
        if cell.workload == workload and record.spec and cell_key in record.spec.cells:
            return record.spec.cells[cell_key].files.get(key)
    return None


def in_quality(first: Side, second: Side) -> Iterator[SideDifference]:
    topic, a, b = Topic("quality"), first.study.quality, second.study.quality
    if not (a and b):
        if a or b:
            yield topic.one_sided(is_in_first=bool(a))
        return
    stated = [
        unnumbered(one.model_dump()) | {"prompts": "a file" if one.prompts else "shipped"}
        for one in (a, b)
    ]
    yield from (changed := topic.each_changed(*stated))
    if not (first.answers and second.answers):
        return
    if first.answers.cells.keys() == second.answers.cells.keys():
        return
    hashes = [one.spec and one.spec.quality_prompts for one in (first.answers, second.answers)]
    keys = {one.key for one in changed}
    if all(hashes):
        if hashes[0] != hashes[1]:
            yield topic.changed("prompts", *(f"hash {found}" for found in hashes))
    elif not keys & {"prompts", "count", "output_tokens", "route", "body"}:
        yield topic.differs("prompts", "in content")
    elif a.prompts and b.prompts:
        yield topic.unknown("prompts", "an older release did not store the file's own hash")


def in_rows(cell: CellId, first: list[Row], second: list[Row]) -> Iterator[SideDifference]:
    """Compare what the rows themselves say of the work, which is all that a CSV holds."""
    topic = Topic("workload", cell.workload)
    for key in ("steady", "stop", "shared_tokens"):
        a, b = (_kinds(rows, key) for rows in (first, second))
        if len(a | b) > 1:
            yield topic.changed(
                key, *(" and ".join(sorted(x)) or "unknown" for x in (a, b)), bars=True
            )
        elif key == "steady" and bool(a) != bool(b) and (cell.concurrency or 0) > 1:
            yield topic.unknown(key, "one side does not say whether it sent bursts or steady users")


def _kinds(rows: list[Row], key: str) -> set[str]:
    found = values(rows, key)
    if key == "steady":
        return {"steady load" if value else "bursts" for value in found}
    if key == "shared_tokens":  # the count itself depends on the tokenizer
        return {"a shared prefix" if value else "none" for value in found}
    return set(found)
