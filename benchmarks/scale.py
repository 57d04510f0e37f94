"""Planning and analysis on a study of the reference's size, and on one ten times as large.

With the argument `title`, it times a change of title under `runs: auto` at 50 and at 200 blocks.
The results folders are filled with made-up timings, in a temporary folder: only their size counts.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from enginebench.analyse.stopping import Decision
from enginebench.disk import now, staged, write_json
from enginebench.plan.jobs import Plan
from enginebench.plan.manifest import unfinished
from enginebench.report.analysis import write_analysis
from enginebench.report.exports import markdown_table
from enginebench.report.tables import Table
from enginebench.resolve.execution import begin
from enginebench.results.manifest import UNFINISHED
from enginebench.results.record import CellRecord, Record
from enginebench.results.store import Store, seal
from enginebench.results.tables import RawTables, raw_table
from enginebench.study.source import parse_source, read_source

_STUDY = """
model: label
hardware: rtx-3090
variants: {{a: {{url: "http://a"}}, b: {{url: "http://b"}}, c: {{url: "http://c"}}}}
workloads:
  prefill: {{input_tokens: 4096, output_tokens: 1}}
  decode: {{input_tokens: 32, output_tokens: 256}}
  throughput: {{input_tokens: 512, output_tokens: 128, concurrency: [1, 8, 32]}}
protocol: {{runs: {runs}, warmup_rounds: 0, rounds: {rounds}}}
"""
_SIZES = {"reference": (4, 8), "10 x runs": (40, 8), "10 x requests": (4, 80), "both": (40, 80)}
_OPEN_ENDED_STUDY = """
model: label
hardware: rtx-3090
variants: {{a: {{url: "http://a"}}, b: {{url: "http://b"}}}}
workloads: {{w: {{input_tokens: 32, output_tokens: 16, concurrency: 4}}}}
protocol: {{runs: auto, max_runs: {blocks}, warmup_rounds: 0, rounds: 2}}
report: {{title: {title}}}
"""
_BLOCKS, _TURNS = (50, 200), 3


def _tables(plan: Plan) -> RawTables:
    requests, rounds = [], []
    for key, cell in zip(plan.resolved.cell_keys, plan.study.cells, strict=True):
        assert cell.workload.output_tokens
        tokens = cell.workload.output_tokens.max
        for number in range(plan.study.protocol.rounds):
            labels = {"cell": key, "round": number, "phase": "measured"}
            rounds.append(labels | {"started": time.time(), "window_s": 1, "client_cpu_share": 0})
            row = labels | {"output_tokens": tokens, "e2e_ms": 1e3, "itl_ms": [20] * (tokens - 1)}
            requests += [row] * (cell.concurrency or 1)
    return RawTables(
        raw_table("requests", requests), raw_table("rounds", rounds), raw_table("telemetry")
    )


def _fill(plan: Plan, blocks: int) -> int:
    tables, rng = _tables(plan), np.random.default_rng(0)
    cells = {key: CellRecord(failed=0, seconds=1) for key in plan.resolved.cell_keys}
    runs = [(name, run) for run in range(1, blocks + 1) for name in plan.variants]
    for name, run in runs:
        noise = pl.Series(rng.normal(100, 5, tables.requests.height))
        with staged(
            Store(plan.execution.folder).new_folder(str(plan.resolved.keys[name]), run, now())
        ) as folder:
            RawTables(
                tables.requests.with_columns(ttft_ms=noise), tables.rounds, tables.telemetry
            ).write(folder)
            seal(folder, Record(cells=cells, started=now()))
    return tables.requests.height * len(runs)


def _seconds(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def _measure(runs: int, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ENGINEBENCH_CACHE"] = folder
        source = parse_source(Path("scale.yaml"), _STUDY.format(runs=runs, rounds=rounds))
        execution = begin(source, Path(folder))
        requests = _fill(Plan(execution), runs)
        # As for a study that is being measured, whose runs are looked up in the store.
        write_json(
            execution.folder / UNFINISHED, unfinished(Plan(execution)).model_dump(mode="json")
        )
        planning_s = _seconds(lambda: Plan(execution).jobs())
        return [requests, planning_s, _seconds(lambda: write_analysis(execution.folder))]


def _finished_study(folder: Path, blocks: int) -> None:
    """Store a study that went on to max_runs, with the files that its jobs would have written."""
    folder.mkdir()
    (folder / "study.yaml").write_text(_OPEN_ENDED_STUDY.format(blocks=blocks, title="first"))
    execution = begin(read_source(folder / "study.yaml"), folder / "results")
    _fill(Plan(execution), blocks)
    plan = Plan(execution)
    runs = [plan.run_job(name, run) for run in range(1, blocks + 1) for name in plan.variants]
    for job in (*plan.resolving.values(), *runs):
        write_json(execution.folder / job.outputs[0], plan.status.receipt(job))
    for block in range(plan.status.first_look, blocks + 1):
        decision = (
            Decision(None, ["a", "b"], "") if block < blocks else Decision("max_runs", [], "")
        )
        job = plan.block_job(block)
        write_json(execution.folder / job.outputs[0], asdict(decision))
        plan.status.note_derived(job)
    assert not any(job.reason for job in Plan(execution).jobs() if job.rule in ("measure", "block"))


def _retitled_s(folder: Path, blocks: int, title: str) -> float:
    """Time the whole command, from its start to the new page."""
    (folder / "study.yaml").write_text(_OPEN_ENDED_STUDY.format(blocks=blocks, title=title))
    start = time.perf_counter()
    command = [sys.executable, "-m", "enginebench", "run", "study.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    page = folder / "results/study/report.html"
    assert page.exists() and title in page.read_text(), done.stderr
    return seconds


def _changes_of_title() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["ENGINEBENCH_CACHE"] = root
        studies = [(Path(root, str(blocks)), blocks) for blocks in _BLOCKS]
        for study in studies:
            _finished_study(*study)
            _retitled_s(*study, "first")  # this one draws the plots too
        turns = [[_retitled_s(*study, f"title-{n}") for study in studies] for n in range(_TURNS)]
    seconds = [median(own) for own in zip(*turns, strict=True)]
    rows = [[blocks, own, own / seconds[0]] for blocks, own in zip(_BLOCKS, seconds, strict=True)]
    print(markdown_table(Table("", ["blocks", "a change of title, s", "ratio"], rows)))


def _sizes() -> None:
    figures = {name: _measure(*size) for name, size in _SIZES.items()}
    rows = [
        [name, *own, *(a / b for a, b in zip(own, figures["reference"], strict=True))]
        for name, own in figures.items()
    ]
    columns = [
        "study",
        "requests",
        "planning s",
        "analysis s",
        "data x",
        "planning x",
        "analysis x",
    ]
    print(markdown_table(Table("", columns, rows)))


if __name__ == "__main__":
    _changes_of_title() if sys.argv[1:] == ["title"] else _sizes()
