"""The requests of one round.

Lengths and arrival times follow from the seed, so every variant gets the same. The opening words
follow from `series`, which is new for each command, run, cell and round, so that nothing repeats
on one server. Only what requests have in common on purpose stays the same for a cell's whole run.
"""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from enginebench.client.likeness import hash_of
from enginebench.client.request import Request, text_of
from enginebench.study.workload import Lengths, Workload
from enginebench.workloads.datasets import Prompt
from enginebench.workloads.openings import Opening, as_messages, marked, opening_of
from enginebench.workloads.text import LEAD_TOKENS, Passage, Writer
from enginebench.workloads.traces import replay

PROBE_TOKENS = 4
"""The length of an answer that is not measured."""
CHARACTERS_PER_TOKEN = 4
TEMPLATE_END_TOKENS = 5
"""About as many tokens of a chat template follow the last message."""
_TOKENS_PER_WORD = 1.3


class Scale(NamedTuple):
    """How a server counts what a writer writes."""

    writer: Writer
    overhead: int = 0
    """The tokens of the chat template, and special ones."""
    ratio: float = 1

    def to_write(self, tokens: int) -> int:
        return max(round((tokens - self.overhead) / self.ratio), 1)


def draw(lengths: Lengths, rng: random.Random) -> int:
    if not (lengths.mean and lengths.sd):
        return rng.randint(lengths.min, lengths.max)
    if lengths.distribution == "normal":
        value = rng.gauss(lengths.mean, lengths.sd)
    else:
        variance = math.log1p((lengths.sd / lengths.mean) ** 2)
        value = rng.lognormvariate(math.log(lengths.mean) - variance / 2, math.sqrt(variance))
    return min(max(round(value), lengths.min), lengths.max)


