"""From a round's outcomes, through their file, to the table of requests."""

import pickle
from array import array
from dataclasses import asdict

import pytest

from enginebench.client.outcomes import Outcomes
from enginebench.client.request import Outcome
from enginebench.results.tables import SCHEMAS, requests_table

LABELS = {"cell": "c", "round": 1, "phase": "measured"}


def outcome(number, gaps):
    itl_ms = array("f", range(number, number + gaps))
    return Outcome(number, 1, None, 9, 0, 0.5, 2.5, error=None if gaps else "中", itl_ms=itl_ms)


@pytest.mark.parametrize("gaps", [[], [0], [0, 0], [3], [0, 5, 1] * 1000, [600_000] * 3])
def test_every_timing_reaches_the_table(gaps):
    given = [outcome(number, count) for number, count in enumerate(gaps)]
    from_a_worker = pickle.loads(pickle.dumps(Outcomes(given)))
    table = requests_table(from_a_worker, **LABELS)
    assert dict(table.schema) == SCHEMAS["requests"]
    assert table.to_dicts() == [LABELS | asdict(o) | {"itl_ms": list(o.itl_ms)} for o in given]
