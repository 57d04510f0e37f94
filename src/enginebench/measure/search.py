"""The search for a server's capacity: the highest load that it keeps up with, within the targets.

A short burst ends before its queue has grown, so it passes loads that the server cannot sustain.
Every load here is therefore unbroken, and a rate is tried only below one that the server has
really served. docs/capacity.md describes the method.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from enginebench.analyse.cells import meets
from enginebench.analyse.delivery import backlog_growth_pct
from enginebench.client.window import Window
from enginebench.measure.steady import Held, users_ramp
from enginebench.runtimes.base import Say
from enginebench.study.workload import (
    MAX_CONCURRENCY,
    MAX_REQUESTS,
    STEADY_REQUESTS_PER_USER,
    Cell,
    Search,
)

Hold = Callable[[Cell, Window], Held]
"""Sends one unbroken load. Arrivals and lengths are drawn anew for each run."""

_USERS_FACTOR = 4
_LEAST_GAIN = 1.15
_SATURATION_REQUESTS = 300
_FIRST_SHARE = 0.95
_STEP_PER_PRECISION = 1.4
_RAMP_SERVICE_TIMES, _TRIAL_SERVICE_TIMES = 2, 10
_LEAST_SCREENED = 20
_SCREEN_SLACK_PCT = 15
"""A short screening load is noisy, so it rules out only a load that misses by this much more."""


@dataclass(frozen=True)
class Capacity:
    cell: Cell
    """At the load of the last trial."""
    trial: Held
    is_met: bool
    saturated_per_s: float | None = None
    """In a search over rate: the most that the server finished when it was never idle."""


def find_capacity(
    cell: Cell, hold: Hold, say: Say, turns: float | None = None, pauses_s: float = 0
) -> Capacity:
    """`turns` and `pauses_s` are the means for one conversation."""
    finder = _Finder(cell, hold, say, turns or cell.workload.turns, pauses_s)
    return finder.over_rate() if finder.search.over == "rate" else finder.over_users()


def highest_passing(search: Search, passes: Callable[[int], bool]) -> int | None:
    """Double the users until they fail, then halve the gap. None if even the fewest fail."""
    good, bad, users = None, None, int(search.min)
    while bad is None and good != search.max:
        if passes(users):
            good, users = users, min(2 * users, int(search.max))
        else:
            bad = users
    while good and bad and bad > max(good + 1, good * (1 + search.precision_pct / 100)):
        users = (good + bad) // 2
        good, bad = (users, bad) if passes(users) else (good, users)
    return good


class _Finder:
    def __init__(self, cell: Cell, hold: Hold, say: Say, turns: float, pauses_s: float) -> None:
        assert cell.workload.search and cell.workload.slo
        self._cell, self._hold, self._say = cell, hold, say
        self._workload, self._targets = cell.workload, cell.workload.slo
        self._turns, self._pauses_s = turns, pauses_s
        self.search = cell.workload.search
        self._step = 1 - _STEP_PER_PRECISION * self.search.precision_pct / 100

    def over_rate(self) -> Capacity:
        lightest, saturated = self._saturate()
        saturated_per_s = self._finished_per_s(saturated)
        if self._met_pct(lightest) < self._targets.attainment_pct:
            # Stepping all the way down would be slow, and in vain if a lone request misses too.
            alone = self._users(1, _LEAST_SCREENED)
            if not self._is_promising(alone):
                return Capacity(replace(self._cell, concurrency=1), alone, False, saturated_per_s)
        # The saturated load's time to first token is mostly queue, which is no part of the service.
        decoding_ms = _mean(saturated, pl.col("e2e_ms") - pl.col("ttft_ms"))
        service_ms = _mean(lightest, pl.col("ttft_ms")) + decoding_ms
        service_s = self._turns * service_ms / 1000 + self._pauses_s
        if (highest := _FIRST_SHARE * saturated_per_s) < self.search.min:
            self._say(f"{self._cell.name}: the server cannot keep up with the search's min")
            return Capacity(self._cell, saturated, False, saturated_per_s)
        for rate in self._rates_from(highest):
            ramp = math.ceil(rate * service_s * _RAMP_SERVICE_TIMES)
            found = self._trial(replace(self._cell, rate=rate), ramp, rate, service_s)
            if found.is_met:
                break
        return replace(found, saturated_per_s=saturated_per_s)

    def over_users(self) -> Capacity:
        finished_per_s: dict[int, float] = {}

        def is_promising(users: int) -> bool:
            held = self._users(users, _LEAST_SCREENED)
            finished_per_s[users] = self._finished_per_s(held)
            return self._is_promising(held)

        users = highest_passing(self.search, is_promising) or int(self.search.min)
        rate = finished_per_s[users]
        while True:
            service_s = users / rate if rate else 0
            cell = replace(self._cell, concurrency=users)
            found = self._trial(cell, users_ramp(users), rate, service_s)
            if found.is_met or users == self.search.min:
                return found
            users = max(min(round(users * self._step), users - 1), int(self.search.min))

    def _saturate(self) -> tuple[Held, Held]:
        """Return the lightest steady load, and a long one at which the server does all it can."""
        users = _USERS_FACTOR
        lightest = held = self._users(users)
        while self._met_pct(held) > 50 and users * _USERS_FACTOR <= MAX_CONCURRENCY:
            if _FIRST_SHARE * self._finished_per_s(held) > _LEAST_GAIN * self.search.max:
                break
            before, users = held, users * _USERS_FACTOR
            held = self._users(users)
            column = "window_tokens" if before.per_s("window_tokens") else "window_requests"
            if held.per_s(column) < _LEAST_GAIN * before.per_s(column):
                break
        wanted = min(_SATURATION_REQUESTS, self._workload.trial_requests)
        if STEADY_REQUESTS_PER_USER * users < wanted:
            held = self._users(users, wanted)
        return lightest, held

    def _rates_from(self, highest: float) -> Iterator[float]:
        rate = min(highest, self.search.max)
        while rate > self.search.min:
            yield rate if rate == self.search.max else max(float(f"{rate:.3g}"), self.search.min)
            rate *= self._step
        yield self.search.min

    def _users(self, users: int, least_requests: int = 0) -> Held:
        cell = replace(self._cell, concurrency=users)
        requests = max(STEADY_REQUESTS_PER_USER * users, least_requests)
        held = self._hold(cell, Window(users_ramp(users), requests))
        self._say(
            f"{cell.label}: the server finished {self._finished_per_s(held):,.3g} requests/s, "
            f"and {self._met_pct(held):.0f}% met the targets"
        )
        return held

    def _trial(self, cell: Cell, ramp: int, rate: float, service_s: float) -> Capacity:
        workload, targets = self._workload, self._targets
        least_s = 0 if workload.has_rough_trials else _TRIAL_SERVICE_TIMES * service_s
        requests = max(
            workload.trial_requests,
            workload.requests or 0,
            cell.concurrency or 0,
            min(math.ceil(rate * max(least_s, workload.duration_s or 0)), MAX_REQUESTS),
        )
        misses = requests * self._turns * (100 - targets.attainment_pct) / 100
        window = Window(ramp, requests, targets=targets, most_misses=math.floor(misses + 1e-9))
        held = self._hold(cell, window)
        met_pct = self._met_pct(held)
        falls_behind = bool(backlog_growth_pct(held.counted.filter(pl.col("error").is_null())))
        behind = ", and the queue kept growing" if falls_behind else ""
        self._say(f"{cell.label}: {met_pct:.0f}% met the targets{behind}")
        return Capacity(cell, held, met_pct >= targets.attainment_pct - 1e-9 and not falls_behind)

    def _is_promising(self, held: Held) -> bool:
        return self._met_pct(held) >= self._targets.attainment_pct - _SCREEN_SLACK_PCT

    def _met_pct(self, held: Held) -> float:
        return 100 * _mean(held, meets(self._targets))

    def _finished_per_s(self, held: Held) -> float:
        """A rate counts conversations, where a workload has several turns."""
        return held.per_s("window_requests") / self._turns


def _mean(held: Held, figure: pl.Expr) -> float:
    return float(held.counted.select(figure.mean()).item() or 0)
