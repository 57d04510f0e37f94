"""Finds the runs that were stored in format 1, whose keys held less, and says which still count."""

import re
import shutil
from pathlib import Path

from enginebench.disk import digest, read_json, write_json
from enginebench.redaction import is_credential
from enginebench.resolve import identity
from enginebench.resolve.execution import Execution
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.results.record import Record
from enginebench.study.schema import Variant
from enginebench.variables import references

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".rb", ".pl")
_METHOD = 1
_OMITTED_NAME = re.compile(
    r"(^|[-_])(token|(api)?key|secret|password|passwd|auth|authorization|cookie|credentials?)$",
    re.IGNORECASE,
)


def _was_omitted(name: str) -> bool:
    """Return whether format 1 took this variable for a secret, and left it out of the key."""
    return bool(_OMITTED_NAME.search(name))


def unrecorded_variables(variant: Variant) -> list[str]:
    """Return the names, such as EOS_TOKEN, whose values count now and were not recorded then."""
    given = variant.env | variant.headers
    names = [*given, *(name for value in given.values() for name in references(value))]
    return [name for name in dict.fromkeys(names) if _was_omitted(name) and not is_credential(name)]


def former_key(resolved: ResolvedVariant) -> str | None:
    """Return None where the old key says too little to show that this variant is unchanged."""
    variant = resolved.variant
    materials, watched = identity.materials(resolved), set(resolved.watched)
    if materials is None or identity.METHOD != _METHOD:
        return None
    stated = identity.stated(resolved, lambda name: is_credential(name) and _was_omitted(name))
    stated.pop("device", None)
    if variant.kind == "custom" and not resolved.recipe:
        program = [path for path in _program(resolved) if path in watched]
        stated["program"] = [resolved.watched[path] for path in program]
        watched -= set(program)
    if watched or any(name.endswith("_THREADS") for name in resolved.inherited):
        return None
    return digest(stated | identity.surroundings(resolved) | materials)


def _program(resolved: ResolvedVariant) -> list[Path]:
    folder, (first, *rest) = resolved.study_folder, resolved.variant.command
    executable = folder / first if "/" in first else Path(shutil.which(first) or "/")
    return [executable, *(folder / word for word in rest if word.endswith(_SCRIPTS))]


def starts_alike(resolved: ResolvedVariant, record: Record) -> bool:
    """Whether the recorded command is the one that would be given now."""
    if resolved.variant.kind != "built-in":
        return True
    launch = resolved.launch(resolved.placeholder_paths)
    own = launch.command[: len(launch.command) - len(resolved.variant.args)]
    patterns = [re.sub(r"\\\{\w+\\\}", ".+", re.escape(word)) for word in own]
    is_same_length = len(record.command) == len(launch.command)
    return (
        is_same_length
        and all(map(re.fullmatch, patterns, record.command))
        and record.config_files == launch.files
    )


def _note(execution: Execution) -> Path:
    return execution.work / "format-1.json"


def is_free_for(execution: Execution, former: str, key: str) -> bool:
    """The first key to count the old runs keeps them, so that a later edit inherits none."""
    return (read_json(_note(execution)) or {}).get(former, key) == key


def claim(execution: Execution, former: str, key: str) -> None:
    write_json(_note(execution), (read_json(_note(execution)) or {}) | {former: key})
