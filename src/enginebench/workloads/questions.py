"""The prompts of the quality step: the user's, or the shipped ones."""

import random
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from enginebench.client.request import Messages
from enginebench.disk import file_digest
from enginebench.study.schema import Quality, Study
from enginebench.workloads.datasets import read_entries

_SHIPPED = Path(__file__).with_suffix(".toml")
_LOG_TOKENS = (2048, 1024, 512, 256, 128, 64)
_LOG_TOKENS_IN_AN_UNKNOWN_CONTEXT = 1024
_ENTRY_TOKENS = 20  # at most, with a token for each digit
_SPARE_TOKENS = 96  # for the chat template and the question


class Question(NamedTuple):
    kind: str
    content: str | Messages
    expected: tuple[str, ...] = ()
    unmarked: str | None = None
    """Why the answer that the file gives for this question cannot be used."""


def questions(study: Study) -> list[Question]:
    quality = _quality(study)
    if quality.prompts:
        return [
            Question("own", entry.prompt.content, entry.key.expected, entry.key.unmarked)
            for entry in read_entries(Path(quality.prompts))[: quality.count]
        ]
    kinds = tomllib.loads(_SHIPPED.read_text("utf-8"))
    turns = [(kind, number) for number in range(quality.count) for kind in kinds]
    return [
        Question(kind, _written(kind, kinds[kind], number, _log_tokens(study)))
        for kind, number in turns[: quality.count]
    ]


def shipped_identity(study: Study) -> list[Any]:
    return [file_digest(_SHIPPED), _log_tokens(study)]


def _quality(study: Study) -> Quality:
    assert study.quality
    return study.quality


def _log_tokens(study: Study) -> int:
    """The long prompts fit every variant. They grow in steps, so that most edits change none."""
    contexts = filter(None, (v.settings.context_length for v in study.variants.values()))
    if not (context := min(contexts, default=None)):
        return _LOG_TOKENS_IN_AN_UNKNOWN_CONTEXT
    room = context - _quality(study).output_tokens - _SPARE_TOKENS
    return next((tokens for tokens in _LOG_TOKENS if tokens <= room), _LOG_TOKENS[-1])


def _written(kind: str, parts: dict[str, Any], number: int, log_tokens: int) -> str:
    forms, draw = parts["forms"], random.Random(f"{kind} {number}")
    form: str = forms[number % len(forms)]
    if kind == "arithmetic":
        return form.format(a=draw.randint(21, 199), b=draw.randint(12, 99), c=draw.randint(3, 19))
    if kind == "long":
        entries = (
            parts["entry"].format(
                day=day,
                worker=draw.choice(parts["workers"]),
                number=draw.randint(2, 99),
                goods=draw.choice(parts["goods"]),
                place=draw.choice(parts["places"]),
            )
            for day in range(1, log_tokens // _ENTRY_TOKENS + 1)
        )
        return "\n".join([*entries, "", form])
    subject = parts["subjects"][(number + number // len(forms)) % len(parts["subjects"])]
    return form.format(*subject) if kind == "languages" else form.format(subject)
