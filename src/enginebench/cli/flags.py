"""Every command's flags."""

import argparse
import math
from pathlib import Path
from typing import Any

_HARDWARE = "auto, cpu, a card such as rtx-3090, or TFLOPS,GB_PER_S such as 71,936"


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of 1 or more')
    return int(text)


def _amount(text: str) -> float:
    try:
        if math.isfinite(value := float(text.removesuffix("%"))) and value >= 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a number of 0 or more')


def _path(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def add_commands(commands: Any) -> None:
    def command(name: str, summary: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary
        )
        return parser

    _run(command("run", "Run a study. Arguments after -- go to Snakemake."))
    _measure(command("measure", "Send one load to a running server."))
    _roofline(command("roofline", "Show what the hardware allows, with no server."))
    _compare(command("compare", "Judge stored runs, ours or another tool's."))
    report = command("report", "Rebuild a results folder's tables, plots and page.")
    report.add_argument("folder", type=_path)
    init = command("init", "Write a commented study to start from.")
    init.add_argument("file", nargs="?", type=_path, default=Path("study.yaml"))
    init.add_argument(
        "--from", dest="template", default="config", metavar="STUDY", help="a shipped study"
    )
    _json(command("doctor", "Show what this machine has and lacks, with the fix."))
    clean = command("clean", "Show what the caches hold, and free what you name.")
    clean.add_argument(
        "items", nargs="*", metavar="ITEM", help="an id or a kind from the list, or all"
    )
    _json(clean)


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )


def _run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="*", type=_path, metavar="STUDY.yaml", help="default: the shipped one")
    add("--results", type=_path, default=Path("results"), metavar="DIR", help="default: results")
    add("-n", "--dry-run", action="store_true", help="list what would run, why, and for how long")
    add("--remeasure", action="store_true", help="measure every variant anew, side by side")
    add("--cluster", metavar="PROFILE", help="one node per study: slurm, or a Snakemake profile")
    _json(parser)


def _measure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--url", required=True)
    add(
        "--model", required=True, help="the name to ask for; as a hub name or folder, its tokenizer"
    )
    add("--tokenizer", metavar="MODEL", help="the hub name or folder, where --model is not one")
    add("--hardware", metavar="H", help=_HARDWARE)
    add(
        "--warmup",
        type=int,
        metavar="N",
        help="requests before the clock starts (default: one wave)",
    )
    add("--timeout", type=_amount, default=120, metavar="S", help="without text (default: 120)")
    add("--seed", type=int, default=0)
    add("--speculative", action="store_true", help="the server may beat the bandwidth floor")
    add("--api-key-env", metavar="NAME", help="the environment variable that holds the API key")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'")
    add("--save", type=_path, metavar="DIR", help="write the raw tables there as Parquet")
    _json(parser)
    add = parser.add_argument_group("workload (as in a study file)").add_argument
    lengths = "a number, MIN-MAX, normal:MEAN,SD or lognormal:MEAN,SD"
    add("--input-tokens", metavar="N", help=lengths)
    add("--output-tokens", metavar="N", help=lengths)
    add("--concurrency", metavar="N", help="closed loop: requests in flight")
    add("--rate", metavar="R", help="open loop: requests per second")
    add("--arrival", metavar="constant|poisson|gamma")
    add("--burstiness", metavar="SHAPE")
    add("--requests", metavar="N")
    add("--duration", dest="duration_s", metavar="S")
    add("--route", metavar="completions|chat")
    add("--prompts", type=_path, metavar="FILE", help="JSON Lines, CSV or ShareGPT")
    add("--trace", type=_path, metavar="FILE", help="Mooncake, BurstGPT or Azure")
    add("--trace-speed", metavar="X")
    add("--shared-prefix-tokens", metavar="N")
    add("--turns", metavar="N")
    add("--repeat-prompt", action="store_true", default=None)
    add("--slo", metavar="ttft_ms=N,tpot_ms=N", help="latency targets, for goodput")
    add("--search", metavar="concurrency|rate:MIN-MAX", help="the highest load that meets --slo")
    add("--body", metavar="JSON", help="extra body fields; null removes one")
    add("--processes", metavar="N")


def _roofline(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a hub name, a folder, a config.json or a GGUF file")
    add("--hardware", default="auto", metavar="H", help=_HARDWARE)
    add("--input-tokens", type=_count, required=True, metavar="N")
    add("--output-tokens", type=_count, default=128, metavar="N")
    add("--concurrency", type=_count, default=1, metavar="N")
    add("--tensor-parallel", type=_count, default=1, metavar="N")
    add("--quantization", type=str.lower, choices=("none", "fp8", "int8", "awq", "gptq", "int4"))
    _json(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="[VARIANT=]FILE", help="the first variant is the baseline")
    add("--model", help="with --hardware, holds the figures against the roofline")
    add("--hardware", metavar="H", help=_HARDWARE)
    add("--input-tokens", type=_count, metavar="N", help="where the files do not say")
    add("--output-tokens", type=_count, metavar="N", help="where the files do not say")
    add("--tensor-parallel", type=_count, default=1, metavar="N")
    add("--speculative", action="store_true", help="the servers may beat the bandwidth floor")
    add("--margin", type=_amount, metavar="PCT", help="for `equivalent` (default: 2)")
    add("--decimal", choices=(".", ","), help="the decimal mark, where a CSV leaves it open")
    add(
        "--fail-on-regression", type=_amount, metavar="PCT", help="exit 1 if surely this much worse"
    )
    add("--markdown", action="store_true", help="print Markdown for a pull request")
    _json(parser)
