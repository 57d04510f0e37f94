"""Logs of conversations. Each sample in tests/data/traffic has 2 conversations and 5 turns."""

import csv
import dataclasses
import json
import multiprocessing
import pickle
import shutil
from pathlib import Path

import pytest

from enginebench.disk import digest
from enginebench.errors import InputError
from enginebench.locations import bundled, cache_dir
from enginebench.study.workload import Workload
from enginebench.workloads import datasets, traces
from enginebench.workloads.sessions import description, log_files, read_sessions

SAMPLES = Path(__file__).parents[1] / "data/traffic"
GATEWAYS = [
    "litellm-standard.jsonl",
    "litellm-spend-logs.json",
    "langfuse-observations.jsonl",
    "otel-spans.jsonl",
]
SECRET = "my card is 4111"
USER = {"role": "user", "content": SECRET}
ANSWER = {"role": "assistant", "content": "Thank you."}


def rows_of(name):
    text = (SAMPLES / name).read_text()
    return json.loads(text) if name.endswith(".json") else list(map(json.loads, text.splitlines()))


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        path = tmp_path / f"{len(list(tmp_path.glob('*log')))}.log"
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        path.write_text(text)
        return path

    return save


def each(log, field):
    return [[getattr(turn, field) for turn in conversation.turns] for conversation in log]


@pytest.mark.parametrize("name", [*GATEWAYS, "mooncake-sessions.jsonl", "openai-messages.jsonl"])
def test_every_format_gives_the_same_histories_and_tools(name):
    log, (first, second) = read_sessions(SAMPLES / name), rows_of("openai-messages.jsonl")
    assert each(log, "messages") == [
        [first["messages"][:end] for end in (2, 4, 6)],
        [second["messages"][:end] for end in (2, 4)],
    ]
    assert each(log, "tools") == [[first["tools"]] * 3, [[]] * 2]


@pytest.mark.parametrize(
    "name", [*GATEWAYS, "mooncake-sessions.jsonl", "aiperf-multi-turn.jsonl", "weka"]
)
def test_lengths_and_pauses_are_the_recorded_ones(name):
    log = read_sessions(SAMPLES / name)
    assert each(log, "output_tokens") == [[12, 5, 6], [6, 8]]
    assert each(log, "pause_s") == [[None, 0.25, 3], [None, 2]]


@pytest.mark.parametrize("name", GATEWAYS)
def test_a_gateways_log_has_its_times_and_totals(name):
    log = read_sessions(SAMPLES / name)
    assert each(log, "at_s") == [[0, 0.75, 4.25], [0.25, 2.75]]
    found = log.describe()
    assert (found.input_tokens, found.output_tokens, found.longest_turn_tokens) == (400, 37, 136)
    # Later turns repeat 80, 110 and 30 tokens, and the system prompt is part of a prompt of 30.
    assert 220 < found.reusable_tokens < 250
    assert "2 conversations and 5 turns, with 400 prompt tokens" in found.sentence
    assert "bicycle" not in json.dumps(dataclasses.asdict(found))


def test_an_answer_without_a_length_is_kept_to_be_counted():
    log = read_sessions(SAMPLES / "openai-messages.jsonl")
    call = '{"name": "find_order", "arguments": {"number": 17}}'
    assert each(log, "answer")[0] == [call, "It has shipped.", "In about two days."]
    counted = log.describe(lambda text: len(text.split()))
    assert (counted.output_tokens, counted.counted) == (20, "tokenizer")
    assert "about" in log.describe().sentence


def test_answers_that_were_not_recorded_are_filled_in_at_their_length():
    _, second, third = read_sessions(SAMPLES / "aiperf-multi-turn.jsonl")[0].turns
    assert third.messages[:3] == second.messages
    assert [len(message["content"].split()) for message in third.messages[1::2]] == [12, 5]
    assert third.messages[-1] == {"role": "user", "content": "When will it arrive?"}


@pytest.mark.parametrize("name", ["agentperf", "agentperf/manifest.json"])
def test_a_manifest_gives_its_traces_with_their_rewritten_histories(name):
    log = read_sessions(SAMPLES / name)
    assert each(log, "pause_s") == [[None, 0.25, 0], [None, 0]]
    assert each(log, "messages")[1] == [r["messages"] for r in rows_of("agentperf/traces/b.jsonl")]
    assert [file.name for file in log_files(SAMPLES / name)] == [
        "manifest.json",
        "a.jsonl",
        "b.jsonl",
    ]


def test_a_trace_with_fewer_rows_than_its_manifest_lists_is_refused(tmp_path):
    trace = shutil.copytree(SAMPLES / "agentperf", tmp_path / "log") / "traces/a.jsonl"
    read_sessions(tmp_path / "log")
    trace.write_text(trace.read_text().splitlines()[0])
    with pytest.raises(InputError, match=r"a\.jsonl:1: the file is cut short.* 1 of the 3"):
        read_sessions(tmp_path / "log")


