"""Other tools' result files: what is read from them, and how they are grouped."""

import json
import shutil

import pytest

from enginebench.analyse.row import CellId
from enginebench.errors import InputError
from enginebench.importers.collect import collect
from tests.support import DATA

PEERS = DATA / "peers"
MADE_UP = PEERS / "made-up"
VLLM, AIPERF, GUIDELLM, LLAMA_BENCH = (
    json.loads((PEERS / f"{name}.json").read_text())
    for name in ("vllm", "aiperf", "guidellm", "llama-bench")
)
SGLANG = json.loads((MADE_UP / "sglang-old.jsonl").read_text().splitlines()[0])


@pytest.fixture
def saved(tmp_path):
    def save(name, *results):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, results)))
        return path

    return save


def rows_of(*paths):
    return collect(list(map(str, paths)), None)[0].rows


def notes_of(*paths):
    return "\n".join(collect(list(map(str, paths)), None)[1])


@pytest.mark.parametrize("name", ["vllm", "vllm-rust", "aiperf", "guidellm"])
def test_other_tools_files_are_mapped_by_formula(cli, name):
    """Each tool wrote its file against a server that writes a token every 10 ms."""
    path = PEERS / f"{name}.json"
    row = cli("compare", f"a={path}", f"b={path}", "--json")["cells"][0]
    assert row["tpot_ms"] == pytest.approx(10.1, abs=0.15)
    assert row["ttft_ms"] == pytest.approx(100, abs=10)
    assert row["output_tokens_per_s"] == pytest.approx(240, abs=10)
    assert (row["concurrency"], row["requests_ok"], row["output_tokens"]) == (4, 8, 16)


def test_file_names_group_runs_into_variants(cli, tmp_path):
    result = json.loads((PEERS / "vllm.json").read_text())
    for name, speed in {"fp16-run1": 100, "fp16-run2": 101, "fp8_1": 150, "fp8_2": 151}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(result | {"output_throughput": speed}))
    first = cli("compare", *sorted(tmp_path.glob("*.json")), "--json")["comparisons"][0]
    assert (first["baseline"], first["candidate"], first["verdict"]) == ("fp16", "fp8", "faster")


def test_the_same_run_twice_is_refused(cli, tmp_path):
    copy = shutil.copy(PEERS / "vllm.json", tmp_path / "copy.json")
    assert "the same run" in cli("compare", f"a={PEERS / 'vllm.json'}", f"a={copy}", status=2)


def test_a_run_that_two_appended_files_share_is_refused(saved):
    old, new = saved("old.jsonl", SGLANG), saved("new.jsonl", SGLANG | {"duration": 1}, SGLANG)
    with pytest.raises(InputError, match=r"new\.jsonl:2: the same run as .*old\.jsonl"):
        rows_of(old, new)


def test_a_tenfold_latency_in_sglangs_results_fails_the_gate(cli):
    files = MADE_UP / "sglang-old.jsonl", MADE_UP / "sglang-new.jsonl"
    result = cli("compare", *files, "--fail-on-regression", 5, "--json", status=1)
    (latency,) = (c for c in result["comparisons"] if c["metric"] == "e2e_ms")
    assert (latency["verdict"], latency["rate"], latency["concurrency"]) == ("slower", 4, None)
    assert latency["change_pct"] == pytest.approx(900, abs=2)
    assert not result["gate"]["passed"]
    assert "vllm" not in str(result["notes"])


@pytest.mark.parametrize("name", ["guidellm-2025", "aiperf-records"])
def test_the_layouts_of_older_versions_are_read(name):
    (row,) = rows_of(MADE_UP / f"{name}.json")
    figures = row.output_tokens_per_s, row.ttft_ms, row.concurrency, row.requests_ok
    assert figures == (200, 50, 4, 20)


@pytest.mark.parametrize(
    ("name", "tails"),
    [
        ("vllm", (145.0, 10.1, None)),
        ("vllm-rust", (134.3, 10.1, 285.9)),
        ("aiperf", (113.4, 10.6, 272.2)),
        ("guidellm", (147.2, 10.2, 301.2)),
    ],
)
def test_p99_latencies_are_imported(name, tails):
    (row,) = rows_of(PEERS / f"{name}.json")
    assert (row.ttft_p99_ms, row.tpot_p99_ms, row.e2e_p99_ms) == pytest.approx(tails, abs=0.06)


@pytest.mark.parametrize("name", ["aiperf.json", "guidellm.json", "sglang.jsonl"])
def test_p95_latencies_are_imported(name):
    row = rows_of(PEERS / name)[0]
    assert row.ttft_p95_ms <= row.ttft_p99_ms
    assert row.tpot_p95_ms <= row.tpot_p99_ms
    assert row.ttft_p95_ms < row.e2e_p95_ms <= row.e2e_p99_ms


