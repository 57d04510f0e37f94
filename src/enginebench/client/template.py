"""Reads runs of chunks that differ only in their text, without parsing each one.

Engines write nearly every event of an answer from one template, each in an HTTP chunk of its own.
A pattern picks out the texts, and they count only as far as writing them back into the template
gives the very bytes that arrived. Whatever does not fit is left to the full parser.
"""

import re
from bisect import bisect_left
from itertools import accumulate

import orjson

from enginebench.client.events import Stream

_STRING = rb'([^"\\]*(?:\\.[^"\\]*)*)'
_CHUNK = re.compile(rb"[0-9a-f]{1,4}\r\n(data:[^\n]*\n\r?\n)\r\n")
_TEXT = re.compile(rb'"(?:text|content|reasoning_content|reasoning)": ?"(?!")' + _STRING)
_PROBE = "a text that no template holds"
_BYTES_AT_ONCE = 65_536


def _pattern(before: int, after: int) -> re.Pattern[bytes]:
    """Holds lengths alone, so that `re` has it cached: compiling costs more than a short answer."""
    return re.compile(rb"\n.{%d}%b.{%d}" % (before, _STRING, after), re.DOTALL)


class _Joints(dict[int, bytes]):
    """By the length of a text: all that stands between the text before it and this one."""

    __slots__ = ("_after", "_before", "chunk_bytes")

    def __init__(self, before: bytes, after: bytes) -> None:
        self._before, self._after = before, after
        self.chunk_bytes: dict[int, int] = {}

    def __missing__(self, length: int) -> bytes:
        size = len(self._before) + length + len(self._after)
        joint = self[length] = b"%b\r\n%x\r\n%b" % (self._after, size, self._before)
        self.chunk_bytes[length] = len(joint) + length
        return joint


class Template:
    __slots__ = ("_joints", "_pattern", "_tail", "after_line", "id", "is_reasoning")

    def __init__(self, before: bytes, after: bytes, trial: Stream) -> None:
        """`trial` has read one event of this template, and nothing else."""
        self.id = trial.id
        self.is_reasoning = not trial.text_without_reasoning()
        self._joints, self._tail = _Joints(before, after), after + b"\r\n"
        self._pattern = _pattern(len(before), len(self._tail))
        self.after_line = len(self._tail) - len(self._tail.splitlines()[0]) - 1
        """The bytes of a chunk that follow its event's line, and do not count for its time."""

    @classmethod
    def of_chunk(cls, data: bytes, start: int) -> "Template | None":
        """If its events, as the full parser reads them, carry their text and nothing else."""
        chunk = _CHUNK.match(data, start)
        if not chunk or not (text := _TEXT.search(event := chunk[1])):
            return None
        before, after = event[: text.start(1)], event[text.end(1) :]
        if _PROBE.encode() in event or not after.startswith(b'"'):
            return None
        trial = Stream()
        trial.feed(before + _PROBE.encode() + after, 0)
        says_more = trial.usage or trial.finish_reason or trial.error
        return cls(before, after, trial) if trial.texts == [_PROBE] and not says_more else None

    def fits(self, data: bytes, start: int) -> bool:
        """Whether a run may start here."""
        text_start = data.find(b"\n", start) + 1
        if not (found := self._pattern.match(data, text_start - 1)):
            return False
        joint = self._joints[len(found[1])]
        return data.startswith(joint[len(self._tail) :] + found[1] + self._tail, start)

    def run(self, data: bytes, start: int) -> tuple[list[str] | None, list[int]]:
        """The texts of the chunks that fit from `start` on, and where each chunk ends.

        The texts are None where one of them is not a JSON string.
        """
        slots = self._pattern.findall(data, start, start + _BYTES_AT_ONCE)
        lengths = list(map(len, slots))
        parts = [self._tail] * (2 * len(slots) + 1)
        parts[0:-1:2] = map(self._joints.__getitem__, lengths)
        parts[1::2] = slots
        rebuilt = memoryview(b"".join(parts))[len(self._tail) :]
        ends = list(accumulate(map(self._joints.chunk_bytes.__getitem__, lengths), initial=start))
        del ends[0]
        if not data.startswith(rebuilt, start):
            count = bisect_left(
                ends, True, key=lambda end: not data.startswith(rebuilt[: end - start], start)
            )
            del slots[count:], ends[count:]
        try:
            return orjson.loads(b'["%b"]' % b'","'.join(slots)) if slots else [], ends
        except orjson.JSONDecodeError:
            return None, ends