@pytest.mark.parametrize(
    ("name", "turns", "block_tokens", "reusable"),
    [
        ("mooncake.jsonl", [1] * 5, 512, 5 * 512),
        ("bailian.jsonl", [3, 2], 16, 11 * 16),
        ("weka", [3, 2], 64, 9 * 64),
    ],
)
def test_traces_of_block_ids_give_their_sharing(name, turns, block_tokens, reusable):
    log = read_sessions(SAMPLES / name)
    assert [len(conversation.turns) for conversation in log] == turns
    assert max(map(max, each(log, "at_s"))) == 4.25
    assert (log[0].turns[0].block_tokens, log[0].turns[0].messages) == (block_tokens, [])
    assert log.describe().reusable_tokens == reusable


def test_a_subagent_is_a_conversation_that_shares_its_parents_blocks(saved):
    request = {"t": 0, "in": 130, "out": 1, "hash_ids": [1, 2]}
    subagent = {"type": "subagent", "t": 5, "requests": [request | {"t": 1, "hash_ids": [1, 3]}]}
    log = read_sessions(saved([{"block_size": 64, "requests": [request, subagent]}]))
    assert (each(log, "at_s"), log.describe().reusable_tokens) == ([[0], [6]], 64)


def test_two_answers_to_one_parent_are_two_conversations(saved):
    rows = rows_of("bailian.jsonl")
    rows[4]["parent_chat_id"] = 0
    assert each(read_sessions(saved(rows)), "line") == [[1, 3], [2, 4], [5]]


def test_requests_with_random_trace_ids_are_joined_by_their_histories(saved):
    rows = [row | {"trace_id": row["id"]} for row in rows_of("litellm-standard.jsonl")]
    assert each(read_sessions(saved(rows[::-1])), "input_tokens") == [[80, 110, 130], [30, 50]]


def test_what_is_left_out_is_counted(saved):
    rows = rows_of("litellm-standard.jsonl")
    others = [{"status": "failure"}, {"call_type": "aembedding"}, {"cache_hit": True}, {}, {}]
    found = read_sessions(saved(rows + [rows[0] | other for other in others])).describe()
    assert found.turns == 5
    assert [note[-4:] for note in found.notes] == ["(1).", "(1).", "(1).", "(2)."]


def test_langfuses_csv_gives_what_its_json_gives(tmp_path):
    rows = rows_of("langfuse-observations.jsonl")
    with (tmp_path / "log.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"usage_details": json.dumps(row["usage_details"])} for row in rows)
    logs = map(read_sessions, [tmp_path / "log.csv", SAMPLES / "langfuse-observations.jsonl"])
    ours, theirs = ([each(log, key) for key in ("messages", "input_tokens")] for log in logs)
    assert ours == theirs


def test_a_page_of_an_api_is_unwrapped(saved):
    page = {"data": rows_of("litellm-spend-logs.json"), "total": 5}
    assert read_sessions(saved([page])).describe().input_tokens == 400


def test_tool_calls_of_sharegpt_and_anthropic_stay_structured(saved):
    said = [
        ("gpt", "cut off"),
        ("human", "Hi"),
        ("function_call", '{"name": "f", "arguments": {}}'),
    ]
    said += [("observation", "7"), ("gpt", "Seven \ud83d")]
    sharegpt = {"conversations": [{"from": who, "value": text} for who, text in said]}
    call = {"type": "tool_use", "id": "call00001", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "call00001", "content": "7"}
    parts = [("user", [{"type": "text", "text": "Hi"}]), ("assistant", [call]), ("user", [result])]
    parts += [("assistant", "Seven ?")]
    anthropic = {"messages": [{"role": role, "content": content} for role, content in parts]}
    function = {"name": "f", "arguments": "{}"}
    for row in (sharegpt, anthropic):
        last = read_sessions(saved([row]))[0].turns[-1]
        assert last.answer == "Seven ?"
        assert last.messages == [
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "call00001", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "call00001", "content": "7"},
        ]


