"""No edit leaves an old figure marked as up to date."""

import json
import shutil
import sys

import pytest

from enginebench.engines.base import Launch, Places
from enginebench.engines.llamacpp import LlamaCpp
from enginebench.plan import format1
from enginebench.plan.jobs import Plan
from enginebench.resolve import identity
from enginebench.resolve.execution import begin
from enginebench.results.store import read_record, seal
from enginebench.runtimes.base import Image
from enginebench.runtimes.context import context_files
from enginebench.runtimes.process import ProcessRuntime
from enginebench.study.source import read_source
from enginebench.study.workload import Workload
from tests.support import DATA, STANDINS, message, statuses, wait_for


def resolved_of(lab):
    return Plan(begin(read_source(lab.write()), lab.results)).resolved


def write(lab, files):
    for name, text in files.items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_text(text)


@pytest.mark.parametrize(
    ("variant", "edited"),
    [
        ({"command": [sys.executable, "-m", "mine", "{port}"]}, "mine.py"),
        ({"command": [sys.executable, "-u", "-m", "pack.serve", "{port}"]}, "pack/inner/deep.py"),
        ({"command": [sys.executable, "mine.py", "{port}"]}, "helper.py"),
        ({"command": ["sh", "-c", "exec python3 mine.py --port {port}"]}, "mine.py"),
        ({"command": ["sh", "start.sh", "{port}"]}, "helper.py"),
        ({"command": ["uvicorn", "mine:app", "--port", "{port}"]}, "mine.py"),
        ({"command": ["x", "{port}", "--config", "options.json"]}, "options.json"),
        ({"command": ["x", "{port}", "--config=my options.yaml"]}, "my options.yaml"),
        ({"command": ["x", "{port}"], "env": {"CONFIG": "options.json"}}, "options.json"),
        ({"command": ["x", "{port}"], "watch": "pack"}, "pack/table.dat"),
        ({"url": "http://127.0.0.1:1", "watch": ["options.json"]}, "options.json"),
    ],
)
def test_editing_what_a_server_is_made_of_makes_it_another(lab, variant, edited):
    files = dict.fromkeys(
        ["helper.py", "pack/serve.py", "pack/inner/deep.py", "pack/table.dat"], ""
    )
    files |= {"mine.py": "import helper", "start.sh": 'python3 "$HERE/mine.py" $1'}
    write(lab, files | {"options.json": "{}", "my options.yaml": "", "notes.py": ""})
    lab.study["variants"] = {"a": variant}
    before = resolved_of(lab).keys
    write(lab, {"notes.py": "# no part of it"})
    assert resolved_of(lab).keys == before
    write(lab, {edited: "# edited"})
    assert resolved_of(lab).keys != before


def test_a_file_that_the_server_writes_can_be_left_out(lab, cli):
    write(lab, {"in.json": "{}", "out.json": "{}"})
    lab.study["variants"] = {
        "a": {"command": ["x", "{port}", "in.json", "out.json"], "watch": "!out.json"}
    }
    assert cli("run", lab.write(), "-n", "--json")["watched"] == {
        "a": [str(lab.folder / "in.json")]
    }


def test_variables_count_unless_they_are_credentials(lab, monkeypatch):
    def key(**env):
        lab.study["variants"] = {"a": lab.server("a") | {"env": env}}
        return resolved_of(lab).keys["a"]

    assert key(EOS_TOKEN="</s>") != key(EOS_TOKEN="<eos>")
    assert key(MY_API_KEY="first-one") == key(MY_API_KEY="second-one")
    before = key()
    monkeypatch.setenv("SOME_TERMINAL_ID", "7")
    assert key() == before
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    assert key() != before


def test_an_edited_module_is_measured_again_and_the_plan_says_why(lab):
    shutil.copy(STANDINS / "server.py", lab.folder / "mine.py")
    lab.study["variants"]["b"]["command"][1:3] = ["-S", "-m", "mine"]
    lab.drive()
    with (lab.folder / "mine.py").open("a") as file:
        file.write("# edited\n")
    assert [(job["variant"], job["why"]) for job in lab.drive()] == [
        ("b", "changed: watched files")
    ]


def test_a_script_that_is_saved_during_a_study_is_named_and_its_runs_are_not_reused(lab):
    script = shutil.copy(STANDINS / "server.py", lab.folder / "mine.py")
    lab.study["variants"]["b"]["command"][2] = "mine.py"
    lab.study["variants"]["a"]["args"] = ["--ttft-ms", "150"]
    command = lab.start()
    wait_for(lambda: lab.events("start"))
    original = script.read_text()
    script.write_text(original + "# edited\n")
    assert "mine.py has changed since the study began" in command.communicate(timeout=60)[1]
    assert [row["variant"] for row in lab.summary["cells"]] == ["a", "b"]
    assert "mine.py" in message(lab.summary, "side-by-side")
    script.write_text(original)
    assert [job["variant"] for job in lab.drive()] == ["b"]


def test_an_altered_summary_is_named_and_made_again(lab):
    lab.drive()
    whole = (lab.out / "summary.json").read_bytes()
    (lab.out / "summary.json").write_bytes(bytes(len(whole)))
    assert "summary.json was altered" in lab.run("-n").stdout
    assert (lab.drive(), statuses(lab.summary)["errors"]) == ([], "pass")
    assert (lab.out / "summary.json").read_bytes() == whole


