"""Pins, with a stand-in installer. Nothing here uses the network."""

import json
import shutil
import subprocess
from dataclasses import asdict, replace

import pytest
from pydantic import TypeAdapter, ValidationError

from enginebench.disk import RECEIPT, read_json, write_json
from enginebench.engines.base import installed
from enginebench.errors import StepError
from enginebench.runtimes.availability import unavailable
from enginebench.runtimes.base import Package, Pins, Recipe, read_image
from enginebench.runtimes.process import ProcessRuntime

INSTALLER = r"""
import json, os, shlex, sys
from pathlib import Path

prefix, pins = Path(sys.argv[2]), json.loads(os.environ["ENGINEBENCH_PINS"] or "{}")
version, build = pins.get("conda-forge", {}).get("engine", ["2", "cpu_0"])
version = version if version in ("1", "2") else "2"
(prefix / "bin").mkdir(parents=True)
(prefix / "packages.txt").write_text(f"engine {version} {build}\n")
starter = f'#!/bin/sh\nexec cat {shlex.quote(str(prefix / "packages.txt"))} "$@"\n'
(prefix / "bin/engine").write_text(starter)
"""
runtime = ProcessRuntime()


def engine(version, **more):
    return Pins((Package("conda-forge", "engine", version, "cpu_0"),), **more)


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "install.py").write_text(INSTALLER)
    return Recipe("engine", "auto", None, tmp_path)


def test_the_images_that_the_last_release_cached_are_still_found():
    """If an edit leaves what an unpinned build holds as it was, update _BUILDS_THE_SAME_AS."""
    assert installed("llama.cpp", "auto").key == "05f091c1b3477437"
    assert installed("ollama", "0.24.0").key == "d589dcd9aaa93f87"
    assert installed("gguf-converter", "8646").key == "1834a1b19a482633"


def test_an_image_that_meets_the_pins_is_reused_and_an_older_build_is_built_apart(recipe):
    newest = runtime.build(recipe, print)
    assert newest.pins == engine("2")
    same = replace(recipe, pins=engine("2", base_digest="sha256:" + "a" * 64))
    assert (runtime.find(same), unavailable(same, runtime)) == (newest, [])
    older = replace(recipe, pins=engine("1"))
    assert runtime.find(older) is None
    assert runtime.build(older, print).pins == runtime.find(older).pins == engine("1")
    assert runtime.find(recipe) == newest


def test_a_build_that_misses_its_pins_fails_unless_the_nearest_is_allowed(recipe):
    difference = "The package engine was 0 (cpu_0), and is now 2 (cpu_0)."
    with pytest.raises(StepError) as raised:
        runtime.build(replace(recipe, pins=engine("0")), print)
    assert difference in str(raised.value)
    nearest = runtime.build(replace(recipe, pins=engine("0", or_nearest=True)), print)
    assert engine("0").differences(nearest.pins) == [difference]
    assert runtime.find(replace(recipe, pins=engine("0"))) is None


def test_an_installed_engine_runs_after_the_cache_has_moved(recipe, tmp_path, monkeypatch):
    runtime.build(recipe, print)
    monkeypatch.setenv("ENGINEBENCH_CACHE", str(shutil.move(tmp_path / "cache", tmp_path / "a b")))
    program = f"{runtime.find(recipe).reference}/engine"
    assert subprocess.check_output([program], text=True) == "engine 2 cpu_0\n"


@pytest.mark.parametrize("text", ["", "[]", '{"image": 3}', '{"image": {"reference": 3}}'])
def test_a_receipt_that_cannot_be_read_is_made_again(recipe, tmp_path, text):
    runtime.build(recipe, print)
    next((tmp_path / "cache").rglob(RECEIPT)).write_text(text)
    assert runtime.find(recipe) is None
    assert runtime.build(recipe, print) == runtime.find(recipe)


def test_receipts_pass_between_this_release_and_the_last(recipe, tmp_path):
    runtime.build(recipe, print)
    path = next((tmp_path / "cache").rglob(RECEIPT))
    fields = read_json(path)["image"]
    assert fields.keys() == {"reference", "content", "base", "seconds", "packages", "requires"}
    write_json(path, {"image": fields})
    assert read_image(path).pins == Pins((Package("conda-forge", "engine", "2"),))
    assert read_image(path).pins.differences(engine("2")) == []


@pytest.mark.parametrize("base", ["host:5000/py:3.12", "host:5000/py", "host:5000/py:3@sha256:0"])
def test_a_pinned_digest_takes_the_place_of_the_tag(base):
    digest = "sha256:" + "a" * 64
    pinned = Recipe("engine", None, base, None, pins=Pins(base_digest=digest))
    assert pinned.pinned_base == f"host:5000/py@{digest}"


@pytest.mark.parametrize("name", ["--yes", "channel::engine", "../engine.deb", "a b"])
def test_pins_pass_through_json_and_hold_nothing_but_names_and_versions(name):
    text, adapter = json.dumps(asdict(engine("1:0.7+dfsg-2"))), TypeAdapter(Pins)
    assert adapter.validate_json(text) == engine("1:0.7+dfsg-2")
    with pytest.raises(ValidationError, match="is not a package"):
        adapter.validate_json(text.replace('"engine"', json.dumps(name)))
