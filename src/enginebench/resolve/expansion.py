"""Turns each `matrix` into variants, and each `tune` into a space and an untuned variant."""

import math
import re
import unicodedata
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from enginebench.analyse.objective import objective_cells
from enginebench.disk import digest
from enginebench.engines import engine_named
from enginebench.engines.base import APPLIED_BY_US
from enginebench.engines.custom import mentions
from enginebench.errors import suggest
from enginebench.resolve.rules import refusal
from enginebench.resolve.variants import OWN_KEYS, in_study, is_placeholder, resolved, with_choice
from enginebench.study.messages import problems_in
from enginebench.study.schema import MAX_VARIANTS, Comparison, Objective, Settings, Study, Variant
from enginebench.study.source import Keys, Problem
from enginebench.study.sweeps import (
    Choice,
    LeftOut,
    Member,
    Space,
    Sweeps,
    choice_text,
    combinations,
)

MAX_COMBINATIONS = 10_000
_LONGEST_NAME = 110
_NOT_TUNABLE = (*OWN_KEYS, "device", "gpus", "tensor_parallel")
"""These change the image, the checkpoint or the cards, and belong in a matrix."""
_OURS = ("host", "port")
Values = dict[str, list[Any]]


class Expansion:
    """`study` has a variant for each that is measured, with every default filled in."""

    def __init__(self, written: Study, folder: Path) -> None:
        self._written, self._folder = written, folder
        self._variants: dict[str, Variant] = {}
        self.sweeps = Sweeps()
        self.problems: list[Problem] = []
        members = {name: self._expand(name, one) for name, one in written.variants.items()}
        if len(self._variants) > MAX_VARIANTS:
            count = f"they come to {len(self._variants)}, and the limit is {MAX_VARIANTS}."
            self._problem((), f"{count} List fewer values, or use `tune`.")
        update: dict[str, Any] = {"variants": self._variants}
        update["comparisons"] = self._comparisons(members)
        if self.sweeps.spaces and not written.objective:
            update["objective"] = self._only_objective()
        self.study = written.model_copy(update=update)

    def _problem(self, keys: Keys, message: str) -> None:
        self.problems.append(Problem(("variants", *keys), message))

    def _resolved(self, variant: Variant) -> Variant:
        return resolved(variant, self._written, self._folder)

    def _expand(self, name: str, variant: Variant) -> list[str]:
        """Returns the names that it stands for."""
        base = in_study(variant, self._written)
        matrix = self._checked((name, "matrix"), variant.matrix, variant)
        listed = {} if variant.tune == "auto" else variant.tune
        tuned = self._checked((name, "tune"), listed, variant)
        for key in matrix.keys() & tuned.keys():
            self._problem((name, "tune", key), "it stands in the matrix too. Remove one.")
        if variant.tune and len(name) > _LONGEST_NAME:
            self._problem((name,), f"shorten a tuned variant's name to {_LONGEST_NAME} characters.")
        kept: dict[str, tuple[Choice, Variant]] = {}
        refused = []
        for choice in combinations(matrix):
            member = _member_name(name, choice, kept)
            one = with_choice(base, choice)
            first = with_choice(one, _without_default(one, tuned))
            reason = matrix and refusal(self._resolved(first), self._written)
            if reason:
                refused.append(LeftOut(name=member, reason=reason))
            else:
                kept[member] = choice, one
        if not kept:
            self._problem((name, "matrix"), f"no combination can run. {refused[0].reason}")
        self.sweeps.left_out.extend(refused)
        for member, (choice, one) in kept.items():
            if choice:
                self.sweeps.members[member] = Member(matrix=name, values=choice)
            fixed = {*variant.settings.given(), *matrix}
            values = self._automatic(name, one, fixed) if variant.tune == "auto" else tuned
            self._add(name, member, one, values)
        return list(kept)

    def _add(self, written: str, name: str, base: Variant, values: Values) -> None:
        start = _without_default(base, values)
        untuned, names = self._resolved(with_choice(base, start)), [name]
        if values:
            space = Space(base=base, values=values, untuned=f"{name} untuned", untuned_choice=start)
            self.sweeps.spaces[name] = space
            names.append(space.untuned)
            tried = (self._resolved(with_choice(base, one)) for one in combinations(values))
            reasons = (refusal(one, self._written) for one in tried)
            if (first := next(reasons)) and all(reasons):
                self._problem((written, "tune"), f"no combination can run. {first}")
        for own in names:
            if own in self._variants or (own != written and own in self._written.variants):
                self._problem((written,), f'it would make a second "{own}". Rename one of them.')
            self._variants[own] = untuned

    def _automatic(self, name: str, base: Variant, fixed: set[str]) -> Values:
        variant, study = self._resolved(base), self._written
        engine = engine_named(variant.engine or "")
        cells = objective_cells(study, study.objective or Objective())
        load = cells[0].concurrency if cells else None
        is_ours = engine and variant.kind == "built-in"
        settings = variant.settings.model_dump()
        offered = engine.tuning_space(settings, load) if engine and is_ours else {}
        values = {key: own for key, own in offered.items() if key not in fixed and len(own) > 1}
        if not values:
            fix = "List the values to try, such as {max_batch_size: [8, 32]}."
            self._problem((name, "tune"), f"`auto` finds nothing to vary here. {fix}")
        return values

    def _checked(self, keys: Keys, values: Values, variant: Variant) -> Values:
        """In their true types, each once. Empty if anything is wrong with them."""
        before, checked = len(self.problems), {}
        for key, listed in values.items():
            if message := _key_problem(key, variant, is_tuned=keys[-1] == "tune"):
                self._problem((*keys, key), message)
                continue
            typed = (self._typed((*keys, key), value) for value in listed)
            checked[key] = list({digest(value): value for value in typed}.values())
        most = MAX_COMBINATIONS if keys[-1] == "tune" else 4 * MAX_VARIANTS
        if (size := math.prod(map(len, checked.values()))) > most:
            limit = f"{most:,}" if keys[-1] == "tune" else f"{MAX_VARIANTS} variants"
            self._problem(keys, f"it has {size:,} combinations, and the limit is {limit}.")
        return checked if len(self.problems) == before else {}

    def _typed(self, keys: Keys, value: Any) -> Any:
        key = str(keys[-1])
        if is_placeholder(key):
            if not isinstance(value, str | int | float):
                self._problem(keys, "each value must be a word or a number.")
            return _as_number(value)
        model = Settings if key in Settings.model_fields else Variant
        try:
            return model.model_validate({key: value}).model_dump(mode="json")[key]
        except ValidationError as error:
            for problem in problems_in(error, model):
                self._problem(keys, problem.message)
            return None

    def _only_objective(self) -> Objective | None:
        if len(cells := self._written.cells) == 1:
            return Objective()
        example = {"workload": cells[-1].name, "concurrency": cells[-1].concurrency}
        words = ", ".join(f"{key}: {value}" for key, value in example.items() if value)
        name = self.sweeps.written_name(next(iter(self.sweeps.spaces)))
        self._problem((name, "tune"), f"say what to tune for, as in `objective: {{{words}}}`.")
        return None

    def _comparisons(self, members: dict[str, list[str]]) -> list[Comparison]:
        names = [name for own in members.values() for name in own]
        pairs = [pair for one in self._written.comparisons for pair in self._pairs(one, members)]
        pairs = pairs or [Comparison(baseline=names[0], candidate=name) for name in names[1:]]
        listed = {(pair.baseline, pair.candidate) for pair in pairs}
        return pairs + [
            Comparison.model_construct(baseline=space.untuned, candidate=name)
            for name, space in self.sweeps.spaces.items()
            if (space.untuned, name) not in listed
        ]

    def _pairs(self, pair: Comparison, members: dict[str, list[str]]) -> Iterator[Comparison]:
        """A matrix as the candidate is each of its variants; as the baseline, its first."""
        baseline = (members.get(pair.baseline) or [pair.baseline])[0]
        candidates = members.get(pair.candidate) or [pair.candidate]
        for candidate in candidates:
            if candidate != baseline or len(candidates) == 1:
                yield pair.model_copy(update={"baseline": baseline, "candidate": candidate})


