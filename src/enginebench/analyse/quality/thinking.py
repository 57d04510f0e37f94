"""Tells a model's reasoning from its answer, where the server leaves both in one text."""

import re

_NAMES = "(?:seed:)?(?:think|thinking|thought|reasoning|scratchpad)"
_OPENING = re.compile(
    rf"<{_NAMES}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel\|>analysis(?:<\|message\|>)?|<\|channel>thought",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    rf"</{_NAMES}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final(?:<\|message\|>)?|<channel\|>"
    r"|assistantfinal",
    re.IGNORECASE,
)
TAG = re.compile(rf"(?:(?<!\s)\s+)?(?:{_OPENING.pattern}|{_CLOSING.pattern})\s*", re.IGNORECASE)
_MUSING = re.compile(
    r"\A\W*(?:okay|ok|alright|maybe|perhaps|we need to|the user)\b"
    r"|\b(?:let me (?:try|think|see|check|double|verify)|hmm+\b|wait,)",
    re.IGNORECASE,
)


def without_reasoning(text: str) -> str:
    """Return the text after the last closing tag, up to any tag that opens and never closes."""
    return _OPENING.split(_CLOSING.split(text)[-1])[0]


def opens_reasoning(text: str) -> bool:
    return bool(_OPENING.search(text))


def closes_reasoning(text: str) -> bool:
    return bool(_CLOSING.search(text))


def ends_in_reasoning(prompt: str) -> bool:
    """Return whether a chat template leaves the model inside an open `<think>`."""
    return opens_reasoning(prompt) and not _OPENING.split(prompt)[-1].strip()


def sounds_like_reasoning(text: str) -> bool:
    """Return whether a text without tags has the phrases of a model that thinks aloud."""
    return bool(_MUSING.search(text))
