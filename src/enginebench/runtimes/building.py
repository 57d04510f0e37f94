"""What building an image takes, in Docker and in Apptainer alike."""

import os
import re
import shutil
import ssl
import sys
from pathlib import Path

from enginebench.runtimes.base import Recipe, Say, Task
from enginebench.runtimes.context import INSTALLERS, copy_context
from enginebench.runtimes.pins import PINS_VARIABLE, Pins, for_installer, packages_in
from enginebench.runtimes.process import run_locally

BOOTSTRAP_SCRIPT = INSTALLERS / "bootstrap.py"
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "all_proxy")

# Hashes what an image holds, leaving out what differs between two builds of the same thing.
# Files over the size in $1 count by name and size, so that a maker's image takes only seconds.
_SURVEY = r"""
find / -xdev \( -path /proc -o -path /sys -o -path /dev -o -path /root/.cache -o -path /run \
  -o -path /var/log -o -path /var/cache -o -path /etc/hosts \
  -o -path /etc/hostname -o -path /etc/resolv.conf -o -path /etc/passwd -o -path /etc/group \
  -o -path /etc/localtime \
  -o -path /.singularity.d -o -path "$HOME" -o -name conda-meta -o -name __pycache__ \) -prune \
  -o -type f -size "+$1" -printf '%s %p\n' -o -type f -fprint0 "$HOME/small" \
  2>/dev/null > "$HOME/files"
xargs -0 sha256sum < "$HOME/small" 2>/dev/null >> "$HOME/files"
test -s "$HOME/files" || exit 1
echo "content: $(LC_ALL=C sort "$HOME/files" | sha256sum)"
cat /opt/*/packages.txt 2>/dev/null || true
"""


def survey_task(recipe: Recipe, scratch: Path) -> Task:
    """As root, since an ordinary user cannot see into every folder."""
    largest_hashed = "1000G" if recipe.is_users else "256k"
    return Task(["sh", "-c", _SURVEY, "survey", largest_hashed], scratch, as_root=True)


def surveyed(log: str) -> tuple[str | None, str]:
    """Return the content's hash and the packages' listing, past any entrypoint's banner."""
    found = re.search(r"^content: (\w{64})(.*)", log, re.MULTILINE | re.DOTALL)
    return (found[1], found[2]) if found else (None, "")


def bootstrap_root(tarball: Path, say: Say, pins: Pins | None = None) -> Pins:
    """Write a base image's files, from the pinned packages if any. Return the packages it took."""
    pins = pins or Pins()
    reason = "as it was pinned" if pins.base_packages else "no registry can be reached"
    say(f"making the base image from packages ({reason})")
    listing = tarball.with_suffix(".txt")
    command = [sys.executable, str(BOOTSTRAP_SCRIPT), str(tarball), str(listing)]
    pinned = {PINS_VARIABLE: for_installer(pins.base_packages, or_nearest=pins.or_nearest)}
    run_locally("Making a base image", command, say, pinned)
    return Pins(base_packages=packages_in(listing.read_text()))


def fill_context(recipe: Recipe, context: Path) -> None:
    """The recipe's files, and the host's CA bundle for networks that inspect TLS."""
    import certifi

    assert recipe.folder
    copy_context(recipe.folder, recipe.skipped, context)
    (context / ".dockerignore").unlink(missing_ok=True)  # applied already
    for installer in INSTALLERS.glob("from_*.py"):
        if installer.name in (context / "Dockerfile").read_text(errors="replace"):
            shutil.copy(installer, context)
    stated = [os.environ.get(name) for name in ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE")]
    bundles = [*stated, ssl.get_default_verify_paths().cafile, certifi.where()]
    bundle = next(Path(name) for name in bundles if name and Path(name).is_file())
    # Certificates only: such a file may also hold a private key.
    pattern = r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----"
    certificates = re.findall(pattern, bundle.read_text(errors="replace"), re.DOTALL)
    (context / "host-ca.crt").write_text("\n".join(certificates) + "\n")


def build_arguments(recipe: Recipe, base: str | None) -> dict[str, str]:
    """Docker keeps proxy arguments out of an image's history, but not others."""
    arguments = {
        "BASE_IMAGE": base,
        "VERSION": recipe.version,
        PINS_VARIABLE: recipe.installer_pins,
    }
    arguments |= {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    if "@" not in (index := os.environ.get("PIP_INDEX_URL", "")):
        arguments["PIP_INDEX_URL"] = index
    return {name: value for name, value in arguments.items() if value}
