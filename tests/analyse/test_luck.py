"""The best of many variants is not promised at its lucky figure."""

import math
import random
import re

import pytest

from benchmarks.luck import CASES, simulate
from enginebench.analyse.answer import promises
from enginebench.analyse.evidence import Design, Evidence
from enginebench.analyse.luck import expectations
from enginebench.analyse.row import Row
from enginebench.analyse.summarise import verdicts_on
from enginebench.analyse.summary import Rank


def judged(truths, metric="output_tokens_per_s", runs=4, **fields):
    rng = random.Random(1)
    rows = [
        Row(f"v{index}", run, "w", 8, **{metric: truth * math.exp(rng.gauss(0, 0.09))})
        for index, truth in enumerate(truths)
        for run in range(1, runs + 1)
    ]
    return verdicts_on(Evidence(rows, **fields))


@pytest.mark.parametrize("case", ["64 equal", "32 equal, and 32 at half their speed"])
def test_the_leader_of_equal_variants_is_promised_its_true_figure(case):
    outcome = simulate(CASES[case], 200)
    assert outcome.measured_error_pct > 9
    assert abs(outcome.expected_error_pct) <= 1.2
    assert outcome.holds_pct >= 95


def test_a_leader_that_is_truly_better_is_hardly_shrunk():
    outcome = simulate(CASES["one 30% faster than 63 equal"], 200)
    assert outcome.measured_error_pct - outcome.expected_error_pct < 2
    assert outcome.holds_pct >= 92


@pytest.mark.parametrize("metric", ["output_tokens_per_s", "ttft_ms", "max_load"])
def test_the_answer_gives_the_expected_figure_and_the_ranking_the_measured_one(metric):
    verdicts = judged([100] * 64, metric)
    best = verdicts.ranking[0]
    assert abs(best.value - 100) > 7
    assert best.expected == pytest.approx(100, abs=3)
    assert best.expected_low < 100 < best.expected_high
    lead, _, explanation = verdicts.answer.partition(f"{best.variant} measured ")
    said = float(re.search(r"(?:about|a load of) ([\d.]+)", lead)[1])
    assert said == pytest.approx(best.expected, abs=1)
    assert explanation.startswith(verdicts.ranking_texts()[0][0]) and "partly luck" in explanation


def test_the_deploy_section_promises_the_leader_its_expected_figure():
    verdicts = judged([100] * 64)
    promise = promises(Evidence(verdicts.cells), verdicts)[verdicts.ranking[0].variant]
    assert re.match(r"Expect its throughput .* to be about 100 tokens/s \(", promise)
    assert "measured 110 tokens/s" in promise


def test_no_variant_is_promised_more_than_it_measured():
    assert all(rank.expected <= rank.value for rank in judged([100] * 16).ranking)


@pytest.mark.parametrize(
    ("truths", "untuned"), [([100, 100], set()), ([100] * 3, {"v2"}), ([100, 200, 400], set())]
)
def test_a_pair_or_a_clear_order_stays_as_measured(truths, untuned):
    verdicts = judged(truths, untuned=untuned)
    for rank in verdicts.ranking:
        expected = rank.expected, rank.expected_low, rank.expected_high
        assert expected == (rank.value, rank.low, rank.high)
    assert "luck" not in verdicts.answer


def test_single_runs_are_called_lucky_by_an_unknown_amount():
    assert "The best of 8 single runs is partly luck" in judged([100] * 8, runs=1).answer


def test_a_slow_spell_that_a_whole_block_shares_is_not_luck():
    spells = {1: 0.7, 2: 1.0, 3: 1.3, 4: 1.1}
    runs = {
        name: {run: speed * spell + (run + speed) % 3 / 10 for run, spell in spells.items()}
        for name, speed in (("a", 100), ("b", 104), ("c", 108))
    }
    expected = expectations(runs, dict.fromkeys(runs, Design()), higher_is_better=True)
    assert expected["c"].value == pytest.approx(108, abs=0.3)


def test_a_variant_that_never_met_the_target_changes_no_promise():
    runs = {"a": {1: 9, 2: 11}, "b": {1: 9, 2: 10}, "c": {1: 8, 2: 11}}
    alone = expectations(runs, {}, higher_is_better=True)
    beside = expectations(runs | {"d": {1: 0, 2: 0}}, {}, higher_is_better=True)
    assert (beside["a"], beside["d"].value) == (alone["a"], 0)


def test_a_rank_that_an_earlier_release_stored_promises_its_measured_figure():
    assert Rank(variant="a", value=5, low=4, high=6, tied_with_best=True, place=1).promised == 5
