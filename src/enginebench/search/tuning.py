"""What a tuned variant's search consists of, and what it has picked if it has finished."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from enginebench.analyse.objective import deciding_metrics, objective_cells
from enginebench.disk import digest, read_json
from enginebench.engines import engine_of
from enginebench.resolve import identity
from enginebench.resolve.execution import Execution
from enginebench.resolve.names import slug
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.resolver import Resolver
from enginebench.resolve.rules import refusal
from enginebench.resolve.watched import watched_files
from enginebench.results.searches import TRIALS, Searches, SearchResult, read_outcome
from enginebench.search.halving import default_budget, usable_budget
from enginebench.search.trials import Trials, key_of
from enginebench.study.schema import Objective
from enginebench.study.sweeps import Choice, LeftOut, Space, choice_text, combinations

_ROUNDS_PER_TRIAL_ROUND = 3


@dataclass(frozen=True)
class Tuning:
    execution: Execution
    name: str
    resolver: Resolver

    @property
    def space(self) -> Space:
        return self.execution.sweeps.spaces[self.name]

    @cached_property
    def untuned(self) -> ResolvedVariant:
        """The variant with its untuned settings. It watches the files of every setting."""
        return self.resolver.resolve(self.name, self.execution.study.variants[self.space.untuned])

    def resolve(self, choice: Choice, resolver: Resolver | None = None) -> ResolvedVariant:
        """Resolve one combination, which watches only the files that it names itself.

        A search over file names therefore keeps its trials when another file is added.
        """
        execution, variant = self.execution, self.execution.tuned(self.name, choice)
        resolved = (resolver or self.resolver).resolve(self.name, variant)
        if execution.watched[self.name] == execution.watched[self.space.untuned]:
            return resolved
        own = watched_files(variant, resolved.study_folder)
        return replace(
            resolved, watched={p: resolved.watched[p] for p in own if p in resolved.watched}
        )

    @property
    def metric(self) -> str:
        return next(iter(deciding_metrics(self.execution.study).values()))[0]

    @property
    def budget(self) -> int:
        """All tuned variants get the same budget, of which a small space needs only a part."""
        largest = max(space.size for space in self.execution.sweeps.spaces.values())
        allowed = self.execution.study.protocol.tune_trials or default_budget(largest)
        return usable_budget(allowed, self.space.size)

    @cached_property
    def sorted_out(self) -> tuple[list[Choice], list[LeftOut]]:
        """The combinations that may be started, and those that are refused or cannot fit."""
        kept, dropped = [], []
        for choice in combinations(self.space.values):
            if reason := refusal(self.execution.tuned(self.name, choice), self.execution.study):
                dropped.append(LeftOut(name=choice_text(choice), reason=reason))
            else:
                kept.append(choice)
        return kept, dropped

    @property
    def most_trials(self) -> int:
        """The budget, for the combinations that may be started."""
        return usable_budget(self.budget, len(self.sorted_out[0]))

    @cached_property
    def due_compiles(self) -> list[ResolvedVariant]:
        """Return a variant for each compile that a trial may need and the cache lacks.

        The untuned variant's compile is left out, since it is a job of its own.
        """

        def by_compile(resolved: ResolvedVariant) -> dict[str, ResolvedVariant]:
            parts = (part for part in resolved.parts if part.compile_inputs)
            return {digest([part.variant.model, part.compile_inputs]): part for part in parts}

        tried = (self.execution.tuned(self.name, choice) for choice in self.sorted_out[0])
        distinct = {
            digest([engine_of(v).compile_inputs(v), v.settings.speculation]): v for v in tried
        }
        wanted: dict[str, ResolvedVariant] = {}
        for variant in distinct.values():
            wanted |= by_compile(self.resolver.resolve(self.name, variant))
        shared = by_compile(self.untuned)
        return [
            one for key, one in wanted.items() if key not in shared and not one.compile_receipt()
        ]

    @cached_property
    def trials(self) -> Trials:
        """The trials measure only the objective's cell, and in fewer rounds than a run."""
        study = self.execution.study
        (cell,), protocol = objective_cells(study, study.objective or Objective()), study.protocol
        shorter = math.ceil(protocol.rounds / _ROUNDS_PER_TRIAL_ROUND)
        short = {
            "runs": 1,
            "warmup_rounds": min(protocol.warmup_rounds, 1),
            "rounds": protocol.rounds if "_p9" in self.metric else shorter,
        }
        folder = self.execution.folder / TRIALS
        return Trials(self.execution, folder, cell, protocol.model_copy(update=short))

    @cached_property
    def _aims(self) -> list[str]:
        """A hash of what the trials send and are judged by, and then its older spellings.

        Under plain Snakemake, an older enginebench hashed a default such as 0.0 as 0.
        """

        def spellings(number: float) -> list[float]:
            return [number, int(number)] if number == int(number) else [number]

        slo, sent = self.trials.cell.workload.slo, [self.trials.cell_key]
        targets: list[Any] = [None]
        if slo:
            targets = [
                slo.model_dump() | {"attainment_pct": n} for n in spellings(slo.attainment_pct)
            ]
        allowed = spellings(self.trials.protocol.max_error_pct)
        return [digest([sent, self.metric, *limits]) for limits in product(targets, allowed)]

    @cached_property
    def base_key(self) -> str:
        """The same for searches that differ only in their space or budget."""
        return digest([identity.identity(self.resolver.resolve(self.space.untuned)), self._aims[0]])

    @cached_property
    def keys(self) -> list[str]:
        """The search's key, and then its older spellings. Empty until its image is built."""
        if not (parts := identity.identity(self.untuned)):
            return []
        space = digest([self.space.values, self.budget])
        return [digest([digest([parts, aim]), {"aim": aim, "space": space}]) for aim in self._aims]

    @property
    def forced_note(self) -> Path:
        """This file exists from the start of a forced search until the search has finished."""
        return self.execution.work / "forced-searches" / f"{slug(self.name)}.json"

    @property
    def forced_since(self) -> str:
        return str((read_json(self.forced_note) or {}).get("since", ""))

    @cached_property
    def stored_file(self) -> Path | None:
        """The newest outcome of this search, whole or not."""
        return None if self.forced_since else Searches(self.execution.folder).newest(self.keys)

    @cached_property
    def _stored(self) -> tuple[SearchResult, ResolvedVariant] | None:
        """The stored outcome and its pick, unless the file was altered."""
        outcome = read_outcome(self.stored_file) if self.stored_file else None
        values = self.space.values
        if not outcome or outcome.settings.keys() != values.keys():
            return None
        if any(value not in values[key] for key, value in outcome.settings.items()):
            return None
        pick = self.resolve(outcome.settings)
        # An older enginebench had the pick watch the files of every setting, and its runs count.
        for resolved in (pick, replace(pick, watched=self.untuned.watched)):
            if key_of(resolved) in (None, outcome.pick_key):
                return outcome, resolved
        return None

    @property
    def outcome(self) -> SearchResult | None:
        return self._stored[0] if self._stored else None

    @property
    def pick(self) -> ResolvedVariant:
        """A tuned variant has its untuned settings until its search has finished."""
        return self._stored[1] if self._stored else self.untuned
