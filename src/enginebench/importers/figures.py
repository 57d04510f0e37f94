"""What an importer returns, and picking numbers out of other tools' JSON."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from enginebench.analyse.row import Row

UNNAMED = "imported"


@dataclass
class Imported:
    """One run at one load. Its row's variant is empty where the file states none."""

    row: Row
    run: Any = None
    """The number that the file gives this run."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What was measured. Results that differ in one of these are not runs of one thing."""
    asked_lengths: str = ""
    """The lengths that the tool was told to send, in words, where the file states them."""


def dig(value: Any, *keys: str | int) -> Any:
    for key in keys:
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def number(value: Any) -> float | None:
    """A finite number, also where a script or `--metadata` has made a string of it."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        return None
    return found if math.isfinite(found) and not isinstance(value, bool) else None


def positive(value: Any, factor: float = 1) -> float | None:
    """Tools write 0 for what they did not measure."""
    found = number(value)
    return found * factor if found and found > 0 else None


def whole(value: Any) -> int | None:
    return None if (found := positive(value)) is None else round(found)


def mean(numbers: list[Any]) -> float | None:
    known = [found for found in map(number, numbers) if found is not None]
    return sum(known) / len(known) if known else None


def moment(unix_s: float | None) -> str | None:
    return datetime.fromtimestamp(unix_s, UTC).isoformat() if unix_s else None


def local_moment(text: Any, layout: str | None = None) -> str | None:
    """A time in ISO 8601 or the given layout. One without a zone is local."""
    try:
        parsed = datetime.strptime(text, layout) if layout else datetime.fromisoformat(text)
    except (ValueError, TypeError):
        return None
    return moment(parsed.timestamp())


def first_error(errors: Any) -> str | None:
    return next((str(error).strip()[-200:] for error in errors or [] if error), None)
