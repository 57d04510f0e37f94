"""Searches and matrices through the workflow, and the commands that they end in."""

import json
from datetime import datetime

from enginebench.measure.server import free_port
from tests.support import message, statuses, wait_for


def tuned(lab, paces, memory=(0,)):
    server = lab.server("t", "--tpot-ms", "{pace}", "--memory", "{memory}")
    lab.study["variants"]["t"] = server | {"tune": {"pace": paces, "memory": list(memory)}}


def trials(lab):
    return lab.summary["tuning"][0]["trials"]


def test_a_killed_search_goes_on_and_its_pick_is_confirmed_in_fresh_runs(lab, cli):
    lab.study["variants"] = {}
    lab.study["protocol"] |= {"runs": 2, "tune_trials": 6}
    tuned(lab, [60, 5], memory=(0, 200))
    command = lab.start()
    wait_for(lambda: len(lab.events("start")) >= 3)
    command.kill()
    command.communicate()
    lab.drive()
    (search,) = lab.summary["tuning"]
    assert search["settings"] == {"pace": 5, "memory": 0}
    assert sorted(t["status"] for t in trials(lab)) == ["infeasible"] * 2 + ["ok"] * 4
    stored = lab.out.glob("trials/measurements/*/run-*/record.json")
    assert [json.loads(path.read_text())["status"] for path in stored].count("ok") == 4
    assert search["low_pct"] < search["change_pct"] > 0
    assert "fail" not in statuses(lab.summary).values()
    assert statuses(lab.summary)["one-factor"] == statuses(lab.summary)["side-by-side"] == "pass"
    assert [run["variant"] for run in lab.summary["runs"]].count("t") == 2
    assert all(run["folders"][0].startswith("measurements/") for run in lab.summary["runs"])
    # Settings that ran out of memory get a second try, and are then left alone.
    assert {job["rule"] for job in lab.drive()} <= {"tune"}
    lab.new_starts()
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")

    # A wider space tries only what is new, and a pick that stays is not measured again.
    lab.study["protocol"]["tune_trials"] = 8
    tuned(lab, [60, 5, 240], memory=(0, 200))
    assert [job["rule"] for job in lab.drive()] == ["tune"]
    assert (len(trials(lab)), len(lab.new_starts())) == (8, 2)
    cli("report", lab.out)
    assert "ran out of memory" in (lab.out / "report.html").read_text()
    assert "picked" in (lab.out / "plots/trials.svg").read_text()


def test_a_new_pick_meets_the_others_anew_and_keeps_to_the_latency_targets(lab):
    del lab.study["variants"]["b"]
    lab.drive()
    before = lab.summary["runs"][0]["started"]
    lab.study["workloads"]["w"] |= {"slo": {"ttft_ms": 400}}
    lab.study["protocol"]["tune_trials"] = 3
    lab.study["variants"]["t"] = lab.server("t", "--ttft-ms", "{x}") | {"tune": {"x": [10, 500]}}
    lab.study["objective"] = {"metric": "tpot_ms"}
    lab.drive()
    assert lab.summary["tuning"][0]["settings"] == {"x": 10}
    assert {t["settings"]["x"]: t["meets_targets"] for t in trials(lab)} == {500: False, 10: True}
    started = [datetime.fromisoformat(run["started"]) for run in lab.summary["runs"]]
    assert len(started) == 3 and min(started) > datetime.fromisoformat(before)


def test_a_search_in_which_nothing_runs_costs_only_its_variant(lab):
    del lab.study["variants"]["b"]
    tuned(lab, [1], memory=(200, 300))
    lab.drive()
    assert "No setting of t could run" in message(lab.summary, "errors")
    assert {run["variant"]: run["failure"] for run in lab.summary["runs"]} == {
        "a": None,
        "t": "search",
        "t untuned": "exited",
    }


def test_a_matrix_is_ranked_and_each_variant_starts_from_its_command(lab):
    server = lab.server("g", "--tpot-ms", "{pace}") | {"matrix": {"pace": [40, 4]}}
    server["env"] = {"MY_API_KEY": "sk-not-for-reports", "OMP_NUM_THREADS": "3"}
    lab.study["variants"] = {"g": server}
    lab.drive()
    assert [rank["variant"] for rank in lab.summary["ranking"]] == ["g pace=4", "g pace=40"]
    command = lab.summary["variants"][1]["deploy_command"]
    assert "sk-not" not in command
    assert 'MY_API_KEY="${MY_API_KEY:?}"' in command and "--tpot-ms 4" in command
    lab.env["MY_API_KEY"] = "sk-not-for-reports"
    port = free_port()
    child = lab.spawn(
        ["sh", "-c", f"exec {command.replace('--port 8000', f'--port {port}')}"], cwd="/"
    )
    assert wait_for(lambda: lab.events("start")[2:])[0]["env"]["OMP_NUM_THREADS"] == "3"
    assert child.poll() is None


def test_trials_share_compiles_and_the_pick_is_served_from_its_own(gpu_lab):
    space = {"max_batch_size": [8], "cuda_graphs": [True, False]}
    gpu_lab.study["variants"] = {
        "t": {"engine": "tensorrt-llm", "backend": "tensorrt", "tune": space}
    }
    gpu_lab.study["protocol"]["tune_trials"] = 3
    gpu_lab.drive()
    assert len(list(gpu_lab.folder.glob("cache/compiled/*"))) == 2  # one is the untuned variant's
    assert [v["read_back"]["max_batch_size"] for v in gpu_lab.summary["variants"]] == [8, 64]
    assert statuses(gpu_lab.summary)["backend"] == statuses(gpu_lab.summary)["one-factor"] == "pass"
    assert "options.yaml" in gpu_lab.summary["variants"][0]["deploy_command"]
    assert "Nothing to be done" in gpu_lab.snakemake("results/s/summary.json", "-n")
