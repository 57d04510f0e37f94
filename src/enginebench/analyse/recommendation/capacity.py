"""The load that one machine can be promised to serve within the targets."""

import math
from statistics import median, variance
from typing import NamedTuple

from enginebench.analyse.checks.client import is_overloaded
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.luck import MANY, expectations
from enginebench.analyse.row import CellId, Row, values
from enginebench.analyse.verdicts import by_run
from enginebench.study.workload import Targets

SHARE_WITHOUT_AN_INTERVAL = 0.85
"""At 9% noise, this share of a single run is above the true capacity in under 4% of studies."""
_STANDARD_ERRORS = 2


class Capacity(NamedTuple):
    expected: float
    low: float
    rows: list[Row]
    """The runs that show it."""
    has_interval: bool = True


def holds_targets(rows: list[Row], targets: Targets | None) -> bool:
    """Return whether the runs of one cell met the targets, on a server that kept up."""
    if loads := values(rows, "max_load"):
        return any(loads)
    shares = values(rows, "slo_attainment_pct")
    is_met = not targets or min(shares, default=0) >= targets.attainment_pct - 1e-9
    return is_met and not is_overloaded(rows)


def searched(
    evidence: Evidence, runs: dict[str, list[Row]], *, in_users: bool
) -> dict[str, Capacity]:
    """Return each variant's capacity from its runs of a search, less its luck among the others."""
    loads = {name: by_run(rows, "max_load") for name, rows in runs.items()}
    rivals = {name: own for name, own in loads.items() if name not in evidence.untuned}
    expected = expectations(rivals, evidence.designs, higher_is_better=True)
    noise, found = _usual_noise([list(own.values()) for own in rivals.values()]), {}
    for name, own in loads.items():
        value, low, _ = (
            expected.get(name)
            or expectations({name: own}, evidence.designs, higher_is_better=True)[name]
        )
        least = min(own.values())
        cautious = SHARE_WITHOUT_AN_INTERVAL * least if low is None else low
        cautious = min(cautious, value * math.exp(-_STANDARD_ERRORS * noise / math.sqrt(len(own))))
        cautious = round(cautious, 9)  # runs that all found 8 users must not come to 7.999...
        if in_users:
            cautious = max(math.floor(cautious), min(least, 1))
        found[name] = Capacity(value, cautious, runs[name], has_interval=low is not None)
    return found


def _usual_noise(variants: list[list[float]]) -> float:
    """Return the noise of one run of a typical variant, or 0 where there are few variants.

    Among many variants, some have runs that agree by chance. Such a narrow interval would win the
    choice and buy too few machines, so no interval may be narrower than this noise allows.
    """
    spreads = [variance(map(math.log, own)) for own in variants if len(own) > 1 and min(own) > 0]
    return math.sqrt(median(spreads)) if len(spreads) >= MANY else 0


def highest_held(cells: dict[CellId, list[Row]], targets: Targets | None) -> Capacity | None:
    """Return the highest of the listed loads up to which every run met the targets."""
    found = None
    for cell in sorted(cells, key=load_of):
        if not holds_targets(cells[cell], targets):
            break
        found = Capacity(load_of(cell), load_of(cell), cells[cell])
    return found


def load_of(cell: CellId) -> float:
    return cell.rate or cell.concurrency or 0