@dataclass(frozen=True)
class RoundRequests:
    workload: Workload
    scale: Scale
    series: str
    seed: str
    first: int
    """The number of the round's first request within its series."""
    count: int | None
    """None where the round ends by time."""
    rate: float | None = None
    prompts: tuple[Prompt, ...] = ()
    staggered_users: int = 0
    """In a steady load: how many users there are. Their first answers are cut short."""
    openings: tuple[Opening, ...] = ()
    """The starts that the prompts of the user's file have in common."""
    warming_tokens: tuple[int | None, ...] = ()
    """The server's count of each prompt that `warming` returns."""

    def __call__(self, start: int, step: int) -> Iterator[Request]:
        if self.workload.trace:
            return self._replayed(start, step)
        due = itertools.islice(enumerate(self._due_times()), start, self.count, step)
        return (self._staggered(self._request(i))._replace(due_s=due_s) for i, due_s in due)

    def warming(self, number: int) -> list[Request]:
        """Return a request for each start that should be cached. `number` sets their last words."""
        if prefix := self._prefix_tokens:
            return [self._warming_text([self._prefix(prefix)], number)]
        mark = self._mark(f"{self.series} warming", number)
        return [
            Request(0, one.alone(mark), PROBE_TOKENS, tools=one.tools, prompt_hash=hash_of(mark))
            for one in self.openings
        ]

    def opening_tokens(self, position: int | None) -> int:
        """Return the length of one of `openings`, by the server's count where there is one."""
        if position is None:
            return 0
        opening = self.openings[position]
        if not (self.warming_tokens and (counted := self.warming_tokens[position])):
            tools = orjson.dumps(opening.tools) if opening.tools else b""
            return (len(opening.text) + len(tools)) // CHARACTERS_PER_TOKEN
        # An opening that ends within the system prompt was sent with one more message.
        ends = 1 if opening.tools_key else 2
        template = ends * TEMPLATE_END_TOKENS if self.workload.route == "chat" else 0
        return max(counted - LEAD_TOKENS - template, 0)

    def _warming_text(self, common: list[Passage], number: int) -> Request:
        own = Passage(f"{self.series} warming", number, LEAD_TOKENS)
        return Request(0, self.scale.writer.write([*common, own]), PROBE_TOKENS)

    @property
    def _prefix_tokens(self) -> int:
        """The part of a generated prompt that all have in common, in the writer's tokens."""
        return round((self.workload.depth + self.workload.shared_prefix_tokens) / self.scale.ratio)

    def _prefix(self, tokens: int) -> Passage:
        return Passage(f"{self.series} shared", -1, tokens)

    def _mark(self, series: str, number: int) -> str:
        return "".join(self.scale.writer.lead(series, number)).lstrip() + "\n"

    def _answer_tokens(self, answer: str) -> int:
        tokenizer = self.scale.writer.tokenizer
        return (
            tokenizer.count(answer) if tokenizer else round(len(answer.split()) * _TOKENS_PER_WORD)
        )

    def _staggered(self, request: Request) -> Request:
        """Put the users out of step: the first answer of user i of n has i/n of its length."""
        if request.number >= self.staggered_users:
            return request
        share = (request.number + 1) / self.staggered_users
        return request._replace(
            output_tokens=math.ceil(share * request.output_tokens),
            later_turns=request.later_turns[: round(share * len(request.later_turns))],
        )

    def _due_times(self) -> Iterator[float | None]:
        if self.rate is None:
            yield from itertools.repeat(None)
            return
        rng, shape, due_s = random.Random(f"{self.seed} arrivals"), self.workload.burstiness, 0.0
        while due_s < (self.workload.duration_s or math.inf):
            yield due_s
            is_constant = self.workload.arrival == "constant"
            due_s += (1 if is_constant else rng.gammavariate(shape, 1 / shape)) / self.rate

    def _request(self, index: int) -> Request:
        workload, scale = self.workload, self.scale
        number = 0 if workload.repeat_prompt else self.first + index
        rng = random.Random(0 if workload.repeat_prompt else f"{self.seed} {index}")
        if self.prompts:
            return self._own(index, number, rng)
        assert workload.input_tokens and workload.output_tokens
        input_tokens = workload.depth + draw(workload.input_tokens, rng)
        tokens = scale.to_write(input_tokens)
        shared = min(self._prefix_tokens, tokens - 1)
        passages = [self._prefix(shared)] if shared else []
        later_turns = tuple(
            (
                scale.writer.write([Passage(f"{self.series} {turn}", number, tokens - shared)]),
                draw(workload.output_tokens, rng),
            )
            for turn in range(1, workload.turns)
        )
        return Request(
            index,
            scale.writer.write([*passages, Passage(self.series, number, tokens - shared)]),
            draw(workload.output_tokens, rng),
            input_tokens,
            shared_tokens=workload.depth + workload.shared_prefix_tokens,
            later_turns=later_turns,
        )

    def _own(self, index: int, number: int, rng: random.Random) -> Request:
        writer = self.scale.writer
        content, output_tokens, reply, _ = self.prompts[number % len(self.prompts)]
        prompt_hash = hash_of(text_of(content))
        messages = as_messages(content)
        position = opening_of(messages, None, self.openings) if self.openings else None
        start = "" if position is None else self.openings[position].text
        messages = marked(messages, start, self._mark(self.series, number))
        content = messages[0]["content"] if isinstance(content, str) else messages
        if self.workload.output_tokens:
            output_tokens = draw(self.workload.output_tokens, rng)
        elif reply:
            output_tokens = self._answer_tokens(reply)
        text = text_of(content)
        least = writer.tokenizer.count(text) if writer.tokenizer else len(text.split())
        return Request(
            index,
            content,
            output_tokens or 1,
            shared_tokens=self.opening_tokens(position),
            least_input_tokens=least,
            prompt_hash=prompt_hash,
        )

    def _replayed(self, start: int, step: int) -> Iterator[Request]:
        seen: set[int] = set()
        series = f"{self.series} {self.first}"
        for index, arrival in enumerate(replay(self.workload)):
            known = len(list(itertools.takewhile(seen.__contains__, arrival.blocks)))
            seen.update(arrival.blocks)
            if index % step != start:
                continue
            left, passages = self.scale.to_write(arrival.input_tokens), []
            for block in arrival.blocks:
                passages.append(Passage(f"{series} blocks", block, min(left, arrival.block_tokens)))
                left -= passages[-1].tokens
            yield Request(
                index,
                self.scale.writer.write([*passages, Passage(series, index, left)]),
                arrival.output_tokens,
                max(arrival.input_tokens, self.scale.overhead + 1),
                shared_tokens=min(known * arrival.block_tokens, arrival.input_tokens),
                due_s=arrival.time_s,
            )
