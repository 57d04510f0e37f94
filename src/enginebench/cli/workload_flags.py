"""Reads the workload flags of `measure` with the rules of a study's workload."""

import argparse
import json
import re
import sys
from typing import Any

from pydantic import ValidationError

from enginebench.errors import InputError
from enginebench.study.messages import problems_in
from enginebench.study.workload import MAX_TOKENS, Workload

_SPREAD_CUT_OFF = 6


def workload_from(arguments: argparse.Namespace) -> Workload:
    given = {
        key: value
        for key in Workload.model_fields
        if (value := getattr(arguments, key, None)) is not None
    }
    readers: dict[str, Any] = {"input_tokens": _lengths, "output_tokens": _lengths, "slo": _pairs}
    readers |= {"search": _search, "body": _body, "prompts": str, "trace": str, "sessions": str}
    data = {key: readers[key](value) if key in readers else value for key, value in given.items()}
    requests, concurrency = data.get("requests", ""), data.get("concurrency", "")
    if requests.isdecimal() and concurrency.isdecimal() and 0 < int(requests) < int(concurrency):
        print(f"Only {requests} requests are sent, so that is the concurrency.", file=sys.stderr)
        data["concurrency"] = requests
    try:
        return Workload.model_validate(data)
    except ValidationError as error:
        lines = [
            f"{problem.keys[0]}: {problem.message}" if problem.keys else problem.message
            for problem in problems_in(error, Workload)
        ]
        raise InputError(_with_flag_names("\n".join(dict.fromkeys(lines)))) from None


def _with_flag_names(message: str) -> str:
    keys = "|".join(key for key in Workload.model_fields if "_" in key)
    pattern = rf"^\w+(?=: )|\b({keys}|slo)\b"
    return re.sub(
        pattern, lambda m: "--" + m[0].removesuffix("_s").replace("_", "-"), message, flags=re.M
    )


def _lengths(text: str) -> Any:
    if span := re.fullmatch(r"(\d+)-(\d+)", text):
        return {"min": span[1], "max": span[2]}
    if spread := re.fullmatch(r"(\w+):(\d+),(\d+)", text):
        most = min(int(spread[2]) + _SPREAD_CUT_OFF * int(spread[3]), MAX_TOKENS)
        return {"distribution": spread[1], "mean": spread[2], "sd": spread[3], "max": most}
    return text


def _pairs(text: str) -> dict[str, str]:
    return {
        key.strip(): value for key, _, value in (part.partition("=") for part in text.split(","))
    }


def _search(text: str) -> dict[str, str]:
    if not (match := re.fullmatch(r"(\w+):([\d.]+)-([\d.]+)(?:,(.+))?", text)):
        raise InputError(f'--search: "{text}" is not like concurrency:1-64 or rate:0.5-20.')
    return {"over": match[1], "min": match[2], "max": match[3]} | (
        _pairs(match[4]) if match[4] else {}
    )


def _body(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"--body: not JSON ({error}). Write it like '{{\"seed\": 1}}'.") from None
