"""Runs one round of load in this process."""

import gc
import heapq
import itertools
import pickle
import tempfile
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import IO

from enginebench.client.connection import Address
from enginebench.client.conversation import next_turn
from enginebench.client.encoder import Encoder
from enginebench.client.endpoint import tls_context
from enginebench.client.exchange import Exchange
from enginebench.client.failures import Kind
from enginebench.client.outcomes import Outcomes
from enginebench.client.pool import Pool
from enginebench.client.request import Outcome, Request
from enginebench.client.script import Prepared, Script, StoredTurns
from enginebench.client.tokens import CountTokens
from enginebench.client.window import Tally, Window

_MAX_PREPARED_BYTES = 1 << 30
_PARSE_SLICE_S = 0.0002
_LONGEST_WAIT_S = 2.0
_POLL_RESOLUTION_S = 0.0012
_SEND_SLICE_S = 0.001
"""A burst is sent in slices of this length, so that the first answers are not kept waiting."""
_SERVER_IS_STUCK = (Kind.TIMED_OUT, Kind.ENDLESS, Kind.UNREACHABLE)

_Entry = tuple[Request, bytes, Iterable[Prepared] | None]
"""A request, its bytes, and the later turns where it begins a recorded conversation."""


@dataclass(frozen=True)
class Load:
    connections: int
    """Opened before the clock starts. In a closed loop, also the requests in flight."""
    prepared: int
    """How many request bodies to write out before the clock starts."""
    duration_s: float | None = None
    timeout_s: float = 300
    keep_text: bool = False
    may_be_empty: bool = False
    """An answer that the model ends before any text has not failed."""
    window: Window | None = None
    """Where the load is unbroken: the part that counts, after which the load stops."""
    think_time_s: float = 0
    """The pause before each later turn of a generated conversation."""


@dataclass
class Round:
    started: float = 0
    """Unix time."""
    outcomes: Outcomes = field(default_factory=Outcomes)
    texts: list[str] = field(default_factory=list)
    cpu_s: float = 0
    cpu_share: float = 0
    """Of one core, in the busiest process."""
    lags_ms: array = field(default_factory=lambda: array("f"))
    """For each tenth of a second, the longest that bytes waited to be read."""
    counted: set[int] = field(default_factory=set)
    """The numbers of the requests within the load's window."""