def test_sglangs_figures_keep_their_meaning(saved):
    means = {"mean_ttft_ms": 110, "mean_tpot_ms": 4, "mean_itl_ms": 4.1, "concurrency": 7.9}
    tails = {"p99_ttft_ms": 300, "p99_tpot_ms": 6, "p99_e2e_latency_ms": 900}
    load = {"request_rate": float("inf"), "max_concurrency": 16, "errors": ["", "reset"]}
    (row,) = rows_of(saved("a.jsonl", SGLANG | means | tails | load | {"tag": "fp8"}))
    assert (row.variant, row.concurrency, row.rate) == ("fp8", 16, None)
    assert (row.ttft_ms, row.ttft_p50_ms, row.tpot_ms, row.e2e_ms) == (110, 100, 4, 500)
    assert (row.ttft_p99_ms, row.tpot_p99_ms, row.e2e_p99_ms) == (300, 6, 900)
    assert (row.input_tokens, row.output_tokens, row.requests_failed) == (500, 100, 1)


def test_sglang_without_a_stream_gives_no_token_times(saved):
    unstreamed = {"mean_ttft_ms": 500, "mean_tpot_ms": 0.001, "mean_itl_ms": 0}
    (row,) = rows_of(saved("a.jsonl", SGLANG | unstreamed))
    assert (row.ttft_ms, row.tpot_ms, row.e2e_ms) == (None, None, 500)


def test_failures_that_sglang_does_not_count_are_pointed_out(saved):
    files = saved("old.jsonl", SGLANG), saved("new.jsonl", SGLANG | {"completed": 90})
    assert [row.requests_failed for row in rows_of(*files)] == [None, None]
    assert "completed from 90 to 100 requests" in notes_of(*files)


def test_a_llama_bench_sweep_gives_a_variant_for_each_setting():
    rows = rows_of(PEERS / "llama-bench.json")
    assert [(row.variant, row.workload, row.run) for row in rows] == [
        (f"n_threads={threads}", test, 1) for threads in (1, 2) for test in ("pp64", "tg32")
    ]
    prefill, decode = rows[:2]
    assert (prefill.ttft_ms, prefill.output_tokens_per_s) == (pytest.approx(401.566), None)
    assert (decode.tpot_ms, decode.output_tokens_per_s) == pytest.approx((12.85, 78.09), abs=0.01)


def test_llama_benchs_mixed_test_counts_only_generated_tokens(saved):
    test = LLAMA_BENCH[0] | {"n_gen": 32, "n_depth": 512, "avg_ns": 2 * 10**9}
    (row,) = rows_of(saved("a.jsonl", test))
    assert row.workload == "pp64+tg32 @ d512"
    assert (row.output_tokens_per_s, row.e2e_ms, row.ttft_ms) == (16, 2000, None)


def test_two_builds_with_the_same_sweep_are_compared_setting_by_setting(cli, tmp_path):
    for name, factors in {"old": (1, 1.01, 0.99), "new": (2, 2.01, 1.99)}.items():
        commands = (
            [t | {"build_commit": name, "avg_ns": t["avg_ns"] * factor} for t in LLAMA_BENCH]
            for factor in factors
        )
        (tmp_path / f"{name}.json").write_text("\n".join(json.dumps(c, indent=2) for c in commands))
    result = cli("compare", tmp_path / "old.json", tmp_path / "new.json", "--json")
    prefill = [c for c in result["comparisons"] if c["metric"] == "ttft_ms"]
    assert [(c["candidate"], c["workload"], c["verdict"], c["baseline_runs"]) for c in prefill] == [
        ("new", f"pp64, n_threads={threads}", "slower", 3) for threads in (1, 2)
    ]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            {
                "request_latency": {"unit": "ms", "avg": 9},
                "input_config": {"perf_analyzer": {"a": 1}},
            },
            "written by GenAI-Perf",
        ),
        ({"results_ttft_s_mean": 0.2}, "written by LLMPerf"),
        ({"total_num_tokens": 9, "tokens_per_second": 3}, "written by vllm bench throughput"),
        ({"successful_requests": 9, "output_throughput": 3}, "written by SGLang's offline"),
        ({"metadata": {"benchmark_phase": "profiling"}, "metrics": {}}, "not its profile_export"),
        ({"completed": 9, "output_throughput": 3}, "not a result file"),
        ({"benchmarks": [{"name": "test_sort", "stats": {}}]}, "not a result file"),
        ({"aiperf_version": "0.13.0", "metrics": {}}, "not a result file"),
        ([1, 2], "not a result file"),
        ([], "no results"),
    ],
    ids=range(10),
)
def test_no_file_is_read_as_another_tools(saved, document, words):
    path = saved("other.json", document)
    with pytest.raises(InputError, match=f"other.json: .*{words}"):
        rows_of(path)


