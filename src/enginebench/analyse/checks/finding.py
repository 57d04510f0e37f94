"""What a check returns. The terminal, the JSON and the page all show this one value."""

from dataclasses import dataclass
from typing import Any

from enginebench.analyse.result import Status
from enginebench.analyse.row import CellId


@dataclass(frozen=True)
class Finding:
    status: Status
    message: str
    variant: str | None = None
    cell: CellId | None = None
    against: str | None = None
    """Set where the finding concerns one comparison only: its other side."""
    withholds: frozenset[str] = frozenset()
    """Metrics that get no verdict where it bears, though the check has not failed."""

    @property
    def place(self) -> str:
        who = f"{self.variant} against {self.against}" if self.against else self.variant
        return ", ".join(str(part) for part in (who, self.cell) if part)

    def withholds_metric(self, metric: str) -> bool:
        """A tail, or a mean over the later turns, is no better known than the whole mean."""
        whole_mean = metric.replace("_p99", "").replace("_p95", "").removeprefix("later_")
        return bool({metric, whole_mean} & self.withholds)

    def bears_on(self, pair: tuple[str, str], cell: CellId) -> bool:
        concerns_pair = self.variant in pair and self.against in (None, *pair)
        return concerns_pair and self.cell in (None, cell)


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    message: str
    findings: list[Finding]


def check_json(check: Check) -> dict[str, Any]:
    findings = [
        {"status": f.status, "where": f.place, "message": f.message} for f in check.findings
    ]
    return {
        "name": check.name,
        "status": check.status,
        "message": check.message,
        "findings": findings,
    }
