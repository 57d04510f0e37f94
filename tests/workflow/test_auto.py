"""`runs: auto` through the checkpoint."""

import json

from enginebench.plan.order import block_order
from enginebench.study.schema import Protocol
from tests.support import wait_for


def plain_gap(lab, **protocol):
    lab.study["variants"] = {
        "a": lab.server("a", "--tpot-ms", 4),
        "b": lab.server("b", "--tpot-ms", 40),
    }
    lab.study["protocol"] |= {"runs": "auto", **protocol}


def order(lab):
    return [(run["variant"], run["run"]) for run in lab.summary["runs"]]


def test_a_killed_study_goes_on_to_its_answer_and_is_then_left_alone(lab):
    plain_gap(lab)
    command = lab.start()
    wait_for(lambda: len(lab.events("start")) >= 4)
    command.kill()
    command.communicate()
    assert "No further run is needed" in lab.run().stderr
    assert (lab.summary["stopped_because"], lab.summary["headline"][0]["winner"]) == (
        "decided",
        "a",
    )
    blocks = range(1, order(lab)[-1][1] + 1)
    protocol = Protocol(runs="auto")
    assert order(lab) == [
        (name, n) for n in blocks for name in block_order(protocol, n, ["a", "b"])
    ]
    lab.new_starts()
    assert "up to date" in lab.run().stderr
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")
    assert lab.new_starts() == []


def test_a_crash_is_given_as_the_reason_to_stop_and_the_next_command_goes_on(lab):
    plain_gap(lab, budget_minutes=60, max_runs=3)
    lab.fault("b", "exit")
    lab.drive()
    assert (lab.summary["stopped_because"], len(order(lab))) == ("failed", 2)
    assert "because a run failed" in lab.summary["ending"]
    lab.fault("b", None)
    lab.drive()
    assert (lab.summary["stopped_because"], len(order(lab))) == ("max_runs", 6)

    # An early run that is damaged opens every later decision again, and a new title opens none.
    next(lab.out.glob("measurements/*/run-2-*/server.log")).unlink()
    assert [job["run"] for job in lab.drive()] == [2]
    lab.study["report"] = {"title": "Another title"}
    assert "checkpoint block" not in lab.snakemake("results/s/summary.json")
    assert (lab.summary["title"], len(order(lab))) == ("Another title", 6)


def test_a_budget_ends_it_and_a_higher_limit_measures_only_the_further_blocks(lab):
    plain_gap(lab, budget_minutes=0.001, max_runs=3)
    lab.drive()
    assert (lab.summary["stopped_because"], len(order(lab))) == ("budget", 2)
    lab.study["protocol"]["budget_minutes"] = 60
    assert [job["run"] for job in lab.drive()] == [2, 2, 3, 3]
    assert (lab.summary["stopped_because"], len(order(lab))) == ("max_runs", 6)
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")
    lab.study["protocol"]["max_runs"] = 2
    assert (lab.drive(), len(order(lab))) == ([], 4)


def test_runs_that_were_raised_after_a_result_are_marked_for_the_stricter_rule(lab):
    def looks(runs):
        lab.study["protocol"]["runs"] = runs
        lab.drive()
        return json.loads((lab.out / "manifest.json").read_text())["earlier_looks"]

    assert (looks(2), looks(3)) == ([], [2])
