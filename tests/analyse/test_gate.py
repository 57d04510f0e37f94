import pytest

from tests.support import DATA

CASES = DATA / "verdicts"
GATE = ("--fail-on-regression", 5)


@pytest.fixture
def compare(cli, tmp_path):
    """Each side is a list of runs, and each run holds the columns in order."""

    def run(columns, a, b, *flags, status=0):
        rows = [
            f"{name},{number},{','.join(map(str, run if isinstance(run, tuple) else [run]))}"
            for name, side in (("a", a), ("b", b))
            for number, run in enumerate(side, 1)
        ]
        (tmp_path / "runs.csv").write_text("\n".join([f"variant,run,{columns}", *rows]))
        return cli("compare", tmp_path / "runs.csv", *flags, status=status)

    return run


def verdicts(result):
    return {c["metric"]: c["verdict"] for c in result["comparisons"]}


def test_a_worse_tail_is_slower_and_fails_the_gate(cli):
    result = cli("compare", CASES / "worse-tail.csv", *GATE, "--json", status=1)
    assert [verdicts(result)[m] for m in ("ttft_ms", "ttft_p99_ms", "tpot_p99_ms")] == [
        "equivalent",
        "slower",
        "slower",
    ]
    assert result["answer"].startswith("b is slower than a: its p99 time ")
    assert "ttft_p99_ms" in result["gate"]["message"]


def test_a_better_mean_with_a_worse_tail_is_not_simply_faster(compare):
    a = [(100 + run / 10, 200 + run) for run in range(4)]
    b = [(80 + run / 10, 600 + run) for run in range(4)]
    (answer,) = compare("ttft_ms,ttft_p99_ms", a, b, "--json")["headline"]
    assert answer["winner"] is None
    assert "its time to first token is 20.0% lower" in answer["answer"]
    assert "But its p99 time to first token is 199% higher" in answer["answer"]


@pytest.mark.parametrize(("requests", "is_judged"), [(3, False), (99, False), (100, True)])
def test_a_tail_is_judged_only_where_the_sample_can_carry_it(compare, requests, is_judged):
    a, b = ([(100 + run, tail + run, requests) for run in range(3)] for tail in (200, 900))
    result = compare("ttft_ms,ttft_p99_ms,requests_ok", a, b, "--json")
    assert ("ttft_p99_ms" in verdicts(result)) == is_judged


def test_one_wild_run_does_not_hide_that_every_run_is_slower(cli):
    result = cli("compare", CASES / "one-wild-run.csv", *GATE, "--json", status=1)
    (found,) = result["comparisons"]
    assert found["verdict"] == "slower"
    assert found["low_pct"] < -65 < -30 < found["high_pct"] < -29
    assert "run 4 of b gave 350" in found["odd_run"]


def test_a_sure_but_tiny_gap_is_equivalent_and_wins_nothing(cli):
    result = cli("compare", CASES / "tiny-gap.csv", "--json")
    assert verdicts(result) == {"output_tokens_per_s": "equivalent"}
    assert result["headline"][0]["winner"] is None
    assert [rank["tied_with_best"] for rank in result["ranking"]] == [True, True]


def test_a_gate_tighter_than_the_margin_still_sees_a_tiny_regression(compare):
    a, b = ([speed + run / 10 for run in range(4)] for speed in (1000, 990))
    assert "Gate failed" in compare("output_tokens_per_s", a, b, GATE[0], 0.5, status=1)


def test_the_figures_agree_with_the_change_and_an_odd_run_is_pointed_out(compare):
    sides = [1000, 1001, 999, 1000], [1200, 1206, 1194, 800]
    (found,) = compare("output_tokens_per_s", *sides, "--json")["comparisons"]
    ratio = found["candidate_value"] / found["baseline_value"]
    assert found["change_pct"] == pytest.approx(100 * (ratio - 1))
    assert found["verdict"] == "indistinguishable"
    shown = compare("output_tokens_per_s", *sides)
    assert "run 4 of b gave 800 where its others gave about 1,200" in shown


def test_the_gap_that_can_be_seen_is_one_that_a_fall_can_reach(compare):
    noisy = [70, 90, 111, 143]
    result = compare("ttft_ms", noisy, noisy, "--json")
    assert result["comparisons"][0]["detectable_pct"] == pytest.approx(51, abs=2)
    assert "four times in five once one side is 51% lower" in result["headline"][0]["details"][0]


def test_a_side_that_misses_the_lowest_load_never_met_the_target(compare):
    result = compare("max_load", [8, 9, 8, 8], [0, 0, 0, 0], "--json")
    assert "b never met the target" in result["answer"]
    assert (result["comparisons"][0]["low_pct"], result["headline"][0]["winner"]) == (-100, "a")
    assert "%" not in compare("max_load", [8, 9, 8, 8], [0, 0, 0, 0]).replace("95%", "")


def test_invalid_comparisons_are_named_in_the_headline_with_their_cause(cli, tmp_path):
    rows = [
        f"{name},{run},w,{load},{100 + 9 * run},{int(name == 'b' and load == 8)}"
        for name in "ab"
        for run in (1, 2, 3)
        for load in (1, 8)
    ]
    head = "variant,run,workload,concurrency,output_tokens_per_s,requests_failed"
    (tmp_path / "runs.csv").write_text("\n".join([head, *rows]))
    answer = cli("compare", tmp_path / "runs.csv", "--json", status=1)["headline"][0]["answer"]
    assert answer.startswith("1 of 2 comparisons of b against a are invalid: the errors check")


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ([90, 100, 110], [88, 99, 111], 1),
        ([100], [100], 1),
        ([100, 100.5, 99.5], [100.1, 99.6, 100.4], 0),
        ([90, 100, 110], [180, 200, 220], 0),
    ],
)
def test_the_gate_can_fail_where_a_regression_is_not_ruled_out(compare, a, b, status):
    assert "Gate passed" in compare("output_tokens_per_s", a, b, *GATE)
    shown = compare("output_tokens_per_s", a, b, *GATE, "--fail-if-unsure", status=status)
    assert ("Gate failed: unsure" in shown) == bool(status)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--fail-if-unsure"], "Add --fail-on-regression"), (["--kv-dtype", "fp8"], "Add --model")],
)
def test_a_flag_that_would_do_nothing_alone_is_refused(cli, flags, words):
    assert words in cli("compare", CASES / "tiny-gap.csv", *flags, status=2)


def test_the_roofline_of_stored_runs_takes_their_precision(compare):
    def decode_share(*flags):
        flags += ("--model", "Qwen/Qwen3-8B", "--hardware", "rtx-3090", "--json")
        runs = [(1, 30), (1, 31)]
        return compare("concurrency,tpot_ms", runs, runs, *flags)["cells"][0]["decode_roofline_pct"]

    assert decode_share() == pytest.approx(100 * 17.5 / 30, abs=0.1)
    assert 0.5 < decode_share("--quantization", "fp8") / decode_share() < 0.6


def test_a_smaller_kv_cache_makes_a_long_context_possible(compare):
    flags = ("--model", "Qwen/Qwen3-8B", "--hardware", "rtx-3090", "--input-tokens", 30000)
    runs = [(1, 18), (1, 18.1)]
    assert "WARN roofline" in compare("concurrency,tpot_ms", runs, runs, *flags)
    assert "WARN" not in compare("concurrency,tpot_ms", runs, runs, *flags, "--kv-dtype", "q4_0")
