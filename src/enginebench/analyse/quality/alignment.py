"""Two greedy answers to one prompt, compared as far as their contexts are equal."""

import math
import operator
import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile, zip_longest
from typing import Any, NamedTuple

from enginebench.analyse.quality import thinking

Candidates = dict[bytes, float]
"""The probability of each of the likeliest tokens."""

_END = b"\xff"  # stands for the end token, and is in no UTF-8 text
_UNREADABLE = "\N{REPLACEMENT CHARACTER}"
_LEAST_REST = 1e-6  # what the rounding of twenty log-probabilities can hide


class Step(NamedTuple):
    token: bytes
    candidates: Candidates


class Overlap(NamedTuple):
    agreed: int
    """Tokens before the first disagreement."""
    parted: bool
    divergences: list[float]
    """At each position where both sides have log-probabilities."""

    @property
    def positions(self) -> int:
        return self.agreed + self.parted


@dataclass(frozen=True)
class Said:
    """A row of answers.parquet."""

    row: dict[str, Any]

    @cached_property
    def text(self) -> str:
        """The same whether or not the server takes the reasoning out of the answer."""
        whole = "\n".join(part.strip() for part in (self.row["reasoning"], self.row["text"]))
        return thinking.TAG.sub("\n", whole).strip().rstrip(_UNREADABLE)

    @property
    def has_ended(self) -> bool:
        return self.row["finish_reason"] not in ("length", None)

    @cached_property
    def steps(self) -> list[Step]:
        """Its tokens as whole characters. Empty unless they spell the answer."""
        row, steps, pending = self.row, [], b""
        for token, *top in zip(row["tokens"], row["top_tokens"], row["top_logprobs"], strict=True):
            if _is_whole(pending + token) and token:
                steps.append(Step(pending + token, {} if pending else _candidates(*top)))
                pending = b""
            elif token:
                pending += token
            else:
                steps.append(Step(b"", _candidates(*top)))
        # Engines send the end token by its name, with no text, or not at all.
        last = steps[-1].token.decode().strip() if steps else None
        is_end = self.has_ended and last is not None and not (last and self.text.endswith(last))
        ending = steps.pop().candidates if is_end and not steps[-1].token.isspace() else {}
        steps = [step for step in steps if step.token]
        spelt = b"".join(step.token for step in steps).decode()
        if not steps or _squeezed(spelt) != _squeezed(self.text):
            return []
        return [*steps, Step(_END, ending)] if self.has_ended else steps


def _is_whole(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() == token


def _squeezed(text: str) -> str:
    return "".join(thinking.TAG.sub("", text).split()).rstrip(_UNREADABLE)


def _candidates(tokens: list[bytes], logprobs: list[float]) -> Candidates:
    """A token that its text does not identify is left to the rest."""
    if logprobs == [0]:  # the sampler's choice, and not the model's distribution
        return {}
    seen = Counter(tokens)
    return {
        token: math.exp(min(logprob, 0))
        for token, logprob in zip(tokens, logprobs, strict=True)
        if token and seen[token] == 1 and _UNREADABLE not in token.decode(errors="replace")
    }


def overlap(baseline: Said, candidate: Said) -> Overlap:
    sides = baseline, candidate
    return _by_tokens(*sides) if baseline.steps and candidate.steps else _by_text(*sides)


def _common(first: bytes, second: bytes) -> tuple[int, bool]:
    """An answer that was cut off while it still agreed has not parted from the other."""
    length = sum(takewhile(bool, map(operator.eq, first, second)))
    return length, length < min(len(first), len(second))


def _by_tokens(baseline: Said, candidate: Said) -> Overlap:
    """By offsets in the text, since engines cut a character of several bytes differently."""
    sides = baseline.steps, candidate.steps
    length, parted = _common(*(b"".join(step.token for step in steps) for steps in sides))
    ends = [list(accumulate(len(step.token) for step in steps)) for steps in sides]
    first, second = (
        {start: step.candidates for start, step in zip([0, *own], steps, strict=False)}
        for own, steps in zip(ends, sides, strict=True)
    )
    divergences = [
        divergence(first[start], second[start])
        for start in first
        if start <= length and first[start] and second.get(start)
    ]
    return Overlap(min(bisect_right(own, length) for own in ends), parted, divergences)


def _by_text(baseline: Said, candidate: Said) -> Overlap:
    """The tokens in the common prefix are taken to be its share of the baseline's."""
    first, second = (side.text.encode() + _END * side.has_ended for side in (baseline, candidate))
    length, parted = _common(first, second)
    tokens = baseline.row["output_tokens"] or len(baseline.steps) or len(baseline.text.split())
    return Overlap(tokens * length // max(len(first), 1), parted, [])


def divergence(baseline: Candidates, candidate: Candidates) -> float:
    """KL over the shared candidates and one bucket for the rest: a lower bound of the whole."""
    pairs = [(p, candidate[token]) for token, p in baseline.items() if p and candidate.get(token)]
    rest = [max(1 - math.fsum(pair[side] for pair in pairs), _LEAST_REST) for side in (0, 1)]
    # The quotient p / q overflows where q is tiny, and the difference of logarithms does not.
    return max(math.fsum(p * (math.log(p) - math.log(q)) for p, q in (*pairs, rest)), 0)


def shared_start(first: str, second: str) -> int:
    """How many characters two texts share, back to the start of a word."""
    words = zip_longest(*(re.findall(r"\w+|\W", text) for text in (first, second)))
    return sum(len(a) for a, _ in takewhile(lambda pair: pair[0] == pair[1], words))
