"""A model of a server with continuous batching, on a simulated clock.

A step takes max(a, b x its tokens) + c x the requests that are decoding. It reads a limited
number of prompt tokens, and decoding goes on beside them unless `prefill_stalls` is set.
"""

import heapq
from array import array
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from enginebench.client.request import Outcome, Request
from enginebench.client.window import Tally


@dataclass(frozen=True)
class Batching:
    slots: int
    a_ms: float
    b_ms: float
    c_ms: float
    step_tokens: int = 2048
    prefill_stalls: bool = False

    def serve(self, requests: Iterator[Request], users: int | None, tally: Tally) -> list[Outcome]:
        client = _Client(requests, users, tally)
        reading: deque[list] = deque()  # the prompt tokens that are left, the request, its start
        decoding: list[tuple[int, int, Request, float, float, int]] = []
        now_s, step_ends = 0.0, [0.0]
        while client.send_until(now_s) or reading or decoding:
            while client.waiting and len(reading) + len(decoding) < self.slots:
                request, start_s = client.waiting.popleft()
                reading.append([request.input_tokens, request, start_s])
            if not (reading or decoding):
                now_s = client.next_due_s
                continue
            budget, begun = self.step_tokens, []
            while reading and budget:
                taken = min(budget, reading[0][0])
                budget, reading[0][0] = budget - taken, reading[0][0] - taken
                if not reading[0][0]:
                    begun.append(reading.popleft())
            prompt_tokens = self.step_tokens - budget
            active = 0 if self.prefill_stalls and prompt_tokens else len(decoding)
            step_ms = max(self.a_ms, self.b_ms * (prompt_tokens + active)) + self.c_ms * active
            now_s += step_ms / 1000
            if active:
                step_ends.append(now_s)
            step = len(step_ends) - 1
            for _, request, start_s in begun:
                last = step + request.output_tokens - 1
                heapq.heappush(decoding, (last, request.number, request, start_s, now_s, step))
            while decoding and decoding[0][0] <= step:
                _, _, request, start_s, first_s, first = heapq.heappop(decoding)
                client.receive(request, start_s, [first_s, *step_ends[first + 1 :]])
        return client.outcomes


@dataclass(frozen=True)
class Slots:
    """A server that does not batch: each slot takes the same time, whatever the others do."""

    slots: int
    ttft_ms: float
    tpot_ms: float

    def serve(self, requests: Iterator[Request], users: int | None, tally: Tally) -> list[Outcome]:
        client = _Client(requests, users, tally)
        running: list[tuple[float, int, Request, float, list[float]]] = []
        now_s = 0.0
        while client.send_until(now_s) or running:
            while client.waiting and len(running) < self.slots:
                request, start_s = client.waiting.popleft()
                times_ms = (self.ttft_ms + n * self.tpot_ms for n in range(request.output_tokens))
                times = [now_s + ms / 1000 for ms in times_ms]
                heapq.heappush(running, (times[-1], request.number, request, start_s, times))
            now_s = min(client.next_due_s, running[0][0] if running else np.inf)
            if running and running[0][0] <= now_s:
                client.receive(*heapq.heappop(running)[2:])
        return client.outcomes


class _Client:
    """Sends as the real client does: a closed loop of users, or else each request when due."""

    def __init__(self, requests: Iterator[Request], users: int | None, tally: Tally) -> None:
        self.waiting: deque[tuple[Request, float]] = deque()
        self.outcomes: list[Outcome] = []
        self._requests, self._tally = requests, tally
        self._free = users or np.inf
        self._next: Request | None = next(requests)

    @property
    def next_due_s(self) -> float:
        return self._next.due_s if self._next and self._next.due_s is not None else np.inf

    def send_until(self, now_s: float) -> bool:
        """Send what is due, and return whether anything is waiting or still to be sent."""
        while self._next and self._free and (self._next.due_s or 0) <= now_s:
            start_s = now_s if self._next.due_s is None else self._next.due_s
            if self._tally.admits(self._next.number, start_s):
                self.waiting.append((self._next, start_s))
                self._next, self._free = next(self._requests), self._free - 1
            else:
                self._next = None
        return bool(self._next or self.waiting)

    def receive(self, request: Request, start_s: float, times: list[float]) -> None:
        tokens = request.output_tokens
        outcome = Outcome(request.number, 1, request.input_tokens, tokens, 0, start_s, times[-1])
        outcome.ttft_ms, outcome.e2e_ms = 1000 * (times[0] - start_s), 1000 * (times[-1] - start_s)
        outcome.tpot_ms = 1000 * (times[-1] - times[0]) / (tokens - 1) if tokens > 1 else None
        outcome.itl_ms = array("f", (1000 * np.diff(times)).astype("f").tobytes())
        outcome.send_delay_ms = None if request.due_s is None else 0
        outcome.output_tokens = tokens
        self.outcomes.append(outcome)
        self._free += 1
        self._tally.ended(request.number)
        self._tally.judge(outcome)
