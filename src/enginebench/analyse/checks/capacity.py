"""Was a capacity found by trials that were long enough to trust?"""

from collections.abc import Iterator

from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.row import Row, values

_WARNINGS = {
    "likely too high": (
        "this capacity is likely too high, and a number of users may also be far too low. An "
        "earlier release searched in short bursts, which end before a queue has grown. Run the "
        "study again to measure it."
    ),
    "rough": (
        "this capacity is rough, because search.trial_requests cut the trials short. Remove that "
        "key before you buy machines on this figure."
    ),
}


def doubt_about(rows: list[Row]) -> str | None:
    """Return the words that must stand beside the capacity in these runs, if any."""
    # Only runs that enginebench measured have the client's load; other tools' files do not.
    ours = [row for row in rows if row.max_load is not None and row.client_cpu_pct is not None]
    if any(row.trials is None for row in ours):
        return "likely too high"
    return "rough" if "rough" in values(ours, "trials") else None


def capacity(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        for cell, rows in cells.items():
            if doubt := doubt_about(rows):
                yield Finding("warn", _WARNINGS[doubt], variant, cell)
            elif values(rows, "trials"):
                yield Finding("pass", "the search used unbroken loads of full length.", variant)
