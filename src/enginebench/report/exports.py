"""CSV and Markdown in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from enginebench.analyse.recommendation.report import Recommendation
from enginebench.analyse.row import CellId
from enginebench.analyse.summary import Gate, Verdicts
from enginebench.printable import plain
from enginebench.report import decision, quality, tables, traffic
from enginebench.report.table import Table
from enginebench.report.words import key_to, spelled_out

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_field, row) for row in (columns, *rows))
    return output.getvalue()


def _field(value: Any) -> Any:
    value = value.csv_name if isinstance(value, CellId) else value
    is_formula = isinstance(value, str) and value.lstrip("'").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def escape_markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"([\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
    # A pull request would turn these into mentions and links.
    text = text.replace("@", "@\u2060").replace("://", ":\u2060//")
    return " ".join(text.split())


def markdown_table(table: Table) -> str:
    rule = ["--:" if table.is_numeric(index) else "---" for index in range(len(table.columns))]
    head, *body = ([escape_markdown(c) for c in row] for row in (table.headers, *table.text_rows()))
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def markdown_verdicts(summary: Verdicts, gate: Gate | None) -> str:
    """Write a comment for a pull request, with the statistics one click below the answer."""
    parts = [f"**{escape_markdown(gate.message)}**"] if gate else []
    if summary.recommendation:
        parts += _markdown_recommendation(summary, summary.recommendation)
    if len(summary.ranking) > 2:
        parts += [escape_markdown(summary.answer), markdown_table(tables.ranking_to_read(summary))]
    for answer in summary.headline:
        parts.append(f"### {escape_markdown(answer.answer)}")
        for cause in decision.sure_causes(summary):
            if cause.pair == (answer.baseline, answer.candidate):
                parts += [escape_markdown(cause.answer), _bullets(decision.cause_lines(cause))]
    parts.append("<details><summary>The statistics and the checks</summary>")
    parts += [_bullets(answer.details) for answer in summary.headline]
    shown = [tables.comparisons(summary), quality.quality_to_read(summary), quality.marks(summary)]
    shown += [traffic.conversations(summary), traffic.reuse(summary)]
    shown += [tables.roofline(summary), tables.checks(summary)]
    for table in (table.without_empty_columns() for table in shown if table.rows):
        parts += [key_to(table.columns), markdown_table(table)]
    parts.append("</details>")
    return "\n\n".join(part.rstrip() for part in parts if part) + "\n"


def _markdown_recommendation(summary: Verdicts, chosen: Recommendation) -> list[str]:
    lines = [decision.explanation(chosen), *chosen.warnings, decision.caution(summary)]
    parts = [f"## {escape_markdown(chosen.headline)}", *map(escape_markdown, lines)]
    if chosen.deploy_command:
        # An indented block, unlike a fenced one, cannot be closed by anything in the command.
        block = "\n".join(f"    {plain(line)}" for line in chosen.deploy_command.splitlines())
        parts += ["The command to deploy it:", block]
    parts.append(escape_markdown(chosen.runner_up_reason or ""))
    if chosen.would_change:
        parts += ["What would change the choice:", _bullets(chosen.would_change)]
    if (options := decision.options(summary)).rows:
        parts.append(markdown_table(options))
    return [*parts, escape_markdown(chosen.assumptions or "")]


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {escape_markdown(spelled_out(line))}" for line in lines)
