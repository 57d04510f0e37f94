"""Names the variant of a result file by its path.

A name that the user chose says which set-up was measured. A name that the tool chose holds the
date and the load, which differ between the runs of one set-up, so there the folder says more.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_NUMBER = r"\d+(?:\.\d+)?"
CONCURRENCY = r"(?:c|conc|(?:max[-_])?concurrency)[-_=]?(\d+)"
RATE = rf"(?:(?:request[-_])?rate|qps)[-_=]?({_NUMBER})|({_NUMBER})qps"
WORD = r"(?:^|[-_ ])(?:{})(?=$|[-_ ])"
_RUN = r"(?:run|rep|trial|r|search_iter)[-_=]?\d+|\(\d+\)"
_OTHER_LOAD = r"infqps|request[-_]rate=inf|num[-_]prompts=\d+"
_RUN_OR_LOAD = re.compile(
    WORD.format(rf"{_RUN}|{CONCURRENCY}|{RATE}|{_OTHER_LOAD}|\d+$") + r"|(?<=^[a-z])\d+$",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"(benchmarks?|results?|profile_export\w*|profile_runs|artifacts|summary)?"
)
_QPS = rf"(?:{_NUMBER}|inf)qps"
_DEFAULT_NAMES = (
    # vLLM: openai-2.0qps-concurrency8-Qwen3-8B-20260105-101500
    rf"(.+?)(?:-ramp-up-\w+-{_QPS})?-{_QPS}(?:-concurrency\d+)?(-.+)-\d{{8}}-\d{{6}}",
    # SGLang: sglang_0105_200_1024_128 or sglang_0105_200_sharegpt, with the month and the day
    r"((?:sglang|vllm|lmdeploy|trt|gserver|truss)[a-z-]*)_[01]\d[0-3]\d_\d+_"
    r"(?:\d+_\d+(_\d+imgs_\w+)?|[a-z][\w-]*)",
    # AIPerf's folder: Qwen_Qwen3-8B-openai-chat-concurrency8-request_rate2.0
    r"(.+-(?:openai|nim|huggingface|cohere|anthropic)-[a-z_]+(?:-user_centric-users\d+)?)"
    rf"(?:-concurrency\d+|-(?:request_rate|qps){_NUMBER}|-fixed_schedule)+",
)
"""The groups of each pattern are the parts that stay the same from one run to the next."""


class _Name(NamedTuple):
    chosen: str
    """The nearest part of the path that the user named."""
    default: str
    """What a tool's default name below that part says, if there is one."""


def variant_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Return each file's variant, in the fewest words that keep different set-ups apart."""
    names = {path: _name((path.stem, *_folders(path))) for path in paths}
    defaults: dict[str, set[str]] = {}
    for chosen, default in names.values():
        if default:
            defaults.setdefault(chosen, set()).add(default)

    def shortest(name: _Name) -> str:
        if not name.default:
            return name.chosen
        if len(defaults) == 1:
            return name.default
        return name.chosen if len(defaults[name.chosen]) == 1 else " ".join(name).strip()

    return {path: shortest(name) or path.stem for path, name in names.items()}


def folder_name(path: Path) -> str:
    """Return the name of the nearest folder above a file that the user named."""
    return _name(_folders(path)).chosen or path.stem


def _folders(path: Path) -> list[str]:
    return list(reversed(path.resolve().parent.parts[1:]))


def _name(parts: Iterable[str]) -> _Name:
    default = ""
    for part in parts:
        if found := next(filter(None, (re.fullmatch(one, part) for one in _DEFAULT_NAMES)), None):
            default = default or "".join(found.groups(""))
        elif not _SAYS_NOTHING.fullmatch(chosen := _RUN_OR_LOAD.sub("", part).strip("-_ ")):
            return _Name(chosen, default)
    return _Name("", default)
