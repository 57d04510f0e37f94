"""Opens text files as editors and spreadsheets save them."""

import codecs
import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from enginebench.errors import InputError, suggest


def missing_file(path: Path) -> str:
    names = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = suggest(path.name, names)
    return f"{path}: no such file. {hint if hint.startswith('Did') else 'Check the path.'}"


def open_text(path: Path) -> TextIO:
    """UTF-8 or UTF-16, with or without a byte-order mark; else Windows-1252."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file.")
    try:
        with path.open("rb") as file:
            head = file.read(1 << 20)
    except FileNotFoundError:
        raise InputError(missing_file(path)) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    return path.open(encoding=_encoding(path, head), errors="replace")


def _encoding(path: Path, head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in head:
        raise InputError(f"{path}: not a text file. Save it as UTF-8 text.")
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def column_name(header: str) -> str:
    """`TTFT (ms)` and `ttft_ms` are the same column."""
    return re.sub(r"\W+", "_", header.strip().lower()).strip("_")


class Table:
    """A CSV file, streamed. Finds the delimiter, and the header below any title rows."""

    def __init__(self, path: Path, is_header: Callable[[set[str]], bool], expected: str) -> None:
        self.path = path
        with open_text(path) as file:
            head = list(itertools.islice(file, 50))
        for index, line in enumerate(head):
            for delimiter in ",;\t|":
                columns = [
                    column_name(cell)
                    for cell in next(csv.reader([line[:10_000]], delimiter=delimiter), [])
                ]
                if is_header(set(columns)):
                    self.columns, self.delimiter, self._header_line = columns, delimiter, index + 1
                    self._refuse_repeated_columns()
                    return
        raise InputError(f"{path}: found no header row. It needs {expected}.")

    def _refuse_repeated_columns(self) -> None:
        for name in filter(None, self.columns):
            if self.columns.count(name) > 1:
                place = f"{self.path}:{self._header_line}"
                raise InputError(f'{place}: the column "{name}" appears twice. Remove one.')

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row that is not empty, with its line number."""
        csv.field_size_limit(16_000_000)
        with open_text(self.path) as file:
            lines = itertools.islice(file, self._header_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            try:
                for cells in reader:
                    line = reader.line_num + self._header_line
                    if any(cell.strip() for cell in cells) and not self._is_header(cells):
                        yield line, self._row(line, cells)
            except csv.Error as error:
                line = reader.line_num + self._header_line
                raise InputError(f"{self.path}:{line}: {error}. Check its quotes.") from None

    def _is_header(self, cells: list[str]) -> bool:
        """Files joined end to end repeat their header."""
        return all(column_name(a) == b for a, b in zip(cells, self.columns, strict=False))

    def _row(self, line: int, cells: list[str]) -> dict[str, str]:
        if any(cell.strip() for cell in cells[len(self.columns) :]):
            raise InputError(
                f"{self.path}:{line}: {len(cells)} values under {len(self.columns)} columns. "
                f'Put quotes around values that hold "{self.delimiter}".'
            )
        padded = itertools.chain(cells, itertools.repeat(""))
        return {name: cell.strip() for name, cell in zip(self.columns, padded, strict=False)}


_SPACING = re.compile(r"[\s'\u2019]")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def decimal_mark(text: str) -> str | None:
    """The decimal mark that a number proves, if it proves one: `1,234` proves none."""
    text = _SPACING.sub("", text)
    marks = [character for character in text if character in ".,"]
    if not marks or _AMBIGUOUS.fullmatch(text):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1]


def parse_number(text: str, mark: str) -> float:
    """A finite number written with this decimal mark. Raises ValueError otherwise."""
    text = _SPACING.sub("", text)
    group = "," if mark == "." else "."
    if group in text and not re.match(rf"[-+]?\d{{1,3}}(\{group}\d{{3}})+(\{mark}|$)", text):
        raise ValueError(text)
    value = float(text.replace(group, "").replace(mark, "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def parse_count(name: str, value: object, least: int, most: int) -> int:
    """A whole number. Spreadsheets write 1024 as `1,024`, `1.024`, `1 024` or `1024.0`."""
    text = str(value).strip()
    mark = decimal_mark(text) or ("," if "." in text else ".")
    try:
        number = value if isinstance(value, float) else parse_number(text, mark)
    except ValueError:
        number = math.nan
    if not (least <= number <= most and number.is_integer()):
        raise ValueError(f'{name} is "{text}". It must be a whole number, {least} to {most:,}.')
    return int(number)
