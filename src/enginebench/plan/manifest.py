"""Writes down which measurements make up the study as it now stands."""

from collections import Counter

from enginebench import __version__
from enginebench.hardware.catalogue import Peaks, find_card, other_cards, stated_peaks
from enginebench.hardware.machine import detected_peaks
from enginebench.plan.layout import OUTPUTS, slug
from enginebench.plan.setup import Setup
from enginebench.plan.state import State
from enginebench.results.manifest import (
    CellEntry,
    Entry,
    Manifest,
    RunPointer,
    StoppedBecause,
    Tuned,
    Unfinished,
)
from enginebench.results.store import FORMAT, RECORD, read_record


def manifest_of(state: State, block: int, stopped_because: StoppedBecause) -> Manifest:
    """From the pointers of the runs up to this block."""
    execution, cells = state.execution, _cells(state)
    entries, repeated, hide = [], 0, execution.redactor()
    for variant, run in state.runs_up_to(block):
        path = execution.folder / OUTPUTS["measure"][0].format(variant=slug(variant), run=run)
        pointer = RunPointer.model_validate_json(path.read_bytes())
        entries += pointer.entries(variant, run, cells)
        repeated += pointer.repeated_attempts
    return Manifest(
        format=FORMAT,
        enginebench=__version__,
        study=execution.shown_study(),
        study_text=execution.shown_text,
        study_file=execution.study_file.name,
        runtime_note=execution.runtime_note,
        peaks={name: _peaks(setup) for name, setup in state.setups.items()},
        measurements=entries,
        answers=[] if stopped_because == "interrupted" else _answers(state),
        matrix=hide(execution.sweeps.model_dump(mode="json")["members"]),
        left_out=execution.sweeps.left_out,
        tuned=[
            Tuned(variant=name, untuned=one.space.untuned, **hide(one.outcome.model_dump()))
            for name, one in state.tunings.items()
            if one.outcome
        ],
        repeated_attempts=repeated,
        stopped_because=stopped_because,
        earlier_looks=_earlier_looks(state, entries),
    )


def manifest_of_run(state: State, variant: str, run: int) -> Manifest:
    entries = state.pointer(variant, run).entries(variant, run, _cells(state))
    return manifest_of(state, 0, "interrupted").model_copy(update={"measurements": entries})


def unfinished(state: State) -> Unfinished:
    manifest, since = manifest_of(state, 0, "interrupted"), state.since
    return Unfinished(manifest=manifest, keys=state.keys, cells=_cells(state), since=since)


def _answers(state: State) -> list[Entry]:
    return [
        Entry(variant=variant, run=run, folder=folder, cells=[])
        for variant, run in state.answer_starts
        for pointer in [state.answer_pointer(variant, run)]
        if (folder := pointer.sources.get(state.questions_key, pointer.failure))
    ]


def _cells(state: State) -> list[CellEntry]:
    return [
        CellEntry(key=key, workload=cell.name, concurrency=cell.concurrency, rate=cell.rate)
        for key, cell in zip(state.cell_keys, state.cells, strict=True)
    ]


def _earlier_looks(state: State, entries: list[Entry]) -> list[int]:
    """Where two or more variants were first measured for a study that was to end sooner."""
    runs = state.study.protocol.runs
    if runs == "auto":
        return []
    planned: dict[str, dict[int | None, int]] = {}
    for entry in entries:
        record = read_record(state.execution.folder / entry.folder / RECORD)
        own = planned.setdefault(entry.variant, {})
        own[record.planned_runs] = max(own.get(record.planned_runs, 0), entry.run)
    # Format 1 did not record the plan, so there the last run stands for it. `auto` is 0.
    looks = Counter(
        plan or last
        for own in planned.values()
        for plan, last in own.items()
        if plan == 0 or (plan or last) < runs
    )
    return sorted(look for look, variants in looks.items() if variants > 1 and look > 1)


def _peaks(setup: Setup) -> Peaks | None:
    hardware = setup.execution.study.hardware
    if setup.variant.kind == "built-in" and setup.variant.settings.device == "cpu":
        card = find_card(hardware.name)  # the card of the study's other variants is not this one's
        return detected_peaks([]) if card else stated_peaks(hardware) or detected_peaks([])
    names = [] if hardware.name.lower() == "cpu" else [gpu["name"] for gpu in setup.gpus]
    # The machine check stops such a study, but does not run where every run is stored already.
    is_on_our_gpus = setup.variant.kind != "running" and setup.variant.settings.gpus
    if is_on_our_gpus and other_cards(hardware, names):
        return detected_peaks(names)
    return stated_peaks(hardware) or detected_peaks(names)
