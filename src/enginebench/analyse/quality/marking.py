"""Whether an answer is one of those expected, is another one, or cannot be read."""

import re
from collections.abc import Sequence
from typing import Literal

from scipy.special import bdtr

from enginebench.analyse.quality import stated
from enginebench.analyse.quality.numerals import is_number, numerals, stated_number
from enginebench.analyse.quality.stated import folded, has_words, without_markup
from enginebench.analyse.quality.thinking import without_reasoning

Mark = Literal["right", "wrong", "unread"]

_USUAL_LETTERS = "ABCDEFGHIJ"
_EXPECTED_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_RULED_OUT = r"(?:\bnot|n't|rather than|instead of) (?:the |in )?"


def is_right(answer: str, expected: Sequence[str], marking: str) -> bool:
    return mark(answer, expected, marking) == "right"


def mark(
    answer: str,
    expected: Sequence[str],
    marking: str,
    *,
    prompt: str = "",
    is_cut_off: bool = False,
) -> Mark:
    """Mark one answer. The prompt shows which choices and numbers the question gave."""
    if not (said := without_markup(without_reasoning(answer))):
        return "unread"
    marks = {_mark(said, without_markup(one), marking, prompt, is_cut_off) for one in expected}
    if "right" in marks:
        return "right"
    return "unread" if "unread" in marks else "wrong"


def _mark(said: str, wanted: str, marking: str, prompt: str, is_cut_off: bool) -> Mark:
    if marking == "exact":
        is_equal = folded(stated.last_box(said) or said).rstrip(".") == folded(wanted).rstrip(".")
        return _by_words(is_equal, is_cut_off)
    choices = stated.listed_choices(prompt)
    if letter := _expected_letter(wanted, choices, marking):
        chosen = stated.stated_choice(said, choices, is_cut_off=is_cut_off)
        if chosen is None or chosen not in (choices or chosen):
            return "unread"
        return "right" if chosen == letter else "wrong"
    if marking == "number" or (marking == "auto" and is_number(wanted)):
        return _by_number(said, wanted, without_markup(prompt), is_cut_off)
    return _by_text(said, folded(wanted), is_cut_off, as_stated=marking == "auto")


def _expected_letter(wanted: str, choices: dict[str, str], marking: str) -> str | None:
    """Return the letter of the right choice, if the question is one of several choices."""
    found = _EXPECTED_LETTER.fullmatch(wanted)
    if found and found[1].upper() in (choices or _USUAL_LETTERS):
        return found[1].upper()
    letters = [letter for letter, text in choices.items() if text == folded(wanted).rstrip(".")]
    return letters[0] if marking == "auto" and len(letters) == 1 else None


def _by_words(is_found: bool, is_cut_off: bool) -> Mark:
    if is_found:
        return "right"
    return "unread" if is_cut_off else "wrong"


def _by_number(said: str, wanted: str, prompt: str, is_cut_off: bool) -> Mark:
    reading, target = stated_number(said, prompt, is_cut_off=is_cut_off), stated_number(wanted)
    if not (reading and target):
        return "unread"
    value = target.numeral.value
    if value in reading.numeral.equals or reading.numeral.value in target.numeral.equals:
        return "right"
    return "unread" if value == reading.numeral.abroad or value in reading.rivals else "wrong"


def _by_text(said: str, wanted: str, is_cut_off: bool, *, as_stated: bool) -> Mark:
    box = stated.last_box(said)
    if as_stated and box:
        if _formula(box) == _formula(wanted):
            return "right"
        if re.search(r"[\\^=]|\d", wanted):
            return "unread"  # two formulas that are written differently can be equal
        return "right" if has_words(folded(box), wanted) else "wrong"
    text = re.sub(_RULED_OUT + re.escape(wanted), " ", folded(said))
    is_found = has_words(text, wanted)
    if is_found and as_stated and (statements := stated.statements(said)):
        sentence = folded(statements[0])[: len(stated.first_sentence(statements[0])) + len(wanted)]
        return "right" if has_words(sentence, wanted) else "unread"
    return _by_words(is_found, is_cut_off)


def _formula(text: str) -> str:
    return re.sub(r"\s|\\[,!;]|(?<=\\)[dt](?=frac)", "", text.casefold())


def has_number(text: str) -> bool:
    return bool(numerals(without_markup(text)))


def flips_p_value(lost: int, gained: int) -> float:
    """McNemar's exact test: only the answers that flipped tell the two sides apart."""
    return min(2 * float(bdtr(min(lost, gained), lost + gained, 0.5)), 1) if lost + gained else 1
