import math

import pytest

from benchmarks.stopping import MACHINES, alarms, simulate, study_of
from enginebench.analyse import sequential
from enginebench.analyse.checks import CHECKS
from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.evidence import Design, Evidence
from enginebench.analyse.row import Row
from enginebench.analyse.statistics import gap
from enginebench.analyse.stopping import decide, decide_on, least_blocks, objective_problems
from enginebench.analyse.summarise import summarise, verdicts_on
from enginebench.results.record import Observed
from enginebench.study.schema import Study
from tests.report.made_up import made_up

WINNERS = ("faster", "slower")


def changed(study, **keys):
    return Study.model_validate(study.model_dump() | keys)


def after(blocks, study, **speeds):
    """Each run takes a minute. A variant's speeds repeat; one with none could not start."""
    design = Design(is_open_ended=True)
    evidence = Evidence([], study.comparisons, study=study, designs=dict.fromkeys(speeds, design))
    for name, own in speeds.items():
        status = "ok" if own else "failed"
        runs = range(1, blocks + 1)
        evidence.records[name] = [Observed(run=run, seconds=60, status=status) for run in runs]
        evidence.rows += [
            Row(name, run, "w", 1, own[run % len(own)], 50, 1000 / own[run % len(own)])
            for run in runs
            if own
        ]
    return evidence


def test_the_interval_and_the_p_value_agree():
    assert sequential.critical_t(3, 0.05) == math.inf
    assert sequential.critical_t(4, 0.05) == pytest.approx(7.214, abs=0.01)
    assert sequential.p_value(9, sequential.critical_t(9, 0.01)) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("study", "blocks"),
    [
        (study_of(7), 7),
        (study_of("auto"), 4),
        (study_of("auto", "abcde"), 5),
        (study_of("auto", max_runs=3), 3),
        (study_of("auto", budget_minutes=5), 1),
    ],
)
def test_no_decision_is_asked_for_before_a_stop_is_possible(study, blocks):
    assert least_blocks(study) == blocks


def test_a_plain_gap_stops_at_the_least_number_of_runs_and_has_a_winner():
    sides = {"a": [100, 101], "b": [50, 50.2, 50.4]}
    assert decide_on(after(3, study_of("auto"), **sides), 3).next_variants == ["a", "b"]
    evidence = after(4, study_of("auto"), **sides)
    decision = decide_on(evidence, 4)
    assert (decision.stopped_because, decision.next_variants) == ("decided", [])
    assert verdicts_on(evidence).headline[0].winner == "a"


def test_settled_and_broken_variants_are_not_started_again():
    evidence = after(5, study_of("auto", "abcd"), a=[100], b=[50, 50.1], c=[90, 110], d=[])
    decision = decide_on(evidence, 5)
    assert (decision.stopped_because, decision.next_variants) == (None, ["a", "c"])
    assert "2 of 3 comparisons settled; c against a, throughput" in decision.progress
    assert "54 min left" in decision.progress


def test_a_baseline_that_cannot_start_ends_the_study():
    decision = decide_on(after(1, study_of("auto"), a=[], b=[90, 110]), 1)
    assert decision.stopped_because == "failed"
    assert "no comparison can be judged" in decision.progress


@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        ({"max_runs": 6}, "max_runs"),
        ({"budget_minutes": 13.9}, "budget"),
        ({"budget_minutes": 14}, None),
    ],
)
def test_an_open_question_ends_at_the_cap_or_before_the_budget_is_passed(protocol, reason):
    evidence = after(6, study_of("auto", **protocol), a=[100], b=[90, 110])
    assert decide_on(evidence, 6).stopped_because == reason


def test_only_the_objective_decides():
    study = changed(study_of("auto"), objective={"metric": "ttft_ms"})
    assert decide_on(after(4, study, a=[100], b=[90, 110]), 4).stopped_because == "decided"


def test_a_withheld_metric_wins_nothing_and_the_next_one_decides(monkeypatch):
    finding = Finding("warn", "it is bunched.", "b", withholds=frozenset({"output_tokens_per_s"}))
    monkeypatch.setitem(CHECKS, "stream", lambda _: [finding])
    verdicts = verdicts_on(after(4, study_of("auto"), a=[100], b=[200]))
    assert [(r.metric, r.decides) for r in verdicts.comparisons] == [
        ("ttft_ms", False),
        ("tpot_ms", True),
    ]
    assert verdicts.ranked_by.metric == "tpot_ms"
    assert "The stream check leaves throughput without a verdict" in verdicts.answer


