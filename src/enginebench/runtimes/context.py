"""A build's context: the files of a folder that Docker would send."""

import os
import shutil
from pathlib import Path

from enginebench.disk import digest, file_digest

INSTALLERS = Path(__file__).with_name("installers")
_BUILDS_THE_SAME_AS = {
    "0e87ad1d609ec2ea": "a6f00e141f9e6255",  # gguf-converter
    "7cf5804fc8ccfa4a": "9c397d7ff012ac0b",  # llama.cpp
    "ddbb667988a17749": "d50fed54f9d3c327",  # ollama
}
"""By an image folder's present hash: the earlier hash under which its images are cached.

A rebuild takes newer packages, after which every study is measured again. So an edit to a folder
or an installer that does not change what an unpinned build holds keeps the earlier hash.
"""
_OURS = ["**/.snakemake", "**/__pycache__"]


def context_files(folder: Path, skipped: tuple[Path, ...] = ()) -> list[str]:
    """As `.dockerignore` has it, less the `skipped` folders, which a study itself writes to."""
    from docker.utils.build import exclude_paths

    ignore = folder / ".dockerignore"
    lines = ignore.read_text("utf-8-sig", "replace").splitlines() if ignore.is_file() else []
    patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    inside = [path for path in skipped if path != folder and path.is_relative_to(folder)]
    patterns += [*_OURS, *(str(path.relative_to(folder)) for path in inside)]
    return sorted(exclude_paths(str(folder), patterns))


def context_digest(folder: Path, skipped: tuple[Path, ...] = ()) -> str:
    def content(path: Path) -> object:
        if path.is_symlink():
            return str(path.readlink())
        return path.is_file() and [file_digest(path), os.access(path, os.X_OK)]

    return digest({name: content(folder / name) for name in context_files(folder, skipped)})


def shipped_digest(folder: Path) -> str:
    """Of one of our own image folders, with the installers if it uses them."""
    files = [path for path in sorted(folder.iterdir()) if path.is_file()]
    if (folder / "install.py").exists():
        files += sorted(INSTALLERS.glob("from_*.py"))
    present = digest({path.name: file_digest(path) for path in files})
    return _BUILDS_THE_SAME_AS.get(present, present)


def copy_context(folder: Path, skipped: tuple[Path, ...], target: Path) -> None:
    for name in context_files(folder, skipped):
        source = folder / name
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            (target / name).mkdir(exist_ok=True)
        elif source.is_file() or source.is_symlink():
            shutil.copy(source, target / name, follow_symlinks=False)
