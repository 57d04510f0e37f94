"""How much of a cell's prompts a prefix cache served, and how much it could have served."""

import math
from typing import Any

import polars as pl

from enginebench.analyse.cuts import whole_prompt_tokens
from enginebench.analyse.row import Row
from enginebench.results.record import CacheProbe

SMALLEST_BLOCK_TOKENS = 16
_NEARLY_ALL = 0.9
# Attention makes the time of a prefill grow somewhat faster than the length of the prompt.
_PREFILL_GROWTH = 1.25
_WIDEST_ESTIMATE_PCT = 15
# A shorter or quicker probe may be all overhead, which no cache saves.
_LEAST_PROBE_TOKENS, _LEAST_PROBE_MS = 256, 20
_CONVERSATION_FIGURES = (
    "turns",
    "first_ttft_ms",
    "later_ttft_ms",
    "conversation_s",
    "conversation_wait_s",
)
_REUSE_FIGURES = ("cache_hit_pct", "best_hit_pct", "hits_from", "computed_tokens")


def add_reuse(row: Row, requests: pl.DataFrame, probe: CacheProbe | None) -> None:
    """Fill in the row's hit rates. `requests` holds all of the cell's requests, in any phase."""
    if not row.shared_tokens:
        return
    load = _measured_load(requests, is_steady=bool(row.steady))
    ok = load.filter(pl.col("error").is_null(), phase="measured").drop_nulls("prompt")
    if not (prompt_tokens := float(ok["prompt"].sum())):
        return
    mean_prompt_tokens = prompt_tokens / ok.height
    row.best_hit_pct = 100 * float(ok["reusable"].sum()) / prompt_tokens
    if row.later_ttft_ms is not None:
        row.open_conversations_max = _most_open_conversations(load)
    if ok["cached_tokens"].count() or (probe and probe.cached_tokens):
        # vLLM and SGLang may leave the count out of an answer for which it is 0.
        ok = ok.with_columns(pl.col("cached_tokens").fill_null(0))
        row.cached_tokens = float(ok["cached_tokens"].sum()) / ok.height
        row.hits_from, row.cache_hit_pct = "usage", 100 * row.cached_tokens / mean_prompt_tokens
        _add_pattern(row, ok, probe)
    elif row.counter_cached_tokens is not None:
        row.hits_from = "counters"
        row.cache_hit_pct = min(100 * row.counter_cached_tokens / mean_prompt_tokens, 100)
    elif probe and (bounds := _timed_hits_pct(load, probe)):
        row.hits_from = "timing"
        row.cache_hit_low_pct, row.cache_hit_high_pct = low, high = bounds
        if high - low <= _WIDEST_ESTIMATE_PCT:
            row.cache_hit_pct = (low + high) / 2
    if row.cache_hit_pct is not None:
        row.computed_tokens = max(mean_prompt_tokens * (1 - row.cache_hit_pct / 100), 1)


def traffic_figures(row: Row) -> dict[str, dict[str, Any]]:
    """Return the parts of `measure`'s result that only conversations and shared prefixes have."""
    figures = {}
    if row.turns:
        figures["conversations"] = {name: getattr(row, name) for name in _CONVERSATION_FIGURES}
    if row.best_hit_pct:
        figures["reuse"] = {name: getattr(row, name) for name in _REUSE_FIGURES}
    return figures


def _measured_load(requests: pl.DataFrame, *, is_steady: bool) -> pl.DataFrame:
    """Return the measured requests, with the uncounted ones that ran beside them.

    Times can be compared within one `clock`: each burst has its own, and a steady load has one.
    """
    c = pl.col
    is_in_a_measured_round = c("phase").eq("measured").any().over("round")
    prompt = pl.coalesce(whole_prompt_tokens(), "asked_input_tokens")
    return (
        requests.drop("itl_ms")
        .filter(is_in_a_measured_round, c("phase").is_in(["measured", "ramp"]))
        .with_columns(clock=pl.lit(0) if is_steady else c("round"), prompt=prompt)
        .with_columns(reusable=pl.min_horizontal("shared_tokens", "prompt"))
    )


