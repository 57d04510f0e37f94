"""The results that are packed or reproduced, opened together with their lock."""

import shutil
from pathlib import Path
from typing import Any

from enginebench.disk import write_json
from enginebench.errors import InputError
from enginebench.results.folder import ResultsFolder, open_results
from enginebench.results.lock import LOCK, Lock, read_lock
from enginebench.results.manifest import MANIFEST
from enginebench.results.record import Record
from enginebench.results.store import RECORD
from enginebench.study.schema import Study


def open_locked(folder: Path, source: Path) -> tuple[ResultsFolder, Lock]:
    """Open finished results and their lock. `source` is the folder or pack that the user named."""
    try:
        results = open_results(folder)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(source))) from None
    lock = read_lock(results.folder, source)
    if results.manifest.stopped_because == "interrupted":
        raise InputError(f"{source}: this study was interrupted. Run it again to finish it first.")
    if _outline(lock.study) != _outline(results.study) or not _has_locked_images(results, lock):
        raise InputError(
            f"{source}: its {LOCK} describes another study than the one that was measured. "
            "Run the study again to its end, so that the lock and the results agree."
        )
    return results, lock


def _outline(study: Study) -> list[Any]:
    """Return the parts of a study that a lock and a manifest write in the same words."""
    return [
        {
            name: v.settings.model_dump(exclude={"speculation"})
            for name, v in study.variants.items()
        },
        [
            (cell.label, cell.workload.input_tokens, cell.workload.output_tokens)
            for cell in study.cells
        ],
        study.protocol,
    ]


def _has_locked_images(results: ResultsFolder, lock: Lock) -> bool:
    if lock.materials.keys() != lock.study.variants.keys():
        return False
    return all(
        locked.content == run.record.image.content
        for run in results.runs
        if run.record.image and run.record.planned_runs is not None  # format 1 hashed otherwise
        if (locked := lock.materials[run.variant].images.get("server"))
    )


def sealed_runs(results: ResultsFolder) -> dict[str, Record]:
    """Return the record of each sealed folder that the results consist of, by the folder's name."""
    starts: list[Any] = [*results.runs, *results.answers]
    return {start.folder.relative_to(results.folder).as_posix(): start.record for start in starts}


def copy_results(results: ResultsFolder, target: Path) -> None:
    """Copy the manifest, the lock and the sealed runs, and nothing else that the folder holds."""
    write_json(target / MANIFEST, results.manifest.model_dump(mode="json"))
    shutil.copyfile(results.folder / LOCK, target / LOCK)
    for name, record in sealed_runs(results).items():
        (target / name).mkdir(parents=True)
        for file in (RECORD, *record.files):
            shutil.copyfile(results.folder / name / file, target / name / file)
