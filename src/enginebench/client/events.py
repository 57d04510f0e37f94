"""Reads the server-sent events of one completion, on either route."""

import codecs
import json
from array import array
from typing import Any

import orjson

from enginebench.printable import plain

_CR = ord("\r")
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_ANSWER = ("content", "refusal", "tool_calls", "function_call", "audio")
_BESIDE_CONTENT = frozenset(_REASONING + _ANSWER) - {"content"}
_IN_A_PART = (
    "text",
    "thinking",
    "summary",
    "refusal",
    "transcript",
    "function",
    "custom",
    "name",
    "arguments",
    "input",
)


class Stream:
    __slots__ = (
        "_after_cr",
        "_line",
        "_reasoning_sizes",
        "_unfinished",
        "done",
        "error",
        "finish_reason",
        "finished_at",
        "first_chunk_tokens",
        "id",
        "stray",
        "texts",
        "times",
        "usage",
    )

    def __init__(self) -> None:
        self.times = array("d")
        """When each chunk that carries generated text arrived."""
        self.texts: list[str] = []
        """In parts, of which the first is the first chunk's."""
        self._reasoning_sizes: dict[int, int] = {}
        """By position in `texts`: how many characters at the start of that part are reasoning."""
        self.id: Any = None
        self.usage: dict[str, Any] = {}
        self.first_chunk_tokens: int | None = None
        self.finish_reason: str | None = None
        self.finished_at = 0.0
        self.error: str | None = None
        self.done = False
        self.stray = b""
        """The start of whatever was not an event, such as a JSON error body."""
        self._after_cr = False
        self._line = b""
        self._unfinished = b""

    @property
    def awaits_event(self) -> bool:
        return not (self._line or self._unfinished or self.done or self._after_cr)

    def text_without_reasoning(self) -> str:
        sizes = self._reasoning_sizes
        return "".join(text[sizes.get(index, 0) :] for index, text in enumerate(self.texts))

    def feed(self, data: bytes, time: float) -> None:
        if self._after_cr or _CR in data:
            data = self._with_line_feeds(data)
        elif not data:
            return
        if self.awaits_event and data[:5] == b"data:" and data[data.find(b"\n") :] == b"\n\n":
            self._data(data[5:-2], time)  # the usual read: exactly one event
            if not self._unfinished:
                return
            data = b"\n"
        lines = (self._line + data).split(b"\n")
        self._line = lines.pop()
        for line in lines:
            line = line.removeprefix(codecs.BOM_UTF8)
            if line.startswith(b"data:"):
                self._data(line[5:], time)
            elif not line:
                if self._unfinished.strip():
                    self.error = self.error or f"an event is not JSON: {self._unfinished[:80]!r}"
                self._unfinished = b""
            elif line.startswith(b"error:"):
                self.error = self.error or error_message(line[6:])
            elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self.stray = (self.stray + line)[:2000]

    def _with_line_feeds(self, data: bytes) -> bytes:
        """A line may end in CR, LF or both, and a read may end between the two."""
        if not data:
            return data
        rest = data.removeprefix(b"\n") if self._after_cr else data
        self._after_cr = data[-1] == _CR
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def add(self, texts: list[str], times: array, *, is_reasoning: bool = False) -> None:
        """Events that were read elsewhere and carry only text. An empty one has no time."""
        rest, known = "".join(texts), len(self.texts)
        if times and not known:
            first = next(filter(None, texts))
            self.texts.append(first)
            rest = rest[len(first) :]
        if rest:
            self.texts.append(rest)
        self.times += times
        if is_reasoning:
            self._reasoning_sizes.update(enumerate(map(len, self.texts[known:]), known))

    def close(self, time: float) -> None:
        """The last line needs no line end."""
        self._after_cr = False
        if self._line or self._unfinished:
            self.feed(b"\n", time)

    def _data(self, payload: bytes, time: float) -> None:
        if self.done:
            return
        if self._unfinished:  # one event may span several data lines
            payload, self._unfinished = self._unfinished + b"\n" + payload, b""
        try:
            event = orjson.loads(payload)
        except orjson.JSONDecodeError:
            if payload.strip() == b"[DONE]":
                self.done = True
                return
            try:  # half a character, which only the lenient parser takes
                event = json.loads(payload.decode(errors="replace"))
            except ValueError:
                self._unfinished = payload
                return
        try:
            self._event(event, time)
        except (AttributeError, TypeError, KeyError):
            self.error = self.error or f"an event is not a completion chunk: {payload[:80]!r}"

    def _event(self, event: dict[str, Any], time: float) -> None:
        text = None
        if not self.id:
            self.id = event.get("id")
        if choices := event.get("choices"):
            choice = choices[0]
            text = choice.get("text") or self._delta_text(choice.get("delta"))
            if text:
                self.texts.append("" + text)  # raises unless it is a string
                self.times.append(time)
            if reason := choice.get("finish_reason"):
                name = reason.get("type") if isinstance(reason, dict) else reason
                self.finish_reason = str(name).lower()
                self.finished_at = self.finished_at or time
        elif event.get("object") == "error":
            self.error = self.error or _message(event)
        if usage := event.get("usage"):
            self.usage = {**usage}
            if text and len(self.times) == 1:
                self.first_chunk_tokens = count_in(usage, "completion_tokens")
        if event.get("error"):
            self.error = self.error or _message(event)

    def _delta_text(self, delta: dict[str, Any] | None) -> str | None:
        """Return the text of the next part, and note how much of it is reasoning."""
        if not delta:
            return None
        content = delta.get("content")
        if type(content) is str and (len(delta) == 1 or _BESIDE_CONTENT.isdisjoint(delta)):
            return content
        # Some servers send their reasoning under two of these names.
        reasoning = _text_of(next(filter(None, map(delta.get, _REASONING)), ""))
        if reasoning and len(delta) == 1:
            self._reasoning_sizes[len(self.texts)] = len(reasoning)
            return reasoning
        if isinstance(content, list):
            reasoning += _text_of([part for part in content if _is_thinking(part)])
            delta = delta | {"content": [part for part in content if not _is_thinking(part)]}
        text = reasoning + _text_of([*map(delta.get, _ANSWER)])
        if reasoning:
            self._reasoning_sizes[len(self.texts)] = len(reasoning)
        return text


def _is_thinking(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("thinking", "reasoning")


def _text_of(value: Any) -> str:
    """A string, or the generated text in a list of parts, a tool call or the like."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "".join(map(_text_of, filter(None, value)))
    if isinstance(value, dict):
        arguments = value.get("arguments")
        if isinstance(arguments, dict):
            value = value | {"arguments": json.dumps(arguments)}
        return _text_of([*map(value.get, _IN_A_PART)])
    raise TypeError(value)


def count_in(usage: Any, key: str) -> int | None:
    value = usage.get(key) if isinstance(usage, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else None


def error_message(body: bytes) -> str:
    """The server's own words from an error body."""
    text = body.decode(errors="replace").strip()
    try:
        return _message(json.loads(text))
    except ValueError:
        return plain(text[:500])


def _message(value: Any) -> str:
    if isinstance(value, dict):
        for key in ("error", "message", "detail"):
            if value.get(key):
                return _message(value[key])
    return plain(str(value)[:500].encode(errors="replace").decode())
