"""Runs Snakemake as a child, showing the steps' progress in place of its own chatter."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from enginebench.locations import bundled
from enginebench.printable import plain
from enginebench.progress import ERROR, LINE, STATUS
from enginebench.redaction import Redactor
from enginebench.resolve.execution import Execution
from enginebench.runtimes.diagnosis import failure_with_log
from enginebench.runtimes.ownership import stop_signals
from enginebench.workflow.handover import FROM_THE_COMMAND, hand_over
from enginebench.workflow.passed_on import from_within

_STATUS_INTERVAL_IN_A_LOG_S = 20
_RESUME = "Finished work is kept; the same command goes on from here."


def run_study(execution: Execution, extra: list[str]) -> int:
    execution.folder.mkdir(parents=True, exist_ok=True)
    command = [] if execution.draws else ["summary.json"]
    command += ["--snakefile", str(bundled("Snakefile")), "--directory", str(execution.folder)]
    command += ["--workflow-profile", str(bundled("workflow", "profiles", "default"))]
    handed = hand_over(execution, FROM_THE_COMMAND)
    return run_snakemake(command, from_within(execution.folder, extra), env=os.environ | handed)


def run_snakemake(
    arguments: list[str],
    extra: list[str],
    stop_with: int = signal.SIGTERM,
    env: dict[str, str] | None = None,
) -> int:
    """With extra arguments, the user is talking to Snakemake, and sees all that it says."""
    received: list[int] = []
    # In a session of its own, so that every signal takes the one path below.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "enginebench.workflow.child", *arguments, *extra],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=None if extra else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )

    def stop(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, stop_with)
            if len(received) > 1:  # Snakemake can be slow to leave; its steps still clean up
                child.kill()

    before = {number: signal.signal(number, stop) for number in stop_signals()}
    with child:
        assert child.stderr
        chatter, is_explained = _relay(child.stderr, show_all=bool(extra))
    for number, handler in before.items():
        signal.signal(number, handler)
    if received:
        _print(f"Interrupted by {signal.Signals(received[0]).name}. {_RESUME}")
        return 128 + received[0]
    if child.returncode and not (is_explained or extra):
        _print(Redactor()(failure_with_log("Snakemake failed.", "\n".join(chatter))))
    if child.returncode and is_explained:
        _print(_RESUME)
    return int(bool(child.returncode))


def _print(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone, and the child must still be waited for
        print(plain(text), file=sys.stderr, flush=True)


def _relay(lines: Iterable[str], *, show_all: bool) -> tuple[list[str], bool]:
    """Returns the end of what Snakemake itself said, and whether a step explained a failure."""
    chatter: deque[str] = deque(maxlen=200)
    is_explained, shown = False, time.monotonic()
    console = Console(stderr=True)
    with console.status("", refresh_per_second=1) as status:
        for line in (line.rstrip("\n") for line in lines):
            if line.startswith(STATUS):
                text = plain(line.removeprefix(STATUS))
                status.update(Text(text, no_wrap=True))
                if (
                    not console.is_terminal
                    and time.monotonic() - shown > _STATUS_INTERVAL_IN_A_LOG_S
                ):
                    shown = time.monotonic()
                    _print(f"  {text}")
            elif line.startswith((LINE, ERROR)) or show_all:
                is_explained |= line.startswith(ERROR)
                status.update("")
                shown = time.monotonic()
                _print(line.removeprefix(LINE).removeprefix(ERROR))
            else:
                chatter.append(line)
    # A step that crashed says why before Snakemake reports on it at length.
    ends = [i for i, line in enumerate(chatter) if line.startswith("RuleException")]
    return list(chatter)[: ends[0] if ends else None], is_explained
