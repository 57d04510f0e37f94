"""Short runs of one cell, sealed apart from the runs that count as results.

A strategy says which variant to try next. This module measures that variant, finds the trials
that are stored, and judges each by the same checks as a study's runs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from enginebench import __version__
from enginebench.disk import digest
from enginebench.progress import Progress
from enginebench.resolve import identity
from enginebench.resolve.execution import Execution
from enginebench.resolve.peaks import peaks_of
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.spec import RunSpec
from enginebench.results.manifest import CellEntry, Entry, Manifest
from enginebench.results.store import FORMAT, Coverage, Measurement, Store, on_unedited_files
from enginebench.study.schema import Protocol
from enginebench.study.workload import Cell

if TYPE_CHECKING:
    from enginebench.analyse.evidence import Evidence


def key_of(resolved: ResolvedVariant) -> str | None:
    """Return the folder of a variant's trials, or None until its image and weights are here."""
    parts = identity.identity(resolved)
    return digest(parts) if parts else None


@dataclass(frozen=True)
class Trials:
    execution: Execution
    folder: Path
    cell: Cell
    protocol: Protocol
    since: str = ""
    """Trials that started earlier do not count."""

    @cached_property
    def cell_key(self) -> str:
        corrected = identity.corrections(self.execution, self.cell)
        return identity.cell_key(self.execution, self.cell, corrected, self.protocol)

    def coverage(self, resolved: ResolvedVariant, number: int) -> Coverage:
        attempts = Store(self.folder).attempts(str(key_of(resolved)), number, self.since)
        usable = on_unedited_files(attempts, self.execution.invocation_id)
        return Coverage.of(usable, [self.cell_key], self.protocol.max_error_pct)

    def measure(self, resolved: ResolvedVariant, number: int, progress: Progress) -> None:
        # Imported here, so that planning a study does not wait for the client and for polars.
        from enginebench.measure.run import ServerRun

        cells = {self.cell_key: self.cell}
        spec = RunSpec.of(self.execution, resolved, str(key_of(resolved)), number, cells)
        trial = replace(spec, purpose="trial", protocol=self.protocol, folder=self.folder)
        ServerRun(trial, progress).measure(None)

    def evidence(self, resolved: ResolvedVariant, stored: Measurement) -> "Evidence":
        """Return one trial as the checks see it: alone, with nothing to compare it with."""
        from enginebench.analyse.gather import gather
        from enginebench.results.folder import with_runs

        name, cell, study = resolved.name, self.cell, self.execution.study
        alone = {
            "variants": {name: resolved.variant},
            "workloads": {cell.name: cell.workload},
            "comparisons": [],
            "quality": None,
            "protocol": self.protocol,
        }
        measured = CellEntry(
            key=self.cell_key, workload=cell.name, concurrency=cell.concurrency, rate=cell.rate
        )
        folder = str(stored.folder.relative_to(self.folder))
        manifest = Manifest(
            format=FORMAT,
            enginebench=__version__,
            study=study.model_copy(update=alone),
            study_text="",
            study_file="",
            peaks={name: peaks_of(resolved, study.hardware)},
            measurements=[
                Entry(variant=name, run=stored.record.run, folder=folder, cells=[measured])
            ],
        )
        return gather(with_runs(self.folder, manifest))
