"""answers.parquet: what one untimed start of a server said to each prompt."""

from dataclasses import dataclass
from functools import cached_property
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


def write_answers(folder: Path, rows: list[dict[str, Any]]) -> None:
    pl.DataFrame(rows, SCHEMA).write_parquet(folder / _FILE)


@dataclass(frozen=True)
class StoredAnswers:
    variant: str
    start: int
    """A baseline is started twice."""
    folder: Path
    record: Record

    @cached_property
    def table(self) -> pl.DataFrame:
        """The answers, with nulls in any column that the release which stored them lacked."""
        stored = pl.read_parquet(self.folder / _FILE, glob=False)
        return pl.concat([pl.DataFrame(schema=SCHEMA), stored], how="diagonal")
