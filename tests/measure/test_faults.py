"""Each fault ends with its cause, keeps finished runs and leaves nothing of ours running."""

import errno
import os
import signal
import subprocess

import psutil
import pytest

from enginebench import load_results
from enginebench.measure import server as server_module
from enginebench.plan.jobs import Plan
from enginebench.resolve.execution import begin
from enginebench.results.tables import RawTables
from enginebench.study.source import read_source
from enginebench.workflow.worker import run_here
from tests.standins.server import serving
from tests.support import each_signal, is_running, message, statuses, wait_for


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("exit", "exited with status 1 before it was ready"),
        ("never-ready", "not ready after 3 s"),
        ("hang", "timed out"),
        ("die", "exited with status 9 during w at 1 user"),
        ("flaky", "1 of 3 requests failed. The first: HTTP 503: overloaded"),
    ],
)
def test_a_failing_server_does_not_stop_the_others_and_is_measured_again(lab, fault, words):
    lab.study["protocol"] |= {"startup_timeout_s": 3, "request_timeout_s": 1.5}
    lab.study["workloads"]["w"]["requests"] = 3
    lab.fault("a", fault)
    lab.drive()
    assert words in message(lab.summary, "errors")
    assert {c["verdict"] for c in lab.summary["comparisons"]} == {"invalid"}
    assert (lab.new_starts(), lab.left_running()) == (["a", "b"], [])
    lab.fault("a", None)
    lab.drive()
    assert (lab.new_starts(), statuses(lab.summary)["errors"]) == (["a"], "pass")


def test_a_server_that_cannot_start_is_given_up_after_two_tries(lab):
    lab.study["protocol"]["runs"] = 3
    lab.fault("a", "exit")
    lab.drive()
    assert lab.new_starts().count("a") == 2
    assert [r["status"] for r in lab.summary["runs"] if r["variant"] == "a"] == ["failed"] * 3


def hanging_in_b(lab):
    lab.fault("b", "hang")
    command = lab.start()
    wait_for(lambda: sum(event["name"] == "b" for event in lab.events("request")) > 3)
    return command


@each_signal
def test_a_signal_during_a_measurement(lab, number):
    command = hanging_in_b(lab)
    family = psutil.Process(command.pid).children(recursive=True)
    command.send_signal(number)
    errors = command.communicate(timeout=60)[1]
    if number == signal.SIGKILL:  # the step sees its owner go
        wait_for(lambda: not any(is_running(process.pid) for process in family))
    else:
        assert f"Interrupted by {number.name}" in errors
        assert "Traceback" not in errors
    assert (lab.new_starts(), lab.left_running()) == (["a", "b"], [])
    lab.fault("b", None)
    lab.drive()
    assert lab.new_starts() == ["b"]


def test_after_everything_was_killed_the_next_run_clears_only_its_own_orphan(lab):
    command = hanging_in_b(lab)
    orphan = lab.events("start")[-1]["pid"]
    for process in [psutil.Process(command.pid), *psutil.Process(command.pid).children(True)][::-1]:
        if process.pid != orphan:
            process.kill()
    command.communicate()
    assert is_running(orphan)
    lab.fault("b", None)
    lab.new_starts()
    lookalike = [word.replace("{port}", "0") for word in lab.server("stranger")["command"]]
    stranger = lab.spawn(lookalike)
    assert "Stopped a server that a killed run had left behind" in lab.run().stderr
    assert (is_running(orphan), stranger.poll()) == (False, None)
    assert lab.new_starts() == ["stranger", "b"]


def test_a_second_study_waits_for_the_first(lab):
    first = hanging_in_b(lab)
    lab.study |= {"name": "second", "variants": {"c": lab.server("c")}}
    second = lab.start()
    assert "Waiting for it to finish" in second.stderr.readline()
    assert lab.new_starts() == ["a", "b"]
    first.terminate()
    wait_for(lambda: "c" in lab.new_starts())


