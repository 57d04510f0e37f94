"""CSV and Markdown in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from enginebench.analyse.row import CellId
from enginebench.analyse.summary import Gate, Verdicts
from enginebench.report import quality, tables, traffic
from enginebench.report.table import Table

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
    head, *body = ([escape_markdown(c) for c in row] for row in (table.columns, *table.text_rows()))
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def markdown_verdicts(summary: Verdicts, gate: Gate | None) -> str:
    """For a pull request."""
    parts = [f"**{escape_markdown(gate.message)}**"] if gate else []
    if len(summary.ranking) > 2:
        parts += [escape_markdown(summary.answer), markdown_table(tables.ranking_to_read(summary))]
    for answer in summary.headline:
        parts.append(f"### {escape_markdown(answer.answer)}")
        parts.append("\n".join(f"- {escape_markdown(line)}" for line in answer.details))
    shown = [tables.comparisons(summary), quality.quality_to_read(summary), quality.marks(summary)]
    shown += [traffic.conversations(summary), traffic.reuse(summary)]
    shown += [tables.roofline(summary), tables.checks(summary)]
    parts += [markdown_table(t.without_empty_columns()) for t in shown if t.rows]
    return "\n\n".join(part.rstrip() for part in parts) + "\n"
