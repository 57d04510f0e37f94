"""Puts what a cell's requests have in common into the server's cache, before the clock starts."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from enginebench.client.request import Outcome, Request
from enginebench.workloads.rounds import RoundRequests

WARMING = "warming"
"""The phase of these requests."""
_WIDEST_WAVE = 64

Send = Callable[[list[Request], int], list[Outcome]]
"""Sends the requests over so many connections."""


class Warmer:
    def __init__(self) -> None:
        self.has_failed = False
        self._warm: dict[str, tuple[int, tuple[int | None, ...]]] = {}
        self._numbers = itertools.count()

    def forget(self) -> None:
        """Note that the server's cache was emptied."""
        self._warm.clear()

    def warmed(self, requests: RoundRequests, connections: int, send: Send) -> RoundRequests:
        """Warm the cache unless that is done, and return the requests with what it showed."""
        width = min(connections, _WIDEST_WAVE)
        warm_width, counts = self._warm.get(requests.series, (0, ()))
        if width > warm_width and (each := requests.warming(next(self._numbers))):
            outcomes = self._sent(each, 1, send)
            counts = tuple(outcome.input_tokens for outcome in outcomes)
            if width > 1 and not any(outcome.error for outcome in outcomes):
                # llama.cpp and Ollama have a cache for each slot, so every slot must get a request.
                more = itertools.chain.from_iterable(map(requests.warming, self._numbers))
                self._sent(list(itertools.islice(more, width)), width, send)
            self._warm[requests.series] = width, counts
        return replace(requests, warming_tokens=counts)

    def _sent(self, requests: list[Request], connections: int, send: Send) -> list[Outcome]:
        numbered = [request._replace(number=n) for n, request in enumerate(requests)]
        outcomes = sorted(send(numbered, connections), key=lambda outcome: outcome.request)
        self.has_failed = self.has_failed or any(outcome.error for outcome in outcomes)
        return outcomes
