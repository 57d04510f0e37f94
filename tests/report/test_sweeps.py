"""What the summary says of a matrix, a search and speculation, on made-up runs."""

import pytest

from enginebench.analyse.checks import run_checks
from enginebench.analyse.evidence import Limit
from enginebench.analyse.roofline import Roofline
from enginebench.analyse.row import Row
from enginebench.analyse.speculation import payoffs
from enginebench.analyse.summarise import summarise
from enginebench.analyse.verdicts import judge
from enginebench.hardware.catalogue import find_card
from enginebench.study.schema import Study, Variant
from tests.report.made_up import SHAPE, made_up
from tests.support import evidence_of


def test_each_settings_effect_is_its_mean_over_the_others(tmp_path):
    slowness = {"a1": 1, "a2": 1 / 2, "b1": 1, "b2": 1 / 1.28}
    matrix = {n: {"matrix": "g", "values": {"kv": n[0], "threads": int(n[1])}} for n in slowness}
    slowness = {name: 4 * factor for name, factor in slowness.items()}
    kv, threads = summarise(made_up(tmp_path, slowness, 4, manifest={"matrix": matrix})).effects
    assert (kv.setting, kv.baseline, kv.value, kv.verdict) == ("kv", "a", "b", "slower")
    assert (kv.change_pct, threads.change_pct) == pytest.approx((-20, 60), abs=2)
    assert (threads.least_pct, threads.most_pct) == pytest.approx((28, 100), abs=3)
    assert threads.low_pct < 60 < threads.high_pct and threads.holds_overall


def test_a_pick_that_rounds_its_cache_is_not_recommended_in_silence(tmp_path):
    search = dict.fromkeys(("key", "finished", "base_key", "pick_key", "picked"), "")
    search |= {"variant": "t", "untuned": "u", "settings": {"kv_dtype": "fp8"}, "method": "halving"}
    search |= {"budget": 2, "combinations": 2, "trials": [], "dropped": [], "dropped_count": 0}
    server = {"engine": "custom", "command": ["serve"]}
    results = made_up(
        tmp_path,
        {"u": 4, "t": 2},
        4,
        manifest={"tuned": [search]},
        variants={"u": server, "t": server | {"kv_dtype": "fp8"}},
        objective={"concurrency": 4},
    )
    (report,) = summarise(results).tuning
    assert report.is_confirmed and report.change_pct == pytest.approx(100, abs=4)
    assert report.answer.endswith("It changes kv_dtype, and answer quality was not measured.")


def speculating(gains, **workload):
    evidence = evidence_of([], [])
    evidence.rows = [
        Row(name, run, "w", users, 100 * gain ** (name == "b") * (1 + run / 1000), steady=True)
        for users, gain in gains.items()
        for name in "ab"
        for run in range(4)
    ]
    evidence.limits = {"a": Limit(), "b": Limit(is_speculative=True)}
    workloads = {"w": {"output_tokens": 8, "concurrency": list(gains), **workload}}
    study = {"name": "s", "model": "m", "variants": {"a": {}, "b": {}}, "workloads": workloads}
    evidence.study = Study.model_validate(study)
    return evidence


@pytest.mark.parametrize(
    ("gains", "loads", "words"),
    [
        ({1: 2, 4: 1.2, 16: 0.8}, (4, 16), "pays at 4 users, and it stops paying at 16 users"),
        ({1: 2, 4: 1.2}, (4, None), "still pays at 4 users"),
        ({1: 0.5}, (None, 1), "does not pay: at 1 user it loses"),
    ],
)
def test_the_load_at_which_speculation_stops_paying(gains, loads, words):
    evidence = speculating(gains, input_tokens=8)
    (payoff,) = payoffs(evidence, judge(evidence, []))
    assert (payoff.pays_up_to, payoff.stops_paying_at) == loads
    assert words in payoff.answer
    evidence.study.variants["b"] = Variant.model_validate({"quantization": "fp8"})
    assert not list(payoffs(evidence, judge(evidence, [])))


@pytest.mark.parametrize(
    ("workload", "status"), [({"input_tokens": 8}, "warn"), ({"prompts": "p.jsonl"}, "pass")]
)
def test_speculation_on_generated_sentences_warns(workload, status):
    checks = {check.name: check.status for check in run_checks(speculating({1: 2}, **workload))}
    assert checks["speculation"] == status


@pytest.mark.parametrize(
    ("tpot_ms", "tokens_per_step", "draft_tokens", "status"),
    [
        (7, 2.5, 4, "pass"),
        (7, 1.2, 4, "fail"),
        (4, None, 4, "pass"),
        (2, None, 4, "fail"),
        (2, None, None, "skipped"),
    ],
)
def test_the_roofline_rises_with_the_acceptance(tpot_ms, tokens_per_step, draft_tokens, status):
    evidence = evidence_of([tpot_ms], [], "tpot_ms", tokens_per_step=tokens_per_step)
    roofline = Roofline(SHAPE, find_card("rtx-3090"))
    evidence.limits["a"] = Limit(roofline, is_speculative=True, draft_tokens=draft_tokens)
    assert run_checks(evidence)[0].status == status
