"""Finds the answer that a text states: in a box, after "the answer is", or as a lettered choice."""

import re
import unicodedata
from collections.abc import Mapping

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_LATEX_TEXT = re.compile(r"\\(?:text\w*|math(?:rm|bf|it|sf)|mbox|boldsymbol)\s*\{([^{}]*)\}")
_MARKUP = re.compile(r"\*\*|__|`|\\[()\[\]]|\\(?:left|right)(?![a-z])|\\?\$|</?(?:b|strong|em)>")
_EMPHASIS = re.compile(r"(?<![\w*])([*_])(\w[^*_\n]*?)(?<=\S)\1(?![\w*])")
_SUPERSCRIPT = re.compile("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_TYPED = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}\N{MULTIPLICATION SIGN}", "--'*"
)
_ANSWER = "answer|antwort|réponse|respuesta|resposta|risposta|ответ"
_STATEMENT = re.compile(
    r"(?<!wrong )(?<!incorrect )"
    rf"\b(?:{_ANSWER}|(?:correct|right|best|my|final) (?:option|choice))"
    r"(?: to (?:the|this|your) \w+| correcta| correta| correcte| here)?"
    r"(?:[\"']?\s*[:=]|\s+(?:is|(?:would|should|must|will) be|ist|lautet|est|es|é|è)\b\s*:?)"
    r"|答案\s*[是为:]\s*:?|(?:答え|正解)は|정답은|<answer>|^#+ (?:final )?answer$"
    r"|####(?= *-?[\d.,]*\w\W*$)|\bI (?:would |will )?(?:choose|pick|select|go with)\b",
    re.IGNORECASE | re.MULTILINE,
)
_MOST_STATEMENTS = 10
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。\n]|</answer>")

_LISTED = re.compile(r"^[ \t]*(?:[-*] )?\(?([A-Z])[.):][ \t]+(\S.*)$", re.MULTILINE)
_FILLER = r"\W*(?:(?i:the|option|choice|letter|clearly|therefore|definitely|probably|la)\W+)*"
# "A" and "I" are also words. Before another word, they are letters only if that word joins on.
_JOINING = r"(?:is|because|since|as|and|or|which|for|with|would|was)\b"
_LETTER = rf"(?![AI] (?!{_JOINING})\w|I'|I (?:would|was)\b)([A-Z])(?![A-Za-z0-9+#]|[-.]\w)"
_NAMED = re.compile(rf"{_FILLER}(?:{_LETTER}|([a-z])(?=[),]|\W*$|\.\s))")
_OPENING_LETTER = re.compile(
    r"\W*(?:(?i:option|choice) )?(?:([A-Z])(?=[.):,](?!\w)| [-—(]| *\n| because)|([A-Za-z])\W*$"
    r"|([a-z])\))"
)
_SECOND_LETTER = re.compile(
    r"\)?\s*(?:,|/|&|,? ?\b(?:or|and)\b)\s*(?:option )?\(?(?![AI] (?!and|or)[a-z])[A-Z]\b"
)
_CALLED_RIGHT = re.compile(r"\b([A-Z])\)? is (?:the )?(?:correct|right|best)\b")
_CALLED_BY_LETTER = re.compile(rf"\b(?:is|be|it's|It's):?\s+{_FILLER}{_LETTER}(?=[.),]|\s*$)")
_DENIAL = re.compile(r"\b(?:not|neither|nor|never|incorrect|wrong|cannot)\b|n't\b", re.I)


