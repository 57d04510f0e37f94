"""Conversations as every kind of log is turned into them."""

from dataclasses import dataclass, field
from typing import Any, Literal

Message = dict[str, Any]
"""A message in OpenAI's chat format. Its `content` is a string, or None beside `tool_calls`."""


@dataclass(frozen=True)
class Turn:
    """One request. Turns share their messages' dicts, so copy a message before changing it."""

    messages: list[Message] = field(default_factory=list)
    """The whole history as it was logged. It is empty where the log holds only block ids."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    """The definitions of the tools, in OpenAI's format."""
    output_tokens: int | None = None
    answer: str | None = None
    """The recorded answer with its tool calls, to be counted where no length is recorded."""
    pause_s: float | None = None
    """The time from the end of the last turn to the start of this one."""
    at_s: float | None = None
    """When the turn began, from the start of the log."""
    input_tokens: int | None = None
    """The prompt's length as the recorded server counted it."""
    blocks: tuple[int, ...] = ()
    """The ids of the prompt's blocks. An id means the same text throughout the log.

    The last block may be partial, or the prompt may end in tokens that have no id.
    """
    block_tokens: int = 0
    line: int = 0
    """The line on which the turn's entry starts."""


@dataclass(frozen=True)
class Conversation:
    id: str
    """The log's own name for the conversation, which may be a user's data, or else its number."""
    turns: tuple[Turn, ...]
    file: str = ""
    """The file that holds the first turn. A log can be a folder, or a manifest of files."""


@dataclass(frozen=True)
class Description:
    """What a log holds. It has none of the users' text."""

    format: str
    conversations: int
    turns: int
    input_tokens: int
    output_tokens: int
    reusable_tokens: int
    """The prompt tokens that an unlimited cache could serve, if it starts empty."""
    reusable_share: float
    longest_turn_tokens: int
    """The longest prompt together with its answer."""
    longest_turn_place: str
    """The file's name and the line, such as `chats.jsonl:17`."""
    counted: Literal["recorded", "tokenizer", "estimate"]
    """The least exact source of any of these token counts."""
    turns_without_length: int
    """The turns that have neither a recorded answer nor its length."""
    notes: list[str]
    """What was left out or assumed, in full sentences."""
    sentence: str
