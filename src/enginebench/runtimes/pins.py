"""What an image was built from, said exactly enough to build it again on another machine.

Pins hold no download address. Each machine fetches from its own mirrors and registries.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

PINS_VARIABLE = "ENGINEBENCH_PINS"
"""The environment variable, and the build argument, from which the installers read their pins."""
# Pins may come from somebody else's archive, and package managers also take options and addresses.
_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_VERSION = re.compile(r"(\d+[:!])?\w[\w.+~-]*", re.ASCII)
_SHA256 = re.compile(r"sha256:[0-9a-f]{64}")

PackageSource = Literal["conda-forge", "debian", "pypi"]


@dataclass(frozen=True)
class Package:
    source: PackageSource
    name: str
    version: str
    build: str | None = None
    """conda-forge's build string, or Debian's architecture. Release 0.1.0 did not record it."""

    def __post_init__(self) -> None:
        names = (self.name, self.build or self.name)
        if not (all(map(_NAME.fullmatch, names)) and _VERSION.fullmatch(self.version)):
            raise ValueError(f"{self.name!r} {self.exactly!r} is not a package and its version")

    @property
    def exactly(self) -> str:
        return f"{self.version} ({self.build})" if self.build else self.version

    def is_met_by(self, built: "Package") -> bool:
        is_same_version = (self.source, self.version) == (built.source, built.version)
        return is_same_version and self.build in (None, built.build)


Packages = tuple[Package, ...]


@dataclass(frozen=True)
class Pins:
    packages: Packages = ()
    """The packages that the engine's installer added."""
    base_digest: str | None = None
    """The registry's digest of a pulled base image."""
    base_id: str | None = None
    """Docker's id of a base image that came from no registry."""
    base_packages: Packages = ()
    """The packages of a base image that was bootstrapped."""
    or_nearest: bool = False
    """Whether a build may take the nearest material where a pinned one can no longer be had."""

    def __post_init__(self) -> None:
        for value in filter(None, (self.base_digest, self.base_id)):
            if not _SHA256.fullmatch(value):
                raise ValueError(f"{value!r} is not the sha256 digest of an image")

    def __bool__(self) -> bool:
        return bool(self.packages or self.has_base)

    @property
    def has_base(self) -> bool:
        return bool(self.base_digest or self.base_id or self.base_packages)

    def differences(self, built: "Pins") -> list[str]:
        """Return a sentence for each pin that the build does not meet."""
        found = list(_package_differences("The package", self.packages, built.packages))
        if self.base_packages and built.base_packages:
            subject = "The base image's package"
            found += _package_differences(subject, self.base_packages, built.base_packages)
        elif self.has_base and self._base_words != built._base_words:
            found.append(f"The base image was {self._base_words}, and is now {built._base_words}.")
        return found

    @property
    def _base_words(self) -> str:
        if self.base_packages:
            return "bootstrapped from packages"
        return self.base_digest or self.base_id or "absent or not recorded"


def _package_differences(subject: str, pinned: Packages, built: Packages) -> Iterator[str]:
    if not pinned:
        return
    present = {package.name: package for package in built}
    for package in pinned:
        if not (other := present.pop(package.name, None)):
            yield f"{subject} {package.name} was {package.exactly}, and is now absent."
        elif not package.is_met_by(other):
            yield f"{subject} {package.name} was {package.exactly}, and is now {other.exactly}."
    for package in present.values():
        yield f"{subject} {package.name} was absent, and is now {package.exactly}."


def packages_in(listing: str) -> Packages:
    """Read an installer's lines of name, version and build. The build may be missing."""
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) in (2, 3)]
    # A listing never mixes Debian's packages with conda-forge's, and only Debian has a libc6.
    source: PackageSource = "debian" if any(row[0] == "libc6" for row in rows) else "conda-forge"
    packages = []
    for name, version, *build in sorted(rows):
        with suppress(ValueError):  # a line that an image's entrypoint printed
            is_pypi = build == ["pypi"]
            packages.append(
                Package("pypi", name, version)
                if is_pypi
                else Package(source, name, version, *build)
            )
    return tuple(packages)


def listing_of(packages: Packages) -> str:
    return "\n".join(f"{p.name} {p.version} {p.build or ''}".strip() for p in packages)


def for_installer(packages: Packages, *, or_nearest: bool = False) -> str:
    """Return the value of PINS_VARIABLE: by source, each package's version and build."""
    by_source: dict[str, dict[str, list[str | None]]] = {}
    for package in packages:
        by_source.setdefault(package.source, {})[package.name] = [package.version, package.build]
    return json.dumps({**by_source, "or_nearest": or_nearest}) if packages else ""
