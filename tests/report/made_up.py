"""Results folders of made-up runs, written without starting a server."""

import math
import random
from datetime import UTC, datetime

from enginebench.disk import write_json
from enginebench.hardware.catalogue import find_card
from enginebench.models.known import KNOWN_CONFIGS
from enginebench.models.shape import checkpoint_shape
from enginebench.results.folder import open_results
from enginebench.results.manifest import MANIFEST, Manifest
from enginebench.results.record import Record
from enginebench.results.store import FORMAT, seal
from enginebench.results.tables import RawTables, raw_table
from enginebench.study.schema import Study

MODEL = "Qwen/Qwen3-8B"
SHAPE = checkpoint_shape(KNOWN_CONFIGS[MODEL], [], MODEL)
MACHINE = {"host": "h", "cpu": "A CPU", "cores": 2, "memory_gb": 8, "driver": None, "gpus": []}
START = 1_800_000_000


def made_up(folder, slowness, runs=2, noise=0.01, record=None, manifest=None, **study):
    """`slowness` scales each variant's times. `record` gives further fields, by variant."""
    baseline, *others = slowness
    study = Study.model_validate(
        {
            "name": "s",
            "model": MODEL,
            "hardware": "rtx-3090",
            "variants": {name: {"engine": "custom", "command": ["serve"]} for name in slowness},
            "comparisons": [{"baseline": baseline, "candidate": name} for name in others],
            "workloads": {"chat": {"input_tokens": 16, "output_tokens": 6, "concurrency": [1, 4]}},
            "protocol": {"runs": runs},
        }
        | study
    )
    rng, entries = random.Random(0), []
    for run in range(1, runs + 1):
        for name in list(slowness)[:: 1 if run % 2 else -1]:
            place, start = f"measurements/{len(entries)}", START + 60 * len(entries)
            fields = {"variant": name, "run": run} | (record or {}).get(name, {})
            factor = slowness[name] * math.exp(rng.gauss(0, noise))
            cells = _write_run(folder / place, study, fields, start, factor, rng)
            entries.append({"variant": name, "run": run, "folder": place, "cells": cells})
    whole = Manifest(
        format=FORMAT,
        enginebench="0",
        study=study,
        study_text="name: s",
        study_file="study.yaml",
        peaks=dict.fromkeys(slowness, find_card("rtx-3090")),
        measurements=entries,
        **manifest or {},
    )
    write_json(folder / MANIFEST, whole.model_dump(mode="json"))
    return open_results(folder)


def _write_run(folder, study, fields, start, factor, rng):
    usual = {"started": datetime.fromtimestamp(start, UTC).isoformat(), "seconds": 60}
    usual |= {"startup_s": 12 * factor, "runtime": "process", "machine": MACHINE, "shape": SHAPE}
    record = Record(**usual | {"command": ["serve"]} | fields)
    cells = study.cells if record.status == "ok" else []
    requests, rounds, samples = [], [], []
    for key, cell in enumerate(cells):
        users = cell.concurrency or round(40 / factor)
        where = {"cell": str(key), "round": 1, "phase": "measured"}
        ttft_ms, tpot_ms = (80 + 10 * users) * factor, (25 + users / 2) * factor
        window_s, started = (
            (ttft_ms + 5 * tpot_ms) * 4 / users / 1000,
            start + 50 * key / len(cells),
        )
        requests += [
            where
            | _request(number, ttft_ms * rng.uniform(0.97, 1.03), tpot_ms)
            | _on_a_cached_context(cell.workload, turn)
            for number in range(4)
            for turn in range(1, cell.workload.turns + 1)
        ]
        rounds.append(
            where
            | {"load": users, "met_targets": True, "started": started, "window_s": window_s}
            | {"client_cpu_share": 0.1, "client_lag_ms": 0.1}
            | ({"window_requests": 4, "window_tokens": 24} if cell.is_steady else {})
        )
        readings = {"clock_mhz": 1700, "load_pct": 90, "memory_used_mib": 20_000 + 500 * factor}
        samples.append(where | {"time": started, "device": "gpu0"} | readings)
    folder.mkdir(parents=True)
    tables = {"requests": requests, "rounds": rounds, "telemetry": samples}
    RawTables(*(raw_table(name, rows) for name, rows in tables.items())).write(folder)
    (folder / "server.log").write_text("loading\nCUDA error: out of memory <b>now</b>\n")
    seal(folder, record)
    return [
        {"key": str(key), "workload": c.name, "concurrency": c.concurrency, "rate": c.rate}
        for key, c in enumerate(cells)
    ]


def _on_a_cached_context(workload, turn):
    cached = workload.depth + 100 * (turn - 1)
    lengths = dict.fromkeys(("input_tokens", "asked_input_tokens"), 16 + cached)
    own = {"turn": turn, "start_s": turn, "end_s": turn + 0.5}
    is_reusing = workload.depth or workload.turns > 1
    return own | lengths | {"shared_tokens": cached, "cached_tokens": cached} if is_reusing else {}


def _request(number, ttft_ms, tpot_ms):
    return {
        "request": number,
        "ttft_ms": ttft_ms,
        "tpot_ms": tpot_ms,
        "e2e_ms": ttft_ms + 5 * tpot_ms,
        "itl_ms": [tpot_ms] * 5,
        "asked_input_tokens": 16,
        "asked_output_tokens": 6,
        "input_tokens": 16,
        "output_tokens": 6,
        "counted_by": "server",
    }
