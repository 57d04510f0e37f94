"""What an engine module provides."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from packaging.version import InvalidVersion, Version

from enginebench.errors import suggest
from enginebench.models.shape import Shape
from enginebench.study.schema import Variant

if TYPE_CHECKING:
    from enginebench.client.endpoint import Endpoint

Refusals = Iterator[tuple[str, str]]
"""Each is a key of the variant and the reason."""
Facts = dict[str, Any]

_APPLIED_BY_THE_RUNTIME = {"cpus", "memory_limit_gb"}


@dataclass(frozen=True)
class Places:
    """Paths are the same inside a container as outside."""

    model: Path | None
    scratch: Path
    compiled: Path | None = None
    host: str = "127.0.0.1"
    port: int = 0


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """Written into the scratch folder first."""


class Engine:
    name: ClassVar[str]
    default_version: ClassVar[str | None] = None
    backends: ClassVar[tuple[str, ...]] = ()
    """The first is the default."""
    needs_gpu: ClassVar[bool] = False
    base_image: ClassVar[str] = ""
    """With {version} where the tag has it."""
    program: ClassVar[str] = ""
    """What must be on PATH to run without a container."""
    defaults: ClassVar[Facts] = {}
    """Every setting that it takes; None where there is no default."""
    flags: ClassVar[dict[str, str]] = {}
    """For each setting, a pattern for the raw flags that override it."""
    to_prove: ClassVar[tuple[str, ...]] = ()
    """What is shown as unproved unless it is read back."""
    metrics: ClassVar[dict[str, str]] = {}
    """Prometheus names for cache_hit_tokens, preemptions, queued, running and kv_use."""
    startup_guess_s: ClassVar[float] = 5
    compile_guess_s: ClassVar[float] = 0

    def with_defaults(self, settings: Facts) -> Facts:
        return self.defaults | settings

    def refusals(self, variant: Variant) -> Refusals:
        """What this engine cannot do, judged from the study alone."""
        if variant.backend and variant.backend not in self.backends:
            hint = suggest(variant.backend, self.backends) or "Remove this key."
            yield "backend", f'"{variant.backend}" is not a backend of {self.name}. {hint}'
        for key in ("command", "image"):
            if getattr(variant, key):
                yield key, f"{self.name} brings its own. Use args, base_image or `engine: custom`."
        if variant.options and self.name != "tensorrt-llm":
            yield "options", f"{self.name} has no options file. Use args."
        for key in variant.settings.given().keys() - self.defaults.keys() - _APPLIED_BY_THE_RUNTIME:
            yield key, f"{self.name} has no such setting. Set it only on variants that have."
        if not re.fullmatch(r"[\w][\w.+-]*", variant.version or ""):
            yield "version", f"not a version. Write it like {self.default_version}."

    def model_refusals(self, variant: Variant, shape: Shape | None) -> Refusals:
        """What it cannot do with this checkpoint."""
        return iter(())

    def least_capability(self, variant: Variant, shape: Shape | None) -> tuple[float, str]:
        """The CUDA compute capability that the variant needs, and what for."""
        return 0, ""

    def needs_weights(self, variant: Variant) -> bool:
        return True

    def compile_inputs(self, variant: Variant) -> Facts | None:
        """All that shapes the compile, besides image, weights and GPU. None: nothing to compile."""
        return None

    def compile(self, variant: Variant, places: Places, run: Callable[[Launch], None]) -> None:
        """Fill `places.compiled`. `run` runs a command in the engine's image."""
        raise NotImplementedError

    def launch(self, variant: Variant, places: Places, shape: Shape | None) -> Launch:
        raise NotImplementedError

    def ready_path(self, variant: Variant) -> str:
        return "/health"

    def expected(self, variant: Variant) -> Facts:
        """What reading back should find."""
        named = {"version": variant.version, "backend": variant.backend}
        raw = [argument.partition("=")[0] for argument in variant.args]
        return {
            key: value
            for key, value in (named | variant.settings.given()).items()
            if value not in (None, "auto")
            and not any(re.fullmatch(self.flags.get(key, "$^"), flag) for flag in raw if flag)
        }

    def read_back(self, endpoint: "Endpoint", log: str, packages: dict[str, str]) -> Facts:
        """What the running server says of itself; None for what could not be read."""
        return {}


def last_match(pattern: str, text: str, convert: Callable[[str], Any] = str) -> Any:
    found = re.findall(pattern, text)
    return convert(found[-1]) if found else None


def is_true(text: str) -> bool:
    return text.lower() == "true"


def at_least(version: str | None, bound: str) -> bool:
    """A tag that is no version number, such as `latest`, counts as new."""
    try:
        return Version(re.sub(r"-cu\d+.*", "", version or "")) >= Version(bound)
    except InvalidVersion:
        return True
