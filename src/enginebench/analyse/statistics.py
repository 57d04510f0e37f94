"""The gap between two sets of server runs. Pure arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from scipy.special import stdtr, stdtrit

ALPHA = 0.05
_POWER = 0.8
_MOST_RUNS = 10_000


@dataclass(frozen=True)
class Gap:
    change_pct: float | None
    low_pct: float | None = None
    high_pct: float | None = None
    noise_pct: float | None = None
    """The standard deviation of one run."""
    p_value: float | None = None
    detectable_pct: float | None = None
    """The smallest true gap that this many runs would find four times in five."""
    runs_needed: int | None = None
    """Per variant, to find a gap of the observed size four times in five."""


def gap(baseline: Sequence[float], candidate: Sequence[float], least_noise: float = 0) -> Gap:
    """Welch's t interval on logarithms, since noise scales with speed.

    Goodput can be zero; then the interval is on the values, as shares of the baseline's mean.
    """
    if min(*baseline, *candidate) > 0:
        a, b = [math.log(x) for x in baseline], [math.log(x) for x in candidate]
        to_share = math.expm1
    else:
        unit = fmean(baseline) or fmean(candidate) or 1
        a, b = [x / unit for x in baseline], [x / unit for x in candidate]
        to_share = float

    def percent(value: float) -> float | None:
        is_defined = any(baseline) or not any(candidate)
        return 100 * to_share(min(value, 700)) if is_defined else None

    difference = fmean(b) - fmean(a)
    if min(len(a), len(b)) < 2:
        return Gap(percent(difference))
    variances = [max(variance(side), least_noise**2, 1e-24) for side in (a, b)]
    part_a, part_b = variances[0] / len(a), variances[1] / len(b)
    error = math.sqrt(part_a + part_b)
    freedom = error**4 / (part_a**2 / (len(a) - 1) + part_b**2 / (len(b) - 1))
    half_width = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    noise = math.sqrt(fmean(variances))
    return Gap(
        percent(difference),
        percent(difference - half_width),
        percent(difference + half_width),
        noise_pct=100 * noise,
        p_value=two_sided_p(difference / error, freedom),
        detectable_pct=percent(_needed_t(freedom) * error),
        runs_needed=_runs_needed(abs(difference), noise),
    )


def two_sided_p(t: float, freedom: float) -> float:
    return 2 * float(stdtr(freedom, -abs(t)))


def _needed_t(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - ALPHA / 2) + stdtrit(freedom, _POWER))


def _runs_needed(difference: float, noise: float) -> int | None:
    if difference == 0:
        return None
    runs = max(int(2 * (_needed_t(1e9) * noise / difference) ** 2), 2)
    while runs <= _MOST_RUNS:
        if _needed_t(2 * runs - 2) * noise * math.sqrt(2 / runs) <= difference:
            return runs
        runs += 1
    return None


def holm(p_values: Sequence[float]) -> list[bool]:
    """Which results stand when all are judged together, with a 5% chance of any false one."""
    stands = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > ALPHA / (len(p_values) - rank):
            break
        stands[index] = True
    return stands
