"""Sorts other tools' results into variants, workloads and runs, and says how.

What a file states comes before its name, and a name given on the command line before both.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from enginebench.analyse.row import Row, values
from enginebench.importers.figures import UNNAMED, number
from enginebench.importers.names import CONCURRENCY, RATE, WORD, folder_name, variant_names

_T = TypeVar("_T")

_SAME_LENGTH = 1.25


@dataclass
class PeerRun:
    """One run at one load, with where it came from."""

    path: Path
    label: str | None
    tool: str
    row: Row
    stated_run: Any
    settings: dict[str, Any]
    asked_lengths: str = ""
    named_by: str = ""


def group(entries: list[PeerRun]) -> list[str]:
    """Fills in each row's variant, workload and run. Returns the notes."""
    load_notes = dict.fromkeys(note for entry in entries if (note := _settle_load(entry)))
    _name_variants(entries)
    _part_by_settings(entries)
    _name_workloads([entry.row for entry in entries])
    _part_by_asked_lengths(entries)
    _number_runs(entries)
    return [*_describe(entries), *load_notes, *_doubts(entries)]


def _by(items: Iterable[_T], key: Callable[[_T], Hashable]) -> dict[Any, list[_T]]:
    groups: dict[Any, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _settle_load(entry: PeerRun) -> str | None:
    row = entry.row
    if row.concurrency or row.rate or row.workload != UNNAMED:
        return None
    for name in (entry.path.stem, entry.path.parent.name):
        if found := re.search(WORD.format(CONCURRENCY), name, re.IGNORECASE):
            row.concurrency = int(found[1]) or None
        if found := re.search(WORD.format(RATE), name, re.IGNORECASE):
            row.rate = float(found[1] or found[2]) or None
        if row.concurrency or row.rate:
            return f"{entry.path} states no load, so it is taken from the name: {row.cell}."
    return f"{entry.path} states no load, so it is compared only with results that state none."


def _name_variants(entries: list[PeerRun]) -> None:
    names = variant_names({e.path for e in entries if not (e.label or e.row.variant)})
    for entry in entries:
        if entry.label:
            entry.row.variant, entry.named_by = entry.label, "the command line"
        elif entry.row.variant:
            entry.named_by = "its label"
        else:
            entry.row.variant, entry.named_by = names[entry.path], "its path"
    folders = {entry.path.resolve().parent for entry in entries}
    if len(_by(entries, lambda e: e.row.variant)) == 1 and len(folders) > 1:
        by_folder = {entry.path: folder_name(entry.path) for entry in entries}
        for entry in entries:
            if not entry.label and len(set(by_folder.values())) > 1:
                entry.row.variant, entry.named_by = by_folder[entry.path], "its path"


def _differences(entries: list[PeerRun]) -> list[str]:
    """For each entry, the fewest settings that tell it from the others."""
    words = [""] * len(entries)
    for key in dict.fromkeys(key for entry in entries for key in entry.settings):
        found = _spelt_alike([entry.settings.get(key) for entry in entries])
        longer = [f"{so_far} {key}={value}" for so_far, value in zip(words, found, strict=True)]
        is_stated = None not in found or len({str(v) for v in found if v is not None}) > 1
        if is_stated and len(set(longer)) > len(set(words)):
            words = longer
    return [so_far.strip() for so_far in words]


def _spelt_alike(settings: list[Any]) -> list[Any]:
    """Give equal values one spelling: JSON's `false` is "0" in a CSV, and "0.00" may be "0"."""
    first: dict[float, Any] = {}
    numbers = [float(value) if isinstance(value, bool) else number(value) for value in settings]
    return [
        first.setdefault(found, value) if found is not None and found.is_integer() else value
        for value, found in zip(settings, numbers, strict=True)
    ]


def _part_by_settings(entries: list[PeerRun]) -> None:
    """A sweep's settings are its variants. Where each side has the same sweep, they are cells."""
    variants = _by(entries, lambda entry: entry.row.variant)
    differences = {name: _differences(own) for name, own in variants.items()}
    is_same_sweep = len(variants) > 1 and len({frozenset(d) for d in differences.values()}) == 1
    for name, own in variants.items():
        for entry, words in zip(own, differences[name], strict=True):
            if words and is_same_sweep:
                entry.row.workload = _joined(entry.row.workload, words)
            elif words:
                entry.row.variant = words if len(variants) == 1 else f"{name} {words}"
                entry.named_by = "its settings"


def _joined(workload: str, words: str) -> str:
    return words if workload == UNNAMED else f"{workload}, {words}"


def _name_workloads(rows: list[Row]) -> None:
    """Lengths tell workloads apart, where a variant has several."""
    for alike in _by(rows, lambda row: row.workload).values():
        labelled = list(zip(alike, _length_labels(alike), strict=True))
        sent = {(row.variant, label) for row, label in labelled if row.requests_ok}
        # With one kind per variant, a difference in length is a fault for the lengths check.
        if len(sent) > len({variant for variant, _ in sent}):
            for row, label in labelled:
                row.workload = _joined(row.workload, label)


def _length_labels(rows: list[Row]) -> Iterator[str]:
    kinds: list[tuple[float, float]] = []
    for row in rows:
        sizes = (row.input_tokens or 1, row.output_tokens or 1)
        near = (
            kind
            for kind in kinds
            if all(max(a / b, b / a) < _SAME_LENGTH for a, b in zip(kind, sizes, strict=True))
        )
        if (kind := next(near, None)) is None:
            kinds.append(kind := sizes)
        yield "{:.0f} in, {:.0f} out".format(*kind)


def _part_by_asked_lengths(entries: list[PeerRun]) -> None:
    """Lengths that are close, such as 1,024 and 1,200, are two workloads where both were asked."""
    for alike in _by(entries, lambda entry: entry.row.workload).values():
        stated = [entry for entry in alike if entry.asked_lengths]
        asked = {(entry.row.variant, entry.asked_lengths) for entry in stated}
        if len(asked) > len({variant for variant, _ in asked}):
            for entry in stated:
                entry.row.workload = _joined(entry.row.workload, entry.asked_lengths)


def _number_runs(entries: list[PeerRun]) -> None:
    """In the order of the numbers that the files state, or else as they were given."""
    for runs in _by(entries, lambda entry: (entry.row.variant, entry.row.cell)).values():
        if all(str(entry.stated_run).isdecimal() for entry in runs):
            runs.sort(key=lambda entry: int(entry.stated_run))
        for run, entry in enumerate(runs, 1):
            entry.row.run = run


def _describe(entries: list[PeerRun]) -> Iterator[str]:
    for name, own in _by(entries, lambda entry: entry.row.variant).items():
        paths = ", ".join(dict.fromkeys(str(entry.path) for entry in own))
        tools = " and ".join(dict.fromkeys(entry.tool for entry in own))
        cells = "; ".join(
            f"{len(runs)} run{'s' * (len(runs) > 1)} of {cell}"
            for cell, runs in _by(own, lambda entry: entry.row.cell).items()
        )
        yield f"{name} is {paths} (from {tools}, named by {own[0].named_by}): {cells}."


def _doubts(entries: list[PeerRun]) -> Iterator[str]:
    if entries:
        yield (
            "Each imported result counts as one run, with any repetitions inside it. "
            "That holds if the engine was restarted between results."
        )
    if len(tools := sorted({entry.tool for entry in entries})) > 1:
        yield f"{' and '.join(tools)} time differently, so part of a gap may be the client's."
    for cell, rows in _by((entry.row for entry in entries), lambda row: row.cell).items():
        completed = values(rows, "requests_ok")
        if len(set(completed)) > 1 and len(values(rows, "requests_failed")) < len(rows):
            yield (
                f"The runs of {cell} completed from {min(completed):,} to {max(completed):,} "
                "requests, and the files do not count failures. Some may have failed."
            )
