"""The requests of one round of recorded conversations."""

import itertools
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import orjson

from enginebench.client.likeness import common_length, hash_of
from enginebench.client.request import Messages, Overlap, Request, Tools
from enginebench.workloads.openings import content_text, marked, opening_of, opening_text
from enginebench.workloads.recording import Recording, missing_length, tools_of, waits_before
from enginebench.workloads.rounds import (
    CHARACTERS_PER_TOKEN,
    TEMPLATE_END_TOKENS,
    RoundRequests,
    draw,
)
from enginebench.workloads.sessions import Turn
from enginebench.workloads.text import LEAD_TOKENS, Passage

Written = dict[tuple[str, int], int]
"""By a passage's series and number: the most tokens of it that a request has held."""

_REMEMBERED_TURNS = 32
_LEAST_SHARE_COUNTED = 0.8


@dataclass(frozen=True, kw_only=True)
class Replay(RoundRequests):
    """Each request is the first turn of a conversation, and carries the later ones."""

    recording: Recording
    starts: tuple[tuple[int, float], ...] = ()
    """At the recorded times: each conversation's position in the log, and when it is due."""
    tools_in_prompt: bool = True

    def __call__(self, start: int, step: int) -> Iterator[Request]:
        times = (due_s for _, due_s in self.starts) if self.starts else self._due_times()
        written: Written = {}
        for index, due_s in enumerate(itertools.islice(times, self.count)):
            if index % len(self.recording.positions) == 0:
                written = {}
            if index % step == start:
                turns = self._conversation(index, written)
                yield next(turns)._replace(due_s=due_s, recorded_turns=turns)
            elif self.recording.block_tokens:  # another process sends it, to the same cache
                for place, turn in enumerate(self._turns(index), 1):
                    self._note_written(self._passages(turn, index, place), written)

    def position_of(self, index: int) -> int:
        """Return the place in the log of a round's conversation. The log is used in a circle."""
        if self.starts:
            return self.starts[index][0]
        positions = self.recording.positions
        return positions[(self.first + index) % len(positions)]

    def warming(self, number: int) -> list[Request]:
        requests = super().warming(number)
        for blocks in self.recording.block_openings:
            passages = [Passage(self._common_series, block, self._block_size) for block in blocks]
            requests.append(self._warming_text(passages, number))
        return requests

    def _turns(self, index: int) -> Sequence[Turn]:
        """In a steady load, user i of n begins with i/n of a conversation, to get out of step."""
        turns = self.recording.log[self.position_of(index)].turns
        if index < self.staggered_users:
            return turns[: math.ceil(len(turns) * (index + 1) / self.staggered_users)]
        return turns

    def _conversation(self, index: int, written: Written) -> Iterator[Request]:
        rng = random.Random(f"{self.seed} {index}")
        history = _History(self, self._mark(self.series, self.first + index))
        turns = self._turns(index)
        for place, turn in enumerate(turns, 1):
            request = Request(
                index,
                "",
                self._output_tokens(turn, rng),
                turn=place,
                tools=tools_of(turn),
            )
            if place > 1:
                pause_s, spacing_s = waits_before(turns[place - 2], turn, self.workload)
                request = request._replace(pause_s=pause_s, spacing_s=spacing_s)
            if turn.messages:
                request = history.with_prompt(request, list(turn.messages))
            else:
                request = self._with_made_up_prompt(request, turn, written)
            yield self._staggered(request) if place == len(turns) else request

    def _output_tokens(self, turn: Turn, rng: random.Random) -> int:
        if self.workload.output_tokens:
            return draw(self.workload.output_tokens, rng)
        if turn.output_tokens is None and turn.answer is None:
            raise missing_length(self.workload, turn)
        return turn.output_tokens or self._answer_tokens(turn.answer or "") or 1

    def _with_made_up_prompt(self, request: Request, turn: Turn, written: Written) -> Request:
        """For a turn that has only a length, and perhaps the hashes of its blocks."""
        scale = self.scale
        passages = self._passages(turn, request.number, request.turn)
        tokens = max(turn.input_tokens or 1, scale.overhead + 1)
        template_start = max(scale.overhead - TEMPLATE_END_TOKENS, 0)
        shared = template_start + round(scale.ratio * self._note_written(passages, written))
        return request._replace(
            prompt=scale.writer.write(passages),
            input_tokens=tokens,
            shared_tokens=min(shared, tokens),
            least_input_tokens=int(_LEAST_SHARE_COUNTED * tokens),
        )

    def _passages(self, turn: Turn, index: int, place: int) -> list[Passage]:
        """Equal hashes give equal text. Only the common blocks keep theirs from round to round."""
        lap = f"{self.series} {self.first} {index // len(self.recording.positions)}"
        left, passages = self.scale.to_write(turn.input_tokens or 1), []
        for block in turn.blocks:
            series = self._common_series if block in self._common_blocks else lap
            passages.append(Passage(series, block, min(left, self._block_size)))
            left -= passages[-1].tokens
        # Where there are no hashes, each turn is taken to extend the one before it.
        rest = Passage(f"{self.series} {place if turn.blocks else 0}", self.first + index, left)
        return [passage for passage in (*passages, rest) if passage.tokens]

    def _note_written(self, passages: list[Passage], written: Written) -> int:
        """Return how many tokens at the start of these passages were sent before."""
        known, is_unbroken = 0, True
        for series, number, tokens in passages:
            before = tokens if series == self._common_series else written.get((series, number), 0)
            known += min(before, tokens) if is_unbroken else 0
            is_unbroken = is_unbroken and before >= tokens
            written[series, number] = max(before, tokens)
        return known

    @cached_property
    def _common_series(self) -> str:
        return f"{self.series} common"

    @cached_property
    def _common_blocks(self) -> frozenset[int]:
        return frozenset(itertools.chain(*self.recording.block_openings))

    @cached_property
    def _block_size(self) -> int:
        """In the writer's tokens."""
        return max(round(self.recording.block_tokens / self.scale.ratio), LEAD_TOKENS)


