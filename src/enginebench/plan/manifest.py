"""Writes down which measurements make up the study as it now stands."""

from collections import Counter

from enginebench import __version__
from enginebench.plan.jobs import Plan
from enginebench.plan.layout import OUTPUTS
from enginebench.resolve.names import slug
from enginebench.resolve.peaks import peaks_of
from enginebench.results.manifest import (
    CellEntry,
    Entry,
    Manifest,
    RunPointer,
    StoppedBecause,
    Tuned,
    Unfinished,
    with_revisions,
)
from enginebench.results.store import FORMAT, RECORD, read_record


def manifest_of(plan: Plan, block: int, stopped_because: StoppedBecause) -> Manifest:
    """Make the manifest from the pointers of the runs up to this block."""
    execution, cells = plan.execution, _cells(plan)
    entries, repeated, hide = [], 0, execution.redactor()
    for variant, run in plan.status.runs_up_to(block):
        path = execution.folder / OUTPUTS["measure"][0].format(variant=slug(variant), run=run)
        pointer = RunPointer.model_validate_json(path.read_bytes())
        entries += pointer.entries(variant, run, cells)
        repeated += pointer.repeated_attempts
    return Manifest(
        format=FORMAT,
        enginebench=__version__,
        study=execution.shown_study(),
        study_text=with_revisions(execution.shown_text, _commits(plan)),
        study_file=execution.study_file.name,
        runtime_note=execution.runtime_note,
        peaks={
            name: peaks_of(resolved, plan.study.hardware)
            for name, resolved in plan.variants.items()
        },
        measurements=entries,
        answers=[] if stopped_because == "interrupted" else _answers(plan),
        matrix=hide(execution.sweeps.model_dump(mode="json")["members"]),
        left_out=execution.sweeps.left_out,
        skipped_conversations={name: len(own) for name, own in execution.skipped.items() if own},
        tuned=[
            Tuned(variant=name, untuned=one.space.untuned, **hide(one.outcome.model_dump()))
            for name, one in plan.tunings.items()
            if one.outcome
        ],
        repeated_attempts=repeated,
        stopped_because=stopped_because,
        earlier_looks=_earlier_looks(plan, entries),
    )


def unfinished(plan: Plan) -> Unfinished:
    manifest, since = manifest_of(plan, 0, "interrupted"), plan.status.since
    return Unfinished(manifest=manifest, keys=plan.resolved.keys, cells=_cells(plan), since=since)


def _commits(plan: Plan) -> dict[str, str]:
    """Return the commit that each hub model came to, where the study names no revision."""
    return {
        one.model.name: one.checkpoint.content
        for one in plan.variants.values()
        if one.model and one.checkpoint and not (one.model.is_local or one.variant.revision)
    }


def _answers(plan: Plan) -> list[Entry]:
    return [
        Entry(variant=variant, run=run, folder=folder, cells=[])
        for variant, run in plan.status.answer_starts
        for pointer in [plan.status.answer_pointer(variant, run)]
        if (folder := pointer.sources.get(plan.resolved.questions_key, pointer.failure))
    ]


def _cells(plan: Plan) -> list[CellEntry]:
    return [
        CellEntry(key=key, workload=cell.name, concurrency=cell.concurrency, rate=cell.rate)
        for key, cell in zip(plan.resolved.cell_keys, plan.study.cells, strict=True)
    ]


def _earlier_looks(plan: Plan, entries: list[Entry]) -> list[int]:
    """Where two or more variants were first measured for a study that was to end sooner."""
    runs = plan.study.protocol.runs
    if runs == "auto":
        return []
    planned: dict[str, dict[int | None, int]] = {}
    for entry in entries:
        record = read_record(plan.execution.folder / entry.folder / RECORD)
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