def test_a_variant_that_stopped_early_is_compared_on_the_blocks_that_it_shared():
    evidence = after(8, study_of("auto"), a=[100, 101], b=[50, 50.2, 50.4])
    early = verdicts_on(after(4, study_of("auto"), a=[100, 101], b=[50, 50.2, 50.4]))
    evidence.rows = [row for row in evidence.rows if row.variant == "a" or row.run <= 4]
    assert verdicts_on(evidence).comparisons == early.comparisons


def test_a_stored_study_is_decided_from_its_folder(tmp_path):
    results = made_up(tmp_path, {"a": 1, "b": 2}, runs=4, protocol={"runs": "auto"})
    assert decide(results, 4).stopped_because == "decided"


def test_runs_added_after_a_look_are_judged_by_the_rule_that_allows_for_it(tmp_path):
    fixed, raised = (
        summarise(
            made_up(tmp_path / str(looks), {"a": 1, "b": 2}, 6, manifest={"earlier_looks": looks})
        )
        for looks in ([], [4])
    )
    first, second = fixed.comparisons[0], raised.comparisons[0]
    assert (first.test, second.test) == ("welch", "sequential")
    assert second.high_pct - second.low_pct > first.high_pct - first.low_pct
    assert "seen before, at 4 runs" in raised.ending


@pytest.mark.parametrize("is_open_ended", [False, True])
def test_a_drift_names_no_winner_where_one_side_always_runs_later(is_open_ended):
    speeds = [100 * 0.98**start for start in range(16)]
    design = Design(is_balanced=False, is_open_ended=is_open_ended)
    assert gap(speeds[::2], speeds[1::2], design=design).p_value > 0.3


@pytest.mark.parametrize(
    ("objective", "keys", "words"),
    [
        ({"workload": "chta"}, ("workload",), 'Did you mean "chat"'),
        (
            {"workload": "chat", "concurrency": 3},
            ("concurrency",),
            "chat under a burst of 8 requests",
        ),
        ({"workload": "chat"}, (), "Add concurrency"),
        ({}, (), "Add workload"),
        ({"concurrency": 8, "metric": "ttft"}, ("metric",), 'Did you mean "ttft_ms"'),
        ({"concurrency": 8, "metric": "ttft_p99_ms"}, ("metric",), "has 40"),
        ({"concurrency": 8, "metric": "goodput_per_s"}, ("metric",), "Add slo"),
        ({"concurrency": 8, "metric": "max_load"}, ("metric",), "needs a search"),
        ({"workload": "most", "metric": "ttft_ms"}, ("metric",), "only max_load"),
        ({"workload": "most"}, None, ""),
        ({"concurrency": 8}, None, ""),
    ],
)
def test_an_objective_must_name_one_figure_that_the_study_has(objective, keys, words):
    lengths = {"input_tokens": 8, "output_tokens": 8}
    workloads = {
        "chat": lengths | {"concurrency": [1, 8]},
        "most": lengths | {"slo": {"ttft_ms": 100}, "search": {"max": 8}},
    }
    found = list(objective_problems(changed(study_of(4), workloads=workloads, objective=objective)))
    assert [place for place, _ in found] == ([] if keys is None else [("objective", *keys)])
    assert all(words in message for _, message in found)


@pytest.fixture
def no_checks(monkeypatch):
    """None of them has anything to judge in a simulated study, and they take most of its time."""
    monkeypatch.setattr("enginebench.analyse.checks.CHECKS", {})


@pytest.mark.parametrize("machine", MACHINES)
def test_looking_after_every_block_seldom_names_a_false_winner(no_checks, machine):
    assert simulate(60, 0, machine=machine).percent(*WINNERS) <= 5


@pytest.mark.parametrize(
    ("gap_pct", "noise", "verdict", "least_pct", "most_runs"),
    [
        (10, 0.057, "slower", 99, 12),
        (18.5, 0.057, "slower", 99, 7),
        (0, 0.01, "equivalent", 97, 12),
    ],
)
def test_the_true_answer_is_found_in_few_runs(
    no_checks, gap_pct, noise, verdict, least_pct, most_runs
):
    found = simulate(150, gap_pct, noise)
    assert found.percent(verdict) >= least_pct
    assert found.mean_runs <= most_runs


def test_fixed_runs_use_the_blocks_to_see_through_a_drift():
    def found(gap_pct, **more):
        return simulate(200, gap_pct, machine="drift", runs=8, **more).percent(*WINNERS)

    assert found(18.5) > 95
    assert found(18.5, uses_blocks=False) < 5
    assert found(0) <= 5


@pytest.mark.parametrize("noises", [(0.3, 0.3), (0.3, 0.05)])
def test_plain_noise_sets_off_no_timing_check(noises):
    assert max(alarms(600, noises).values()) < 1


def test_a_slow_first_round_is_still_seen():
    assert alarms(50, (0.05, 0.05), first_round=1.3)["warmup"] > 90
