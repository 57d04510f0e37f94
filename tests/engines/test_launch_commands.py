"""What each version of an engine is started with, and what it asks of the driver."""

import json
from pathlib import Path

import pytest

from enginebench.engines import engine_of
from enginebench.engines.base import Places
from enginebench.resolve.load import load_study
from enginebench.study.source import parse_source, read_source
from tests.support import ROOT


def variant_of(engine, **keys):
    study = {
        "model": "Qwen/Qwen3-8B",
        "variants": {"a": {"engine": engine, **keys}},
        "workloads": {"w": {"input_tokens": 8, "output_tokens": 8}},
    }
    return load_study(parse_source(Path("study.yaml"), json.dumps(study))).variants["a"]


def launch_of(engine, **keys):
    variant = variant_of(engine, **keys)
    return engine_of(variant).launch(variant, Places(Path("/model"), Path("/scratch")), None)


def speculative_config(**keys):
    return json.loads(launch_of("tensorrt-llm", **keys).files["options.yaml"])["speculative_config"]


@pytest.mark.parametrize(
    ("engine", "folder", "image"),
    [
        ("llama.cpp", "llama.cpp-maker", "ghcr.io/ggml-org/llama.cpp:server-cuda-b11382"),
        ("sglang", "sglang", "lmsysorg/sglang:v0.5.23"),
    ],
)
def test_the_default_image_is_one_that_others_have_pulled(engine, folder, image):
    variant = variant_of(engine, device="cuda")
    assert engine_of(variant).recipe(variant).base == image
    assert f"BASE_IMAGE={image}\n" in (ROOT / "docker" / folder / "Dockerfile").read_text()


def test_no_shipped_study_needs_cuda_13_4():
    studies = [load_study(read_source(path)) for path in ROOT.glob("config/qwen3-8b-*.yaml")]
    variants = [variant for study in studies for variant in study.variants.values()]
    assert {variant.version for variant in variants if variant.engine == "sglang"} == {"0.5.23"}


@pytest.mark.parametrize(
    ("engine", "version", "cuda", "driver"),
    [
        ("sglang", "0.5.23", (13, 0), None),
        ("sglang", "1.0.1", (13, 4), None),
        ("sglang", "1.0.1-cu130", (13, 0), None),
        ("llama.cpp", "11382", (12, 8), None),
        ("llama.cpp", "server-cuda", (12, 8), None),
        ("llama.cpp", "server-cuda13-b11382", (13, 0), None),
        ("llama.cpp", "7880", (12, 0), None),
        ("ollama", "0.24.0", (12, 0), 531),
        ("ollama", "0.30.10", (12, 0), 531),
        ("ollama", "0.30.11", (12, 0), 550),
    ],
)
def test_each_version_names_its_own_cuda_and_driver(engine, version, cuda, driver):
    variant = variant_of(engine, version=version, device="cuda")
    found = engine_of(variant)
    assert (found.least_cuda(variant), found.least_driver(variant)) == (cuda, driver)


@pytest.mark.parametrize(
    ("version", "flag", "ready"),
    [
        ("0.5.19-cu129", "--disable-cuda-graph", "/health"),
        ("0.5.23", "--disable-decode-cuda-graph", "/ready"),
        ("1.0.1", "--disable-decode-cuda-graph", "/ready"),
    ],
)
def test_sglang_gets_the_graph_flag_and_the_route_of_its_version(version, flag, ready):
    assert flag in launch_of("sglang", version=version, cuda_graphs=False).command
    variant = variant_of("sglang", version=version)
    assert engine_of(variant).ready_path(variant) == ready


@pytest.mark.parametrize(
    ("engine", "speculation", "path"),
    [
        ("sglang", "ngram", "/flush_cache"),
        ("sglang", "mtp", None),
        ("sglang", "none", None),
        ("vllm", "ngram", None),
    ],
)
def test_only_a_server_that_drafts_from_earlier_answers_is_flushed(engine, speculation, path):
    variant = variant_of(engine, speculation=speculation)
    assert engine_of(variant).flush_path(variant) == path


def test_tensorrt_llm_keeps_each_requests_ngrams_to_that_request():
    assert speculative_config(speculation="ngram")["is_public_pool"] is False
    assert "is_public_pool" not in speculative_config(speculation="mtp")


@pytest.mark.parametrize(
    ("version", "name"), [("1.2.0rc1", "DraftTarget"), ("1.4.0rc1", "Draft_Target")]
)
def test_tensorrt_llm_gets_its_versions_name_for_a_draft_model(version, name):
    draft = {"method": "draft", "model": "Qwen/Qwen3-0.6B"}
    assert speculative_config(version=version, speculation=draft)["decoding_type"] == name


@pytest.mark.parametrize(("version", "value"), [("0.24.0", None), ("0.30.0", "1"), ("latest", "1")])
def test_ollama_is_held_to_our_template_from_the_version_that_has_a_choice(version, value):
    assert launch_of("ollama", version=version).env.get("OLLAMA_GO_TEMPLATE") == value


def test_sglang_may_run_an_eagle_head_past_the_positions_that_it_states():
    head = {"method": "eagle3", "model": "someone/head"}
    allowed = {"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1"}
    assert (launch_of("sglang", speculation=head).env, launch_of("sglang").env) == (allowed, {})
