"""Totals a log: its turns, its tokens, and the share of its prompts that a cache could serve.

A prompt is a chain of pieces, each known by a hash of itself and of all before it. An unlimited
cache computes each distinct piece once, and serves the rest.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from enginebench.workloads.sessions.chat import said_in
from enginebench.workloads.sessions.model import Description, Turn

_CHARACTERS_PER_TOKEN = 4
_PIECE_BYTES = 256
_MOST_PIECES = 1_000_000
_Count = Callable[[str], int]


class _DistinctTokens:
    """Adds up the tokens of distinct pieces in bounded memory.

    The sum is exact up to a million pieces. Beyond that it keeps only the pieces whose hash ends
    in zeros, and scales their sum up, which errs by about 0.1%.
    """

    def __init__(self) -> None:
        self._tokens: dict[int, float] = {}
        self._mask = 0

    def add(self, chain: int, tokens: float) -> None:
        if chain & self._mask:
            return
        self._tokens.setdefault(chain, tokens)
        if len(self._tokens) > _MOST_PIECES:
            self._mask = mask = 2 * self._mask + 1
            self._tokens = {key: value for key, value in self._tokens.items() if not key & mask}

    def total(self) -> float:
        return sum(self._tokens.values()) * (self._mask + 1)


class _Prompts:
    """Follows prompts one after another. Only what differs from the last prompt is counted anew."""

    def __init__(self, count: _Count) -> None:
        self._count = count
        self._distinct = _DistinctTokens()
        self._unshared_tokens = 0
        self._items: Sequence[Any] = ()
        self._ends: list[tuple[int, float]] = [(0, 0)]
        """The chain's hash and the tokens so far, at the start and after each of `_items`."""

    def computed_tokens(self) -> float:
        return self._distinct.total() + self._unshared_tokens

    def add(self, turn: Turn) -> int:
        """Return the length of the turn's prompt."""
        if not turn.messages:
            self._add_blocks(turn)
            return turn.input_tokens or 0
        self._add_texts(turn)
        return turn.input_tokens or round(self._ends[-1][1])

    def _after_common_start(self, items: Sequence[Any]) -> Sequence[Any]:
        last, self._items = self._items, items
        common = min(len(last), len(items))
        if last[:common] != items[:common]:
            common = next((i for i in range(common) if last[i] != items[i]), common)
        del self._ends[common + 1 :]
        return items[common:]

    def _add_blocks(self, turn: Turn) -> None:
        length = turn.input_tokens or 0
        new_blocks = self._after_common_start(turn.blocks)
        chain, _ = self._ends[-1]
        so_far = (len(self._ends) - 1) * turn.block_tokens
        for block in new_blocks:
            chain = hash((chain, block))
            self._distinct.add(chain, min(turn.block_tokens, length - so_far))
            so_far += turn.block_tokens
            self._ends.append((chain, so_far))
        self._unshared_tokens += max(length - so_far, 0)

    def _add_texts(self, turn: Turn) -> None:
        # Most templates put the tools after the system prompt.
        head = int(turn.messages[0]["role"] in ("system", "developer"))
        items = [*turn.messages[:head], *turn.tools, *turn.messages[head:]]
        new_items = self._after_common_start(items)
        texts = [said_in(item) if "role" in item else json.dumps(item) for item in new_items]
        chain, so_far = self._ends[-1]
        sizes: Sequence[float]
        if turn.input_tokens:  # what the server counted beyond the common start is in the new texts
            characters = sum(len(text) + 1 for text in texts)
            new_tokens = max(turn.input_tokens - so_far, 0)
            sizes = [new_tokens * (len(text) + 1) / characters for text in texts]
        else:
            sizes = [self._count(text) for text in texts]
        for item, text, size in zip(new_items, texts, sizes, strict=True):
            encoded = f"{item.get('role')} {text}".encode()
            for start in range(0, len(encoded), _PIECE_BYTES):
                piece = encoded[start : start + _PIECE_BYTES]
                digest = hashlib.blake2b(piece, digest_size=7).digest()
                chain = hash((chain, int.from_bytes(digest)))
                self._distinct.add(chain, size * len(piece) / len(encoded))
            so_far += size
            self._ends.append((chain, so_far))


def _estimate(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_TOKEN)


def describe(
    conversations: Iterable[tuple[str, Iterable[Turn]]],
    name: str,
    log_format: str,
    notes: Sequence[str],
    count_tokens: _Count | None,
) -> Description:
    """Total the conversations, each of which is the name of its file and its turns."""
    count = count_tokens or _estimate
    prompts = _Prompts(count)
    conversation_count = turns = input_tokens = output_tokens = without_length = 0
    longest, longest_place, is_recorded = 0, "", True
    for file, own_turns in conversations:
        conversation_count += 1
        for turn in own_turns:
            prompt = prompts.add(turn)
            answer = turn.output_tokens or (count(turn.answer) if turn.answer else 0)
            turns += 1
            input_tokens += prompt
            output_tokens += answer
            without_length += not answer
            is_recorded &= bool(turn.input_tokens and (turn.output_tokens or not answer))
            if prompt + answer > longest:
                longest = prompt + answer
                longest_place = f"{Path(file).name}:{turn.line}"

    reusable = max(input_tokens - round(prompts.computed_tokens()), 0)
    share = reusable / max(input_tokens, 1)
    counted: Literal["recorded", "tokenizer", "estimate"] = "recorded"
    if not is_recorded:
        counted = "tokenizer" if count_tokens else "estimate"
    about = "about " if counted == "estimate" else ""
    sentence = (
        f"{name} ({log_format}) holds {_several(conversation_count, 'conversation')} and "
        f"{_several(turns, 'turn')}, with {about}{input_tokens:,} prompt tokens, of which a cache "
        f"could serve {share:.0%}, and {about}{output_tokens:,} output tokens; the longest turn "
        f"has {about}{longest:,} tokens ({longest_place})."
    )
    return Description(
        format=log_format,
        conversations=conversation_count,
        turns=turns,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        reusable_tokens=reusable,
        reusable_share=share,
        longest_turn_tokens=longest,
        longest_turn_place=longest_place,
        counted=counted,
        turns_without_length=without_length,
        notes=list(notes),
        sentence=sentence,
    )


def _several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
