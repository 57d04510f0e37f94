"""The choices of a multiple-choice question, in the layouts of MMLU, ARC and their kin."""

import ast
import json
import re
import string
import warnings
from typing import Any, NamedTuple

from enginebench.workloads.messages import sendable

LETTERS = string.ascii_uppercase
_LIST_KEYS = ("choices", "options", "endings")
_COLUMN_STEMS = ("", "option_", "option", "choice_", "choice", "op", "answer_", "mc_answer")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = rf"\[(?:\s*(?:{_QUOTED})\s*,?)+\s*\]"


class Choices(NamedTuple):
    texts: list[str]
    labels: list[str]
    """The file's own names for the choices, if it has any. ARC has both "A" and "1"."""

    def lettered(self) -> str:
        lines = (f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False))
        return sendable("\n".join(lines))

    def are_listed_in(self, prompt: str) -> bool:
        """Return whether the prompt already has the first two choices, each after its letter."""
        pairs = zip("AB", self.texts, strict=False)
        return all(re.search(rf"\b{a}[.):]\s*{re.escape(b.strip())}", prompt) for a, b in pairs)


def choices_of(row: dict[str, Any]) -> Choices | None:
    for key in _LIST_KEYS:
        if found := _from_value(row.get(key)):
            return found
    return _from_columns(row)


def _from_value(value: Any) -> Choices | None:
    if isinstance(value, str):
        value = _from_cell(value)
    labels: Any = []
    if isinstance(value, dict) and "text" in value:
        value, labels = value["text"], value.get("label")
    elif isinstance(value, dict) and all(len(key) == 1 for key in value):
        value, labels = list(value.values()), list(value)
    if not (isinstance(value, list) and value):
        return None
    if all(isinstance(one, dict) for one in value):
        if not all("text" in one and "label" in one for one in value):
            return None  # the `choices` of a logged response
        value, labels = [one["text"] for one in value], [one["label"] for one in value]
    texts = [str(one) for one in value]
    # AQuA and AGIEval write the letter into each choice.
    pairs = zip(LETTERS, texts, strict=False)
    unlettered = [re.fullmatch(rf"\(?{letter}(?:\)|[.:] )\s*(.*)", t, re.S) for letter, t in pairs]
    if all(unlettered):
        texts = [found[1] for found in unlettered if found]
    return Choices(texts, [str(label) for label in labels] if isinstance(labels, list) else [])


def _from_cell(cell: str) -> Any:
    """Return the list in a CSV cell, as JSON, Python or NumPy (without commas) writes one."""
    try:
        return json.loads(cell)
    except ValueError:
        pass
    if re.fullmatch(_QUOTED_LIST, cell.strip()):
        return _strings(cell)
    named = re.findall(rf"'(text|label)': (?:array\()?({_QUOTED_LIST})", cell)
    return {key: _strings(values) for key, values in named}


def _strings(text: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):  # LaTeX's backslashes are no escapes
            return [ast.literal_eval(quoted) for quoted in re.findall(_QUOTED, text)]
    except SyntaxError:
        raise ValueError("the choices cannot be read. Write them as a JSON list.") from None


def _from_columns(row: dict[str, Any]) -> Choices | None:
    """Return the choices in columns such as A, B, C and D, or option1 and option2."""
    for stem in _COLUMN_STEMS:
        for endings in (string.ascii_lowercase, "123456789") if stem else (string.ascii_lowercase,):
            if stem + endings[0] not in row or stem + endings[1] not in row:
                continue
            texts: list[str] = []
            for ending in endings:
                if row.get(stem + ending) in (None, ""):
                    break
                texts.append(str(row[stem + ending]))
            # Two fields named `a` and `b` are more often a sum's operands, and `answer_a` and
            # `answer_b` two models' replies.
            if len(texts) >= (3 if stem in ("", "answer_") else 2):
                return Choices(texts, [])
    return None
