"""What identifies this machine, so that results from another are never mixed in."""

import os
import platform
from contextlib import suppress
from dataclasses import asdict
from functools import cache

import psutil
from typing_extensions import TypedDict

from enginebench.disk import digest, read_entry, write_json
from enginebench.hardware import nvml
from enginebench.hardware.catalogue import Peaks, find_card
from enginebench.hardware.cpu import cpu_name, cpu_peaks, usable_cores
from enginebench.hardware.derived import derived_peaks
from enginebench.hardware.nvml import GpuFacts
from enginebench.locations import cache_dir


def visible_gpus() -> list[nvml.Gpu]:
    """The GPUs that a study's indices count: all of them, or those a scheduler granted."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return nvml.gpus()
    return [
        gpu
        for name in chosen.split(",")
        for gpu in nvml.gpus()
        if name == str(gpu.index) or (name.startswith("GPU-") and str(gpu.uuid).startswith(name))
    ]


class Machine(TypedDict):
    host: str
    cpu: str
    cores: int
    memory_gb: int
    driver: str | None
    gpus: list[GpuFacts]


@cache
def this_machine() -> Machine:
    return {
        "host": platform.node(),
        "cpu": cpu_name(),
        "cores": len(usable_cores()),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "driver": nvml.driver_version(),
        "gpus": [gpu.describe() for gpu in visible_gpus()],
    }


def detected_peaks(gpu_names: list[str]) -> Peaks | None:
    """Of the first of these GPUs, or of the CPU if there is none.

    None for a card that is not in the catalogue, and of which the driver says too little.
    """
    if gpu_names:
        return find_card(gpu_names[0]) or _unlisted_peaks(gpu_names[0])
    machine = this_machine()
    # Release 0.1.0 kept even a busy reading, under a name without the prefix.
    name = f"idle-{digest([machine['host'], machine['cpu'], machine['cores']])}.json"
    path = cache_dir() / "hardware" / name
    stored = read_entry(path, Peaks)
    if stored and stored.bandwidth_gb_s > 0 and "bf16" in stored.tflops:
        return stored
    peaks, was_busy = cpu_peaks()
    if not was_busy:
        with suppress(OSError):
            write_json(path, asdict(peaks))
    return peaks


def _unlisted_peaks(name: str) -> Peaks | None:
    design = next((gpu.design() for gpu in nvml.gpus() if gpu.name == name), None)
    return derived_peaks(name, design) if design else None
