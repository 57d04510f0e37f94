"""A CSV with the columns of runs.csv, as we write it or as a spreadsheet saves it again."""

import difflib
import re
import typing
import unicodedata
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from enginebench.analyse.metrics import METRICS
from enginebench.analyse.row import Row, mean_of, values
from enginebench.errors import InputError, suggest
from enginebench.importers.figures import UNNAMED
from enginebench.workloads.csvfiles import CsvFile
from enginebench.workloads.numbers import decimal_mark, parse_count, parse_number

_KINDS = {
    name: (*typing.get_args(hint), hint)[0] for name, hint in typing.get_type_hints(Row).items()
}
_BLANKS = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none"}
# A spreadsheet saves a truth value in its own language.
_TRUTHS = dict.fromkeys(("true", "1", "yes", "wahr", "vrai", "verdadero", "vero"), True)
_TRUTHS |= dict.fromkeys(("false", "0", "no", "falsch", "faux", "falso"), False)
_NEVER_ZERO = ("output_tokens_per_s", "ttft_ms", "tpot_ms", "e2e_ms", "concurrency", "rate")
_COLUMNS = f"the columns variant and run, and one of {', '.join(METRICS)}"


def read_runs(path: Path, mark: str | None = None) -> list[Row]:
    table = CsvFile(path, lambda names: "variant" in names and len(names) > 1, _COLUMNS)
    _check_columns(table)
    lines = list(table)
    mark = mark or _decimal_mark(table, lines)
    groups: dict[tuple[Any, ...], list[Row]] = {}
    numbers: dict[str, int] = {}
    for line, cells in lines:
        try:
            fields = {
                name: _value(name, text, mark) for name, text in cells.items() if name in _KINDS
            }
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        for name in ("variant", "run", "workload", "concurrency"):
            may_be_blank = name == "concurrency" and ("rate" in cells or "max_load" in cells)
            if name in cells and fields[name] is None and not may_be_blank:
                raise InputError(f"{path}:{line}: {name} is empty. Fill it in, or remove the row.")
        run = numbers.setdefault(fields["run"], len(numbers) + 1)
        fields |= {"run": run, "workload": fields.get("workload", UNNAMED)}
        row = Row(**fields)
        rounds = groups.setdefault((row.variant, row.run, row.cell), [])
        if rounds and {rounds[0].steady, row.steady} == {True, False}:
            raise InputError(
                f"{path}:{line}: steady differs from an earlier row of the same run and cell. "
                "Bursts and steady users cannot be averaged, so give the workloads different names."
            )
        rounds.append(row)
    if not groups:
        raise InputError(f"{path}: it has a header, but no rows.")
    return _one_spelling([_averaged(rows) for rows in groups.values()])


def _check_columns(table: CsvFile) -> None:
    unknown = [name for name in table.columns if name and name not in _KINDS]
    absent = [
        name for name in ("run", "workload", "concurrency", *METRICS) if name not in table.columns
    ]
    # A misspelt `concurrency` would pool different loads without a word.
    for name in unknown:
        if difflib.get_close_matches(name, absent, cutoff=0.85):
            raise InputError(f'{table.path}: unknown column "{name}". {suggest(name, absent)}')
    if "run" in absent or set(METRICS) <= set(absent):
        raise InputError(f"{table.path}: it needs {_COLUMNS}. It has {', '.join(table.columns)}.")


def _decimal_mark(table: CsvFile, lines: list[tuple[int, dict[str, str]]]) -> str:
    """From a number that proves it, or else from the delimiter that goes with it."""
    texts = [
        (line, text)
        for line, cells in lines
        for name, text in cells.items()
        if _KINDS.get(name) is float and re.search(r"\d[.,]\d", text)
    ]
    if proved := next((mark for _, text in texts if (mark := decimal_mark(text))), None):
        return proved
    usual = "," if table.delimiter == ";" else "."
    for line, text in texts:
        if usual not in text:
            raise InputError(
                f'{table.path}:{line}: "{text}" could have a decimal mark or a thousands mark. '
                "Give --decimal . or --decimal ,"
            )
    return usual


def _value(name: str, text: str, mark: str) -> Any:
    kind = _KINDS[name]
    text = text if kind is str else unicodedata.normalize("NFKC", text)
    if name == "started":
        return _moment(text)
    if kind is str or name == "run":
        text = unicodedata.normalize("NFC", re.sub(r"^'(?='*[-=+@])", "", text))
        return (re.sub(r"[.,]0+$", "", text).lstrip("0") or text if name == "run" else text) or None
    if text.lower() in _BLANKS:
        return None
    if kind is bool:
        if (truth := _TRUTHS.get(text.lower())) is None:
            raise ValueError(f'{name} is "{text}". Write true or false, or leave it empty.')
        return truth
    least = -(10**6) if name == "template_tokens" else int(name in _NEVER_ZERO)
    if kind is int:
        return parse_count(name, text, least, 10**12)
    try:
        number = parse_number(text, mark)
    except ValueError:
        raise ValueError(f'{name} is "{text}". Write a plain number, such as 12{mark}5.') from None
    if name in METRICS and (number < 0 or (least and number == 0) or number > 1e15):
        raise ValueError(
            f'{name} is "{text}", which cannot be measured. Correct it or leave it empty.'
        )
    return number


def _moment(text: str) -> str | None:
    """Only two checks use the time, and they say so when it is missing."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        return None


def _averaged(rows: list[Row]) -> Row:
    """Rows of one run are its rounds. They share its luck, so they count once."""
    if len(rows) == 1:
        return rows[0]
    means = {name: mean_of(rows, name) for name, kind in _KINDS.items() if kind is float}
    counts = ("requests_ok", "requests_failed", "short_outputs")
    totals = {name: sum(found) for name in counts if (found := values(rows, name))}
    changes: dict[str, Any] = means | totals | {"rate": rows[0].rate}
    return replace(rows[0], **changes)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _one_spelling(rows: list[Row]) -> list[Row]:
    """`vLLM` and `vllm` are one name, unless both have the same run of the same cell."""
    first: dict[str, str] = {}
    folded = [
        replace(
            row,
            variant=first.setdefault(f"v {_folded(row.variant)}", row.variant),
            workload=first.setdefault(f"w {_folded(row.workload)}", row.workload),
        )
        for row in rows
    ]
    return (
        folded if len({(row.variant, row.run, row.cell) for row in folded}) == len(rows) else rows
    )
