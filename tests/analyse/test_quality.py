"""From stored answers to agreement, divergence, marks and verdicts."""

import json
import math
import tempfile
from dataclasses import asdict
from pathlib import Path

import pytest

from benchmarks.agreement import Case, coverage
from enginebench.analyse.answer import answer
from enginebench.analyse.gate import with_answers
from enginebench.analyse.quality.alignment import Said, divergence, overlap
from enginebench.analyse.quality.marking import flips_p_value, is_right
from enginebench.analyse.summarise import verdicts_on
from enginebench.client.greedy import read_reply
from enginebench.report.quality import remarks
from enginebench.results.answers import AnswerRows, StoredAnswers
from enginebench.results.record import Record
from enginebench.study.schema import Study
from tests.support import DATA, evidence_of

WORDS = [f" w{n}" for n in range(40)]


def row(tokens, text=None, logprobs=True, **more):
    tokens = [t if isinstance(t, bytes) else t.encode() for t in tokens]
    known = tokens if logprobs else []
    return {
        "number": 1,
        "kind": "own",
        "prompt": "p",
        "expected": [],
        "text": b"".join(tokens).decode() if text is None else text,
        "reasoning": "",
        "finish_reason": "length",
        "input_tokens": 10,
        "output_tokens": len(tokens),
        "error": None,
        "tokens": known,
        "top_tokens": [[token, b"?"] for token in known],
        "top_logprobs": [[math.log(0.6), math.log(0.3)] for _ in known],
    } | more


def met(first, second):
    found = overlap(Said(first), Said(second))
    return found.agreed, found.parted, len(found.divergences)


def test_answers_are_compared_up_to_and_including_their_first_disagreement():
    assert met(row([" a", " b", " c"]), row([" a", " b", " c"])) == (3, False, 3)
    assert met(row([" a", " b", " c"]), row([" a", " x", " c"])) == (1, True, 2)
    assert met(row([" a", " cat", " sat"]), row([" a", " cats", " sat"])) == (1, True, 2)
    assert met(row([" a"], finish_reason="stop"), row([" a", " b"]))[:2] == (1, True)


@pytest.mark.parametrize("end", [[], [""], ["<|im_end|>"]], ids=["absent", "empty", "named"])
def test_each_engines_way_to_send_the_end_token_agrees_with_the_others(end):
    ended = {"text": " a b", "finish_reason": "stop"}
    assert met(row([" a", " b", ""], **ended), row([" a", " b", *end], **ended))[:2] == (3, False)


@pytest.mark.parametrize(
    "tokens",
    [
        ["月", "亮"],
        [b"\xe6\x9c", b"\x88", "亮"],
        ["", "月", "亮"],
        ["\ufffd\ufffd", "\ufffd", "亮"],
    ],
    ids=["whole", "bytes", "held back", "lost"],
)
def test_a_character_cut_into_bytes_is_no_disagreement(tokens):
    assert met(row(["月", "亮"]), row(tokens, "月亮"))[:2] == (2, False)


def test_reasoning_agrees_whether_or_not_the_server_takes_it_out():
    inline = row([" x"], "<think>\nso\n</think>\n\nyes", logprobs=False)
    assert met(inline, row([" x"], "yes", logprobs=False, reasoning="so\n"))[:2] == (1, False)


def test_divergence_is_that_of_the_shared_candidates_and_the_rest():
    found = divergence({b"a": 0.5, b"b": 0.3, b"c": 0.1}, {b"a": 0.25, b"b": 0.25, b"d": 0.2})
    assert found == pytest.approx(0.5 * math.log(2) + 0.3 * math.log(1.2) + 0.2 * math.log(0.4))


def judged(baseline, candidate, again=None, **quality):
    """Each side is a function from a prompt's number to its answer."""
    evidence = evidence_of([100, 101], [200, 201])
    evidence.study = Study.model_validate(
        {"name": "s", "model": "m", "variants": {"a": {}, "b": {}}, "quality": quality}
        | {"workloads": {"w": {"input_tokens": 1, "output_tokens": 1}}}
    )

    def stored(answer):
        rows, folder = AnswerRows(), Path(tempfile.mkdtemp(dir=scratch))
        for number in range(30):
            rows.append(answer(number) | {"number": number})
        rows.write(folder)
        return StoredAnswers("", 1, folder, Record())

    with tempfile.TemporaryDirectory() as scratch:
        evidence.answers = {"a": {1: stored(baseline), 2: stored(again or baseline)}}
        evidence.answers["b"] = {1: stored(candidate)}
        return verdicts_on(evidence)


@pytest.mark.parametrize("count", [0, 250, 601])
def test_answers_that_are_stored_in_batches_come_back_whole_and_in_order(tmp_path, count):
    rows = AnswerRows()
    for number in range(count):
        rows.append(row(WORDS, number=number))
    rows.write(tmp_path)
    read = StoredAnswers("a", 1, tmp_path, Record()).rows()
    assert [(one["number"], len(one["top_tokens"])) for one in read] == [
        (number, len(WORDS)) for number in range(count)
    ]


