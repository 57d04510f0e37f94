"""Removes host names, user names and home paths from what goes into a pack."""

import getpass
import json
import platform
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from enginebench.redaction import Redactor
from enginebench.results.lock import Lock
from enginebench.sharing.texts import path_replacer

_ANY_HOME = re.compile(r"(?<![\w.}~-])/(?:home|Users)/([\w.@-]+)")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
# These accounts name nobody, and are everyday words in a prompt, a script or a chat template.
_EVERYDAY_NAMES = {"root", "user", "admin", "ubuntu", "debian", "runner", "test", "server", "app"}
_EVERYDAY_NAMES |= {"gpu", "cpu", "cuda", "docker", "dev", "host", "node", "model", "build", "main"}
_SHORTEST_IN_ANY_TEXT = 3


def remote_hosts(lock: Lock) -> dict[str, str]:
    """Return, by variant, the host of each running server that is on another machine."""
    hosts = {}
    for name, variant in lock.study.variants.items():
        address = re.sub(r"//[^/]*@", "//", variant.url or "")
        host = urlsplit(address).hostname
        if host and not _LOOPBACK.fullmatch(host) and "${" not in host:
            hosts[name] = host
    return hosts


class Anonymiser:
    """Knows the names of the machine that measured, and those of the machine that packs."""

    def __init__(
        self, lock: Lock, hosts: Iterable[str], stored_text: str, redact: Redactor
    ) -> None:
        """`stored_text` is searched for home folders, whose last part is a user name."""
        self._redact = redact
        users = {Path.home().name, *_ANY_HOME.findall(stored_text)}
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        # The stand-in for a host is random, so that two packs never seem to share a machine.
        self._stand_ins = {user.lower(): "user" for user in users - {"", "user", "home"}}
        for host in {platform.node(), *hosts, *remote_hosts(lock).values()} - {"", "localhost"}:
            short = host if host[0].isdecimal() else host.partition(".")[0]
            names = {host.lower(), short.lower()} - {"api", "www"}
            self._stand_ins |= dict.fromkeys(names, f"host-{secrets.token_hex(3)}")
        subject = _subject_of(lock)
        self.kept = sorted(name for name in self._stand_ins if _words([name]).search(subject))
        """Names that stay, since a variant, workload, hub model or image is called by them."""
        removed = self._stand_ins.keys() - set(self.kept)
        self._in_logs = _words(removed)
        self._anywhere = _words(
            name for name in removed - _EVERYDAY_NAMES if len(name) >= _SHORTEST_IN_ANY_TEXT
        )
        self.kept = [name for name in self.kept if name not in _EVERYDAY_NAMES]
        self._without_home = path_replacer({str(Path.home()): "~"})

    def host(self, name: str) -> str:
        return self._stand_ins.get(name.lower(), "host")

    def names(self, text: str) -> str:
        """Return the text without home paths, and without each name that is no everyday word."""
        return self._replaced(text, self._anywhere)

    def text(self, text: str) -> str:
        """Return a stored text without names, and without the secrets of the environment."""
        return self.names(self._redact(text))

    def log(self, text: str) -> str:
        """Return what a server said, without even a short name or one such as `root`."""
        return self._replaced(self._redact(text), self._in_logs)

    def _replaced(self, text: str, names: re.Pattern[str]) -> str:
        text = _ANY_HOME.sub("~", self._without_home(text))
        return names.sub(lambda match: self._stand_ins.get(match[0].lower(), "user"), text)


def _subject_of(lock: Lock) -> str:
    """Return the names without which the study would be another study."""
    study = lock.study
    names: list[object] = [*study.variants, *study.workloads, lock.runtime]
    for name, variant in study.variants.items():
        materials = lock.materials[name]
        names += [variant.engine, variant.image, variant.base_image]
        names += [part.model for part in (materials, materials.draft) if part and part.commit]
    return json.dumps([name for name in names if name], ensure_ascii=False)


def _words(names: Iterable[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])", re.IGNORECASE)
