"""enginebench's client beside its peers, in one run. Linux only; keep the machine quiet."""

import argparse
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.tools import TOOLS, Tool
from benchmarks.trial import Trial, TrialFailed, run_trial
from enginebench.models.library import ModelSource
from enginebench.report.exports import markdown_table
from enginebench.report.tables import Table

Runner = Callable[[tuple[int, int, int], float, float], Trial]

_REQUESTS_AT = {1: 5, 32: 96, 256: 512, 1024: 2048}
_TOKENS, _FIRST_MS, _INTERVAL_MS = 64, 200, 20
_LADDER_STREAMS, _LADDER_FIRST_MS, _LADDER_STREAM_S = 128, 500, 1.5
_LADDER = (2_500, 5_000, 10_000, 20_000, 40_000, 80_000, 160_000)


def _attempt(name: str, run: Runner, load: tuple[int, int, int], *pace: float) -> Trial | None:
    try:
        trial = run(load, *pace)
    except TrialFailed as error:
        print(f"{name} at concurrency {load[0]} {error}", file=sys.stderr)
        return None
    print(name, load, trial, file=sys.stderr)
    return trial


def _highest_accurate_rate(name: str, run: Runner) -> str:
    """Doubles the server's token rate until TTFT or TPOT is 1% off."""
    best = 0.0
    for rate in _LADDER:
        load = (
            _LADDER_STREAMS,
            2 * _LADDER_STREAMS,
            round(_LADDER_STREAM_S * rate / _LADDER_STREAMS),
        )
        trial = _attempt(name, run, load, _LADDER_FIRST_MS, 1000 * _LADDER_STREAMS / rate)
        if not trial or max(trial.tpot_error_pct, 100 * trial.ttft_error_ms / trial.ttft_ms) >= 1:
            return f"{best:,.0f}" if best else f"under {_LADDER[0]:,}"
        best = max(best, trial.tokens_per_s)
    return f"{best:,.0f} (the server's limit)"


def _runner(tool: Tool, environments: Path, tokenizer: Path) -> Runner | None:
    try:
        return partial(run_trial, tool, tool.install(environments), tokenizer)
    except subprocess.CalledProcessError:
        print(f"{tool.name} will not install here.", file=sys.stderr)
        return None


def _print_levels(trials: dict[str, list[Trial | None]]) -> None:
    titles = {
        "ttft_error_ms": "median TTFT error, ms",
        "tpot_error_pct": "median TPOT error, %",
        "cpu_us_per_token": "CPU per token while streaming, µs",
        "cpu_us_per_token_to_exit": "CPU per token until exit, µs",
        "peak_memory_mb": "peak memory, MB",
        "startup_s": "start-up, s",
    }
    for figure, title in titles.items():
        rows = [
            [name, *(t and getattr(t, figure) for t in levels)] for name, levels in trials.items()
        ]
        print(markdown_table(Table("", [title, *(f"{level:,}" for level in _REQUESTS_AT)], rows)))


def _print_growth(run: Runner) -> None:
    sizes = (2_000, 20_000)
    short, long = (run((128, requests, _TOKENS), 20, 2).peak_memory_mb for requests in sizes)
    per_token = 1e6 * (long - short) / ((sizes[1] - sizes[0]) * _TOKENS)
    print(f"enginebench's peak memory: {short:.0f} MB for {sizes[0]:,} requests, ", end="")
    print(f"{long:.0f} MB for {sizes[1]:,}; {per_token:.0f} bytes per further token.")


def main() -> None:
    names = [tool.name for tool in TOOLS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=names, default=names)
    parser.add_argument("--environments", type=Path, default=Path(__file__).with_name(".peers"))
    arguments = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    tokenizer = ModelSource("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False).fetch().path
    runners = {
        tool.name: runner
        for tool in TOOLS
        if tool.name in arguments.tools
        and (runner := _runner(tool, arguments.environments.resolve(), tokenizer))
    }
    for name, run in runners.items():  # unrecorded, so that no tool starts from a cold disk
        _attempt(name, run, (1, 2, _TOKENS), _FIRST_MS, _INTERVAL_MS)
    trials: dict[str, list[Trial | None]] = {name: [] for name in runners}
    for level, requests in _REQUESTS_AT.items():
        for name, run in runners.items():
            load = (level, requests, _TOKENS)
            trials[name].append(_attempt(name, run, load, _FIRST_MS, _INTERVAL_MS))
    _print_levels(trials)
    rows = [[name, _highest_accurate_rate(name, run)] for name, run in runners.items()]
    print(markdown_table(Table("", ["client", "highest accurate rate, tokens/s"], rows)))
    if "enginebench" in runners:
        _print_growth(runners["enginebench"])


if __name__ == "__main__":
    main()
