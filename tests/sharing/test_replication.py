"""The rule of replication, on invented runs."""

import pytest

from enginebench.analyse.replication import compared, overall
from enginebench.analyse.verdicts import judge
from tests.support import evidence_of

BASE = [100, 100.2, 99.8, 100.1]
SLOWER, FASTER, EQUAL = ([factor * value for value in BASE] for factor in (0.7, 1.3, 1))
NOISY = [70, 130, 85, 120]


def result_of(candidate, speed=1):
    sides = ([speed * value for value in side] for side in (BASE, candidate))
    return judge(evidence_of(*sides), [])[0]


@pytest.mark.parametrize(
    ("original", "new", "verdict"),
    [
        (SLOWER, SLOWER, "replicated"),
        (EQUAL, EQUAL, "replicated"),
        (SLOWER, FASTER, "not_replicated"),
        (SLOWER, EQUAL, "not_replicated"),
        (SLOWER, NOISY, "unsure"),
        (NOISY, SLOWER, "unsure"),
        (NOISY, NOISY, "unsure"),
    ],
)
def test_gaps_are_compared_on_a_machine_three_times_as_fast(original, new, verdict):
    assert compared(result_of(original), result_of(new, 3), is_same_work=True).verdict == verdict


def test_other_work_or_no_figure_replicates_nothing():
    slower = result_of(SLOWER)
    assert compared(slower, slower, is_same_work=False).verdict == "unsure"
    assert compared(slower, None, is_same_work=True).verdict == "unsure"


def test_one_finding_that_is_not_replicated_decides_the_whole():
    assert overall(["replicated", "unsure", "not_replicated"]) == "not_replicated"
    assert overall(["replicated", "replicated"]) == "replicated"
    assert overall(["replicated", "unsure"]) == overall([]) == "unsure"
