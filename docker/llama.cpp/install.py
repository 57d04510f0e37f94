"""Installs llama.cpp for the CPU: install.py VERSION FOLDER.

The image and the process runtime both run this, so they get the same engine. `auto` is Debian's
build, which picks the processor's vector units as it starts. A number is conda-forge's build.
"""

import shlex
from pathlib import Path

import from_conda_forge
import from_debian

_WITHOUT_DEBIAN = "9222"


def install(version: str, prefix: Path) -> list[str]:
    pinned = from_conda_forge.pinned().get("llama.cpp")
    if version == "auto" and not pinned and from_debian.mirror():
        return _debians(prefix)
    automatic = pinned[0] if pinned else _WITHOUT_DEBIAN
    number = automatic if version == "auto" else version
    return from_conda_forge.install([f"llama.cpp =={number} cpu*"], prefix)


def _debians(prefix: Path) -> list[str]:
    """It needs a newer C library than most systems have, so it starts through its own loader."""
    root = prefix / "debian"
    tools = ["llama.cpp-tools", "llama.cpp-tools-extra"]
    packages = from_debian.unpack(from_debian.ENGINE_SUITE, tools, root)
    (loader,) = root.glob("usr/lib/*/ld-linux*")
    libraries = loader.parent
    # Back ends are looked for beside the running program, which is the loader.
    for backend in libraries.glob("ggml/*/*.so"):
        (libraries / backend.name).symlink_to(backend.relative_to(libraries))
    (prefix / "bin").mkdir()
    for program in root.glob("usr/bin/llama-*"):
        words = [loader, "--library-path", f"{libraries}:{libraries / 'llama'}", program]
        starter = prefix / "bin" / program.name
        starter.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        starter.chmod(0o755)
    return packages


if __name__ == "__main__":
    from_conda_forge.run_installer("llama.cpp", install)
