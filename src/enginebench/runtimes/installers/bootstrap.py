"""Makes a small Linux root with Python and pip: bootstrap.py TARBALL LISTING.

This is the base image where no registry can be reached. On Debian it is made from Debian's
packages, so that a build can fetch more of them; elsewhere, from conda-forge's. It needs no root
rights. The packages are listed in a file outside the root, so that they do not change its content.
"""

import asyncio
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import from_conda_forge
import from_debian

_PREFIX = "usr/local"
_C_LIBRARY = "2.34"
_DEBIAN = from_debian.BASE_SUITE
_DEBIAN_PACKAGES = "apt base-files bash coreutils dash dpkg findutils python3-pip tar"


async def _install(prefix: Path, downloads: Path) -> list[str]:
    import rattler

    subdir = "linux-aarch64" if platform.machine() in ("aarch64", "arm64") else "linux-64"
    records = await from_conda_forge.solve(
        [
            "python 3.12.*",
            "pip",
            "bash",
            "coreutils",
            "findutils",
            f"sysroot_{subdir} {_C_LIBRARY}.*",
        ],
        platforms=[rattler.Subdir(subdir), "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in (("__glibc", _C_LIBRARY), ("__linux", "5.14"), ("__unix", "0"))
        ],
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads,
        platform=rattler.Subdir(subdir),
        show_progress=False,
        alternative_target_prefix=f"/{_PREFIX}",
    )
    return from_conda_forge.listed(records)


def _is_needed(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    unused = ("conda-meta", "include", "man", "locale", "gconv", "__pycache__")
    return None if Path(member.name).name in unused or member.name.endswith(".a") else member


def _from_conda_forge(root: Path) -> list[str]:
    packages = asyncio.run(_install(root / _PREFIX, root.with_name("downloads")))
    (sysroot,) = (root / _PREFIX).glob("*-conda-linux-gnu/sysroot")
    libraries = f"{sysroot.relative_to(root)}/lib64"
    links = {"lib64": libraries, "lib": libraries, "bin": f"{_PREFIX}/bin"}
    links |= {"usr/bin": "local/bin", "usr/lib64": "../lib64", f"{_PREFIX}/bin/sh": "bash"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    return packages


def _from_debian(root: Path, mirror: str) -> list[str]:
    packages = from_debian.unpack(_DEBIAN, _DEBIAN_PACKAGES.split(), root)
    without_login = re.sub(r"(?<=://)[^/]*@", "", mirror)
    (root / "etc/apt/sources.list").write_text(f"deb {without_login} {_DEBIAN} main\n")
    # A mirror that is a dated snapshot works only as the host is set to use it.
    asked = ["apt-config", "dump", "Acquire::Check-Valid-Until"]
    (root / "etc/apt/apt.conf.d/host").write_bytes(subprocess.check_output(asked))
    # What the packages' own scripts would have made.
    (root / "var/lib/dpkg/status").touch()
    authorities = sorted(root.glob("usr/share/ca-certificates/mozilla/*.crt"))
    bundle = b"\n".join(path.read_bytes() for path in authorities)
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(bundle)
    return packages


def write_root(tarball: Path, listing: Path) -> None:
    with tempfile.TemporaryDirectory(dir=tarball.parent) as work:
        root = Path(work, "root")
        if not from_conda_forge.pinned() and (mirror := from_debian.mirror()):
            packages = _from_debian(root, mirror)
        else:
            packages = _from_conda_forge(root)
        listing.write_text("\n".join(packages))
        for folder in ("etc", "root", "tmp", "opt", "proc", "sys", "dev", "var/tmp"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        for folder in ("tmp", "var/tmp"):
            (root / folder).chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        with tarfile.open(tarball, "w") as archive:
            archive.add(root, ".", filter=_is_needed)


if __name__ == "__main__":
    try:
        write_root(Path(sys.argv[1]), Path(sys.argv[2]))
    except Exception as error:
        sys.exit(f"Could not make a base image: {error}")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
