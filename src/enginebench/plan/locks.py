"""One study at a time on a machine. The kernel drops a lock when its holder dies, however."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from enginebench.errors import StepError
from enginebench.locations import lock_dir


@contextmanager
def machine_lock(kind: str, say: Callable[[str], None]) -> Iterator[None]:
    """`study` is held for a whole execution, and `step` by each of its steps.

    The second keeps steps apart where the first is not held: in a workflow that uses ours as a
    module, and while the steps of a killed execution are still stopping their servers.
    """
    path = lock_dir() / f"enginebench-{kind}.lock"
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Another enginebench run is using this machine. Waiting for it to finish.")
        lock.acquire(poll_interval=0.2)
    except PermissionError:
        raise StepError(f"{path} belongs to another user. Have it made writable for all.") from None
    try:
        yield
    finally:
        lock.release()
