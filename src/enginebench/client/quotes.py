"""Removes users' text from what a server says, since an error or a log may quote a request."""

import re
from collections.abc import Iterable, Iterator

_HIDDEN = "[...]"
_HIDDEN_LINE = "[enginebench removed a line that quotes a conversation]"
_WORDS_IN_A_QUOTE = 4
_WORD = re.compile(r"\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\w+")
_HIDDEN_RUN = re.compile(r"\0(?:[^\w\0]*\0)*")
_LETTERS = re.compile(r"[A-Za-z]{2,}|[^\x00-\u024f\W]")
"""A Latin word, or one character of a script that may have no spaces."""
_ESCAPE = re.compile(r"\\+[nrt]")
_ERROR_TERMS = """
a allowed alternate an and are argument arguments assistant at available be but by call calls can
cannot chat choice completion content context error exceed exceeded exceeds expected failed field
for found function has however in increasing input internal invalid is it length limit long longer
max maximum memory message messages missing model must no not of only or out output parameter
please prompt rate reduce request requested requests required role roles s server size support
supported system template than the this to token tokens too tool tools try type unknown user
validation value with you your
"""
_ERROR_WORDS = frozenset(_ERROR_TERMS.split())


def without_request(message: str, payload: bytes) -> str:
    """Return a server's error without any word of the request, except the usual words of errors.

    A quote may be cut short or escaped, so a part of a word of the request goes too.
    """
    sent = payload.lower()

    def shown(match: re.Match[str]) -> str:
        word = match[0].lower()
        is_own = word.isascii() and word[0] != "\\" and word.encode() not in sent
        return match[0] if is_own or word in _ERROR_WORDS else "\0"

    return _HIDDEN_RUN.sub(_HIDDEN, _WORD.sub(shown, message))


def without_quotes(log: str, texts: Iterable[str]) -> str:
    """Return a server's log without the lines that have four words in a row from these texts."""
    lines = log.split("\n")
    in_log = {run for line in lines for run in _runs_of_words(line)}
    quoted: set[tuple[str, ...]] = set()
    for text in texts if in_log else ():
        quoted |= in_log.intersection(_runs_of_words(text))
    return "\n".join(
        line if quoted.isdisjoint(_runs_of_words(line)) else _HIDDEN_LINE for line in lines
    )


def _runs_of_words(text: str) -> Iterator[tuple[str, ...]]:
    words = _LETTERS.findall(_ESCAPE.sub(" ", text))
    return zip(*(words[start:] for start in range(_WORDS_IN_A_QUOTE)), strict=False)
