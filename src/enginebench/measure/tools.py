"""Finds by trial how a server accepts tools, and whether they reach its prompt."""

from collections.abc import Callable
from typing import Any, NamedTuple

from enginebench.client.failures import Kind
from enginebench.client.request import Outcome, Tools
from enginebench.errors import FailureKind, StepError

Fields = dict[str, Any]

_DESCRIPTION = (
    "Look up the weather for one city on one day, and report the lowest and the highest "
    "temperature, the chance of rain, the speed of the wind and the hours of sun."
)
_TOOLS: Tools = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": _DESCRIPTION,
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string", "description": "The name of the city."}},
                "required": ["city"],
            },
        },
    }
]
_LEAST_ADDED_TOKENS = len(_DESCRIPTION.split()) // 2
# A call that the server parses ends the answer early, and `none` prevents that. But some servers
# then leave the tools out of the prompt.
_CANDIDATES: tuple[Fields, ...] = ({"tool_choice": "none"}, {})


class ToolUse(NamedTuple):
    fields: Fields
    """Further body fields for a request that has tools."""
    in_prompt: bool | None = None


def probe_tools(ask: Callable[[Tools | None, Fields], Outcome], known: Fields | None) -> ToolUse:
    """`ask` sends one and the same prompt. `known` has the fields for an engine that we start."""
    without = ask(None, {}).input_tokens
    accepted = None
    for fields in _CANDIDATES if known is None else (known,):
        outcome = ask(_TOOLS, fields)
        # A server may hold back the start of a call, and so send no text at all.
        if outcome.error and outcome.error_kind != Kind.EMPTY:
            continue
        counted = outcome.input_tokens
        in_prompt = counted - without >= _LEAST_ADDED_TOKENS if counted and without else None
        accepted = ToolUse(fields, in_prompt)
        if in_prompt:
            break
    if not accepted:
        raise StepError(
            f"the conversations have tools, and a request with tools failed: {outcome.error}. "
            "Start the server so that it accepts tools, or leave them out with "
            "`body: {tools: null}` (--body).",
            FailureKind.REQUESTS,
        )
    return accepted
