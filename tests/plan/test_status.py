"""Which stored work counts, in the cases where a wrong answer would lose or mix up results."""

import json

import pytest

from enginebench.disk import now, staged
from enginebench.plan.jobs import Plan
from enginebench.resolve.execution import begin
from enginebench.resolve.identity import cell_key, numbered
from enginebench.results.record import CellRecord, Record
from enginebench.results.store import Store, seal
from enginebench.study.source import read_source
from tests.support import ROOT

URL = "http://127.0.0.1:1"


def plan_of(lab):
    return Plan(begin(read_source(lab.write()), lab.results))


def store_run(plan, name, key):
    cells = dict.fromkeys(plan.resolved.cell_keys, CellRecord(seconds=1, failed=0))
    with staged(Store(plan.execution.folder).new_folder(key, 1, now())) as folder:
        seal(folder, Record(key=key, variant=name, cells=cells))


def two_accounts(first, second):
    return {first: {"url": URL, "api_key_env": "FREE"}, second: {"url": URL, "api_key_env": "PAID"}}


def test_two_accounts_on_one_server_keep_their_own_runs_under_any_name(lab):
    lab.study["variants"] = two_accounts("a", "b")
    before = plan_of(lab).resolved.keys
    lab.study["variants"] = two_accounts("z", "b")
    assert plan_of(lab).resolved.keys == {"z": before["a"], "b": before["b"]}
    assert before["a"] != before["b"]


def test_their_runs_from_an_older_release_count_only_under_the_name_that_made_them(lab):
    lab.study["variants"] = two_accounts("a", "b")
    plan = plan_of(lab)
    for name, key in numbered(plan.resolved.digests).items():
        store_run(plan, name, key)
    assert [plan_of(lab).run_job(name, 1).reason for name in "ab"] == [None, None]
    lab.study["variants"] = two_accounts("z", "b")
    assert plan_of(lab).run_job("z", 1).reason == "not measured yet"


@pytest.mark.parametrize(
    ("workload", "env", "words"),
    [
        ({"prompts": "p.jsonl", "output_tokens": 4}, {}, "read the file of prompts in another way"),
        (
            {"input_tokens": 8, "output_tokens": 4},
            {"MY_TOKEN": "x"},
            "not record the value of MY_TOKEN",
        ),
    ],
)
def test_a_dry_run_says_why_runs_of_format_1_are_measured_again(lab, cli, workload, env, words):
    (lab.folder / "p.jsonl").write_text('{"prompt": "Hello there"}')
    lab.study |= {"variants": {"a": lab.server("a") | {"env": env}}, "workloads": {"w": workload}}
    plan = plan_of(lab)
    old_cell = cell_key(plan.execution, plan.study.cells[0], (), is_first_reader=True)
    cells = {old_cell: {"seconds": 1, "failed": 0}}
    record = {"format": 1, "key": "old", "variant": "a", "cells": cells, "files": {}}
    folder = lab.out / "measurements/old/run-1-20260101T000000"
    folder.mkdir(parents=True)
    (folder / "record.json").write_text(json.dumps(record))
    assert (
        words in cli("run", lab.path, "-n", "--json", "--results", lab.results)["jobs"][0]["reason"]
    )


def test_a_compile_stays_until_its_forced_successor_is_whole(gpu_lab):
    lab = gpu_lab
    lab.study["variants"] = {"t": {"engine": "tensorrt-llm", "backend": "tensorrt"}}
    lab.drive()
    lab.env["STANDIN_COMPILE_FAILS"] = "1"
    assert "the stand-in build failed" in lab.snakemake("--forcerun", "compile", status=1)
    assert lab.drive() == []
    del lab.env["STANDIN_COMPILE_FAILS"]
    lab.snakemake("--forcerun", "compile", "--until", "compile")
    assert len((lab.folder / "compiles").read_text().split()) == 2
    assert len(list(lab.folder.glob("cache/compiled/*"))) == 1


def test_a_missing_lock_is_written_again_without_a_report_and_measures_nothing(lab):
    lab.drive()
    lab.new_starts()
    (lab.out / "study.lock.json").unlink()
    lab.run()
    assert ((lab.out / "study.lock.json").exists(), lab.new_starts()) == (True, [])


def test_a_stored_study_names_its_hidden_value_and_is_not_run(lab, cli):
    lab.study["variants"]["b"]["env"] = {"LICENCE": "[hidden 2]"}
    error = cli("run", lab.write(), "-n", "--results", lab.results, status=2)
    assert "variants.b.env.LICENCE: this value was hidden" in error


def test_no_rule_has_params_so_that_one_module_decides_what_is_stale():
    assert not [path for path in ROOT.glob("workflow/rules/*.smk") if "params:" in path.read_text()]
