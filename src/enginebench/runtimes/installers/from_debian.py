"""Unpacks Debian's packages into a folder, with no root rights and no change to the system."""

import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ENGINE_SUITE = "forky"
BASE_SUITE = "trixie"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def mirror() -> str | None:
    """The Debian mirror that this system uses. None on any other system."""
    if not (KEYRING.exists() and shutil.which("apt-get")):
        return None
    listing = ["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    targets = subprocess.run(["apt-get", *listing], capture_output=True, text=True).stdout
    system = platform.freedesktop_os_release()
    suites = (system.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid")
    found = re.findall(r"^(\S+) (\S+)$", targets, re.MULTILINE)
    addresses = [address for address, suite in found if suite in suites]
    addresses.sort(key=lambda address: not address.endswith("/debian/"))
    return addresses[0] if addresses and system["ID"] == "debian" else None


def _pins() -> dict[str, Any]:
    return dict(json.loads(os.environ.get("ENGINEBENCH_PINS") or "{}"))


def pinned() -> dict[str, list[str]]:
    """Return the version and the architecture of each pinned package. The latter may be None."""
    return dict(_pins().get("debian", {}))


def gone(suite: str) -> list[str]:
    """Return the names of the pinned packages whose version the suite no longer lists."""
    if not pinned():
        return []
    with _own_apt(suite, None) as (options, _):
        return _unlisted(options)


def _unlisted(options: list[str]) -> list[str]:
    shown = subprocess.run(["apt-cache", *options, "show", *pinned()], stdout=subprocess.PIPE)
    offered = set()
    for paragraph in shown.stdout.decode(errors="replace").split("\n\n"):
        fields = dict(re.findall(r"^(\w+): (.*)$", paragraph, re.MULTILINE))
        for architecture in (None, fields.get("Architecture")):
            offered.add((fields.get("Package"), fields.get("Version"), architecture))
    return [name for name, pin in pinned().items() if (name, pin[0], pin[1]) not in offered]


def unpack(suite: str, packages: list[str], root: Path) -> list[str]:
    """Unpack packages with all that they depend on. Return each name, version and architecture."""
    root.mkdir(parents=True, exist_ok=True)
    with _own_apt(suite, root.parent) as (options, downloads):
        exact = {name: f"{name}={version}" for name, (version, _) in pinned().items()}
        missing = _unlisted(options) if exact else []
        if missing and not _pins()["or_nearest"]:
            named = ", ".join(exact[name] for name in missing)
            raise RuntimeError(f"Debian {suite} no longer offers {named}.")
        # A suite lists one version of a package, so the nearest is the one that apt takes anyway.
        wanted = list(exact.values()) if exact and not missing else packages
        fetching = ["install", "--download-only", "--yes", "--no-install-recommends", *wanted]
        _apt_get(suite, options, fetching)
        archives = sorted(downloads.glob("*.deb"))
        for archive in archives:
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)
        return [archive.stem.replace("%3a", ":").replace("_", " ") for archive in archives]


def _apt_get(suite: str, options: list[str], words: list[str]) -> None:
    if subprocess.run(["apt-get", *options, *words]).returncode:
        raise RuntimeError(f"`apt-get {words[0]}` failed for Debian {suite}.")


@contextmanager
def _own_apt(suite: str, within: Path | None) -> Iterator[tuple[list[str], Path]]:
    """Yield the options of an apt that knows only this suite, and the folder of its downloads."""
    with tempfile.TemporaryDirectory(dir=within) as folder:
        work = Path(folder)
        for name in ("lists/partial", "archives/partial", "none"):
            (work / name).mkdir(parents=True)
        (work / "status").touch()
        (work / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
        settings = {
            "Dir::Etc::SourceList": work / "sources.list",
            "Dir::Etc::SourceParts": work / "none",
            "Dir::Etc::Preferences": work / "status",
            "Dir::Etc::PreferencesParts": work / "none",
            "Dir::State::Lists": work / "lists",
            "Dir::State::Status": work / "status",
            "Dir::Cache": work,
            "APT::Default-Release": suite,
            "APT::Sandbox::User": "root",
            "APT::Update::Error-Mode": "any",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
        }
        # The system's hooks would clean or index its own package cache.
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        (work / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
        options = ["-q", "-c", str(work / "apt.conf")]
        options += [f"-o{key}={value}" for key, value in settings.items()]
        _apt_get(suite, options, ["update"])
        yield options, work / "archives"
