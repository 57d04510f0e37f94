"""Results in the terminal, in the order of the report: the answer first."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from enginebench.analyse.summary import SUMMARY, CheckReport, Replication, Summary, Verdicts
from enginebench.printable import plain
from enginebench.report import quality, sweeps, tables, traffic
from enginebench.report.files import read_summary
from enginebench.report.replication import side_by_side
from enginebench.report.table import Table

_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red", "skipped": "dim"}
_STYLES |= {"faster": "green", "slower": "red", "invalid": "bold red"}
_STYLES |= {"same": "green", "differs": "yellow", "worse": "red"}
_WIDTH_IN_A_PIPE = 10_000
_MOST_ROWS = 60
_NEEDS_ROOM = ("noise", "can see", "runs needed")


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE, highlight=False)


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text), style or _STYLES.get(text, ""))


def show_table(table: Table) -> None:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, column in enumerate(table.columns):
        shown.add_column(
            _text(column), justify="right" if table.is_numeric(index) else "left", overflow="fold"
        )
    for row in table.text_rows():
        shown.add_row(*map(_text, row))
    _console().print(shown, "")


def _show_titled(table: Table, most: int = _MOST_ROWS) -> None:
    if not table.rows:
        return
    _console().print(_text(table.title, "bold"))
    show_table(table.first(most))
    if (more := len(table.rows) - most) > 0:
        _console().print(_text(f"{more:,} more rows are in the JSON.", "dim"), end="\n\n")


def _show_check(check: CheckReport) -> None:
    _console().print(_text(f"{check.status.upper()} {check.name}", _STYLES[check.status]))
    _console().print(Padding.indent(_text(check.message), 2))


def _show_other_checks(checks: list[CheckReport]) -> None:
    for check in checks:
        # Why the roofline was skipped is something that the user can mend.
        if (check.name, check.status) == ("roofline", "skipped"):
            _show_check(check)
    for status, word in (("pass", "Passed"), ("skipped", "Skipped")):
        if names := [check.name for check in checks if check.status == status]:
            _console().print(_text(f"{word}: {', '.join(names)}", _STYLES[status]))
    _console().print()


def _show_objections(checks: list[CheckReport]) -> bool:
    objections = [c for status in ("fail", "warn") for c in checks if c.status == status]
    for check in objections:
        _show_check(check)
    return bool(objections)


def show_checks(checks: Sequence[dict[str, Any]]) -> None:
    reports = [CheckReport(**check) for check in checks]
    _show_objections(reports)
    _show_other_checks(reports)


def _show_replication(replication: Replication) -> None:
    console = _console()
    console.print(_text(replication.answer, "bold"), end="\n\n")
    for table in side_by_side(replication):
        _show_titled(table)
    if replication.differences:
        console.print(_text("What else differs, with the original first", "bold"))
        for line in replication.differences[:_MOST_ROWS]:
            console.print(Padding.indent(_text(line), 2))
        console.print()


def show_verdicts(summary: Verdicts) -> None:
    console = _console()
    console.print()
    if isinstance(summary, Summary) and summary.is_partial:
        console.print(_text("PARTIAL: these are the finished runs only.", _STYLES["warn"]))
    if isinstance(summary, Summary) and summary.replication:
        _show_replication(summary.replication)
    console.print(_text(summary.answer, "bold"))
    if isinstance(summary, Summary):
        for line in [*summary.findings, summary.ending]:
            console.print(_text(line))
    console.print()
    if _show_objections(summary.checks):
        console.print()
    _show_titled(tables.ranking_to_read(summary))
    if isinstance(summary, Summary):
        _show_titled(sweeps.effects_to_read(summary))
        for one in summary.left_out:
            console.print(_text(f"{one.name} is left out. {one.reason}"))
    _show_titled(quality.quality_to_read(summary))
    _show_titled(quality.marks(summary))
    results = summary.by_pair()
    for answer in summary.headline:
        pair = answer.baseline, answer.candidate
        table = tables.pair_table(pair, results[pair])
        kept = [i for i, column in enumerate(table.columns) if column not in _NEEDS_ROOM]
        _show_titled(table.only(kept), 3 * _MOST_ROWS // len(results) + 1)
        for line in [answer.answer] * (answer.answer != summary.answer) + answer.caveats:
            console.print(Padding.indent(_text(line), 2))
        console.print()
    if not summary.comparisons:
        _show_titled(tables.figures(summary))
    _show_titled(traffic.conversations(summary))
    _show_titled(traffic.reuse(summary))
    _show_titled(tables.roofline(summary))
    for note in [*summary.notes, *quality.remarks(summary)]:
        console.print(_text(f"Note: {note}"))
    _show_other_checks(summary.checks)


def show_results(folder: Path) -> int:
    """Print a finished study, and return its exit status."""
    if not (folder / SUMMARY).exists():  # only an early step was asked for
        return 0
    summary = read_summary(folder)
    show_verdicts(summary)
    page = folder / "report.html"
    print(f"Report: {page}" if page.exists() else f"Summary: {folder / SUMMARY}")
    return tables.exit_status(summary)
