"""A study of recorded conversations: its defaults, and conversations that are too long."""

import json

import pytest

from enginebench.engines import engine_of
from enginebench.plan.jobs import Plan
from enginebench.resolve.execution import begin
from enginebench.resolve.load import load_study
from enginebench.study.source import read_source


@pytest.fixture
def lab(lab):
    chats = [
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}]}
        for text in ("Hello", "the river runs " * 400, "Good day")
    ]
    (lab.folder / "chats.jsonl").write_text("".join(json.dumps(chat) + "\n" for chat in chats))
    lab.study["workloads"] = {"w": {"sessions": "chats.jsonl"}}
    lab.study["settings"] = {"context_length": 512}
    return lab


def test_a_conversation_that_is_too_long_is_named_with_both_ways_out(lab, cli):
    error = cli("run", lab.write(), "--results", lab.results, "-n", status=2)
    assert "1 of 3 conversations cannot fit" in error
    assert '"2" (chats.jsonl:2)' in error
    assert "Raise context_length" in error
    assert "`too_long: skip`" in error


def test_every_variant_skips_the_same_conversations_and_the_cell_says_which(lab):
    lab.study["workloads"]["w"]["too_long"] = "skip"
    next(iter(lab.study["variants"].values()))["context_length"] = 8192
    skipping = Plan(begin(read_source(lab.write()), lab.results)).resolved
    for name in skipping.variants:
        (cell,) = skipping.run_spec(name, 1, skipping.cell_keys).cells.values()
        assert cell.skipped == {1}
    lab.study["settings"]["context_length"] = 8192
    whole = Plan(begin(read_source(lab.write()), lab.results)).resolved
    assert whole.cell_keys != skipping.cell_keys


def test_run_says_what_it_read_and_what_it_skips(lab):
    lab.study["workloads"]["w"]["too_long"] = "skip"
    said = lab.run("-n").stderr
    assert "holds 3 conversations and 3 turns" in said
    assert "(chats.jsonl:2)" in said
    assert "Every variant skips those." in said


def test_a_skipped_conversation_is_never_sent_and_the_report_says_so(lab):
    lab.study["workloads"]["w"] |= {"too_long": "skip", "requests": 3}
    lab.drive()
    assert not any("the river runs the river" in one["prompt"] for one in lab.events("request"))
    assert any(note.startswith("w leaves out 1 conversation ") for note in lab.summary["notes"])


def test_conversations_turn_the_cache_on_and_give_it_room(lab):
    lab.study["workloads"]["w"]["concurrency"] = 16
    lab.study["variants"] = {
        "llama": {"engine": "llama.cpp"},
        "off": {"engine": "llama.cpp", "prefix_cache": False},
        "vllm": {"engine": "vllm", "device": "cpu"},
    }
    llama, off, vllm = load_study(read_source(lab.write())).variants.values()
    assert [v.settings.prefix_cache for v in (llama, off, vllm)] == [True, False, True]
    assert engine_of(vllm).pool_tokens(vllm) == 16 * 512
