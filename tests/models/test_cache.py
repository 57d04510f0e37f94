import shutil

import huggingface_hub as hf
import pytest

from enginebench.disk import RECEIPT, file_sizes, write_json
from enginebench.errors import InputError, StepError
from enginebench.models.library import Checkpoint, ModelSource
from enginebench.models.tensors import safetensors
from tests.standins.hub import COMMIT, REPOSITORY
from tests.support import write_model

MODEL = ModelSource(REPOSITORY)


def user_downloads(hub, *names):
    for name in names or hub.files:
        hf.hf_hub_download(REPOSITORY, name)
    hub.downloads.clear()


@pytest.mark.parametrize("state", ["online", "offline", "gated"])
def test_weights_in_the_users_cache_are_not_fetched_again(online, monkeypatch, hub_cache, state):
    assert MODEL.download_folder() == hub_cache
    user_downloads(online)
    online.state = state
    monkeypatch.setattr(hf.constants, "HF_HUB_OFFLINE", state == "offline")
    assert MODEL.download_folder() is None
    MODEL.check()
    found = MODEL.fetch()
    assert (found.content, online.downloads) == (COMMIT, [])
    assert {name: (found.path / name).read_bytes() for name in online.files} == online.files


def test_offline_a_model_that_lacks_a_shard_is_not_taken_for_whole(online, monkeypatch):
    online.files["model.safetensors.index.json"] = (
        b'{"weight_map": {"a": "model.safetensors", "b": "second.safetensors"}}'
    )
    user_downloads(online)
    monkeypatch.setattr(hf.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(StepError, match="Could not look up"):
        MODEL.fetch()


def test_the_first_fetch_pins_the_commit_and_finding_it_asks_nobody(online):
    first = MODEL.fetch()
    online.commit = "b" * 40
    user_downloads(online)
    online.tokens.clear()
    assert MODEL.find() == MODEL.fetch() == first
    assert (first.content, online.tokens) == (COMMIT, set())


def test_cleaning_leaves_the_users_cache_whole(online, cli, hub_cache, monkeypatch):
    monkeypatch.setattr("enginebench.runtimes.docker.DockerRuntime.problem", lambda _: "absent")
    MODEL.fetch()
    before = file_sizes(hub_cache)
    assert [item["label"] for item in cli("clean", "models", "--json")["removed"]] == [REPOSITORY]
    assert (MODEL.find(), file_sizes(hub_cache)) == (None, before)
    online.downloads.clear()
    assert (MODEL.fetch().content, online.downloads) == (COMMIT, [])


def test_a_model_that_an_earlier_release_copied_into_our_cache_is_not_fetched_again(online):
    files = file_sizes(write_model(MODEL.folder))
    receipt = {"model": REPOSITORY, "commit": COMMIT, "weights": True, "files": files}
    write_json(MODEL.folder / RECEIPT, receipt)
    assert (MODEL.fetch(), online.downloads) == (Checkpoint(MODEL.folder, COMMIT), [])
    (MODEL.folder / "config.json").unlink()
    MODEL.fetch()
    assert "model.safetensors" not in online.downloads


@pytest.mark.parametrize("harm", ["deleted", "cut short"])
def test_weights_that_the_users_cache_lost_are_fetched_again(online, hub_cache, harm):
    weights = MODEL.fetch().path / "model.safetensors"
    shutil.rmtree(hub_cache) if harm == "deleted" else weights.write_bytes(b"x")
    assert MODEL.find() is None
    MODEL.fetch()
    assert weights.read_bytes() == online.files["model.safetensors"]


def test_every_link_reaches_its_content_in_one_step_so_that_a_container_can_follow_it(online):
    online.files["m.gguf"] = b"GGUF"
    single = ModelSource(f"{REPOSITORY}/m.gguf").fetch().path
    assert (single.name, single.read_bytes()) == ("m.gguf", b"GGUF")
    for link in (single, *MODEL.fetch().path.glob("[!.]*")):
        assert link.readlink() == link.resolve()


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"\2\0\0\0\0\0\0\0[]"])
def test_a_file_that_is_not_safetensors_is_named(tmp_path, content):
    (path := tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.safetensors: not a whole safetensors"):
        safetensors(path)


@pytest.mark.parametrize("text", ["{", '{"commit": 1}', '{"weights": true, "files": []}'])
def test_a_receipt_that_cannot_be_read_is_made_again(online, text):
    first = MODEL.fetch()
    (MODEL.folder / RECEIPT).write_text(text)
    assert MODEL.find() is None
    assert MODEL.fetch() == first


def test_offline_a_pinned_commit_uses_the_files_here_and_another_is_named(online, monkeypatch):
    first = MODEL.fetch()
    monkeypatch.setattr(hf.constants, "HF_HUB_OFFLINE", True)
    assert ModelSource(REPOSITORY, COMMIT).find() == first
    assert ModelSource(REPOSITORY, COMMIT).unavailable() == []
    (problem,) = ModelSource(REPOSITORY, "b" * 40).unavailable()
    assert f"{REPOSITORY} at commit {'b' * 40} cannot be had" in problem


def test_offline_the_weights_are_found_in_a_hub_cache_that_moved(online, monkeypatch, hub_cache):
    MODEL.fetch()
    moved = shutil.move(hub_cache, hub_cache.with_name("moved"))
    monkeypatch.setattr(hf.constants, "HF_HUB_CACHE", str(moved))
    monkeypatch.setattr(hf.constants, "HF_HUB_OFFLINE", True)
    MODEL.check()
    assert MODEL.fetch().content == COMMIT
