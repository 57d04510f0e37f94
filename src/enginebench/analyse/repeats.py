"""Counts the measured requests that repeat what the same server read or wrote earlier."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import add

import polars as pl

from enginebench.analyse.row import CellId
from enginebench.results.folder import ResultsFolder, StoredRun

_SHORT_ANSWER_TOKENS = 8
"""Real answers of this length, such as "Yes.", are often equal."""
_LEAST_SHARERS_OF_A_WEAK_ID = 3
_COLUMNS = (
    "cell",
    "phase",
    "prompt_hash",
    "text_hash",
    "id_hash",
    "has_random_id",
    "is_looping",
    "output_tokens",
    "hidden_tokens",
    "thinking_tokens",
)


@dataclass(frozen=True)
class Repeats:
    """Numbers of measured requests that succeeded, in one cell."""

    requests: int = 0
    unrecorded: int = 0
    """Stored by a release that kept no hashes, so nothing is known of their repeats."""
    own_prompts: int = 0
    """Taken from the user's file of prompts."""
    repeated_prompts: int = 0
    repeated_answers: int = 0
    looping_answers: int = 0
    replayed_answers: int = 0
    """With both the text and the id of an earlier answer."""

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(*map(add, astuple(self), astuple(other)))


def repeats_in_study(stored: ResultsFolder) -> dict[tuple[str, CellId], Repeats]:
    """Return the repeats of each variant and cell, summed over the runs."""
    servers: dict[object, list[StoredRun]] = {}
    for run in stored.runs:
        variant = stored.study.variants[run.variant]
        if run.cells:
            # A server at a `url` outlives a run, and may serve several variants.
            server = (variant.url, variant.model) if variant.url else run.folder
            servers.setdefault(server, []).append(run)
    totals: dict[tuple[str, CellId], Repeats] = {}
    for runs in servers.values():
        # The engines that we configure to speculate keep no drafts from one cell for the next.
        forgets = stored.study.variants[runs[0].variant].settings.speculation is not None
        counts = count_repeats([run.tables.requests for run in runs], within_cells=forgets)
        for number, run in enumerate(runs):
            for key, cell in zip(run.cell_keys, run.cells, strict=True):
                place = run.variant, CellId(cell.name, cell.concurrency, cell.rate)
                totals[place] = totals.get(place, Repeats()) + counts.get((number, key), Repeats())
    return totals


def count_repeats(
    runs: Sequence[pl.DataFrame], *, within_cells: bool = False
) -> dict[tuple[int, str], Repeats]:
    """Return the repeats by the run's position and the cell's key.

    `runs` holds the whole requests table of each run on one server, oldest first. A request that
    was not measured, such as a warm-up, is not counted, but a later request can repeat it.
    """
    c = pl.col
    answered = pl.concat(
        requests.lazy().filter(c("error").is_null()).select(*_COLUMNS, run=pl.lit(number))
        for number, requests in enumerate(runs)
    )

    def is_repeat(column: str) -> pl.Expr:
        is_first = c(column).is_first_distinct()
        return c(column).is_not_null() & ~(is_first.over("cell") if within_cells else is_first)

    # A model that is held past its end often repeats a special token, which has no text.
    silent_tail = c("hidden_tokens") - c("thinking_tokens")
    marked = answered.select(
        "run",
        "cell",
        "phase",
        requests=pl.lit(value=True),
        unrecorded=c("is_looping").is_null(),
        own_prompts=c("prompt_hash").is_not_null(),
        repeated_prompts=is_repeat("prompt_hash"),
        repeated_answers=is_repeat("text_hash") & (c("output_tokens") > _SHORT_ANSWER_TOKENS),
        looping_answers=c("is_looping") | (4 * silent_tail > c("output_tokens")),
        replayed_answers=_is_replayed(),
    )
    sums = marked.filter(phase="measured").drop("phase").group_by("run", "cell").agg(pl.all().sum())
    return {(run, key): Repeats(*counts) for run, key, *counts in sums.collect().rows()}


def _is_replayed() -> pl.Expr:
    """Equal text proves nothing, since a tiny model may answer every prompt alike."""
    c = pl.col
    # Some servers give one fixed id to all answers, whatever their text.
    names_one_text = c("text_hash").n_unique().over("id_hash") == 1
    sharers = pl.len().over("cell", "id_hash")
    is_on_most = (sharers >= _LEAST_SHARERS_OF_A_WEAK_ID) & (2 * sharers > pl.len().over("cell"))
    is_again = c("id_hash").is_not_null() & ~c("id_hash").is_first_distinct()
    return is_again & names_one_text & (c("has_random_id") | is_on_most)
