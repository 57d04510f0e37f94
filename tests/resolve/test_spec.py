"""Every run describes itself, in a form that can be sent to a colleague."""

import json
from pathlib import Path

from enginebench.disk import file_digest
from enginebench.resolve.spec import portable
from enginebench.results.store import read_record


def test_a_record_holds_its_whole_workload_and_no_secret_or_home_path(lab):
    prompts = lab.folder / "prompts.jsonl"
    prompts.write_text(json.dumps({"prompt": "What is the capital of Norway?"}))
    lab.env["HOME"] = str(lab.folder.parent)
    lab.study["variants"] = {"a": lab.server("a") | {"env": {"MY_API_KEY": "sk-never-stored"}}}
    lab.study["workloads"] = {
        "own": {"prompts": "prompts.jsonl", "output_tokens": 4},
        "open": {"input_tokens": 16, "output_tokens": 4, "rate": 50, "requests": 2},
    }
    lab.drive()
    (path,) = lab.out.glob("measurements/*/*/record.json")
    spec = read_record(path).spec
    own, rated = spec.cells.values()
    assert (own.workload["prompts"], own.files) == (
        "./prompts.jsonl",
        {"prompts": file_digest(prompts)},
    )
    assert (rated.rate, rated.workload["arrival"], spec.protocol["rounds"]) == (50, "poisson", 1)
    assert (list(spec.variant.variant["env"]), spec.variant.variant["model"]) == (
        ["MY_API_KEY"],
        "./model",
    )
    assert "{port}" in spec.variant.command
    written = (lab.out / "steps/variants/a.json").read_text()
    assert json.loads(written) == spec.variant.model_dump(mode="json")
    for text in (written, spec.model_dump_json()):
        assert "sk-never-stored" not in text
        assert str(lab.folder.parent) not in text


def test_only_whole_folder_names_are_shortened(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    words = ["--in=/home/ada/bench/a.py", "/home/ada/x", "/home/adam/x", "/mnt/home/ada/x"]
    assert portable(words, Path("/home/ada/bench")) == ["--in=./a.py", "~/x", *words[2:]]
