"""Finds the recorded conversations that cannot fit a variant's context."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from enginebench.engines.chat_template import ChatTemplate
from enginebench.errors import EnginebenchError, InputError
from enginebench.models.library import ModelSource
from enginebench.study.schema import Study
from enginebench.study.sweeps import Sweeps
from enginebench.study.workload import Workload
from enginebench.workloads.sessions import Conversation, Turn, read_sessions
from enginebench.workloads.text import LEAD_TOKENS, Tokenizer

_MARK_TOKENS = LEAD_TOKENS + 3
"""For the words that set each replay of a conversation apart, and the line break after them."""
_PER_MESSAGE_TOKENS = 8
_PER_TOOL_TOKENS = 8
"""Some engines add keys to a tool's definition, such as `"strict": false`."""
_PREAMBLE_TOKENS = 256
"""At most this much is taken to be a template's own text, such as its instructions on tools."""
_BYTES_PER_TOKEN = 3
"""Without a tokenizer. Prose has about four, so this estimate errs on the long side."""


class Overlong(NamedTuple):
    number: int
    """The conversation's place in the log, from 0."""
    id: str
    place: str
    """The file's name and the line of its longest turn."""
    tokens: int
    """Of its longest turn, with the answer."""
    variant: str
    context_length: int
    is_estimate: bool


@dataclass(frozen=True)
class Counter:
    """Counts tokens as one model does, or estimates them where its tokenizer cannot be had."""

    tokenizer: Tokenizer | None
    template: ChatTemplate | None

    def count(self, text: str) -> int:
        if self.tokenizer:
            return self.tokenizer.count(text)
        return -(-len(text.encode()) // _BYTES_PER_TOKEN)

    def longest_turn(
        self, conversation: Conversation, workload: Workload, context_length: int
    ) -> tuple[int, Turn]:
        """Return the longest turn and its tokens. The count is rough where it clearly fits."""
        for count in (lambda text: len(text.encode()), self.count):  # a token has at least a byte
            each_text_once = cache(count)  # every turn repeats the history
            sizes = [(_tokens(t, workload, each_text_once), t) for t in conversation.turns]
            tokens, turn = max(sizes, key=lambda size: size[0])
            if tokens + _PREAMBLE_TOKENS <= context_length:
                return tokens, turn
        if turn.messages and self.template:
            prompt = self.template.render(turn.messages, turn.tools)
            if prompt:
                tokens = self.count(prompt) + _added_tokens(turn, workload, self.count)
        return tokens, turn


@cache
def counter_for(model: str, revision: str | None) -> Counter:
    """Return the model's counter. This fetches a hub model's small files if they are not here."""
    source = ModelSource(model, revision, weights=False)
    try:
        is_fetchable = "/" in model and not model.endswith(".gguf")
        if checkpoint := source.fetch() if is_fetchable else source.find():
            path = checkpoint.path
            return Counter(Tokenizer.beside(path), ChatTemplate.of_checkpoint(path))
    except EnginebenchError:
        pass  # the model's own check reports this
    return Counter(None, None)


def overlong_conversations(study: Study, sweeps: Sweeps, workload: Workload) -> list[Overlong]:
    """Return the workload's conversations that are too long for any one of the variants."""
    limits = _limits(study, sweeps)
    log = read_sessions(Path(str(workload.sessions)))
    found = []
    for number in range(len(log)) if limits else ():
        conversation = log[number]
        for model, (context_length, name) in limits.items():
            counter = counter_for(*model)
            tokens, turn = counter.longest_turn(conversation, workload, context_length)
            if tokens > context_length:
                is_estimate = bool(turn.messages and not counter.tokenizer)
                line = f"{Path(conversation.file or log.path).name}:{turn.line}"
                place = number, conversation.id, line
                found.append(Overlong(*place, tokens, name, context_length, is_estimate))
                break
    return found


def skipped_conversations(study: Study, sweeps: Sweeps) -> dict[str, list[Overlong]]:
    """By workload with `too_long: skip`: the conversations that every variant leaves out."""
    skipped = {}
    for name, workload in study.workloads.items():
        if workload.too_long == "skip":
            with suppress(InputError):  # the file's own check reports this
                skipped[name] = overlong_conversations(study, sweeps, workload)
    return skipped


def _limits(study: Study, sweeps: Sweeps) -> dict[tuple[str, str | None], tuple[int, str]]:
    """By model and revision: the smallest context_length, and the variant that has it."""
    limits: dict[tuple[str, str | None], tuple[int, str]] = {}
    for name, variant in study.variants.items():
        tuned = (
            sweeps.spaces[name].values.get("context_length", []) if name in sweeps.spaces else []
        )
        for length in filter(None, [variant.settings.context_length, *tuned]):
            model = str(variant.model), variant.revision
            limits[model] = min(limits.get(model, (length, name)), (length, name))
    return limits


def _tokens(turn: Turn, workload: Workload, count: Callable[[str], int]) -> int:
    """Return about how many tokens a turn has with its answer, without rendering a template."""
    if not turn.messages:  # a trace that holds only lengths
        return (turn.input_tokens or 0) + _added_tokens(turn, workload, count)
    texts = [*map(_json, turn.tools or ()), *(t for m in turn.messages for t in _texts(m))]
    framing = _PER_MESSAGE_TOKENS * len(turn.messages)
    return sum(map(count, texts)) + framing + _added_tokens(turn, workload, count)


def _added_tokens(turn: Turn, workload: Workload, count: Callable[[str], int]) -> int:
    """Return the tokens that a turn needs beyond its recorded prompt."""
    asked = workload.output_tokens.max if workload.output_tokens else turn.output_tokens
    answer = asked or count(turn.answer or "")
    if not turn.messages:
        return answer
    return answer + _MARK_TOKENS + _PER_TOOL_TOKENS * len(turn.tools or ())


def _texts(message: dict[str, Any]) -> Iterator[str]:
    content = message.get("content") or ""
    yield content if isinstance(content, str) else _json(content)
    for call in message.get("tool_calls") or ():
        yield _json(call["function"])


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
