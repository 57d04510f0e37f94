"""The interface of a runtime."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from enginebench.disk import digest

Say = Callable[[str], None]
OUT_OF_MEMORY = "ran out of the machine's memory (add memory or swap; under WSL2, in .wslconfig)"


@dataclass(frozen=True)
class Recipe:
    """How to get an engine's image: by building `folder` on `base`, or `base` as it is."""

    engine: str
    version: str | None
    base: str | None
    folder: Path | None
    program: str = ""
    needs_only_python: bool = False
    """Then a base can be bootstrapped where none can be pulled."""
    content: str = ""
    """A hash of the folder's files."""
    is_users: bool = False
    skipped: tuple[Path, ...] = ()
    """Folders that are no part of the context."""

    @property
    def label(self) -> str:
        detail = self.version or self.base
        return self.engine if detail in (None, "auto") else f"{self.engine} {detail}"

    @property
    def key(self) -> str:
        return digest([self.engine, self.version, self.base, self.content])


@dataclass(frozen=True)
class Image:
    """An engine, ready to run."""

    reference: str
    """What the runtime starts: an image's id, a file or a folder."""
    content: str
    """The same for two builds that hold the same files."""
    base: str | None = None
    seconds: float | None = None
    packages: dict[str, str] = field(default_factory=dict)
    requires: str | None = None
    """What it asks of the driver: its NVIDIA_REQUIRE_CUDA."""


@dataclass(frozen=True)
class Task:
    """A command to run, and what it may use."""

    command: list[str]
    scratch: Path
    env: dict[str, str] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    workdir: Path | None = None
    """Default: the scratch folder. Where one is given, a container keeps its image's own."""
    as_root: bool = False
    gpus: tuple[str, ...] = ()
    """UUIDs."""
    cpus: tuple[int, ...] = ()
    memory_limit_gb: float | None = None
    published_port: int | None = None
    """Set where the server listens on every address, and the runtime must fence it in."""


class Assignment(str):
    """A word of a shell command that sets a variable. A `${NAME}` in it is left to the shell."""


def assignments(env: dict[str, str]) -> list[str]:
    return [Assignment(f"{name}={value}") for name, value in env.items()]


class Running(Protocol):
    def exit_reason(self) -> str | None:
        """None while it runs."""

    def ran_out_of_memory(self) -> bool: ...

    def succeeded(self) -> bool: ...

    def log(self) -> str: ...

    def pids(self) -> set[int] | None:
        """None where its processes cannot be seen from here."""


class Runtime(Protocol):
    name: str

    def problem(self, *, needs_gpu: bool = False) -> str | None:
        """Why it cannot be used here, with the fix."""

    def find(self, recipe: Recipe) -> Image | None: ...

    def build(self, recipe: Recipe, say: Say) -> Image: ...

    def must_publish(self, *, can_bind_loopback: bool) -> bool:
        """Whether a server is reached through a published port, and not directly."""

    def start(self, image: Image | None, task: Task) -> AbstractContextManager[Running]:
        """Nothing of the task is left when the block ends, however it ends."""

    def shell_words(self, recipe: Recipe | None, image: Image | None, task: Task) -> list[str]:
        """Return the unquoted words that, put before the task's command, do what `start` does."""

    def require_gpus(self, image: Image | None, task: Task) -> None:
        """Raise StepError if the task would be started without the GPUs that it asks for."""


def image_from(receipt: dict[str, Any] | None) -> Image | None:
    try:
        return Image(**receipt["image"]) if receipt else None
    except (KeyError, TypeError):
        return None


def read_packages(listing: str) -> dict[str, str]:
    """Names and versions from the packages.txt that an install script leaves."""
    rows = (line.split() for line in listing.splitlines())
    return {row[0]: row[1] for row in rows if len(row) == 3}
