"""Decides which requests of an unbroken load are counted, and when the load may stop."""

from collections.abc import MutableSequence
from dataclasses import dataclass

from enginebench.client.request import Outcome
from enginebench.study.workload import Targets

SENDING, FINISHED, GAVE_UP = 0, 1, 2


@dataclass(frozen=True)
class Window:
    """The counted part of a load. Requests go on before and after it, so the server stays busy."""

    ramp_requests: int
    """How many requests are sent before the first counted one."""
    requests: int
    ramp_s: float = 0
    """How much longer the ramp lasts after `ramp_requests`."""
    least_s: float = 0
    """Counting goes on for at least this long."""
    targets: Targets | None = None
    most_misses: int = 0
    """The load stops early once more counted requests than this have missed `targets`."""


class Tally:
    """Follows one client process through a window.

    `states` has a place for each process that shares the load, and `place` is this one's.
    """

    def __init__(
        self, window: Window, states: MutableSequence[int] | None = None, place: int = 0
    ) -> None:
        self.counted: set[int] = set()
        self._window, self._place = window, place
        self._states = [SENDING] if states is None else states
        self._ramp_ended_s: float | None = None
        self._opened_s: float | None = None
        self._unanswered = self._misses = 0

    @property
    def is_over(self) -> bool:
        states = self._states[:]
        return GAVE_UP in states or SENDING not in states

    def admits(self, number: int, at_s: float) -> bool:
        """Return whether the request is still to be sent, and count it if the window is open."""
        window = self._window
        if self.is_over:
            return False
        if number < window.ramp_requests:
            return True
        if self._ramp_ended_s is None:
            self._ramp_ended_s = at_s
        if at_s < self._ramp_ended_s + window.ramp_s:
            return True
        if self._opened_s is None:
            self._opened_s = at_s
        is_short = number < window.ramp_requests + window.requests
        if is_short or at_s - self._opened_s < window.least_s:
            self.counted.add(number)
            self._unanswered += 1
        elif not self._unanswered:
            self._states[self._place] = FINISHED
        return not self.is_over

    def ended(self, number: int) -> None:
        """Note that a request, or the last turn of a conversation, has ended."""
        self._unanswered -= number in self.counted

    def judge(self, outcome: Outcome) -> None:
        targets = self._window.targets
        if targets and outcome.request in self.counted and _misses(outcome, targets):
            self._misses += 1
            if self._misses > self._window.most_misses:
                self._states[self._place] = GAVE_UP


def _misses(outcome: Outcome, targets: Targets) -> bool:
    return bool(outcome.error) or any(
        (getattr(outcome, name) or 0) > limit_ms for name, limit_ms in targets.limits_ms.items()
    )
