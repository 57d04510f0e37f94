"""SGLang's serving benchmark, which appends one line a run.

Its formulas are ours, except that it may end a request with the stream, not the last token.
Its `concurrency` is the mean that it saw, not the load. Older versions keep only the median TTFT.
"""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.row import Row
from enginebench.importers.figures import (
    UNNAMED,
    Imported,
    dig,
    first_error,
    number,
    positive,
    whole,
)

TOOL = "SGLang's serving benchmark"
_OWN_KEYS = {"mean_e2e_latency_ms", "median_e2e_latency_ms", "total_output_tokens_retokenized"}
_SERVER_SETTINGS = (
    "model_path",
    "version",
    "quantization",
    "kv_cache_dtype",
    "tp_size",
    "dp_size",
    "attention_backend",
    "speculative_algorithm",
)


def recognises(result: dict[str, Any]) -> bool:
    return "completed" in result and bool(_OWN_KEYS & result.keys())


def read(result: dict[str, Any]) -> Iterator[Imported]:
    completed = int(result["completed"])
    per_request = 1 / max(completed, 1)
    errors, rate = result.get("errors"), result.get("request_rate")
    concurrency = whole(result.get("max_concurrency"))
    workload = UNNAMED
    if rate == "trace":
        workload = "trace"
    elif str(rate) == "inf" and not concurrency:
        workload = f"{len(errors) if errors else completed} requests at once"
    row = Row(
        str(result.get("tag") or ""),
        0,
        workload,
        concurrency,
        rate=positive(rate),
        output_tokens_per_s=positive(result["output_throughput"]),
        requests_per_s=positive(result.get("request_throughput")),
        goodput_per_s=number(result.get("request_goodput")),
        e2e_ms=positive(result.get("mean_e2e_latency_ms")),
        e2e_p95_ms=positive(result.get("p95_e2e_latency_ms")),
        e2e_p99_ms=positive(result.get("p99_e2e_latency_ms")),
        requests_ok=completed,
        requests_failed=sum(map(bool, errors)) if errors else None,
        input_tokens=positive(result.get("total_input_tokens"), per_request),
        output_tokens=positive(result.get("total_output_tokens"), per_request),
        first_error=first_error(errors),
    )
    if _was_streamed(result, row):
        row.ttft_ms = positive(result.get("mean_ttft_ms"))
        row.tpot_ms = positive(result.get("mean_tpot_ms"))
        row.itl_ms = positive(result.get("mean_itl_ms"))
        row.ttft_p50_ms = positive(result.get("median_ttft_ms"))
        row.ttft_p95_ms = positive(result.get("p95_ttft_ms"))
        row.tpot_p95_ms = positive(result.get("p95_tpot_ms"))
        row.ttft_p99_ms = positive(result.get("p99_ttft_ms"))
        row.tpot_p99_ms = positive(result.get("p99_tpot_ms"))
    settings = {name: result.get(name) for name in ("backend", "dataset_name")}
    settings |= {name: dig(result, "server_info", name) for name in _SERVER_SETTINGS}
    yield Imported(row, settings=settings, asked_lengths=_asked_lengths(result))


def _asked_lengths(result: dict[str, Any]) -> str:
    """The file holds these two settings even for a data set that does not use them."""
    lengths = result.get("random_input_len"), result.get("random_output_len")
    is_used = str(result.get("dataset_name")).startswith(("random", "image"))
    return "asked for {} in, {} out".format(*lengths) if is_used and all(lengths) else ""


def _was_streamed(result: dict[str, Any], row: Row) -> bool:
    """With --disable-stream it sees no gaps, and gives the whole answer's time as the TTFT."""
    return result.get("mean_itl_ms") != 0 or (row.output_tokens or 1) <= 1
