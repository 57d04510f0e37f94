"""The client's error when it replays long conversations, beside short ones. Linux only.

    python -m benchmarks.conversations

The clock server records when each request arrived and when its first token was written.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.trial import clock_server
from enginebench.report.exports import markdown_table
from enginebench.report.tables import Table
from enginebench.runtimes.process import pinned_to
from enginebench.workloads.text import Passage, Writer

_TURNS, _ANSWER_TOKENS, _LATER_TOKENS = 4, 64, 20
_FIRST_MS, _INTERVAL_MS, _PAUSE_S = 200, 20, 0.5


def _write_log(path: Path, conversations: int, tokens: int) -> None:
    """A tenth of each first prompt is the system prompt, which all conversations share."""
    writer = Writer(None)

    def message(role: str, series: str, number: int, length: int) -> dict[str, str]:
        return {"role": role, "content": writer.write([Passage(series, number, length)])}

    with path.open("w") as file:
        for number in range(conversations):
            messages = [message("system", "system", 0, tokens // 10)]
            for turn in range(_TURNS):
                length = _LATER_TOKENS if turn else tokens - tokens // 10
                messages.append(message("user", f"question {turn}", number, length))
                messages.append(message("assistant", f"answer {turn}", number, _ANSWER_TOKENS))
            print(json.dumps({"messages": messages}), file=file)


def _trial(conversations: int, tokens: int) -> list[object]:
    """The server has the first core, and the client has all the others."""
    first_core, *others = sorted(os.sched_getaffinity(0))
    with (
        pinned_to((first_core,)),
        clock_server(_FIRST_MS, _INTERVAL_MS) as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        log = Path(folder, "log.jsonl")
        _write_log(log, conversations, tokens)
        flags = {"url": url, "model": "m", "sessions": log, "concurrency": conversations}
        flags |= {"output-tokens": _ANSWER_TOKENS, "think-time": _PAUSE_S, "warmup": 0}
        command = [sys.executable, "-m", "enginebench", "measure", "--json", f"--save={folder}"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        with pinned_to(tuple(others)):
            result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        requests = pl.read_parquet(Path(folder, "requests.parquet")).filter(phase="measured")
        truth = [row for row in httpx.get(f"{url}/truth").json() if row[0] == _ANSWER_TOKENS]
    _, arrived, first, _ = np.array(truth).T
    # The server does not know which request is which, so both sides are paired in sorted order.
    errors_ms = abs(np.sort(requests["ttft_ms"]) - np.sort(1000 * (first - arrived)))
    check = next(check["status"] for check in result["checks"] if check["name"] == "client")
    errors = [f"{error:.3f}" for error in np.percentile(errors_ms, [50, 99])]
    return [tokens, requests.height, *errors, result["client"]["cpu_pct"], check]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=256)
    parser.add_argument("--tokens", type=int, nargs="+", default=[300, 30_000])
    arguments = parser.parse_args()
    rows = [_trial(arguments.conversations, tokens) for tokens in arguments.tokens]
    head = ["tokens", "turns", "median TTFT error, ms", "p99, ms", "client CPU, %", "client check"]
    print(markdown_table(Table("", head, rows)))


if __name__ == "__main__":
    main()
