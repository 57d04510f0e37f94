"""How a cell's answers reached the client: token by token or in heaps, and with what backlog."""

import math
from typing import Any

import polars as pl

from enginebench.client.tokens import AT_ONCE_MOST_MS, AT_ONCE_SHARE

_AT_ONCE_LEAST_MS = 0.2
"""No engine takes a step in less, so chunks that are closer were made earlier."""
STEP_TOKENS = 8
"""The most that is taken for one step of speculative decoding."""
_SLICES, _SLICE_ROWS = 10, 50
_CLIENT_STALL_MS = 50
_LEAST_ARRIVALS = 9
_LEAST_LONE_REQUESTS = 3
_LENGTH_TOLERANCE = 0.25


def heap_figures(requests: pl.DataFrame) -> dict[str, Any]:
    """From an even sample of the requests, since the gaps are by far the largest column."""
    c, gap = pl.col, pl.element()
    starts = range(0, requests.height, max(math.ceil(requests.height / _SLICES), _SLICE_ROWS))
    # Slices, because picking single rows would first copy the whole column.
    sample = pl.concat([requests.clear(), *(requests.slice(at, _SLICE_ROWS) for at in starts)])
    at_once_ms = (AT_ONCE_SHARE * gap.mean()).clip(_AT_ONCE_LEAST_MS, AT_ONCE_MOST_MS)
    arrivals = 1 + c("itl_ms").list.eval(gap > at_once_ms).list.sum()
    hidden, thinking = c("hidden_tokens").fill_null(0), c("thinking_tokens").fill_null(0)
    shown = pl.coalesce(c("output_tokens") - hidden, c("itl_ms").list.len() + 1)
    later = ((c("e2e_ms") - c("ttft_ms")) / c("tpot_ms")).round()
    answers = sample.drop_nulls("ttft_ms").select(
        "ttft_ms",
        shown=shown,
        arrivals=arrivals,
        gap_ms=c("itl_ms").list.mean().fill_null(0),
        first=(c("output_tokens") - thinking - later).fill_null(1),
    )
    # A short answer that is quickly over may have waited for the client, not for the server.
    is_whole = (c("gap_ms") < _AT_ONCE_LEAST_MS) & (
        (c("shown") > STEP_TOKENS) | ((c("shown") > 2) & (c("ttft_ms") > _CLIENT_STALL_MS))
    )
    return answers.select(
        tokens_per_arrival=c("shown").sum() / c("arrivals").sum().replace(0, None),
        unstreamed_pct=100 * is_whole.mean(),
        held_start_pct=100 * (is_whole | (c("first") > STEP_TOKENS)).mean(),
    ).row(0, named=True)


def lone_ttft_ms(requests: pl.DataFrame) -> float | None:
    """Return the mean time to first token of the requests that had the server to themselves.

    Such a request found no other under way, and got its first token before the next one was sent.
    Return None where they are too few, or their prompts are not like those of the whole cell.
    """
    c = pl.col
    computed = (c("input_tokens") - c("cached_tokens").fill_null(0)).clip(1).fill_null(1)
    found_it_idle = (c("start_s") >= c("end_s").cum_max().shift(1)).fill_null(True)
    first_token_s = c("start_s") + c("ttft_ms") / 1000
    stayed_alone = (c("start_s").shift(-1) >= first_token_s).fill_null(True)
    marked = (
        requests.select("round", "start_s", "end_s", "ttft_ms", computed=computed)
        .drop_nulls("start_s")
        .sort("start_s")
        .with_columns(is_alone=(found_it_idle & stayed_alone).over("round"))
        .drop_nulls("ttft_ms")
    )
    alone = marked.filter("is_alone")
    if alone.height < _LEAST_LONE_REQUESTS:
        return None
    ttft_ms, tokens = alone.select(c("ttft_ms", "computed").mean()).row(0)
    scale = marked.select(c("computed").mean()).item() / tokens
    return float(ttft_ms * scale) if abs(scale - 1) <= _LENGTH_TOLERANCE else None


def backlog_growth_pct(ok: pl.DataFrame) -> float | None:
    """In an open loop: by what share the offered load exceeded what was served, or else 0.

    A server that falls behind makes each request wait longer than the one before, and the wait
    grows by that share of the time that passes.
    """
    c = pl.col
    offered = ok.filter(c("send_delay_ms").is_not_null()).drop_nulls("ttft_ms")
    if offered.is_empty():
        return None
    # As if all answers were equally long, so that a few long ones are no trend.
    decode_ms = (c("tpot_ms") * c("output_tokens").mean()).fill_null(0)
    third = (3 * (c("start_s").rank("ordinal") - 1) // pl.len()).over("round")
    thirds = offered.with_columns(latency_s=(c("ttft_ms") + decode_ms) / 1000, third=third)
    early, late = (thirds.filter(third=n).select("start_s", "latency_s").median() for n in (0, 2))
    if late["start_s"].item() is None or offered.height < _LEAST_ARRIVALS:
        return 0
    passed_s, growth_s = (late - early).row(0)
    # The queue of a server that just keeps up wanders by about the root of the count.
    is_growing = growth_s > passed_s * 1.5 / math.sqrt(offered.height)
    is_felt = growth_s > max(early["latency_s"].item() / 2, _CLIENT_STALL_MS / 1000)
    return 100 * growth_s / passed_s if passed_s > 0 and is_growing and is_felt else 0
