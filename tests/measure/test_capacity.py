"""The search never names a load that the server cannot keep up."""

from functools import partial

import pytest

from benchmarks.capacity import CASES, accuracy
from enginebench import load_results
from enginebench.analyse.summarise import verdicts_on
from enginebench.measure.search import find_capacity
from enginebench.study.workload import Cell, Targets, Workload
from tests.support import evidence_of


def search(case="three slots", **keys):
    """Returns what was found, and each load that was sent."""
    workload = CASES[case].cell().workload.model_dump(exclude_defaults=True) | keys
    loads = []

    def hold(cell, window):
        loads.append((cell, window, CASES[case].hold(cell, window, "1")))
        return loads[-1][2]

    return find_capacity(Cell("w", Workload(**workload)), hold, lambda _: None), loads


@pytest.mark.parametrize("name", CASES)
def test_no_simulated_run_is_above_capacity_and_a_study_lands_near_the_truth(name):
    found = accuracy(CASES[name], studies=1)
    assert found.runs_above_capacity == 0
    assert abs(found.median_error_pct) < 10


def test_few_requests_do_not_shorten_a_trial_and_many_lengthen_it():
    for requests, expected in ((30, 600), (1000, 1000)):
        found, _ = search(requests=requests)
        assert found.trial.counted.height == expected
        assert found.cell.rate < 15


def test_a_trial_stops_as_soon_as_it_has_missed_too_often():
    _, loads = search("long prompts")
    _, window, first = next(load for load in loads if load[1].targets)
    assert first.counted.height < 0.7 * window.requests


def test_a_search_over_users_finds_more_than_a_burst_would():
    case = CASES["chat"]._replace(input_tokens=512, output_tokens=128)
    assert 33 <= case.search("", "concurrency") <= 38  # in bursts, the answer was 8


def test_the_search_keeps_within_its_bounds():
    found, loads = search(search={"over": "rate", "min": 1, "max": 5})
    assert (found.cell.rate, found.is_met) == (5, True)
    assert {cell.concurrency for cell, *_ in loads} == {4, None}
    found, _ = search(search={"over": "rate", "min": 20, "max": 50})
    assert not found.is_met


def test_a_target_that_a_lone_request_misses_ends_the_search_without_a_trial():
    found, loads = search(slo={"ttft_ms": 100})
    assert not found.is_met
    assert not any(window.targets for _, window, _ in loads)


@pytest.mark.parametrize(("attainment_pct", "count"), [(90, 300), (95, 600), (100, 3000)])
def test_a_trial_allows_30_misses(attainment_pct, count):
    assert Targets(ttft_ms=1, attainment_pct=attainment_pct).requests_to_judge == count


@pytest.mark.parametrize(("trials", "words"), [(None, "likely too high"), ("rough", "rough")])
def test_a_doubtful_capacity_says_so_in_the_answer(trials, words):
    rows = partial(evidence_of, [26, 27], [20, 21], "max_load", client_cpu_pct=1)
    verdicts = verdicts_on(rows(trials=trials))
    assert f", {words})" in verdicts.answer
    assert [check.name for check in verdicts.checks_with("warn")] == ["capacity"]
    assert words not in verdicts_on(rows(trials="full")).answer


def test_runs_draw_anew_and_variants_draw_alike(lab):
    found = {"over": "rate", "min": 1, "max": 150, "trial_requests": 20}
    lengths = {"input_tokens": 16, "output_tokens": {"min": 2, "max": 9}}
    lab.study["workloads"] = {"w": lengths | {"slo": {"ttft_ms": 5000}, "search": found}}
    lab.study["protocol"]["runs"] = 2
    lab.drive()
    assert "rough" in lab.summary["answer"]
    requests = load_results(lab.out).requests.filter(round=1).sort("request")
    drawn = {
        key: part["asked_output_tokens"][:20].to_list()
        for key, part in requests.group_by("variant", "run")
    }
    assert drawn["a", 1] == drawn["b", 1] != drawn["a", 2] == drawn["b", 2]
