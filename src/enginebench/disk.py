"""Hashing and whole-or-nothing writing, for everything that is cached or stored."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

RECEIPT = ".receipt.json"
"""In a folder of the cache: what it holds, and that it is whole."""
_Entry = TypeVar("_Entry")


def digest(value: Any) -> str:
    """A short hash of a JSON value that ignores the order of keys."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def write_text(path: Path, text: str, *, mode: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="")
        if mode:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any] | None:
    """The object in a file; None where the file is missing or not whole."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def read_entry(path: Path, shape: type[_Entry]) -> _Entry | None:
    """Read an entry of the cache as a dataclass or a TypedDict. Unknown fields are passed over.

    Return None for an entry that is missing, damaged or of another shape, as when another
    release wrote it. The caller then makes the entry again.
    """
    try:
        entry: _Entry = _adapter(shape).validate_json(path.read_bytes())  # type: ignore[arg-type]
    except (OSError, ValueError):
        return None
    return entry


@cache
def _adapter(shape: type) -> Any:
    from pydantic import TypeAdapter  # slow to load, and some commands do without it

    return TypeAdapter(shape)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A folder to fill that becomes `target` only if the block completes."""
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def file_sizes(folder: Path) -> dict[str, int]:
    """Every visible file below a folder, with its size."""
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        str(name): (folder / name).stat().st_size
        for name in files
        if not any(part.startswith(".") for part in name.parts)
    }
