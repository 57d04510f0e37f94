"""Runs engines as local processes."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from enginebench.disk import RECEIPT, digest, read_json, write_json
from enginebench.errors import StepError
from enginebench.locations import cache_dir
from enginebench.runtimes import ownership
from enginebench.runtimes.base import (
    Image,
    Recipe,
    Say,
    Task,
    assignments,
    image_from,
    read_packages,
)
from enginebench.runtimes.context import INSTALLERS
from enginebench.runtimes.waiting import run_to_end

_NOT_FOR_SERVERS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "ENGINEBENCH_STUDY_")


class Process:
    def __init__(self, popen: subprocess.Popen[bytes], log: Path, mark: str) -> None:
        self._popen, self._log, self._mark = popen, log, mark

    def exit_reason(self) -> str | None:
        if (status := self._popen.poll()) is None:
            return None
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"exited with status {status}" if status >= 0 else f"died of signal {-status}"

    def ran_out_of_memory(self) -> bool:
        return self._popen.poll() == -signal.SIGKILL

    def succeeded(self) -> bool:
        return self._popen.poll() == 0

    def log(self) -> str:
        return self._log.read_text("utf-8", "replace")

    def _family(self) -> list[psutil.Process]:
        members = [p for mark, p in ownership.marked_processes() if mark == self._mark]
        if self._popen.poll() is None:
            members.append(psutil.Process(self._popen.pid))
        return ownership.with_descendants(members)

    def pids(self) -> set[int] | None:
        return {process.pid for process in self._family()}

    def stop(self) -> None:
        with ownership.undisturbed():
            ownership.end(self._family())
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()


def visible_gpus(task: Task) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": ",".join(task.gpus)} if task.gpus else {}


def local_words(task: Task) -> list[str]:
    """Return the words with which a shell starts the task's command as `local_process` does."""
    folder = ["-C", str(task.workdir)] if task.workdir else []
    pinning = ["taskset", "-c", ",".join(map(str, task.cpus))] if task.cpus else []
    return ["env", *folder, *assignments(task.env | visible_gpus(task)), *pinning]


@contextmanager
def local_process(task: Task, *, path_first: Path | None = None) -> Iterator[Process]:
    mark = f"{ownership.this_process()}:{uuid.uuid4().hex[:8]}"
    env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_FOR_SERVERS)}
    # SPT_NOENV stops engines that rename their processes from overwriting the mark.
    env |= task.env | {ownership.MARK: mark, "SPT_NOENV": "1"}
    if path_first:
        env["PATH"] = f"{path_first}{os.pathsep}{env.get('PATH', os.defpath)}"
    env |= visible_gpus(task)
    log = task.scratch / f"{mark[-8:]}.log"
    with ExitStack() as stack:
        with log.open("wb") as output, ownership.undisturbed(), pinned_to(task.cpus):
            try:
                popen = subprocess.Popen(
                    task.command,
                    cwd=task.workdir or task.scratch,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise StepError(f'could not run "{task.command[0]}": {error.strerror}.') from None
            process = Process(popen, log, mark)
            stack.callback(process.stop)
        yield process


@contextmanager
def pinned_to(cores: tuple[int, ...]) -> Iterator[None]:
    """Keeps this thread, and what it starts, on these cores; on any where none are given."""
    if not cores or not hasattr(os, "sched_setaffinity"):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run_locally(what: str, command: list[str], say: Say, env: dict[str, str] | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return run_to_end(what, local_process(Task(command, Path(scratch), env or {})), say)


class ProcessRuntime:
    name = "process"

    def problem(self, *, needs_gpu: bool = False) -> str | None:
        return None

    def find(self, recipe: Recipe) -> Image | None:
        if recipe.program:
            return _on_path(recipe.program)
        prefix = _prefix(recipe)
        return image_from(read_json(prefix / RECEIPT)) if (prefix / "bin").is_dir() else None

    def build(self, recipe: Recipe, say: Say) -> Image:
        if recipe.program:
            raise StepError(f"`{recipe.program}` is not on PATH. Install it, or use Docker.")
        # An environment holds its own path, so it is made in place; the receipt comes last.
        prefix, started = _prefix(recipe), time.monotonic()
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, str(_installer(recipe)), str(recipe.version), str(prefix)]
        run_locally(f"Installing {recipe.label}", command, say, {"PYTHONPATH": str(INSTALLERS)})
        listing = (prefix / "packages.txt").read_text()
        seconds = time.monotonic() - started
        image = Image(str(prefix / "bin"), digest(listing), None, seconds, read_packages(listing))
        write_json(prefix / RECEIPT, {"label": recipe.label, "image": asdict(image)})
        return image

    def must_publish(self, *, can_bind_loopback: bool) -> bool:
        return False

    @contextmanager
    def start(self, image: Image | None, task: Task) -> Iterator[Process]:
        with local_process(task, path_first=Path(image.reference) if image else None) as process:
            yield process

    def shell_words(self, recipe: Recipe | None, image: Image | None, task: Task) -> list[str]:
        path = {"PATH": f"{image.reference}:${{PATH}}"} if image else {}
        return local_words(replace(task, env=task.env | path))

    def require_gpus(self, image: Image | None, task: Task) -> None:
        """A local process has every GPU that enginebench has."""


def _installer(recipe: Recipe) -> Path:
    return Path(str(recipe.folder), "install.py")


def _prefix(recipe: Recipe) -> Path:
    key = digest([recipe.version, recipe.content])
    return cache_dir() / "environments" / f"{recipe.engine}-{key[:8]}"


def _on_path(program: str) -> Image | None:
    if not (found := shutil.which(program)):
        return None
    # An upgrade rewrites a package's launcher, often with the same text.
    return Image(str(Path(found).parent), digest([found, Path(found).stat().st_mtime]))
