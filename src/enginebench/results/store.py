"""The measurements in a study's folder. They are added to, and never changed or deleted."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from enginebench.disk import digest, file_digest, read_json, write_json
from enginebench.errors import InputError
from enginebench.results.manifest import RunPointer
from enginebench.results.record import Record

FORMAT = 2
RECORD = "record.json"
_RUN_FOLDER = re.compile(r"run-(\d+)-(\d{8}T\d+)")


def require_known_format(path: Path, document: dict[str, Any]) -> None:
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        raise InputError(
            f"{path}: it is in format {version}, and this release reads up to {FORMAT}. "
            "Upgrade enginebench."
        )


def read_record(path: Path) -> Record:
    """Raises ValueError for one that is missing, cut short or altered."""
    document = read_json(path) or {}
    require_known_format(path, document)
    is_sealed = "checksum" in document or document.get("format") != 1
    if "files" not in document or (is_sealed and document.get("checksum") != _checksum(document)):
        raise ValueError(path)
    return Record.model_validate(document)


def _checksum(document: dict[str, Any]) -> str:
    return digest(document | {"checksum": None})


@dataclass(frozen=True)
class Measurement:
    """What one start of a server left behind."""

    folder: Path
    record: Record
    damage: str | None = None
    """Names a file that is missing or not whole. Nothing of such a measurement is used."""

    @property
    def is_ok(self) -> bool:
        return not self.damage and self.record.status == "ok"

    @classmethod
    def open(cls, folder: Path) -> "Measurement":
        try:
            record = read_record(folder / RECORD)
        except ValueError:
            return cls(folder, Record(), f"{folder / RECORD} is missing, cut short or altered")
        for name, expected in record.files.items():
            if not (folder / name).is_file():
                return cls(folder, record, f"{folder / name} is missing")
            if file_digest(folder / name) != expected:
                return cls(folder, record, f"{folder / name} is cut short or altered")
        return cls(folder, record)


def seal(folder: Path, record: Record) -> None:
    """Write the record, with a checksum of every file beside it."""
    files = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    document = record.model_dump(mode="json") | {"format": FORMAT, "files": files}
    write_json(folder / RECORD, document | {"checksum": _checksum(document)})


def on_unedited_files(attempts: list[Measurement], invocation_id: str) -> list[Measurement]:
    """Drop runs during which a watched file changed, unless this invocation made them."""
    return [a for a in attempts if not a.record.changed_files or a.record.sitting == invocation_id]


@dataclass
class Coverage:
    """How much of one run of one variant is stored."""

    sources: dict[str, Measurement] = field(default_factory=dict)
    """The newest good measurement of each cell."""
    missing: list[str] = field(default_factory=list)
    """Cells without one, or in which too many requests failed."""
    unusable: list[Measurement] = field(default_factory=list)
    """Failed and damaged attempts, oldest first."""

    @classmethod
    def of(cls, attempts: list[Measurement], cells: list[str], max_error_pct: float) -> "Coverage":
        found = cls()
        for attempt in attempts:
            if attempt.is_ok:
                found.sources |= {cell: attempt for cell in cells if cell in attempt.record.cells}
            else:
                found.unusable.append(attempt)
        found.missing = [
            cell
            for cell in dict.fromkeys(cells)
            if cell not in found.sources
            or found.sources[cell].record.cells[cell].failed_pct > max_error_pct
        ]
        return found

    def pointer(self, study_folder: Path) -> RunPointer:
        def relative(measurement: Measurement) -> str:
            return str(measurement.folder.relative_to(study_folder))

        failures = [attempt for attempt in self.unusable if not attempt.damage]
        failure = relative(failures[-1]) if self.missing and failures else None
        return RunPointer(
            sources={cell: relative(source) for cell, source in self.sources.items()},
            failure=failure,
            repeated_attempts=len(self.unusable) - bool(failure),
        )


class Store:
    def __init__(self, study_folder: Path, name: str = "measurements") -> None:
        self.root = study_folder / name
        self._listed: dict[str, dict[int, list[Path]]] = {}

    def new_folder(self, key: str, run: int, started: str) -> Path:
        return self.root / key / f"run-{run}-{_stamp(started)}"

    def _folders(self, key: str) -> dict[int, list[Path]]:
        if key not in self._listed:
            runs: dict[int, list[Path]] = {}
            for folder in sorted((self.root / key).glob("run-*")):
                if match := _RUN_FOLDER.fullmatch(folder.name):
                    runs.setdefault(int(match[1]), []).append(folder)
            self._listed[key] = runs
        return self._listed[key]

    def attempts(self, key: str, run: int, since: str = "") -> list[Measurement]:
        """Oldest first."""
        folders = self._folders(key).get(run, [])
        recent = (f for f in folders if f.name.rpartition("-")[2] >= _stamp(since))
        return [Measurement.open(folder) for folder in recent]

    def records(self, key: str = "*") -> list[Record]:
        """Every readable record, oldest first, without checking the files beside it."""
        records = []
        for path in self.root.glob(f"{key}/run-*/{RECORD}"):
            with suppress(ValueError):
                records.append(read_record(path))
        return sorted(records, key=lambda record: record.started)


def _stamp(moment: str) -> str:
    return re.sub(r"[-:.]", "", moment.partition("+")[0])