def test_each_line_of_a_file_is_recognised_on_its_own(saved):
    assert [row.e2e_ms for row in rows_of(saved("a.jsonl", VLLM, SGLANG))] == [None, 500]


@pytest.mark.parametrize(
    ("result", "cell"),
    [
        (VLLM | {"max_concurrency": None}, ("imported", 8, None)),
        (VLLM | {"max_concurrency": None, "request_rate": None}, ("imported", None, None)),
        (VLLM | {"request_rate": 2, "burstiness": 0.5}, ("burstiness 0.5", 4, 2)),
        (
            VLLM
            | {"max_concurrency": None, "ramp_up_strategy": "linear"}
            | {"ramp_up_start_rps": 1, "ramp_up_end_rps": 9},
            ("linear ramp from 1 to 9 requests/s", None, None),
        ),
        (SGLANG | {"request_rate": float("inf")}, ("100 requests at once", None, None)),
        (SGLANG | {"request_rate": "trace"}, ("trace", None, None)),
        (AIPERF | {"input_config": {}}, ("imported", None, None)),
        (AIPERF | {"input_config": {"phases": [{"type": "concurrency"}]}}, ("imported", 1, None)),
    ],
    ids=range(8),
)
def test_no_load_is_guessed(saved, result, cell):
    assert rows_of(saved("a.json", result))[0].cell == CellId(*cell)


def test_a_load_in_the_name_counts_only_where_the_file_states_none(saved):
    stated, unstated = saved("a-c64.json", VLLM), saved("b-c64.json", AIPERF | {"input_config": {}})
    assert [(r.variant, r.concurrency) for r in rows_of(stated, unstated)] == [("a", 4), ("b", 64)]
    assert "b-c64.json states no load, so it is taken from the name" in notes_of(stated, unstated)


def test_a_label_and_a_run_number_inside_a_file_come_before_its_name(saved):
    files = [
        saved(f"{name}.json", VLLM | {"label": "fp8", "run_number": run, "mean_ttft_ms": 50 + run})
        for name, run in (("x-run1", 1), ("y-run2", 0))
    ]
    assert [(r.variant, r.run, r.ttft_ms) for r in rows_of(*files)] == [
        ("fp8", 2, 51),
        ("fp8", 1, 50),
    ]
    assert (
        f"fp8 is {files[0]}, {files[1]} (from vllm bench serve, named by its label): "
        "2 runs of imported at 4 concurrent requests."
    ) in notes_of(*files)


def test_guidellms_label_names_its_variant(saved):
    report = GUIDELLM | {"config": {"metadata": {"labels": {"variant": "fp8"}}}}
    assert rows_of(saved("a.json", report))[0].variant == "fp8"


def test_results_of_different_models_are_never_runs_of_one_variant(saved):
    results = (VLLM | {"model_id": model, "duration": n} for n, model in enumerate("abab"))
    assert [(row.variant, row.run) for row in rows_of(saved("all.json", *results))] == [
        ("model=a", 1),
        ("model=b", 1),
        ("model=a", 2),
        ("model=b", 2),
    ]


def test_a_folder_is_searched_and_what_is_passed_over_is_named(saved, tmp_path):
    for side in ("old", "new"):
        for rate in (2.5, 10):
            result = VLLM | {"request_rate": rate, "date": side}
            saved(f"all/{side}-request_rate={rate}/run=0.json", result)
    saved("all/sglang.jsonl", SGLANG)
    saved("all/inputs.json", {"data": []})
    rows = rows_of(tmp_path / "all")
    assert [row.variant for row in rows] == ["new", "new", "old", "old", "sglang"]
    assert "not results that we read: inputs.json." in notes_of(tmp_path / "all")


def test_numbers_written_as_strings_give_the_same_figures(saved):
    texts = {key: str(v) if isinstance(v, int | float) else v for key, v in VLLM.items()}
    assert rows_of(saved("vllm.json", texts)) == rows_of(PEERS / "vllm.json")


def test_a_file_that_sglang_wrote_is_read():
    """It asked for 16 tokens at a time from a server that takes 100 ms, then 10 ms for each."""
    (row,) = rows_of(PEERS / "sglang.jsonl")
    figures = row.ttft_ms, row.tpot_ms, row.e2e_ms, row.e2e_p99_ms, row.output_tokens_per_s
    assert figures == pytest.approx((104.5, 10.4, 260.6, 262.1, 241.0), abs=0.06)
    assert (row.cell, row.requests_ok, row.requests_failed) == (CellId("imported", 4, None), 8, 0)
