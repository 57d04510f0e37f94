"""The figures that are compared."""

from typing import NamedTuple


class Metric(NamedTuple):
    words: str
    column: str
    """Its name with its unit."""
    higher_is_better: bool


METRICS = {
    "output_tokens_per_s": Metric("throughput", "tokens/s", True),
    "ttft_ms": Metric("TTFT", "TTFT ms", False),
    "tpot_ms": Metric("TPOT", "TPOT ms", False),
    "e2e_ms": Metric("end-to-end latency", "E2E ms", False),
    "goodput_per_s": Metric("goodput", "goodput /s", True),
    "max_load": Metric("highest load", "highest load", True),
}
