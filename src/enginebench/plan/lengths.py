"""Finds the user's own prompts that cannot fit a variant's context, before anything is built."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from enginebench.client.request import text_of
from enginebench.errors import InputError
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.study.schema import Study
from enginebench.study.source import Keys, Problem
from enginebench.study.workload import Workload
from enginebench.workloads.datasets import read_prompts
from enginebench.workloads.questions import questions
from enginebench.workloads.text import LEAD_TOKENS, Tokenizer, least_tokens

_MOST_COUNTED = 200
"""Only a file's longest requests in bytes are tokenized, so that the check is quick."""


class _Request(NamedTuple):
    number: int
    prompt: str
    added_tokens: int
    """The answer's length where that is a number, and the words that we put before the prompt."""
    reply: str = ""
    """The recorded answer, where its length is the one to ask for."""

    def most_tokens(self) -> int:
        return len(f"{self.prompt}{self.reply}".encode()) + self.added_tokens


def overlong_prompts(study: Study, variants: list[ResolvedVariant]) -> Iterator[Problem]:
    """Yield a problem for each file that holds a request too long for the smallest context."""
    limited = [resolved for resolved in variants if resolved.variant.settings.context_length]
    if not limited:
        return
    tightest = min(limited, key=lambda resolved: resolved.variant.settings.context_length or 0)
    for keys, path, requests in _files(study):
        if message := _misfit(requests, tightest):
            yield Problem(keys, f"in {Path(path).name}, {message}")


def _files(study: Study) -> Iterator[tuple[Keys, str, list[_Request]]]:
    """A file that cannot be read is passed over here, since its own check reports it."""
    for name, workload in study.workloads.items():
        if workload.prompts:
            with suppress(InputError):
                sent = _sent(study, workload, Path(workload.prompts))
                yield ("workloads", name, "prompts"), workload.prompts, sent
    if (quality := study.quality) and quality.prompts:
        with suppress(InputError):
            asked = [
                _Request(number, text_of(question.content), quality.output_tokens)
                for number, question in enumerate(questions(study), 1)
            ]
            yield ("quality", "prompts"), quality.prompts, asked


def _sent(study: Study, workload: Workload, path: Path) -> list[_Request]:
    """Return the requests that a run reaches. A long prompt far down a data set does no harm."""
    prompts = read_prompts(path, need_lengths=not workload.output_tokens)
    if workload.repeat_prompt:
        prompts = prompts[:1]
    elif not (workload.duration_s or workload.search or workload.steady):
        each_round = workload.requests or max(workload.concurrency, default=1)
        prompts = prompts[: each_round * (study.protocol.warmup_rounds + study.protocol.rounds)]
    requests = []
    for number, prompt in enumerate(prompts, 1):
        length = workload.output_tokens.max if workload.output_tokens else prompt.output_tokens
        reply = "" if length else prompt.reply or ""
        requests.append(
            _Request(number, text_of(prompt.content), LEAD_TOKENS + (length or 0), reply)
        )
    return requests


def _misfit(requests: list[_Request], resolved: ResolvedVariant) -> str | None:
    context = resolved.variant.settings.context_length or 0
    suspects = [request for request in requests if request.most_tokens() > context]
    if not suspects:
        return None
    tokenizer = Tokenizer.beside(resolved.checkpoint.path) if resolved.checkpoint else None
    count = tokenizer.count if tokenizer else least_tokens
    tokens, number = max(
        (count(one.prompt) + count(one.reply) + one.added_tokens, one.number)
        for one in heapq.nlargest(_MOST_COUNTED, suspects, key=_Request.most_tokens)
    )
    if tokens <= context:
        return None
    return (
        f"prompt {number:,} and its answer come to at least {tokens:,} tokens, over the "
        f"context_length of {resolved.name} ({context:,}). Raise context_length, or remove the "
        "prompts that are too long."
    )
