"""What `enginebench run -n` shows."""

import shlex
from dataclasses import replace

from enginebench.analyse.wording import counted, duration
from enginebench.cli.common import print_json
from enginebench.plan.estimates import SearchCost, search_cost
from enginebench.plan.job import BOOK_KEEPING, Job
from enginebench.plan.jobs import Plan
from enginebench.printable import plain
from enginebench.redaction import Hider
from enginebench.report.table import Table
from enginebench.report.terminal import show_table
from enginebench.resolve.resolved import ResolvedVariant


def waiting(plan: Plan) -> list[Job]:
    """Return the jobs with work to do. Closing, listing and locking count as part of analysing."""
    jobs = plan.jobs()
    closing = (job for job in jobs if job.rule in ("block", "manifest", "lock"))
    upstream = next((job.reason for job in closing if job.reason), None)
    shown = [job for job in jobs if job.rule not in BOOK_KEEPING]
    for job in (job for job in shown if job.rule in ("analyse", "report")):
        job.reason = job.reason or upstream
        upstream = job.reason
    return [job for job in shown if job.reason]


def totals(plan: Plan, jobs: list[Job]) -> str:
    words = f"{len(jobs)} jobs, about {duration(sum(job.seconds for job in jobs))}"
    protocol = plan.study.protocol
    if protocol.runs == "auto" and plan.status.block_fault(plan.status.last_known_block):
        budget = f" or {protocol.budget_minutes:g} minutes" if protocol.budget_minutes else ""
        words += (
            f"; then more runs until the answer is sure, up to {protocol.max_runs} each{budget}"
        )
    return words


def _start(resolved: ResolvedVariant) -> tuple[dict[str, str], list[str]]:
    """Return a server's variables and command. A value that is not known yet is in braces."""
    places = replace(
        resolved.placeholder_paths, model=resolved.weights or resolved.placeholder_paths.model
    )
    if resolved.is_prepared:
        places = resolved.places(places.scratch, places.host, places.port)
    elif resolved.compile_receipt():
        places = replace(places, compiled=resolved.compiled_folder)
    launch = resolved.launch(places)
    hide = Hider()
    return hide(launch.env, "env"), hide(launch.command)


def _cost(cost: SearchCost) -> str:
    dropped = f", of which {cost.dropped:,} are refused or cannot fit" * bool(cost.dropped)
    return (
        f"{counted(cost.combinations, 'combination')}{dropped}; at most "
        f"{counted(cost.trials, 'trial')} and {counted(cost.compiles, 'further compile')}, "
        f"about {duration(cost.seconds)}"
    )


def show_plan(plan: Plan, jobs: list[Job], *, as_json: bool) -> None:
    starts = {name: _start(s) for name, s in plan.variants.items() if s.variant.kind != "running"}
    watched = {name: list(map(str, paths)) for name, paths in plan.execution.watched.items()}
    left_out = plan.execution.sweeps.left_out
    costs = {name: search_cost(plan.tunings[name]) for name in plan.resolved.unsearched}
    if as_json:
        keys = ("rule", "label", "reason", "seconds")
        print_json(
            {
                "jobs": [{key: getattr(job, key) for key in keys} for job in jobs],
                "commands": {
                    name: starts[name][1] if name in starts else [] for name in plan.variants
                },
                "watched": watched,
                "left_out": [one.model_dump() for one in left_out],
                "searches": {name: cost._asdict() for name, cost in costs.items()},
            }
        )
        return
    for name, (env, command) in starts.items():
        variables = [f"{key}={shlex.quote(value)}" for key, value in env.items()]
        print(plain(f"{name}:\n  {' '.join([*variables, shlex.join(command)])}"))
        if cost := costs.get(name):
            space = plan.tunings[name].space.values
            print(plain(f"  until its search has chosen {', '.join(space)}: {_cost(cost)}"))
        if watched[name]:
            print(plain(f"  watches {', '.join(watched[name])}"))
    for one in left_out:
        print(plain(f"{one.name} is left out. {one.reason}"))
    print()
    if jobs:
        rows = [[n, job.label, job.reason, job.seconds] for n, job in enumerate(jobs, 1)]
        show_table(Table("", ["#", "job", "why", "about"], rows, {"about": duration}))
        print(f"{totals(plan, jobs)}. Nothing was run.")
    else:
        print("Nothing to be done: the results are up to date.")
