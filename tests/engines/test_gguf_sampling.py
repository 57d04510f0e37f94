"""llama.cpp is told to ignore the sampling defaults that a model brings."""

import json

import gguf
import pytest

from enginebench.engines import engine_of
from enginebench.engines.base import Places
from enginebench.resolve.load import load_study
from enginebench.study.source import read_source

KEYS = [key for name, key in vars(gguf.Keys.General).items() if name.startswith("SAMPLING_")]


def write_gguf(path, keys):
    writer = gguf.GGUFWriter(path, "llama")
    for key in keys:
        writer.add_float32(key, 1.3)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def command_for(lab, model):
    lab.study["variants"] = {"a": {"engine": "llama.cpp", "model": str(model)}}
    variant = load_study(read_source(lab.write())).variants["a"]
    return engine_of(variant).launch(variant, Places(lab.folder, lab.folder), None).command


def added_flags(lab, model):
    plain = command_for(lab, write_gguf(lab.folder / "plain.gguf", []))
    command = command_for(lab, model)
    assert command[: len(plain) - 2] + command[-2:] == plain
    added = command[len(plain) - 2 : -2]
    return dict(zip(added[::2], added[1::2], strict=True))


def test_a_repetition_penalty_in_the_file_is_turned_off(lab):
    model = write_gguf(lab.folder / "m.gguf", ["general.sampling.penalty_repeat"])
    assert added_flags(lab, model) == {"--repeat-penalty": "1"}


def test_every_sampling_key_of_the_format_gets_a_flag(lab):
    flags = added_flags(lab, write_gguf(lab.folder / "m.gguf", KEYS))
    assert len(flags) == len(KEYS) == 12
    assert (flags["--xtc-probability"], flags["--mirostat"]) == ("0", "0")
    assert flags["--samplers"].endswith(";temperature")


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ({"temperature": 0.6, "top_k": 20, "top_p": None}, {"--temp": "0.8", "--top-k": "40"}),
        ({"penalty_repeat": 1.3}, {"--repeat-penalty": "1"}),
        ({"eos_token_id": 2, "repetition_penalty": 1.05}, {}),  # the converter copies neither
    ],
)
def test_the_defaults_that_the_converter_copies_from_a_checkpoint_get_flags(lab, config, flags):
    (lab.folder / "model/generation_config.json").write_text(json.dumps(config))
    assert added_flags(lab, lab.folder / "model") == flags
