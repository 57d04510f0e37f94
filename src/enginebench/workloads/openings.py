"""Finds the openings that prompts have in common, and marks where a prompt's own part begins.

For example, all conversations of a support bot open with one system prompt and its tools. A server
in production has that opening in its cache, so it is sent unchanged and warmed. The mark, a few
words that are new each time, follows it and keeps the rest of the prompt out of the cache.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from enginebench.client.likeness import common_length
from enginebench.client.request import Messages, Tools
from enginebench.errors import InputError
from enginebench.workloads.datasets import Prompt, read_prompts

_SAMPLE = 256
_MOST_OPENINGS = 32
"""An opening is common if at least one prompt in this many has it."""
_LEAST_CHARACTERS = 128
"""A shorter common start is less than two blocks of a cache, and may be chance."""
_NEAR_CHARACTERS = 64
_NEXT = "\0"
"""Stands between the texts of two messages."""


class Opening(NamedTuple):
    text: str
    tools_key: bytes | None
    """None where the opening ends before the first user message, and so before the tools."""
    example: Messages
    """The first messages of a prompt that has this opening."""
    tools: Tools | None

    def alone(self, mark: str) -> Messages:
        """Return a request's messages that hold this opening, the mark, and little else."""
        place, offset = _place(self.text)
        cut = _with_mark(self.example[place], offset, mark, keeps_rest=False)
        question = [] if cut.get("role") == "user" else [{"role": "user", "content": "Hello"}]
        return [*self.example[:place], cut, *question]


def sample_of(count: int) -> list[int]:
    """Return the positions of the entries in which to look for what is common."""
    return sorted(random.Random(0).sample(range(count), min(count, _SAMPLE)))


def least_sharers(count: int) -> int:
    return max(2, math.ceil(count / _MOST_OPENINGS))


def common_openings(prompts: Sequence[tuple[Messages, Tools | None]]) -> tuple[Opening, ...]:
    """Return the openings of these prompts, the longest first."""
    texts = [opening_text(messages) for messages, _ in prompts]
    starts = _common_starts(texts)
    own_keys = []
    for text, (_, tools) in zip(texts, prompts, strict=True):
        key = orjson.dumps(tools)
        own_keys.append(
            [(s, key if _is_past_tools(text, s) else None) for s in starts if text.startswith(s)]
        )
    sharers = Counter(key for keys in own_keys for key in keys)
    openings, uses = {}, Counter[tuple[str, bytes | None]]()
    for keys, (messages, tools) in zip(own_keys, prompts, strict=True):
        if longest := next((k for k in keys if sharers[k] * _MOST_OPENINGS >= len(texts)), None):
            openings[longest] = Opening(
                *longest, _first_messages(messages), tools if longest[1] else None
            )
            uses[longest] += 1
    kept = [openings[key] for key, _ in uses.most_common(_MOST_OPENINGS)]
    return tuple(sorted(kept, key=lambda opening: -len(opening.text)))


def openings_of_prompts(prompts: Sequence[Prompt]) -> tuple[Opening, ...]:
    """Return the common starts in a file of prompts. Most files have none."""
    sample = [(as_messages(prompts[i].content), None) for i in sample_of(len(prompts))]
    return tuple(one for one in common_openings(sample) if len(one.text) >= _LEAST_CHARACTERS)


def has_common_start(path: Path) -> bool:
    try:
        return bool(openings_of_prompts(read_prompts(path, need_lengths=False)))
    except InputError:  # the checks before a run report it
        return False


def opening_of(messages: Messages, tools: Tools | None, openings: Sequence[Opening]) -> int | None:
    """Return the position of the longest of `openings` that this prompt has."""
    text, key = opening_text(messages), orjson.dumps(tools)
    for position, opening in enumerate(openings):
        own_key = key if _is_past_tools(text, opening.text) else None
        if opening.tools_key == own_key and text.startswith(opening.text):
            return position
    return None


def marked(messages: Messages, start: str, mark: str) -> Messages:
    """Return the messages with the mark put in after `start`, the text of their opening."""
    place, offset = _place(start)
    return [*messages[:place], _with_mark(messages[place], offset, mark), *messages[place + 1 :]]


def as_messages(content: str | Messages) -> Messages:
    return [{"role": "user", "content": content}] if isinstance(content, str) else content


def content_text(message: dict[str, Any]) -> str:
    return message.get("content") or ""


def opening_text(messages: Messages) -> str:
    """Return the text in which an opening can lie: all up to the end of the first user message."""
    return _NEXT.join(content_text(one).replace(_NEXT, " ") for one in _first_messages(messages))


def _first_messages(messages: Messages) -> Messages:
    users = (place for place, message in enumerate(messages) if message.get("role") == "user")
    return messages[: next(users, 0) + 1]


def _is_past_tools(text: str, start: str) -> bool:
    """Most chat templates put the tools between the system prompt and the first user message."""
    return text.find(_NEXT, len(start)) < 0


def _common_starts(texts: list[str]) -> list[str]:
    """Return the texts that could be an opening, the longest first."""
    sharers, ordered = least_sharers(len(texts)), sorted(set(texts))
    pairs = zip(ordered, ordered[sharers - 1 :], strict=False)
    shared = (_to_a_boundary(first[: common_length(first, last)]) for first, last in pairs)
    starts = {start for start in shared if len(start) >= _LEAST_CHARACTERS}
    for system, count in Counter(text[: text.rfind(_NEXT) + 1] for text in texts).items():
        if count >= min(sharers, len(texts)) or len(system) < _LEAST_CHARACTERS:
            starts.add(system)
    return sorted(starts, key=lambda start: (-len(start), start))


def _to_a_boundary(text: str) -> str:
    """Cut the text back to a near end of a message, line or sentence, or else of a word."""
    near = max(len(text) - _NEAR_CHARACTERS, 0)
    for endings in ((_NEXT, "\n", ". ", "? "), (" ",)):
        if ends := [at + len(end) for end in endings if (at := text.rfind(end, near)) >= 0]:
            return text[: max(ends)]
    return text


def _place(start: str) -> tuple[int, int]:
    """Return the message in which an opening ends, and the characters of it that come before."""
    return start.count(_NEXT), len(start) - start.rfind(_NEXT) - 1


def _with_mark(
    message: dict[str, Any], offset: int, mark: str, *, keeps_rest: bool = True
) -> dict[str, Any]:
    text = content_text(message)
    return message | {"content": text[:offset] + mark + (text[offset:] if keeps_rest else "")}