def without_markup(text: str) -> str:
    """Return the text without Markdown's emphasis and LaTeX's delimiters. `m²` becomes `m^2`."""
    # A broken model repeats one character to its limit, which would slow every pattern here.
    text = re.sub(r"(\W)\1{4,}", r"\1" * 4, text)
    text = _SUPERSCRIPT.sub(r"^\g<0>", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = unicodedata.normalize("NFKC", text)
    text = _MARKUP.sub("", _LATEX_TEXT.sub(r"\1", text))
    return _EMPHASIS.sub(r"\2", text).translate(_TYPED).strip()


def folded(text: str) -> str:
    """Return the text as it is compared: without letter case or differences in spacing."""
    return " ".join(text.casefold().split())


def has_words(text: str, words: str) -> bool:
    """Return whether the folded `text` holds the folded `words`, other than inside a word."""
    # Only scripts that put spaces between words have whole words.
    edge = r"[0-9a-zß-ɏͰ-ԯ]"
    before = f"(?<!{edge})" if re.match(edge, words[:1]) else ""
    after = f"(?!{edge})" if re.match(edge, words[-1:]) else ""
    return bool(re.search(before + re.escape(words) + after, text))


def last_box(text: str) -> str | None:
    boxes = [box.strip() for box in _BOX.findall(text) if box.strip()]
    return boxes[-1] if boxes else None


def statements(text: str) -> list[str]:
    """Return what follows each "the answer is" and its kin, the last statement first."""
    ends = [found.end() for found in _STATEMENT.finditer(text)][-_MOST_STATEMENTS:]
    return [text[end:].lstrip() for end in reversed(ends)]


def first_sentence(text: str) -> str:
    return SENTENCE_END.split(text, maxsplit=1)[0]


def listed_choices(prompt: str) -> dict[str, str]:
    """Return the folded text of each choice in the prompt's last list of A, B and so on."""
    choices: dict[str, str] = {}
    for letter, text in _LISTED.findall(prompt):
        if letter == "A":
            choices = {}
        if letter == chr(ord("A") + len(choices)):
            choices[letter] = folded(without_markup(text)).rstrip(".")
    return choices if len(choices) > 1 else {}


def stated_choice(text: str, choices: Mapping[str, str], *, is_cut_off: bool) -> str | None:
    """Return the letter that an answer chooses, or None if it chooses none or several."""
    box = last_box(text)
    for rest in [box] if box else statements(text):
        if found := _NAMED.match(rest):
            return None if _offers_another(found, choices) else _letter(found)
        if letter := _only_choice_named(first_sentence(rest), choices):
            return letter
    if called := set(_CALLED_RIGHT.findall(text)):
        return called.pop() if len(called) == 1 else None
    if len({letter for letter, _ in _LISTED.findall(text)}) > 1:
        return None  # it repeats the choices, or goes through them
    if found := _OPENING_LETTER.match(text):
        is_in_doubt = _offers_another(found, choices) or re.match(
            r"\W*(?:is )?(?:incorrect|wrong)", text[found.end() :], re.IGNORECASE
        )
        return None if is_in_doubt else _letter(found)
    if is_cut_off:
        return None
    letters = set(_CALLED_BY_LETTER.findall(text)) | {one for one, _ in _LISTED.findall(text)}
    if not (letters or choices or _DENIAL.search(text)):
        letters = set(re.findall(rf"(?<![\w°]){_LETTER}", text))
    if letters:
        return letters.pop() if len(letters) == 1 else None
    return _only_choice_named(text, choices)


def _letter(found: re.Match[str]) -> str:
    return "".join(filter(None, found.groups())).upper()


def _offers_another(found: re.Match[str], choices: Mapping[str, str]) -> bool:
    """Return whether a second letter follows, as in "A or B" and "A. Neon or B. Iron"."""
    words = re.escape(choices.get(_letter(found), ""))
    rest = re.sub(rf"\A[.):] ?{words}(?= |,)", "", found.string[found.end() :], flags=re.I)
    return bool(_SECOND_LETTER.match(rest))


def _only_choice_named(text: str, choices: Mapping[str, str]) -> str | None:
    """Return the letter of the one choice whose words the text has, unless the text denies."""
    said = folded(text)
    named = {letter: words for letter, words in choices.items() if words and has_words(said, words)}
    # "Iron oxide" also has the words of the choice "Iron".
    longest = max(named, key=lambda letter: len(named[letter]), default=None)
    if longest is None:
        return None
    rest = said.replace(named.pop(longest), " ")
    is_in_doubt = _DENIAL.search(rest) or any(has_words(rest, words) for words in named.values())
    return None if is_in_doubt else longest
