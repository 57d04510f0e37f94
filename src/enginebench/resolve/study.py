"""A whole study, resolved: its variants, their keys, and the spec of any of its runs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from enginebench.disk import digest
from enginebench.resolve import identity
from enginebench.resolve.execution import Execution
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.spec import Questions, RunSpec, stored_variant
from enginebench.results.spec import StoredVariant
from enginebench.study.workload import Cell
from enginebench.workloads.questions import questions


@dataclass(frozen=True)
class ResolvedStudy:
    execution: Execution
    """Its study has the picks of the searches that have finished."""
    variants: dict[str, ResolvedVariant]
    unsearched: Collection[str] = ()
    """The tuned variants that have no pick yet, and so no identity."""

    @cached_property
    def identities(self) -> dict[str, dict[str, Any] | None]:
        return {
            name: None if name in self.unsearched else identity.identity(resolved)
            for name, resolved in self.variants.items()
        }

    @cached_property
    def digests(self) -> dict[str, str]:
        """Each identity's hash. A variant that cannot be prepared stores its failure under one."""
        return {
            name: digest(parts)
            if parts
            else f"unprepared-{digest(identity.configuration(self.variants[name]))}"
            for name, parts in self.identities.items()
        }

    @cached_property
    def keys(self) -> dict[str, str]:
        """The folder of each variant's runs. No two variants share one."""
        return identity.numbered(identity.by_account(self.digests, self.variants))

    @cached_property
    def cell_keys(self) -> list[str]:
        return identity.cell_keys(self.execution)

    @cached_property
    def questions_key(self) -> str:
        return identity.questions_key(self.execution)

    def cells_by_key(self, keys: list[str]) -> dict[str, Cell]:
        by_key = dict(zip(self.cell_keys, self.execution.study.cells, strict=True))
        return {key: by_key[key] for key in keys}

    def stored(self, name: str) -> StoredVariant:
        return stored_variant(self.variants[name], self.keys[name])

    def run_spec(self, name: str, run: int, cell_keys: list[str]) -> RunSpec:
        cells = self.cells_by_key(cell_keys)
        return RunSpec.of(self.execution, self.variants[name], self.keys[name], run, cells)

    def answer_spec(self, name: str, run: int) -> RunSpec:
        """Return the spec of an untimed start, which need not wait for the GPU to cool."""
        study = self.execution.study
        assert study.quality
        return replace(
            self.run_spec(name, run, []),
            purpose="answers",
            protocol=study.protocol.model_copy(update={"cooldown_timeout_s": 0}),
            questions=Questions(self.questions_key, study.quality, questions(study)),
        )
