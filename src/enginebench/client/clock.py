"""The kernel's clock against ours, and how long bytes waited between the two."""

import time
from array import array
from time import perf_counter

_PERIOD_S = 0.1


def wall_clock_offset() -> float:
    """Unix time less `perf_counter`, from the least interrupted of a few readings."""
    readings = [(perf_counter(), time.time(), perf_counter()) for _ in range(3)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - (before + after) / 2


class Lags:
    """For each tenth of a second, the longest that bytes waited to be read."""

    __slots__ = ("_past_ms", "longest_s", "period_end")

    def __init__(self) -> None:
        self.longest_s, self.period_end = 0.0, perf_counter() + _PERIOD_S
        self._past_ms = array("f")

    def note(self, now: float, lag_s: float) -> None:
        while now > self.period_end:
            self._past_ms.append(1000 * self.longest_s)
            self.period_end += _PERIOD_S
            # Bytes that were already waiting then belong to that period too.
            self.longest_s = lag_s if now - lag_s < self.period_end else 0.0
        self.longest_s = max(self.longest_s, lag_s)

    def finish(self) -> array:
        return self._past_ms + array("f", [1000 * self.longest_s])
