"""What a server's log-probabilities show about the server itself."""

import math
from collections.abc import Sequence
from statistics import fmean

from enginebench.analyse.quality.alignment import Said

_TIE = 0.05  # log-probabilities that are this close can swap places by rounding
_WHOLE = 0.9999
_MOST = 1.05  # the rounding of 16-bit log-probabilities can give a sum above 1


def passed_over(answers: Sequence[Said]) -> tuple[int, int]:
    """Return how often the server wrote another token than its likeliest, and out of how many."""
    passed = positions = 0
    for said in answers:
        row = said.row
        steps = list(zip(row["tokens"], row["top_tokens"], row["top_logprobs"], strict=True))
        # Engines spell the end token, and parts of characters, differently in the two places.
        for token, listed, logprobs in steps[:-1] if said.has_ended else steps:
            if len(listed) > 1 and token and (token in listed or token.isascii()):
                own = [p for other, p in zip(listed, logprobs, strict=True) if other == token]
                positions += 1
                passed += max(own, default=min(logprobs)) < max(logprobs) - _TIE
    return passed, positions


def is_rescaled(answers: Sequence[Said], others: Sequence[Said]) -> bool:
    """Return whether a server's listed probabilities are not shares of the whole vocabulary.

    Some servers report them after top-k or a low temperature. Their lists then always sum to 1,
    while as many of the other server's likeliest tokens leave some probability to the rest.
    """
    own, other = _lists(answers), _lists(others)
    if not (own and other):
        return False
    sums = [_sum(logprobs) for logprobs in own]
    if fmean(sums) > _MOST:
        return True
    if fmean(total >= _WHOLE for total in sums) < 0.95:
        return False
    length = max(map(len, own))
    return fmean(_sum(sorted(logprobs)[-length:]) for logprobs in other) < 0.999


def _lists(answers: Sequence[Said]) -> list[list[float]]:
    return [top for said in answers for top in said.row["top_logprobs"] if top and top != [0]]


def _sum(logprobs: Sequence[float]) -> float:
    return math.fsum(math.exp(min(logprob, 1)) for logprob in logprobs)
