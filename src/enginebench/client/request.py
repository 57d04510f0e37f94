"""What the client is asked to send, and what it learns from each answer."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from enginebench.client.failures import Failure, Kind

Messages = list[dict[str, Any]]
Tools = list[dict[str, Any]]


def text_of(prompt: str | Messages) -> str:
    return prompt if isinstance(prompt, str) else "\n".join(m["content"] for m in prompt)


class Overlap(NamedTuple):
    """How much of an earlier turn's prompt a recorded turn begins with."""

    turn: int
    share: float
    """Of that prompt's part after the opening, which other conversations have too."""
    opening_tokens: int
    must_grow: bool
    """The turn adds to the whole of that prompt, so the server must count more tokens."""


class Request(NamedTuple):
    number: int
    prompt: str | Messages
    output_tokens: int
    input_tokens: int | None = None
    """What the server should count, where that is known."""
    shared_tokens: int = 0
    """How much of the prompt the workload means a cache to serve."""
    due_s: float | None = None
    """In an open loop: when to send it, from the start of the round."""
    later_turns: tuple[tuple[str, int], ...] = ()
    """Each further user message, with the tokens to ask for."""
    turn: int = 1
    least_input_tokens: int | None = None
    """Where `input_tokens` is not known: about as many as the server must count."""
    prompt_hash: int | None = None
    """Of a prompt from the user's file, without the opening words that we add."""
    tools: Tools | None = None
    recorded_turns: Iterable["Request"] | None = None
    """The later turns of a recorded conversation. They do not depend on the server's answers."""
    pause_s: float | None = None
    """In a later turn: how long after the end of the turn before it is due."""
    spacing_s: float = 0
    """Where a log has no end times: how long after the start of the turn before it is due."""
    overlap: Overlap | None = None


@dataclass(slots=True)
class Outcome:
    """One request's raw timings. The fields are the columns of requests.parquet."""

    request: int
    turn: int
    asked_input_tokens: int | None
    asked_output_tokens: int
    shared_tokens: int
    start_s: float
    """When it was written, or in an open loop was due, from the start of the round."""
    end_s: float
    send_delay_ms: float | None = None
    error: str | None = None
    ttft_ms: float | None = None
    e2e_ms: float | None = None
    tpot_ms: float | None = None
    itl_ms: array = field(default_factory=lambda: array("f"))
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    counted_by: str | None = None
    """`server` or `tokenizer`."""
    finish_reason: str | None = None
    error_kind: str | None = None
    least_input_tokens: int | None = None
    hidden_tokens: int = 0
    """Counted by the server, though no text shows them."""
    thinking_tokens: int = 0
    """Those of them that were made before the first text."""
    is_replayed: bool = False
    """The answer's headers say that it came from a cache of whole answers."""
    is_resent: bool = False
    """A kept connection closed as it was written, so it went out again on a new one."""
    prompt_hash: int | None = None
    """Of a prompt from the user's file, without the opening words that we add."""
    text_hash: int | None = None
    """Of all the generated text."""
    id_hash: int | None = None
    """Of the `id` that the server gave to the answer."""
    has_random_id: bool = False
    """The id is too long for another answer to get it by chance."""
    is_looping: bool = False
    """The last quarter of the generated text is a copy of an earlier part."""
    pause_s: float | None = None
    """In a later turn: how long after the end of the turn before it was due."""

    @property
    def failure(self) -> Failure | None:
        return Failure(Kind(self.error_kind), self.error or "") if self.error_kind else None
