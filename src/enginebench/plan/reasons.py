"""Says why a job must run."""

from typing import Any

from enginebench.disk import RECEIPT, read_json
from enginebench.locations import cache_dir
from enginebench.plan.identity import cell_key, corrections, fingerprints
from enginebench.plan.setup import Setup
from enginebench.plan.state import State
from enginebench.results.record import Record
from enginebench.results.store import Coverage
from enginebench.runtimes.base import Recipe

_ELSEWHERE = ("machine", "driver", "GPU")


def _changed(identity: dict[str, Any], earlier: dict[str, str]) -> list[str]:
    present = fingerprints(identity)
    return sorted(key for key in present | earlier if present.get(key) != earlier.get(key))


def for_image(setup: Setup, recipe: Recipe) -> str:
    if setup.runtime.name == "docker" and (cache_dir() / f"images/{recipe.key}.json").exists():
        return "the image is gone from Docker, or its base changed"
    return "not built yet for this version and recipe"


def for_compile(setup: Setup) -> str:
    if identity := setup.compile_identity:
        receipts = map(read_json, (cache_dir() / "compiled").glob(f"[!.]*/{RECEIPT}"))
        changes = [
            _changed(identity, receipt["identity"])
            for receipt in receipts
            if receipt and receipt["identity"].keys() == identity.keys()
        ]
        if changes:
            nearest = min(changes, key=len)
            return f"none cached with this {', '.join(nearest)}" if nearest else "files are missing"
    return "not compiled yet"


def for_run(state: State, variant: str, coverage: Coverage, history: list[Record]) -> str:
    missing, identity = state.cells_by_key(coverage.missing), state.identities[variant]
    if coverage.unusable:
        latest = coverage.unusable[-1]
        is_latest = all(m.folder.name < latest.folder.name for m in coverage.sources.values())
        if is_latest or latest.damage:
            return latest.damage or "the last attempt failed"
    if state.execution.since:
        return "--smoke" if state.execution.is_smoke else "--remeasure"
    if missing.keys() & coverage.sources.keys():
        return "requests failed in the last attempt"
    stored = {key for record in history for key in record.cells}
    for key, cell in missing.items():
        if key not in stored and cell_key(state.execution, cell, ()) in stored:
            return "; ".join(corrections(state.execution, cell).values())
    if coverage.sources:
        return "new: " + ", ".join(cell.label for cell in missing.values())
    if not history:
        return "not measured yet"
    if history[-1].started < state.since:
        return "fresh, after the search"
    if identity is None:
        return "only if its image or weights turn out to differ"
    if history[-1].changed_files:
        return f"{history[-1].changed_files[0]} was edited while it was last measured"
    if history[-1].key == state.keys[variant]:
        return "not measured yet with these workloads and rounds"
    changed = _changed(identity, history[-1].identity)
    if history[-1].format == 1:  # its key lacks parts, which says nothing about them
        known = [part for part in changed if part in history[-1].identity and part in identity]
        otherwise = "the start command, or what is watched, is not that of the earlier release"
        return f"changed: {', '.join(known)}" if known else otherwise
    if len(changed) > 1:  # the command follows from the other parts
        changed = [part for part in changed if part != "start command"]
    if elsewhere := [part for part in _ELSEWHERE if part in changed]:
        return f"the stored runs are from another {' and '.join(elsewhere)}"
    return f"changed: {', '.join(changed)}" if changed else "not measured yet"


def for_answers(state: State, variant: str, coverage: Coverage) -> str:
    if coverage.unusable:
        return coverage.unusable[-1].damage or "the last attempt failed"
    if state.execution.since:
        return "--remeasure"
    is_known = (state.answer_store.root / state.keys[variant]).is_dir()
    return "not asked these prompts yet" if is_known else "not asked yet"
