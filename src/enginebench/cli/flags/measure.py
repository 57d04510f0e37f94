"""The flags of `measure`."""

import argparse

from enginebench.cli.flags.values import HARDWARE, add_json, amount, path


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--url", required=True)
    add(
        "--model", required=True, help="the name to ask for; as a hub name or folder, its tokenizer"
    )
    add("--tokenizer", metavar="MODEL", help="the hub name or folder, where --model is not one")
    add("--hardware", metavar="H", help=HARDWARE)
    add(
        "--warmup",
        type=int,
        metavar="N",
        help="requests before the clock starts (default: one wave)",
    )
    add("--timeout", type=amount, default=120, metavar="S", help="without text (default: 120)")
    add("--max-error-pct", type=amount, default=0, metavar="PCT", help="the share that may fail")
    add("--seed", type=int, default=0)
    add("--speculative", action="store_true", help="the server may beat the bandwidth floor")
    add("--api-key-env", metavar="NAME", help="the environment variable that holds the API key")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'")
    add("--save", type=path, metavar="DIR", help="write the raw tables there as Parquet")
    add_json(parser)
    add = parser.add_argument_group("workload (as in a study file)").add_argument
    lengths = "a number, MIN-MAX, normal:MEAN,SD or lognormal:MEAN,SD"
    add("--input-tokens", metavar="N", help=lengths)
    add("--output-tokens", metavar="N", help=lengths)
    add("--stop", metavar="exact|natural", help="natural: the model may end an answer sooner")
    add("--concurrency", metavar="N", help="closed loop: requests in flight")
    steady = "users who are out of step, in one unbroken load (default: a burst)"
    add("--steady", action="store_true", default=None, help=steady)
    add("--rate", metavar="R", help="open loop: requests per second")
    add("--arrival", metavar="constant|poisson|gamma|recorded")
    add("--burstiness", metavar="SHAPE")
    add("--requests", metavar="N")
    add("--duration", dest="duration_s", metavar="S")
    add("--route", metavar="completions|chat")
    add("--prompts", type=path, metavar="FILE", help="JSON Lines, CSV or ShareGPT")
    add("--trace", type=path, metavar="FILE", help="Mooncake, BurstGPT or Azure")
    add("--trace-speed", metavar="X")
    add("--sessions", type=path, metavar="FILE", help="a log of conversations to replay")
    pause = "the pause between turns (default: the recorded one)"
    add("--think-time", "--think-time-s", dest="think_time_s", metavar="S", help=pause)
    add("--depth-tokens", metavar="N", help="context that is already cached, before the input")
    add("--shared-prefix-tokens", metavar="N")
    add("--turns", metavar="N")
    add("--repeat-prompt", action="store_true", default=None)
    add("--slo", metavar="ttft_ms=N,tpot_ms=N", help="latency targets, for goodput")
    add(
        "--search",
        metavar="concurrency|rate:MIN-MAX",
        help="the highest load that meets --slo; end it with ,trial_requests=N for a rough figure",
    )
    add("--body", metavar="JSON", help="extra body fields; null removes one")
    add("--processes", metavar="N")
