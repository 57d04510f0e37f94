"""Installs conda-forge's CPU build of llama.cpp: install.py VERSION FOLDER.

The image and the process runtime both run this, so they get the same engine.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(version: str, prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [f"llama.cpp =={version} cpu*"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(f"installing {len(records)} packages", flush=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)
    lines = sorted(f"{r.name.normalized} {r.version} {r.build}\n" for r in records)
    (prefix / "packages.txt").write_text("".join(lines))


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        sys.exit(f"Could not install llama.cpp {sys.argv[1]} from conda-forge: {error}")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
