"""Unbroken loads: how long to hold one, and what the server did within the counted window."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from enginebench.client.window import Window
from enginebench.study.workload import Cell

RAMP = "ramp"
"""The phase of the requests that are sent before and after a window, and are not counted."""


def users_ramp(users: int) -> int:
    """Return how many requests have been sent by the time that `users` answers have ended."""
    return 2 * users - 1


def steady_window(cell: Cell, warmup_rounds: int, rounds: int) -> Window:
    """Return the window of a steady cell, whose warm-up and rounds are parts of one load."""
    ramp = users_ramp(cell.concurrency or 1)
    if seconds := cell.workload.duration_s:
        return Window(ramp, 0, warmup_rounds * seconds, rounds * seconds)
    return Window(ramp + warmup_rounds * cell.round_requests, rounds * cell.round_requests)


@dataclass(frozen=True)
class Held:
    """What came of one unbroken load."""

    requests: pl.DataFrame
    """All that were sent. Those outside the window have the phase `ramp`."""
    rounds: list[dict[str, Any]]
    """The window's parts. `started` counts from the start of the load."""

    @property
    def counted(self) -> pl.DataFrame:
        return self.requests.drop("itl_ms").filter(pl.col("phase") != RAMP)

    def per_s(self, column: str) -> float:
        seconds = sum(part["window_s"] for part in self.rounds)
        return sum(part[column] or 0 for part in self.rounds) / seconds if seconds > 0 else 0


def cut_into_rounds(requests: pl.DataFrame, counted: Collection[int], numbers: range) -> Held:
    """Divide the counted requests evenly among the rounds with these numbers.

    A round lasts from its first request until the next round's first. The last round lasts until
    the last counted request has ended.
    """
    c = pl.col
    parts = [part for part in np.array_split(sorted(counted), len(numbers)) if len(part)]
    round_of = {int(n): number for number, part in zip(numbers, parts, strict=False) for n in part}
    is_counted = c("request").is_in(list(round_of))
    requests = requests.with_columns(
        round=c("request").replace_strict(round_of, default=c("round"), return_dtype=pl.Int32),
        phase=pl.when(is_counted).then(c("phase")).otherwise(pl.lit(RAMP)),
    )
    inside = requests.select("request", "round", "start_s", "end_s").filter(is_counted)
    starts = inside.group_by("round").agg(c("start_s").min()).sort("round")["start_s"].cum_max()
    edges = [*starts, inside.select(c("end_s").max()).item()]
    arrived = np.diff([_arrived_by(requests, edge) for edge in edges], axis=0)
    is_known = requests.select(c("output_tokens").filter(c("error").is_null()).null_count() == 0)
    rounds = [
        {
            "round": number,
            "started": start,
            "window_s": end - start,
            "window_requests": float(answers),
            "window_tokens": float(tokens) if is_known.item() else None,
        }
        for number, start, end, (answers, tokens) in zip(
            numbers, edges, edges[1:], arrived, strict=False
        )
    ]
    return Held(requests, rounds)


def _arrived_by(requests: pl.DataFrame, moment_s: float) -> tuple[float, float]:
    """Return how many answers and tokens had arrived. An answer under way counts in part."""
    c = pl.col
    is_ok, tokens = c("error").is_null(), c("output_tokens").fill_null(0)
    is_whole = is_ok & (c("end_s") <= moment_s)
    answers, total = requests.select(
        answers=is_whole.sum(), total=tokens.filter(is_whole).sum()
    ).row(0)
    first_s = c("start_s") + c("ttft_ms") / 1000
    under_way = requests.select(tokens, "itl_ms", "error", "end_s", first_s=first_s).filter(
        is_ok, c("first_s") <= moment_s, c("end_s") > moment_s
    )
    for count, gaps_ms, began_s in zip(
        under_way["output_tokens"], under_way["itl_ms"], under_way["first_s"], strict=True
    ):
        arrivals_s = began_s + np.cumsum(gaps_ms.to_numpy(), dtype=float) / 1000
        share = (1 + np.count_nonzero(arrivals_s <= moment_s)) / (1 + len(gaps_ms))
        answers, total = answers + share, total + share * count
    return answers, total
