"""What `doctor` holds against a study's GPU memory and disk."""

import json
from types import SimpleNamespace

import pytest

from enginebench.plan.jobs import Plan
from enginebench.plan.readiness import room
from enginebench.resolve.execution import begin
from enginebench.study.source import read_source
from tests.support import ENGINEBENCH


def test_doctor_knows_how_much_free_memory_vllm_demands(gpu_lab):
    vllm, pool = {"engine": "vllm", "gpu_memory_fraction": 0.9}, {"kv_cache_tokens": 22_528}
    gpu_lab.study["variants"] = {
        "old": vllm,
        "new": vllm | {"version": "0.35.0"},
        "fixed": vllm | {"version": "0.35.0"} | pool,
        "advised": vllm | pool | {"gpu_memory_fraction": 0.85},
        "flag": vllm | {"args": ["--gpu-memory-utilization=0.8"]},
        "other": vllm | {"engine": "tensorrt-llm"},
    }
    gpu_lab.env["NVML_USED_MIB"] = "3000"
    checks = json.loads(gpu_lab.call([*ENGINEBENCH, "doctor", gpu_lab.path, "--json"]).stdout)
    warnings = [
        check["message"]
        for check in checks["checks"]
        if (check["name"], check["status"]) == ("gpu-memory", "warn")
    ]
    assert [text.split()[0] for text in warnings] == ["old", "fixed"]
    assert "demands 21.6 GiB on the GPU, where 21.1 are free" in warnings[0]
    assert "set gpu_memory_fraction to 0.85" in warnings[0]


@pytest.mark.parametrize(("trials", "needed"), [(None, "163.8"), (3, "81.9")])
def test_the_disk_must_hold_every_compile_of_a_search(lab, monkeypatch, trials, needed):
    """Each of Qwen3-8B's engines takes 16.4 GB: the untuned one, a workspace and the trials'."""
    space = {"max_batch_size": [8, 16, 64], "max_batched_tokens": [1024, 4096, 8192]}
    lab.study["variants"] = {"t": {"engine": "tensorrt-llm", "backend": "tensorrt", "tune": space}}
    lab.study["protocol"] |= {"tune_trials": trials} if trials else {}
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=60e9))
    found = {f.name: f for f in room(Plan(begin(read_source(lab.write()), lab.results)))}
    assert found["disk"].status == "fail"
    assert f"need {needed} GB" in found["disk"].message
