"""enginebench run"""

import argparse
import sys
from pathlib import Path

from enginebench.cli.common import print_json
from enginebench.cli.dry_run import show_plan, totals, waiting
from enginebench.disk import read_json
from enginebench.errors import InputError
from enginebench.locations import bundled
from enginebench.locks import machine_lock
from enginebench.plan.job import PREPARING, SERVING
from enginebench.plan.jobs import Plan
from enginebench.printable import plain
from enginebench.report.tables import exit_status
from enginebench.report.terminal import show_results
from enginebench.resolve.execution import Execution, begin, measuring_anew
from enginebench.resolve.smoke import smoke_of
from enginebench.study.source import read_source
from enginebench.workflow.launch import run_study
from enginebench.workflow.passed_on import is_a_question, split_config


def main(arguments: argparse.Namespace) -> int:
    paths = [shipped_if_absent(path) for path in arguments.studies or [Path("config/config.yaml")]]
    if arguments.json and len(paths) > 1:
        raise InputError("--json prints one object. Run the studies one at a time.")
    sources = [read_source(path) for path in paths]
    overrides, arguments.snakemake = split_config(arguments.snakemake)
    results = Path(overrides.pop("results", arguments.results))
    for source in sources:
        source.merge(overrides)
    executions = [begin(source, results) for source in sources]
    if len({execution.folder for execution in executions}) < len(executions):
        raise InputError("Two of these studies have the same `name`. Give each its own.")
    if arguments.cluster:
        from enginebench.cli.cluster import submit

        return submit(executions, overrides, arguments)
    return max(run_execution(execution, arguments) for execution in executions)


def shipped_if_absent(path: Path) -> Path:
    """`config/NAME.yaml` names a shipped study outside the checkout too."""
    shipped = bundled("config", path.name)
    is_shipped = not path.exists() and path.parent == Path("config") and shipped.exists()
    return shipped if is_shipped else path


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run_execution(execution: Execution, arguments: argparse.Namespace) -> int:
    """Run one study as the flags of `run` say, print its results, and return the exit status."""
    if execution.runtime_note:
        _say(execution.runtime_note)
    execution = execution.model_copy(
        update={"is_from_command": True, "draws": not arguments.no_report}
    )
    if arguments.smoke:
        execution = smoke_of(execution)
    elif arguments.remeasure:
        execution = measuring_anew(execution)
    plan, extra = Plan(execution), arguments.snakemake
    pending = waiting(plan)
    has_work = any(job.rule in (*PREPARING, *SERVING) for job in pending)
    if has_work:
        from enginebench.plan import preflight

        preflight.check_study(plan)
    if has_work or arguments.dry_run:
        from enginebench.plan.conversations import what_was_read

        for line in what_was_read(execution):
            _say(plain(line))
    if arguments.dry_run:
        show_plan(plan, pending, as_json=arguments.json)
        return run_study(execution, ["-n", *extra]) if extra else 0
    if is_a_question(extra):
        return run_study(execution, extra)
    if has_work:
        preflight.check_machine(plan, _say)
        pending = waiting(Plan(execution))  # a model's small files may show that less is needed
    if pending or extra:
        with machine_lock("study", _say):
            _say(f"{execution.study.name}: {totals(plan, pending)}")
            if status := run_study(execution, extra):
                return status
    else:
        _say("Nothing to build or measure: the results are up to date.")
    return _show(execution, as_json=arguments.json, may_be_partial=bool(extra))


def _show(execution: Execution, *, as_json: bool, may_be_partial: bool) -> int:
    if execution.is_smoke:
        from enginebench.cli.smoke import show_smoke

        return show_smoke(execution, as_json=as_json)
    # If Snakemake was asked for an early step alone, the summary is that of another study.
    is_current = not (may_be_partial and Plan(execution).derived_job("analyse").reason)
    if not as_json:
        return show_results(execution.folder) if is_current else 0
    summary = (is_current and read_json(execution.folder / "summary.json")) or {"checks": []}
    print_json(summary)
    return exit_status(summary)
