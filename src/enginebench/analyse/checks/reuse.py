"""Did the prefix cache serve what this traffic lets it serve? If it did not, why not?"""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.checks.finding import Finding, Status
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.row import Row, mean_of, values
from enginebench.engines import engine_of
from enginebench.engines.gguf_engine import GgufEngine
from enginebench.engines.ollama import Ollama
from enginebench.workloads.text import LEAD_TOKENS

_SOURCES = {
    "usage": "by the server's own count",
    "counters": "by the engine's counters",
    "timing": "by an estimate from the times to first token",
}
_MOST_MISSED_PCT = 15
"""Of the prompt tokens. Where traffic shares little, half of the best possible is the limit."""
_LEAST_MISSED_PCT = 2
_TIMING_ERROR_PCT = 10
_FULL_KV_PCT = 90
_SOME_FULL_HITS_PCT = 10
_OFF = "The prefix cache is off. Set `prefix_cache: true`, unless you mean to measure without it."
_MORE_ROOM = "Give the cache more memory (kv_cache_tokens), or lower the load."


def reuse(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        for cell, rows in cells.items():
            if any(values(rows, "shared_tokens")) and cell.workload not in evidence.repeating:
                yield Finding(*_judge(evidence, variant, rows), variant, cell)


def _judge(evidence: Evidence, variant: str, rows: list[Row]) -> tuple[Status, str]:
    if not (best_pct := mean_of(rows, "best_hit_pct")):
        return "skipped", "not checked: the lengths of the prompts are not known."
    allows = f"this traffic allows {best_pct:.0f}%"
    if not (known := [row for row in rows if row.hits_from]):
        if _setting(evidence, variant, "prefix_cache") is False:
            return "warn", f"no prompt tokens can come from a cache, though {allows}. {_OFF}"
        return "skipped", (
            "not checked: the server reports no cached tokens, and its times to first token do "
            f"not show them. Of the prompt tokens, {allows} to come from a cache."
        )
    source = known[-1].hits_from or "usage"
    known = [row for row in known if row.hits_from == source]
    low_pct, high_pct = (
        mean_of(known, f"cache_hit_{end}_pct" if source == "timing" else "cache_hit_pct") or 0
        for end in ("low", "high")
    )
    seen = " to ".join(dict.fromkeys(f"{share:.0f}%" for share in (low_pct, high_pct)))
    fact = f"the cache served {seen} of the prompt tokens, {_SOURCES[source]}, and {allows}."
    prompt_tokens = mean_of(rows, "input_tokens") or mean_of(rows, "shared_tokens") or 1
    tolerance_pct = max(
        min(_MOST_MISSED_PCT, best_pct / 2), _LEAST_MISSED_PCT, 100 * LEAD_TOKENS / prompt_tokens
    )
    if best_pct - low_pct <= tolerance_pct:
        return "pass", fact
    # An estimate of exactly 0 comes from a probe that found no cache, and needs no allowance.
    error_pct = _TIMING_ERROR_PCT if source == "timing" and high_pct else 0
    if best_pct - high_pct <= tolerance_pct + error_pct:
        return "skipped", (
            f"not checked: {fact} That estimate is too rough to judge. It is closest with one "
            "user, whose requests never wait for others."
        )
    missed_tokens = (best_pct - high_pct) / 100 * prompt_tokens
    is_unused = high_pct < best_pct / 4
    cause = _unused(evidence, variant) if is_unused else None
    return "warn", f"{fact} {cause or _underused(evidence, variant, rows, missed_tokens)}"


def _setting(evidence: Evidence, variant: str, key: str) -> Any:
    """Return the server's own word on a setting, or else the study's."""
    records = evidence.good_records(variant)
    return (records[-1].expected | records[-1].read_back).get(key) if records else None


def _unused(evidence: Evidence, variant: str) -> str | None:
    """Explain a cache that does not even serve a repeated prompt. Return None if it serves one."""
    is_on = _setting(evidence, variant, "prefix_cache")
    probes = [probe for record in evidence.good_records(variant) if (probe := record.cache_probe)]
    if any(probe.shows_a_cache for probe in probes):
        return None
    if is_on is False:
        return _OFF
    if not probes:
        return None
    if is_on:
        return (
            "The cache is on, yet it did not serve a repeated prompt either. Likely the chat "
            "template rewrites the start of each prompt, such as with the time, or the prompts "
            "are shorter than one block of the cache."
        )
    return (
        "It did not serve a repeated prompt either, so the prefix cache is likely off. If it is "
        "on, see whether a template or a gateway rewrites the start of each prompt."
    )


def _underused(evidence: Evidence, variant: str, rows: list[Row], missed_tokens: float) -> str:
    """Name the likeliest reason why a cache that works missed so many tokens of each prompt."""
    block_tokens = min(values(rows, "cache_block_tokens"), default=0)
    if missed_tokens < block_tokens:
        return (
            f"The likely cause is that the cache serves only whole blocks of {block_tokens:,} "
            "tokens, which is coarse for these prompts. Set a smaller block size if the engine "
            "has one."
        )
    conversations = max(values(rows, "open_conversations_max"), default=1)
    slots = _setting(evidence, variant, "max_batch_size")
    engine = evidence.study and engine_of(evidence.study.variants[variant])
    if isinstance(engine, GgufEngine) and slots and conversations > slots:
        return (
            f"The likely cause is too few slots: {conversations:,} conversations were open at "
            f"once, and the server has {slots:,}, each of which holds one conversation. Raise "
            "max_batch_size."
        )
    if isinstance(engine, Ollama) and conversations > 1:
        return (
            "Likely the conversations overwrite each other's slots, because Ollama may pick a slot "
            'by the system prompt that they share. Set `env: {OLLAMA_MULTIUSER_CACHE: "1"}`.'
        )
    room_tokens = _setting(evidence, variant, "kv_cache_tokens")
    needed_tokens = conversations * (mean_of(rows, "input_tokens") or 0)
    if room_tokens and needed_tokens > room_tokens:
        return (
            f"The cache is likely too small: {conversations:,} open conversations hold about "
            f"{needed_tokens:,.0f} tokens, and it has room for {room_tokens:,}. {_MORE_ROOM}"
        )
    is_full = max(values(rows, "kv_use_max_pct"), default=0) >= _FULL_KV_PCT
    if is_full or any(values(rows, "preemptions")):
        return f"The cache is likely too small, since the engine ran out of KV cache. {_MORE_ROOM}"
    if (full_pct := mean_of(rows, "full_hits_pct") or 0) >= _SOME_FULL_HITS_PCT:
        return (
            f"{full_pct:.0f}% of the requests got all that they could, and the others did not. So "
            "the cache is likely too small to keep every prefix, or a load balancer sends a "
            f"conversation to several servers. {_MORE_ROOM}"
        )
    if conversations > 1 and not room_tokens:
        return (
            f"The cache is likely too small for {conversations:,} open conversations, or has too "
            "few slots. If one user alone gets no more hits, the chat template rewrites the prompt."
        )
    return (
        "Likely the chat template rewrites the start of the prompt or the earlier turns, such as "
        "by adding the time, moving the tools or dropping reasoning. Some engines also cannot "
        "reuse a part of a prompt in a model with sliding-window or recurrent layers."
    )
