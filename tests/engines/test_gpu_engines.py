import json
import re
import zipfile
from types import SimpleNamespace

import pytest

from enginebench.models.known import KNOWN_CONFIGS
from enginebench.plan.jobs import Plan
from enginebench.plan.readiness import room
from enginebench.resolve.execution import begin
from enginebench.runtimes.diagnosis import failure_with_log
from enginebench.study.source import read_source
from tests.support import ENGINEBENCH, ROOT, message, statuses, write_model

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
        ({"engine": "llama.cpp"}, "-AWQ", "Set `model` to a GGUF file"),
        ({"engine": "ollama", "device": "cuda", "max_batch_size": 64}, "", "Lower max_batch_size"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_built(gpu_lab, variant, checkpoint, words):
    config = KNOWN_CONFIGS[f"Qwen/Qwen3-8B{checkpoint}"]
    (gpu_lab.folder / "model/config.json").write_text(json.dumps(config))
    gpu_lab.study["variants"] = {"a": variant}
    assert words in gpu_lab.run(status=2).stderr
    assert not gpu_lab.results.exists()


def test_a_model_that_the_converter_does_not_take_is_refused_before_any_download(lab, cli):
    config = KNOWN_CONFIGS["Qwen/Qwen3-8B"] | {"architectures": ["BertForMaskedLM"]}
    (lab.folder / "model/config.json").write_text(json.dumps(config))
    lab.study["variants"] = {"a": {"engine": "ollama"}}
    assert "does not take BertForMaskedLM" in cli("run", lab.write(), "-n", status=2)


def test_the_second_cache_manager_and_a_pool_of_one_context(gpu_lab):
    def at(version, **more):
        return {"version": version, "env": {"STANDIN_VERSION": version}, **more}

    gpu_lab.study["variants"] = {
        "t": at("1.4.0rc1", engine="tensorrt-llm", kv_cache_tokens=19_578),
        "v": at("0.35.0", engine="vllm", kv_cache_tokens=8192),
    }
    gpu_lab.drive()
    pools = [variant["read_back"]["kv_cache_tokens"] for variant in gpu_lab.summary["variants"]]
    assert (pools, statuses(gpu_lab.summary)["backend"]) == ([19_578, 8256], "pass")


def test_a_failed_compile_costs_only_its_variant_and_is_tried_again(gpu_lab):
    lab = gpu_lab
    lab.study["variants"] = {
        "t": {"engine": "tensorrt-llm", "backend": "tensorrt"},
        "v": {"engine": "vllm"},
    }
    lab.env["STANDIN_COMPILE_FAILS"] = "1"
    lab.drive()
    assert [(run["variant"], run["failure"]) for run in lab.summary["runs"]] == [
        ("t", "compile"),
        ("v", None),
    ]
    assert "the stand-in build failed" in message(lab.summary, "errors")
    del lab.env["STANDIN_COMPILE_FAILS"]
    assert [(job["rule"], job["variant"]) for job in lab.drive()] == [
        ("compile", "t"),
        ("measure", "t"),
    ]
    assert statuses(lab.summary)["errors"] == "pass"


def test_a_smoke_run_keeps_its_compile_and_none_of_its_runs(gpu_lab):
    lab = gpu_lab
    lab.study["variants"] = {
        "t": {"engine": "tensorrt-llm", "backend": "tensorrt"},
        "v": {"engine": "vllm"},
    }
    done = lab.run("--smoke")
    order = re.findall(r"\] (measure \w|compile)", done.stderr)
    assert order == ["measure v", "compile", "measure t"]
    assert not re.search("faster|slower", done.stdout)
    with zipfile.ZipFile(re.search(r"attach (\S+):", done.stdout)[1]) as bundle:
        names = [name.rpartition("/")[2] for name in bundle.namelist()]
    assert (names.count("server.log"), names.count("doctor.json")) == (2, 1)
    assert [job["rule"] for job in lab.drive()] == ["measure", "measure"]


def test_a_dry_run_shows_each_command(cli, tmp_path):
    study = ROOT / "config/consumer-card.yaml"
    plan = cli("run", study, "-n", "--json", "--results", tmp_path)
    assert " ".join(plan["commands"]["llama.cpp"]).count("--fit off --n-gpu-layers all") == 1
    assert plan["commands"]["vllm"][:2] == ["vllm", "serve"]
    assert [job["rule"] for job in plan["jobs"]].count("compile") == 1
    assert "OLLAMA_NUM_PARALLEL=16 " in cli("run", study, "-n", "--results", tmp_path)


def doctor(lab, status):
    checks = json.loads(lab.call([*ENGINEBENCH, "doctor", lab.path, "--json"], status).stdout)[
        "checks"
    ]
    return " ".join(check["message"] for check in checks if check["status"] != "pass")


def test_doctor_holds_the_driver_and_the_memory_against_a_study(gpu_lab):
    lab = gpu_lab
    lab.study["variants"] = {"v": {"engine": "vllm"}}
    assert "too old" not in doctor(lab, 0)
    lab.env |= {"NVML_DRIVER": "570.1", "NVML_USED_MIB": "9000"}
    lacks = doctor(lab, 1)
    assert "Install driver 580 or later" in lacks
    assert "Close what else uses it" in lacks
    assert "Install driver 580 or later" in lab.run(status=1).stderr


def test_a_compile_is_held_against_host_memory_and_disk(lab, monkeypatch):
    lab.study["variants"] = {"t": {"engine": "tensorrt-llm", "backend": "tensorrt"}}
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=32e9))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(total=0))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=20e9))
    found = {f.name: f for f in room(Plan(begin(read_source(lab.write()), lab.results)))}
    assert (found["memory"].status, found["disk"].status) == ("warn", "fail")
    assert "36.0 GB of memory to compile" in found["memory"].message
    assert ".wslconfig" in found["memory"].message
    assert "need 32.8 GB" in found["disk"].message


def test_a_write_into_the_installed_packages_is_explained():
    log = "[Errno 13] Permission denied: '/usr/lib/python3/dist-packages/flashinfer/x'"
    assert "FlashInfer" in failure_with_log("It failed.", log)


def test_a_draft_model_is_part_of_the_variant_and_its_acceptance_is_read_back(gpu_lab):
    draft = write_model(gpu_lab.folder / "draft")
    speculation = {"method": "draft", "model": "draft", "tokens": 3}
    gpu_lab.study["variants"] = {"s": {"engine": "vllm", "speculation": speculation}}
    gpu_lab.drive()
    (row,), (variant,) = gpu_lab.summary["cells"], gpu_lab.summary["variants"]
    assert (row["acceptance_pct"], row["tokens_per_step"]) == (50, 2)
    assert variant["read_back"]["speculative"]
    config = {"method": "draft_model", "num_speculative_tokens": 3, "model": str(draft)}
    assert json.dumps(config) in variant["deploy_command"]
    assert statuses(gpu_lab.summary)["speculation"] == "warn"
    (draft / "tokenizer_config.json").write_text("{}")
    assert [job["why"] for job in gpu_lab.drive()] == ["changed: draft model"]
