"""A finished search: what it tried and what it picked. Its trials' raw runs are in trials/."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from enginebench.disk import digest, read_json, write_json
from enginebench.results.record import Stored
from enginebench.study.sweeps import Choice, LeftOut

TRIALS = "trials"


class Trial(Stored):
    """One short run. Its figures choose a setting, and are no result."""

    settings: Choice
    number: int
    """Among the trials of these settings."""
    status: Literal["ok", "infeasible", "failed"] = "ok"
    error: str | None = None
    value: float | None = None
    """Of the objective."""
    meets_targets: bool | None = None
    output_tokens_per_s: float | None = None
    e2e_ms: float | None = None
    seconds: float = 0
    folder: str | None = None
    is_retried: bool = False
    """It failed, perhaps for a passing reason, so the next command tries it again."""


class SearchResult(Stored):
    key: str
    finished: str
    base_key: str
    """The same for searches that differ only in their space or budget."""
    settings: Choice
    pick_key: str
    picked: str
    """When these settings were first picked. Runs from before were not made beside them."""
    method: Literal["halving", "optuna"]
    budget: int
    combinations: int
    trials: list[Trial]
    dropped: list[LeftOut]
    """The first of those that were never started."""
    dropped_count: int


def read_outcome(path: Path) -> SearchResult | None:
    """Return None for a file that is cut short or altered. An older release wrote no checksum."""
    document = read_json(path) or {}
    stated = document.pop("checksum", None)
    try:
        return SearchResult.model_validate(document) if stated in (None, digest(document)) else None
    except ValidationError:
        return None


class Searches:
    def __init__(self, study_folder: Path) -> None:
        self._root = study_folder / TRIALS / "searches"

    def add(self, outcome: SearchResult) -> None:
        stamp = outcome.finished.partition("+")[0].replace(":", "")
        document = outcome.model_dump(mode="json")
        path = self._root / f"{outcome.key}-{stamp}.json"
        write_json(path, document | {"checksum": digest(document)})

    def newest(self, keys: list[str]) -> Path | None:
        """Return the file of the last search under any of these keys, whole or not."""
        paths = (path for key in keys for path in self._root.glob(f"{key}-*.json"))
        return max(paths, key=lambda path: path.name.partition("-")[2], default=None)

    def found(self) -> list[SearchResult]:
        """Return every outcome that is whole, oldest first."""
        outcomes = filter(None, map(read_outcome, self._root.glob("*.json")))
        return sorted(outcomes, key=lambda outcome: outcome.finished)
