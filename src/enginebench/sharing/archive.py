"""The zip file of a pack: writing one, and unpacking one that may come from anybody."""

import os
import shutil
import stat
import zipfile
import zlib
from pathlib import Path

from pydantic import ValidationError

from enginebench.disk import read_json
from enginebench.errors import InputError
from enginebench.results.lock import require_format, stays_inside
from enginebench.results.record import Stored

INDEX = "pack.json"
FORMAT = 1
MOST_BYTES, MOST_ENTRIES = 2**30, 200_000
_LIMITS = (
    f"A pack is limited to {MOST_BYTES // 2**30} GiB when unpacked, in {MOST_ENTRIES:,} files."
)


class Index(Stored):
    """pack.json: what `pack` did to the study on its way into the zip."""

    format: int = FORMAT
    enginebench: str = ""
    left_out: dict[str, str] = {}
    """By the lock's name for a file: why the pack lacks that file."""
    altered: list[str] = []
    """The files and study keys from which a host name, user name or home path was removed."""


def read_index(folder: Path, source: Path) -> Index:
    """Return the index of an unpacked pack. A results folder has an empty one."""
    document = read_json(folder / INDEX) or {}
    require_format(f"{source}: the pack", document, FORMAT)
    try:
        return Index.model_validate(document)
    except ValidationError:
        raise InputError(f"{source}: its {INDEX} is altered. Get a fresh copy.") from None


def write_zip(folder: Path, target: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    size = sum(path.stat().st_size for path in files)
    if size > MOST_BYTES or len(files) > MOST_ENTRIES:
        raise InputError(
            f"{target}: it would hold {size / 2**30:.1f} GiB in {len(files):,} files. {_LIMITS} "
            "Leave the prompts out with --no-prompts, or share the results folder itself."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in files:
                archive.write(path, path.relative_to(folder))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def unpack(source: Path, target: Path) -> None:
    """Unpack a zip into an empty folder. Every entry is checked before the first is written."""
    try:
        with zipfile.ZipFile(source) as archive:
            entries = archive.infolist()
            _require_harmless(source, entries)
            for entry in (entry for entry in entries if not entry.is_dir()):
                path = target / entry.filename
                path.parent.mkdir(parents=True, exist_ok=True)
                # zipfile reads no further than the size that the entry states.
                with archive.open(entry) as packed, path.open("xb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (FileExistsError, NotADirectoryError):
        raise InputError(
            f"{source}: two of its entries have one name. Ask for a new pack."
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{source}: it is not a whole zip file ({error}). Name a file that `enginebench pack` "
            "wrote, or a results folder."
        ) from None


def _require_harmless(source: Path, entries: list[zipfile.ZipInfo]) -> None:
    size = sum(entry.file_size for entry in entries)
    if size > MOST_BYTES or len(entries) > MOST_ENTRIES:
        raise InputError(
            f"{source}: it would unpack to {size / 2**30:,.1f} GiB in {len(entries):,} files. "
            f"{_LIMITS} Nothing was unpacked."
        )
    for entry in entries:
        if not stays_inside(entry.filename.removesuffix("/")):
            fault = "leads outside the folder"
        elif stat.S_ISLNK(entry.external_attr >> 16):
            fault = "is a link, which could lead outside the folder"
        elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            fault = "is compressed by a method whose output cannot be limited"
        else:
            continue
        raise InputError(
            f"{source}: its entry {entry.filename!r} {fault}. `enginebench pack` writes no such "
            "entry, so do not trust this file. Nothing was unpacked."
        )
