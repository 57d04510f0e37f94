"""Splits a request's mean time into queue, prefill and decode, from what is already stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from enginebench.analyse.causes.report import Part
from enginebench.analyse.cells import uncached_tokens
from enginebench.analyse.row import Row, mean_of
from enginebench.results.record import Observed


@dataclass(frozen=True)
class Timing:
    """One variant's mean request at one load."""

    queue_ms: float
    prefill_ms: float
    decode_ms: float
    decoded_tokens: float
    """The tokens that follow the first one."""

    @property
    def parts_ms(self) -> dict[Part, float]:
        return {"queue": self.queue_ms, "prefill": self.prefill_ms, "decode": self.decode_ms}

    @property
    def whole_ms(self) -> float:
        return self.queue_ms + self.prefill_ms + self.decode_ms

    @property
    def token_ms(self) -> float:
        return self.decode_ms / self.decoded_tokens if self.decoded_tokens else 0


def timing_of(rows: list[Row], alone_ms: float) -> Timing | None:
    """Return the runs' mean request, or None where they do not say how long an answer takes.

    `alone_ms` is the time to first token with the server to itself.
    """
    ttft_ms, tpot_ms, e2e_ms = (mean_of(rows, name) for name in ("ttft_ms", "tpot_ms", "e2e_ms"))
    if ttft_ms is None:
        return None
    decode_ms = None if e2e_ms is None else e2e_ms - ttft_ms
    if tokens := mean_of(rows, "output_tokens"):
        # Hidden reasoning is made before the first text, so its time is not in the decode.
        decoded = max(tokens - 1 - (mean_of(rows, "thinking_tokens") or 0), 0)
    elif decode_ms and tpot_ms:
        decoded = decode_ms / tpot_ms
    else:
        return None
    if decode_ms is None and tpot_ms:
        decode_ms = tpot_ms * decoded
    if decode_ms is None or decode_ms < 0:
        return None
    # Noise can make a lone request look slower than a loaded one, but no wait is negative.
    prefill_ms = min(alone_ms, ttft_ms)
    return Timing(ttft_ms - prefill_ms, prefill_ms, decode_ms, decoded)


def gap_parts_ms(baseline: Timing, candidate: Timing) -> dict[Part, float]:
    """Return the candidate's extra time in each part. The parts add up to the whole gap."""
    extra_tokens = candidate.decoded_tokens - baseline.decoded_tokens
    length_ms = extra_tokens * (baseline.token_ms + candidate.token_ms) / 2
    return {
        "queue": candidate.queue_ms - baseline.queue_ms,
        "prefill": candidate.prefill_ms - baseline.prefill_ms,
        # This equals the difference in time per token, times the mean number of tokens.
        "decode": candidate.decode_ms - baseline.decode_ms - length_ms,
        "length": length_ms,
    }


def probed_prefill_ms(rows: list[Row], records: Sequence[Observed]) -> float | None:
    """Estimate the prefill from the cache probe's fresh prompts, scaled to these prompts."""
    lengths = [
        row.computed_tokens or uncached_tokens(row, row.input_tokens)
        for row in rows
        if row.input_tokens
    ]
    probes = [probe for record in records if (probe := record.cache_probe) and probe.tokens]
    if not (lengths and probes):
        return None
    return fmean(lengths) * fmean(probe.fresh_ms / probe.tokens for probe in probes)
