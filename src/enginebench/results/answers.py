"""answers.parquet: what one untimed start of a server said to each prompt."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from enginebench.results.record import Record

_FILE = "answers.parquet"
SCHEMA: dict[str, Any] = {
    "number": pl.Int64,
    "kind": pl.String,
    "prompt": pl.String,
    "expected": pl.List(pl.String),
    "text": pl.String,
    "reasoning": pl.String,
    "finish_reason": pl.String,
    "input_tokens": pl.Int64,
    "output_tokens": pl.Int64,
    "error": pl.String,
    "tokens": pl.List(pl.Binary),
    "top_tokens": pl.List(pl.List(pl.Binary)),
    "top_logprobs": pl.List(pl.List(pl.Float32)),
    "unmarked": pl.String,  # why the file's answer to this prompt could not be used
}
_LOGPROBS = ("tokens", "top_tokens", "top_logprobs")
# A token's twenty candidates take kilobytes as Python objects, so few are held at a time.
_BATCH_TOKENS = 10_000


class AnswerRows:
    """Gathers the rows of answers.parquet, and keeps all but the latest few compressed."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []
        self._latest: list[dict[str, Any]] = []
        self._tokens = 0
        self._batch_rows = 1

    def append(self, row: dict[str, Any]) -> None:
        self._latest.append(row)
        self._tokens += len(row["tokens"])
        if self._tokens >= _BATCH_TOKENS:
            self._pack()

    def _pack(self) -> None:
        pl.DataFrame(self._latest, SCHEMA).write_parquet(packed := BytesIO())
        self._packed.append(packed.getvalue())
        self._batch_rows = max(self._batch_rows, len(self._latest))
        self._latest, self._tokens = [], 0

    def write(self, folder: Path) -> None:
        self._pack()
        pl.scan_parquet(self._packed).sink_parquet(folder / _FILE, row_group_size=self._batch_rows)


@dataclass(frozen=True)
class StoredAnswers:
    variant: str
    start: int
    """A baseline is started twice."""
    folder: Path
    record: Record

    def _scan(self) -> pl.LazyFrame:
        """Scan the answers, with nulls in any column that the release which stored them lacked."""
        stored = pl.scan_parquet(self.folder / _FILE, glob=False)
        present = stored.collect_schema()
        absent = {name: pl.lit(None, kind) for name, kind in SCHEMA.items() if name not in present}
        return stored.with_columns(**absent).select(*SCHEMA)

    @property
    def table(self) -> pl.DataFrame:
        return self._scan().collect()

    @cached_property
    def texts(self) -> pl.DataFrame:
        """The answers without their log-probabilities, which are nearly all of the file."""
        return self._scan().drop(_LOGPROBS).collect()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield each whole row, in the order of the prompts, reading a few at a time."""
        longest = self.texts.select(pl.col("output_tokens").max()).item() or 100
        size = max(_BATCH_TOKENS // longest, 1)
        for start in range(0, self.texts.height, size):
            yield from self._scan().slice(start, size).collect().iter_rows(named=True)


def without_logprobs(row: dict[str, Any]) -> dict[str, Any]:
    return row | dict.fromkeys(_LOGPROBS, ())
