"""Writes the next turn of a conversation from the answer to the previous turn."""

import re

from enginebench.client.events import Stream
from enginebench.client.request import Outcome, Request

# A chat template may open the block itself, and max_tokens may end an answer inside it.
_INLINE_REASONING = re.compile(r"\A.*</think(?:ing)?>\s*|\A\s*<think(?:ing)?>.*", re.DOTALL)
_LEAST_TOKENS_PER_WORD = 0.8


def next_turn(request: Request, outcome: Outcome, stream: Stream) -> Request:
    """Return the request that follows `request`, which must have later turns.

    The history gets the answer without its reasoning, as a chat application would send it.
    """
    history = request.prompt
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    (message, output_tokens), *later = request.later_turns
    reply = _INLINE_REASONING.sub("", stream.text_without_reasoning())
    is_whole = len(reply) == sum(map(len, stream.texts)) and not outcome.thinking_tokens
    # A cache holds the reply as it was generated, so it cannot serve one that lost its reasoning.
    cacheable_reply_tokens = (outcome.output_tokens or 0) if is_whole else 0
    return Request(
        request.number,
        [*history, {"role": "assistant", "content": reply}, {"role": "user", "content": message}],
        output_tokens,
        shared_tokens=(outcome.input_tokens or 0) + cacheable_reply_tokens,
        later_turns=tuple(later),
        turn=request.turn + 1,
        least_input_tokens=_least_input_tokens(request, outcome, reply, message),
    )


def _least_input_tokens(request: Request, outcome: Outcome, reply: str, message: str) -> int | None:
    """Return a length that the next prompt exceeds unless the server drops a part of it.

    Words stand in for tokens, because the tokenizer may be unknown and would delay the next turn.
    """
    if outcome.input_tokens is None:
        return None
    earlier_least = (request.least_input_tokens or 0) if request.turn > 1 else 0
    words = len(message.split())
    if "<" not in reply and "[" not in reply:  # a template may remove a passage that is marked up
        words += len(reply.split())
    return max(outcome.input_tokens, earlier_least) + int(_LEAST_TOKENS_PER_WORD * words)
