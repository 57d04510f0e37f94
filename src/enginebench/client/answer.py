"""An answer as it arrives: timed reads wait here until there is a moment to parse them."""

from array import array
from bisect import bisect_right
from itertools import accumulate, compress

from enginebench.client.events import Stream
from enginebench.client.framing import Response
from enginebench.client.template import Template

_LEAST_RUN_BYTES = 1024
_MOST_FRUITLESS_GUESSES = 4


class Answer:
    __slots__ = ("_fruitless", "_template", "arrivals", "reads", "response", "stream")

    def __init__(self) -> None:
        self.reads: list[bytes] = []
        self.arrivals = array("d")
        self.response, self.stream = Response(), Stream()
        self._template: Template | None = None
        self._fruitless = 0

    @property
    def has_plainly_ended(self) -> bool:
        """Known without parsing, so that the next request need not wait for it.

        These bytes end a chunked body. Inside one they would be a line "0", which no event has.
        """
        is_stream = self.response.chunked and self.response.status == 200
        return is_stream and b"".join(self.reads[-2:]).endswith(b"\n\r\n0\r\n\r\n")

    def parse(self) -> None:
        """Raises `FramingError`."""
        data, read_ends = b"".join(self.reads), list(accumulate(map(len, self.reads)))
        position = 0
        try:
            while position < len(data):
                may_run = (
                    len(data) - position > _LEAST_RUN_BYTES
                    and self._fruitless < _MOST_FRUITLESS_GUESSES
                )
                if may_run and (end := self._take_run(data, position, read_ends)):
                    position = end
                    continue
                read = bisect_right(read_ends, position)
                end = read_ends[read]
                if may_run:  # stop where a chunk seems to end, since a run may follow
                    found = data.find(b"\n\r\n", position, end)
                    end = end if found < 0 else found + 3
                self.stream.feed(self.response.feed(data[position:end]), self.arrivals[read])
                position = end
        finally:
            del self.reads[:], self.arrivals[:]

    def _take_run(self, data: bytes, start: int, read_ends: list[int]) -> int | None:
        """Where the run that starts here ends, if there is one."""
        if not (self.response.is_between_chunks and self.stream.awaits_event):
            return None
        template = self._template
        if not (template and template.fits(data, start)):
            self._fruitless += 1
            if not (template := Template.of_chunk(data, start)):
                return None
            self._template = template
        texts, ends = template.run(data, start)
        if texts is None:  # half a character: only the full parser takes such a stream
            self._fruitless = _MOST_FRUITLESS_GUESSES
        if not texts:
            return None
        if len(texts) > 1:
            self._fruitless = 0
        times = self._times(start, ends, read_ends, template.after_line)
        if not all(texts):
            times = array("d", compress(times, texts))
        self.stream.add(texts, times, is_reasoning=template.is_reasoning)
        self.stream.id = self.stream.id or template.id
        return ends[-1]

    def _times(self, start: int, ends: list[int], read_ends: list[int], slack: int) -> array:
        """For each chunk, when the read came that held all but its last `slack` bytes."""
        read = bisect_right(read_ends, start)
        if read_ends[read : read + len(ends)] == ends:  # a read for each chunk
            return self.arrivals[read : read + len(ends)]
        times = array("d")
        while len(times) < len(ends):
            count = bisect_right(ends, read_ends[read] + slack) - len(times)
            times += self.arrivals[read : read + 1] * count
            read += 1
        return times
