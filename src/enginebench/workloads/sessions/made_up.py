"""Generates an agent's conversations from a recipe of one line, for those who have no log yet.

All conversations share one system prompt and one set of tools. In each, a user asks, the agent
calls two tools, the agent answers, and the user asks again. A word is about one token.
"""

import json
import random
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from enginebench.errors import suggest
from enginebench.study.fields import Section
from enginebench.study.workload import MAX_TOKENS, Tokens
from enginebench.workloads.sessions.entries import Call, Part, Row
from enginebench.workloads.sessions.model import Message
from enginebench.workloads.text import Passage, Writer

_CALLS_PER_QUESTION = 2
_TOOL_DESCRIPTION_TOKENS = 20
_MOST_TOKENS = 250_000_000
_VERBS = ("find", "read", "list", "check", "count", "open", "sort", "send")
_NOUNS = ("order", "report", "record", "letter", "table", "note", "price", "plan")


class Recipe(Section):
    """Stored results are known by the recipe's text, so a recipe must always give the same log."""

    made_up: Literal["agent"]
    conversations: Annotated[int, Field(ge=1, le=10_000)] = 64
    turns: Annotated[int, Field(ge=1, le=200)] = 6
    system_tokens: Tokens = 1000
    tools: Annotated[int, Field(ge=1, le=len(_VERBS) * len(_NOUNS))] = 8
    question_tokens: Tokens = 60
    result_tokens: Tokens = 400
    answer_tokens: Tokens = 70
    tool_pause_s: Annotated[float, Field(ge=0, le=3600)] = 0.1
    user_pause_s: Annotated[float, Field(ge=0, le=3600)] = 2
    seed: int = 0


def made_up(row: Row) -> Iterator[Part]:
    recipe = _recipe(row)
    writer = Writer(None, recipe.seed)
    system = {
        "role": "system",
        "content": writer.write([Passage("system", 0, recipe.system_tokens)]),
    }
    tools = [_tool(number, writer) for number in range(recipe.tools)]
    for number in range(recipe.conversations):
        yield Part(_conversation(recipe, number, writer, system, tools))


def _recipe(row: Row) -> Recipe:
    try:
        recipe = Recipe.model_validate(row)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if key not in Recipe.model_fields:
            hint = suggest(key, Recipe.model_fields)
            raise ValueError(f'"{key}" is not a key of a made-up log. {hint}') from None
        raise ValueError(f"`{key}`: {problem['msg']}.") from None
    growth = max(recipe.question_tokens, recipe.result_tokens) + recipe.answer_tokens
    longest = recipe.system_tokens + recipe.turns * growth
    if longest > MAX_TOKENS or longest * recipe.conversations > _MOST_TOKENS:
        raise ValueError(
            f"a made-up log is limited to {MAX_TOKENS:,} tokens in a conversation and "
            f"{_MOST_TOKENS:,} in all. Lower `turns`, `conversations` or the lengths."
        )
    return recipe


def _tool(number: int, writer: Writer) -> Row:
    lap, place = divmod(number, len(_VERBS))
    function = {
        "name": f"{_VERBS[place]}_{_NOUNS[(place + lap) % len(_NOUNS)]}",
        "description": writer.write([Passage("tools", number, _TOOL_DESCRIPTION_TOKENS)]),
        "parameters": {
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        },
    }
    return {"type": "function", "function": function}


def _conversation(
    recipe: Recipe, number: int, writer: Writer, system: Message, tools: list[Row]
) -> list[Call]:
    # Only `random()` is promised to give the same numbers in every version of Python.
    draw = random.Random(f"{recipe.seed} {number}").random

    def text(kind: str, turn: int, tokens: int) -> str:
        return writer.write([Passage(kind, number * recipe.turns + turn, tokens)])

    def about(mean: float) -> float:
        return mean * (0.5 + draw())

    history, calls = [system], []
    for turn in range(recipe.turns):
        step = turn % (_CALLS_PER_QUESTION + 1)
        if step == 0:
            question = text("question", turn, max(round(about(recipe.question_tokens)), 1))
            history.append({"role": "user", "content": question})
        pause_s = round(about(recipe.tool_pause_s if step else recipe.user_pause_s), 3)
        output_tokens = max(round(about(recipe.answer_tokens)), 1)
        calls.append(Call(list(history), tools, output_tokens, pause_s=pause_s))
        answer = text("answer", turn, output_tokens)
        if step == _CALLS_PER_QUESTION:
            history.append({"role": "assistant", "content": answer})
            continue
        name = tools[int(draw() * len(tools))]["function"]["name"]
        function = {"name": name, "arguments": json.dumps({"query": answer})}
        call = {"id": f"call{turn:05}", "type": "function", "function": function}
        result = text("result", turn, max(round(about(recipe.result_tokens)), 1))
        history.append({"role": "assistant", "content": None, "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return calls
