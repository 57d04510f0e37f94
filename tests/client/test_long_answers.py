"""Long answers are read through a template. The full parser, read by read, is the reference."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enginebench.client.answer import Answer
from enginebench.client.events import Stream
from enginebench.client.framing import FramingError, Response
from tests.support import DATA, HEAD, chunked

SHAPES = [
    b'data: {"id":"c1","choices":[{"index":0,"text":"%b","finish_reason":null}],"usage":null}\n\n',
    b'data: {"choices":[{"delta":{"content":"%b"}}],"created":1798173850,"model":"m"}\n\n',
    b'data: {"choices":[{"delta":{"content":"%b"}}],"created":1798173851,"model":"m"}\n\n',
    b'data:{"choices": [{"delta": {"content": "", "reasoning_content": "%b"}}]}\r\n\r\n',
    b'data: {"choices":[{"delta":{"reasoning":"so ","content":"%b"}}]}\n\n',
    b'data: {"choices":[{"logprobs":{"text":"%b"},"text":" same"}]}\n\n',
    b'data: {"choices":[{"text":"%b"}],"usage":{"completion_tokens":3}}\n\n',
    b'data: {"choices":[{"text":"%b","finish_reason":"stop"}]}\n\n',
    b'data: {"choices":[{"text":"%b"}],"error":"late"}\n\n',
    b'data: {"choices":[{"text":"%b"}]}\r\r',
    b'data: {"choices":\ndata: [{"text":"%b"}]}\n\n',
]
WORDS = [b" the", b"", b"\\n", b'\\"', b"\\\\", "中".encode(), b"\\u4e2d", b"x" * 300]
ODD_WORDS = [b"\\ud83d", b"\xe4\xb8", b'a","x":"b', b'a","b', b"\\", b"a\nb", b"\r\n0\r\n"]
OTHER_EVENTS = [b": ping\n\n", b"data: [DONE]\n\n", b'data: {"choices":\n', b"data: {"]


def learnt(response, stream):
    kept = ("times", "usage", "first_chunk_tokens", "finish_reason", "error", "done", "stray")
    texts = stream.texts[:1], "".join(stream.texts), stream.text_without_reasoning(), stream.id
    return response.complete, texts, {name: getattr(stream, name) for name in kept}


def reference(reads):
    response, stream = Response(), Stream()
    for time, data in enumerate(reads):
        stream.feed(response.feed(data), time)
    return learnt(response, stream)


def parsed(reads, parse_after=()):
    answer = Answer()
    for time, data in enumerate(reads):
        answer.reads.append(data)
        answer.arrivals.append(time)
        if time in parse_after:
            answer.parse()
    answer.parse()
    return learnt(answer.response, answer.stream)


@st.composite
def stretches(draw):
    """Like events, perhaps with an odd one among them."""
    shape, random = draw(st.sampled_from(SHAPES)), draw(st.randoms(use_true_random=True))
    events = [shape % word for word in random.choices(WORDS, k=draw(st.integers(1, 40)))]
    odd = [shape % word for word in ODD_WORDS] + OTHER_EVENTS + [2 * events[0]]
    for event in draw(st.lists(st.sampled_from(odd), max_size=2)):
        events.insert(random.randrange(len(events)), event)
    return events


@settings(max_examples=400)
@given(
    parts=st.lists(stretches(), min_size=1, max_size=4),
    cuts=st.sampled_from(["at chunks", "near chunks", "anywhere"]),
    share=st.sampled_from([0.05, 0.5, 1]),
    random=st.randoms(use_true_random=True),
)
def test_the_template_gives_what_the_full_parser_gives(parts, cuts, share, random):
    data, points = HEAD, []
    for event in (event for part in parts for event in part):
        data += chunked(event)
        back = {"at chunks": 0, "near chunks": 7, "anywhere": len(event)}[cuts]
        if random.random() < share:
            points.append(len(data) - random.randint(0, back))
    data += b"0\r\n\r\n"
    reads = [data[a:b] for a, b in pairwise([0, *sorted(set(points)), len(data)])]
    assert parsed(reads, {random.randrange(len(reads))}) == reference(reads)


@pytest.mark.parametrize("name", ["completions", "chat"])
def test_most_of_a_real_answer_never_reaches_the_full_parser(name, monkeypatch):
    recorded = (DATA / f"streams/llamacpp-{name}.sse").read_bytes()
    events = [event + b"\n\n" for event in recorded.split(b"\n\n")[:-1]]
    reads = [HEAD, *map(chunked, [events[0], *events[1:5] * 500, *events[5:]]), b"0\r\n\r\n"]
    expected, fed, feed = reference(reads), [], Stream.feed
    monkeypatch.setattr(Stream, "feed", lambda *a: fed.append(a) or feed(*a))
    assert parsed(reads) == expected
    assert len(expected[2]["times"]) > 2000
    assert len(fed) < 20


def test_a_wrong_chunk_size_within_a_run_is_noticed():
    good = chunked(b"data: %b\n\n" % json.dumps({"choices": [{"text": " a"}]}).encode())
    with pytest.raises(FramingError):
        parsed([HEAD, *[good] * 50, b"1" + good[2:], *[good] * 50])


@pytest.mark.parametrize(
    ("last_reads", "ended"),
    [
        ([chunked(b"data: [DONE]\n\n"), b"0\r\n\r\n"], True),
        ([chunked(b"data: [DONE]\r\n\r\n") + b"0\r\n\r\n"], True),
        ([b"a\r\nid: 1", b"0\r\n\r\n"], False),
        ([chunked(b"id: 10\r\n")], False),
    ],
)
def test_only_the_closing_chunk_ends_an_answer_unparsed(last_reads, ended):
    answer = Answer()
    answer.response.feed(HEAD)
    answer.reads += last_reads
    assert answer.has_plainly_ended == ended
