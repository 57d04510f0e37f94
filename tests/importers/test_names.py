"""Result files that keep the names which their tools gave them."""

import json
from collections import Counter

import pytest

from enginebench.importers.collect import collect
from tests.support import DATA

RESULTS = {
    tool: json.loads((DATA / "peers" / file).read_text())
    for tool, file in {
        "vllm": "vllm.json",
        "sglang": "sglang.jsonl",
        "aiperf": "aiperf.json",
        "guidellm": "guidellm.json",
    }.items()
}
AIPERF = "artifacts/Qwen_Qwen3-8B-openai-chat-concurrency4"
DEFAULT_NAMES = [
    ("vllm", "openai-infqps-concurrency4-Qwen3-8B-2026010{n}-10150{n}.json"),
    ("vllm", "vllm-2.5qps-DeepSeek-R1-2026010{n}-101500.json"),
    ("vllm", "openai-chat-ramp-up-linear-1qps-9qps-m-2026010{n}-101500.json"),
    ("sglang", "sglang_010{n}_8_64_16.jsonl"),
    ("sglang", "sglang-oai-chat_010{n}_200_generated-shared-prefix.jsonl"),
    ("aiperf", AIPERF + "/profile_runs/run_000{n}/profile_export_aiperf.json"),
    ("aiperf", AIPERF + "-request_rate2.0/profile_runs/run_000{n}/profile_export_aiperf.json"),
    ("aiperf", "artifacts/profile_runs/trial_000{n}/concurrency_4/profile_export_aiperf.json"),
    ("guidellm", "run{n}/benchmarks.json"),
    ("guidellm", "benchmarks ({n}).json"),
]


def save(path, result):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result | {"written_to": str(path)}))


def runs_in(folder):
    return Counter(row.variant for row in collect([str(folder)], None)[0].rows)


@pytest.mark.parametrize(("tool", "name"), DEFAULT_NAMES)
def test_repeats_are_runs_and_the_users_folders_are_variants(tmp_path, tool, name):
    for side in ("old", "new"):
        for n in (1, 2, 3):
            save(tmp_path / side / name.format(n=n), RESULTS[tool])
    assert list(runs_in(tmp_path / "old").values()) == [3]
    assert runs_in(tmp_path) == {"old": 3, "new": 3}


def test_two_models_in_two_folders_are_four_variants(tmp_path):
    for side in ("old", "new"):
        for model in ("R1", "R2"):
            for n in (1, 2):
                name = f"openai-infqps-{model}-2026010{n}-101500.json"
                save(tmp_path / side / name, RESULTS["vllm"] | {"model_id": model})
    assert runs_in(tmp_path / "old") == {"openai-R1": 2, "openai-R2": 2}
    assert runs_in(tmp_path) == {f"{s} openai-{m}": 2 for s in ("old", "new") for m in ("R1", "R2")}


def test_the_loads_of_a_vllm_sweep_are_cells_of_each_server(tmp_path):
    for seqs in (8, 16):
        for users in (1, 4):
            bench = f"BENCH--max_concurrency={users}-num_prompts={10 * users}"
            result = RESULTS["vllm"] | {"max_concurrency": users}
            save(tmp_path / f"SERVE--max_num_seqs={seqs}-{bench}/run=0.json", result)
    assert runs_in(tmp_path) == {f"SERVE--max_num_seqs={seqs}-BENCH": 2 for seqs in (8, 16)}


def test_close_lengths_that_sglang_was_asked_for_are_not_runs_of_one_workload(tmp_path):
    for length in (64, 72):
        asked = {"random_input_len": length, "total_input_tokens": 8 * length}
        save(tmp_path / f"sglang_0105_8_{length}_16.jsonl", RESULTS["sglang"] | asked)
    assert [(r.variant, r.workload, r.run) for r in collect([str(tmp_path)], None)[0].rows] == [
        ("sglang", f"asked for {length} in, 16 out", 1) for length in (64, 72)
    ]
