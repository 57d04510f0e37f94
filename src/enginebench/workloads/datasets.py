"""The user's own prompts: of each entry of a data set, what its user would send."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from enginebench.client.request import Messages
from enginebench.errors import InputError
from enginebench.study.workload import MAX_TOKENS
from enginebench.workloads.choices import Choices, choices_of
from enginebench.workloads.csvfiles import CsvFile, column_name
from enginebench.workloads.expected import Key, key_of, settled, texts_of
from enginebench.workloads.jsonfiles import json_entries, looks_like_json
from enginebench.workloads.messages import plain_messages, sendable, text_of
from enginebench.workloads.numbers import parse_count
from enginebench.workloads.sessions.entries import Part
from enginebench.workloads.sessions.gateways import is_langfuse, langfuse

MAX_PROMPTS = 20_000
"""Only this many, from the top of a file, are used."""
MAX_FILE_BYTES = 2 << 30

# Each key that can hold the prompt, with the fields that make it up. `text` comes last, since
# training sets keep the prompt and its answer there as one.
_TEXT_FIELDS = {
    "prompt": ("prompt",),
    "instruction": ("instruction", "input", "context"),
    "question": ("context", "question", "input"),
    "problem": ("problem",),
    "query": ("context", "query"),
    "input": ("context", "input"),
    "inputs": ("inputs",),
    "text": ("text",),
    "question_stem": ("question_stem",),
    "ctx": ("ctx",),
}
_CHAT_KEYS = ("messages", "conversation", "prompt", "input")
_REPLY_KEYS = ("output", "response", "completion")
_LENGTH_KEYS = (
    "output_tokens",
    "max_completion_tokens",
    "max_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "output_length",
)


class Prompt(NamedTuple):
    content: str | Messages
    output_tokens: int | None = None
    reply: str | None = None
    """A recorded answer, whose length is the one to ask for. It is never sent."""
    expected: tuple[str, ...] = ()
    """The answers that count as right."""


class DatasetEntry(NamedTuple):
    prompt: Prompt
    key: Key
    has_new_text: bool = False
    """Whether the prompt has choices that releases up to reader 2 left out or sent otherwise."""
    has_new_key: bool = False
    """Whether the right answer comes from another key than `expected`, which was not read then."""
    is_from_langfuse: bool = False
    """Whether the entry is Langfuse's, whose JSON those releases sent as the question."""


def read_prompts(path: Path, *, need_lengths: bool) -> list[Prompt]:
    return [entry.prompt for entry in read_entries(path, need_lengths=need_lengths)]


def read_entries(path: Path, *, need_lengths: bool = False) -> list[DatasetEntry]:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a file of prompts is limited to 2 GiB. Take a sample of it.")
    entries = list(itertools.islice(_entries(path, need_lengths), MAX_PROMPTS))
    if not entries:
        raise InputError(f"{path}: it holds no prompts.")
    return [
        entry._replace(prompt=entry.prompt._replace(expected=key.expected), key=key)
        for entry, key in zip(entries, settled([entry.key for entry in entries]), strict=True)
    ]


def corrections(path: Path, asked: int | None = None) -> list[str]:
    """Return what this release reads otherwise than reader 2 did, to be added to a result's key.

    The list is empty for most files, so their stored results stay fresh. `asked` is the number of
    prompts that the quality step asks. Only that step stores the right answers.
    """
    try:
        entries = read_entries(path)[:asked]
    except InputError:  # the checks before a run report it
        return []
    changed = ["choices"] if any(entry.has_new_text for entry in entries) else []
    if any(entry.is_from_langfuse for entry in entries):
        changed.append("langfuse")
    if asked and any(entry.has_new_key for entry in entries):
        changed.append("answers")
    return changed


def _entries(path: Path, need_lengths: bool) -> Iterator[DatasetEntry]:
    for line, value in json_entries(path) if looks_like_json(path) else _csv_rows(path):
        try:
            entry = _entry(value)
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        if entry and need_lengths and not (entry.prompt.output_tokens or entry.prompt.reply):
            raise InputError(
                f"{path}:{line}: no output_tokens. Add it here, or set output_tokens for all."
            )
        if entry:
            yield entry


def _csv_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    columns = {*_TEXT_FIELDS, "messages"}
    for line, row in CsvFile(path, lambda names: bool(names & columns), "a `prompt` column"):
        try:
            messages = json.loads(row.get("messages") or "null")
        except ValueError:
            raise InputError(f"{path}:{line}: `messages` must hold a JSON list.") from None
        yield line, row | {"messages": messages}


def _row(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"prompt": value}
    if not isinstance(value, dict):
        raise ValueError("each entry must be a JSON object, in braces, or a string.")
    row = {column_name(key): field for key, field in value.items()}
    question = row.get("question")
    if isinstance(question, dict) and "stem" in question:  # ARC and CommonsenseQA, as published
        row |= {"question": question["stem"], "choices": question.get("choices")}
    return row


