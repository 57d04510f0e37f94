"""Heads that draft, whether EAGLE-3's or the model's own, are not judged as whole models."""

import json

import pytest

from enginebench.models.known import KNOWN_CONFIGS
from enginebench.plan.jobs import Plan
from enginebench.plan.preflight import head_warnings
from enginebench.resolve.execution import begin
from enginebench.study.source import read_source

HEAD = {
    "architectures": ["LlamaForCausalLMEagle3"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 2048,
    "vocab_size": 151936,
    "draft_vocab_size": 32000,
}


@pytest.fixture
def eagle3(lab):
    folder = lab.folder / "head"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(HEAD))
    (folder / "pytorch_model.bin").write_bytes(b"weights")
    return {"method": "eagle3", "model": "head"}


def test_a_head_with_a_short_context_runs_with_a_warning(gpu_lab, eagle3):
    gpu_lab.study["variants"] = {"a": {"engine": "vllm", "speculation": eagle3}}
    said = gpu_lab.run().stderr
    assert "states 2,048 positions, and context_length is 8,192" in said
    assert gpu_lab.summary["variants"][0]["read_back"]["speculative"]


def test_a_head_that_covers_the_context_gets_no_warning(lab, eagle3):
    lab.study["variants"] = {"a": {"engine": "vllm", "speculation": eagle3, "context_length": 2048}}
    assert list(head_warnings(Plan(begin(read_source(lab.write()), lab.results)))) == []


def test_a_head_need_not_be_quantised_as_the_served_model_is(lab, cli, eagle3):
    (lab.folder / "model/config.json").write_text(json.dumps(KNOWN_CONFIGS["Qwen/Qwen3-8B-AWQ"]))
    lab.study["variants"] = {
        "a": {"engine": "sglang", "speculation": eagle3, "quantization": "awq"}
    }
    assert "EAGLE3" in cli("run", lab.write(), "-n", "--json")["commands"]["a"]


def test_a_whole_draft_model_with_a_short_context_is_still_refused(lab, cli, eagle3):
    lab.study["variants"] = {"a": {"engine": "vllm", "speculation": eagle3 | {"method": "draft"}}}
    assert "the model's own limit is 2048" in cli("run", lab.write(), "-n", status=2)


@pytest.mark.parametrize(
    ("engine", "speculation", "words"),
    [
        ("llama.cpp", "mtp", "Set `model` to a GGUF file that has those heads"),
        ("llama.cpp", {"method": "eagle3", "model": "head"}, "to a GGUF file of the head"),
        ("vllm", {"method": "eagle3", "model": "a/b/head.gguf"}, "to the head's checkpoint"),
    ],
)
def test_heads_that_the_engine_cannot_get_are_refused(lab, cli, eagle3, engine, speculation, words):
    lab.study["variants"] = {"a": {"engine": engine, "speculation": speculation}}
    assert words in cli("run", lab.write(), "-n", status=2)


@pytest.mark.parametrize(
    ("speculation", "name"),
    [("mtp", "draft-mtp"), ({"method": "eagle3", "model": "a/b/head.gguf"}, "draft-eagle3")],
)
def test_llama_cpp_takes_heads_in_gguf_files(lab, cli, speculation, name):
    variant = {"engine": "llama.cpp", "model": "a/b/model.gguf", "speculation": speculation}
    lab.study["variants"] = {"a": variant}
    assert name in cli("run", lab.write(), "-n", "--json")["commands"]["a"]
