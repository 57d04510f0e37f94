"""enginebench pack"""

import argparse
import sys
from pathlib import Path

from enginebench.analyse.wording import counted
from enginebench.cli.common import print_json
from enginebench.errors import InputError
from enginebench.printable import plain
from enginebench.report.table import Table
from enginebench.report.terminal import show_table
from enginebench.sharing.pack import Packed, pack


def main(arguments: argparse.Namespace) -> int:
    target = arguments.output or Path(f"{arguments.folder.resolve().name}.zip")
    if target.is_dir() or (target.exists() and target.suffix != ".zip"):
        raise InputError(f"-o: {target} exists, and is not a pack. Name a file such as study.zip.")
    packed = pack(arguments.folder, target, arguments.files, with_prompts=not arguments.no_prompts)
    if arguments.json:
        files = [file.model_dump(include={"path", "role", "size_bytes"}) for file in packed.files]
        lists = {key: getattr(packed, key) for key in ("referred_to", "secrets", "warnings")}
        print_json({"pack": str(target), "files": files} | packed.index.model_dump() | lists)
    else:
        _show(packed, target)
    for warning in packed.warnings:
        print(plain(f"Warning: {warning}"), file=sys.stderr)
    return 0


def _show(packed: Packed, target: Path) -> None:
    answers = f", {counted(packed.answers, 'set')} of answers" if packed.answers else ""
    files = counted(len(packed.files), "file")
    print(
        f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB). It holds the lock, the results "
        f"({counted(packed.runs, 'run')}{answers}) and {files} of yours."
    )
    if packed.files:
        rows = [[file.path, file.role, file.size_bytes] for file in packed.files]
        show_table(Table("", ["file", "holds", "bytes"], rows))
    lines = [f"{name} is left out, since {why}." for name, why in packed.index.left_out.items()]
    for words, names in (
        ("A host name, user name or home path was replaced in", packed.index.altered),
        ("Referred to, and not packed", packed.referred_to),
        ("Whoever reproduces it must set", packed.secrets),
    ):
        lines += [f"{words}: {', '.join(names)}."] if names else []
    for line in lines:
        print(plain(line))
