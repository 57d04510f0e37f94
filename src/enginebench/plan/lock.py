"""Writes study.lock.json, which gathers what the study resolved."""

from pathlib import Path

from enginebench.disk import write_json
from enginebench.plan.jobs import Plan


def write_lock(plan: Plan, path: Path) -> None:
    variants = {name: plan.resolved.stored(name).model_dump(mode="json") for name in plan.variants}
    write_json(path, {"variants": variants})
