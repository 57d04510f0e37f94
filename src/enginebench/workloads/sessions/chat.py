"""Turns messages and tools into OpenAI's chat format, with tool calls and results kept apart.

Logs also hold them in the shapes of ShareGPT, Anthropic and OpenTelemetry.
"""

import json
from typing import Any

import orjson

from enginebench.workloads.messages import sendable
from enginebench.workloads.sessions.entries import Row, decoded, object_of, objects_of
from enginebench.workloads.sessions.model import Message

_PLAIN_ROLES = ("system", "developer", "user", "assistant")
_ROLES = {role: role for role in (*_PLAIN_ROLES, "tool")}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "ai", "model"), "assistant")
_ROLES |= {"human": "user", "function_call": "assistant", "function": "tool", "observation": "tool"}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")


def chat_messages(logged: Any, name: str = "messages", system: Any = None) -> list[Message]:
    """Return the messages. `system` is a system prompt that the log keeps beside them."""
    messages = _converted({"role": "system", "content": system}) if system else []
    for message in objects_of(logged, name):
        is_plain = message.get("role") in _PLAIN_ROLES and type(message.get("content")) is str
        if is_plain and len(message) == 2:
            messages.append(message)
        else:
            messages += _converted(message)
    _pair_calls_with_results(messages)
    return _whole_characters(messages)


def chat_tools(logged: Any, name: str = "tools") -> list[Row]:
    return _whole_characters([_tool(tool) for tool in objects_of(logged, name)])


def said_in(message: Message) -> str:
    """Return all the text of a message that a model writes or reads, with its tool calls."""
    if len(message) == 2:
        return message["content"] or ""
    calls = (call["function"] for call in message.get("tool_calls", ()))
    texts = [message.get("reasoning_content"), message["content"]]
    texts += [f'{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}' for call in calls]
    return "\n".join(filter(None, texts))


def answer_in(logged: Any) -> str | None:
    """Return the text of a recorded answer. An answer is never sent, so any shape will do."""
    if isinstance(logged, str):
        try:
            parsed = json.loads(logged)
        except (ValueError, RecursionError):
            parsed = None
        return answer_in(parsed) if isinstance(parsed, dict | list) else sendable(logged) or None
    if not logged:
        return None
    try:
        message = logged[0] if isinstance(logged, list) else logged
        if "choices" in message:
            message = message["choices"][0]["message"]
        return "\n".join(map(said_in, chat_messages([message]))) or None
    except (ValueError, LookupError, TypeError):  # a structured answer, logged as it was parsed
        return sendable(_as_text(logged))


def _tool(tool: Row) -> Row:
    if isinstance(tool.get("function"), dict):
        return {"type": "function", "function": tool["function"]}
    if not isinstance(tool.get("name"), str):
        raise ValueError("a tool has no `name`, and only functions can be sent. Remove the tool.")
    function = {key: tool[key] for key in ("name", "description") if tool.get(key)}
    if parameters := tool.get("parameters") or tool.get("input_schema"):
        function["parameters"] = parameters
    return {"type": "function", "function": function}


def _converted(logged: Row) -> list[Message]:
    """Return one logged message as several where it holds the results of tools as its parts."""
    speaker = str(logged.get("role", logged.get("from"))).strip().lower()
    if speaker not in _ROLES:
        raise ValueError("each message needs a `role`: system, user, assistant or tool.")
    role = _ROLES[speaker]
    keys = [key for key in ("content", "value", "parts") if key in logged]
    content = logged[keys[0]] if keys else logged.get("refusal")
    calls = objects_of(logged.get("tool_calls"), "tool_calls")
    if logged.get("function_call"):
        calls = [object_of(logged["function_call"], "function_call")]
    if speaker == "function_call":
        asked = decoded(content, "value")
        calls, content = objects_of(asked if isinstance(asked, list) else [asked], "value"), None
    if not (keys or calls or content):
        raise ValueError("a message has no text. It needs `content`, `value` or `parts`.")

    results: list[Message] = []
    thought = logged.get("reasoning_content")
    if role == "tool" and not _has_parts(content):
        content = _as_text(content)
    elif isinstance(content, list | dict):
        parts = _Parts(content)
        content, results, calls = parts.text, parts.results, calls or parts.calls
        thought = thought or "\n".join(parts.thoughts)
    elif content is not None and not isinstance(content, str):
        raise ValueError("the content of a message is not text. Write it as a string, in quotes.")
    if results and not (content or calls):
        return results

    message: Message = {"role": role, "content": content if calls else content or ""}
    if calls:
        message["tool_calls"] = [_tool_call(call) for call in calls]
    if role == "tool":
        message["tool_call_id"] = logged.get("tool_call_id")
    if isinstance(logged.get("name"), str) and logged["name"]:
        message["name"] = logged["name"]
    if thought and isinstance(thought, str):
        message["reasoning_content"] = thought
    return [*results, message]


