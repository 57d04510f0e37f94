"""Reads the traces that hold only lengths and the ids of blocks: Mooncake, Bailian and Weka."""

from collections.abc import Iterator

from enginebench.workloads.sessions.entries import (
    Call,
    Note,
    Part,
    Row,
    name_of,
    objects_of,
    seconds_of,
    tokens_of,
)
from enginebench.workloads.traces import block_ids, blocks_of, is_bailian

_WEKA_BLOCK_TOKENS = 64
_FIRST_LOCAL_ID = 1 << 48


def _lengths(row: Row, input_key: str, output_key: str) -> tuple[int, int]:
    input_tokens, output_tokens = tokens_of(row, input_key), tokens_of(row, output_key)
    if input_tokens is None or output_tokens is None:
        raise ValueError(f"each request needs `{input_key}` and `{output_key}`.")
    return input_tokens, output_tokens


def mooncake(row: Row) -> Iterator[Part | Note]:
    """Read a row of Mooncake's trace, or of Bailian's, which adds each request's parent."""
    input_tokens, output_tokens = _lengths(row, "input_length", "output_length")
    if not (input_tokens and output_tokens):
        yield Note.FAILED
        return
    blocks, block_tokens = blocks_of(row, input_tokens, tokens_of(row, "block_size"))
    call = Call(
        output_tokens=output_tokens,
        input_tokens=input_tokens,
        blocks=blocks,
        block_tokens=block_tokens,
        start_s=seconds_of(row, "timestamp", 1 if is_bailian(row) else 1000),
        pause_s=seconds_of(row, "delay", 1000),
    )
    if is_bailian(row):
        if call.start_s is None:
            raise ValueError("the request has no `timestamp`. Add it, in seconds.")
        name, parent = name_of(row["chat_id"]), name_of(row["parent_chat_id"])
        yield Part([call], name=name, parent=parent, order=call.start_s)
        return
    if (session := name_of(row.get("session_id"))) is None:
        yield Note.UNLINKED
    yield Part([call], session)


class Weka:
    """Reads the traces of one log, and renumbers the block ids that are local to each trace."""

    def __init__(self) -> None:
        self._free_id = _FIRST_LOCAL_ID

    def __call__(self, trace: Row) -> Iterator[Part | Note]:
        block_tokens = tokens_of(trace, "block_size") or _WEKA_BLOCK_TOKENS
        found = list(_agent(trace, block_tokens, 0))
        calls = [call for part in found if isinstance(part, Part) for call in part.calls]
        ends = [end(call.blocks) for call in calls if call.blocks for end in (min, max)]
        shift = 0
        if ends and trace.get("hash_id_scope") != "global":
            shift = self._free_id - min(ends)
            self._free_id = max(ends) + shift + 1
        for part in found:
            if isinstance(part, Part):
                part.calls[:] = [
                    call._replace(blocks=tuple(map(shift.__add__, call.blocks)))
                    for call in part.calls
                ]
            yield part


def _agent(agent: Row, block_tokens: int, began_s: float) -> Iterator[Part | Note]:
    """Yield an agent's own requests as one conversation, and then those of its subagents."""
    requests = objects_of(agent.get("requests"), "requests")
    own = [request for request in requests if request.get("type") != "subagent"]
    # Some traces time a subagent's requests from the subagent's own start.
    is_relative = bool(own) and (seconds_of(own[0], "t") or 0) < began_s - 1e-6
    origin_s = began_s if is_relative else 0
    calls = []
    for request in own:
        input_tokens, output_tokens = _lengths(request, "in", "out")
        if not (input_tokens and output_tokens):
            yield Note.FAILED
            continue
        start_s = seconds_of(request, "t")
        call = Call(
            output_tokens=output_tokens,
            input_tokens=input_tokens,
            blocks=block_ids(request, input_tokens, block_tokens),
            block_tokens=block_tokens,
            start_s=None if start_s is None else origin_s + start_s,
            pause_s=seconds_of(request, "think_time"),
        )
        if call.start_s is not None and (took_s := seconds_of(request, "api_time")) is not None:
            call = call._replace(end_s=call.start_s + took_s)
        calls.append(call)
    if calls:
        yield Part(calls, label=name_of(agent.get("id"), agent.get("agent_id")))
    for request in requests:
        if request.get("type") == "subagent":
            yield Note.SUBAGENT
            yield from _agent(request, block_tokens, origin_s + (seconds_of(request, "t") or 0))
