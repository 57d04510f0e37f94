"""Streams the objects of a JSON Lines file or of one large JSON array, with line numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from enginebench.errors import InputError
from enginebench.textfiles import open_text

_BETWEEN = re.compile(r"[\s,\[\]]*")
_BLOCK = 1 << 20
_MAX_OBJECT = 32 << 20


def looks_like_json(path: Path) -> bool:
    with open_text(path) as file:
        return file.read(4096).lstrip().startswith(("{", "["))


def json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path) as file:
        for line, value in _values(path, file):
            if not isinstance(value, dict):
                raise InputError(f"{path}:{line}: each entry must be a JSON object, in braces.")
            yield line, value


def _values(path: Path, file: TextIO) -> Iterator[tuple[int, Any]]:
    decoder, text, position, line = json.JSONDecoder(), "", 0, 1
    while True:
        gap = _BETWEEN.match(text, position)
        assert gap
        line, position = line + gap[0].count("\n"), gap.end()
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            more = file.read(_BLOCK) if len(text) - position < _MAX_OBJECT else ""
            if more:
                text, position = text[position:] + more, 0
                continue
            if position == len(text):
                return
            raise InputError(
                f"{path}:{line}: the entry that starts here is not valid JSON ({error.msg}). "
                "Correct or remove it."
            ) from None
        yield line, value
        line, position = line + text.count("\n", position, end), end
