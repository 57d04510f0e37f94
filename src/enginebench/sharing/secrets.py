"""A lock holds secrets by name: `${NAME}` stands where the study had a value to hide."""

import re
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

from enginebench.results.lock import HIDDEN_MARK
from enginebench.sharing.texts import rewritten, texts_in
from enginebench.study.source import Keys
from enginebench.variables import references, variable


def with_names(hidden_study: dict[str, Any], name: str = "") -> tuple[dict[str, Any], list[str]]:
    """Replace each of the Hider's marks by `${NAME}`. Return the study and the new names.

    Unless a name is given, it comes from where the value stood, so `--api-key VALUE` gives
    API_KEY. Where one name would stand for several values, the variant's name is put before it.
    """
    places: dict[str, tuple[str, str]] = {}
    previous = ""
    for keys, text in texts_in(hidden_study):
        for mark in HIDDEN_MARK.finditer(text):
            before = f"{previous if isinstance(keys[-1], int) else ''} {text[: mark.start()]}"
            places.setdefault(mark[0], (str(keys[:2][-1]), name or _stem(keys, before)))
        previous = text
    taken = {name for name, _ in variables_in(hidden_study)}
    stems = [stem for _, stem in places.values()]
    names = {}
    for mark_text, (owner, stem) in places.items():
        wanted = _as_variable(stem if stems.count(stem) == 1 else f"{owner}_{stem}")
        choices = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
        names[mark_text] = next(name for name in choices if name not in taken)
        taken.add(names[mark_text])

    def named(text: str) -> str:
        return HIDDEN_MARK.sub(lambda mark: f"${{{names[mark[0]]}}}", text)

    return rewritten(hidden_study, named), list(names.values())


def _stem(keys: Keys, before: str) -> str:
    """Return the flag or word before a hidden value, or else the key that holds the value."""
    if before.rstrip().endswith("://"):
        return "URL_LOGIN"
    words = re.findall(r"[A-Za-z][\w-]*", HIDDEN_MARK.sub("", before))
    words = [word for word in words if word.lower() not in ("bearer", "basic")]
    return words[-1] if words else next(key for key in reversed(keys) if isinstance(key, str))


def _as_variable(text: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")
    return name if name[:1].isalpha() else f"VALUE_{name}"


def variables_in(study: dict[str, Any]) -> Iterator[tuple[str, Keys]]:
    """Yield each environment variable that the study names, with the place that names it."""
    for keys, text in texts_in(study):
        names = [text] if keys[-1] == "api_key_env" else references(text)
        yield from ((name, keys) for name in names)


def needed_variables(study: dict[str, Any], withheld: list[str]) -> list[str]:
    """Return the variables that must be set. A `${NAME}` in a command is its own shell's matter."""
    filled_by_us = {("env",), ("headers",), ("api_key_env",)}
    uses = variables_in(study)
    return sorted({name for name, keys in uses if name in withheld or keys[2:3] in filled_by_us})


def with_values(text: str, withheld: list[str]) -> str:
    """Put the environment's value where the original study file spelled out its own."""
    return re.sub(
        r"\$\{(\w+)\}", lambda match: variable(match[1]) if match[1] in withheld else match[0], text
    )
