"""One study at a time on a machine. The kernel drops a lock when its holder dies, however."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from enginebench.errors import StepError
from enginebench.locations import cache_dir, lock_dir


def machine_lock(kind: str, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """`study` is held for a whole execution, and `step` by each of its steps.

    The second keeps steps apart where the first is not held: in a workflow that uses ours as a
    module, and while the steps of a killed execution are still stopping their servers.
    """
    return _held(lock_dir() / f"enginebench-{kind}.lock", "using this machine", say)


def cache_lock(say: Callable[[str], None]) -> AbstractContextManager[None]:
    """The nodes of a cluster share one cache, and must not fill the same entry at once."""
    return _held(cache_dir() / "filling.lock", "filling the cache", say)


@contextmanager
def _held(path: Path, doing: str, say: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say(f"Another enginebench run is {doing}. Waiting for it to finish.")
        lock.acquire(poll_interval=0.2)
    except PermissionError:
        raise StepError(f"{path} belongs to another user. Have it made writable for all.") from None
    try:
        yield
    finally:
        lock.release()
