"""enginebench's client beside its peers, in one run. Linux only; keep the machine quiet."""

import argparse
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.ladder import LOWEST_RATE, Attempt, highest_accurate_rate
from benchmarks.tools import FLOOR, OURS, TOOLS, Tool
from benchmarks.trial import Trial, TrialFailed, run_trial
from enginebench.models.library import ModelSource
from enginebench.report.exports import markdown_table
from enginebench.report.tables import Table

_REQUESTS_AT = {1: 10, 32: 96, 256: 768, 1024: 3072}
_TOKENS, _FIRST_MS, _INTERVAL_MS = 64, 200, 20
_PEERS = [tool.name for tool in TOOLS if tool.requirement]
_TITLES = {
    "ttft_error_ms": "median TTFT error, ms",
    "tpot_error_pct": "median TPOT error, %",
    "cpu_us_per_token": "CPU per token while streaming, µs",
    "cpu_us_per_token_to_exit": "CPU per token until exit, µs",
    "peak_memory_mb": "peak memory, MB",
    "startup_s": "start-up, s",
}


def _attempt(
    tool: Tool, programs: Path, tokenizer: Path, load: tuple[int, int, int], *pace: float
) -> Trial | None:
    try:
        trial = run_trial(tool, programs, tokenizer, load, *pace)
    except TrialFailed as error:
        print(f"{tool.name} at concurrency {load[0]} {error}", file=sys.stderr)
        return None
    print(tool.name, load, trial, file=sys.stderr)
    return trial


def _install(tools: list[Tool], environments: Path) -> dict[str, Attempt]:
    tokenizer = ModelSource("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False).fetch().path
    attempts: dict[str, Attempt] = {}
    for tool in tools:
        try:
            attempts[tool.name] = partial(_attempt, tool, tool.install(environments), tokenizer)
        except (OSError, subprocess.CalledProcessError):
            print(f"{tool.name} will not install here.")
    return attempts


def _print_levels(attempts: dict[str, Attempt], repeats: int) -> None:
    trials: dict[tuple[str, int], list[Trial]] = {}
    for _ in range(repeats):
        for level, requests in _REQUESTS_AT.items():
            for name, attempt in attempts.items():
                if trial := attempt((level, requests, _TOKENS), _FIRST_MS, _INTERVAL_MS):
                    trials.setdefault((name, level), []).append(trial)
    for figure, title in _TITLES.items():
        medians = {key: median(getattr(t, figure) for t in each) for key, each in trials.items()}
        shown = [name for name in attempts if name != FLOOR or figure == "cpu_us_per_token"]
        rows = [[name, *(medians.get((name, level)) for level in _REQUESTS_AT)] for name in shown]
        for name in (name for name in shown if name in (OURS, FLOOR)):
            ratios = (_against_best_peer(medians, name, level) for level in _REQUESTS_AT)
            rows.append([f"{name} ÷ best peer", *ratios])
        print(markdown_table(Table("", [title, *(f"{level:,}" for level in _REQUESTS_AT)], rows)))


def _against_best_peer(costs: dict[tuple[str, int], float], name: str, level: int) -> float | None:
    best = min((costs[peer, level] for peer in _PEERS if (peer, level) in costs), default=None)
    return costs[name, level] / best if best and (name, level) in costs else None


def _print_rates(attempts: dict[str, Attempt]) -> None:
    rates = {name: highest_accurate_rate(attempts[name]) for name in attempts if name != FLOOR}
    rows = [
        [name, f"{round(rate, -2):,.0f}" if rate else f"under {LOWEST_RATE:,}"]
        for name, rate in rates.items()
    ]
    if (ours := rates.get(OURS)) and (best := max(rates.get(peer) or 0 for peer in _PEERS)):
        rows.append([f"{OURS} ÷ best peer", f"{ours / best:.1f}"])
    print(markdown_table(Table("", ["client", "highest accurate rate, tokens/s"], rows)))


def _print_growth(attempt: Attempt) -> None:
    rows: list[list[object]] = []
    for requests, tokens in ((20_000, 64), (5_000, 1024)):
        short, long = (attempt((128, n, tokens), 5, 0.2) for n in (requests, 10 * requests))
        if short and long:
            peaks = [short.peak_memory_mb, long.peak_memory_mb]
            per_token = 1e6 * (peaks[1] - peaks[0]) / (9 * requests * tokens)
            rows.append([f"{requests:,} of {tokens:,} tokens", *peaks, per_token])
    head = ["requests", "peak memory, MB", "with ten times as many", "bytes per further token"]
    print(markdown_table(Table("", head, rows)))


def main() -> None:
    names = [tool.name for tool in TOOLS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=3, help="trials behind each median")
    parser.add_argument("--environments", type=Path, default=Path(__file__).with_name(".peers"))
    arguments = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    tools = [tool for tool in TOOLS if tool.name in arguments.tools]
    attempts = _install(tools, arguments.environments.resolve())
    for attempt in attempts.values():  # unrecorded, so that no tool starts from a cold disk
        attempt((1, 2, _TOKENS), _FIRST_MS, _INTERVAL_MS)
    _print_levels(attempts, arguments.repeats)
    _print_rates(attempts)
    if OURS in attempts:
        _print_growth(attempts[OURS])


if __name__ == "__main__":
    main()
