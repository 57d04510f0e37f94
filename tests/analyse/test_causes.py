"""A gap is split into parts that add up, and put down to a part only where it is sure."""

import polars as pl
import pytest

from enginebench.analyse.causes.explain import causes
from enginebench.analyse.checks import run_checks
from enginebench.analyse.delivery import lone_ttft_ms
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.gather import gather
from enginebench.analyse.row import Row
from enginebench.analyse.verdicts import judge, withheld
from enginebench.results.folder import open_results
from enginebench.results.record import CacheProbe, Observed
from enginebench.study.schema import Comparison
from tests.report.made_up import made_up
from tests.support import DATA


def runs(name, users, ttft_ms=100, tpot_ms=10, tokens=21, noise=0.002, **fields):
    rows = []
    for run, luck in enumerate((1 - noise, 1 + noise, 1 + noise, 1 - noise), 1):
        e2e_ms = luck * (ttft_ms + (tokens - 1) * tpot_ms)
        timings = {"ttft_ms": luck * ttft_ms, "tpot_ms": luck * tpot_ms, "e2e_ms": e2e_ms}
        lengths = {"input_tokens": 50, "output_tokens": tokens}
        usual = timings | lengths | {"output_tokens_per_s": 1000 * users * tokens / e2e_ms}
        rows.append(Row(name, run, "w", users, **usual | fields))
    return rows


def explained(evidence):
    checks = run_checks(evidence)
    found = causes(evidence, judge(evidence, checks), withheld(evidence, checks))
    for cause in found:
        assert sum(cause.parts_ms.values()) == pytest.approx(cause.gap_ms, abs=1e-6)
    return {cause.concurrency: cause for cause in found}


def of(*sides, **more):
    rows = [row for side in sides for row in side]
    return explained(Evidence(rows, [Comparison(baseline="a", candidate="b")], **more))


@pytest.mark.parametrize(
    ("change", "main", "lost_ms"),
    [
        ({"ttft_ms": 300}, "prefill", 200),
        ({"tpot_ms": 15}, "decode", 100),
        ({"tokens": 41}, "length", 200),
    ],
)
def test_at_one_user_the_part_that_differs_is_named(change, main, lost_ms):
    cause = of(runs("a", 1, stop="natural"), runs("b", 1, stop="natural", **change))[1]
    assert (cause.main, cause.slower) == (main, "b")
    nothing = dict.fromkeys(("queue", "prefill", "decode", "length"), 0)
    assert cause.parts_ms == pytest.approx(nothing | {main: lost_ms}, abs=1e-6)


def test_one_slot_is_put_down_to_the_queue_though_it_decodes_faster():
    one_slot = runs("a", 4, 550, 10, output_tokens_per_s=70, queued_max=3)
    four_slots = runs("b", 4, 300, 30, queued_max=0)
    found = of(runs("a", 1), runs("b", 1), one_slot, four_slots)
    assert (found[1].main, found[4].main, found[4].slower) == (None, "queue", "a")
    assert found[4].answer == (
        "At 4 concurrent requests, a loses time mainly by waiting in the queue: 250 ms more for "
        "each request than b. It wins back 400 ms in generating tokens. A whole answer takes "
        "750 ms with a and 900 ms with b. So this is a trade-off: a finishes the mean answer "
        "sooner."
    )
    assert found[4].evidence == ["a reported up to 3 requests waiting, and b 0."]
    assert "max_batch_size" in found[4].try_next


@pytest.mark.parametrize(
    ("tpot_alone_ms", "main", "slower"), [(10, "queue", "a"), (25, "decode", "b")]
)
def test_at_equal_throughput_a_shared_step_is_the_price_of_no_queue(tpot_alone_ms, main, slower):
    one_slot = runs("a", 4, 550, 10, output_tokens_per_s=70)
    four_slots = runs("b", 4, 300, 30, output_tokens_per_s=70)
    cause = of(runs("a", 1), runs("b", 1, tpot_ms=tpot_alone_ms), one_slot, four_slots)[4]
    assert (cause.main, cause.slower) == (main, slower)


def test_a_gap_within_the_noise_has_parts_but_no_main_part():
    cause = of(runs("a", 1, noise=0.2), runs("b", 1, tpot_ms=11, noise=0.2))[1]
    assert (cause.main, cause.evidence, cause.try_next) == (None, [], None)
    assert cause.parts_ms["decode"] == pytest.approx(20)


@pytest.mark.parametrize("fault", [{"requests_failed": 1}, {"unstreamed_pct": 100}])
def test_timings_that_a_check_distrusts_are_not_split(fault):
    assert of(runs("a", 1), runs("b", 1, tpot_ms=20, **fault)) == {}


def test_without_a_run_at_one_user_the_probe_is_scaled_and_called_an_estimate():
    probe = CacheProbe(tokens=100, fresh_ms=200, repeated_ms=200, cached_tokens=0)
    sides = runs("a", 4, 150), runs("b", 4, 900)
    cause = of(*sides, records={name: [Observed(cache_probe=probe)] for name in "ab"})[4]
    assert (cause.main, cause.prefill_from) == ("queue", "probe")
    assert cause.candidate_ms == pytest.approx({"queue": 800, "prefill": 100, "decode": 200})
    assert "estimated" in cause.evidence[-1]
    assert of(*sides) == {}


def test_only_requests_that_met_no_other_before_their_first_token_ran_alone():
    # The request at 3 s is joined before its first token, and the next two overlap it.
    starts = [0, 1, 2, 3, 3.05, 3.4]
    requests = pl.DataFrame(
        {
            "start_s": map(float, starts),
            "end_s": [start + 0.5 for start in starts],
            "ttft_ms": [90.0, 100, 110, 300, 400, 500],
        }
    ).with_columns(round=1, input_tokens=50, cached_tokens=0)
    assert lone_ttft_ms(requests) == 100
    assert lone_ttft_ms(requests.tail(5)) is None


def test_the_setting_to_try_is_the_one_that_the_faster_variant_has(tmp_path):
    variants = {
        name: {"engine": "llama.cpp", "settings": {"max_batch_size": slots}}
        for name, slots in (("a", 4), ("b", 1))
    }
    evidence = gather(made_up(tmp_path, {"a": 1, "b": 1}, runs=4, variants=variants))
    for row in evidence.rows:
        if (row.variant, row.concurrency) == ("b", 4):
            row.ttft_ms += 500
            row.e2e_ms += 500
    cause = explained(evidence)[4]
    assert cause.evidence[0] == "b serves 1 request at a time, and a serves 4."
    assert cause.try_next == "Try `max_batch_size: 4` for b."


def test_in_real_runs_f16_loses_to_q8_0_in_decode():
    cause = explained(gather(open_results(DATA / "format-1")))[1]
    assert min(cause.parts_ms, key=cause.parts_ms.get) == "decode"
    assert cause.parts_ms["queue"] == 0
