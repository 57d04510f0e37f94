"""Streams the Mooncake, Bailian, BurstGPT and Azure traces."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from enginebench.errors import InputError
from enginebench.study.workload import MAX_DURATION_S, MAX_REQUESTS, MAX_TOKENS, Workload
from enginebench.workloads.csvfiles import CsvFile
from enginebench.workloads.jsonfiles import json_objects, looks_like_json
from enginebench.workloads.numbers import decimal_mark, parse_count, parse_number

BLOCK_TOKENS = 512
"""What one of Mooncake's hash ids stands for."""
_BAILIAN_BLOCK_TOKENS = 16
_ROWS_THAT_SHOW_THE_LAYOUT = 100


class Arrival(NamedTuple):
    time_s: float
    input_tokens: int
    output_tokens: int
    blocks: tuple[int, ...] = ()
    block_tokens: int = BLOCK_TOKENS
    """How many tokens each id in `blocks` stands for."""


def _tokens(row: dict[str, Any], key: str) -> int:
    return parse_count(key, row.get(key, ""), 0, MAX_TOKENS)


def _number(row: dict[str, Any]) -> float:
    text = str(row.get("timestamp", ""))
    if "," in text and not decimal_mark(text):
        raise ValueError(f'timestamp "{text}" could be thousands or a fraction. Use a point.')
    try:
        return parse_number(text, decimal_mark(text) or ".")
    except ValueError:
        raise ValueError(f'timestamp is "{text}". It must be a number.') from None


def is_bailian(row: dict[str, Any]) -> bool:
    """Bailian's rows have Mooncake's keys too, but count in seconds and in blocks of 16 tokens."""
    return "chat_id" in row and "parent_chat_id" in row


def block_ids(row: dict[str, Any], input_tokens: int, block_tokens: int) -> tuple[int, ...]:
    """Return a request's ids. Raises ValueError if there are more than its prompt has blocks."""
    blocks = row.get("hash_ids") or []
    if not isinstance(blocks, list) or not set(map(type, blocks)) <= {int}:
        raise ValueError("hash_ids must be a list of whole numbers.")
    if len(blocks) > math.ceil(input_tokens / block_tokens):
        raise _misfit(len(blocks), input_tokens, block_tokens)
    return tuple(blocks)


def blocks_of(
    row: dict[str, Any], input_tokens: int, stated_tokens: int | None
) -> tuple[tuple[int, ...], int]:
    """Return the ids of a Mooncake or Bailian row, and how many tokens each stands for.

    `stated_tokens` is the row's `block_size`. Only with it may the ids cover less than the prompt.
    """
    block_tokens = stated_tokens or (_BAILIAN_BLOCK_TOKENS if is_bailian(row) else BLOCK_TOKENS)
    blocks = block_ids(row, input_tokens, block_tokens)
    if blocks and not stated_tokens and len(blocks) < input_tokens // block_tokens:
        raise _misfit(len(blocks), input_tokens, block_tokens)
    return blocks, block_tokens


def _misfit(ids: int, input_tokens: int, block_tokens: int) -> ValueError:
    return ValueError(
        f"{ids:,} hash_ids do not fit a prompt of {input_tokens:,} tokens in blocks of "
        f"{block_tokens}. Give the tokens that one id stands for as `block_size`, beside the ids."
    )


def _mooncake(row: dict[str, Any]) -> Arrival:
    time_s = _number(row) if is_bailian(row) else _number(row) / 1000
    lengths = _tokens(row, "input_length"), _tokens(row, "output_length")
    if not all(lengths):
        return Arrival(time_s, *lengths)
    stated_tokens = _tokens(row, "block_size") if row.get("block_size") else None
    return Arrival(time_s, *lengths, *blocks_of(row, lengths[0], stated_tokens))


