"""Finds a log's files, tells its format by its keys, and streams the parts of its conversations."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from enginebench.errors import InputError
from enginebench.textfiles import numbered_lines
from enginebench.workloads.csvfiles import CsvFile
from enginebench.workloads.jsonfiles import json_objects, looks_like_json
from enginebench.workloads.sessions import gateways, hashed, transcripts
from enginebench.workloads.sessions.entries import Note, Part, Row, objects_of
from enginebench.workloads.sessions.made_up import made_up
from enginebench.workloads.traces import is_bailian

_Reader = Callable[[Row], Iterable[Part | Note]]
_KNOWN = (
    "OpenAI's `messages`, ShareGPT's `conversations`, LiteLLM's logs, Langfuse's observations, "
    "OpenTelemetry's `resourceSpans`, the files of AIPerf and agentperf-local, and the traces of "
    "Mooncake, Bailian and Weka"
)
# AIPerf lets one file mix rows that have text with rows that have only lengths.
_MAY_MIX = {"Mooncake", "Mooncake with sessions"}


class Found(NamedTuple):
    format: str
    file: Path
    line: int
    part: Part | Note


class _Listed(NamedTuple):
    file: Path
    requests: int | None = None
    """How many requests a manifest says that the file holds."""


def log_files(path: Path) -> list[Path]:
    """Return every file whose content makes up the log, such as a manifest and its traces."""
    with suppress(InputError):  # reading the log reports it
        manifest, listed = _listing(path)
        return [*([manifest] if manifest else []), *(entry.file for entry in listed)]
    return [path]


def read_parts(path: Path) -> Iterator[Found]:
    readers = _readers()
    first = None
    for file, expected in _listing(path)[1]:
        line = count = 0
        for line, row in _rows(file):
            count += 1
            name = _format_of(row)
            if name is None:
                raise InputError(
                    f"{file}:{line}: this entry is in no known format of conversations. "
                    f"These can be read: {_KNOWN}."
                )
            first = first or name
            if name != first and not {name, first} <= _MAY_MIX:
                raise InputError(
                    f"{file}:{line}: this entry is in the format {name}, and those before it in "
                    f"the format {first}. Add its missing keys, or give each format its own file."
                )
            try:
                for part in readers[name](row):
                    yield Found(first, file, line, part)
            except ValueError as error:
                raise InputError(f"{file}:{line}: {error}") from None
            except (AttributeError, LookupError, TypeError, RecursionError):
                raise InputError(
                    f"{file}:{line}: a field of this entry is missing, or has another type than "
                    f"in the format {name}. Correct or remove the entry."
                ) from None
        if expected is not None and count < expected:
            raise InputError(
                f"{file}:{max(line, 1)}: the file is cut short. It ends after {count} of the "
                f"{expected} requests that its manifest lists. Copy it again."
            )


def _readers() -> dict[str, _Reader]:
    return {
        "made-up agent": made_up,
        "OpenTelemetry": gateways.opentelemetry,
        "LiteLLM spend log": gateways.litellm,
        "LiteLLM callback log": gateways.litellm,
        "Langfuse": gateways.langfuse,
        "agentperf-local": transcripts.agentperf,
        "AIPerf multi-turn": transcripts.aiperf_turns,
        "Weka": hashed.Weka(),
        "Bailian": hashed.mooncake,
        "Mooncake": hashed.mooncake,
        "Mooncake with sessions": _mooncake_with_sessions,
        "ShareGPT": transcripts.sharegpt,
        "OpenAI messages": transcripts.openai,
    }


def _mooncake_with_sessions(row: Row) -> Iterable[Part | Note]:
    has_text = "messages" in row or "text_input" in row
    return transcripts.aiperf_row(row) if has_text else hashed.mooncake(row)


def _format_of(row: Row) -> str | None:
    """Return the first format that fits. Many formats have `messages`, so that key comes last."""
    is_text_row = "text_input" in row or ("messages" in row and _is_one_request(row))
    fits = {
        "made-up agent": "made_up" in row,
        "OpenTelemetry": "resourceSpans" in row,
        "Langfuse": gateways.is_langfuse(row),
        "LiteLLM spend log": "startTime" in row and "request_id" in row,
        "LiteLLM callback log": "startTime" in row and ("call_type" in row or "messages" in row),
        "agentperf-local": "target_output_tokens" in row or "conversation_idx" in row,
        "AIPerf multi-turn": isinstance(row.get("turns"), list),
        "Weka": isinstance(row.get("requests"), list),
        "Bailian": is_bailian(row),
        "Mooncake with sessions": is_text_row or ("input_length" in row and "session_id" in row),
        "Mooncake": "input_length" in row,
        "ShareGPT": "conversations" in row,
        "OpenAI messages": "messages" in row or "conversation" in row,
    }
    return next((name for name, does_fit in fits.items() if does_fit), None)


def _is_one_request(row: Row) -> bool:
    """Tell AIPerf's row, which is one turn, from a line that holds a whole conversation."""
    if "output_length" in row or "delay" in row:
        return True
    messages = row["messages"]
    last = messages[-1] if isinstance(messages, list) and messages else None
    return "session_id" in row and isinstance(last, dict) and last.get("role") != "assistant"


def _rows(file: Path) -> Iterator[tuple[int, Row]]:
    if not looks_like_json(file):
        yield from _csv_file(file)
        return
    for line, row in json_objects(file, must_close=True):
        page = row.get("data")  # the APIs of LiteLLM and Langfuse wrap their rows
        if isinstance(page, list) and all(isinstance(item, dict) for item in page):
            yield from ((line, item) for item in ([row] if _format_of(row) else page))
        else:
            yield line, row


def _csv_file(file: Path) -> CsvFile:
    """Open Langfuse's CSV export, which is the only log that is not JSON."""
    line = next((number for number, text in numbered_lines(file) if text.strip()), None)
    if line is None:
        raise InputError(f"{file}: it is empty. Name a log of conversations.")
    expected = f"Langfuse's columns `type` and `input`, or else JSON from line {line} on"
    return CsvFile(file, lambda names: {"type", "input"} <= names, expected)


def _listing(path: Path) -> tuple[Path | None, list[_Listed]]:
    """Return the log's manifest, if it has one, and the files that hold its entries."""
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.suffix in (".json", ".jsonl"))
        manifests = [file for file in files if file.name.startswith("manifest")]
        if len(manifests) > 1:
            names = ", ".join(file.name for file in manifests)
            raise InputError(f"{path}: the folder has several manifests. Name one of {names}.")
        if not files:
            raise InputError(f"{path}: the folder holds no .json or .jsonl file. Name the log.")
        return _listing(manifests[0]) if manifests else (None, [_Listed(file) for file in files])
    line, first = next(_rows(path), (1, {}))
    if "tasks" not in first or _format_of(first):
        return None, [_Listed(path)]
    try:
        return path, [_task(path, task) for task in objects_of(first["tasks"], "tasks")]
    except ValueError as error:
        raise InputError(f"{path}:{line}: {error}") from None


def _task(manifest: Path, task: Row) -> _Listed:
    trace, requests = task.get("trace"), task.get("model_calls")
    if not isinstance(trace, str) or Path(trace).is_absolute() or ".." in Path(trace).parts:
        raise ValueError("each task needs a `trace`: the path of a file in the manifest's folder.")
    return _Listed(manifest.parent / trace, requests if isinstance(requests, int) else None)
