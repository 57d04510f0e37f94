"""How close the search comes to the true capacity of a simulated server.

    python -m benchmarks.capacity [--studies 50]

Everything but the server and the clock is the product's own code. The truth is the highest rate
that meets the targets in a very long open loop on the same model. `--truth` works it out again,
and agrees with the stated figures to within 5%.
"""

import argparse
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks.batching import Batching, Slots
from enginebench.analyse.cells import meets
from enginebench.analyse.statistics import interval, typical
from enginebench.client.window import Tally, Window
from enginebench.measure.search import find_capacity
from enginebench.measure.steady import Held, cut_into_rounds
from enginebench.results.tables import requests_table
from enginebench.study.workload import Cell, Workload
from enginebench.workloads.rounds import RoundRequests, Scale
from enginebench.workloads.text import Passage, Writer

RUNS = 4


class _NoText(Writer):
    def __init__(self) -> None:
        """The simulated server reads only lengths."""

    def write(self, passages: Sequence[Passage]) -> str:
        return ""


class Case(NamedTuple):
    server: Batching | Slots
    input_tokens: Any
    output_tokens: Any
    slo: dict[str, float]
    can_finish_per_s: float
    true_capacity: float

    def cell(self, over: str = "rate") -> Cell:
        lengths = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        search = {"over": over, "min": 0.1 if over == "rate" else 1, "max": 1024}
        return Cell("w", Workload.model_validate(lengths | {"slo": self.slo, "search": search}))

    def hold(self, cell: Cell, window: Window, draw: str = "") -> Held:
        users, tally = cell.concurrency, Tally(window)
        requests = RoundRequests(
            cell.workload, Scale(_NoText()), "", draw, 0, None, cell.rate, (), users or 0
        )
        outcomes = self.server.serve(requests(0, 1), users, tally)
        table = requests_table(outcomes, cell="w", round=1, phase="measured")
        return cut_into_rounds(table, tally.counted, range(1, 2))

    def search(self, draw: str, over: str = "rate") -> float:
        found = find_capacity(self.cell(over), partial(self.hold, draw=draw), lambda _: None)
        return (found.cell.rate or found.cell.concurrency or 0) if found.is_met else 0


def _about(mean: int) -> dict[str, Any]:
    return {"distribution": "lognormal", "mean": mean, "sd": mean / 2, "max": 100 * mean}


_CHAT, _FAST = Batching(32, 17.5, 0.23, 0.09), Batching(256, 6, 0.03, 0.04)
_STALLING = Batching(256, 6, 0.03, 0.04, 8192, prefill_stalls=True)
CASES = {
    "three slots": Case(
        Slots(3, 130, 10), 32, 8, {"ttft_ms": 1000, "attainment_pct": 95}, 15, 13.3
    ),
    "chat": Case(_CHAT, _about(512), _about(128), {"ttft_ms": 1000, "tpot_ms": 100}, 5.26, 4.43),
    "tight TPOT": Case(
        _STALLING, _about(1024), _about(256), {"ttft_ms": 1000, "tpot_ms": 20}, 20.6, 15
    ),
    "long prompts": Case(_CHAT, _about(4096), _about(64), {"ttft_ms": 4000}, 1.04, 0.646),
    "long answers": Case(
        _FAST, _about(256), _about(2000), {"ttft_ms": 2000, "tpot_ms": 50}, 6.77, 6.6
    ),
    "CPU": Case(Batching(4, 25, 4, 5, 512), 64, 32, {"ttft_ms": 2000}, 1.65, 1.2),
    "loose target": Case(_CHAT, 512, 128, {"ttft_ms": 20_000}, 5.09, 5.08),
}


class Accuracy(NamedTuple):
    runs_above_capacity: int
    median_error_pct: float
    coverage_pct: float


def accuracy(case: Case, studies: int) -> Accuracy:
    found = [[case.search(f"{study} {run}") for run in range(RUNS)] for study in range(studies)]
    spans = [interval(runs, None) or (0, 0) for runs in found]
    return Accuracy(
        sum(rate > case.can_finish_per_s for runs in found for rate in runs),
        100 * (statistics.median(map(typical, found)) / case.true_capacity - 1),
        100 * statistics.fmean(low <= case.true_capacity <= high for low, high in spans),
    )


def truth(case: Case, requests: int = 30_000) -> tuple[float, float]:
    """Return the rate that the model can finish, and the highest that meets the targets."""
    workload = case.cell().workload
    assert workload.slo
    users = 4 * case.server.slots
    most = case.hold(Cell("w", workload, users), Window(2 * users, requests))
    good, bad = 0.0, most.per_s("window_requests")
    for _ in range(8):
        rate = (good + bad) / 2
        counted = case.hold(Cell("w", workload, rate=rate), Window(1000, requests)).counted
        is_met = (
            100 * counted.select(meets(workload.slo).mean()).item() >= workload.slo.attainment_pct
        )
        good, bad = (rate, bad) if is_met else (good, rate)
    return most.per_s("window_requests"), good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=50)
    parser.add_argument("--truth", action="store_true")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.cases:
        if arguments.truth:
            print(
                "{}: can finish {:.3g}, meets the targets up to {:.3g}".format(
                    name, *truth(CASES[name])
                ),
                flush=True,
            )
            continue
        above, error_pct, coverage_pct = accuracy(CASES[name], arguments.studies)
        print(
            f"{name}: {above} runs above capacity, median error {error_pct:+.1f}%, "
            f"the interval holds the truth in {coverage_pct:.0f}%",
            flush=True,
        )


if __name__ == "__main__":
    main()
