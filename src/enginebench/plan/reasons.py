"""Finds the words for why a job must run. `status.py` has decided that it must."""

from typing import Any

from enginebench.analyse.wording import listed
from enginebench.disk import RECEIPT, read_entry
from enginebench.locations import cache_dir
from enginebench.plan import format1
from enginebench.resolve.execution import Execution
from enginebench.resolve.identity import cell_key, corrections, fingerprints
from enginebench.resolve.resolved import CompileReceipt, ResolvedVariant
from enginebench.resolve.study import ResolvedStudy
from enginebench.results.record import Record
from enginebench.results.searches import Trial
from enginebench.results.store import Coverage
from enginebench.runtimes.base import Recipe
from enginebench.study.sweeps import choice_text

AFTER_THE_SEARCH = "fresh, after the search"
PICK_IS_GONE = "the image, weights or compiled model for the tuned settings is no longer cached"
_ELSEWHERE = ("machine", "driver", "GPU")


def _changed(identity: dict[str, Any], earlier: dict[str, str]) -> list[str]:
    present = fingerprints(identity)
    return sorted(key for key in present | earlier if present.get(key) != earlier.get(key))


def for_image(resolved: ResolvedVariant, recipe: Recipe) -> str:
    if resolved.runtime_name == "docker" and (cache_dir() / f"images/{recipe.key}.json").exists():
        return "the image is gone from Docker, or its base changed"
    return "not built yet for this version and recipe"


def for_compile(resolved: ResolvedVariant) -> str:
    if identity := resolved.compile_identity:
        paths = (cache_dir() / "compiled").glob(f"[!.]*/{RECEIPT}")
        receipts = (read_entry(path, CompileReceipt) for path in paths)
        changes = [
            _changed(identity, receipt["identity"])
            for receipt in receipts
            if receipt and receipt["identity"].keys() == identity.keys()
        ]
        if changes:
            nearest = min(changes, key=len)
            return f"none cached with this {', '.join(nearest)}" if nearest else "files are missing"
    return "not compiled yet"


def for_failed_trials(trials: list[Trial]) -> str:
    if len(trials) == 1:
        return f"the trial of {choice_text(trials[0].settings)} failed, and is tried again"
    return f"{len(trials)} trials failed, and are tried again"


def for_run(
    study: ResolvedStudy, name: str, coverage: Coverage, history: list[Record], since: str
) -> str:
    execution, missing = study.execution, study.cells_by_key(coverage.missing)
    if coverage.unusable:
        latest = coverage.unusable[-1]
        is_latest = all(m.folder.name < latest.folder.name for m in coverage.sources.values())
        if is_latest or latest.damage:
            return latest.damage or "the last attempt failed"
    if execution.since:
        return "--smoke" if execution.is_smoke else "--remeasure"
    if missing.keys() & coverage.sources.keys():
        return "requests failed in the last attempt"
    stored = {key for record in history for key in record.cells}
    for cell in (cell for key, cell in missing.items() if key not in stored):
        if cell_key(execution, cell, ()) in stored:
            return "; ".join(corrections(execution, cell).values())
        if cell_key(execution, cell, (), is_first_reader=True) in stored:
            return "an older enginebench read the file of prompts in another way"
    if coverage.sources:
        return "new: " + ", ".join(cell.label for cell in missing.values())
    if not history:
        return "not measured yet"
    if history[-1].started < since:
        return AFTER_THE_SEARCH
    return _since_the_last_run(study, name, history[-1])


def _since_the_last_run(study: ResolvedStudy, name: str, last: Record) -> str:
    if (identity := study.identities[name]) is None:
        return "only if its image or weights turn out to differ"
    if last.changed_files:
        return f"{last.changed_files[0]} was edited while it was last measured"
    if last.key == study.keys[name]:
        return "not measured yet with these workloads and rounds"
    changed = _changed(identity, last.identity)
    if last.format == 1:
        return _since_format_1(study.variants[name], [p for p in changed if p in identity], last)
    if len(changed) > 1:  # the command follows from the other parts
        changed = [part for part in changed if part != "start command"]
    if elsewhere := [part for part in _ELSEWHERE if part in changed]:
        return f"the stored runs are from another {' and '.join(elsewhere)}"
    return f"changed: {', '.join(changed)}" if changed else "not measured yet"


def _since_format_1(resolved: ResolvedVariant, changed: list[str], last: Record) -> str:
    if unrecorded := format1.unrecorded_variables(resolved.variant):
        return (
            f"an older enginebench did not record the value of {listed(unrecorded)}, "
            "which can change what the server does"
        )
    # A key of format 1 lacks some parts, so nothing is known of whether those changed.
    if known := [part for part in changed if part in last.identity]:
        return f"changed: {', '.join(known)}"
    return "the start command or watched files changed since an older enginebench stored these runs"


def for_answers(execution: Execution, coverage: Coverage, *, was_asked: bool) -> str:
    if coverage.unusable:
        return coverage.unusable[-1].damage or "the last attempt failed"
    if execution.since:
        return "--remeasure"
    return "not asked these prompts yet" if was_asked else "not asked yet"
