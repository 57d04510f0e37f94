"""enginebench reproduce"""

import argparse
import sys
from dataclasses import asdict

from enginebench.cli.common import hardware_flag, print_json
from enginebench.cli.run import run_execution
from enginebench.errors import StepError
from enginebench.sharing.preview import preview_lines, preview_of, variable_uses, visible
from enginebench.sharing.reproduce import Reproduction, opened


def main(arguments: argparse.Namespace) -> int:
    with opened(arguments.source) as unpacked:
        reproduction = Reproduction(
            unpacked,
            arguments.source,
            arguments.results,
            files=arguments.files,
            hardware=hardware_flag(arguments.hardware) if arguments.hardware else None,
            is_nearest=arguments.nearest,
        )
        if arguments.dry_run and arguments.json:
            _print_as_json(reproduction)
            return 0
        _show(reproduction, arguments)
        if arguments.dry_run:
            return 0
        reproduction.require_needs()
        if sys.stdin and sys.stdin.isatty() and not arguments.yes:
            _confirm()
        execution = reproduction.begin()
    as_a_plain_run = {"smoke": False, "remeasure": False, "snakemake": []}
    return run_execution(execution, argparse.Namespace(**vars(arguments) | as_a_plain_run))


def _show(reproduction: Reproduction, arguments: argparse.Namespace) -> None:
    study, lock = reproduction.study, reproduction.lock
    lines = [
        f"{study.name}, locked by enginebench {lock.enginebench}, would run into "
        f"{reproduction.folder}. Go on only if you trust these commands and images.",
        *preview_lines(study),
        *(f"It brings the file {file.path} ({file.role})." for file in lock.files),
        *(variable_uses(study) or ["The study names none of your environment variables."]),
    ]
    if arguments.dry_run:
        lines += [*reproduction.needs.missing, *reproduction.needs.changed, "Nothing was run."]
    stream = sys.stdout if arguments.dry_run else sys.stderr
    print("\n".join(map(visible, lines)), file=stream, flush=True)


def _print_as_json(reproduction: Reproduction) -> None:
    study = reproduction.study
    print_json(
        {
            "name": study.name,
            "runtime": study.runtime,
            "variants": {name: asdict(preview_of(one)) for name, one in study.variants.items()},
            "files": [file.path for file in reproduction.lock.files],
            "variables": variable_uses(study),
            "missing": [*reproduction.needs.missing, *reproduction.needs.changed],
        }
    )


def _confirm() -> None:
    print("Run this? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise StepError("Nothing was run.")
