"""The mean and percentiles of a column of timings."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

_PERCENTILES = (50, 90, 99)
_NAMES = ("mean", *(f"p{percent}" for percent in _PERCENTILES))
_HALF = 1 << 16


def distribution(column: pl.Series) -> dict[str, float | None]:
    """A column of lists is pooled. Percentiles are interpolated linearly."""
    figures = _of_lists(column) if column.dtype == pl.List else _of_numbers(column)
    return dict(zip(_NAMES, figures, strict=True)) if figures else dict.fromkeys(_NAMES)


def _of_numbers(column: pl.Series) -> list[float]:
    numbers = column.drop_nulls().to_numpy()
    if not len(numbers):
        return []
    return [float(numbers.mean()), *map(float, np.percentile(numbers, _PERCENTILES))]


def _of_lists(column: pl.Series) -> list[float]:
    """Exact, and with no sorted copy of what is by far the largest column.

    Gaps are 32-bit floats and never negative, so their bits sort as they do. One count of the
    upper halves and one of the lower halves find the value at a rank.
    """

    def parts() -> Iterator[np.ndarray]:
        return (part.explode().drop_nulls().to_numpy() for part in column.get_chunks())

    total, uppers = 0.0, np.zeros(_HALF, np.int64)
    for part in parts():
        total += part.sum(dtype=float)
        uppers += np.bincount(part.view(np.uint32) // _HALF, minlength=_HALF)
    up_to_upper = uppers.cumsum()
    if not (count := int(up_to_upper[-1])):
        return []

    @cache
    def up_to_lower(upper: int) -> np.ndarray:
        lowers = np.zeros(_HALF, np.int64)
        for bits in (part.view(np.uint32) for part in parts()):
            lowers += np.bincount(bits[bits // _HALF == upper] % _HALF, minlength=_HALF)
        return up_to_upper[upper] - uppers[upper] + lowers.cumsum()

    def at_rank(rank: int) -> float:
        upper = int(up_to_upper.searchsorted(rank, "right"))
        lower = int(up_to_lower(upper).searchsorted(rank, "right"))
        return float(np.uint32(upper * _HALF + lower).view(np.float32))

    def percentile(percent: int) -> float:
        rank, rest = divmod(percent * (count - 1), 100)
        below = at_rank(rank)
        return below + (at_rank(rank + 1) - below) * rest / 100 if rest else below

    return [float(total / count), *map(percentile, _PERCENTILES)]