CHAT = {"messages": [USER, ANSWER]}
SPEND = {"request_id": "1", "startTime": "2026-01-05T09:00:00Z", "completion_tokens": 1}
CUT = {"role": "user", "content": f"{SECRET}... (litellm_truncated skipped 9 chars) ..."}
GENERATION = {"type": "GENERATION", "trace_id": "t", "start_time": "2026-01-05 09:00:00"}
SPAN = {"attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]}
BAD = [
    (json.dumps(CHAT) + "\n" + json.dumps(CHAT)[:60], "2: .*cut short"),
    ("[\n" + json.dumps(CHAT) + ",\n", "2: .*cut short"),
    ('{"messages": "' + "é" * 21 + f'{SECRET} " x{"é" * 40}}}\n', "1: .*not valid JSON"),
    ([CHAT, {SECRET: 1}], "2: .*no known format"),
    ([CHAT, {"input_length": 1, "output_length": 1}], "2: .*format Mooncake"),
    ([{"messages": [{"role": SECRET, "content": "a"}]}], "1: .*`role`"),
    ([{"messages": [{"role": "user", "content": [{"type": SECRET}]}]}], "1: .*only text"),
    ([{"messages": SECRET}], "1: `messages` is not valid JSON"),
    ([{"messages": [USER], "output_length": SECRET}], "1: `output_length` must be"),
    ([{"messages": [USER], "delay": SECRET}], "1: `delay` must be"),
    ([SPEND | {"messages": {}}], "1: .*store_prompts_in_spend_logs"),
    ([SPEND | {"proxy_server_request": {"messages": [CUT]}}], "1: .*litellm_truncated"),
    ([SPEND | {"messages": [USER], "startTime": SECRET}], "1: `startTime` must be"),
    ([GENERATION | {"input": json.dumps([USER])[:-3]}], "1: `input` .*cut short"),
    ([{"resourceSpans": [{"scopeSpans": [{"spans": [SPAN]}]}]}], "1: .*gen_ai.input.messages"),
    ([{"input_length": 320, "output_length": 1, "hash_ids": [1, 2]}], "1: 2 hash_ids do not fit"),
    ([{"made_up": "agent", "turn": 3}], '1: .*Did you mean "turns"'),
    ([SPEND | {"messages": [USER], "startTime": None}], "1: .*no start time"),
    ("\n", " it is empty"),
    ("[]", " it holds no conversations"),
]


@pytest.mark.parametrize(("rows", "words"), BAD, ids=range(len(BAD)))
def test_a_bad_log_gets_its_line_and_cause_and_none_of_its_text(saved, rows, words):
    with pytest.raises(InputError, match=f"log:{words}") as caught:
        read_sessions(saved(rows))
    assert "4111" not in str(caught.value)


def test_a_worker_gets_the_conversations_without_the_file_or_a_copy_on_disk(saved):
    path = saved([CHAT] * 500)
    log = read_sessions(path)
    assert len(pickle.dumps(log)) < 1000
    if Path("/proc/self/fd").exists():
        path.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(list, (log,)) == list(log)
    assert not list(cache_dir().iterdir())


def test_the_share_of_a_log_with_too_many_pieces_is_estimated_closely(saved, monkeypatch):
    rows = [
        {"input_length": 5120, "output_length": 1, "hash_ids": [*range(5), *range(i, i + 5)]}
        for i in range(10, 20_010, 5)
    ]
    monkeypatch.setattr(description, "_MOST_PIECES", 5000)
    assert read_sessions(saved(rows)).describe().reusable_share == pytest.approx(0.5, abs=0.02)


def test_a_made_up_agent_shares_its_start_calls_tools_and_grows(saved):
    first, second = read_sessions(saved([{"made_up": "agent", "conversations": 2, "turns": 4}]))
    roles = [message["role"] for message in first.turns[-1].messages]
    assert roles == ["system", "user", *["assistant", "tool"] * 2, "assistant", "user"]
    one, other = first.turns[0], second.turns[0]
    assert (one.messages[0], one.tools) == (other.messages[0], other.tools)
    assert one.messages[1] != other.messages[1]
    assert 0 < first.turns[1].pause_s < 0.2 < first.turns[3].pause_s


def test_a_recipe_always_gives_the_same_log(saved):
    """If this fails, stored results would pass as fresh although their requests have changed."""
    log = read_sessions(saved([{"made_up": "agent", "conversations": 3}]))
    assert (
        digest([dataclasses.asdict(turn) for own in log for turn in own.turns])
        == "984572da26c4f19c"
    )


@pytest.mark.parametrize("name", ["agent", "qwen3-8b-agent"])
def test_a_shipped_agent_log_is_mostly_reusable(name):
    assert read_sessions(bundled("config", f"{name}.jsonl")).describe().reusable_share > 0.7


def test_bailians_layout_as_a_trace_has_seconds_and_blocks_of_16():
    path = SAMPLES / "bailian.jsonl"
    last = list(traces.replay(Workload(trace=str(path))))[-1]
    assert (last.time_s, last.block_tokens) == (4.25, 16)
    assert traces.is_read_otherwise(path)
    assert not traces.is_read_otherwise(SAMPLES / "mooncake.jsonl")


@pytest.mark.parametrize(("length", "ids"), [(320, 20), (4096, 2)])
def test_ids_that_do_not_fit_blocks_of_512_need_their_size(saved, length, ids):
    row = {"timestamp": 0, "input_length": length, "output_length": 1, "hash_ids": [*range(ids)]}
    with pytest.raises(InputError, match=r"log:1: .*do not fit.*`block_size`"):
        traces.check_trace(Workload(trace=str(saved([row]))))
    (arrival,) = traces.replay(Workload(trace=str(saved([row | {"block_size": 16}]))))
    assert arrival.block_tokens == 16


def test_langfuses_file_as_prompts_gives_its_generations_decoded():
    path = SAMPLES / "langfuse-observations.jsonl"
    prompts = datasets.read_prompts(path, need_lengths=True)
    assert [prompt.output_tokens for prompt in prompts] == [12, 6, 5, 8, 6]
    assert prompts[0].content[-1] == {"role": "user", "content": "Where is order 17?"}
    assert datasets.corrections(path) == ["langfuse"]
