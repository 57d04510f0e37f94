"""The raw tables of a measurement, as they are stored in Parquet."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
import polars as pl

from enginebench.client.request import Outcome

_TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}
_OUTCOME = {
    name: pl.List(pl.Float32) if hint is array else _TYPES[(*get_args(hint), hint)[0]]
    for name, hint in get_type_hints(Outcome).items()
}
COUNTERS = ("cache_hit_tokens", "preemptions", "drafted_tokens", "accepted_tokens", "verifications")
"""Of an engine's /metrics: how far each rose in a round."""
SCHEMAS: dict[str, dict[str, Any]] = {
    "requests": {
        "cell": pl.String,
        "round": pl.Int32,
        "phase": pl.String,
        **_OUTCOME | {"request": pl.Int32, "turn": pl.Int32},
    },
    "rounds": {
        "cell": pl.String,
        "round": pl.Int32,
        "phase": pl.String,
        "load": pl.Float64,
        "met_targets": pl.Boolean,
        "started": pl.Float64,
        "window_s": pl.Float64,
        "window_requests": pl.Float64,
        "window_tokens": pl.Float64,
        "saturated_per_s": pl.Float64,
        "template_tokens": pl.Int64,
        "client_cpu_s": pl.Float64,
        "client_cpu_share": pl.Float64,
        "client_lag_ms": pl.Float64,
        **dict.fromkeys(COUNTERS, pl.Float64),
    },
    "telemetry": {
        "time": pl.Float64,
        "phase": pl.String,
        "cell": pl.String,
        "round": pl.Int32,
        "device": pl.String,
        "clock_mhz": pl.Float64,
        "memory_clock_mhz": pl.Float64,
        "temperature_c": pl.Float64,
        "power_w": pl.Float64,
        "energy_j": pl.Float64,
        "memory_used_mib": pl.Float64,
        "load_pct": pl.Float64,
        "throttle_reasons": pl.Int64,
        "queued": pl.Float64,
        "running": pl.Float64,
        "kv_use": pl.Float64,
    },
}
_ROWS_AT_ONCE, _GAPS_AT_ONCE = 1024, 1 << 17
_SCALARS = [field.name for field in fields(Outcome) if field.name != "itl_ms"]


def raw_table(name: str, rows: Sequence[dict[str, Any]] = ()) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=SCHEMAS[name])


def requests_table(outcomes: Iterable[Outcome], **labels: Any) -> pl.DataFrame:
    """Built part by part, so that the timings are never in memory twice."""
    parts = [raw_table("requests")]
    batch: list[Outcome] = []
    gaps = 0
    for outcome in outcomes:
        batch.append(outcome)
        gaps += len(outcome.itl_ms)
        if len(batch) == _ROWS_AT_ONCE or gaps > _GAPS_AT_ONCE:
            parts.append(_part(batch, labels))
            batch, gaps = [], 0
    return pl.concat([*parts, _part(batch, labels)] if batch else parts, rechunk=False)


def _part(outcomes: list[Outcome], labels: dict[str, Any]) -> pl.DataFrame:
    gaps = [outcome.itl_ms for outcome in outcomes]
    counts = np.array([len(each) for each in gaps])
    flat = pl.lit(pl.Series(np.frombuffer(b"".join(gaps), np.float32))).implode()
    lists = flat.list.slice(pl.lit(counts.cumsum() - counts), pl.lit(counts))
    columns = {name: [label] * len(outcomes) for name, label in labels.items()}
    columns |= {name: list(map(attrgetter(name), outcomes)) for name in _SCALARS}
    return pl.DataFrame(columns | {"itl_ms": pl.select(lists).to_series()}, SCHEMAS["requests"])


@dataclass(frozen=True)
class RawTables:
    requests: pl.DataFrame
    rounds: pl.DataFrame
    telemetry: pl.DataFrame

    def write(self, folder: Path) -> None:
        # The writer copies a row group at a time.
        gaps = self.requests.select(pl.col("itl_ms").list.len().mean()).item() or 0
        group_rows = {"requests": math.ceil(_GAPS_AT_ONCE / (gaps + len(_SCALARS)))}
        for name in SCHEMAS:
            path = folder / f"{name}.parquet"
            with path.open("wb") as file:
                try:
                    getattr(self, name).write_parquet(file, row_group_size=group_rows.get(name))
                except pl.exceptions.PolarsError:
                    # polars words a full disk as a broken file. Writing more raises the true error.
                    file.write(bytes(1 << 20))
                    raise

    @classmethod
    def read(cls, folder: Path) -> "RawTables":
        return cls(*(_read(folder, name) for name in SCHEMAS))


def _read(folder: Path, name: str) -> pl.DataFrame:
    """Columns that an earlier release did not write are null."""
    stored = pl.read_parquet(folder / f"{name}.parquet", glob=False)
    absent = (column for column in SCHEMAS[name] if column not in stored.columns)
    return stored.with_columns(pl.lit(None, SCHEMAS[name][c]).alias(c) for c in absent)
