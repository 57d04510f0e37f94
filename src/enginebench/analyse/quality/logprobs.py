"""What a server's log-probabilities show about the server itself."""

import math
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Self

from enginebench.analyse.quality.alignment import Said

_TIE = 0.05  # log-probabilities that are this close can swap places by rounding
_WHOLE = 0.9999
_MOST = 1.05  # the rounding of 16-bit log-probabilities can give a sum above 1


@dataclass
class LogprobTally:
    """Running totals over one server's answers, so that the answers need not stay in memory."""

    has_logprobs: bool = False
    passed_over: int = 0
    """How often the server wrote another token than its likeliest."""
    positions: int = 0
    """The positions at which that could be seen."""
    lists: int = 0
    whole_lists: int = 0
    """The lists of likeliest tokens whose probabilities sum to 1."""
    by_rank: list[float] = field(default_factory=list)
    """The total probability of the likeliest token, of the second likeliest, and so on."""

    def add(self, said: Said) -> None:
        self.has_logprobs = self.has_logprobs or bool(said.steps)
        self._add_choices(said)
        lists = [
            [math.exp(min(logprob, 1)) for logprob in sorted(top, reverse=True)]
            for top in said.row["top_logprobs"]
            if top and top != [0]
        ]
        self.lists += len(lists)
        self.whole_lists += sum(math.fsum(one) >= _WHOLE for one in lists)
        self.by_rank = list(map(math.fsum, zip_longest(self.by_rank, *lists, fillvalue=0)))

    def _add_choices(self, said: Said) -> None:
        row = said.row
        steps = list(zip(row["tokens"], row["top_tokens"], row["top_logprobs"], strict=True))
        # Engines spell the end token, and parts of characters, differently in the two places.
        for token, listed, logprobs in steps[:-1] if said.has_ended else steps:
            if len(listed) > 1 and token and (token in listed or token.isascii()):
                own = [p for other, p in zip(listed, logprobs, strict=True) if other == token]
                self.positions += 1
                self.passed_over += max(own, default=min(logprobs)) < max(logprobs) - _TIE

    def is_rescaled(self, other: Self) -> bool:
        """Return whether the listed probabilities are not shares of the whole vocabulary.

        Some servers report them after top-k or a low temperature. Their lists then always sum to
        1, while as many of the other server's likeliest tokens leave some probability to the rest.
        """
        if not (self.lists and other.lists):
            return False
        if sum(self.by_rank) / self.lists > _MOST:
            return True
        if self.whole_lists / self.lists < 0.95:
            return False
        return sum(other.by_rank[: len(self.by_rank)]) / other.lists < 0.999
