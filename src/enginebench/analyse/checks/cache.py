"""Did a prefix cache serve measured requests? Three kinds of evidence, as each can be absent."""

import math
from collections.abc import Iterator

from enginebench.analyse.checks.finding import Finding, Status
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.row import Row, mean_of, values
from enginebench.results.record import HIT_SPEED_UP, CacheProbe
from enginebench.workloads.text import LEAD_TOKENS

_FIX = "Set `prefix_cache: false`, or send unique prompts; use shared_prefix_tokens if you mean it."
_REPLAYED = (
    "answers came from a response cache, as their headers say, and the engine never made them. "
    "Turn the gateway's cache off, or measure the server directly."
)
_SAME_ID = (
    "answers had both the id and the text of an earlier answer, so a response cache replayed them "
    "and the engine never made them. Turn the gateway's cache off, or measure the server directly."
)
_ON = "one prompt was sent again and again to a server whose prefix cache is on."
_MOST_NEW_PROMPTS_CACHED_PCT = 5
_MOST_EXCESS_HITS_PCT = 10


def cache(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        records = evidence.good_records(variant)
        probes = [probe for record in records if (probe := record.cache_probe)]
        hits = [probe for probe in probes if probe.is_faster_repeated]
        # A short prompt on a fast machine saves too little for the probe to see.
        admitted = _ON if any(record.read_back.get("prefix_cache") for record in records) else None
        probe = hits[-1] if 2 * len(hits) > len(probes) else None
        served = [
            Finding("fail", f"{words} {_FIX}", variant, cell)
            for cell, rows in cells.items()
            for is_repeating in [cell.workload in evidence.repeating]
            if (words := _served(rows, probe, is_repeating) or (is_repeating and admitted))
        ]
        served += [
            Finding("fail", f"{count:,} {_REPLAYED}", variant, cell)
            for cell, rows in cells.items()
            if (count := sum(values(rows, "requests_replayed")))
        ]
        served += [
            Finding("fail", f"{found.replayed_answers:,} {_SAME_ID}", variant, cell)
            for cell in cells
            if (found := evidence.repeats.get((variant, cell))) and found.replayed_answers
        ]
        served += [
            Finding(*excess, variant, cell)
            for cell, rows in cells.items()
            if cell.workload not in evidence.repeating and (excess := _beyond_the_shared(rows))
        ]
        rows = [row for group in cells.values() for row in group]
        sources = {
            "reported cached tokens": values(rows, "cached_tokens"),
            "the engine's counters": values(rows, "counter_cached_tokens"),
            "a timing probe": probes,
        }
        basis = " and ".join(name for name, seen in sources.items() if seen)
        is_on = probe or any(2 * p.cached_tokens > p.tokens for p in probes)
        if served:
            yield from served
        elif not basis:
            yield Finding("skipped", "not checked: no cache counts and no timing probe.", variant)
        elif is_on and any(r.expected.get("prefix_cache") is False for r in records):
            words = "a repeated prompt was served from a cache that is meant to be off."
            if not any(row.shared_tokens for row in rows):
                words += " No measured request was."
            yield Finding("warn", f"{words} Check `args`.", variant)
        elif any(row.shared_tokens for row in rows):
            words = f"no cache served more than the traffic shares on purpose, by {basis}."
            yield Finding("pass", words, variant)
        else:
            state = "the prefix cache is on, but it served no" if is_on else "no cache served a"
            yield Finding("pass", f"{state} measured request, by {basis}.", variant)


def _beyond_the_shared(rows: list[Row]) -> tuple[Status, str] | None:
    """Return the evidence that a cache served more than the prefixes that the traffic shares."""
    advice = (
        "The server has seen these requests before, or something in front of it sends them twice. "
        "Restart the server, and measure it directly."
    )
    whole_pct = max(values(rows, "new_prompts_cached_pct"), default=0)
    if whole_pct > _MOST_NEW_PROMPTS_CACHED_PCT:
        words = f"the cache served {whole_pct:.0f}% of the new prompts whole, and not only the part"
        return "fail", f"{words} that they share. {advice}"
    seen_pct, best_pct = mean_of(rows, "cache_hit_pct"), mean_of(rows, "best_hit_pct")
    if seen_pct is None or best_pct is None:
        return None
    # The best possible is partly an estimate, so the cache must have served half of the rest too.
    template_pct = (
        100 * (mean_of(rows, "template_tokens") or 0) / (mean_of(rows, "input_tokens") or math.inf)
    )
    if seen_pct - best_pct - template_pct > max(_MOST_EXCESS_HITS_PCT, (100 - best_pct) / 2):
        words = f"the cache served {seen_pct:.0f}% of the prompt tokens"
        return "warn", f"{words}, though this traffic shares only {best_pct:.0f}%. {advice}"
    return None


def _served(rows: list[Row], probe: CacheProbe | None, is_repeating: bool) -> str | None:
    """The evidence that a cache served this cell when it was not meant to."""
    for row in rows:
        if row.shared_tokens and not is_repeating:
            continue
        # The template is common to all prompts, and an opening word or two match by chance.
        allowed = max(row.template_tokens or 0, 0) + LEAD_TOKENS / 2
        of_prompt = f" of {row.input_tokens:,.0f}" if row.input_tokens else ""
        for source, tokens in (
            ("the server reports", row.cached_tokens),
            ("the engine's counters show", row.counter_cached_tokens),
        ):
            if tokens and tokens > allowed:
                amount = f"{tokens:,.0f}{of_prompt} prompt tokens per request"
                return f"{source} that the prefix cache served {amount}."
        if probe and row.ttft_ms and row.input_tokens:
            fresh_ms = probe.fresh_ms * min(row.input_tokens / probe.tokens, 1) ** 1.5
            if is_repeating or fresh_ms > HIT_SPEED_UP * row.ttft_ms:
                return (
                    f"the prefix cache served it: the first token took {row.ttft_ms:,.0f} ms, "
                    f"while a fresh prompt takes {probe.fresh_ms:,.0f} ms and a repeated one "
                    f"{probe.repeated_ms:,.0f} ms."
                )
    return None