def _has_parts(content: Any) -> bool:
    """Tell a list of parts from a tool's result that is itself JSON."""
    kinds = (*_TEXT_PARTS, "tool_call_response", "tool_result", "image", "image_url")
    return isinstance(content, list) and any(
        isinstance(part, dict) and part.get("type") in kinds for part in content
    )


class _Parts:
    """The parts of one message, sorted by their kind."""

    def __init__(self, parts: Any) -> None:
        self._texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[Row] = []
        self.results: list[Message] = []
        for part in parts if isinstance(parts, list) else [parts]:
            self._add(part if isinstance(part, dict) else {"text": part})

    @property
    def text(self) -> str | None:
        """Engines join text parts in different ways, so they get one string."""
        return "\n".join(self._texts) if self._texts else None

    def _add(self, part: Row) -> None:
        kind = part.get("type", "text")
        if kind in _TEXT_PARTS:
            text = part.get("text", part.get("content", part.get("refusal")))
            if not isinstance(text, str):
                raise ValueError("a part of a message has no `text`. Add it, or remove the part.")
            self._texts.append(text)
        elif kind in _THOUGHT_PARTS:
            self.thoughts.append(_as_text(part.get("thinking", part.get("content"))))
        elif kind in ("tool_call", "tool_use"):
            self.calls.append(part)
        elif kind in ("tool_call_response", "tool_result"):
            result = part.get("response", part.get("result", part.get("content")))
            text = _Parts(result).text if _has_parts(result) else _as_text(result)
            call_id = part.get("tool_use_id", part.get("id"))
            self.results.append({"role": "tool", "tool_call_id": call_id, "content": text or ""})
        else:
            raise ValueError(
                "a message holds an image, audio, a file or another part that is not text, and "
                "only text can be sent. Remove that part or this entry."
            )


def _tool_call(call: Row) -> Row:
    function = object_of(call.get("function") or call.get("custom") or call, "function")
    if not isinstance(function.get("name"), str):
        raise ValueError("a tool call has no `name`. Add it, or remove this entry.")
    arguments = function.get("arguments", function.get("input", function.get("args")))
    return ({"index": call["index"]} if isinstance(call.get("index"), int) else {}) | {
        "id": call.get("id"),
        "type": "function",
        "function": {"name": function["name"], "arguments": _as_text(arguments) or "{}"},
    }


def _pair_calls_with_results(messages: list[Message]) -> None:
    """Give an id to the calls and results of the older formats, since servers insist on one."""
    count = 0
    unanswered: list[str] = []
    for message in messages:
        if "tool_calls" in message:
            for call in message["tool_calls"]:
                count += 1
                call["id"] = str(call["id"] or f"call{count:05}")  # Mistral wants nine characters
            unanswered = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool":
            expected = unanswered.pop(0) if unanswered else f"call{count:05}"
            message["tool_call_id"] = str(message["tool_call_id"] or expected)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _whole_characters(values: list[Row]) -> list[Row]:
    """Replace the halves of characters that a logger leaves where it cuts a text."""
    try:
        orjson.dumps(values)
    except orjson.JSONEncodeError:
        return json.loads(sendable(json.dumps(values, ensure_ascii=False)))
    return values
