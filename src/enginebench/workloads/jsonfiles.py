"""Streams the entries of a JSON Lines file or of one large JSON array, with line numbers."""

import itertools
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import ijson

from enginebench.errors import InputError
from enginebench.textfiles import MAX_LINE, numbered_lines

_PIECE = 1 << 16
# At the end of a line, these cannot be inside a string.
_NOT_FINITE = re.compile(r"(NaN|Infinity|-Infinity)(?=[\s,\]}]*\n)")
_HALF_CHARACTER = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_LAST_COMMA = re.compile(r",(?=\s*\]\s*$)")
_BETWEEN_ENTRIES = " \t\n,[]"


def looks_like_json(path: Path) -> bool:
    first = next((text for _, text in numbered_lines(path) if text.strip()), "")
    return first.lstrip().startswith(("{", "["))


def json_objects(path: Path, *, must_close: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, entry in json_entries(path, must_close=must_close):
        if not isinstance(entry, dict):
            raise InputError(f"{path}:{line}: each entry must be a JSON object, in braces.")
        yield line, entry


def json_entries(path: Path, *, must_close: bool = False) -> Iterator[tuple[int, Any]]:
    """With `must_close`, an array that lacks its `]` is refused as a file that was cut short."""
    lines = numbered_lines(path)
    for line, text in lines:
        try:
            values = _values(text)
        except (ValueError, RecursionError):
            yield from _Stream(path, itertools.chain([(line, text)], lines)).entries(must_close)
            continue
        for value in values:
            for entry in value if isinstance(value, list) else [value]:
                yield line, entry


def _values(text: str) -> list[Any]:
    """Return the values on one line. Raises ValueError if an entry goes on in the next line."""
    if len(text) == MAX_LINE and not text.endswith("\n"):
        raise ValueError("the line goes on")
    text = text.strip()
    if text.endswith("]"):
        text = _LAST_COMMA.sub("", text)
    return json.loads(f"[{text.strip(',')}]")


def _strict(text: str) -> str:
    """Python writes NaN and halves of characters into data sets, and ijson refuses both."""
    if "NaN" in text or "Infinity" in text:
        text = _NOT_FINITE.sub("null", text)
    if "\\u" in text:
        text = _HALF_CHARACTER.sub(lambda found: found[1] or "?", text)
    return text


class _Stream:
    """Entries that span lines. ijson tells no positions, so it is fed a line at a time."""

    def __init__(self, path: Path, lines: Iterator[tuple[int, str]]) -> None:
        self._path, self._lines = path, lines
        self._line, self._text, self._entry_size = 0, "", 0

    def _pieces(self) -> Iterator[bytes]:
        for line, text in self._lines:
            self._line, self._text = line, _strict(text)
            for start in range(0, len(self._text), _PIECE):
                piece = self._text[start : start + _PIECE]
                self._entry_size += len(piece)
                if self._entry_size > MAX_LINE:
                    raise InputError(
                        f"{self._path}:{self._line}: an entry is limited to 32 MiB. "
                        "Write one entry a line, or one array of them."
                    )
                yield piece.encode()
        if self._text.rstrip(_BETWEEN_ENTRIES).endswith("}"):
            self._text = ""

    def entries(self, must_close: bool) -> Iterator[tuple[int, Any]]:
        source = ijson.from_iter(self._pieces())
        builder, start, depth, open_arrays = ijson.ObjectBuilder(), 0, 0, 0
        try:
            for event, value in ijson.basic_parse(source, multiple_values=True):
                if not depth:
                    if event.endswith("_array"):
                        open_arrays += 1 if event == "start_array" else -1
                        continue
                    builder, start, self._entry_size = ijson.ObjectBuilder(), self._line, 0
                builder.event(event, float(value) if isinstance(value, Decimal) else value)
                depth += event.startswith("start_") - event.startswith("end_")
                if not depth:
                    yield start, builder.value
        except (ijson.JSONError, ValueError) as error:
            # The lines after the first quote the file. ijson gives bytes if it cut a character.
            reason = re.split(r"\n|\\n", str(error))[0].removeprefix("b'").rstrip(".")
            is_cut = "premature EOF" in reason
            if is_cut and depth:
                raise InputError(
                    f"{self._path}:{start}: the entry that starts here is not valid JSON, as the "
                    f"file is cut short in line {self._line}. Copy the file again, or remove "
                    "this entry."
                ) from None
            if is_cut and open_arrays and must_close:
                raise InputError(
                    f"{self._path}:{self._line}: the file is cut short, as its array has no "
                    "closing `]`. Copy the file again, or add the bracket."
                ) from None
            # No entry is lost to a comma after the last one, or to a missing `]`.
            if depth or self._text.strip(_BETWEEN_ENTRIES):
                raise InputError(
                    f"{self._path}:{start if depth else self._line}: the entry that starts here "
                    f"is not valid JSON ({reason}, line {self._line}). Correct or remove it."
                ) from None