class _History:
    """Marks the turns of one conversation, and finds what each shares with an earlier turn."""

    def __init__(self, replay: Replay, mark: str) -> None:
        self._replay, self._mark = replay, mark
        self._start: str | None = None
        self._earlier: deque[tuple[int, bytes]] = deque(maxlen=_REMEMBERED_TURNS)

    def with_prompt(self, request: Request, messages: Messages) -> Request:
        openings = self._replay.openings
        position = opening_of(messages, request.tools, openings)
        start = "" if position is None else openings[position].text
        opening_tokens = self._replay.opening_tokens(position)
        if self._start is None:
            self._start = start
        elif start != self._start and opening_text(messages).startswith(self._start):
            start = self._start  # the tools have changed, and the mark stays in its place
            opening_tokens = len(start) // CHARACTERS_PER_TOKEN
        sent = marked(messages, start, self._mark)
        text = self._as_one_text(sent, request.tools)
        mark = orjson.dumps(self._mark)[1:-1]
        overlap, estimate = self._overlap(text, text.find(mark), opening_tokens)
        self._earlier.append((request.turn, text))
        words = _least_words(messages)
        return request._replace(
            prompt=sent,
            shared_tokens=estimate,
            overlap=overlap,
            least_input_tokens=words if request.turn == 1 else int(_LEAST_SHARE_COUNTED * words),
            prompt_hash=hash_of(text.replace(mark, b"", 1).decode()),
        )

    def _overlap(
        self, text: bytes, mark_at: int, opening_tokens: int
    ) -> tuple[Overlap | None, int]:
        """Also return an estimate of the shared tokens, for a server that counts none."""
        matches = ((common_length(text, own), -len(own), turn) for turn, own in self._earlier)
        common, negative_size, turn = max(matches, default=(0, 0, 0))
        if common <= mark_at:
            return None, opening_tokens
        share = (common - mark_at) / (-negative_size - mark_at)
        # A template may leave out the reasoning of earlier turns, so such a prompt can shrink.
        has_reasoning = any(sign in text for sign in (b'"reasoning', b'"thinking', b"</think"))
        must_grow = share == 1 and len(text) > common and not has_reasoning
        estimate = opening_tokens + (common - mark_at) // CHARACTERS_PER_TOKEN
        return Overlap(turn, share, opening_tokens, must_grow), estimate

    def _as_one_text(self, messages: Messages, tools: Tools | None) -> bytes:
        """Return the prompt's parts in the order in which most chat templates write them."""
        parts = [orjson.dumps(message) for message in messages]
        if tools and self._replay.tools_in_prompt:
            parts.insert(int(messages[0].get("role") != "user"), orjson.dumps(tools))
        return b"".join(parts)


def _least_words(messages: Messages) -> int:
    """Count the words that every template keeps. A template may shorten the assistant's."""
    kept = (content_text(one) for one in messages if one.get("role") != "assistant")
    return sum(len(text.split()) for text in kept)
