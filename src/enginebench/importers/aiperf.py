"""AIPerf's profile_export_aiperf.json. What it calls inter-token latency is our TPOT."""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.row import Row
from enginebench.importers.figures import (
    UNNAMED,
    Imported,
    dig,
    local_moment,
    number,
    positive,
    whole,
)

TOOL = "AIPerf"
_TO_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "sec": 1000}


def _metrics(result: dict[str, Any]) -> dict[str, Any]:
    """Its first version keeps them under `records`, with a shorter name for TTFT."""
    records = result.get("records")
    if not isinstance(records, dict):
        return result
    return {"time_to_first_token": records.get("ttft")} | records


def recognises(result: dict[str, Any]) -> bool:
    is_its_own = {"aiperf_version", "was_cancelled"} & result.keys() or any(
        dig(result, "input_config", key) for key in ("loadgen", "phases")
    )
    counts = ("request_latency", "request_count", "error_request_count")
    return bool(is_its_own) and any(isinstance(_metrics(result).get(key), dict) for key in counts)


def read(result: dict[str, Any]) -> Iterator[Imported]:
    if result.get("was_cancelled") or result.get("is_complete") is False:
        raise ValueError("that run did not finish")
    metrics = _metrics(result)

    def ms(name: str, statistic: str = "avg") -> float | None:
        metric = metrics.get(name)
        return positive(metric.get(statistic), _TO_MS[metric["unit"]]) if metric else None

    def mean(name: str) -> float | None:
        return number(dig(metrics, name, "avg"))

    config = result.get("input_config")
    concurrency, rate = _load(config)
    row = Row(
        "",
        0,
        UNNAMED,
        concurrency,
        rate=rate,
        output_tokens_per_s=positive(mean("output_token_throughput")),
        requests_per_s=positive(mean("request_throughput")),
        goodput_per_s=mean("goodput"),
        ttft_ms=ms("time_to_first_token"),
        tpot_ms=ms("inter_token_latency"),
        itl_ms=ms("inter_chunk_latency"),
        e2e_ms=ms("request_latency"),
        ttft_p50_ms=ms("time_to_first_token", "p50"),
        ttft_p95_ms=ms("time_to_first_token", "p95"),
        tpot_p95_ms=ms("inter_token_latency", "p95"),
        e2e_p95_ms=ms("request_latency", "p95"),
        ttft_p99_ms=ms("time_to_first_token", "p99"),
        tpot_p99_ms=ms("inter_token_latency", "p99"),
        e2e_p99_ms=ms("request_latency", "p99"),
        requests_ok=whole(mean("request_count")) or 0,
        requests_failed=whole(mean("error_request_count")) or 0,
        input_tokens=positive(mean("input_sequence_length")),
        output_tokens=positive(mean("output_sequence_length")),
        cached_tokens=mean("usage_prompt_cache_read_tokens"),
        first_error=dig(result, "error_summary", 0, "error_details", "message"),
        started=local_moment(result.get("start_time")),
    )
    model = dig(config, "models", "items", 0, "name") or dig(config, "endpoint", "model_names", 0)
    yield Imported(row, dig(result, "run_info", "trial"), {"model": model})


def _load(config: Any) -> tuple[int | None, float | None]:
    phases = dig(config, "phases") or [dig(config, "loadgen")]
    load = next((p for p in phases if dig(p, "name") == "profiling"), phases[-1]) or {}
    # It leaves out a setting that is at its default.
    default = 1 if load.get("type") == "concurrency" else None
    rate = positive(load.get("rate") or load.get("request_rate"))
    return whole(load.get("concurrency")) or default, rate
