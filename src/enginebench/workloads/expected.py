"""The right answers that a file of questions holds, under `expected` or a data set's own key."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from enginebench.workloads.choices import LETTERS, Choices
from enginebench.workloads.messages import sendable

_ANSWER_KEYS = ("answer_number", "final_answer", "answer", "answers", "answerkey", "answer_key")
_CHOICE_KEYS = (
    *("answer_idx", "answer_index", "correct", "correct_answer", "correct_option"),
    *("correct_answer_num", "label", "cop", "gold", "target"),
)
_MOST_WORDS = 8
_WORKED_RESULT = re.compile(r"(?:^|\s)####\s*(\S[^\n]*)\s*\Z")
_BOXED_RESULT = re.compile(r".*\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}", re.DOTALL)

_ADVICE = "Give the right choice's letter under `expected`."
UNSURE_OF_INDEX = (
    "the answers are numbers, and the file does not show whether they count the choices from 0 or "
    f"from 1. {_ADVICE}"
)
NO_SUCH_CHOICE = f"the answer names none of the question's choices. {_ADVICE}"
TOO_LONG = "the answer is a whole text, which no reply would repeat. Add a short `expected`."


class Key(NamedTuple):
    """What one entry says of its right answer."""

    expected: tuple[str, ...] = ()
    unmarked: str | None = None
    """Why the entry's answer cannot be used."""
    readings: dict[str, str] | None = None
    """For a number that names a choice: its letter, in each way of counting that fits."""


def texts_of(value: Any) -> tuple[str, ...]:
    answers = value if isinstance(value, list) else [value]
    texts = (sendable(str(answer)).strip() for answer in answers if answer is not None)
    return tuple(filter(None, texts))


def key_of(row: dict[str, Any], choices: Choices | None) -> Key:
    if expected := texts_of(row.get("expected")):
        return Key(expected)
    if choices:
        given = (texts_of(row.get(key)) for key in (*_ANSWER_KEYS, *_CHOICE_KEYS))
        keys = [_choice_key(answers, choices) for answers in given if answers]
        return next((key for key in keys if key.expected), keys[0] if keys else Key())
    for name in _ANSWER_KEYS:
        if answers := _open_answers(row.get(name)):
            if short := tuple(one for one in answers if len(one.split()) <= _MOST_WORDS):
                return Key(short)
            return Key(unmarked=TOO_LONG)
    solution = _BOXED_RESULT.match(str(row.get("solution")))
    return Key(texts_of(solution[1])) if solution else Key()


def _open_answers(value: Any) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes", "true") if value else ("no", "false")
    if isinstance(value, dict):  # SQuAD and TriviaQA
        value = [one for key in ("text", "value", "aliases") for one in texts_of(value.get(key))]
    if isinstance(value, list):
        value = [one.get("text") if isinstance(one, dict) else one for one in value]
    return tuple(dict.fromkeys(map(_result, texts_of(value))))


def _result(answer: str) -> str:
    """Return the result of a worked answer: after GSM8K's `####`, or in MATH's box."""
    found = _WORKED_RESULT.search(answer) or _BOXED_RESULT.match(answer)
    return found[1].strip() if found else answer


def _choice_key(answers: tuple[str, ...], choices: Choices) -> Key:
    answer, letters = answers[0], LETTERS[: len(choices.texts)]
    if len(answers) > 1:
        return Key(unmarked=f"the answer names several choices. {_ADVICE}")
    by_label = dict(zip(choices.labels, letters, strict=False))
    if letter := by_label.get(answer):
        return Key((letter,))
    found = re.fullmatch(r"\(?([A-Za-z])(?:[.)](?: .*)?)?", answer)
    pairs = zip(choices.texts, letters, strict=False)
    by_text = {text.strip().casefold(): letter for text, letter in pairs}.get(answer.casefold())
    if found and found[1].upper() in letters and not (by_text and len(answer) > 3):
        return Key((found[1].upper(),))
    if not (number := re.fullmatch(r"(\d{1,9})(?:\.0)?", answer)):
        return Key((by_text,)) if by_text else Key(unmarked=NO_SUCH_CHOICE)
    readings = {"text": by_text} if by_text else {}
    for first in (0, 1):
        if 0 <= (index := int(number[1]) - first) < len(letters):
            readings[f"from {first}"] = letters[index]
    return Key(readings=readings) if readings else Key(unmarked=NO_SUCH_CHOICE)


def settled(keys: Sequence[Key]) -> list[Key]:
    """Return the keys with each number read in the one way of counting that fits the whole file.

    A 0 anywhere shows that the file counts from 0, and a 4 among four choices that it counts
    from 1. A file that has neither, or both, is not marked.
    """
    numbered = [key.readings for key in keys if key.readings]
    ways = set(numbered[0]).intersection(*numbered) if numbered else set()

    def settle(readings: dict[str, str]) -> Key:
        letters = {readings[way] for way in ways}
        return Key(tuple(letters)) if len(letters) == 1 else Key(unmarked=UNSURE_OF_INDEX)

    return [settle(key.readings) if key.readings else key for key in keys]
