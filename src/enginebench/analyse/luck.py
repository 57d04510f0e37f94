"""What to expect of a variant that was chosen among many, whose figure is partly luck."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean, variance
from typing import NamedTuple

from enginebench.analyse.evidence import Design
from enginebench.analyse.statistics import interval, typical

MANY = 3
"""With fewer variants than this, the comparison of the pair speaks for them."""

# Both distances are in standard errors. Among 64 equal variants, the step from one to the next
# and the distance from the first to the last each stay below these in over 99% of studies.
_CLEAR_STEP = 2
_WIDEST_GROUP = 6.5

_Runs = Mapping[str, Mapping[int, float]]


class Expectation(NamedTuple):
    value: float
    low: float | None
    high: float | None


def expectations(
    runs: _Runs, designs: Mapping[str, Design], *, higher_is_better: bool
) -> dict[str, Expectation]:
    """Return the figure to promise of each variant, should it be chosen from among these.

    `runs` holds each variant's figure by run number. A variant that is ahead of close rivals is
    moved towards their mean, by the share of their spread that noise explains. No variant is
    promised more than it measured. The cautious end of the measured interval moves with the
    figure. The other end stays, since the variant may really be as good as it measured.
    """
    sign = 1 if higher_is_better else -1
    scores = {
        name: {run: sign * math.log(figure) for run, figure in own.items()}
        for name, own in runs.items()
        if min(own.values()) > 0
    }
    luck = _luck(scores, designs) if len(runs) >= MANY else {}
    expected = {}
    for name, own in runs.items():
        figures, factor = list(own.values()), math.exp(-sign * luck.get(name, 0))
        value, ends = typical(figures) * factor, interval(figures, designs.get(name))
        if ends:
            expected[name] = Expectation(value, ends[0] * min(factor, 1), ends[1] * max(factor, 1))
        else:
            expected[name] = Expectation(value, None, None)
    return expected


def _luck(scores: _Runs, designs: Mapping[str, Design]) -> dict[str, float]:
    """Return how much of each variant's mean score is put down to chance."""
    means = {name: fmean(own.values()) for name, own in scores.items()}
    if not (noise := _run_variance(scores, means, designs)):
        return {}
    squared_errors = {name: noise / len(own) for name, own in scores.items()}
    luck = {}
    for rivals in _close_groups(means, squared_errors):
        if len(rivals) < 2:
            continue
        centre = fmean(means[name] for name in rivals)
        spread = variance(means[name] for name in rivals)
        true_spread = max(spread - fmean(squared_errors[name] for name in rivals), 0)
        for name in rivals:
            by_chance = squared_errors[name] / (true_spread + squared_errors[name])
            luck[name] = by_chance * max(means[name] - centre, 0)
    return luck


def _run_variance(scores: _Runs, means: dict[str, float], designs: Mapping[str, Design]) -> float:
    """Return the variance of one run, pooled over the variants, or 0 where no runs show it.

    A slow spell that all the variants of a block share favours none of them, so it is left out.
    """
    blocks: dict[tuple[Design | str, int], list[float]] = defaultdict(list)
    for name, own in scores.items():
        for run, score in own.items():
            if len(own) > 1:
                blocks[designs.get(name, name), run].append(score - means[name])
    shared = {key: fmean(block) for key, block in blocks.items() if len(block) > 1}
    squares = math.fsum((x - shared.get(key, 0)) ** 2 for key in blocks for x in blocks[key])
    freedom = sum(len(own) - 1 for own in scores.values())
    freedom -= len(shared) - len({design for design, _ in shared})
    return squares / freedom if freedom > 0 else 0


def _close_groups(means: dict[str, float], squared_errors: dict[str, float]) -> Iterator[list[str]]:
    """Yield, best first, the groups within which chance could have decided the order.

    Taken all together, the many ordinary variants would drag down one that is really better, and
    a few very slow variants would hide the luck among the fast ones.
    """
    group: list[str] = []
    for name in sorted(means, key=means.__getitem__, reverse=True):
        if group:
            error = math.sqrt((squared_errors[name] + squared_errors[group[-1]]) / 2)
            step, width = means[group[-1]] - means[name], means[group[0]] - means[name]
            if step > _CLEAR_STEP * error or width > _WIDEST_GROUP * error:
                yield group
                group = []
        group.append(name)
    yield group
