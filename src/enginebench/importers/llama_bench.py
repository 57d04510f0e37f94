"""`llama-bench -o json`, `-o jsonl` or `-o csv`: one sequence at a time, with no server.

A test's repetitions share one process and its luck, so they are the rounds of one run.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from enginebench.analyse.row import Row
from enginebench.errors import InputError
from enginebench.importers.figures import Imported, local_moment, positive
from enginebench.textfiles import numbered_lines
from enginebench.workloads.csvfiles import CsvFile, column_name
from enginebench.workloads.numbers import parse_count, parse_number

TOOL = "llama-bench"
_TEST = ("n_prompt", "n_gen", "n_depth")
_OUTCOME = ("test_time", "avg_", "stddev_", "samples_")
_NEEDED = {"avg_ns", "n_prompt", "n_gen"}
_HEAD_LINES = 200
_NOT_READ = {
    "Markdown": re.compile(r"\|\s*test\s*\|\s*t/s\s*\|"),
    "SQL": re.compile(r"(CREATE TABLE IF NOT EXISTS|INSERT INTO) (llama_bench|test) \("),
}


def table_format(path: Path) -> str | None:
    """Return "CSV", "Markdown" or "SQL" for a table that llama-bench printed, or else None."""
    for _, text in itertools.islice(numbered_lines(path), _HEAD_LINES):
        line = text[:10_000]
        if found := next((name for name, sign in _NOT_READ.items() if sign.search(line)), None):
            return found
        if {column_name(cell) for cell in re.split(r"[,;\t|]", line)} >= _NEEDED:
            return "CSV"
    return None


def table_tests(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each test of a CSV with its line, as the JSON output would give the test."""
    if (kind := table_format(path)) != "CSV":
        raise InputError(
            f"{path}: this is llama-bench's {kind} output, which `compare` does not read. "
            "Run llama-bench with `-o jsonl`, which keeps every setting and the exact times."
        )
    for line, cells in CsvFile(path, _NEEDED.issubset, f"the columns {', '.join(sorted(_NEEDED))}"):
        test: dict[str, Any] = {name: text for name, text in cells.items() if name}
        try:
            if cells.get("test_time") == "":
                raise ValueError("test_time is empty. Remove added rows, such as totals.")
            for name in (name for name in (*_TEST, "avg_ns") if name in cells):
                test[name] = parse_count(name, cells[name], 0, 10**15)
            test["avg_ts"] = _tokens_per_s(cells.get("avg_ts", ""), test)
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        yield line, test


def _tokens_per_s(text: str, test: dict[str, Any]) -> float:
    """Read avg_ts. The test's own time settles whether a spreadsheet's 1,234 is over a thousand."""
    by_time = 1e9 * (test["n_prompt"] + test["n_gen"]) / max(test["avg_ns"], 1)
    readings = []
    for mark in ".,":
        with suppress(ValueError):
            readings.append(parse_number(text, mark))
    if not readings:
        raise ValueError(f'avg_ts is "{text}". Write a plain number, such as 12.5.')
    return min(readings, key=lambda reading: abs(reading - by_time))


def recognises(test: dict[str, Any]) -> bool:
    return test.keys() >= _NEEDED


def read(test: dict[str, Any]) -> Iterator[Imported]:
    prompt, generated, depth = (int(test.get(key, 0)) for key in _TEST)
    if (time_ms := positive(test["avg_ns"], 1e-6)) is None:
        raise ValueError("a test took no time")
    parts = [f"{name}{tokens}" for name, tokens in (("pp", prompt), ("tg", generated)) if tokens]
    row = Row(
        "",
        0,
        "+".join(parts) + (f" @ d{depth}" if depth else ""),
        1,
        input_tokens=prompt or None,
        output_tokens=generated or None,
        started=local_moment(test.get("test_time")),
    )
    if not generated:
        row.ttft_ms = time_ms
    elif prompt:  # its own rate counts the prompt's tokens too
        row.e2e_ms, row.output_tokens_per_s = time_ms, 1000 * generated / time_ms
    else:
        row.tpot_ms, row.output_tokens_per_s = time_ms / generated, positive(test.get("avg_ts"))
    # A Windows path takes either kind of slash.
    settings = {"model": PureWindowsPath(test.get("model_filename", "")).stem} | {
        key: value for key, value in test.items() if not key.startswith((*_TEST, *_OUTCOME))
    }
    yield Imported(row, settings=settings)
