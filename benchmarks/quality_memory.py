"""The peak memory of storing and judging the quality step's answers, at the largest `count`.

    python -m benchmarks.quality_memory [--count 5000]

The answers are made up: 64 tokens each, with 20 candidates for every token. Each case runs in a
process of its own. The peer is the plain way, which holds one start's answers as Python lists.
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from enginebench.analyse.evidence import Evidence
from enginebench.analyse.quality.judge import judge_quality
from enginebench.results.answers import SCHEMA, AnswerRows, StoredAnswers
from enginebench.results.record import Record
from enginebench.study.schema import Comparison, Study

_TOKENS, _CANDIDATES, _VOCABULARY = 64, 20, 50_000


def made_up_rows(count: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    for number in range(1, count + 1):
        tops = [
            [b" w%d" % word for word in rng.sample(range(_VOCABULARY), _CANDIDATES)]
            for _ in range(_TOKENS)
        ]
        tokens = [top[0] for top in tops]
        yield {
            "number": number,
            "kind": "own",
            "prompt": f"Question {number}. " * 20,
            "text": b"".join(tokens).decode(),
            "reasoning": "",
            "finish_reason": "length",
            "input_tokens": 100,
            "output_tokens": _TOKENS,
            "tokens": tokens,
            "top_tokens": tops,
            "top_logprobs": [[-1 - rank - rng.random() for rank in range(len(t))] for t in tops],
        }


def store_from_lists(folder: Path, count: int) -> None:
    pl.DataFrame(list(made_up_rows(count)), SCHEMA).write_parquet(folder / "plain.parquet")


def store(folder: Path, count: int) -> None:
    rows = AnswerRows()
    for row in made_up_rows(count):
        rows.append(row)
    rows.write(folder)


def judge(folder: Path, count: int) -> None:
    """Judge a baseline's two starts and a candidate's one, all of which gave the stored answers."""
    study = Study.model_validate(
        {"name": "s", "model": "m", "variants": {"a": {}, "b": {}}, "quality": True}
        | {"workloads": {"w": {"input_tokens": 1, "output_tokens": 1}}}
    )
    evidence = Evidence([], [Comparison(baseline="a", candidate="b")], study=study)
    evidence.answers = {
        name: {start: StoredAnswers(name, start, folder, Record()) for start in starts}
        for name, starts in (("a", (1, 2)), ("b", (1,)))
    }
    (report,) = judge_quality(evidence)
    assert (report.prompts, report.verdict) == (count, "same")


def _peak_mb(case: Callable[[Path, int], None], folder: Path, count: int) -> float:
    case(folder, count)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    count, peaks = parser.parse_args().count, []
    with tempfile.TemporaryDirectory() as folder:
        for case in (store_from_lists, store, judge):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                peaks.append(pool.submit(_peak_mb, case, Path(folder), count).result())
            print(f"{case.__name__:18}{peaks[-1]:7,.0f} MB{peaks[-1] / peaks[0]:7.2f}", flush=True)


if __name__ == "__main__":
    main()