def test_a_build_folder_is_the_context_that_docker_would_use(lab):
    write(
        lab,
        {
            "Dockerfile": "FROM x",
            ".env": "",
            "big.log": "",
            ".dockerignore": "*.log\nmodel\n*.yaml",
        },
    )
    lab.study |= {
        "runtime": "docker",
        "variants": {"a": {"command": ["x", "{port}"], "build": "."}},
    }

    def key():
        return resolved_of(lab).variants["a"].recipe.key

    before = key()
    write(lab, {"results/s/summary.json": "{}", "big.log": "more", "cache/x": ""})
    assert key() == before
    write(lab, {".env": "A=1"})
    assert key() != before
    assert context_files(lab.folder, (lab.results, lab.folder / "cache")) == [
        ".dockerignore",
        ".env",
        "Dockerfile",
    ]


@pytest.fixture
def pinned(lab, monkeypatch):
    """A llama.cpp study on a machine, an image and weights that never change."""
    machine = {"host": "h", "cpu": "c", "cores": 2, "memory_gb": 8, "driver": None, "gpus": []}
    monkeypatch.setattr(identity, "this_machine", lambda: machine)
    monkeypatch.setattr("enginebench.resolve.execution.inherited_variables", lambda _: {})
    monkeypatch.setattr(ProcessRuntime, "find", lambda *_: Image("somewhere", "image"))
    (lab.folder / "m.gguf").write_bytes(b"weights")
    llama = {"engine": "llama.cpp", "version": "9222", "threads": 2}
    lab.study |= {
        "model": "m.gguf",
        "variants": {"a": llama, "o": {"engine": "ollama", "threads": 2}},
    }
    lab.study["variants"]["u"] = {"url": "http://127.0.0.1:1", "model": "label"}
    lab.study["workloads"]["rated"] = {
        "input_tokens": 8,
        "output_tokens": 8,
        "rate": 2,
        "requests": 4,
    }
    return lab


def test_the_keys_are_those_of_the_last_release(pinned):
    """If this fails, every user measures again. Change these values only if that is meant."""
    resolved = resolved_of(pinned)
    assert resolved.keys == {
        "a": "2afdc5f814906c84",
        "o": "f49069d75bae05f4",
        "u": "70e0ce4c19b578e1",
    }
    assert resolved.cell_keys == ["1218b2b01f4c3196", "6009608524ed7b7d"]


def test_another_start_command_method_or_default_is_another_key(pinned, monkeypatch):
    before = resolved_of(pinned)
    keys, cells = before.keys, before.cell_keys
    monkeypatch.setattr(LlamaCpp, "launch", lambda *_: Launch(["llama-server", "--new-flag"]))
    assert [name for name, key in resolved_of(pinned).keys.items() if key != keys[name]] == ["a"]
    monkeypatch.setattr(identity, "METHOD", identity.METHOD + 1)
    assert not set(resolved_of(pinned).keys.values()) & set(keys.values())

    class Upgraded(Workload):
        route: str = "chat"

    study = before.execution.study
    workloads = {name: Upgraded(**given) for name, given in pinned.study["workloads"].items()}
    upgraded = before.execution.model_copy(
        update={"study": study.model_copy(update={"workloads": workloads})}
    )
    assert not set(identity.cell_keys(upgraded)) & set(cells)


def test_runs_in_format_1_count_while_their_recorded_command_is_the_present_one(
    pinned, monkeypatch
):
    resolved = resolved_of(pinned)
    former = format1.former_key(resolved.variants["a"])
    assert former == "e5f61bd6792a63c3"  # as the first release worked it out
    launch = resolved.variants["a"].launch(
        Places(pinned.folder / "m.gguf", pinned.folder, port=8123)
    )
    cells = {key: {"seconds": 1, "failed": 0} for key in resolved.cell_keys}
    record = {
        "format": 1,
        "key": former,
        "variant": "a",
        "command": launch.command,
        "cells": cells,
        "files": {},
    }
    write(
        pinned,
        {f"results/s/measurements/{former}/run-1-20260101T000000/record.json": json.dumps(record)},
    )

    def reason():
        return Plan(resolved.execution).run_job("a", 1).reason

    assert reason() is None
    monkeypatch.setattr(LlamaCpp, "launch", lambda *_: Launch(["llama-server", "--new-flag"]))
    assert "the start command" in reason()


def test_a_search_of_the_last_release_is_measured_again_and_the_plan_says_why(lab):
    stored = DATA / "format-2-search"
    workloads = json.loads((stored / "manifest.json").read_text())["study"]["workloads"]
    lab.study["workloads"] = workloads
    resolved = resolved_of(lab)
    (folder,) = (stored / "measurements").iterdir()
    shutil.copytree(folder, lab.out / "measurements" / resolved.keys["a"])
    for path in lab.out.rglob("record.json"):
        record = read_record(path).model_copy(update={"key": resolved.keys["a"]})
        path.unlink()
        seal(path.parent, record)
    assert "likely overstated the capacity" in Plan(resolved.execution).run_job("a", 1).reason
