"""The highest token rate at which a client's figures are still within 1% of the truth."""

from collections.abc import Callable

from benchmarks.trial import Trial

Attempt = Callable[[tuple[int, int, int], float, float], Trial | None]

LOWEST_RATE = 2_500
_STREAMS, _REQUESTS, _FIRST_MS, _STREAM_S = 128, 512, 500, 1.5
_DOUBLINGS, _BISECTIONS, _TRIES = 12, 3, 2


def highest_accurate_rate(attempt: Attempt) -> float | None:
    """Doubles the rate until it is not held, then narrows the last step down."""
    held = None
    for doubling in range(_DOUBLINGS + 1):
        failed = LOWEST_RATE * 2.0**doubling
        if not _holds(attempt, failed):
            break
        held = failed
    if held is None or held == failed:
        return held
    for _ in range(_BISECTIONS):
        rate = (held * failed) ** 0.5
        held, failed = (rate, failed) if _holds(attempt, rate) else (held, rate)
    return held


def _holds(attempt: Attempt, rate: float) -> bool:
    load = (_STREAMS, _REQUESTS, round(_STREAM_S * rate / _STREAMS))
    trials = (attempt(load, _FIRST_MS, 1000 * _STREAMS / rate) for _ in range(_TRIES))
    return any(
        trial
        and max(trial.tpot_error_pct, 100 * trial.ttft_error_ms / trial.ttft_ms) < 1
        # A client that reads too slowly holds the server back.
        and trial.tokens_per_s > 0.99 * rate
        for trial in trials
    )
