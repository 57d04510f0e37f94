"""Reads the number that an answer gives, as models write numbers in prose, LaTeX and Europe."""

import re
from fractions import Fraction
from typing import NamedTuple

from enginebench.analyse.quality.stated import SENTENCE_END, first_sentence, last_box, statements

_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9}
_DIGITS = r"""
    \d{1,3}(?:,\d{2,3}){0,9},\d{3}(?!\d)(?:\.\d+)?  # 9,500.25 and India's 1,00,000
  | \d{1,3}(?:\.\d{3}){1,9},\d+ | \d{1,3}(?:\.\d{3}){2,}(?!\d)      # 9.500,25
  | \d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?        # 9 500 and 9'500
  | (?<!\d,)\d+,\d+(?![\d]|[,.]\d)                  # 2,5 but not the list 1,2,3
  | \d+(?:\.\d+)? | (?<![\w.])\.\d+
"""
_NUMBER = re.compile(
    rf"""
    (?P<minus>(?<![\w)])-)?[€£¥₹]?               # a minus that is no dash or subtraction
    (?<![A-Za-z\d^_])(?<![\^_][-{{])(?<!\^\{{-)     # no digit of CO2, m^2 or x_{{1}}
    (?: (?:(?P<whole>\d+)[ ])?(?P<above>\d+)/(?P<below>[1-9]\d*)(?![\d/]|\.\d)
      | (?P<digits>{_DIGITS}) )
    (?:(?:[eE]|[ ]?[x*·][ ]?10\^\{{?)(?P<power>[-+]?\d{{1,2}})(?!\d)\}}?)?
    (?:[ ]?(?P<scale>hundred|thousand|million|billion|(?<=\d)k)\b|[ ]?(?P<percent>%|percent))?
    """,
    re.VERBOSE | re.ASCII,
)
# A number beside one of these is part of an expression, a time or a date, and is not its value.
_OPERAND_BEFORE = re.compile(r"(?:\\sqrt\s*\{?|√\(?|\\frac\{|\}\{|\d:|\d ?[+*÷/] ?)$")
_OPERAND_AFTER = re.compile(r"\^(?!\{?\\circ)|:\d| ?(?:\\sqrt|\\pi|π|√)| ?[+*÷/] ?\d")
_DOUBT = re.compile(r"\d\S{0,9} (?:\w+ )?or (?:about |maybe )?\S?\d|(?:\bnot|n't) (?:be )?\S?\d")
_LIST_NUMBER = re.compile(r"^ *(?:\d{1,2}[.)]|Step \d+:) +(?=\S)", re.MULTILINE)
_LONGEST = 100


class Numeral(NamedTuple):
    value: Fraction
    equals: frozenset[Fraction]
    """The value and what else the words mean: "2 million" also answers "how many millions?"."""
    abroad: Fraction | None
    """What `1,234` or `1.234` would be where the point and the comma swap their roles."""
    is_operand: bool


class Reading(NamedTuple):
    numeral: Numeral
    rivals: frozenset[Fraction] = frozenset()
    """Other numbers of the same sentence, any of which the answer may have meant."""


def _without_latex(text: str) -> str:
    text = re.sub(r"\{([,.])\}", r"\1", text).replace("\N{FRACTION SLASH}", "/")
    text = re.sub(r"\\[,;: ]|~", " ", text.replace("\\!", "").replace("\\%", "%"))
    text = re.sub(r"\\(?:times|cdot)", "*", text)
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    text = re.sub(r"\\[dt]?frac\s*(?:\{(-?\d+)\}|(\d))(?:\{(\d+)\}|(\d))", r"\1\2/\3\4", text)
    return re.sub(r"\b(USD|EUR|Rs\.?)(?=\d)", r"\1 ", text)


def numerals(text: str) -> list[Numeral]:
    text = _without_latex(text)
    return [_numeral(found) for found in _NUMBER.finditer(text) if len(found[0]) < _LONGEST]


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_without_latex(text).rstrip(". ")))


def _numeral(found: re.Match[str]) -> Numeral:
    abroad = None
    if digits := found["digits"]:
        value = _decimal(digits)
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
            abroad = value * 1000 if "." in digits else value / 1000
    else:
        value = int(found["whole"] or 0) + Fraction(int(found["above"]), int(found["below"]))
    factor = Fraction(10) ** int(found["power"] or 0) * (-1 if found["minus"] else 1)
    written = value * factor
    value = written * _SCALES.get(found["scale"], 1)
    equals = {value, written / 100 if found["percent"] else written}
    text, (start, end) = found.string, found.span()
    is_operand = _OPERAND_BEFORE.search(text[max(start - 10, 0) : start]) or _OPERAND_AFTER.match(
        text, end
    )
    return Numeral(value, frozenset(equals), abroad and abroad * factor, bool(is_operand))


def _decimal(digits: str) -> Fraction:
    digits = re.sub("[ ']", "", digits)
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", digits):
        return Fraction(digits.replace(",", ""))
    if "," in digits and "." not in digits.partition(",")[2] and digits.count(",") == 1:
        return Fraction(digits.replace(".", "").replace(",", "."))
    return Fraction(re.sub("[.,]" if digits.count(".") > 1 else ",", "", digits))


def stated_number(text: str, prompt: str = "", *, is_cut_off: bool = False) -> Reading | None:
    """Return the number that a text gives as its answer, or None if that is in doubt.

    A box counts first, then "the answer is", then the last sentence that has a number.
    """
    if box := last_box(text):
        found = numerals(box.rpartition("=")[2])
        return Reading(found[0]) if len(found) == 1 and not found[0].is_operand else None
    if "\n" in text:
        text = _LIST_NUMBER.sub("", text)
    given = {numeral.value for numeral in numerals(prompt)}
    for rest in statements(text):
        sentence = first_sentence(rest)
        if is_cut_off and sentence == rest and re.search(r"(?:\d,?|=)$", rest):
            return None  # the number itself may have been cut
        if numerals(sentence):
            return _of_sentence(re.split(r"\b(?:because|since|not|which)\b", sentence)[0], set(), 0)
    if is_cut_off:
        # The last number of an unfinished answer is a step on the way.
        opening = text.partition("\n")[0]
        if "\n" in text and is_number(opening) and not opening.endswith("."):
            return _of_sentence(opening, given, 0)
        if len(numerals(text)) > 1 or first_sentence(text) != text[:-1]:
            return None
    sentences = (one for one in reversed(SENTENCE_END.split(text)) if numerals(one))
    return _of_sentence(next(sentences, ""), given, -1)


def _of_sentence(sentence: str, given: set[Fraction], place: int) -> Reading | None:
    """Return a sum's result, or else the number at `place` of those that the question lacks."""
    outside = re.sub(r"\([^()]*\)", "", sentence)
    if numerals(outside):
        sentence = outside
    if _DOUBT.search(sentence):
        return None
    every = numerals(sentence)
    results = numerals(re.split(r"[=≈]|\\approx", sentence)[-1])
    if not results:
        return None
    if len(results) < len(every):
        every, place = results, 0
    chosen = ([one for one in results if one.value not in given] or results)[place]
    return None if chosen.is_operand else Reading(chosen, frozenset(one.value for one in every))
