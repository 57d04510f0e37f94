"""What a tuned variant's search consists of, and what it has picked if it has finished."""

import math
from dataclasses import dataclass
from functools import cached_property

from enginebench.analyse.halving import default_budget, usable_budget
from enginebench.analyse.objective import deciding_metrics, objective_cells
from enginebench.disk import digest
from enginebench.plan import identity
from enginebench.plan.execution import Execution
from enginebench.plan.rules import refusal
from enginebench.plan.setup import Setup
from enginebench.results.searches import TRIALS, Outcome, Searches
from enginebench.study.schema import Objective, Variant
from enginebench.study.sweeps import Choice, LeftOut, Space, Sweeps, choice_text, combinations

_ROUNDS_PER_TRIAL_ROUND = 3


@dataclass(frozen=True)
class Tuning:
    execution: Execution
    name: str

    @property
    def space(self) -> Space:
        return self.execution.sweeps.spaces[self.name]

    @cached_property
    def untuned(self) -> Setup:
        return Setup(self.execution, self.name, self.execution.study.variants[self.space.untuned])

    @property
    def metric(self) -> str:
        return next(iter(deciding_metrics(self.execution.study).values()))[0]

    @property
    def budget(self) -> int:
        """One allowance for all, of which a small space needs only a part."""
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
    def due_compiles(self) -> list[Setup]:
        """Return a setup for each compile that a trial may need and the cache lacks.

        The untuned variant's compile is left out, since it is a job of its own.
        """

        def by_compile(setup: Setup) -> dict[str, Setup]:
            parts = (part for part in setup.parts if part.compile_inputs)
            return {digest([part.variant.model, part.compile_inputs]): part for part in parts}

        wanted: dict[str, Setup] = {}
        for choice in self.sorted_out[0]:
            variant = self.execution.tuned(self.name, choice)
            wanted |= by_compile(Setup(self.execution, self.name, variant))
        shared = by_compile(self.untuned)
        return [s for key, s in wanted.items() if key not in shared and not s.compile_receipt()]

    def trial_of(self, choice: Choice) -> Execution:
        return self._trial(self.execution.tuned(self.name, choice))

    def _trial(self, variant: Variant) -> Execution:
        """A study of the objective's cell alone, in a folder whose runs never count as results."""
        execution, study = self.execution, self.execution.study
        (cell,), protocol = objective_cells(study, study.objective or Objective()), study.protocol
        load = {"concurrency": cell.concurrency, "rate": cell.rate}
        workload = cell.workload.model_copy(update={k: [v] for k, v in load.items() if v})
        shorter = math.ceil(protocol.rounds / _ROUNDS_PER_TRIAL_ROUND)
        short = {
            "runs": 1,
            "warmup_rounds": min(protocol.warmup_rounds, 1),
            "rounds": protocol.rounds if "_p99" in self.metric else shorter,
        }
        small = {
            "variants": {self.name: variant},
            "workloads": {cell.name: workload},
            "comparisons": [],
            "quality": None,
            "protocol": protocol.model_copy(update=short),
        }
        apart = {"folder": execution.folder / TRIALS, "is_trial": True, "since": ""}
        return execution.model_copy(
            update=apart | {"study": study.model_copy(update=small), "sweeps": Sweeps()}
        )

    @cached_property
    def aim(self) -> str:
        """What the trials send, and what they are judged by."""
        trial = self._trial(self.untuned.variant)
        (workload,) = trial.study.workloads.values()
        allowed_pct = trial.study.protocol.max_error_pct
        targets = workload.slo and workload.slo.model_dump()
        return digest([identity.cell_keys(trial), self.metric, targets, allowed_pct])

    @property
    def asked(self) -> dict[str, str]:
        """What shapes the search and is known before anything is built."""
        return {"aim": self.aim, "space": digest([self.space.values, self.budget])}

    @cached_property
    def base_key(self) -> str | None:
        parts = identity.identity(self.untuned)
        return digest([parts, self.aim]) if parts else None

    @property
    def key(self) -> str | None:
        return self.base_key and digest([self.base_key, self.asked])

    @cached_property
    def outcome(self) -> Outcome | None:
        found = Searches(self.execution.folder).found(self.key) if self.key else []
        return found[-1] if found else None


def with_picks(execution: Execution, tunings: dict[str, Tuning]) -> Execution:
    """A tuned variant has its untuned settings until its search has finished."""
    if not tunings:
        return execution
    picks = {
        name: execution.tuned(name, one.outcome.settings) if one.outcome else one.untuned.variant
        for name, one in tunings.items()
    }
    study = execution.study.model_copy(update={"variants": execution.study.variants | picks})
    return execution.model_copy(update={"study": study})
