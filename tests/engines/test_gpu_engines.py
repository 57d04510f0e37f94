import json

import pytest

from enginebench.models.known import KNOWN_CONFIGS
from tests.support import ROOT, message, statuses

REFERENCE = ROOT / "config/rtx3090-qwen3-8b.yaml"


def test_the_reference_study_is_planned_with_no_gpu_docker_or_network(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    jobs = cli("run", REFERENCE, "-n", "--json", "--results", tmp_path)["jobs"]
    rules = [job["rule"] for job in jobs]
    assert [rules.count(rule) for rule in ("image", "compile", "measure")] == [2, 1, 12]
    order = [job["label"].split()[1] for job in jobs if job["rule"] == "measure"]
    assert order[:3] == order[3:6][::-1] == ["vllm,", "trtllm-pytorch,", "trtllm-tensorrt,"]
    error = cli("run", REFERENCE, "--results", tmp_path, status=1)
    assert "GPU" in error
    assert "Docker does not answer" in error


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("on", [True, False])
def test_settings_are_passed_and_read_back(gpu_lab, engine, on):
    settings = {"prefix_cache": on, "cuda_graphs": not on, "chunked_prefill": not on}
    settings |= {"kv_cache_tokens": 16_384, "dtype": "float16", "tensor_parallel": 1 + on}
    settings |= {"kv_dtype": "fp8", "quantization": "fp8"} if on else {}
    gpu_lab.env["NVML_COUNT"] = "2"
    gpu_lab.study["variants"] = {"a": {"engine": engine, "settings": settings}}
    gpu_lab.drive()
    assert settings.items() <= gpu_lab.summary["variants"][0]["read_back"].items()
    assert statuses(gpu_lab.summary)["backend"] == "pass"


def test_another_version_fails_and_unequal_pools_are_a_second_factor(gpu_lab):
    wrong = {"engine": "vllm", "env": {"STANDIN_VERSION": "0.35.0"}}
    gpu_lab.study["variants"] = {"a": wrong, "b": {"engine": "sglang"}}
    gpu_lab.drive()
    assert "version 0.27.1, but the server ran with 0.35.0" in message(gpu_lab.summary, "backend")
    assert "kv_cache_tokens (37000 against 42976)" in message(gpu_lab.summary, "one-factor")


@pytest.mark.parametrize(
    ("variant", "checkpoint", "words"),
    [
        ({"engine": "vllm", "kv_cache_tokens": 100_000}, "", "cannot fit: 15.3 GiB of weights"),
        ({"engine": "vllm", "quantization": "awq"}, "", "needs a checkpoint made with it"),
        ({"engine": "sglang", "quantization": "fp8"}, "-AWQ", "the checkpoint is awq"),
        ({"engine": "tensorrt-llm"}, "-AWQ", "does not load AWQ"),
        ({"engine": "tensorrt-llm"}, "-FP8", "needs compute capability 8.9"),
        ({"engine": "llama.cpp"}, "", "Set `model` to a GGUF file"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_built(gpu_lab, variant, checkpoint, words):
    config = KNOWN_CONFIGS[f"Qwen/Qwen3-8B{checkpoint}"]
    (gpu_lab.folder / "model/config.json").write_text(json.dumps(config))
    gpu_lab.study["variants"] = {"a": variant}
    assert words in gpu_lab.run(status=2).stderr
    assert not gpu_lab.results.exists()