class Driver:
    def __init__(
        self,
        address: Address,
        encode: Encoder,
        load: Load,
        count: CountTokens | None,
        tally: Tally | None = None,
    ) -> None:
        self._encode, self._load, self._count = encode, load, count
        self._ended: deque[Exchange] = deque()
        self._unreported: deque[Exchange] = deque()
        context = tls_context() if address.tls_name else None
        self._pool = Pool(address, context, self._ended.append)
        self._tally = tally or (Tally(load.window) if load.window else None)
        self._round = Round(counted=self._tally.counted if self._tally else set())
        self._in_flight = 0
        self._pausing: list[tuple[float, int, Request, bytes]] = []
        """A heap of the later turns that are not sent yet, by when they are due."""
        self._scripts: dict[int, Script] = {}
        self._origin = 0.0

    def run(self, requests: Iterable[Request], start: Callable[[], float] = perf_counter) -> Round:
        """`start` is called when all is prepared, and returns the round's time zero."""
        collecting = gc.isenabled()
        with tempfile.TemporaryFile() as spool, tempfile.TemporaryFile() as turns_spool:
            try:
                self._queue = self._prepare(iter(requests), spool, turns_spool)
                self._next = next(self._queue, None)
                self._pool.open_ahead(self._load.connections, min(self._load.timeout_s, 10))
                gc.disable()
                self._origin = start()
                self._round.started = time.time() - (perf_counter() - self._origin)
                cpu = time.process_time()
                self._loop()
                self._round.cpu_s = time.process_time() - cpu
                self._round.cpu_share = self._round.cpu_s / (perf_counter() - self._origin)
            finally:
                self._pool.close()
                if collecting:
                    gc.enable()
        return self._round

    def _prepare(
        self, requests: Iterator[Request], spool: IO[bytes], turns_spool: IO[bytes]
    ) -> Iterator[_Entry]:
        """Bodies wait in a file, so that a long round needs no more memory than a short one."""
        entries = map(self._entry, requests)
        count = 0
        for request, payload, later in itertools.islice(entries, self._load.prepared):
            stored = None if later is None else StoredTurns.write(payload, later, turns_spool)
            pickle.dump((request, payload, stored), spool)
            count += 1
            if spool.tell() + turns_spool.tell() > _MAX_PREPARED_BYTES:
                break
        spool.seek(0)
        return itertools.chain((pickle.load(spool) for _ in range(count)), entries)

    def _entry(self, request: Request) -> _Entry:
        later = request.recorded_turns
        return *self._encoded(request), None if later is None else map(self._encoded, later)

    def _encoded(self, request: Request) -> Prepared:
        payload = self._encode(request)
        if request.later_turns:  # the next turn is written from this one's prompt
            return request, payload
        return request._replace(prompt="", tools=None, recorded_turns=None), payload

    def _loop(self) -> None:
        pool, expiry_s = self._pool, min(self._load.timeout_s / 10, _LONGEST_WAIT_S)
        next_expiry = perf_counter() + expiry_s
        while True:
            timeout_s = self._dispatch()
            if not (self._in_flight or self._next or self._pausing):
                break
            if pool.unparsed or self._unreported:
                timeout_s -= self._parse_a_little()
            timeout_s = min(timeout_s, next_expiry - perf_counter())
            pool.wait(0 if pool.unparsed or self._unreported else max(timeout_s, 0))
            if (now := perf_counter()) > next_expiry:
                pool.expire(self._load.timeout_s)
                next_expiry = now + expiry_s
        self._round.lags_ms = pool.lags.finish()
        while self._unreported:
            self._report(self._unreported.popleft())

    def _dispatch(self) -> float:
        """Send what is due. Returns how long nothing else will be."""
        while self._ended:
            self._in_flight -= 1
            exchange = self._ended.popleft()
            number = exchange.request.number
            if not (exchange.request.later_turns or number in self._scripts):
                self._unreported.append(exchange)
            elif self._queue_next_turn(exchange):
                continue
            if self._tally:
                self._tally.ended(number)
        wait_s = self._send_later_turns() if self._pausing else _LONGEST_WAIT_S
        wait_s = min(wait_s, self._send_new_requests())
        if not (self._next or self._pausing):
            self._pool.close_idle()
        if self._ended or wait_s <= 0:
            return 0
        if wait_s > _POLL_RESOLUTION_S:
            return wait_s - _POLL_RESOLUTION_S
        time.sleep(min(wait_s, 0.0002))  # polling rounds up to a millisecond; sleeping does not
        return 0

    def _send_new_requests(self) -> float:
        """Return the time until the next one is due."""
        give_way = perf_counter() + _SEND_SLICE_S
        while self._next:
            request, payload, later = self._next
            elapsed_s = (now := perf_counter()) - self._origin
            due_s = request.due_s
            users = self._in_flight + len(self._pausing)
            if (elapsed_s if due_s is None else due_s) >= (self._load.duration_s or float("inf")):
                self._next = None
            elif due_s is None and users >= self._load.connections:
                break
            elif due_s is not None and due_s > elapsed_s:
                return due_s - elapsed_s
            elif now > give_way:
                return 0
            elif self._tally and not self._tally.admits(request.number, elapsed_s):
                self._next = None
                return 0  # the turns that are pausing need not be waited for
            else:
                self._send(request, payload, None if due_s is None else self._origin + due_s)
                if later is not None:
                    self._scripts[request.number] = Script(later)
                self._next = next(self._queue, None)
        return _LONGEST_WAIT_S

    def _send_later_turns(self) -> float:
        """Return the time until the next one is due."""
        if self._tally and self._tally.is_over:
            self._pausing.clear()
            self._next = None
        give_way = perf_counter() + _SEND_SLICE_S
        while self._pausing:
            now = perf_counter()
            if self._pausing[0][0] > now or now > give_way:
                return self._pausing[0][0] - now
            _, _, request, payload = heapq.heappop(self._pausing)
            self._send(request, payload, None)
        return _LONGEST_WAIT_S

    def _send(self, request: Request, payload: bytes, due: float | None) -> None:
        self._in_flight += 1
        self._pool.send(Exchange(request, payload, perf_counter(), due))

    def _queue_next_turn(self, exchange: Exchange) -> bool:
        """Report a conversation's turn and queue the next one. Return whether there is one."""
        outcome, request = self._report(exchange), exchange.request
        following = None
        if script := self._scripts.get(request.number):
            # A recorded history needs no answer, so it goes on after most failures.
            following = None if outcome.error_kind in _SERVER_IS_STUCK else script.after(outcome)
        elif not outcome.error:
            turn = next_turn(request, outcome, exchange.answer.stream)
            following = self._encoded(turn._replace(pause_s=self._load.think_time_s))
        if not following:
            self._scripts.pop(request.number, None)
            return False
        turn, payload = following
        pause_s = max(turn.pause_s or 0, exchange.sent + turn.spacing_s - exchange.ended, 0)
        entry = exchange.ended + pause_s, turn.number, turn._replace(pause_s=pause_s), payload
        heapq.heappush(self._pausing, entry)
        return True

    def _parse_a_little(self) -> float:
        """Returns how long it took."""
        unparsed, unreported = self._pool.unparsed, self._unreported
        # The slice grows with the backlog, which bounds memory when there is never a quiet moment.
        backlog = (len(unparsed) + len(unreported)) / (self._in_flight + 1)
        began = perf_counter()
        until = began + _PARSE_SLICE_S * (1 + backlog) ** 2
        while (unparsed or unreported) and perf_counter() < until:
            if unparsed:
                unparsed.popleft().parse()
            if unreported:
                self._report(unreported.popleft())
        return perf_counter() - began

    def _report(self, exchange: Exchange) -> Outcome:
        outcome = exchange.outcome(self._origin, self._count, may_be_empty=self._load.may_be_empty)
        self._round.outcomes.append(outcome)
        if self._tally:
            self._tally.judge(outcome)
        if self._load.keep_text:
            self._round.texts.append("".join(exchange.answer.stream.texts))
        return outcome
