"""Recorded conversations and warm caches, as a server sees them."""

import json

import polars as pl
import pytest

from enginebench.workloads import recording
from tests.standins.server import serving, tokens_of
from tests.support import statuses

SYSTEM = {"role": "system", "content": " ".join(f"Rule {n}: be brief." for n in range(30))}
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]
CALL = {"id": "c", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}


def said(role, content):
    return {"role": role, "content": content}


def chat(number):
    return [
        SYSTEM,
        said("user", f"Where is the bicycle of Zebedee{number} from Quorndon?"),
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "shipped " * 30},
        said("assistant", "It has shipped to you already."),
        said("user", "When will it arrive?"),
        said("assistant", "In two days, if the weather holds."),
    ]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def chats(tmp_path):
    return write(tmp_path / "log.jsonl", [{"messages": chat(n), "tools": TOOLS} for n in range(2)])


@pytest.fixture
def timed(tmp_path):
    """Two conversations that start 0.2 s apart. The first has a second turn at 0.3 s."""
    rows = [(0, -1, 0.0, [0, 1, 2]), (1, -1, 0.2, [0, 3]), (2, 0, 0.3, [0, 1, 2, 4, 5])]
    keys = ("chat_id", "parent_chat_id", "timestamp", "hash_ids")
    lengths = [{"input_length": 16 * len(row[3]) + 7, "output_length": 6} for row in rows]
    entries = [
        dict(zip(keys, row, strict=True)) | own for row, own in zip(rows, lengths, strict=True)
    ]
    return write(tmp_path / "timed.jsonl", entries)


@pytest.fixture
def measure(cli, tmp_path):
    def run(server, *flags, status=0):
        where = ("--url", server.url, "--model", "m", "--save", tmp_path / "out", "--json")
        result = cli("measure", *where, *flags, status=status)
        return result, pl.read_parquet(tmp_path / "out/requests.parquet")

    return run


def assert_shared_is_what_an_unlimited_cache_served(requests, within=8):
    rows = requests.filter(phase="measured").select("shared_tokens", "cached_tokens").rows()
    assert rows
    assert all(abs(shared - cached) <= within for shared, cached in rows), rows


def test_turns_are_sent_as_logged_with_one_mark_for_each_replay(measure, chats):
    with serving("--cache", "reported") as server:
        result, requests = measure(
            server, "--sessions", chats, "--requests", 4, "--output-tokens", 6
        )
    sent = [body for body in server.bodies if body["max_tokens"] == 6]
    assert result["requests"] == {"ok": 12, "failed": 0}
    marks = []
    for number, body in enumerate(sent):
        conversation, turn = divmod(number, 3)
        mark, _, body["messages"][1]["content"] = body["messages"][1]["content"].partition("\n")
        assert (body["messages"], body["tools"]) == (chat(conversation % 2)[: 2 + 2 * turn], TOOLS)
        marks.append(mark)
    assert marks == [mark for mark in dict.fromkeys(marks) for _ in range(3)]
    assert requests.filter(phase="measured")["turn"].to_list() == [1, 2, 3] * 4
    assert_shared_is_what_an_unlimited_cache_served(requests)
    assert statuses(result)["lengths"] == statuses(result)["cache"] == "pass"


def test_a_rewritten_history_shares_only_what_was_kept(measure, tmp_path):
    def turn(*texts):
        messages = [SYSTEM, *(said("user", f"{text} " * 200) for text in texts)]
        return {"session_id": "a", "messages": messages, "output_length": 6}

    log = write(tmp_path / "l.jsonl", [turn("ask", "old"), turn("ask", "new", "end"), turn("sum")])
    with serving("--cache", "reported") as server:
        requests = measure(server, "--sessions", log)[1]
    assert_shared_is_what_an_unlimited_cache_served(requests, within=16)


def test_a_system_prompt_is_warm_only_as_far_as_it_is_common(measure, tmp_path):
    systems = [said("system", f"{SYSTEM['content']}\n" + f"{n} likes tea. " * 40) for n in "AB"]
    log = write(tmp_path / "l.jsonl", [{"messages": [one, *chat(0)[5:]]} for one in systems])
    with serving("--cache", "reported") as server:
        requests = measure(server, "--sessions", log, "--requests", 4)[1]
    cached = requests.filter(phase="measured")["cached_tokens"]
    assert cached.is_between(180, 190).all(), cached
    assert_shared_is_what_an_unlimited_cache_served(requests, within=12)


def test_a_user_who_pauses_keeps_a_place_and_no_latency_holds_the_pause(measure, chats):
    with serving() as server:
        flags = ("--sessions", chats, "--requests", 2, "--think-time", 0.1, "--warmup", 0)
        requests = measure(server, *flags)[1].filter(phase="measured")
    gaps_s = requests.select(pl.col("start_s") - pl.col("end_s").shift())["start_s"]
    assert requests["request"].to_list() == [0, 0, 0, 1, 1, 1]
    assert gaps_s.filter(requests["turn"] > 1).min() >= 0.1
    assert requests["ttft_ms"].median() < 100


