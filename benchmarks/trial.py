"""One client against the clock server: what it reported, against what was true."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.tools import Job, Tool
from enginebench.measure.server import free_port
from enginebench.runtimes.process import pinned_to

_TIME_LIMIT_S = 200
_SAMPLE_S = 0.01


@dataclass(frozen=True)
class Trial:
    ttft_error_ms: float
    tpot_error_pct: float
    ttft_ms: float
    tokens_per_s: float
    """While every stream is writing."""
    cpu_us_per_token: float
    """From the first request's arrival to the last token."""
    cpu_us_per_token_to_exit: float
    peak_memory_mb: float
    startup_s: float


class TrialFailed(Exception):
    pass


@contextmanager
def clock_server(first_ms: float, interval_ms: float) -> Iterator[str]:
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "benchmarks.clock_server",
        str(port),
        str(first_ms),
        str(interval_ms),
    ]
    with subprocess.Popen(command) as server:
        try:
            time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _watch(client: subprocess.Popen[bytes]) -> tuple[list[float], list[float], int]:
    """Samples the CPU time of the client and its children, and finds their peak memory."""
    root, started = psutil.Process(client.pid), time.monotonic()
    family, cpu_s, times, totals, peak = [root], {}, [started], [0.0], 0
    while client.poll() is None:
        if time.monotonic() - started > _TIME_LIMIT_S:
            raise TrialFailed(f"did not end within {_TIME_LIMIT_S} s")
        with suppress(psutil.Error):
            if len(times) % 25 == 0:
                family = [root, *root.children(recursive=True)]
            # Processes of one client share pages, which the costlier PSS counts once.
            if len(family) == 1:
                peak = max(peak, root.memory_info().rss)
            elif len(times) % 200 == 0:
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
        for member in family:
            with suppress(OSError):  # the kernel's clock for that process, in nanoseconds
                cpu_s[member.pid] = time.clock_gettime((~member.pid << 3) | 2)
        times.append(time.monotonic())
        totals.append(sum(cpu_s.values()))
        time.sleep(_SAMPLE_S)
    return times, totals, peak


def run_trial(
    tool: Tool,
    programs: Path,
    tokenizer: Path,
    load: tuple[int, int, int],
    first_ms: float,
    interval_ms: float,
) -> Trial:
    """The server and this watcher share the first core; the client has all the others."""
    first_core, *others = sorted(os.sched_getaffinity(0))
    with (
        pinned_to((first_core,)),
        clock_server(first_ms, interval_ms) as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        job = Job(url, tokenizer, *load, Path(folder))
        program, *arguments = shlex.split(tool.arguments(job))
        log = job.folder / "log"
        with pinned_to(tuple(others)), log.open("wb") as output:
            client = subprocess.Popen(
                [programs / program, *arguments],
                env=os.environ | tool.env | {"PYTHONDONTWRITEBYTECODE": ""},
                cwd=folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            times, totals, peak = _watch(client)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(client.pid, signal.SIGKILL)
            client.wait()
        try:
            reported = np.array(tool.read(job.folder))
        except OSError:
            raise TrialFailed(f"wrote no result: {log.read_text()[-200:]!r}") from None
        truth = [
            row for row in httpx.get(f"{url}/truth", timeout=60).json() if row[0] == job.tokens
        ]
    if len(reported) != job.requests:
        raise TrialFailed(f"reported {len(reported)} of {job.requests} requests")
    # Some clients send a request of their own first.
    _, arrived, first, last = np.array(sorted(truth, key=lambda row: row[1])[-job.requests :]).T
    ttft, tpot = (
        np.sort(1000 * (first - arrived)),
        np.sort(1000 * (last - first) / (job.tokens - 1)),
    )
    cpu_before, cpu_after = np.interp([arrived.min(), last.max()], times, totals)
    per_token = 1e6 / (job.requests * job.tokens)
    # Not every tool says which request is which, so both sides are paired in sorted order.
    return Trial(
        ttft_error_ms=float(np.median(abs(np.sort(reported[:, 0]) - ttft))),
        tpot_error_pct=float(100 * np.median(abs(np.sort(reported[:, 1]) / tpot - 1))),
        ttft_ms=float(np.median(ttft)),
        tokens_per_s=float(1000 * job.concurrency / np.median(tpot)),
        cpu_us_per_token=(cpu_after - cpu_before) * per_token,
        cpu_us_per_token_to_exit=(totals[-1] - cpu_before) * per_token,
        peak_memory_mb=peak / 1e6,
        startup_s=float(arrived.min() - times[0]),
    )
