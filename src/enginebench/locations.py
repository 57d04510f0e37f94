"""Where enginebench keeps things outside a results folder."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def bundled(*parts: str) -> Path:
    """A shipped file: in the wheel's `bundled` folder, or in the checkout."""
    root = _PACKAGE / "bundled"
    return (root if root.is_dir() else _PACKAGE.parents[1]).joinpath(*parts)


def cache_dir() -> Path:
    """Holds what studies share: weights, compiled engines and installed environments."""
    if chosen := os.environ.get("ENGINEBENCH_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "enginebench"


def lock_dir() -> Path:
    """The same for every user of the machine, which is why it does not follow TMPDIR."""
    if chosen := os.environ.get("ENGINEBENCH_LOCK_DIR"):
        return Path(chosen)
    return Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A folder for one task. It is in the cache, since /tmp is often too small for a compile."""
    root = scratch_root()
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix="", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def scratch_root() -> Path:
    # Nodes of a cluster share the cache, and each clears only its own leftovers.
    return cache_dir() / "scratch" / platform.node()
