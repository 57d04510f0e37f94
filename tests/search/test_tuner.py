"""What a search keeps and what it repeats, shown by counting the servers that really start."""

import json

from tests.support import message, wait_for


def tuned(lab, tune, *flags, **keys):
    lab.study["variants"] = {"t": lab.server("t", *flags) | {"tune": tune, **keys}}
    lab.study["protocol"]["tune_trials"] = 3


def stored_trials(lab):
    return set(lab.out.glob("trials/measurements/*/run-*"))


def pick(lab):
    return lab.summary["tuning"][0]["settings"]


def test_a_finished_search_is_up_to_date_and_an_edited_pick_is_named_and_made_again(lab):
    tuned(lab, {"pace": [40, 2]}, "--tpot-ms", "{pace}")
    lab.study["workloads"]["w"]["slo"] = {"ttft_ms": 9000}
    lab.run()
    assert "up to date" in lab.run().stderr
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")

    lab.new_starts()
    (path,) = lab.out.glob("trials/searches/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"settings": {"pace": 40}}))
    job = lab.drive()[0]
    assert (job["rule"], f"{path.name} is cut short or altered" in job["why"]) == ("tune", True)
    assert (pick(lab), lab.new_starts()) == ({"pace": 2}, [])


def test_the_next_command_repeats_a_failed_trial_and_the_pick_follows(lab):
    tuned(lab, {"pace": [40, 2]}, "--tpot-ms", "{pace}", "--fault", "{pace}.fault")
    lab.fault("2", "exit")
    lab.drive()
    assert pick(lab) == {"pace": 40}
    lab.fault("2", None)
    assert "the trial of pace=2 failed" in lab.drive()[0]["why"]
    assert pick(lab) == {"pace": 2}
    assert "--tpot-ms 2 " in lab.summary["variants"][0]["deploy_command"]
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")


def test_a_search_over_files_keeps_its_trials_when_a_file_is_added_but_not_when_one_is_edited(lab):
    for name in "abc":
        (lab.folder / f"{name}.json").write_text(json.dumps(name))

    def new_trials(*files):
        before = stored_trials(lab)
        tuned(lab, {"file": list(files)}, env={"CONFIG": "{file}"})
        lab.study["protocol"]["tune_trials"] = len(files) + 1
        lab.snakemake("results/s/steps/searches/t.json")
        records = (json.loads((f / "record.json").read_text()) for f in stored_trials(lab) - before)
        watched = (record["spec"]["variant"]["watched"] for record in records)
        return sorted(name for own in watched for name in own if name.endswith(".json"))

    assert new_trials("a.json", "b.json") == ["./a.json", "./b.json"]
    assert new_trials("c.json", "a.json", "b.json") == ["./c.json"]
    (lab.folder / "b.json").write_text("edited")
    assert new_trials("c.json", "a.json", "b.json") == ["./b.json"]


def test_an_interrupted_forced_search_goes_on_from_its_finished_trials(lab):
    tuned(lab, {"pace": [2, 3, 4]}, "--tpot-ms", "{pace}", "--ttft-ms", "100")
    lab.study["protocol"]["tune_trials"] = 4
    target = "results/s/steps/searches/t.json"
    lab.snakemake(target)
    command = lab.spawn(lab.command("--", "--forcerun", "tune"))
    wait_for(lambda: len(stored_trials(lab)) > 3)
    command.terminate()
    command.communicate()
    assert "a forced search did not finish" in lab.snakemake(target, "--forcerun", "tune")
    assert len(stored_trials(lab)) == 6
    assert "Nothing to be done" in lab.snakemake(target, "-n")


def test_trials_run_though_the_untuned_variants_compile_fails(gpu_lab):
    lab = gpu_lab
    engine = {"engine": "tensorrt-llm", "backend": "tensorrt"}
    lab.study["variants"] = {"t": engine | {"max_batch_size": 8}}
    lab.drive()  # the pick's compile is cached from here on, and every other compile fails
    lab.env["STANDIN_COMPILE_FAILS"] = "1"
    lab.study["variants"] = {"t": engine | {"tune": {"max_batch_size": [8, 64]}}}
    lab.study["protocol"]["tune_trials"] = 3
    lab.drive()
    assert pick(lab) == {"max_batch_size": 8}
    failures = {run["variant"]: run["failure"] for run in lab.summary["runs"]}
    assert failures == {"t": None, "t untuned": "compile"}
    assert "the stand-in build failed" in message(lab.summary, "errors")
