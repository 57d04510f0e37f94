"""Are the times of the chunks the times of the tokens?"""

from collections.abc import Iterator

from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.delivery import STEP_TOKENS
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.metrics import METRICS
from enginebench.analyse.notes import thinking_note
from enginebench.analyse.row import Row, mean_of, values
from enginebench.client.tokens import BUNDLED

_TTFT = frozenset({"ttft_ms", "ttft_p99_ms"})
_BOTH = _TTFT | {"tpot_ms", "tpot_p99_ms"}
_AGAINST_TARGETS = frozenset({"goodput_per_s", "max_load"})
_MOST_HELD_PCT = 25
_BUFFERS = (
    "so the time to first token and the time per output token get no verdict. A proxy may buffer "
    "the stream, or the server may hold text back for a tool-call parser or a stream interval. "
    "Measure the server directly, with those off."
)


def stream(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        is_speculative = variant in evidence.limits and evidence.limits[variant].is_speculative
        found = [
            Finding("warn", words, variant, cell, withholds=metrics | _AGAINST_TARGETS)
            for cell, rows in cells.items()
            for words, metrics in (*_held_back(rows, is_speculative), *_without_text(rows))
        ]
        yield from found
        sizes = values([row for rows in cells.values() for row in rows], "tokens_per_arrival")
        if not (found or sizes):
            yield Finding("skipped", "not checked: the chunks' times are not known.", variant)
        elif not found:
            pace = (
                "token by token" if max(sizes) < BUNDLED else f"in steps of {max(sizes):.1f} tokens"
            )
            yield Finding("pass", f"text arrived {pace}.", variant)


def _held_back(rows: list[Row], is_speculative: bool) -> Iterator[tuple[str, frozenset[str]]]:
    whole_pct, late_pct, size = (
        mean_of(rows, column) or 0
        for column in ("unstreamed_pct", "held_start_pct", "tokens_per_arrival")
    )
    if whole_pct > _MOST_HELD_PCT:
        yield f"{whole_pct:.0f}% of the answers arrived all at once, {_BUFFERS}", _BOTH
    elif size > STEP_TOKENS and not is_speculative:
        yield f"text arrived in bursts of {size:.0f} tokens, {_BUFFERS}", _BOTH
    elif late_pct > _MOST_HELD_PCT:
        yield f"{late_pct:.0f}% of the answers began with a burst of tokens, {_BUFFERS}", _BOTH
    elif (per_chunk := mean_of(rows, "tokens_per_chunk")) and per_chunk < 1 / BUNDLED:
        words = (
            f"the stream has {1 / per_chunk:.1f} chunks for each token, so something cuts the text "
            "up and paces it. The time to first token and the time per output token get no "
            "verdict. Measure the server directly."
        )
        yield words, _BOTH


def _without_text(rows: list[Row]) -> Iterator[tuple[str, frozenset[str]]]:
    if not (note := thinking_note(rows)):
        return
    tokens, tpot_ms, ttft_ms = (
        mean_of(rows, column) or 0 for column in ("thinking_tokens", "tpot_ms", "ttft_ms")
    )
    if tokens * tpot_ms > 2 * ttft_ms:
        words = (
            f"the server counts {tokens:,.0f} tokens per answer that it neither sent nor had the "
            "time to make, so nothing is judged. Its usage is wrong, or the tokenizer is another's."
        )
        yield words, frozenset(METRICS)
    else:
        fix = "Have the reasoning streamed, or turn it off."
        yield f"{note} The time to first token gets no verdict. {fix}", _TTFT
