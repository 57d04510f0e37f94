"""Learns how a chat template lays out a prompt, by rendering sample conversations.

A prompt is a row of parts, such as a user's text or a tool call's name, with fixed text between
them. For example, ChatML puts `<|im_end|>\\n<|im_start|>assistant\\n` between a `user` part and an
`assistant` part. That fixed text is called a joint here.
"""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from enginebench.engines.chat_template import ChatTemplate, Json


class JsonStyle(NamedTuple):
    indent: int | None = None
    comma: str = ", "
    colon: str = ": "

    def write(self, value: Json) -> str:
        return json.dumps(value, indent=self.indent, separators=(self.comma, self.colon))


class Opening(NamedTuple):
    """The three things that decide how a prompt begins."""

    has_system: bool
    has_tools: bool
    first_role: str


_STYLES = (JsonStyle(), JsonStyle(None, ",", ":"), JsonStyle(2, ","), JsonStyle(4, ","))
_TOOLS: list[Json] = [
    {
        "type": "function",
        "function": {
            "name": f"sample_tool_{number}",
            "description": "A sample.",
            "parameters": {
                "type": "object",
                "properties": {"key": {"type": "string", "description": f"Sample key {number}"}},
                "required": ["key"],
            },
        },
    }
    for number in (1, 2)
]
_ARGUMENTS = {"sample_key": "sample_value"}
_SYSTEM = "MARKsystemKRAM"
# In a sample, `call` is a message with one tool call, `calls` has two, and `text+call` adds text.
_CHATS = ("user assistant user", "user system user", "user assistant system user")
_AGENTS = (
    "user call result",
    "user call result assistant user",
    "user call result call result user",
    "user call result system user",
    "user calls result result",
    "user text+call result",
    "user call user",
)


@dataclass
class Layout:
    joints: dict[tuple[str, str], str] = field(default_factory=dict)
    """By the parts on either side: system, user, assistant, name, arguments, result or end."""
    openings: dict[Opening, list[str]] = field(default_factory=dict)
    """The prompt up to its first message's text. Odd items are `system` or `tools`."""
    tool_separator: str = ""
    tool_style: JsonStyle = _STYLES[0]
    wraps_tools: bool = True
    """Whether a tool is shown as {"type": "function", "function": ...}, or as the bare function."""
    argument_style: JsonStyle = _STYLES[0]

    @property
    def shows_calls(self) -> bool:
        return ("name", "arguments") in self.joints

    @property
    def shows_tools(self) -> bool:
        return any("tools" in pieces[1::2] for pieces in self.openings.values())


def layout_of(template: ChatTemplate) -> Layout | None:
    """Return the template's layout, or None if it cannot even render a plain chat."""
    layout = Layout()
    for sample in (*_CHATS, *_AGENTS):
        _learn_joints(layout, template, sample)
    if not layout.shows_calls:  # such a template may still show a tool's result
        for sample in _AGENTS:
            _learn_joints(layout, template, re.sub(r"\S*call\S*", "assistant", sample))
    for has_system in (False, True):
        for has_tools in (False, True):
            for first_role in ("user", "assistant"):
                _learn_opening(layout, template, Opening(has_system, has_tools, first_role))
    plain = layout.openings.get(Opening(False, False, "user"))
    if not (plain and ("assistant", "user") in layout.joints):
        return None
    # Where a template refuses a system message, its text goes before the first user's.
    layout.openings.setdefault(Opening(True, False, "user"), [*plain, "system", "\n\n"])
    return layout


def _conversation(sample: str) -> tuple[list[Json], list[tuple[str, str]]]:
    """Return the sample's messages, and each of their parts with a pattern that finds the part."""
    messages: list[Json] = []
    parts: list[tuple[str, str]] = []
    arguments = [re.escape(style.write(_ARGUMENTS)) for style in _STYLES]
    arguments.append("sample_key.*?sample_value")  # some templates write arguments as XML
    for number, word in enumerate(sample.split()):
        kind = {"text+call": "assistant"}.get(word, word)
        message: Json = {"role": "assistant", "content": ""}
        if not kind.startswith("call"):
            message = {"role": kind, "content": f"MARK{number}KRAM"}
            parts.append((kind, message["content"]))
        if kind == "result":
            message |= {"role": "tool", "tool_call_id": "call00001"}
        for _ in range({"call": 1, "text+call": 1, "calls": 2}.get(word, 0)):
            function = {"name": "sample_call", "arguments": json.dumps(_ARGUMENTS)}
            call = {"id": "call00001", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
            parts += [("name", "sample_call"), ("arguments", "|".join(arguments))]
        messages.append(message)
    return messages, parts


def _learn_joints(layout: Layout, template: ChatTemplate, sample: str) -> None:
    """Add the sample's joints, unless the template refuses it or leaves out one of its parts."""
    messages, parts = _conversation(sample)
    text = template.render(messages) or ""
    pattern = "(.*?)".join(f"(?:{part})" for _, part in parts)
    if not (found := re.search(f"{pattern}(.*)", text, re.DOTALL)):
        return
    kinds = [kind for kind, _ in parts]
    for pair, joint in zip(pairwise([*kinds, "end"]), found.groups(), strict=True):
        layout.joints.setdefault(pair, joint)
    for style in _STYLES:
        if style.write(_ARGUMENTS) in text:
            layout.argument_style = style


def _learn_opening(layout: Layout, template: ChatTemplate, opening: Opening) -> None:
    messages, parts = _conversation("user" if opening.first_role == "user" else "assistant user")
    system = [{"role": "system", "content": _SYSTEM}] if opening.has_system else []
    text = template.render(system + messages, _TOOLS if opening.has_tools else None) or ""
    text, first_message, _ = text.partition(parts[0][1])
    if not first_message or (opening.has_system and _SYSTEM not in text):
        return
    if opening.has_tools:
        text = _with_tools_marked(layout, text)
    layout.openings[opening] = re.split("MARK(system|tools)KRAM", text)


def _with_tools_marked(layout: Layout, text: str) -> str:
    """Replace the two sample tools with one marker, and note how the template wrote them."""
    forms = [
        (wraps, style, [re.escape(style.write(t if wraps else t["function"])) for t in _TOOLS])
        for wraps in (True, False)
        for style in _STYLES
    ]
    # Tools in another notation, such as XML, are shown as JSON in the same place.
    forms.append((False, _STYLES[0], [f"sample_tool_{n}.*?Sample key {n}" for n in (1, 2)]))
    for wraps, style, (first, second) in forms:
        if found := re.search(f"{first}(.*?){second}", text, re.DOTALL):
            layout.wraps_tools, layout.tool_style, layout.tool_separator = wraps, style, found[1]
            return f"{text[: found.start()]}MARKtoolsKRAM{text[found.end() :]}"
    return text
