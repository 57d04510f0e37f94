"""Installs conda-forge's packages into a folder, with no conda on the machine."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _pins() -> dict[str, Any]:
    return dict(json.loads(os.environ.get("ENGINEBENCH_PINS") or "{}"))


def pinned() -> dict[str, list[str]]:
    """Return the version and the build of each pinned package. The build may be None."""
    return dict(_pins().get("conda-forge", {}))


def _spec(name: str) -> str:
    version, build = pinned()[name]
    return f"{name} =={version} {build or '*'}"


async def _offered(names: list[str]) -> list[Any]:
    """Return the channel's records that meet the pins of these packages."""
    import rattler

    subdirs = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    specs = [rattler.MatchSpec(_spec(name)) for name in names]
    found = await rattler.Gateway().query(["conda-forge"], subdirs, specs, recursive=False)
    return [record for records in found for record in records]


async def gone() -> list[str]:
    """Return the names of the pinned packages whose build the channel no longer lists."""
    offered = await _offered(list(pinned())) if pinned() else []
    return sorted(pinned().keys() - {record.name.normalized for record in offered})


async def solve(specs: list[str], only: str | None = None, **options: Any) -> list[Any]:
    """Return the records to install, keeping to the pins. `only` leaves out what that one needs."""
    import rattler

    names = [name for name in pinned() if only in (None, name)]
    missing = await gone()
    is_exact = bool(names) and not _pins()["or_nearest"]
    if missing and is_exact:
        raise RuntimeError(f"conda-forge no longer offers {', '.join(map(_spec, missing))}.")
    kept = [name for name in names if name not in missing]
    if missing and kept:
        # The build that replaces a missing one may need newer libraries, so these can give way.
        records = {record.name.normalized: record for record in await _offered(kept)}
        options["locked_packages"] = list(records.values())
    else:
        options["constraints"] = [_spec(name) for name in kept]
    solved = await rattler.solve(["conda-forge"], specs, **options)
    # The channel may have added a dependency to a build since it was pinned.
    solved = [record for record in solved if not is_exact or record.name.normalized in names]
    return [record for record in solved if only in (None, record.name.normalized)]


def listed(records: list[Any]) -> list[str]:
    return [f"{record.name.normalized} {record.version} {record.build}" for record in records]


def install(specs: list[str], prefix: Path, only: str | None = None) -> list[str]:
    """Return each package's name, version and build. `only` leaves out what that one needs."""
    import rattler

    async def solve_and_install() -> list[str]:
        records = await solve(specs, only, virtual_packages=rattler.VirtualPackage.detect())
        print(f"installing {len(records)} packages", flush=True)
        with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
            await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)
        return listed(records)

    return asyncio.run(solve_and_install())


def run_installer(what: str, installer: Callable[[str, Path], list[str]]) -> None:
    """The body of an `install.py VERSION FOLDER`. It lists what it installed in packages.txt."""
    version, prefix = sys.argv[1], Path(sys.argv[2])
    try:
        packages = installer(version, prefix)
    except Exception as error:  # rattler raises nothing more specific
        sys.exit(f"Could not install {what} {version}: {error}")
    (prefix / "packages.txt").write_text("".join(sorted(f"{line}\n" for line in packages)))
    sys.stdout.flush()
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
