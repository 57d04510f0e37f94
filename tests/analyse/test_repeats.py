"""Repeats that flatter speculation, and answers that a gateway replays."""

import json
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
from tests.standins.server import serving
from tests.support import message, statuses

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


def test_a_study_warns_of_each_repeat_that_flatters_speculation(lab):
    for name, count in (("few", 2), ("many", 200)):
        lines = (json.dumps({"prompt": f"What is {name} plus {n}?"}) for n in range(count))
        (lab.folder / f"{name}.jsonl").write_text("\n".join(lines))
    lab.study["variants"] = {
        "plain": lab.server("plain"),
        "varied": lab.server("varied", "--varied", 32) | {"speculative": True},
        "looping": lab.server("looping", "--varied", 8) | {"speculative": True},
    }
    lab.study["workloads"] = {
        name: {"prompts": f"{name}.jsonl", "output_tokens": 32, "requests": 6}
        for name in ("few", "many")
    }
    lab.drive()
    (check,) = (check for check in lab.summary["checks"] if check["name"] == "speculation")
    warned = {
        (finding["where"].split(" at ")[0], finding["message"][:28])
        for finding in check["findings"]
        if finding["status"] == "warn"
    }
    assert warned == {
        ("varied, few", "4 of 6 requests repeat a pro"),
        ("looping, few", "4 of 6 requests repeat a pro"),
        ("looping, few", "6 of 6 answers end in a loop"),
        ("looping, many", "6 of 6 answers end in a loop"),
    }
    assert statuses(lab.summary)["cache"] == "pass"


def test_a_server_at_a_url_that_gets_the_same_prompts_in_each_run_warns(lab):
    lines = (json.dumps({"prompt": f"What is {n} squared?"}) for n in range(200))
    (lab.folder / "p.jsonl").write_text("\n".join(lines))
    lab.study["workloads"] = {"w": {"prompts": "p.jsonl", "output_tokens": 32, "requests": 6}}
    lab.study["protocol"]["runs"] = 2
    with serving("--varied", 32) as server:
        lab.study["variants"] = {"live": {"url": server.url, "speculative": True}}
        lab.drive()
    assert statuses(lab.summary)["speculation"] == "warn"
    assert "6 of 12 requests repeat a prompt" in message(lab.summary, "speculation")
    assert "outlives a run" in message(lab.summary, "speculation")


def measured(cli, *flags, server):
    with serving(*server) as running:
        command = ("measure", "--url", running.url, "--model", "m", "--route", "chat", "--json")
        return cli(*command, "--input-tokens", 100, "--output-tokens", 20, *flags, status=1)


def test_a_gateway_that_replays_an_answer_and_its_id_fails(cli):
    result = measured(cli, server=("--id", RANDOM_ID))
    assert statuses(result)["cache"] == "fail"
    assert "both the id and the text of an earlier answer" in message(result, "cache")


def test_a_server_that_drops_early_turns_fails(cli):
    result = measured(cli, "--turns", 5, server=("--context", 240, "--reasoning", 15))
    assert statuses(result)["lengths"] == "fail"
    assert "240 tokens or fewer" in message(result, "lengths")
    assert "context length" in message(result, "lengths")
