"""`vllm bench serve --save-result`, and the forks that keep its keys. Its formulas are ours."""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.row import Row
from enginebench.importers.figures import (
    UNNAMED,
    Imported,
    first_error,
    local_moment,
    number,
    positive,
    whole,
)

TOOL = "vllm bench serve"
_OWN_KEYS = {"model_id", "tokenizer_id", "num_prompts", "total_token_throughput", "mean_e2el_ms"}


def recognises(result: dict[str, Any]) -> bool:
    return {"completed", "output_throughput"} <= result.keys() and bool(_OWN_KEYS & result.keys())


def read(result: dict[str, Any]) -> Iterator[Imported]:
    completed = int(result["completed"])
    per_request = 1 / max(completed, 1)
    failed = result.get("failed")
    if failed is None and "num_prompts" in result:
        failed = int(result["num_prompts"]) - completed
    row = Row(
        str(result.get("variant") or result.get("label") or ""),
        0,
        *_cell(result),
        rate=positive(result.get("request_rate")),
        output_tokens_per_s=positive(result["output_throughput"]),
        requests_per_s=positive(result.get("request_throughput")),
        goodput_per_s=number(result.get("request_goodput")),
        ttft_ms=positive(result.get("mean_ttft_ms")),
        tpot_ms=positive(result.get("mean_tpot_ms")),
        itl_ms=positive(result.get("mean_itl_ms")),
        e2e_ms=positive(result.get("mean_e2el_ms")),
        ttft_p50_ms=positive(result.get("median_ttft_ms")),
        ttft_p95_ms=positive(result.get("p95_ttft_ms")),
        tpot_p95_ms=positive(result.get("p95_tpot_ms")),
        e2e_p95_ms=positive(result.get("p95_e2el_ms")),
        ttft_p99_ms=positive(result.get("p99_ttft_ms")),
        tpot_p99_ms=positive(result.get("p99_tpot_ms")),
        e2e_p99_ms=positive(result.get("p99_e2el_ms")),
        requests_ok=completed,
        requests_failed=None if failed is None else int(failed),
        input_tokens=positive(result.get("total_input_tokens"), per_request),
        output_tokens=positive(result.get("total_output_tokens"), per_request),
        first_error=first_error(result.get("errors")),
        started=local_moment(result.get("date"), "%Y%m%d-%H%M%S"),
    )
    settings = {"model": result.get("model_id"), "backend": result.get("backend")}
    yield Imported(row, result.get("run", result.get("run_number")), settings)


def _cell(result: dict[str, Any]) -> tuple[str, int | None]:
    """The workload and the concurrency."""
    limit, rate = whole(result.get("max_concurrency")), result.get("request_rate")
    if ramp := result.get("ramp_up_strategy"):
        start, end = result["ramp_up_start_rps"], result["ramp_up_end_rps"]
        return f"{ramp} ramp from {start} to {end} requests/s", limit
    if positive(rate):
        burstiness = positive(result.get("burstiness", 1))
        return UNNAMED if burstiness in (1, None) else f"burstiness {burstiness:g}", limit
    is_all_at_once = str(rate) == "inf" and not limit
    return UNNAMED, whole(result.get("num_prompts")) if is_all_at_once else limit
