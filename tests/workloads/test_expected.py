"""The choices and right answers of public question sets, in each set's own layout."""

import json

import pytest

from enginebench.workloads.datasets import corrections, read_entries
from enginebench.workloads.expected import NO_SUCH_CHOICE, TOO_LONG, UNSURE_OF_INDEX

METALS = ["Neon", "Iron", "Salt"]
SENT = "Metal?\n\nA. Neon\nB. Iron\nC. Salt"
LABELLED = [{"label": label, "text": text} for label, text in zip("ABC", METALS, strict=True)]


@pytest.fixture
def written(tmp_path):
    def write(*entries):
        (path := tmp_path / "q.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in entries))
        return path

    return write


@pytest.mark.parametrize(
    "entry",
    [
        {"options": METALS, "answer": "B", "answer_index": 1},
        {"choices": METALS, "answer": "(b)"},
        {"choices": METALS, "answer": "Iron"},
        {"choices": METALS, "answer": 2, "expected": "B"},
        {"choices": {"text": METALS, "label": ["A", "B", "C"]}, "answerKey": "B"},
        {"choices": {"text": METALS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"question": {"stem": "Metal?", "choices": LABELLED}, "answerKey": "B"},
        {"options": dict(zip("ABC", METALS, strict=True)), "answer": "Iron", "answer_idx": "B"},
        {"options": ["A)Neon", "B)Iron", "C)Salt"], "correct": "B"},
        {"A": "Neon", "B": "Iron", "C": "Salt", "Answer": "B"},
        {"prompt": "Metal?", "option1": "Neon", "option2": "Iron", "option3": "Salt", "label": "B"},
        {"prompt": SENT, "choices": METALS, "answer": "B"},
    ],
)
def test_the_choices_are_sent_once_and_the_answer_is_their_letter(written, entry):
    (found,) = read_entries(written({"question": "Metal?"} | entry))
    assert (found.prompt.content, found.prompt.expected) == (SENT, ("B",))


@pytest.mark.parametrize(
    "text",
    [
        "Question;A;B;C;D;Answer\nMetal?;Neon;Iron;Salt;;B\n",
        'question,choices,answer\nMetal?,"[""Neon"", ""Iron"", ""Salt""]",B\n',
        "question,options,answer\nMetal?,\"['Neon', 'Iron', 'Salt']\",B\n",
        "question,choices,answer\nMetal?,\"['Neon' 'Iron'\n 'Salt']\",B\n",
        "question,choices,answerKey\nMetal?,\"{'text': array(['Neon', 'Iron', 'Salt'], "
        "dtype=object), 'label': array(['1', '2', '3'], dtype=object)}\",2\n",
    ],
)
def test_a_set_that_was_saved_as_csv_reads_the_same(tmp_path, text):
    (path := tmp_path / "q.csv").write_text(text)
    (found,) = read_entries(path)
    assert (found.prompt.content, found.prompt.expected) == (SENT, ("B",))
    assert corrections(path) == ["choices"]


@pytest.mark.parametrize(
    ("answers", "letters"),
    [([1, 0], "BA"), (["1", "3"], "AC"), ([1, 2], None), ([0, 3], None)],
)
def test_the_whole_file_shows_whether_it_counts_from_0_or_from_1(written, answers, letters):
    path = written(*({"question": "Metal?", "choices": METALS, "answer": one} for one in answers))
    keys = [entry.key[:2] for entry in read_entries(path)]
    unsure = [((), UNSURE_OF_INDEX)] * 2
    assert keys == ([((letter,), None) for letter in letters] if letters else unsure)


def test_an_index_is_not_taken_for_a_choice_that_is_a_number(written):
    path = written(*({"question": "?", "choices": ["1", "2", "4"], "answer": n} for n in (1, 0)))
    assert [entry.prompt.expected for entry in read_entries(path)] == [("B",), ("A",)]


@pytest.mark.parametrize(
    ("entry", "expected", "unmarked"),
    [
        ({"answer": "They cost 9000 + 500 = <<9000+500=9500>>9500.\n#### 9,500"}, ("9,500",), None),
        ({"answer": 0}, ("0",), None),
        ({"solution": r"So it is $\boxed{\frac{1}{2}}$."}, (r"\frac{1}{2}",), None),
        ({"answers": {"text": ["Rome", "Rome", "Roma"]}}, ("Rome", "Roma"), None),
        ({"answer": False}, ("no", "false"), None),
        ({"answer": "It depends on many things, of which the first is this."}, (), TOO_LONG),
        ({"choices": METALS, "answer": -1}, (), NO_SUCH_CHOICE),
        ({"choices": METALS, "answer": ""}, (), None),
    ],
)
def test_a_sets_own_answer_is_expected_or_the_reason_is_kept(written, entry, expected, unmarked):
    (found,) = read_entries(written({"question": "Ask"} | entry))
    assert (found.prompt.expected, found.key.unmarked) == (expected, unmarked)


@pytest.mark.parametrize(
    ("entry", "timed", "asked"),
    [
        ({"expected": "7"}, [], []),
        ({"choices": METALS, "expected": "B"}, [], []),
        ({"options": {"temperature": 0}}, [], []),
        ({"answer": "#### 7"}, [], ["answers"]),
        ({"options": METALS, "expected": "B"}, ["choices"], ["choices"]),
    ],
)
def test_only_a_file_that_now_reads_otherwise_is_measured_again(written, entry, timed, asked):
    path = written({"question": "Ask"} | entry)
    assert (corrections(path), corrections(path, 100)) == (timed, asked)
