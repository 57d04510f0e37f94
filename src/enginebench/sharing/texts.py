"""Reads and rewrites every piece of text in a JSON value."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from enginebench.study.source import Keys


def texts_in(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Yield each string in the value, with the keys that lead to it."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, (*keys, key))


def rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """Return a copy of the value with each string rewritten. The keys stay as they are."""
    if isinstance(value, dict):
        return {key: rewritten(item, rewrite) for key, item in value.items()}
    if isinstance(value, list):
        return [rewritten(item, rewrite) for item in value]
    return rewrite(value) if isinstance(value, str) else value


def path_replacer(replacements: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that replaces whole paths, or their leading folders, in a text.

    The longest path wins, and /home/al is not found in /home/alice.
    """
    paths = sorted((path for path in replacements if path != "/"), key=len, reverse=True)
    if not paths:
        return str
    pattern = re.compile(rf"(?<![\w.}}-])(?:{'|'.join(map(re.escape, paths))})(?![\w-]|\.\w)")
    return lambda text: pattern.sub(lambda match: replacements[match[0]], text)
