"""Requests that fit the context are accepted, and those that cannot are refused before a build."""

import json
import string

import pytest

from enginebench.workloads.text import least_tokens

LONG = "the river runs " * 2000


@pytest.fixture
def dry_run(lab, cli):
    def run(workload, entries=(), status=0, **more):
        (lab.folder / "p.jsonl").write_text(json.dumps(entries))
        lab.study |= {"settings": {"context_length": 2048}, "workloads": {"w": workload}} | more
        lab.write()
        return cli("run", lab.path, "--results", lab.results, "-n", status=status)

    return run


def test_a_conversation_counts_its_shared_prefix_once(dry_run):
    chat = {"route": "chat", "turns": 4, "input_tokens": 600, "output_tokens": 8}
    chat["shared_prefix_tokens"] = 512
    assert "Nothing was run" in dry_run(chat, settings={"context_length": 896})
    assert "come to 896 tokens" in dry_run(chat, status=2, settings={"context_length": 895})


@pytest.mark.parametrize(
    ("entry", "tokens"),
    [
        ({"prompt": LONG, "output_tokens": 8}, "6,013"),
        ({"messages": [{"role": "user", "content": LONG}], "max_tokens": 8}, "6,013"),
        ({"prompt": "Go on", "output_tokens": 2048}, "2,055"),
        ({"prompt": "Go on", "completion": LONG}, "6,007"),
        ({"prompt": "河水流过" * 2000, "output_tokens": 8}, "4,013"),
    ],
    ids=["text", "messages", "length", "recorded answer", "no spaces"],
)
def test_a_prompt_too_long_for_the_context_is_refused(dry_run, entry, tokens):
    entries = [{"prompt": "Hello", "output_tokens": 8}, entry]
    error = dry_run({"prompts": "p.jsonl", "requests": 2}, entries, status=2)
    assert f"in p.jsonl, prompt 2 and its answer come to at least {tokens} tokens" in error
    assert "workloads.w.prompts" in error


def test_a_long_prompt_that_no_run_reaches_is_no_fault(dry_run):
    entries, workload = ["Hello", "Hi", LONG], {"prompts": "p.jsonl", "output_tokens": 8}
    assert "Nothing was run" in dry_run(workload | {"requests": 2}, entries)
    assert "prompt 3" in dry_run(workload | {"duration_s": 60}, entries, status=2)


def test_a_question_too_long_for_the_context_is_refused(dry_run):
    workload, quality = {"input_tokens": 16, "output_tokens": 8}, {"prompts": "p.jsonl"}
    error = dry_run(workload, ["Hello", LONG], status=2, quality=quality)
    assert "quality.prompts: in p.jsonl, prompt 2" in error


def test_the_models_tokenizer_counts_where_it_is_at_hand(dry_run, lab):
    entries, workload = ["river " * 500], {"prompts": "p.jsonl", "output_tokens": 8}
    assert "Nothing was run" in dry_run(workload, entries)
    letters = {letter: index for index, letter in enumerate(string.printable)}
    layout = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    layout["model"] = {"type": "BPE", "vocab": letters, "merges": []}
    (lab.folder / "model/tokenizer.json").write_text(json.dumps(layout))
    assert "at least 2,513 tokens" in dry_run(workload, entries, status=2)


def test_the_estimate_counts_no_token_for_padding_or_accents():
    assert least_tokens("déjà    vu\n\n" + "-" * 80) == 3
