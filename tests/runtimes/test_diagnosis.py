"""Which logs show a lack of memory. The lines are worded as in the engines' source."""

import pytest

from enginebench.runtimes.diagnosis import failure_with_log, shows_no_memory

TAKEN = "on startup is less than desired GPU memory utilization (0.9, 21.6 GiB)."
TOO_SMALL = "KV cache is needed, which is larger than the available KV cache memory (1.0 GiB)."


def test_a_healthy_line_about_memory_is_not_taken_for_the_cause():
    log = "INFO Available KV cache memory: 4.10 GiB\nerror: unrecognized arguments: --x"
    assert not shows_no_memory(log)
    assert "It rejected a flag" in failure_with_log("It failed.", log)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (TAKEN, "lower gpu_memory_fraction"),
        (TOO_SMALL, "lower kv_cache_tokens"),
        ("No available memory for the cache blocks.", "raise gpu_memory_fraction"),
        ("Loaded weights leave no GPU memory for the KV cache", "raise gpu_memory_fraction"),
        ("Not enough memory. Please try to increase --mem-fraction-static.", "raise gpu_memory"),
        ("memory layout cannot be allocated with num_gpu = 999", "lower kv_cache_tokens"),
    ],
)
def test_each_engines_lack_of_memory_is_found_above_a_long_traceback(line, advice):
    log = line + '\n  File "async_llm.py", line 1, in run' * 300
    assert shows_no_memory(log)
    assert advice in failure_with_log("It failed.", log)


@pytest.mark.parametrize(("failure", "starts"), [(TOO_SMALL, 4), (TAKEN, 6), ("KeyError", 6)])
def test_a_search_repeats_a_failed_trial_unless_it_can_never_fit(gpu_lab, failure, starts):
    lab = gpu_lab
    lab.study["variants"] = {"v": {"engine": "vllm", "tune": {"max_batch_size": [8, 16]}}}
    lab.env["STANDIN_FAILURE"] = failure
    for _ in range(3):
        lab.snakemake("results/s/steps/searches/v.json")
        (lab.out / "steps/searches/v.json").unlink()
    assert len(list(lab.out.glob("trials/measurements/*/run-*"))) == starts
