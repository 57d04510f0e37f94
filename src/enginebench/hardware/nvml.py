"""NVIDIA GPUs through NVML. A reading that the driver does not offer is None."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pynvml
from typing_extensions import TypedDict

from enginebench.errors import StepError

# Bits of the driver's "clocks event reasons" that mean it is holding the GPU back.
THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


def throttled_shares(masks: list[int]) -> dict[int, float]:
    """The share of samples that show each reason; empty where the driver reported none."""
    reasons = THROTTLE_REASONS if masks else ()
    return {bit: sum(bool(mask & bit) for mask in masks) / len(masks) for bit in reasons}


def _read(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def _scaled(value: float | None, divisor: float) -> float | None:
    return None if value is None else value / divisor


class GpuFacts(TypedDict):
    index: int
    name: str
    uuid: str | None
    memory_bytes: int | None
    compute_capability: str | None


class GpuDesign(NamedTuple):
    capability: tuple[int, int]
    cores: int
    clock_mhz: int
    memory_clock_mhz: int
    bus_bits: int


class Gpu:
    def __init__(self, index: int, handle: Any) -> None:
        self.index, self._handle = index, handle
        self.name: str = _read(pynvml.nvmlDeviceGetName, handle) or "unknown GPU"
        self.uuid: str | None = _read(pynvml.nvmlDeviceGetUUID, handle)

    def describe(self) -> GpuFacts:
        memory = _read(pynvml.nvmlDeviceGetMemoryInfo, self._handle)
        capability = _read(pynvml.nvmlDeviceGetCudaComputeCapability, self._handle)
        return {
            "index": self.index,
            "name": self.name,
            "uuid": self.uuid,
            "memory_bytes": memory and memory.total,
            "compute_capability": capability and "{}.{}".format(*capability),
        }

    def design(self) -> GpuDesign | None:
        """With the highest clocks that the card allows."""
        handle = self._handle
        readings = (
            _read(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
            _read(pynvml.nvmlDeviceGetNumGpuCores, handle),
            _read(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_SM),
            _read(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_MEM),
            _read(pynvml.nvmlDeviceGetMemoryBusWidth, handle),
        )
        return GpuDesign(*readings) if all(readings) else None

    def sample(self) -> dict[str, Any]:
        handle = self._handle
        memory = _read(pynvml.nvmlDeviceGetMemoryInfo, handle)
        load = _read(pynvml.nvmlDeviceGetUtilizationRates, handle)
        reasons = _read(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
        if reasons is None:  # its name before driver 535
            reasons = _read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
        return {
            "clock_mhz": _read(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": _read(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_MEM),
            "temperature_c": _read(
                pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU
            ),
            "power_w": _scaled(_read(pynvml.nvmlDeviceGetPowerUsage, handle), 1000),
            "energy_j": _scaled(_read(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle), 1000),
            "memory_used_mib": _scaled(memory and memory.used, 2**20),
            "load_pct": load and load.gpu,
            "throttle_reasons": reasons,
        }

    def lock_clocks(self, mhz: int) -> None:
        try:
            pynvml.nvmlDeviceSetGpuLockedClocks(self._handle, mhz, mhz)
        except pynvml.NVMLError as error:
            raise StepError(
                f"The driver refused to lock GPU {self.index} at {mhz} MHz: {error}. Locking needs "
                "root and a clock that the card supports, and WSL2 does not offer it. "
                "Run as root, or remove lock_clocks_mhz."
            ) from None

    def unlock_clocks(self) -> None:
        _read(pynvml.nvmlDeviceResetGpuLockedClocks, self._handle)


@cache
def driver_version() -> str | None:
    """None where there is no NVIDIA driver."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return _read(pynvml.nvmlSystemGetDriverVersion) or "unknown"


@cache
def gpus() -> list[Gpu]:
    count = _read(pynvml.nvmlDeviceGetCount) if driver_version() else 0
    handles = (_read(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count or 0))
    return [Gpu(index, handle) for index, handle in enumerate(handles) if handle is not None]


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs."""
    number = _read(pynvml.nvmlSystemGetCudaDriverVersion) if driver_version() else None
    return (number // 1000, number % 1000 // 10) if number else None
