"""Peak figures of a device: from the catalogue of cards, or as the user states them."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from enginebench.errors import suggest
from enginebench.study.schema import Hardware


@dataclass(frozen=True)
class Peaks:
    name: str
    tflops: dict[str, float]
    """Dense peaks by number format. `bf16` is always there, and stands in for the others."""
    bandwidth_gb_s: float
    source: str
    memory_gb: float | None = None
    cache_bytes: int = 0
    """Weights that fit in a processor's cache are not read from memory."""
    is_cpu: bool = False
    is_derived: bool = False
    """Worked out from what the driver reports of a card that the catalogue lacks."""


@cache
def _cards() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("cards.toml").read_text())


def card_names() -> list[str]:
    return list(_cards())


def _simplified(name: str) -> str:
    return re.sub(r"nvidia|geforce|rtx|[^a-z0-9]", "", name.lower())


def find_card(name: str) -> Peaks | None:
    """The card with this catalogue name, or that the driver calls this."""
    for key, card in _cards().items():
        names = (_simplified(key), _simplified(card["name"]))
        if _simplified(name) in names or re.search(card["nvml"], name):
            return Peaks(**{field: value for field, value in card.items() if field != "nvml"})
    return None


def hardware_problem(hardware: Hardware) -> str | None:
    figures = [hardware.peak_tflops, hardware.bandwidth_gb_s]
    if all(figures) or find_card(hardware.name):
        return None
    if any(figures):
        return "give both peak_tflops and bandwidth_gb_s."
    if hardware.name.lower() in ("auto", "cpu"):
        return None
    hint = suggest(hardware.name, ["auto", "cpu", *card_names()])
    return (
        f'"{hardware.name}" is not in the catalogue. {hint} '
        "Or state peak_tflops and bandwidth_gb_s."
    )


def other_cards(hardware: Hardware, gpu_names: list[str]) -> list[str]:
    """Return the GPUs that are not the catalogue card whose peaks the study relies on."""
    stated = find_card(hardware.name)
    if not stated or (hardware.peak_tflops and hardware.bandwidth_gb_s):
        return []
    return [name for name in gpu_names if find_card(name) != stated]


def stated_peaks(hardware: Hardware) -> Peaks | None:
    """None for `auto` and `cpu`, which the machine has to answer."""
    peaks = find_card(hardware.name)
    if hardware.peak_tflops or hardware.bandwidth_gb_s:
        name = "the stated hardware" if hardware.name == "auto" else hardware.name
        peaks = peaks or Peaks(name, {}, 0, "", is_cpu=name.lower() == "cpu")
        peaks = replace(
            peaks,
            tflops={"bf16": hardware.peak_tflops} if hardware.peak_tflops else peaks.tflops,
            bandwidth_gb_s=hardware.bandwidth_gb_s or peaks.bandwidth_gb_s,
            source="stated by the user",
        )
    return peaks and replace(peaks, memory_gb=hardware.memory_gb or peaks.memory_gb)