def _member_name(name: str, choice: Choice, taken: Container[str]) -> str:
    """Where the values do not make a name of its own, a hash of them does."""
    if not choice:
        return name
    words = re.sub(r"([\s\x00-\x1f\x7f]|\.\.[/\\]?)+", " ", f"{name} {choice_text(choice)}")
    whole = unicodedata.normalize("NFC", words.strip())
    is_unfit = len(whole) > _LONGEST_NAME or whole in taken
    return f"{whole[: _LONGEST_NAME - 7]} {digest(choice)[:6]}" if is_unfit else whole


def _without_default(variant: Variant, values: Values) -> dict[str, Any]:
    """A placeholder must be filled in, even where nothing is tuned."""
    given = variant.settings.given()
    return {
        key: own[0]
        for key, own in values.items()
        if key not in given and mentions(variant, f"{{{key}}}")
    }


def _as_number(value: Any) -> Any:
    """The study's reader keeps `4` as text, since `1.10` and `007` must stay as they are."""
    is_plain = isinstance(value, str) and value.isdecimal() and str(int(value)) == value
    return int(value) if is_plain else value


def _key_problem(key: str, variant: Variant, *, is_tuned: bool) -> str | None:
    is_used = mentions(variant, f"{{{key}}}")
    if variant.url:
        return "a server with a url is already running, so nothing of it can be varied."
    if key in _OURS:
        return "enginebench chooses this. Remove it."
    if is_tuned and key in _NOT_TUNABLE:
        return "this changes the image, the checkpoint or the cards. Put it in `matrix`."
    if is_placeholder(key) and not is_used:
        hint = suggest(key, [*Settings.model_fields, *OWN_KEYS])
        return f'it is no setting, and no "{{{key}}}" stands in command, args or env. {hint}'
    if variant.command and key in Settings.model_fields and not (is_used or key in APPLIED_BY_US):
        return f'nothing tells the server this. Put "{{{key}}}" into its command.'
    return None
