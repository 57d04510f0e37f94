"""Works out when an answer's tokens were made, from when its chunks of text arrived.

A chunk is not a token. It may hold several, several may arrive together, and some tokens have no
text: special ones, and reasoning that the server keeps to itself.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from enginebench.client.events import Stream, count_in

CountTokens = Callable[[str], int]

BUNDLED = 1.5
"""From this many tokens to a chunk, an answer is bundled."""
FEW_TOKENS = 4
AT_ONCE_SHARE, AT_ONCE_MOST_MS = 0.1, 1.0
"""Chunks came together if their gap is under this share of the mean gap, and under this time."""
_LEAST_TOKEN_S = 1e-5
_BYTES_PER_TOKEN = 4
_RUN = re.compile(r"\s{2,}|(\S)\1{3,}")
"""White space, or one character again and again. A tokenizer merges many such tokens into one."""


class Pace(NamedTuple):
    ended: float
    """When the last token was made."""
    tpot_s: float | None
    hidden_tokens: int = 0
    """Counted by the server, though no text shows them."""
    thinking_tokens: int = 0
    """Those of them that were made before the first text."""


def reasoning_tokens(stream: Stream) -> int:
    details = stream.usage.get("completion_tokens_details")
    return count_in(details, "reasoning_tokens") or count_in(stream.usage, "reasoning_tokens") or 0


def tokens_without_usage(stream: Stream, asked: int, count: CountTokens) -> int | None:
    """Return the length of an answer that the server did not count, or None if it is unknown.

    The tokenizer alone can mislead: it reads 16 tokens of one space each as a single token.
    """
    text, chunks = "".join(stream.texts), len(stream.times)
    counted = count(text)
    if counted >= asked:
        return counted
    if chunks == asked:
        return chunks
    in_runs = _characters_in_runs(text)
    if 2 * in_runs > len(text):
        # A chunk of one character is one token, but a longer chunk may hold any number of them.
        return chunks if len(text) == chunks < asked else None
    return chunks if counted < chunks <= min(counted + in_runs, asked) else counted


def _characters_in_runs(text: str) -> int:
    return len(text) - len(_RUN.sub("", text))


def _is_one_run(text: str) -> bool:
    """Return whether the text is only white space, or one character again and again."""
    visible = text.strip()
    return not visible.strip(visible[:1])


def pace_of(stream: Stream, total: int, count: CountTokens | None) -> Pace:
    """For an answer of `total` tokens that has some text."""
    times, chunks = stream.times, len(stream.times)
    ended, hidden, thinking = times[-1], 0, 0
    if total > chunks:
        if count and _is_one_run("".join(stream.texts)):
            count = len  # the tokenizer would merge the run, and its tokens would seem hidden
        seen = _tokens_in_text(stream, count)
        if _kept_its_reasoning(stream, total, seen):
            hidden = thinking = reasoning_tokens(stream)
        else:
            hidden = _unaccounted(stream, total, seen, is_exact=bool(count))
            if hidden or total < BUNDLED * chunks:
                ended = _end_of_silent_tail(stream, total - hidden)
            thinking = _made_before_text(stream, total, hidden, ended)
    first = _first_chunk_tokens(stream, total - hidden, count)
    if (together := _first_arrival_chunks(stream)) == chunks:
        return Pace(ended, None, hidden, thinking)
    alongside = (total - hidden - first) * (together - 1) / (chunks - 1)
    later = total - thinking - first - alongside
    tpot_s = (ended - times[0]) / later if later > 0 else 0
    return Pace(ended, tpot_s if tpot_s > _LEAST_TOKEN_S else None, hidden, thinking)


def _tokens_in_text(stream: Stream, count: CountTokens | None) -> int:
    text = "".join(stream.texts)
    if count:
        return max(count(text), len(stream.times))
    by_size = len(text.encode(errors="replace")) // _BYTES_PER_TOKEN
    return max(len(text.split()), by_size, len(stream.times))


def _kept_its_reasoning(stream: Stream, total: int, seen: int) -> bool:
    """Servers count reasoning tokens whether or not they stream them."""
    rest, chunks = total - reasoning_tokens(stream), len(stream.times)
    return chunks <= rest < total and (rest == chunks or abs(seen - rest) < abs(seen - total))


def _unaccounted(stream: Stream, total: int, seen: int, *, is_exact: bool) -> int:
    """The tokens that the text cannot hold, where that is beyond doubt."""
    chunks = len(stream.times)
    if is_exact:
        # Text that is tokenized again may shrink, but not below a token for each chunk.
        is_sure = seen < (0.9 if seen <= 1.1 * chunks else 0.5) * total
    else:
        # In other scripts a single character may take three tokens.
        text = "".join(stream.texts)
        is_sure = 2 * seen <= total and len(text.split()) <= chunks and text.isascii()
        is_sure = is_sure and not (len(text) >= total and _is_one_run(text))
    return total - seen if is_sure and total - seen > FEW_TOKENS else 0


def _end_of_silent_tail(stream: Stream, shown: int) -> float:
    """A finish that comes a token's time after the last text closes tokens that had none."""
    times = stream.times
    token_s = (times[-1] - times[0]) / max(shown - 1, 1)
    is_later = stream.finished_at - times[-1] > max(token_s / 2, AT_ONCE_MOST_MS / 1000)
    return stream.finished_at if is_later else times[-1]


def _made_before_text(stream: Stream, total: int, hidden: int, ended: float) -> int:
    """The hidden tokens for which the rest of the stream had no time, even at a quick pace."""
    times = stream.times
    if not hidden or len(times) < 2:
        return 0
    # A quick gap, so that a pace which changes with the batch is not taken for thinking.
    token_s = float(np.quantile(np.diff(times), 0.1)) * len(times) / (total - hidden)
    if token_s <= _LEAST_TOKEN_S:
        return 0
    before = min(total - 1 - round((ended - times[0]) / token_s), hidden)
    if before <= max(FEW_TOKENS, 0.1 * total):
        return 0
    return hidden if before > 0.8 * hidden else before  # a small rest is jitter


def _first_arrival_chunks(stream: Stream) -> int:
    times = stream.times
    mean_gap_s = (times[-1] - times[0]) / max(len(times) - 1, 1)
    at_once_s = min(AT_ONCE_SHARE * mean_gap_s, AT_ONCE_MOST_MS / 1000)
    together = 1
    while together < len(times) and times[together] - times[together - 1] <= at_once_s:
        together += 1
    return together


def _first_chunk_tokens(stream: Stream, total: int, count: CountTokens | None) -> int:
    """From the chunk's own usage, or else from its share of the text."""
    texts, chunks = stream.texts, len(stream.times)
    most = max(total - chunks + 1, 1)
    stated = stream.first_chunk_tokens
    if stated and stated <= most:
        return stated
    if most == 1:
        return 1
    size = count or len
    share = size(texts[0]) / max(size("".join(texts)), 1)
    tokens = min(max(round(total * share), 1), most)
    may_be_a_long_word = not count and total < BUNDLED * chunks and tokens <= FEW_TOKENS
    return 1 if may_be_a_long_word else tokens
