"""A GGUF file's chat template, which is Jinja, as the Go template that Ollama takes.

Ollama would guess one from a list of its own, and so send the model another prompt than other
engines do. The Go template walks the messages, keeps the kind of the last part that it wrote in
`$last`, and writes the joint that the real template puts between that part and the next.
"""

import os
from typing import Any

from enginebench.engines.base import at_least
from enginebench.engines.chat_layout import Layout, Opening, layout_of
from enginebench.engines.chat_template import ChatTemplate
from enginebench.engines.go_json import GoJson, choice, define, literal

_FIRST_WITH_NESTED_SCHEMAS = "0.20.0"
_NEVER_WRITTEN = "\ue000no-tool-call"
_HAS_SYSTEM = 'eq (index .Messages 0).Role "system"'


def go_template(
    metadata: dict[str, Any], version: str | None = None, *, parses_calls: bool = False
) -> str | None:
    """Return the Go template, or None where the file has no template that can be followed.

    Ollama holds back an answer's text while it parses a tool call. Unless `parses_calls` is set,
    it finds no call, and so streams each token as the other engines do.
    """
    template = ChatTemplate.of_gguf(metadata)
    if not (template and (layout := layout_of(template))):
        return None
    if metadata.get("tokenizer.ggml.add_bos_token"):  # the tokenizer adds it again
        for pieces in layout.openings.values():
            pieces[0] = pieces[0].removeprefix(template.start_token)
    # Ollama takes the first text under `if .ToolCalls` as the tag that starts a call.
    tag = _call_tag(layout) if parses_calls else _NEVER_WRITTEN
    is_first_system = 'and (eq $i 0) (eq $m.Role "system")'
    return (
        _definitions(layout, version)
        + choice({"false": choice({".ToolCalls": tag})})
        + '{{ $last := "" }}{{ range $i, $m := .Messages }}'
        + choice({is_first_system: ""}, choice({"not $last": _begin(layout)}) + _message(layout))
        + "{{ end }}"
        + choice({"not $last": '{{ template "user" $ }}'})
        + _joint(layout, "end")
    )


def _call_tag(layout: Layout) -> str:
    to_text, to_call = layout.joints["user", "assistant"], layout.joints.get(("user", "name"), "")
    shared = os.path.commonprefix([to_text, to_call])  # noqa: RUF071 (these are no paths)
    return to_call.removeprefix(shared).partition("{")[0]


def _definitions(layout: Layout, version: str | None) -> str:
    named = [define(role, _opening(layout, role)) for role in _first_roles(layout)]
    styles = {layout.argument_style} if layout.shows_calls else set()
    if layout.shows_tools:
        styles.add(layout.tool_style)
        tool = GoJson(layout.tool_style).tool(is_wrapped=layout.wraps_tools)
        separator = choice({"$i": literal(layout.tool_separator)})
        named.append(define("list", f"{{{{ range $i, $_ := . }}}}{separator}{tool}{{{{ end }}}}"))
    is_nested = at_least(version, _FIRST_WITH_NESTED_SCHEMAS)
    named += sorted(GoJson(style).definitions(has_nested_schemas=is_nested) for style in styles)
    return "".join(named)


def _first_roles(layout: Layout) -> list[str]:
    greetings = (Opening(has_system, False, "assistant") for has_system in (False, True))
    return ["user", "assistant"] if all(map(layout.openings.get, greetings)) else ["user"]


def _opening(layout: Layout, first_role: str) -> str:
    """Write the prompt up to the first message's text, with the system message and the tools.

    Ollama refuses tools unless the template mentions `.Tools`, so the branch is there even where
    the model's own template ignores them.
    """
    filled = {
        "system": "{{ (index .Messages 0).Content }}",
        "tools": '{{ template "list" .Tools }}',
    }

    def written(has_system: bool, has_tools: bool) -> str:
        without_tools = layout.openings[Opening(has_system, False, first_role)]
        pieces = layout.openings.get(Opening(has_system, has_tools, first_role), without_tools)
        return "".join(filled[p] if index % 2 else literal(p) for index, p in enumerate(pieces))

    with_system, without_system = (
        choice({".Tools": written(has_system, True)}, written(has_system, False))
        for has_system in (True, False)
    )
    return choice({_HAS_SYSTEM: with_system}, without_system)


def _begin(layout: Layout) -> str:
    """Open the prompt. Where the first message fits no opening, an empty user message leads."""
    cases = {
        f'and (eq $m.Role "{role}") (not $m.ToolCalls)': (
            f'{{{{ template "{role}" $ }}}}{{{{ $last = "opening" }}}}'
        )
        for role in _first_roles(layout)
    }
    return choice(cases, '{{ template "user" $ }}{{ $last = "user" }}')


def _joint(layout: Layout, part: str) -> str:
    """Write what stands before `part`. An order that no sample had gets the most usual joint."""
    known = {before: text for (before, after), text in layout.joints.items() if after == part}
    usual = next(iter(known.values()), layout.joints["assistant", "user"])
    cases = {
        f'eq $last "{before}"': literal(text)
        for before, text in (known | {"opening": ""}).items()
        if text != usual
    }
    return choice(cases, literal(usual)) + f'{{{{ $last = "{part}" }}}}'


def _message(layout: Layout) -> str:
    system, user, assistant, result = (
        _joint(layout, part) + "{{ $m.Content }}"
        for part in ("system", "user", "assistant", "result")
    )
    if layout.shows_calls:
        shows_both = ("assistant", "name") in layout.joints
        has_text = "or $m.Content (not $m.ToolCalls)" if shows_both else "not $m.ToolCalls"
        assistant = (
            choice({has_text: assistant})
            + "{{ range $m.ToolCalls }}"
            + _joint(layout, "name")
            + "{{ .Function.Name }}"
            + _joint(layout, "arguments")
            + GoJson(layout.argument_style).mapping(".Function.Arguments")
            + "{{ end }}"
        )
    roles = {"system": system, "assistant": assistant, "tool": result}
    return choice({f'eq $m.Role "{role}"': actions for role, actions in roles.items()}, user)
