"""What a format's reader makes of one entry of a log, and how it reads the entry's fields.

A field in the wrong place may hold a user's text, so no message here repeats a value.
"""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from enginebench.study.workload import MAX_TOKENS
from enginebench.workloads.numbers import parse_count
from enginebench.workloads.sessions.model import Message

Row = dict[str, Any]


class Call(NamedTuple):
    """A request as its entry records it. The turn's pause follows once the calls are joined."""

    messages: Sequence[Message] = ()
    tools: Sequence[Row] = ()
    output_tokens: int | None = None
    answer: str | None = None
    input_tokens: int | None = None
    blocks: tuple[int, ...] = ()
    block_tokens: int = 0
    start_s: float | None = None
    end_s: float | None = None
    pause_s: float | None = None
    pause_after_s: float | None = None
    is_new_text_only: bool = False
    """Whether `messages` lacks the earlier turns, whose answers were not recorded."""


class Part(NamedTuple):
    """Consecutive calls of one conversation, and what joins them to its other parts."""

    calls: list[Call]
    session: str | None = None
    """Parts with the same session are one conversation."""
    name: int | str | None = None
    parent: int | str | None = None
    """A part continues the conversation whose latest part has this `name`."""
    order: float = 0
    """Parts are joined in this order, and in the order of the file where it is equal."""
    request: str | None = None
    """The request's id, by which a row that was exported twice is known."""
    label: str | None = None
    """A name for the conversation that joins nothing."""


class Note(StrEnum):
    """Something that a reader left out or assumed. The description says how often."""

    FAILED = "Requests that failed or had no answer are left out"
    NOT_CHAT = "Entries that are not chat requests, such as tools' spans, are left out"
    RESPONSE_CACHE = "Requests that the gateway answered from its own cache are left out"
    REPEATED = "Rows that repeat an earlier row are left out"
    UNLINKED = "Requests that name no conversation are each a conversation of one turn"
    SUBAGENT = "Subagents are conversations of their own"
    NO_LENGTH = "Answers of unknown length stand in later histories as 100 words"


ASSUMED_ANSWER_TOKENS = 100


def is_absent(value: Any) -> bool:
    return value is None or value == ""


def name_of(*values: Any) -> str | None:
    """Return the first id that is given, as a string."""
    return next((str(value) for value in values if not is_absent(value)), None)


def decoded(value: Any, name: str) -> Any:
    """Return a field that exports write either as JSON or as a string that holds JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value or "null")
    except (ValueError, RecursionError):
        raise ValueError(
            f"`{name}` is not valid JSON. It was probably cut short when it was logged: raise "
            "the logger's limit on the length of a value, or remove this entry."
        ) from None


def object_of(value: Any, name: str) -> Row:
    value = decoded(value, name) or {}
    if not isinstance(value, dict):
        raise ValueError(f"`{name}` must be a JSON object, in braces.")
    return value


def objects_of(value: Any, name: str) -> list[Row]:
    value = decoded(value, name) or []
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise ValueError(f"`{name}` must be a list of JSON objects.")
    return value


def tokens_of(row: Row, *names: str) -> int | None:
    """Return the count under the first of these keys that has one."""
    for name in names:
        value = row.get(name)
        if type(value) is int and 0 <= value <= MAX_TOKENS:
            return value
        if not is_absent(value):
            try:
                return parse_count(name, value, 0, MAX_TOKENS)
            except ValueError:
                raise ValueError(f"`{name}` must be a whole number, 0 to {MAX_TOKENS:,}.") from None
    return None


def seconds_of(row: Row, name: str, per_second: float = 1) -> float | None:
    """Return a number of seconds. `per_second` is 1000 for a field in milliseconds."""
    value: Any = row.get(name)
    if is_absent(value):
        return None
    try:
        seconds = float(value) / per_second
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"`{name}` must be a number, with a point for its decimals.")
    return seconds


def moment_of(row: Row, name: str) -> float | None:
    """Return a time written as an ISO date or as epoch seconds. The zone defaults to UTC."""
    value = row.get(name)
    try:
        if isinstance(value, str) and ":" in value:
            moment = datetime.fromisoformat(value.strip().strip('"').removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        seconds = seconds_of(row, name)
    except ValueError:
        raise ValueError(f"`{name}` must be a time such as 2026-01-05T09:00:04.250Z.") from None
    if seconds and seconds > 1e11:  # as seconds, that is after the year 5000
        raise ValueError(f"`{name}` is too large for epoch seconds. Write it in seconds.")
    return seconds
