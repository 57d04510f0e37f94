"""The flags of `pack` and `reproduce`."""

import argparse
from pathlib import Path

from enginebench.cli.flags.values import HARDWARE, add_json, path


def add_pack_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=path, metavar="RESULTS", help="one study's results folder")
    add("-o", "--output", type=path, metavar="FILE.zip", help="default: the folder's name")
    add("--no-prompts", action="store_true", help="leave out your prompts and the answers")
    add("--files", type=path, metavar="DIR", help="the study's folder, if it has moved")
    add_json(parser)


def add_reproduce_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=path, metavar="ARCHIVE_OR_FOLDER", help="a pack, or a results folder")
    add(
        "--results",
        type=path,
        default=Path("reproduced"),
        metavar="DIR",
        help="default: reproduced",
    )
    add("-n", "--dry-run", action="store_true", help="show the commands and images, and stop")
    add("-y", "--yes", action="store_true", help="do not ask before starting")
    add("--nearest", action="store_true", help="take the nearest where a pin cannot be had")
    add("--files", type=path, metavar="DIR", help="a folder with files that the pack lacks")
    add("--hardware", metavar="NAME", help=f"of this machine: {HARDWARE}")
    add("--no-report", action="store_true", help="stop at summary.json and the tables")
    add_json(parser)
