import json
import random
from itertools import pairwise
from statistics import fmean, stdev

import pytest

from enginebench.errors import InputError
from enginebench.study.workload import Lengths, Workload
from enginebench.workloads.datasets import read_prompts
from enginebench.workloads.rounds import RoundRequests, Scale, draw
from enginebench.workloads.text import Writer
from enginebench.workloads.traces import check_trace, replay

BURSTGPT = "Timestamp,Session ID,Model,Request tokens,Response tokens\n"
AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\r\n"
MOONCAKE = '{{"timestamp": {}, "input_length": {}, "output_length": {}}}\n'


def written(tmp_path, text):
    path = tmp_path / "file"
    path.write_text(text, newline="")
    return path


@pytest.mark.parametrize(
    "text",
    [
        MOONCAKE.format(500, 10, 2) + MOONCAKE.format(2000, 1200, 3),
        BURSTGPT + "5,s,GPT-4,10,2\n6,s,GPT-4,99,0\n6.5,s,GPT-4,1200,3\n",
        BURSTGPT.replace(",", ";") + "5;s;GPT-4;10;2\n6,5;s;GPT-4;1.200;3\n",
        AZURE + "2023-11-16 18:17:03.9799600,10,2\r\n2023-11-16 18:17:05.4799600,1200,3\r\n",
        AZURE + "2024-05-10 00:00:00.000000+00:00,10,2\r\n2024-05-10 00:00:01.5+00:00,1200,3\r\n",
    ],
)
def test_every_trace_format_gives_seconds_from_the_first_request(tmp_path, text):
    arrivals = list(replay(Workload(trace=str(written(tmp_path, text)))))
    assert [tuple(a[:3]) for a in arrivals] == [(0, 10, 2), (pytest.approx(1.5), 1200, 3)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MOONCAKE.format(1, 5, 5) + "\n{broken\n", "file:3: "),
        (MOONCAKE.format(9, 5, 5) + MOONCAKE.format(1, 5, 5), "file:2: earlier"),
        (MOONCAKE.format(1, 10**9, 5), "file:1: input_length"),
        (BURSTGPT + "1,s,m,5,5\n2,s,m,many,5\n", 'file:3: request_tokens is "many"'),
        (AZURE + "noon,5,5\n", "file:2: TIMESTAMP"),
        (BURSTGPT + "\n" * 1_000_100, "limited to 1,000,000"),
        ("a,b\n1,2\n", "no header row"),
    ],
    ids=range(7),
)
def test_a_bad_trace_is_named_by_file_and_line(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        check_trace(Workload(trace=str(written(tmp_path, text))))


def test_only_the_part_of_a_trace_that_is_replayed_is_read(tmp_path):
    path = written(tmp_path, BURSTGPT + "1,s,m,5,5\n5,s,m,5,5\nbroken\n")
    assert check_trace(Workload(trace=str(path), requests=2, trace_speed=2)) == (2, 2, 10)


def test_prompt_formats(tmp_path):
    turns = [("gpt", "cut off"), ("human", "Hi, you"), ("gpt", "Hello")]
    chat = [{"conversations": [{"from": who, "value": said} for who, said in turns]}]
    for text in (
        json.dumps(chat, indent=1),
        '{"text": "Hi, you"}\n',
        '\ufeffid,Prompt\n1,"Hi, you"\n',
    ):
        assert read_prompts(written(tmp_path, text), need_lengths=False)[0].content == "Hi, you"


def test_a_prompt_without_a_length_is_named(tmp_path):
    path = written(tmp_path, '{"prompt": "a", "max_tokens": 3}\n{"prompt": "b"}\n')
    with pytest.raises(InputError, match="file:2: no output_tokens"):
        read_prompts(path, need_lengths=True)


@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_lengths_follow_their_distribution(kind):
    lengths, rng = Lengths(distribution=kind, mean=500, sd=100, max=5000), random.Random(0)
    drawn = [draw(lengths, rng) for _ in range(5000)]
    assert (fmean(drawn), stdev(drawn)) == pytest.approx((500, 100), rel=0.05)


@pytest.mark.parametrize(
    ("arrival", "shape", "spread"), [("constant", 1, 0), ("poisson", 1, 1), ("gamma", 0.25, 2)]
)
def test_arrivals_keep_the_rate_with_their_own_spread(arrival, shape, spread):
    workload = Workload(
        input_tokens=1, output_tokens=1, rate=10, requests=1, arrival=arrival, burstiness=shape
    )
    requests = RoundRequests(workload, Scale(Writer(None)), "s", "0", 0, 5000, 10)
    due = [request.due_s for request in requests(0, 1)]
    gaps = [b - a for a, b in pairwise(due)]
    assert (10 * fmean(gaps), 10 * stdev(gaps)) == pytest.approx((1, spread), abs=0.15)
    assert sorted(r.due_s for k in range(2) for r in requests(k, 2)) == due
