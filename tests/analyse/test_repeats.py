"""Repeats that flatter speculation, and answers that a gateway replays."""

import random
from dataclasses import replace

import polars as pl
import pytest

from enginebench.analyse.checks.speculation import speculation
from enginebench.analyse.evidence import Evidence, Limit
from enginebench.analyse.repeats import Repeats, count_repeats
from enginebench.analyse.row import Row
from enginebench.client.likeness import ends_in_a_loop
from enginebench.results.tables import requests_table
from tests.client.streams import DONE, framed, receive, text

SENTENCE = "A river starts as a quick and narrow stream, then widens and slows towards the sea."
RANDOM_ID = "chatcmpl-91cd3341dca61120"


def answer(words=SENTENCE, **more):
    return receive(framed([(1, text("chat", words, **more)), (2, DONE)]))


def table(outcomes, cell="c", phase="measured"):
    return requests_table(outcomes, cell=cell, round=1, phase=phase)


def repeats_of(outcomes):
    return count_repeats([table(outcomes)])[0, "c"]


@pytest.mark.parametrize(
    ("words", "is_loop"),
    [
        (SENTENCE, False),
        ("No, no, no.", False),
        (SENTENCE[:40] + " the" * 24, True),
        (SENTENCE[:40] + "\n" * 24, True),
        (f"{SENTENCE} {SENTENCE} {SENTENCE[:30]}", True),
        ("河水从山上流向大海" + "很长" * 12, True),
    ],
)
def test_a_loop_of_any_period_is_found(words, is_loop):
    assert ends_in_a_loop(words) == is_loop


@pytest.mark.parametrize(
    ("ids", "replayed"),
    [
        ([RANDOM_ID] * 6, 5),
        ([RANDOM_ID, f"{RANDOM_ID}a", f"{RANDOM_ID}b", RANDOM_ID], 1),
        (["cmpl-1"] * 6, 5),
        ([f"{RANDOM_ID}{n}" for n in range(6)], 0),
        ([None] * 6, 0),
        ([""] * 6, 0),
        ([f"chatcmpl-{n}" for n in random.Random(0).choices(range(999), k=2000)], 0),
        ([f"chatcmpl-{1798173850 + n // 3}" for n in range(12)], 0),
    ],
)
def test_equal_answers_are_replays_only_with_an_id_that_chance_cannot_explain(ids, replayed):
    assert repeats_of([answer(id=each) for each in ids]).replayed_answers == replayed


def test_a_server_with_one_fixed_id_replays_nothing():
    outcomes = [answer(words, id=RANDOM_ID) for words in ("Yes.", "No.", "Yes.", "Yes.")]
    assert repeats_of(outcomes).replayed_answers == 0


@pytest.mark.parametrize(("within_cells", "repeated"), [(False, 2), (True, 1)])
def test_a_request_can_repeat_a_warm_up_or_another_cell(within_cells, repeated):
    first, second, third = (replace(answer(), prompt_hash=number) for number in range(3))
    parts = [table([first], "other"), table([second], phase="ramp"), table([first, second, third])]
    found = count_repeats([pl.concat(parts)], within_cells=within_cells)[0, "c"]
    assert (found.requests, found.repeated_prompts) == (3, repeated)


def test_a_server_that_outlives_a_run_remembers_it():
    run = table([replace(answer(), prompt_hash=1)])
    found = count_repeats([run, run])
    assert [found[number, "c"].repeated_prompts for number in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("counts", "status", "words"),
    [
        ({"repeated_prompts": 1}, "pass", "the prompts are real"),
        ({"repeated_prompts": 98}, "warn", "98 of 100 requests repeat a prompt"),
        ({"repeated_answers": 50}, "warn", "50 of 100 answers repeat an earlier answer"),
        ({"looping_answers": 50}, "warn", "`stop: natural`"),
        ({"unrecorded": 100}, "skipped", "--remeasure"),
    ],
)
@pytest.mark.parametrize("is_speculative", [True, False])
def test_repeats_count_against_speculation_alone(counts, status, words, is_speculative):
    row = Row("a", 1, "w", 1)
    evidence = Evidence([row], limits={"a": Limit(is_speculative=is_speculative)})
    evidence.repeats = {("a", row.cell): Repeats(100, own_prompts=100, **counts)}
    found = [(finding.status, words in finding.message) for finding in speculation(evidence)]
    assert found == [(status, True)] * is_speculative