def parting(at, **more):
    return lambda _: row([*WORDS[:at], *(word.upper() for word in WORDS[at:])], **more)


@pytest.mark.parametrize(
    ("at", "pct", "verdict"), [(40, 100, "same"), (19, 95, "unsure"), (4, 80, "differs")]
)
@pytest.mark.parametrize("logprobs", [True, False])
def test_the_verdict_follows_the_interval_with_or_without_logprobs(at, pct, verdict, logprobs):
    same = [" word"] * 40
    other = [*same[:at], *[" else"] * (40 - at)]
    verdicts = judged(lambda _: row(same), lambda _: row(other, logprobs=logprobs))
    (report,) = verdicts.quality
    assert (report.agreement_pct, report.verdict) == (pytest.approx(pct, abs=0.3), verdict)
    assert report.low_pct < report.agreement_pct <= report.high_pct
    assert (report.kl_divergence is not None, report.floor.agreement_pct) == (logprobs, 100)
    assert with_answers(None, verdicts, fail_if_unsure=False).passed == (verdict != "differs")
    assert with_answers(None, verdicts, fail_if_unsure=True).passed == (verdict == "same")
    assert "worse" not in verdicts.answer


def test_speed_and_quality_stand_in_one_sentence():
    assert judged(parting(40), parting(4)).answer.endswith(
        "); the answers of b differ: 80.0% of tokens agree (72.7 to 86.1)."
    )


def test_a_baseline_that_differs_from_itself_accuses_no_one():
    (report,) = judged(parting(40), parting(4), again=parting(4)).quality
    assert (report.verdict, report.floor.agreement_pct) == ("unsure", 80)
    assert report.cause == "a differs about as much from its own second start"


@pytest.mark.parametrize(
    ("extra", "cause"), [(lambda _: 21, "chat templates differ"), (int, "tokenizers differ")]
)
def test_another_template_or_tokenizer_is_named_and_not_scored(extra, cause):
    verdicts = judged(parting(40), lambda n: parting(0, input_tokens=10 + extra(n))(n))
    (report,) = verdicts.quality
    assert (report.verdict, report.agreement_pct, report.kl_divergence) == ("unsure", None, None)
    assert cause in report.cause
    assert cause in verdicts.answer
    assert not with_answers(None, verdicts, fail_if_unsure=False).passed


@pytest.mark.parametrize(("wrong", "verdict"), [(12, "worse"), (3, "indistinguishable")])
def test_only_marked_answers_can_be_worse(wrong, verdict):
    def says(number):
        return lambda n: row([" It", " is", f" {number(n)}", "."], expected=["7"])

    verdicts = judged(says(lambda n: 7 + (n == 29)), says(lambda n: 7 + (n < wrong)))
    marks = verdicts.quality[0].marks
    assert (marks.lost, marks.gained, marks.verdict) == (wrong, 1, verdict)
    assert [one.right_pct for one in verdicts.accuracy] == pytest.approx(
        [100 * 29 / 30, 100 - 100 * wrong / 30]
    )
    assert ("worse" in verdicts.answer) == (verdict == "worse")
    assert verdicts.quality[0].examples[0].flipped == "lost"


def test_the_paired_test_is_mcnemars():
    assert (flips_p_value(0, 0), flips_p_value(6, 0), flips_p_value(2, 8)) == pytest.approx(
        (1, 2 / 64, 112 / 1024)
    )


@pytest.mark.parametrize(
    ("answer", "expected", "marking", "right"),
    [
        ("First 12, then $1,234.50.", "1234.5", "auto", True),
        ("It is 42, not 7", "42", "auto", False),
        ("So x = \N{MINUS SIGN}3", "-3", "number", True),
        ("10-3", "3", "number", True),
        ("It is -3", "3", "number", False),
        ("No idea", "none", "number", False),
        ("18", "She sells 9 eggs. #### 18", "number", True),
        ("It is  PARIS, of course", "Paris", "auto", True),
        ("A comparison", "Paris", "contained", False),
        ("It is 142", "42", "contained", False),
        ("首都是北京。", "北京", "auto", True),
        ("<think>Paris?</think>Rome", "Paris", "auto", False),
        (" Paris.\n", "paris", "exact", True),
        ("It is Paris", "Paris", "exact", False),
    ],
)
def test_marking(answer, expected, marking, right):
    assert is_right(answer, [expected], marking) == right


@pytest.mark.parametrize("case", [Case(0.0005, 1, 20), Case(0.03, 1, 50), Case(0.25, 1, 20)])
def test_the_intervals_cover_the_truth(case):
    assert min(coverage(case, 500)) >= 93


@pytest.mark.parametrize(("engine", "with_logprobs"), [("vllm", 8), ("ollama", 7)])
def test_real_engines_agree_on_one_file_however_they_end_an_answer(engine, with_logprobs):
    first, second = (
        Said(asdict(read_reply(json.loads((DATA / f"replies/{name}.json").read_text()))))
        for name in ("llama.cpp", engine)
    )
    found = overlap(first, second)
    assert (found.agreed, found.parted, len(found.divergences)) == (8, False, with_logprobs)
    assert max(found.divergences) < 1e-3


