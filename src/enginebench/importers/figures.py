"""Picking numbers out of other tools' JSON."""

import math
from datetime import UTC, datetime
from typing import Any

UNNAMED = "imported"


def dig(value: Any, *keys: str | int) -> Any:
    for key in keys:
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def positive(value: Any, factor: float = 1) -> float | None:
    """Tools write 0 for what they did not measure."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value * factor if is_number and math.isfinite(value) and value > 0 else None


def whole(value: Any) -> int | None:
    return None if (number := positive(value)) is None else round(number)


def mean(numbers: list[Any]) -> float | None:
    known = [number for number in numbers if number is not None]
    return sum(known) / len(known) if known else None


def moment(unix_s: float | None) -> str | None:
    return datetime.fromtimestamp(unix_s, UTC).isoformat() if unix_s else None
