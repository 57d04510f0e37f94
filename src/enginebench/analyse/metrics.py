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

    @property
    def axis(self) -> str:
        """Return the title of a plot's axis, such as "Throughput (tokens/s)"."""
        return f"{self.words[0].upper()}{self.words[1:]} ({self.unit})"


def _rate(name: str, words: str, column: str, unit: str) -> Metric:
    return Metric(name, words, column, unit, higher_is_better=True, depends_on_length=True)


def _tail(mean: Metric) -> Metric:
    return mean._replace(
        name=mean.name.replace("_ms", "_p99_ms"),
        words=f"p99 {mean.words}",
        column=f"p99 {mean.column}",
        released_header=mean.column.replace(" ms", " p99 ms"),
    )


THROUGHPUT = _rate("output_tokens_per_s", "throughput", "tokens/s", "tokens/s")
TTFT = Metric("ttft_ms", "TTFT", "TTFT ms", "ms")
TPOT = Metric("tpot_ms", "TPOT", "TPOT ms", "ms")
E2E = Metric("e2e_ms", "end-to-end latency", "E2E ms", "ms", depends_on_length=True)

# The order is that of the comparisons within a cell.
_ALL = (
    THROUGHPUT,
    TTFT,
    Metric("later_ttft_ms", "TTFT in later turns", "later turns TTFT ms", "ms"),
    TPOT,
    E2E,
    *map(_tail, (TTFT, TPOT, E2E)),
    _rate("goodput_per_s", "goodput", "goodput /s", "requests/s"),
    _rate("max_load", "highest load", "highest load", ""),  # users or requests/s, by the search
    Metric("itl_ms", "inter-token latency", "ITL ms", "ms", is_judged=False),
    Metric("slo_attainment_pct", "requests on target", "on target %", "%", True, is_judged=False),
    Metric("memory_used_mib", "peak memory", "memory MiB", "MiB", is_judged=False),
    Metric("acceptance_pct", "accepted drafts", "drafts accepted %", "%", True, is_judged=False),
)
FIGURES = {metric.name: metric for metric in _ALL}
METRICS = {name: metric for name, metric in FIGURES.items() if metric.is_judged}
LENGTH_DEPENDENT = frozenset(name for name, metric in METRICS.items() if metric.depends_on_length)