def test_hashes_become_text_with_the_same_prefixes_at_the_recorded_times(measure, timed):
    with serving("--cache", "reported") as server:
        requests = measure(server, "--sessions", timed, "--arrival", "recorded")[1]
    measured = requests.filter(phase="measured").sort("request", "turn")
    assert measured["input_tokens"].to_list() == [55, 87, 39]
    assert measured.filter(turn=1)["start_s"].to_list() == pytest.approx([0, 0.2])
    assert measured.filter(turn=2)["start_s"].item() >= 0.3
    assert measured["cached_tokens"].to_list() == [23, 55, 23]
    assert_shared_is_what_an_unlimited_cache_served(requests, within=5)


def test_a_long_recorded_pause_is_shortened_with_a_note(measure, timed, monkeypatch):
    monkeypatch.setattr(recording, "LONGEST_PAUSE_S", 0.01)
    monkeypatch.setattr("enginebench.measure.session.LONGEST_PAUSE_S", 0.01)
    with serving() as server:
        result, requests = measure(server, "--sessions", timed, "--requests", 2)
    assert requests["pause_s"].max() <= 0.01
    assert any("were shortened" in note for note in result["notes"])


@pytest.mark.parametrize(
    "load",
    [
        ("--concurrency", 2, "--steady", "--think-time", 0.01),
        ("--concurrency", 4, "--processes", 2),
        ("--concurrency", 2, "--duration", 0.2),
        ("--rate", 50, "--requests", 6),
        ("--search", "rate:1-30,trial_requests=10", "--slo", "ttft_ms=5000"),
    ],
)
def test_every_load_measures_whole_conversations(measure, chats, load):
    with serving("--cache", "reported") as server:
        requests = measure(server, "--sessions", chats, *load)[1].filter(phase="measured")
    turns = requests.group_by("request").agg("turn")["turn"].to_list()
    assert turns == [[1, 2, 3]] * max(len(turns), 2)


@pytest.mark.parametrize(
    ("manner", "tool_choice", "is_noted"),
    [("only-with-none", "none", False), ("dropped-by-none", None, False), ("ignored", None, True)],
)
def test_tools_are_sent_so_that_they_reach_the_prompt(
    measure, chats, manner, tool_choice, is_noted
):
    with serving("--tools", manner) as server:
        result = measure(server, "--sessions", chats)[0]
    sent = [body for body in server.bodies if body.get("tools") == TOOLS]
    assert {body.get("tool_choice") for body in sent} == {tool_choice}
    assert any("leaves the tools out" in note for note in result["notes"]) == is_noted


def test_a_server_that_refuses_tools_is_named_with_the_way_out(cli, chats):
    with serving("--tools", "refused") as server:
        words = ("measure", "--url", server.url, "--model", "m", "--sessions", chats)
        assert "{tools: null}" in cli(*words, status=1)
        assert "3 requests succeeded" in cli(*words, "--body", '{"tools": null}')


def test_no_result_of_a_study_quotes_a_conversation(lab, chats):
    lab.study["variants"] = {"a": lab.server("a", "--quotes", "arrive")}
    lab.study["workloads"] = {"w": {"sessions": str(chats)}}
    lab.drive()
    (path,) = lab.out.rglob("requests.parquet")
    (error,) = pl.read_parquet(path)["error"].drop_nulls()
    assert error.startswith("HTTP 400: the request exceeds the context length")
    assert json.loads(path.with_name("record.json").read_text())["tools_in_prompt"]
    stored = [file.read_bytes() for file in lab.out.rglob("*") if file.is_file()]
    assert not any(b"Quorndon" in data or b"Rule 1" in data for data in [*stored, error.encode()])


@pytest.mark.parametrize(
    ("flags", "total"), [(("--shared-prefix-tokens", 50), 60), (("--depth-tokens", 50), 110)]
)
def test_a_generated_prefix_is_warm_for_the_first_measured_request(measure, flags, total):
    with serving("--cache", "reported") as server:
        sizes = ("--input-tokens", 60, "--output-tokens", 6, "--requests", 3, "--warmup", 0)
        requests = measure(server, *sizes, *flags)[1].filter(phase="measured")
    assert requests["input_tokens"].to_list() == [total] * 3
    assert requests["cached_tokens"].is_between(50, 51).all()


@pytest.mark.parametrize("is_chat", [True, False])
def test_the_common_start_of_prompts_is_warm_and_the_rest_is_new(measure, tmp_path, is_chat):
    questions = [f"{name} asks about tea. " * 10 for name in ("Ann", "Bo")]
    chats = [{"messages": [SYSTEM, said("user", text)]} for text in questions]
    texts = [{"prompt": f"{SYSTEM['content']} {text}"} for text in questions]
    path = write(tmp_path / "p.jsonl", chats if is_chat else texts)
    with serving("--cache", "reported") as server:
        flags = ("--prompts", path, "--output-tokens", 6, "--requests", 4, "--warmup", 0)
        requests = measure(server, *flags)[1].filter(phase="measured")
    common = len(tokens_of(SYSTEM["content"]))
    assert requests["cached_tokens"].is_between(common, common + 1).all()
    assert_shared_is_what_an_unlimited_cache_served(requests)
