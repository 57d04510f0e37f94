"""Each figure's name, words, column label, unit and direction. Tables and plots read them here."""

from typing import NamedTuple


class Metric(NamedTuple):
    name: str
    """Its column in runs.csv, and its name in JSON and in a study's `objective`."""
    words: str
    """Its name in a sentence."""
    column: str
    """Its label in a table or a plot, with its unit."""
    unit: str
    higher_is_better: bool = False
    depends_on_length: bool = False
    """It changes with the length of the answers, on a server that is no faster."""
    is_judged: bool = True
    """Comparisons give it a verdict. The other figures are only shown."""
    released_header: str | None = None
    """Its header in figures.csv, where a release spelt that otherwise than `column`."""
    percentile: int | None = None
    """Set for a tail, such as the 95 of a p95."""

    @property
    def least_requests(self) -> int:
        """How many requests a run needs for one of them to lie beyond this percentile."""
        return 100 // (100 - self.percentile) if self.percentile else 0

    @property
    def is_judged_unasked(self) -> bool:
        """A p95 follows the mean and the p99, and a verdict on it would make theirs less sure."""
        return self.percentile != 95

    @property
    def axis(self) -> str:
        """Return the title of a plot's axis, such as "Throughput (tokens/s)"."""
        title = self.words if self.percentile else self.words.capitalize()
        return f"{title} ({self.unit})" if self.unit else title


def _rate(name: str, words: str, column: str, unit: str) -> Metric:
    return Metric(name, words, column, unit, higher_is_better=True, depends_on_length=True)


def _tail(mean: Metric, percentile: int) -> Metric:
    return mean._replace(
        name=mean.name.replace("_ms", f"_p{percentile}_ms"),
        words=f"p{percentile} {mean.words}",
        column=f"p{percentile} {mean.column}",
        released_header=mean.column.replace(" ms", f" p{percentile} ms"),
        percentile=percentile,
    )


THROUGHPUT = _rate("output_tokens_per_s", "throughput", "tokens/s", "tokens/s")
TTFT = Metric("ttft_ms", "time to first token", "TTFT ms", "ms")
TPOT = Metric("tpot_ms", "time per output token", "TPOT ms", "ms")
E2E = Metric("e2e_ms", "end-to-end latency", "E2E ms", "ms", depends_on_length=True)

# The order is that of the comparisons within a cell.
_ALL = (
    THROUGHPUT,
    TTFT,
    Metric("later_ttft_ms", "time to first token in later turns", "later turns TTFT ms", "ms"),
    TPOT,
    E2E,
    *(_tail(mean, percentile) for percentile in (99, 95) for mean in (TTFT, TPOT, E2E)),
    _rate("goodput_per_s", "rate of on-target requests", "goodput /s", "requests/s"),
    _rate("max_load", "capacity", "highest load", ""),  # users or requests/s, by the search
    Metric("itl_ms", "time between chunks", "ITL ms", "ms", is_judged=False),
    Metric("slo_attainment_pct", "requests on target", "on target %", "%", True, is_judged=False),
    Metric("memory_used_mib", "peak memory", "memory MiB", "MiB", is_judged=False),
    Metric("acceptance_pct", "accepted drafts", "drafts accepted %", "%", True, is_judged=False),
)
FIGURES = {metric.name: metric for metric in _ALL}
METRICS = {name: metric for name, metric in FIGURES.items() if metric.is_judged}
LENGTH_DEPENDENT = frozenset(name for name, metric in METRICS.items() if metric.depends_on_length)
