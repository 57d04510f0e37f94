"""A study cut down to the least that shows whether each variant works."""

from enginebench.disk import now
from enginebench.resolve.execution import Execution
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.resolver import Resolver
from enginebench.study.workload import Workload

_REQUESTS = {"input_tokens": 96, "output_tokens": 8, "concurrency": 2}


def smoke_of(execution: Execution) -> Execution:
    """It has a folder of its own, so that its runs never count. The caches are the study's."""
    study, resolver = execution.study, Resolver(execution)
    untuned = {space.untuned for space in execution.sweeps.spaces.values()}
    names = [name for name in study.variants if name not in untuned]
    names.sort(key=lambda name: _compiling_s(resolver.resolve(name)))
    workloads = {
        workload.route: Workload.model_validate(
            _REQUESTS | workload.model_dump(include={"route", "body", "stop"})
        )
        for workload in study.workloads.values()
    }
    once = {"runs": 1, "warmup_rounds": 0, "rounds": 1, "budget_minutes": None}
    small = {
        "variants": {name: study.variants[name] for name in names},
        "workloads": workloads,
        "comparisons": [],
        "objective": None,
        "demand": None,
        "quality": None,
        "protocol": study.protocol.model_copy(update=once | {"cooldown_timeout_s": 0}),
    }
    apart = {"folder": execution.folder / "smoke", "is_smoke": True, "draws": False, "since": now()}
    sweeps = execution.sweeps.model_copy(update={"spaces": {}})
    whole = {"study": study.model_copy(update=small), "sweeps": sweeps}
    return execution.model_copy(update=apart | whole)


def _compiling_s(resolved: ResolvedVariant) -> float:
    is_due = resolved.compile_inputs and not resolved.compile_receipt()
    return resolved.engine.compile_guess_s if is_due else 0
