"""Turns a study as written into one with every default filled in, or reports all its errors."""

import copy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from enginebench.errors import InputError
from enginebench.redaction import Redactor, secrets_in
from enginebench.resolve.expansion import Expansion
from enginebench.resolve.rules import broken_rules
from enginebench.results.lock import hidden_places
from enginebench.study.messages import problems_in
from enginebench.study.paths import locate_model, user_path
from enginebench.study.prices import in_one_currency
from enginebench.study.schema import Study
from enginebench.study.source import Keys, Problem, Source


def load_study(source: Source) -> Study:
    return load_expanded(source).study


def load_expanded(source: Source) -> Expansion:
    data, currencies = in_one_currency({"name": source.path.stem, **source.data})
    hidden = "this value was hidden when the study was stored. Write the real value here."
    problems = [*source.problems, *(Problem(keys, hidden) for keys in hidden_places(source.data))]
    problems += currencies
    try:
        study: Study | None = Study.model_validate(data)
    except ValidationError as error:
        problems += problems_in(error, Study)
        study = _valid_remainder(data)
    if study is not None:
        folder, written = source.path.resolve().parent, list(source.data.get("variants", {}))
        expansion = Expansion(_located(study, folder), folder)
        broken = broken_rules(expansion.study, written, folder)
        found = [*expansion.problems, *(expansion.sweeps.as_written(p) for p in broken)]
        problems += [p for p in found if not _follows_from(p, problems, source)]
    if problems or study is None:
        raise InputError(Redactor(secrets_in(data))(str(source.error(problems))))
    return expansion


def _valid_remainder(data: dict[str, Any]) -> Study | None:
    """The study without its faulty parts, so that the rest can be checked in the same go."""
    data = copy.deepcopy(data)
    for _ in range(8):
        try:
            return Study.model_validate(data)
        except ValidationError as error:
            for problem in problems_in(error, Study):
                _remove(data, problem.keys)
        data = {"name": "study", "model": "unknown/unknown"} | data
        data["workloads"] = data.get("workloads") or {"w": {"input_tokens": 1, "output_tokens": 1}}
    return None


def _remove(data: Any, keys: Keys) -> None:
    key, *rest = keys
    if key not in data:
        if key == "settings":
            _remove(data, tuple(rest))
    elif rest and isinstance(data[key], dict):
        _remove(data[key], tuple(rest))
    else:
        del data[key]


def _follows_from(problem: Problem, earlier: list[Problem], source: Source) -> bool:
    """A rule that asks for a key is no news where that key is there, but faulty or misspelt."""
    if problem.keys[:1] == ("demand",):  # its workload may have lost a faulty slo or search
        return any(other.keys[:1] in (("workloads",), ("demand",)) for other in earlier)
    same_entry = [other for other in earlier if other.keys[:2] == problem.keys[:2]]
    is_written = problem.keys in source.lines or problem.keys[2:3] == ("settings",)
    return any(not is_written or other.keys == problem.keys for other in same_entry)


def _located(study: Study, folder: Path) -> Study:
    def located(section: Any, files: dict[str, str]) -> Any:
        return section.model_copy(update={k: str(user_path(p, folder)) for k, p in files.items()})

    quality = study.quality
    return study.model_copy(
        update={
            "model": locate_model(study.model, folder),
            "workloads": {name: located(w, w.files) for name, w in study.workloads.items()},
            "quality": located(quality, {"prompts": quality.prompts})
            if quality and quality.prompts
            else quality,
        }
    )
