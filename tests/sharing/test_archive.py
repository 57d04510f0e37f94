"""What `reproduce` does with a pack before it builds anything. The packs are made here."""

import io
import json
import shutil
import stat
import zipfile

import pytest

import enginebench
from enginebench.results.lock import read_lock
from enginebench.results.manifest import with_revisions
from enginebench.sharing import archive
from enginebench.sharing.secrets import with_names
from tests.support import DATA

PACK = DATA / "pack-1.zip"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def edited(tmp_path):
    """Returns the unpacked fixture, after a function has changed its lock."""

    def edit(change):
        archive.unpack(PACK, folder := tmp_path / "theirs")
        lock = json.loads((folder / "study.lock.json").read_text())
        change(lock)
        (folder / "study.lock.json").write_text(json.dumps(lock))
        return folder

    return edit


def test_a_pack_of_format_1_opens_whole(tmp_path, cli):
    shown = cli("reproduce", PACK, "-n", "--json")
    assert shown["variants"]["ollama"]["command"][:2] == ["ollama", "serve"]
    archive.unpack(PACK, tmp_path / "unpacked")
    assert set(enginebench.load_results(tmp_path / "unpacked").runs["variant"]) == {"ollama"}
    assert not (tmp_path / "reproduced").exists()


def test_a_lock_of_format_1_keeps_its_pins():
    lock = read_lock(DATA / "lock-1", DATA / "lock-1")
    pins = lock.materials["ollama"].images["server"].pins
    assert ("ollama", "0.24.0") in [(package.name, package.version) for package in pins.packages]
    assert pins.has_base
    assert len(lock.materials["llama.cpp"].commit) == 40


@pytest.mark.parametrize("command", ["pack", "reproduce"])
def test_results_of_an_earlier_release_are_told_how_to_get_a_lock(command, cli):
    assert "Run the original study file again" in cli(command, DATA / "format-2", status=2)


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "{}/out.txt", "..\\out.txt"])
def test_an_entry_that_leads_outside_is_refused(name, tmp_path, cli):
    with zipfile.ZipFile(shutil.copy(PACK, tmp_path / "p.zip"), "a") as pack:
        pack.writestr(name.format(tmp_path), "text")
    assert "leads outside the folder" in cli("reproduce", "p.zip", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["p.zip"]


def test_a_link_an_oversized_pack_and_a_cut_one_are_refused(tmp_path, cli, monkeypatch):
    link = zipfile.ZipInfo("files")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile("link.zip", "w") as pack:
        pack.writestr(link, str(tmp_path))
    assert "is a link" in cli("reproduce", "link.zip", status=2)
    (tmp_path / "cut.zip").write_bytes(PACK.read_bytes()[:2000])
    assert "not a whole zip file" in cli("reproduce", "cut.zip", status=2)
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    assert "limited to 1 GiB" in cli("reproduce", PACK, status=2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lock: lock.update(format=2), "Upgrade enginebench"),
        (lambda lock: lock["study"].update(name="../up"), "study.name"),
        (lambda lock: lock["files"].append({"path": "../up.py"}), "leads outside"),
        (
            lambda lock: lock["study"].update(quality={"prompts": "{home}/notes.txt"}),
            "not among the lock's own files",
        ),
    ],
)
def test_a_lock_cannot_name_a_place_outside_its_folder(change, words, edited, cli):
    assert words in cli("reproduce", edited(change), status=2)


def test_every_variable_and_command_is_shown_whatever_the_lock_claims(edited, cli, tmp_path):
    script = tmp_path / "python3"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    script.chmod(0o755)

    def change(lock):
        command = [str(script), "-m", "server", "--key", "shown\x1b[2K", "{port}"]
        lock["study"]["variants"]["ollama"] |= {"engine": "custom", "command": command}
        lock["study"]["variants"]["ollama"]["headers"] = {"X-Note": "${MY_TOKEN}"}

    shown = cli("reproduce", edited(change), "-n")
    assert "Your MY_TOKEN goes to the server that ollama starts" in shown
    assert "shown\\x1b[2K" in shown
    assert "runs outside any container" in shown
    assert not (tmp_path / "started").exists()


def test_a_terminal_is_asked_first(cli, tmp_path, monkeypatch):
    answer = io.StringIO("n\n")
    answer.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", answer)
    assert "Run this? [y/N] Nothing was run." in cli("reproduce", PACK, status=1)
    assert not (tmp_path / "reproduced").exists()


def test_a_pin_that_is_gone_stops_it_unless_the_nearest_is_asked_for(cli, tmp_path, monkeypatch):
    begun = []
    monkeypatch.setattr("enginebench.sharing.reproduce.unavailable", lambda *_: ["ollama is gone."])
    monkeypatch.setattr("enginebench.models.library.ModelSource.unavailable", lambda _: [])
    monkeypatch.setattr("enginebench.runtimes.docker.DockerRuntime.problem", lambda *_: None)
    monkeypatch.setattr("enginebench.runtimes.docker.DockerRuntime.find", lambda *_: None)
    monkeypatch.setattr(
        "enginebench.cli.reproduce.run_execution", lambda e, _: begun.append(e) or 0
    )
    assert "- ollama is gone.\nNothing was built" in cli("reproduce", PACK, status=1)
    cli("reproduce", PACK, "--nearest")
    (execution,) = begun
    assert {pins.or_nearest for pins in execution.pins.values()} == {True}
    assert "ollama is gone." in (execution.folder / "original/remarks.json").read_text()


def test_each_hidden_value_gets_a_name_of_its_own():
    variants = {
        "a": {"env": {"MODE": "[hidden]"}, "args": ["--api-key", "[hidden 3]"]},
        "b": {"env": {"MODE": "[hidden 2]"}, "args": ["--api-key=[hidden 3]"]},
    }
    named, names = with_names({"variants": variants})
    assert names == ["A_MODE", "API_KEY", "B_MODE"]
    assert named["variants"]["b"] == {
        "env": {"MODE": "${B_MODE}"},
        "args": ["--api-key=${API_KEY}"],
    }


def test_the_stored_study_names_the_measured_revision():
    text = "model: o/m\nvariants:\n  a: {engine: vllm}\n  b: {model: o/n, revision: v2}\n"
    pinned = with_revisions(text, {"o/m": "abc123", "o/n": "def456"})
    assert "revision: abc123" in pinned
    assert "revision: v2" in pinned


def test_the_host_of_a_running_server_becomes_a_variable_in_the_pack(edited, cli):
    def change(lock):
        lock["study"]["variants"]["ollama"]["url"] = "http://gpu-box-7.invalid:8000/v1"

    assert cli("pack", edited(change), "-o", "p.zip", "--json")["secrets"] == ["SERVER_HOST"]
    with zipfile.ZipFile("p.zip") as pack:
        assert not any(b"gpu-box-7" in pack.read(name) for name in pack.namelist())
    assert "sends requests to http://${SERVER_HOST}:8000/v1" in cli("reproduce", "p.zip", "-n")
