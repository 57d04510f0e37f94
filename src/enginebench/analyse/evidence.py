"""What analysis works on, whether it comes from a study, one `measure` or another tool's files."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from enginebench.analyse.roofline import Roofline
from enginebench.study.schema import Comparison, Study
from enginebench.study.workload import cell_label


class CellId(NamedTuple):
    workload: str
    concurrency: int | None
    rate: float | None

    def __str__(self) -> str:
        return cell_label(*self)


@dataclass
class Row:
    """One cell of one run: a row of runs.csv. Figures are means per request unless named."""

    variant: str
    run: int
    workload: str
    concurrency: int | None = None
    output_tokens_per_s: float | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    itl_ms: float | None = None
    e2e_ms: float | None = None
    rate: float | None = None
    goodput_per_s: float | None = None
    slo_attainment_pct: float | None = None
    max_load: float | None = None
    requests_per_s: float | None = None
    ttft_min_ms: float | None = None
    ttft_p50_ms: float | None = None
    ttft_p99_ms: float | None = None
    tpot_p99_ms: float | None = None
    e2e_p99_ms: float | None = None
    requests_ok: int | None = None
    requests_failed: int | None = None
    input_tokens: float | None = None
    input_tokens_min: int | None = None
    input_tokens_max: int | None = None
    output_tokens: float | None = None
    output_tokens_min: int | None = None
    output_tokens_max: int | None = None
    short_outputs: int | None = None
    long_outputs: int | None = None
    wrong_prompts: int | None = None
    requests_without_usage: int | None = None
    tokens_per_chunk: float | None = None
    cached_tokens: float | None = None
    counter_cached_tokens: float | None = None
    shared_tokens: float | None = None
    template_tokens: int | None = None
    prefill_roofline_pct: float | None = None
    decode_roofline_pct: float | None = None
    throughput_roofline_pct: float | None = None
    joules_per_token: float | None = None
    cost_per_million_tokens: float | None = None
    clock_mhz: float | None = None
    temperature_max_c: float | None = None
    queued_max: float | None = None
    kv_use_max_pct: float | None = None
    preemptions: float | None = None
    client_cpu_pct: float | None = None
    client_lag_ms: float | None = None
    send_delay_p99_ms: float | None = None
    started: str | None = None
    first_error: str | None = None

    @property
    def cell(self) -> CellId:
        return CellId(self.workload, self.concurrency, self.rate)


@dataclass(frozen=True)
class Limit:
    """A variant's roofline, or why it has none."""

    roofline: Roofline | None = None
    unknown: str = "the model and hardware are not known. Give --model and --hardware"
    is_assumed: bool = False
    """Nothing shows that the server runs on the hardware that the limits are for."""
    is_speculative: bool = False


@dataclass
class Evidence:
    rows: list[Row]
    pairs: list[Comparison] = field(default_factory=list)
    limits: dict[str, Limit] = field(default_factory=dict)
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By variant: the records of its server starts, oldest first."""
    round_times: dict[tuple[str, CellId], list[list[float]]] = field(default_factory=dict)
    """For each run, the mean latency of each measured round, where all do the same work."""
    throttling: dict[str, dict[int, float]] = field(default_factory=dict)
    """By variant: the share of measured samples that show each throttle reason."""
    repeating: set[str] = field(default_factory=set)
    """Workloads that send one prompt again and again."""
    study: Study | None = None
    margin_pct: float = 2

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys([*self.records, *(row.variant for row in self.rows)]))

    def by_variant(self) -> dict[str, dict[CellId, list[Row]]]:
        groups: dict[str, dict[CellId, list[Row]]] = {name: {} for name in self.variants}
        for row in self.rows:
            groups[row.variant].setdefault(row.cell, []).append(row)
        return groups

    def good_records(self, variant: str) -> list[dict[str, Any]]:
        return [record for record in self.records.get(variant, []) if record["status"] == "ok"]


def values(rows: list[Row], column: str) -> list[Any]:
    return [value for row in rows if (value := getattr(row, column)) is not None]


def mean_of(rows: list[Row], column: str) -> float | None:
    known = values(rows, column)
    return sum(known) / len(known) if known else None