def _entry(value: Any) -> DatasetEntry | None:
    row = _row(value)
    if is_langfuse(row):
        return _generation(row)
    if not (prompt := _prompt(row)):
        return None
    choices, has_new_text = choices_of(row), False
    if isinstance(text := prompt.content, str) and "conversations" not in row:
        lines = choices.lettered() if choices else _field(row, "choices")
        was_sent = _was_sent_with_choices(row)
        # A `prompt` is often a filled-in template, which lists the choices itself.
        if lines.strip() and (was_sent or (choices and not choices.are_listed_in(text))):
            prompt = prompt._replace(content=f"{text}\n\n{lines}")
            has_new_text = not (was_sent and lines == _choices_as_written(row))
    key = key_of(row, choices)
    return DatasetEntry(
        prompt, key, has_new_text, key != Key() and not texts_of(row.get("expected"))
    )


def _generation(row: dict[str, Any]) -> DatasetEntry | None:
    """Return the request of a Langfuse generation. Its other observations hold no prompt."""
    part = next(langfuse(row))
    if not isinstance(part, Part):
        return None
    (call,) = part.calls
    reply = None if call.output_tokens else call.answer
    prompt = Prompt(plain_messages(call.messages), call.output_tokens, reply)
    return DatasetEntry(prompt, Key(), is_from_langfuse=True)


def _was_sent_with_choices(row: dict[str, Any]) -> bool:
    """Return whether the entry is a `question` with `choices`, which every release has sent."""
    main = next((key for key in _TEXT_FIELDS if _field(row, key).strip()), None)
    return main == "question" and bool(row.get("choices"))


def _choices_as_written(row: dict[str, Any]) -> str:
    value = row["choices"]
    texts = value.get("text") if isinstance(value, dict) else value
    return Choices(texts, []).lettered() if isinstance(texts, list) else _field(row, "choices")


def _prompt(row: dict[str, Any]) -> Prompt | None:
    if isinstance(row.get("body"), dict):
        return _batch_request(row)
    if "conversations" in row:
        return _first_exchange(plain_messages(row["conversations"]))
    content, reply = _chat(row) or _first_turn(row) or _text(row)
    length = _length(row)
    return Prompt(content, length, None if length else reply)


def _batch_request(row: dict[str, Any]) -> Prompt | None:
    """A line of OpenAI's batch format wraps the body of one request."""
    url = str(row.get("url") or "/v1/completions")
    if not url.rstrip("/").endswith(("completions", "responses")):
        raise ValueError(f"a request to {url} writes no text. Remove it.")
    prompt, system = _prompt(_row(row["body"])), text_of(row["body"].get("instructions"))
    if not (prompt and system):
        return prompt
    asked = prompt.content
    turns = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    return prompt._replace(content=[{"role": "system", "content": system}, *turns])


def _chat(row: dict[str, Any]) -> tuple[Messages, str | None] | None:
    """All turns up to the last answer, which is the reference."""
    lists = (row[key] for key in _CHAT_KEYS if row.get(key) and isinstance(row[key], list))
    turns = next((found for found in lists if _has_roles(found)), row.get("messages"))
    if not turns:
        return None
    messages, reply = plain_messages(turns), None
    while messages and messages[-1]["role"] == "assistant":
        reply = messages.pop()["content"].strip() or reply
    if not any(message["content"].strip() for message in messages):
        raise ValueError("no prompt. The messages hold no text before the assistant's answer.")
    return messages, reply


def _has_roles(turns: list[Any]) -> bool:
    return isinstance(turns[0], dict) and bool({"role", "from"} & turns[0].keys())


def _first_turn(row: dict[str, Any]) -> tuple[str, None] | None:
    """MT-bench and its kin. Their later turns make sense only after an answer."""
    if not (isinstance(turns := row.get("turns"), list) and turns):
        return None
    text = text_of(turns[0].get("content") if isinstance(turns[0], dict) else turns[0])
    return (text, None) if text.strip() else None


def _text(row: dict[str, Any]) -> tuple[str, str | None]:
    replies = (row[key].strip() for key in _REPLY_KEYS if isinstance(row.get(key), str))
    reply = sendable(next(filter(None, replies), ""))
    texts = (
        "\n\n".join(filter(str.strip, (_field(row, name) for name in fields)))
        for key, fields in _TEXT_FIELDS.items()
        if _field(row, key).strip()
    )
    if (text := next(texts, None)) is None:
        keys = ", ".join(itertools.islice(row, 10)) or "nothing"
        raise ValueError(
            f"no prompt. Each entry needs text under `prompt`, or `messages`. This has {keys}."
        )
    # Some training sets call the filled-in template `prompt`, with the answer at its end.
    if reply and text.rstrip().endswith(reply) and row.get("prompt") and row.get("instruction"):
        text = next(texts, text)
    return text, reply or None


def _field(row: dict[str, Any], name: str) -> str:
    value = row.get(name)
    is_texts = isinstance(value, list) and all(isinstance(part, str) for part in value)
    if isinstance(value, str) or is_texts or (name == "prompt" and isinstance(value, list)):
        return text_of(value)
    return ""


def _first_exchange(turns: Messages) -> Prompt | None:
    """ShareGPT cuts long chats into entries, so the human does not always speak first."""
    for asked, answer in itertools.pairwise(turns):
        is_exchange = asked["role"] == "user" and answer["role"] != "user"
        if is_exchange and asked["content"].strip() and answer["content"].strip():
            return Prompt(asked["content"], reply=answer["content"])
    return None


def _length(row: dict[str, Any]) -> int | None:
    key = next((key for key in _LENGTH_KEYS if row.get(key) not in (None, "")), None)
    return parse_count(key, row[key], 1, MAX_TOKENS) if key else None
