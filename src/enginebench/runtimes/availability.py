"""Asks, before any build, whether a recipe's pinned materials can still be had."""

import json
import sys
from functools import cache

from enginebench.errors import StepError
from enginebench.runtimes.base import Recipe, Runtime
from enginebench.runtimes.context import INSTALLERS
from enginebench.runtimes.docker import DockerRuntime
from enginebench.runtimes.installers import from_debian
from enginebench.runtimes.pins import PINS_VARIABLE, Packages, for_installer
from enginebench.runtimes.process import run_locally

_SOURCES = {"debian": "Debian", "conda-forge": "conda-forge"}


def unavailable(recipe: Recipe, runtime: Runtime) -> list[str]:
    """Return a sentence for each pinned material that is gone. An image that is here needs none.

    Two things can be asked only during the build, which then names what is gone: a registry
    under Apptainer, and Debian's packages for a container on a host that is not Debian.
    """
    pins = recipe.pins
    if not pins or runtime.find(recipe):
        return []
    problems: list[str] = []
    if runtime.name == "process" or from_debian.mirror() or not _are_debians(pins.packages):
        problems += _gone(pins.packages, from_debian.ENGINE_SUITE)
    if isinstance(runtime, DockerRuntime) and not runtime.problem():
        if not runtime.images.has_pinned_base(recipe):
            problems += runtime.images.base_problems(recipe)
            problems += _gone(pins.base_packages, from_debian.BASE_SUITE)
    elif runtime.name == "apptainer":
        if pins.base_id:
            problems.append(f"the image {recipe.base} came from a Docker engine, and no registry.")
        problems += _gone(pins.base_packages, from_debian.BASE_SUITE)
    return [f"{recipe.label}: {problem}" for problem in problems]


def _are_debians(packages: Packages) -> bool:
    return any(package.source == "debian" for package in packages)


@cache  # the images of a study share their base
def _gone(packages: Packages, suite: str) -> tuple[str, ...]:
    if not packages:
        return ()
    if _are_debians(packages) and not from_debian.mirror():
        return (f"the packages of Debian {suite} can be fetched only on a Debian system.",)
    command = [sys.executable, str(INSTALLERS / "look_up.py"), suite]
    pinned = {PINS_VARIABLE: for_installer(packages)}
    try:
        log = run_locally("looking up the pinned packages", command, lambda _: None, pinned)
    except StepError as error:
        return (str(error),)
    names = json.loads(log.rpartition("\ngone: ")[2].splitlines()[0])
    return tuple(
        f"{_SOURCES[package.source]} no longer offers {package.name} {package.exactly}."
        for package in packages
        if package.name in names
    )