@each_signal
def test_an_interrupted_compile_never_counts_as_done(gpu_lab, number):
    lab = gpu_lab
    lab.study["variants"] = {"t": {"engine": "tensorrt-llm", "backend": "tensorrt"}}
    lab.env["STANDIN_COMPILE_S"] = "600"
    command, journal = lab.start(), lab.folder / "compiles"
    pid = int(wait_for(lambda: journal.exists() and journal.read_text()))
    command.send_signal(number)
    command.communicate(timeout=60)
    wait_for(lambda: not is_running(pid) and not list((lab.folder / "cache/compiled").iterdir()))
    lab.env["STANDIN_COMPILE_S"] = "0"
    assert [job["rule"] for job in lab.drive()] == ["compile", "measure"]


def measure_in_this_process(lab):
    """The first run's step alone, so that a test can make the machine misbehave under it."""
    execution = begin(read_source(lab.write()), lab.results)
    job = next(job for job in Plan(execution).jobs() if job.rule == "measure")
    return run_here(execution, job, "", None, False)


def test_a_stranger_on_the_port_is_never_filed_as_ours(lab, monkeypatch):
    lab.study["variants"] = {"a": lab.server("a")}
    lab.fault("a", "never-ready")
    with serving() as stranger:
        monkeypatch.setattr(server_module, "free_port", lambda: stranger.server_port)
        measure_in_this_process(lab)
    summary = load_results(lab.out).summary
    assert "another program" in message(summary, "errors")
    assert (summary["cells"], summary["runs"][0]["failure"]) == ([], "port-taken")


def test_a_damaged_result_is_named_and_measured_again(lab, cli):
    lab.drive()
    lab.new_starts()
    damages = {
        "requests.parquet": lambda path: path.write_bytes(path.read_bytes()[:200]),
        "server.log": lambda path: path.unlink(),
        "record.json": lambda path: path.write_bytes(path.read_bytes()[:200]),
        "./record.json": lambda path: path.write_text(
            path.read_text().replace('"failed": 0', '"failed": 1')
        ),
    }
    for name, damage in damages.items():
        path = lab.out / lab.summary["runs"][1]["folders"][0] / name
        damage(path)
        assert str(path) in cli("report", lab.out, status=2)
        (job,) = lab.drive()
        assert str(path) in job["why"]
        assert lab.new_starts() == ["b"]


def test_a_full_disk_is_named_and_leaves_no_partial_result(lab, monkeypatch, capsys):
    def full(self, folder):
        (folder / "requests.parquet").write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(RawTables, "write", full)
    assert measure_in_this_process(lab) == 1
    assert "The disk is full" in capsys.readouterr().err
    assert (list(lab.out.glob("measurements/*/*")), lab.left_running()) == ([], [])


def test_secrets_reach_the_server_and_no_file(lab):
    secrets = {"ONE": "from-the-environment", "TWO": "typed-into-the-study"}
    lab.env["MY_SERVER"] = secrets["ONE"]
    lab.study["variants"] = {
        "a": lab.server("a", "--key", secrets["ONE"]) | {"api_key_env": "MY_SERVER"},
        "b": lab.server("b") | {"env": {"SOME_API_KEY": secrets["TWO"]}},
    }
    done = lab.run()
    found = subprocess.run(
        ["grep", "-rlE", "|".join(secrets.values()), lab.results], capture_output=True
    )
    assert found.stdout == b""
    assert not any(secret in done.stdout + done.stderr for secret in secrets.values())


def test_a_live_server_is_measured_in_passes_and_other_text_is_noticed(lab):
    with serving("--cache", "reported") as live:
        lab.study["variants"] = {"x": {"url": live.url}, "y": {"url": live.url}}
        lab.study["variants"]["broken"] = lab.server("broken", "--word", "garbage")
        lab.drive()
    assert "never restarted" in lab.summary["notes"][0]
    assert statuses(lab.summary)["cache"] == "pass"
    assert message(lab.summary, "outputs").startswith("broken against x: 3 of 3")
