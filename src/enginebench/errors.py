"""The two kinds of failure that reach a user, each as one message and an exit status."""

import difflib
from collections.abc import Iterable
from enum import StrEnum


class EnginebenchError(Exception):
    """A failure whose message is complete: it is shown without a traceback."""

    exit_status = 1


class InputError(EnginebenchError):
    """A file, key or flag is wrong."""

    exit_status = 2


class FailureKind(StrEnum):
    IMAGE = "image"
    MODEL = "model"
    COMPILE = "compile"
    SEARCH = "search"
    EXITED = "exited"
    OUT_OF_MEMORY = "out-of-memory"
    NEVER_READY = "never-ready"
    PORT_TAKEN = "port-taken"
    NOT_AS_ASKED = "not-as-asked"
    REQUESTS = "requests"
    GIVEN_UP = "given-up"
    OTHER = "other"


class StepError(EnginebenchError):
    """The input was fine, but the machine, the network or an engine failed."""

    def __init__(self, message: str, kind: FailureKind = FailureKind.OTHER) -> None:
        super().__init__(message)
        self.kind = kind


def suggest(name: str, choices: Iterable[str]) -> str:
    """The nearest valid name, or all of them where none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6)
    if near:
        return f'Did you mean "{by_lower[near[0]]}"?'
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else ""


def explain_os_error(error: OSError) -> str:
    """An operating system error as a sentence, with the fix where there is a usual one."""
    text = error.strerror or str(error)
    place = f"{error.filename}: " if error.filename else ""
    if is_disk_full(text):
        return f"{place}{text}. {DISK_FULL}"
    return f"{place}{text}."


def is_disk_full(text: str) -> bool:
    return "no space left" in text.lower() or "quota exceeded" in text.lower()


DISK_FULL = (
    "The disk is full: free some space (`enginebench clean` shows what the caches hold), "
    "then run the same command again."
)
