"""Runs a step in a process of its own, which stops its server however the workflow ends."""

import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from enginebench.errors import EnginebenchError, explain_os_error
from enginebench.locks import machine_lock
from enginebench.plan.job import DERIVED, Job
from enginebench.progress import Progress
from enginebench.resolve.execution import Execution
from enginebench.runtimes.ownership import is_gone, stop_signals
from enginebench.workflow.forking import CONTEXT, warm_up


def run_apart(execution: Execution, job: Job, heading: str, log: Path, is_forced: bool) -> int:
    """Run the job's step in a new process, and return the exit status."""
    warm_up()
    process = CONTEXT.Process(target=_main, args=(execution, job, heading, log, is_forced))
    process.start()
    process.join()
    return process.exitcode or 0


def _main(execution: Execution, *arguments: Any) -> None:
    _stop_on_signals_and_with(execution.owner)
    sys.exit(run_here(execution, *arguments))


def run_here(
    execution: Execution, job: Job, heading: str, log: Path | None, is_forced: bool
) -> int:
    from enginebench.workflow.steps import Steps

    progress = Progress(log, execution.redactor())
    try:
        progress.line(heading)
        with machine_lock("step", progress.line):
            steps = Steps(execution, job, progress, is_forced=is_forced)
            steps.preflight()
            getattr(steps, job.rule)()
        if job.rule in DERIVED:
            steps.plan.status.note_derived(job)
    except KeyboardInterrupt:
        return 130
    except EnginebenchError as error:
        progress.error(str(error))
        return error.exit_status
    except OSError as error:
        progress.error(explain_os_error(error))
        return 1
    return 0


def _stop_on_signals_and_with(owner: str) -> None:
    """Turns every way of being told to stop into one KeyboardInterrupt, so clean-up runs once."""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        if not stopping.is_set():
            stopping.set()
            raise KeyboardInterrupt

    def watch() -> None:
        while not is_gone(owner):
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    for number in stop_signals():
        signal.signal(number, stop)
    threading.Thread(target=watch, daemon=True).start()
