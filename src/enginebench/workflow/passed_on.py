"""The arguments after `--`, which are Snakemake's. Its own parser says what they mean."""

from argparse import Namespace
from itertools import takewhile
from pathlib import Path
from typing import Any

from enginebench.errors import InputError

# With any of these options set, Snakemake runs no job.
_QUESTIONS = (
    *("dryrun", "dag", "rulegraph", "filegraph", "d3dag", "lint", "print_compilation"),
    *("summary", "detailed_summary", "delete_all_output", "delete_temp_output", "unlock"),
    *("list_rules", "list_target_rules", "list_changes", "list_untracked"),
    *("list_input_changes", "list_params_changes", "cleanup_metadata", "archive"),
)


def _parsed(words: list[str]) -> Namespace:
    from snakemake.cli import get_argument_parser  # slow, and most commands pass nothing on

    parser = get_argument_parser()

    def refuse(message: str) -> None:
        raise InputError(f"After `--`: {message}. `snakemake --help` lists what may stand there.")

    parser.error = refuse
    options: Namespace = parser.parse_args(words)
    return options


def is_a_question(words: list[str]) -> bool:
    if not words:
        return False
    options = _parsed(words)
    only_reports = options.report and not options.report_after_run
    return bool(only_reports or any(getattr(options, name) for name in _QUESTIONS))


def split_config(words: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Return the values of `--config`, as Snakemake reads them, and the other words."""
    if not (words and (entries := _parsed(words).config)):
        return {}, words
    from snakemake.cli import parse_config

    try:
        values = parse_config(entries)
    except ValueError as error:
        raise InputError(f"--config: {error} Write it like 'protocol={{runs: 3}}'.") from None
    words = [
        part for w in words for part in (w.split("=", 1) if w.startswith("--config=") else [w])
    ]
    start = next((i for i, word in enumerate(words) if word in ("--config", "-C")), len(words))
    given = list(takewhile(lambda word: not word.startswith("-"), words[start + 1 :]))
    return values, words[:start] + words[start + 1 + len(given) :]


def from_within(folder: Path, words: list[str]) -> list[str]:
    """Snakemake runs in the study's folder, and the user types paths from their own."""

    def moved(previous: str, word: str) -> str:
        path = Path(word).resolve()
        if previous == "--report" and not word.startswith("-"):
            return str(path)
        return str(path.relative_to(folder)) if "/" in word and folder in path.parents else word

    return [moved(previous, word) for previous, word in zip(["", *words], words, strict=False)]
