"""Time and memory to read a log of conversations, at 100 MB and at 1 GB, beside a bare orjson loop.

python -m benchmarks.logs [FOLDER]

The logs are made-up agent turns in the layout of LiteLLM's callback log, in which every row repeats
its history. They are written to FOLDER and kept there, or else to a temporary folder.
"""

import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson

from enginebench.workloads.sessions import read_sessions
from enginebench.workloads.sessions.made_up import made_up

_SIZES_MB = (100, 1000)
_OPEN_AT_ONCE = 50
_RECIPE = {"made_up": "agent", "conversations": 10_000, "turns": 12}


def _rows() -> Iterator[bytes]:
    """Yield the turns of 50 conversations at a time, interleaved as a gateway would log them."""
    conversations, clock_s = enumerate(made_up(_RECIPE)), 1_767_603_600.0
    while batch := list(itertools.islice(conversations, _OPEN_AT_ONCE)):
        for turn, (number, part) in itertools.product(range(12), batch):
            call, clock_s = part.calls[turn], clock_s + 0.05
            row = {
                "id": f"{number}-{turn}",
                "trace_id": str(number),
                "call_type": "acompletion",
                "startTime": clock_s,
                "endTime": clock_s + 1,
                "prompt_tokens": 1500 + 400 * turn,
                "completion_tokens": call.output_tokens,
                "messages": call.messages,
                "model_parameters": {"tools": call.tools},
            }
            yield orjson.dumps(row) + b"\n"


def _written(folder: Path, megabytes: int) -> Path:
    path = folder / f"{megabytes}.jsonl"
    if not (path.exists() and path.stat().st_size >= megabytes * 1e6):
        with path.open("wb") as file:
            for row in itertools.takewhile(lambda _: file.tell() < megabytes * 1e6, _rows()):
                file.write(row)
    return path


def _bare_loop(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for line in file if orjson.loads(line))


def _read_and_describe(path: Path) -> int:
    return read_sessions(path).describe().turns


def _measured(read: Callable[[Path], int], path: Path) -> tuple[int, float, float]:
    """Return the turns, the seconds, and the process's peak memory in MB."""
    start = time.perf_counter()
    turns = read(path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return turns, seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def _in_new_process(read: Callable[[Path], int], path: Path) -> tuple[int, float, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measured, (read, path))


def main(folder: Path) -> None:
    paths = [_written(folder, megabytes) for megabytes in _SIZES_MB]
    print("| log, MB | turns | orjson loop, s | enginebench, s | ratio | peak memory, MB |")
    print("|---|---|---|---|---|---|")
    times_s = []
    for megabytes, path in zip(_SIZES_MB, paths, strict=True):
        rows, bare_s, _ = _in_new_process(_bare_loop, path)
        turns, seconds, peak_mb = _in_new_process(_read_and_describe, path)
        assert turns == rows
        times_s.append(seconds)
        print(
            f"| {megabytes:,} | {turns:,} | {bare_s:.2f} | {seconds:.1f} | {seconds / bare_s:.1f} "
            f"| {peak_mb:.0f} |"
        )
    print(f"\nTen times the log took {times_s[1] / times_s[0]:.1f} times as long.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