def _most_open_conversations(load: pl.DataFrame) -> int:
    """Count a conversation as open from its first request to its last answer, pauses included."""
    c = pl.col
    spans = load.group_by("clock", "request").agg(c("start_s").min(), c("end_s").max())
    opened = spans.select("clock", time_s="start_s", change=1)
    closed = spans.select("clock", time_s="end_s", change=-1)
    changes = pl.concat([opened, closed]).sort("clock", "time_s", "change")
    return int(changes.select(c("change").cum_sum().max()).item())


def _add_pattern(row: Row, ok: pl.DataFrame, probe: CacheProbe | None) -> None:
    """Describe how the hits fall on single requests, which tells the causes of a miss apart."""
    c = pl.col
    cached, is_later = c("cached_tokens"), c("turn") > 1
    counts = {*ok["cached_tokens"].unique(), probe.cached_tokens if probe else 0}
    row.cache_block_tokens = _block_tokens(counts - {0})
    # First turns share only the start that every cache keeps, so later turns say more.
    telling = ok.filter(c("reusable") > 0, is_later | ~is_later.any())
    is_full_hit = cached >= _NEARLY_ALL * c("reusable")
    row.full_hits_pct = telling.select(100 * is_full_hit.mean()).item()
    new = ok.filter(~is_later, c("prompt") - c("reusable") > SMALLEST_BLOCK_TOKENS)
    # An engine always computes the last token of a prompt.
    row.new_prompts_cached_pct = new.select(100 * (cached >= c("prompt") - 1).mean()).item()


def _block_tokens(cached_counts: set[int]) -> int | None:
    """Return the size of the blocks in which the hits came, or None if they came in tokens."""
    size = math.gcd(*cached_counts)
    if len(cached_counts) < 3:
        # So few counts have a large divisor by chance. Most engines' blocks are a power of two.
        size = math.gcd(size, 1024) if size else 0
    return size if size >= SMALLEST_BLOCK_TOKENS else None


def _timed_hits_pct(load: pl.DataFrame, probe: CacheProbe) -> tuple[float, float] | None:
    """Return the lowest and the highest hit rate that fit the times to first token.

    The probe gives the time that a fresh prompt takes. A TTFT may also hold a wait for other
    requests, so the lowest rate takes all of the TTFT for prefill. The highest takes only the time
    since another request last began or ended its answer.
    """
    if not probe.is_faster_repeated:
        is_telling = probe.tokens >= _LEAST_PROBE_TOKENS and probe.fresh_ms >= _LEAST_PROBE_MS
        return (0, 0) if is_telling and probe.repeated_ms > _NEARLY_ALL * probe.fresh_ms else None
    c = pl.col
    # A request that failed has kept the server busy too, so its end counts as an event.
    load = load.with_columns(first_s=c("start_s") + c("ttft_ms") / 1000)
    events = pl.concat(load.select("clock", event_s=name) for name in ("first_s", "end_s"))
    timed = (
        load.filter(phase="measured")
        .drop_nulls(["first_s", "prompt"])
        # The microsecond keeps a request from finding its own first token.
        .with_columns(before_s=c("first_s") - 1e-6)
        .sort("before_s")
        .join_asof(
            events.drop_nulls().sort("event_s"),
            left_on="before_s",
            right_on="event_s",
            by="clock",
            check_sortedness=False,
        )
    )
    if timed.is_empty():
        return None
    least_prefill_ms = pl.min_horizontal("ttft_ms", 1000 * (c("first_s") - c("event_s")))
    low, high = timed.select(
        low=_hit_pct(c("ttft_ms"), probe), high=_hit_pct(least_prefill_ms, probe)
    ).row(0)
    return low, high


def _hit_pct(prefill_ms: pl.Expr, probe: CacheProbe) -> pl.Expr:
    """Return the share of the prompt tokens that the prefills had no time to compute."""
    c = pl.col
    # Work is counted in prefills of the probe's prompt.
    done = (prefill_ms - probe.repeated_ms) / (probe.fresh_ms - probe.repeated_ms)
    whole = (c("prompt") / probe.tokens) ** _PREFILL_GROWTH
    saved_tokens = probe.tokens * (whole - done).clip(0) ** (1 / _PREFILL_GROWTH)
    return 100 * pl.min_horizontal(saved_tokens, "reusable").sum() / c("prompt").sum()
