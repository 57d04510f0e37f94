"""How far the leader of many variants is overstated, in seeded studies with known true figures.

python -m benchmarks.luck
"""

import math
import random
from statistics import fmean
from typing import NamedTuple

from enginebench.analyse.luck import expectations
from enginebench.analyse.statistics import typical

_NOISE = 0.09
_RUNS = 4
CASES = {
    "64 equal": [100.0] * 64,
    "8 equal": [100.0] * 8,
    "3 equal": [100.0] * 3,
    "32 equal, and 32 at half their speed": [100.0] * 32 + [50.0] * 32,
    "64 spread evenly over 30%": [100 + 30 * n / 63 for n in range(64)],
    "one 15% faster than 63 equal": [115.0] + [100.0] * 63,
    "one 30% faster than 63 equal": [130.0] + [100.0] * 63,
    "one 50% faster than 63 equal": [150.0] + [100.0] * 63,
}


class Outcome(NamedTuple):
    measured_error_pct: float
    expected_error_pct: float
    holds_pct: float


def simulate(truths: list[float], studies: int) -> Outcome:
    """Return the leader's mean errors, and how often its interval holds the truth."""
    rng, outcomes = random.Random(0), []
    for _ in range(studies):
        runs = {
            str(index): {run: truth * math.exp(rng.gauss(0, _NOISE)) for run in range(_RUNS)}
            for index, truth in enumerate(truths)
        }
        measured = {name: typical(list(own.values())) for name, own in runs.items()}
        leader = max(measured, key=measured.__getitem__)
        value, low, high = expectations(runs, {}, higher_is_better=True)[leader]
        assert low and high
        truth = truths[int(leader)]
        outcomes.append((measured[leader] / truth - 1, value / truth - 1, low <= truth <= high))
    return Outcome(*(100 * fmean(column) for column in zip(*outcomes, strict=True)))


if __name__ == "__main__":
    for case, truths in CASES.items():
        print("| {} | {:+.1f}% | {:+.1f}% | {:.1f}% |".format(case, *simulate(truths, 1000)))