def test_the_completions_route_has_its_logprobs_in_parallel_lists():
    logprobs = {"tokens": [" a"], "top_logprobs": [{" a": -0.5, " b": -1, " c": -9999.0}]}
    reply = read_reply({"choices": [{"text": " a", "logprobs": logprobs}]})
    assert (reply.text, reply.top_tokens, reply.top_logprobs) == (
        " a",
        [[b" a", b" b"]],
        [[-0.5, -1]],
    )


def test_a_variant_that_differs_tops_no_ranking_in_silence():
    evidence = evidence_of([100, 101], [200, 201])
    verdicts = judged(parting(40), parting(4))
    evidence.records = {name: [] for name in "abc"}
    assert answer(evidence, verdicts).startswith("b has the best throughput at 1 user: 200")
    assert "; the answers of b differ from those of a: 80.0%" in answer(evidence, verdicts)
    assert "The best with the same answers is a." in answer(evidence, verdicts)


def test_unread_answers_are_counted_and_shown():
    def says(text):
        return row([text], expected=["7"], finish_reason="stop")

    verdicts = judged(lambda _: says("7"), lambda n: says("No idea" if n < 12 else "7"))
    assert [(one.unread, one.right_pct) for one in verdicts.accuracy] == [(0, 100), (12, 60)]
    assert "(12 against 0 of 30 could not be read)" in verdicts.answer
    assert "12 of the 30 marked answers of b could not be read" in " ".join(remarks(verdicts))


@pytest.mark.parametrize("thought", ["Let me try 9500", "So the answer is 9500. But then"])
def test_unfinished_reasoning_is_not_right_however_the_server_sends_it(thought):
    inline = row([thought], expected=["9500"])
    verdicts = judged(lambda _: inline, lambda _: inline | {"text": "", "reasoning": thought})
    assert [(one.right_pct, one.unread) for one in verdicts.accuracy] == [(0, 30)] * 2


def test_a_closing_tag_alone_shows_that_the_template_opens_the_reasoning():
    def says(n):
        if n:
            return row(["It may be Rome, but"], expected=["Rome"])
        return row(["So.</think>Rome"], expected=["Rome"], finish_reason="stop")

    assert [one.unread for one in judged(says, says).accuracy] == [29, 29]


def test_a_prompt_whose_answer_cannot_be_used_is_named():
    unmarked = parting(40, unmarked="the answers are numbers.")
    notes = judged(unmarked, unmarked).quality[0].notes
    assert notes == ["30 of 30 prompts were not marked, since the answers are numbers."]


def listing(*logprobs, first=0):
    """Each position lists these log-probabilities. The written token has the one at `first`."""
    others = [b"?%d" % n for n in range(len(logprobs) - 1)]
    tokens = [[*others[:first], word.encode(), *others[first:]] for word in WORDS]
    return lambda _: row(WORDS, top_tokens=tokens, top_logprobs=[list(logprobs)] * len(WORDS))


TOP_FIVE = [0.4, 0.2, 0.1, 0.06, 0.04]


@pytest.mark.parametrize(
    "scaled",
    [[0.0, -720.0, -800.0], [math.log(p / 0.8) for p in TOP_FIVE], [12.5, 11.8, 11.1]],
    ids=["low temperature", "top five", "logits"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_rescaled_logprobs_give_no_divergence_and_a_note(scaled, order):
    sides = [listing(*map(math.log, TOP_FIVE)), listing(*scaled)]
    (report,) = judged(*sides[::order]).quality
    assert (report.verdict, report.kl_divergence) == ("same", None)
    assert ["seems to rescale" in note for note in report.notes] == [True]


def test_a_tiny_probability_gives_a_finite_divergence():
    found = divergence({b"a": 0.5, b"b": 0.5}, {b"a": 1, b"b": math.exp(-720)})
    assert found == pytest.approx(360 + math.log(0.5))


def test_a_server_that_passes_over_its_likeliest_token_is_named():
    def penalised(n):
        return listing(-0.5, -1.5)(n) | {"tokens": [b" w0", b"?0"], "text": " w0?0"} | lists

    lists = {"top_tokens": [[b" w0", b"?0"], [b" w1", b"?0"]], "top_logprobs": [[-0.5, -1.5]] * 2}
    verdicts = judged(listing(-0.5, -1.5), penalised)
    (report,) = verdicts.quality
    assert (report.verdict, report.kl_divergence, report.not_greedy) == ("differs", 0, ["b"])
    assert "b did not pick its likeliest token at 30 of 60 positions" in report.notes[0]
    assert "but b did not always pick the likeliest token" in verdicts.answer


def test_a_tie_for_the_likeliest_token_is_no_sign_of_a_penalty():
    assert judged(listing(-1.0, -1.01), listing(-1.0, -1.01, first=1)).quality[0].notes == []
