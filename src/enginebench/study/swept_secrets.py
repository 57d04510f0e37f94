"""Finds keys and passwords among the values of a `matrix` or a `tune`.

Those values name variants, folders and rows of the report, where nothing can be hidden.
"""

import re
from collections.abc import Mapping
from typing import Any

from enginebench.redaction import SHORTEST, Unnamed, is_credential, secrets_in
from enginebench.variables import references

_WORD_OR_NUMBER = re.compile(r"[\d.]+|[a-z_]{1,12}\d{0,2}")
_VENDORS_KEY = re.compile(r"\b(sk|hf|gh[pousr]|nvapi|glpat)[-_](?=[\w-]*[\dA-Z])[\w-]{12,}")
_RANDOM_TEXT = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_COMMIT = re.compile(r"[\da-f]{40}")


def is_secret_value(key: str, value: Any, words: list[str], env: Mapping[str, str]) -> bool:
    """Return whether a value is a secret, by its form or by where it replaces `{key}`.

    After `--api-key`, any value is one. After a flag that only may take a secret, such as
    `--cache-key-type`, a plain word or a number is not.
    """
    if not isinstance(value, str) or len(value) < SHORTEST or references(value):
        return False
    placeholder = f"{{{key}}}"
    line = " ".join([*words, *(f"{name}={text}" for name, text in env.items())])
    names = re.findall(rf"""(?<![\w-])([\w-]+)[\s=:"']+{re.escape(placeholder)}""", line)
    if _VENDORS_KEY.search(value) or any(map(is_credential, [key, *names])):
        return True
    if _WORD_OR_NUMBER.fullmatch(value):
        return False
    filled = {
        "words": [word.replace(placeholder, value) for word in words],
        "env": {name: text.replace(placeholder, value) for name, text in env.items()},
    }
    before = set(secrets_in({"words": words, "env": env}))
    found = [*secrets_in(filled), *secrets_in({key: value})]
    is_random = bool(_RANDOM_TEXT.search(value) and not _COMMIT.search(value))
    return any(
        is_random or not isinstance(secret, Unnamed)
        for secret in found
        if secret not in before and len(secret) >= SHORTEST
    )
