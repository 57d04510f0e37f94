"""What reruns, shown by counting the servers that really start and the compiles that really run."""

import copy
import json
import random
import shutil

import pytest

from tests.support import message, statuses, write_safetensors

TENSORRT = {"engine": "tensorrt-llm", "backend": "tensorrt"}


def compiles(lab):
    path = lab.folder / "compiles"
    return len(path.read_text().split()) if path.exists() else 0


@pytest.mark.parametrize(("order", "starts"), [("balanced", "abbaab"), ("alternating", "ababab")])
def test_runs_are_interleaved_and_share_prompts_only_within_a_round(lab, order, starts):
    lab.study["protocol"] |= {"runs": 3, "order": order, "warmup_rounds": 1}
    lab.study["workloads"]["w"]["concurrency"] = [1, 3]
    lab.drive()
    assert "".join(lab.new_starts()) == starts
    a, b = (
        sorted(
            e["prompt"] for e in lab.events("request") if (e["name"], e["max_tokens"]) == (name, 6)
        )
        for name in "ab"
    )
    assert a == b
    assert len({tuple(prompt.split()[:5]) for prompt in a}) == len(a) == 3 * 2 * 4
    assert not lab.left_running()


def test_what_does_not_touch_a_server_measures_nothing(lab):
    lab.drive()
    lab.new_starts()
    lab.study = dict(reversed(lab.study.items()))
    lab.study["report"] = {"title": "New", "margin_pct": 5}
    lab.study["hardware"] = {"peak_tflops": 2e9, "bandwidth_gb_s": 2e9}
    lab.study["variants"] = {"b": lab.study["variants"]["b"], "renamed": lab.study["variants"]["a"]}
    lab.study["workloads"] = {
        "other name": lab.study["workloads"]["w"] | {"slo": {"ttft_ms": 9000}}
    }
    assert (lab.drive(), lab.new_starts()) == ([], [])
    assert (lab.summary["title"], lab.summary["cells"][0]["slo_attainment_pct"]) == ("New", 100)


def test_more_cells_and_runs_measure_only_what_is_new(lab):
    lab.drive()
    before = lab.summary["cells"]
    lab.journal.unlink()
    lab.study["workloads"]["x"] = {"input_tokens": 16, "output_tokens": 9}
    assert {job["why"] for job in lab.drive()} == {"new: x at 1 user"}
    assert 6 not in {event["max_tokens"] for event in lab.events("request")}
    lab.study["protocol"]["runs"] = 2
    assert [(job["variant"], job["run"]) for job in lab.drive()] == [("b", 2), ("a", 2)]
    assert all(row in lab.summary["cells"] for row in before)
    assert len(lab.summary["runs"]) == 4


def test_a_flag_of_b_measures_b_and_one_flag_measures_both_again(lab):
    lab.drive()
    first, original = lab.summary["cells"], copy.deepcopy(lab.study)
    lab.new_starts()
    lab.study["variants"]["b"]["args"] = ["--tpot-ms", "2"]
    plan = json.loads(lab.run("-n", "--json").stdout)["jobs"]
    assert [(j["label"], j["reason"]) for j in plan if j["rule"] == "measure"] == [
        ("measure b, run 1 of 1", "changed: args")
    ]
    lab.drive()
    assert lab.new_starts() == ["b"]
    assert "not measured side by side" in message(lab.summary, "side-by-side")
    assert statuses(lab.summary)["one-factor"] == "warn"  # the command differs as well

    lab.study = original
    assert (lab.drive(), lab.summary["cells"]) == ([], first)
    lab.run("--remeasure")
    assert (lab.new_starts(), statuses(lab.summary)["side-by-side"]) == (["a", "b"], "pass")
    assert len(list(lab.out.glob("measurements/*/run-*"))) == 5
    assert "up to date" in lab.run().stderr


def test_the_same_variant_twice_is_measured_twice(lab):
    lab.study["variants"]["b"] = lab.study["variants"]["a"]
    assert len(lab.drive()) == len(lab.new_starts()) == 2


def test_a_compile_is_keyed_on_what_makes_it_stale_and_nothing_else(gpu_lab):
    lab = gpu_lab
    variant = lab.study["variants"] = {"t": dict(TENSORRT)}

    def after(**settings):
        variant["t"] |= settings
        return [job["rule"] for job in lab.drive()], compiles(lab)

    assert after() == (["compile", "measure"], 1)
    assert after(cuda_graphs=False, kv_cache_tokens=9000, prefix_cache=True) == (["measure"], 1)
    assert after(max_batch_size=16) == (["compile", "measure"], 2)
    lab.env["NVML_DRIVER"] = "590.1"
    assert [job["why"] for job in lab.drive()] == ["the stored runs are from another driver"]
    lab.env["NVML_NAME"] = "NVIDIA GeForce RTX 4090"
    assert after() == (["compile", "measure"], 3)
    write_safetensors(lab.folder / "model/extra.safetensors", {})
    assert after() == (["compile", "measure"], 4)
    lab.study["name"] = "another study"
    assert after() == (["measure"], 4)


@pytest.mark.parametrize("seed", [1, 2])
def test_random_edits_run_only_what_they_touch_and_end_as_a_fresh_run_would(gpu_lab, seed):
    lab, rng = gpu_lab, random.Random(seed)
    lab.study["variants"] = {"v": {"engine": "vllm"}, "t": dict(TENSORRT)}
    variants, workload = lab.study["variants"], lab.study["workloads"]["w"]
    edits = [
        lambda: lab.study.update(report={"title": str(rng.random())}),
        lambda: lab.study["protocol"].update(runs=rng.choice([1, 2])),
        lambda: workload.update(concurrency=rng.sample([1, 2, 3], rng.choice([1, 2]))),
        lambda: variants[rng.choice("vt")].update(cuda_graphs=rng.random() < 0.5),
        lambda: variants[rng.choice("vt")].update(max_batch_size=rng.choice([16, 64])),
    ]
    measured, compiled = set(), set()
    for _ in range(7):
        wanted = {
            (name, v.get("cuda_graphs", True), v.get("max_batch_size", 64), run, level)
            for name, v in variants.items()
            for run in range(1, lab.study["protocol"]["runs"] + 1)
            for level in workload["concurrency"]
        }
        ran = {(job["variant"], job["run"]) for job in lab.drive() if job["rule"] == "measure"}
        assert ran == {(cell[0], cell[3]) for cell in wanted - measured}
        measured |= wanted
        compiled.add(variants["t"].get("max_batch_size", 64))
        assert compiles(lab) == len(compiled)
        rng.choice(edits)()

    def identities():
        lab.drive()
        entries = json.loads((lab.out / "manifest.json").read_text())["measurements"]
        return {
            (e["variant"], e["run"], e["folder"].split("/")[1], *cell.values())
            for e in entries
            for cell in e["cells"]
        }

    edited = identities()
    shutil.rmtree(lab.results)
    shutil.rmtree(lab.folder / "cache")
    assert identities() == edited


def test_clean_frees_only_what_is_named_and_never_measurements(gpu_lab, cli, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{gpu_lab.folder}/none")
    gpu_lab.study["variants"] = {"t": TENSORRT}
    gpu_lab.drive()
    (item,) = cli("clean", "--json")["items"]
    assert "Did you mean" in cli("clean", "compild", status=2)
    assert cli("clean", item["id"], "--json") == {"items": [], "removed": [item]}
    assert [job["rule"] for job in gpu_lab.drive()] == ["compile"]
