"""What a replay must know of a log of conversations before it sends the first one."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import orjson

from enginebench.client.request import Messages, Tools
from enginebench.errors import InputError
from enginebench.study.workload import MAX_DURATION_S, MAX_REQUESTS, Cell, Workload
from enginebench.workloads.openings import Opening, common_openings, least_sharers, sample_of
from enginebench.workloads.sessions import Log, Turn, read_sessions

LONGEST_PAUSE_S = 60.0
"""Recorded pauses reach hours, so a longer one is shortened to this."""
_MOST_BLOCK_OPENINGS = 32


@dataclass(frozen=True)
class Recording:
    """A log, with what a sample of its conversations shows."""

    log: Log
    positions: Sequence[int]
    """The places in the log of the conversations to replay."""
    openings: tuple[Opening, ...]
    block_openings: tuple[tuple[int, ...], ...]
    """In a log without text: the runs of blocks with which many conversations begin."""
    block_tokens: int
    """0 where the log has no blocks."""
    has_tools: bool
    turns: float
    """The mean for a conversation."""
    recorded_pauses_s: float
    """The mean of a conversation's sum, after long pauses are shortened."""
    longest_pause_s: float
    """As it was recorded."""

    @cached_property
    def _start_times(self) -> list[tuple[int, float | None]]:
        return [(position, self.log[position].turns[0].at_s) for position in self.positions]

    def starts(self, workload: Workload) -> tuple[tuple[int, float], ...]:
        """Return the position and the due time of each conversation of a round, earliest first."""
        times = []
        for position, at_s in self._start_times:
            if at_s is None:
                conversation = self.log[position]
                raise InputError(
                    f"{conversation.file}:{conversation.turns[0].line}: this conversation has no "
                    "recorded time. "
                    "Remove `arrival: recorded`, and give a concurrency or a rate."
                )
            times.append((at_s, position))
        times.sort()
        due = ((position, (at_s - times[0][0]) / workload.trace_speed) for at_s, position in times)
        end_s = workload.duration_s or float("inf")
        starts = tuple(one for one in itertools.islice(due, workload.requests) if one[1] < end_s)
        if len(starts) > MAX_REQUESTS or starts[-1][1] > MAX_DURATION_S:
            raise InputError(
                f"{workload.sessions}: a replay is limited to one day and {MAX_REQUESTS:,} "
                "conversations. Set requests or duration_s to replay its start, or trace_speed."
            )
        return starts

    def texts(self, positions: Iterable[int]) -> Iterator[str]:
        """Yield the messages and tools of these conversations, each once for its conversation."""
        for position in positions:
            turns = self.log[position].turns
            parts = (part for turn in turns for part in (*turn.messages, *(turn.tools or ())))
            yield from (text.decode() for text in set(map(orjson.dumps, parts)))


def recording_of(workload: Workload, skipped: frozenset[int] = frozenset()) -> Recording:
    """Return the workload's log without the skipped conversations."""
    return _survey(read_sessions(str(workload.sessions)), skipped)


@lru_cache(maxsize=8)
def _survey(log: Log, skipped: frozenset[int]) -> Recording:
    kept = [position for position in range(len(log)) if position not in skipped]
    positions = [kept[place] for place in sample_of(len(kept))]
    prompts: list[tuple[Messages, Tools | None]] = []
    first_blocks: list[tuple[int, ...]] = []
    waits_s: list[float] = []
    turns, block_tokens, has_tools = 0, 0, False
    for position in positions:
        first, *later = log[position].turns
        if first.messages:
            prompts.append((list(first.messages), tools_of(first)))
        elif first.blocks:
            # The last block stays the conversation's own, even where two prompts are equal.
            first_blocks.append(tuple(first.blocks[:-1]))
            block_tokens = first.block_tokens
        turns += 1 + len(later)
        waits_s += itertools.starmap(_recorded_wait_s, itertools.pairwise([first, *later]))
        has_tools = has_tools or any(turn.tools for turn in (first, *later))
    return Recording(
        log,
        kept,
        common_openings(prompts),
        _common_blocks(first_blocks),
        block_tokens,
        has_tools,
        turns / len(positions),
        sum(min(wait_s, LONGEST_PAUSE_S) for wait_s in waits_s) / len(positions),
        max(waits_s, default=0),
    )


def _common_blocks(prompts: list[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
    sharers = Counter(block for blocks in prompts for block in set(blocks))
    common = {block for block, count in sharers.items() if count >= least_sharers(len(prompts))}
    runs = Counter(tuple(itertools.takewhile(common.__contains__, blocks)) for blocks in prompts)
    del runs[()]
    return tuple(run for run, _ in runs.most_common(_MOST_BLOCK_OPENINGS))


def turns_and_pauses_s(cell: Cell) -> tuple[float, float]:
    """Return how many turns a conversation has, and for how long it pauses in all, on average."""
    workload = cell.workload
    recording = recording_of(workload, cell.skipped) if workload.sessions else None
    turns = recording.turns if recording else workload.turns
    if recording and workload.think_time_s is None:
        return turns, recording.recorded_pauses_s / workload.trace_speed
    return turns, (turns - 1) * (workload.think_time_s or 0)


def tools_of(turn: Turn) -> Tools | None:
    return list(turn.tools) if turn.tools else None


def _recorded_wait_s(last: Turn, turn: Turn) -> float:
    """Return the recorded pause, or in a log without end times, the time from start to start."""
    if turn.pause_s is not None or last.at_s is None or turn.at_s is None:
        return turn.pause_s or 0
    return max(turn.at_s - last.at_s, 0)


def waits_before(last: Turn, turn: Turn, workload: Workload) -> tuple[float, float]:
    """Return how long after the last turn's end, and after its start, this turn is due."""
    if workload.think_time_s is not None:
        return workload.think_time_s, 0
    wait_s = min(_recorded_wait_s(last, turn) / workload.trace_speed, LONGEST_PAUSE_S)
    return (0, wait_s) if turn.pause_s is None else (wait_s, 0)


def missing_length(workload: Workload, turn: Turn) -> InputError:
    return InputError(
        f"{workload.sessions}:{turn.line}: this turn has no recorded answer and no length. "
        "Set output_tokens (--output-tokens) for all turns."
    )


def check_replay(workload: Workload) -> Log:
    """Return the workload's log, or raise an InputError if the workload cannot replay it."""
    log = recording_of(workload).log
    if workload.has_recorded_times:
        recording_of(workload).starts(workload)
    for position in range(0 if workload.output_tokens else len(log)):
        for turn in log[position].turns:
            if turn.output_tokens is None and turn.answer is None:
                raise missing_length(workload, turn)
    return log
