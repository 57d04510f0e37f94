"""One side of a comparison: a variant, with the study and the runs that describe it."""

from dataclasses import dataclass, field
from typing import Self

from enginebench.analyse.row import CellId
from enginebench.results.folder import ResultsFolder
from enginebench.results.record import Record
from enginebench.study.schema import Study, Variant


@dataclass(frozen=True)
class Side:
    study: Study
    name: str
    """The variant's name in its own study."""
    record: Record | None
    """The record of its latest good run."""
    cells: dict[CellId, tuple[str, Record]] = field(default_factory=dict)
    """For each measured cell, its key and the record of a run that measured it."""
    answers: Record | None = None
    """The record of its quality step."""

    @classmethod
    def of(cls, stored: ResultsFolder, name: str) -> Self:
        runs = [run for run in stored.runs if run.variant == name and run.record.status == "ok"]
        cells = {
            CellId.of(cell): (key, run.record)
            for run in runs
            for cell, key in zip(run.cells, run.cell_keys, strict=True)
        }
        asked = (one.record for one in stored.answers if one.variant == name and one.record.cells)
        return cls(stored.study, name, runs[-1].record if runs else None, cells, next(asked, None))

    @property
    def variant(self) -> Variant:
        return self.study.variants[self.name]
