"""The likely cause of a failure, from the end of a program's log."""

import re

from enginebench.errors import DISK_FULL, is_disk_full
from enginebench.printable import plain

# vLLM's cause stands above two long tracebacks, so memory is looked for further back.
_MEMORY_ENDING, _OTHER_ENDING = 30_000, 6000
_TAKEN_BY_OTHERS = "less than desired gpu memory utilization"
_MEMORY_CAUSES = {
    _TAKEN_BY_OTHERS: (
        "Less of the GPU's memory was free than gpu_memory_fraction asks for: lower "
        "gpu_memory_fraction, or close what else uses the GPU."
    ),
    r"leave no gpu memory|no available memory for the cache blocks|increase --mem-fraction": (
        "The weights left no memory for the KV cache: raise gpu_memory_fraction, quantise, or "
        "use more GPUs."
    ),
    (
        r"out ?of ?memory|memoryerror|bad_alloc|cannot allocate memory|failed to allocate"
        r"|not enough memory|no available memory|larger than the available kv cache"
        r"|requires more system memory|memory layout cannot be allocated"
    ): "It ran out of memory: lower kv_cache_tokens, context_length or max_batch_size.",
}
_OTHER_CAUSES = {
    r"unrecognized argument|no such option|invalid argument:": (
        "It rejected a flag: check `args` against this version of the engine."
    ),
    r"failed to open /dev/fuse|fuse: device not found": (
        "Apptainer cannot mount images without FUSE: export APPTAINER_UNSQUASH=1, and it will "
        "unpack them instead."
    ),
    r"permission denied: \S*(site|dist)-packages": (
        "It tried to write inside its own installed packages, as FlashInfer does for some "
        "mixture-of-experts kernels, which an ordinary user may not. Use `build` with a Dockerfile "
        "that makes that folder writable, or rootless Docker."
    ),
}


def _causes(known: dict[str, str], ending: str) -> list[str]:
    return [cause for pattern, cause in known.items() if re.search(pattern, ending.lower())]


def shows_no_memory(log: str) -> bool:
    return bool(_causes(_MEMORY_CAUSES, log[-_MEMORY_ENDING:]))


def shows_memory_taken_by_others(log: str) -> bool:
    """Return whether the same settings may start once another program has left the GPU."""
    return _TAKEN_BY_OTHERS in log[-_MEMORY_ENDING:].lower()


def tail(log: str, lines: int = 20) -> str:
    """The end of a log, indented to stand under a message."""
    return "\n".join(f"    {line[:400]}" for line in plain(log).strip().splitlines()[-lines:])


def failure_with_log(message: str, log: str) -> str:
    """A failure with its likely cause, where the log shows one, and the log's end."""
    ending = log[-_OTHER_ENDING:]
    causes = _causes(_MEMORY_CAUSES, log[-_MEMORY_ENDING:]) + _causes(_OTHER_CAUSES, ending)
    message = " ".join([message, *([DISK_FULL] if is_disk_full(ending) else causes[:1])])
    return f"{message} The end of its log:\n{tail(log)}" if log.strip() else message
