"""GuideLLM's benchmarks.json.

What it calls inter-token latency is our TPOT; its own TPOT includes the first token, and is not
used. It weights its means by tokens and ends a request with the stream, so both are taken from
the single requests where the file has them all.
"""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.row import Row
from enginebench.importers.figures import UNNAMED, Imported, dig, mean, moment, positive, whole

TOOL = "GuideLLM"


def recognises(report: dict[str, Any]) -> bool:
    return bool(_totals(dig(report, "benchmarks", 0)))


def _totals(benchmark: Any) -> Any:
    return dig(benchmark, "metrics", "request_totals") or dig(benchmark, "request_totals")


def read(report: dict[str, Any]) -> Iterator[Imported]:
    labels = dig(report, "config", "metadata", "labels") or {}
    for benchmark in report["benchmarks"]:
        row = _row(benchmark, str(labels.get("variant") or ""))
        model = dig(benchmark, "config", "backend", "model") or dig(
            benchmark, "worker", "backend_model"
        )
        yield Imported(row, labels.get("run"), {"model": model})


def _e2e_ms(request: dict[str, Any]) -> float | None:
    timings = dig(request, "info", "timings") or {}
    last = timings.get("last_token_iteration") or request.get("last_token_time")
    start = timings.get("request_start") or request.get("start_time")
    return 1000 * (last - start) if last and start else None


def _load(benchmark: dict[str, Any]) -> tuple[str, int | None, float | None]:
    """The workload, the concurrency and the rate. Each version has moved the strategy."""
    places = (dig(benchmark, part, "strategy") for part in ("config", "args", "scheduler"))
    strategy: dict[str, Any] = next(filter(None, places), {})
    if rate := positive(strategy.get("rate")):
        return UNNAMED, None, rate
    if strategy.get("type_") == "synchronous":
        return UNNAMED, 1, None
    streams = whole(strategy.get("streams") or strategy.get("max_concurrency"))
    return UNNAMED if streams else strategy.get("type_", UNNAMED), streams, None


def _row(benchmark: dict[str, Any], variant: str) -> Row:
    def figure(name: str, factor: float = 1) -> float | None:
        return positive(dig(benchmark["metrics"], name, "successful", "mean"), factor)

    def tail(name: str, which: str, factor: float = 1) -> float | None:
        return positive(dig(benchmark["metrics"], name, "successful", "percentiles", which), factor)

    totals = _totals(benchmark)
    requests = dig(benchmark, "requests", "successful") or []
    if len(requests) < totals["successful"]:  # a sample
        requests = []
    workload, concurrency, rate = _load(benchmark)
    started = dig(benchmark, "scheduler_metrics", "measure_start_time")
    return Row(
        variant,
        0,
        workload,
        concurrency,
        rate=rate,
        output_tokens_per_s=figure("output_tokens_per_second"),
        requests_per_s=figure("requests_per_second"),
        ttft_ms=figure("time_to_first_token_ms"),
        tpot_ms=mean([positive(r.get("inter_token_latency_ms")) for r in requests])
        or figure("inter_token_latency_ms"),
        e2e_ms=mean([_e2e_ms(request) for request in requests]) or figure("request_latency", 1000),
        ttft_p95_ms=tail("time_to_first_token_ms", "p95"),
        tpot_p95_ms=tail("inter_token_latency_ms", "p95"),
        e2e_p95_ms=tail("request_latency", "p95", 1000),
        ttft_p99_ms=tail("time_to_first_token_ms", "p99"),
        tpot_p99_ms=tail("inter_token_latency_ms", "p99"),
        e2e_p99_ms=tail("request_latency", "p99", 1000),
        requests_ok=totals["successful"],
        requests_failed=totals["errored"],
        input_tokens=figure("prompt_token_count"),
        output_tokens=figure("output_token_count"),
        cached_tokens=mean([request.get("cached_tokens") for request in requests]),
        first_error=dig(benchmark, "requests", "errored", 0, "info", "error")
        or dig(benchmark, "requests", "errored", 0, "error"),
        started=moment(started or benchmark.get("start_time")),
    )
