"""Words pydantic's findings for the person who wrote the study."""

import re
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from enginebench.errors import suggest
from enginebench.study.schema import Settings, Variant
from enginebench.study.source import Keys, Problem

_EXPECTED = {
    "int": "a whole number, such as 8",
    "float": "a number, such as 2.5",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "list": "a list, such as [1, 8]",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
}
_BOUNDS = {
    "greater_than": "more than {gt:,}",
    "greater_than_equal": "at least {ge:,}",
    "less_than": "less than {lt:,}",
    "less_than_equal": "at most {le:,}",
}


def problems_in(error: ValidationError, root: type[BaseModel]) -> list[Problem]:
    details = error.errors()
    problems = [Problem(_keys(detail), _message(detail, root)) for detail in details]
    # A misspelt key also shows up as a missing one; the suggestion already covers that.
    return [
        problem
        for problem, detail in zip(problems, details, strict=True)
        if detail["type"] != "missing"
        or not any(f'mean "{problem.keys[-1]}"' in other.message for other in problems)
    ]


def _keys(detail: ErrorDetails) -> Keys:
    keys = tuple(key for key in detail["loc"] if key != "[key]")
    is_length = len(keys) > 1 and str(keys[-2]).endswith("put_tokens")
    return keys[:-1] if is_length and detail["type"] != "extra_forbidden" else keys


def _message(detail: ErrorDetails, root: type[BaseModel]) -> str:
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    shown = f'"{given}"' if isinstance(given, str | int | float) else "this"
    if kind == "extra_forbidden":
        *parents, key = detail["loc"]
        return f"unknown key. {suggest(str(key), _valid_keys(root, parents))}"
    if kind == "missing":
        return f"this key is missing. Add `{detail['loc'][-1]}`."
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f"{shown} is not valid here. {suggest(str(given), choices)}"
    if kind == "value_error":
        return str(context["error"])
    if kind in _BOUNDS:
        return f"{shown} is out of range. It must be {_BOUNDS[kind].format(**context)}."
    if kind == "too_short":
        return "this is empty. Add at least one entry."
    if kind == "too_long":
        return f"the limit is {context['max_length']} entries. Split the study."
    if expected := _EXPECTED.get(kind.split("_")[0]):
        return f"{shown} is not {expected}."
    return f"{detail['msg']}."


def _valid_keys(model: type[BaseModel], parents: list[str | int]) -> list[str]:
    remaining = iter(parents)
    for key in remaining:
        if key in model.model_fields:
            annotation = model.model_fields[str(key)].annotation
            if typing.get_origin(annotation) is dict:
                next(remaining)
            model = next(_models(annotation))
    return [*model.model_fields, *(Settings.model_fields if model is Variant else ())]


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)
