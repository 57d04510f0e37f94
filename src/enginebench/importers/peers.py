"""Finds out which tool wrote a file, and reads it."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from enginebench.errors import InputError
from enginebench.importers import aiperf, guidellm, llama_bench, sglang, vllm_bench
from enginebench.importers.figures import Imported, dig
from enginebench.textfiles import read_text
from enginebench.workloads.jsonfiles import json_entries, looks_like_json

_IMPORTERS = (sglang, vllm_bench, aiperf, guidellm, llama_bench)
_TABLE_SUFFIXES = (".csv", ".tsv", ".md", ".txt", ".sql")
_NOT_READ = {
    "GenAI-Perf": ("input_config", "perf_analyzer"),
    "LLMPerf": ("results_ttft_s_mean",),
    "inference-perf": ("load_summary",),
    "vllm bench throughput": ("total_num_tokens",),
    "vllm bench latency": ("avg_latency",),
    "SGLang's offline benchmark": ("successful_requests",),
    "AIPerf, but not its profile_export_aiperf.json": ("metadata", "benchmark_phase"),
}
"""Files that people may take for one of ours to read, each with a key that gives it away."""
_READ = (
    "`compare` reads the results of vllm bench serve, SGLang's serving benchmark, AIPerf "
    "(profile_export_aiperf.json), GuideLLM and llama-bench. Put other figures in a CSV with "
    "the columns of runs.csv. For our own results, name the folder."
)


@dataclass
class PeerResult:
    """One of a file's JSON objects, or one row of its table."""

    line: int
    tool: str
    digest: str
    runs: list[Imported]


def _documents(path: Path) -> Iterator[tuple[int, Any]]:
    """One large object is read far faster whole than as a stream."""
    if not looks_like_json(path) and llama_bench.table_format(path):
        return llama_bench.table_tests(path)
    try:
        whole = json.loads(read_text(path)) if path.suffix != ".jsonl" else None
    except (ValueError, RecursionError):
        whole = None
    return iter([(1, whole)]) if isinstance(whole, dict) else json_entries(path)


def _importer(document: Any) -> ModuleType | None:
    is_object = isinstance(document, dict)
    return next((one for one in _IMPORTERS if is_object and one.recognises(document)), None)


def _other_tool(document: Any) -> str | None:
    return next((tool for tool, keys in _NOT_READ.items() if dig(document, *keys)), None)


def peer_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The result files under a folder, and its other files that may be taken for results."""
    found: list[Path] = []
    others: list[Path] = []
    for path in sorted(path for path in folder.rglob("*.*") if path.is_file()):
        # A sweep's summary.json repeats its runs.
        if path.suffix in (".json", ".jsonl") and path.name != "summary.json":
            (found if _is_peer_file(path) else others).append(path)
        elif path.suffix.lower() in _TABLE_SUFFIXES:
            with suppress(InputError):  # a file that is not text is no result
                if kind := llama_bench.table_format(path):
                    (found if kind == "CSV" else others).append(path)
    # A table among the others is refused with advice, so it comes first.
    return found, sorted(others, key=lambda path: path.suffix.lower() not in _TABLE_SUFFIXES)


def _is_peer_file(path: Path) -> bool:
    if path.suffix == ".jsonl" and not looks_like_json(path):
        return False
    return any(_importer(document) for _, document in itertools.islice(_documents(path), 1))


def read_peer_file(path: Path) -> list[PeerResult]:
    results = [_result(path, line, document) for line, document in _documents(path)]
    if not results:
        raise InputError(f"{path}: it holds no results. {_READ}")
    return results


def _result(path: Path, line: int, document: Any) -> PeerResult:
    place = f"{path}:{line}" if line > 1 else path
    if not (importer := _importer(document)):
        tool = _other_tool(document)
        what = f"this was written by {tool}" if tool else "not a result file that we know"
        raise InputError(f"{place}: {what}. {_READ}")
    try:
        runs = list(importer.read(document))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{place}: cannot read this result of {importer.TOOL}: {reason}."
        ) from None
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    return PeerResult(line, importer.TOOL, digest, runs)
