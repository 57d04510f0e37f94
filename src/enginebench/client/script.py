"""The later turns of a recorded conversation, written out before the clock starts."""

import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from enginebench.client.likeness import common_length
from enginebench.client.request import Outcome, Request

Prepared = tuple[Request, bytes]
"""A request, and the bytes to write for it."""

_END_OF_HEAD = b"\r\n\r\n"


@dataclass(frozen=True)
class StoredTurns:
    """Turns that wait in a file. Each is stored as what differs from the turn before it.

    Every turn repeats its history, so whole bodies would take room by the square of the turns.
    """

    first_payload: bytes
    descriptor: int
    offset: int
    sizes: list[int]

    @classmethod
    def write(
        cls, first_payload: bytes, turns: Iterable[Prepared], file: IO[bytes]
    ) -> "StoredTurns":
        offset, sizes = file.tell(), []
        before = first_payload.partition(_END_OF_HEAD)[2]
        for request, payload in turns:
            head, _, body = payload.partition(_END_OF_HEAD)
            kept = common_length(before, body)
            sizes.append(file.write(pickle.dumps((request, head, kept, body[kept:]))))
            before = body
        file.flush()
        return cls(first_payload, file.fileno(), offset, sizes)

    def __iter__(self) -> Iterator[Prepared]:
        offset = self.offset
        body = memoryview(self.first_payload.partition(_END_OF_HEAD)[2])
        for size in self.sizes:
            request, head, kept, rest = pickle.loads(os.pread(self.descriptor, size, offset))
            payload = b"".join((head, _END_OF_HEAD, body[:kept], rest))
            body = memoryview(payload)[len(head) + len(_END_OF_HEAD) :]
            offset += size
            yield request, payload


class Script:
    """Follows one recorded conversation, and puts its turns' overlaps on the server's scale."""

    def __init__(self, turns: Iterable[Prepared]) -> None:
        self._turns = iter(turns)
        self._input_tokens: dict[int, int | None] = {}

    def after(self, outcome: Outcome) -> Prepared | None:
        """Return the turn that follows this outcome's, or None at the conversation's end."""
        self._input_tokens[outcome.turn] = outcome.input_tokens
        if not (following := next(self._turns, None)):
            return None
        request, payload = following
        overlap = request.overlap
        if not (overlap and (earlier := self._input_tokens.get(overlap.turn))):
            return following
        opening = min(overlap.opening_tokens, earlier)
        least = max(request.least_input_tokens or 0, earlier if overlap.must_grow else 0)
        shared = opening + round(overlap.share * (earlier - opening))
        return request._replace(shared_tokens=shared, least_input_tokens=least), payload
