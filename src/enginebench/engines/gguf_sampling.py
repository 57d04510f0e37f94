"""Keeps llama.cpp from taking its sampling defaults out of the model file.

A GGUF file may hold `general.sampling.*` keys, and llama.cpp applies each one that no flag
overrides. A repetition penalty, XTC or another order of samplers changes the answers even at
temperature 0, and the other engines are told to ignore the model's defaults.
"""

from functools import cache
from pathlib import Path

from enginebench.disk import read_json
from enginebench.engines import conversion
from enginebench.errors import InputError
from enginebench.models.library import ModelSource
from enginebench.models.tensors import gguf_contents
from enginebench.study.schema import Variant

_PREFIX = "general.sampling."
_OVERRIDES = {
    "sequence": ("--samplers", "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"),
    "top_k": ("--top-k", "40"),
    "top_p": ("--top-p", "0.95"),
    "min_p": ("--min-p", "0.05"),
    "xtc_probability": ("--xtc-probability", "0"),
    "xtc_threshold": ("--xtc-threshold", "0.1"),
    "temp": ("--temp", "0.8"),
    "penalty_last_n": ("--repeat-last-n", "64"),
    "penalty_repeat": ("--repeat-penalty", "1"),
    "mirostat": ("--mirostat", "0"),
    "mirostat_tau": ("--mirostat-ent", "5"),
    "mirostat_eta": ("--mirostat-lr", "0.1"),
}
"""For each key, llama.cpp's flag and the value that it uses for a file without the key."""


def sampling_overrides(variant: Variant) -> dict[str, str]:
    """Return a flag and llama.cpp's own default for each sampling default that the model sets.

    A model that sets none gets no flag, so its start command and its stored runs stay valid.
    """
    stated = _stated_keys(variant)
    return dict(override for key, override in _OVERRIDES.items() if key in stated)


def _stated_keys(variant: Variant) -> frozenset[str]:
    """Return the sampling keys of the file that is served. It is empty until the model is here."""
    is_gguf = conversion.is_gguf(variant)
    found = ModelSource(str(variant.model), variant.revision, weights=is_gguf).find()
    if found is None:
        return frozenset()
    if is_gguf:
        return _keys_in_file(found.path, found.content)
    if not conversion.needs_converter(variant):  # our small converter copies no sampling default
        return frozenset()
    # llama.cpp's converter copies these from generation_config.json, and renames one of them.
    config = read_json(found.path / "generation_config.json") or {}
    names = (name for name, value in config.items() if value is not None)
    return frozenset("temp" if name == "temperature" else name for name in names)


@cache
def _keys_in_file(path: Path, _content: str) -> frozenset[str]:
    try:
        metadata = gguf_contents(path)[0]
    except InputError:  # the check of the study names a broken file, with its place in the study
        return frozenset()
    return frozenset(key.removeprefix(_PREFIX) for key in metadata if key.startswith(_PREFIX))
