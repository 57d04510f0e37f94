"""What goes back to the server in a later turn, and whether the server kept all of it."""

import pytest

from enginebench.analyse.cuts import is_prompt_cut
from enginebench.client.conversation import next_turn
from enginebench.client.exchange import Exchange
from enginebench.client.request import Request
from enginebench.results.tables import requests_table
from tests.client.streams import DONE, event, framed, text

MESSAGE = " ".join(["word"] * 100)
FIRST = Request(0, MESSAGE, 20, 100, later_turns=((MESSAGE, 20),) * 9)


def answered(request, chunks, **usage):
    """Return the outcome, and the request that follows if there is one."""
    exchange = Exchange(request, b"", 0, None)
    end = event({"usage": {"prompt_tokens": 100, "completion_tokens": len(chunks)} | usage})
    for ms, data in framed(enumerate([*chunks, end, DONE], 1)):
        exchange.answer.reads.append(data)
        exchange.answer.arrivals.append(ms / 1000)
    outcome = exchange.outcome(0, None)
    return outcome, request.later_turns and next_turn(request, outcome, exchange.answer.stream)


def said(*words):
    return [text("chat", word) for word in words]


@pytest.mark.parametrize("repeats", [15, 500])
@pytest.mark.parametrize(
    "thought",
    [
        text("chat", " hm", "reasoning_content"),
        text("chat", " hm", "reasoning"),
        text("chat", [{"type": "reasoning.text", "text": " hm"}], "reasoning_details"),
        text("chat", [{"type": "thinking", "thinking": [{"type": "text", "text": " hm"}]}]),
    ],
)
def test_only_the_answer_goes_back(thought, repeats):
    chunks = [thought] * repeats + said(" a") * repeats + [thought] + said(" b")
    outcome, following = answered(FIRST, chunks)
    assert following.prompt[1] == {"role": "assistant", "content": " a" * repeats + " b"}
    assert (outcome.output_tokens, following.shared_tokens) == (len(chunks), 100)


@pytest.mark.parametrize(
    ("chunks", "reply", "shared_tokens"),
    [
        (said("Oslo", "."), "Oslo.", 102),
        (said("<think>", "Rome?", "</think>", "\n\n", "Oslo"), "Oslo", 100),
        (said("Rome?", "</think>", "Oslo"), "Oslo", 100),
        (said("<thinking>", "Rome?"), "", 100),
        ([event({"choices": [{"delta": {"reasoning": "Rome?", "content": "Oslo"}}]})], "Oslo", 100),
    ],
)
def test_reasoning_beside_or_inside_the_content_stays_behind(chunks, reply, shared_tokens):
    following = answered(FIRST, chunks)[1]
    assert (following.prompt[1]["content"], following.shared_tokens) == (reply, shared_tokens)


WHOLE = [100 + 120 * turn for turn in range(10)]


@pytest.mark.parametrize(
    ("counts", "cached", "cut_turns"),
    [
        (WHOLE, 0, []),
        ([100, 220, 240, 240, 240], 0, [3, 4, 5]),
        ([*WHOLE[:9], WHOLE[8]], 0, [10]),
        ([100, 220, 340, 460, 512], 0, [5]),
        ([100, 220, 100, 220], 0, [3, 4]),
        ([100, 100], 120, []),
    ],
)
def test_a_conversation_that_stops_growing_was_cut(counts, cached, cut_turns):
    request, outcomes = FIRST, []
    for count in counts:
        details = {"cached_tokens": cached if outcomes else 0}
        outcome, request = answered(
            request, said(" a") * 20, prompt_tokens=count, prompt_tokens_details=details
        )
        outcomes.append(outcome)
    table = requests_table(outcomes, cell="c", round=1, phase="measured")
    assert table.filter(is_prompt_cut())["turn"].to_list() == cut_turns