def is_read_otherwise(path: Path) -> bool:
    """Return whether earlier releases misread this trace, by taking it for Mooncake's."""
    with suppress(InputError):  # the checks before a run report it
        rows = json_objects(path) if looks_like_json(path) else iter(())
        return any(
            is_bailian(row) or (row.get("block_size") or BLOCK_TOKENS) != BLOCK_TOKENS
            for _, row in itertools.islice(rows, _ROWS_THAT_SHOW_THE_LAYOUT)
        )
    return False


def _burstgpt(row: dict[str, Any]) -> Arrival:
    return Arrival(_number(row), _tokens(row, "request_tokens"), _tokens(row, "response_tokens"))


def _azure(row: dict[str, Any]) -> Arrival:
    row = {name.replace("_", ""): text for name, text in row.items()}
    try:
        moment = datetime.fromisoformat(row["timestamp"])
    except ValueError:
        raise ValueError(
            f'TIMESTAMP is "{row["timestamp"]}". Write it like 2023-11-16 18:17:03.979.'
        ) from None
    time_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Arrival(time_s, _tokens(row, "contexttokens"), _tokens(row, "generatedtokens"))


_CSV_FORMATS = {
    frozenset({"timestamp", "request_tokens", "response_tokens"}): _burstgpt,
    frozenset({"timestamp", "contexttokens", "generatedtokens"}): _azure,
    frozenset({"timestamp", "context_tokens", "generated_tokens"}): _azure,
}
_CSV_COLUMNS = (
    "BurstGPT's columns (Timestamp, Request tokens, Response tokens) or Azure's "
    "(TIMESTAMP, ContextTokens, GeneratedTokens)"
)


def _open(path: Path) -> tuple[Iterable[tuple[int, Any]], Callable[[Any], Arrival]]:
    if looks_like_json(path):
        return json_objects(path), _mooncake
    table = CsvFile(path, lambda names: any(need <= names for need in _CSV_FORMATS), _CSV_COLUMNS)
    return table, next(read for need, read in _CSV_FORMATS.items() if need <= set(table.columns))


def _arrivals(path: Path) -> Iterator[Arrival]:
    rows, read = _open(path)
    latest = float("-inf")
    for line, row in rows:
        try:
            arrival = read(row)
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        if arrival.time_s < latest:
            raise InputError(f"{path}:{line}: earlier than the row above. Sort the trace by time.")
        latest = arrival.time_s
        if arrival.input_tokens and arrival.output_tokens:  # 0 marks a request that failed
            yield arrival


def replay(workload: Workload) -> Iterator[Arrival]:
    """The part of the trace that the workload asks for, timed from its first request."""
    first = None
    for arrival in itertools.islice(_arrivals(Path(str(workload.trace))), workload.requests):
        first = arrival.time_s if first is None else first
        due_s = (arrival.time_s - first) / workload.trace_speed
        if workload.duration_s and due_s >= workload.duration_s:
            return
        yield arrival._replace(time_s=due_s)


def check_trace(workload: Workload) -> tuple[int, float, int]:
    """Reads what will be replayed. Returns its requests, seconds and longest request."""
    path = Path(str(workload.trace))
    fix = "Set requests or duration_s to replay its start"
    too_many = InputError(f"{path}: a replay is limited to {MAX_REQUESTS:,} requests. {fix}.")
    if not (workload.requests or workload.duration_s) and _lines(path) > MAX_REQUESTS + 50:
        raise too_many
    count, seconds, longest = 0, 0.0, 0
    for count, arrival in enumerate(replay(workload), 1):
        seconds = arrival.time_s
        longest = max(longest, arrival.input_tokens + arrival.output_tokens)
        if count > MAX_REQUESTS:
            raise too_many
        if seconds > MAX_DURATION_S:
            raise InputError(f"{path}: a replay is limited to one day. {fix}, or trace_speed.")
    if not count:
        raise InputError(f"{path}: it holds no requests.")
    return count, seconds, longest


def _lines(path: Path) -> int:
    if not path.is_file():
        return 0
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 22), b""))
