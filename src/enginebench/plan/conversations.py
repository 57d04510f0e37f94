"""Checks a study's recorded conversations before anything is built, and says what they hold."""

from collections.abc import Iterator

from enginebench.analyse.wording import counted
from enginebench.errors import InputError
from enginebench.resolve.execution import Execution
from enginebench.resolve.overlong import Overlong, counter_for, overlong_conversations
from enginebench.study.source import Problem
from enginebench.workloads.recording import check_replay
from enginebench.workloads.sessions import read_sessions

_MOST_NAMED = 5
_LONGEST_ID = 60


def conversation_problems(execution: Execution) -> Iterator[Problem]:
    """Yield a problem for each log that cannot be replayed, or whose conversations do not fit."""
    for name, workload in execution.study.workloads.items():
        if not workload.sessions:
            continue
        keys = ("workloads", name, "sessions")
        try:
            total = len(read_sessions(workload.sessions))
            too_long = execution.skipped.get(name)
            if too_long is None:
                too_long = overlong_conversations(execution.study, execution.sweeps, workload)
            check_replay(workload)
        except InputError as error:
            yield Problem(keys, str(error))
            continue
        is_none_left = len(too_long) == total
        if too_long and (is_none_left or workload.too_long == "refuse"):
            fix = f"Raise context_length to {max(one.tokens for one in too_long):,}"
            if not is_none_left:
                fix += ", or add `too_long: skip` to leave such conversations out of every variant"
            yield Problem(keys, f"{_named(too_long, total)} {fix}.")


def what_was_read(execution: Execution) -> Iterator[str]:
    """Yield lines that describe each log, and name the conversations that are skipped."""
    study = execution.study
    logs = {name: one.sessions for name, one in study.workloads.items() if one.sessions}
    for name, path in logs.items():
        counter = counter_for(study.model, study.revision)
        read = read_sessions(path).describe(counter.count if counter.tokenizer else None)
        yield " ".join([f"{name}: {read.sentence}", *read.notes])
        if skipped := execution.skipped.get(name):
            yield f"{name}: {_named(skipped, read.conversations)} Every variant skips those."


def _named(too_long: list[Overlong], total: int) -> str:
    longest_first = sorted(too_long, key=lambda one: -one.tokens)
    names = [
        f'"{one.id[:_LONGEST_ID]}" ({one.place}) needs {"about " if one.is_estimate else ""}'
        f"{one.tokens:,} tokens with its answer"
        for one in longest_first[:_MOST_NAMED]
    ]
    if len(too_long) > _MOST_NAMED:
        names.append(f"and {len(too_long) - _MOST_NAMED:,} more")
    first = longest_first[0]
    return (
        f"{len(too_long):,} of {counted(total, 'conversation')} cannot fit the context_length of "
        f"{first.variant} ({first.context_length:,}): {'; '.join(names)}."
    )
