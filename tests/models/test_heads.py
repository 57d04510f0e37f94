"""EAGLE-3 heads are often published with `.bin` weights and no tokenizer."""

import pytest

from enginebench.errors import InputError
from enginebench.models import hub
from enginebench.models.library import ModelSource
from tests.standins.hub import REPOSITORY


def test_bin_weights_are_fetched_for_a_head_and_not_for_a_whole_model(online):
    config = online.files["config.json"]
    online.files = {"config.json": config, "pytorch_model.bin": b"w", "training_args.bin": b"a"}
    with pytest.raises(InputError, match="has no safetensors weights"):
        ModelSource(REPOSITORY).check()
    head = ModelSource(REPOSITORY, is_head=True)
    head.check()
    assert head.shape().max_context == 40960
    assert (head.fetch().path / "pytorch_model.bin").read_bytes() == b"w"
    assert "training_args.bin" not in online.downloads
    assert (
        "pytorch_model.bin"
        in hub.cached(REPOSITORY, online.commit, weights=True, is_head=True).files
    )


def test_a_head_that_has_both_kinds_of_weights_is_fetched_once(online):
    online.files["pytorch_model.bin"] = b"w"
    ModelSource(REPOSITORY, is_head=True).fetch()
    assert "model.safetensors" in online.downloads
    assert "pytorch_model.bin" not in online.downloads
