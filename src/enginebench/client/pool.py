"""Carries exchanges over connections, and notes when each byte arrived.

This sits below httpx on purpose. httpx parses a response while it is being timed, and its pool
scans every connection for every request; docs/client.md has what that costs. Here the timed path
is one `recvmsg` and one append, and the kernel supplies the time.
"""

import select
import ssl
import struct
import time
from collections import deque
from collections.abc import Callable
from time import perf_counter

from enginebench.client.connection import READ_BYTES, Address, Connection
from enginebench.client.exchange import Exchange

_unpack_time = struct.Struct("qq").unpack
_READS_PER_PARSE = 32
_PAUSE_OF_GAP, _PAUSE_OF_REQUEST, _LONGEST_PAUSE_S = 0.25, 0.002, 0.002
_READ, _WRITE = select.POLLIN, select.POLLIN | select.POLLOUT
_HAS_EPOLL = hasattr(select, "epoll")


class Pool:
    def __init__(
        self,
        address: Address,
        context: ssl.SSLContext | None,
        on_end: Callable[[Exchange], None],
    ) -> None:
        self._address, self._context, self._on_end = address, context, on_end
        self._poller = select.epoll() if _HAS_EPOLL else select.poll()
        self._connections: dict[int, Connection] = {}
        self._idle: dict[int, Connection] = {}
        self._closed: list[Connection] = []
        self._reuse_is_proved = False
        self._reuse = True
        self.unparsed: deque[Exchange] = deque()
        """Exchanges with enough reads to be worth parsing when there is a moment."""
        self.lag_s = 0.0
        """The longest that bytes waited for the client in the latest `wait`."""
        self._gap_s = 0.0
        self._pause_s = 0.0

    def open_ahead(self, count: int, timeout_s: float) -> None:
        for _ in range(count):
            try:
                connection = self._open()
            except OSError:
                break  # the request that needs this connection reports the error
            self._idle[connection.fd] = connection
        deadline = perf_counter() + timeout_s
        while perf_counter() < deadline and not all(c.ready for c in self._idle.values()):
            self.wait(0.01)

    def close_idle(self) -> None:
        for connection in list(self._idle.values()):
            self._drop(connection)

    def close(self) -> None:
        for connection in [*self._connections.values(), *self._closed]:
            connection.socket.close()
        if hasattr(self._poller, "close"):
            self._poller.close()

    def send(self, exchange: Exchange) -> None:
        try:
            connection = self._idle.popitem()[1] if self._idle else self._open()
        except OSError as error:
            self._end(exchange, f"could not connect: {error.strerror or error}")
            return
        connection.exchange, connection.watch_every_read = exchange, True
        if connection.ready:
            try:
                connection.write(exchange.payload)
            except OSError as error:
                self._lost(connection, error)
                return
            if connection.unsent:
                self._poller.modify(connection.fd, _WRITE)

    def expire(self, timeout_s: float) -> None:
        """End the exchanges that have gone too long without text, or that never stop."""
        now = perf_counter()
        for connection in list(self._connections.values()):
            if not (exchange := connection.exchange):
                continue
            times = exchange.stream.times
            if len(times) > 10 * exchange.request.output_tokens + 1000:
                self._finish(connection, "the server ignores max_tokens")
            elif now - (times[-1] if times else exchange.sent) > timeout_s:
                exchange.parse()
                if now - (times[-1] if times else exchange.sent) > timeout_s:
                    self._finish(connection, f"timed out: no generated text for {timeout_s:g} s")

    def wait(self, timeout_s: float) -> None:
        """Take in whatever arrives within the time."""
        while self._closed:  # not earlier, or a number could be reused within one batch of events
            self._closed.pop().socket.close()
        if 0 < self._pause_s < timeout_s:
            time.sleep(self._pause_s)
            timeout_s -= self._pause_s
        events = self._poller.poll(timeout_s if _HAS_EPOLL else 1000 * timeout_s)
        now = oldest = perf_counter()
        # The kernel stamps on the wall clock, which can jump; this ties it to the steady one.
        wall_ns = time.time_ns()
        if perf_counter() - now > 2e-5:  # interrupted between the two readings
            now, wall_ns = perf_counter(), time.time_ns()
        connections, unparsed = self._connections, self.unparsed
        latest, gap_s = None, 0.0
        for fd, _ in events:
            if not (connection := connections.get(fd)):
                continue
            exchange = connection.exchange
            if connection.unsent or not connection.ready:
                self._advance(connection)
                continue
            try:
                data, stamp, _, _ = connection.socket.recvmsg(READ_BYTES, 32)
                if not data:
                    self._lost(connection, None)
                    continue
                if connection.tls and not (data := connection.decrypt(data)):
                    continue
            except BlockingIOError:
                continue
            except OSError as error:
                self._lost(connection, error)
                continue
            if exchange is None:
                self._drop(connection)
                continue
            arrived = -1.0
            if stamp:
                seconds, nanoseconds = _unpack_time(stamp[0][2])
                arrived = now + (seconds * 1_000_000_000 + nanoseconds - wall_ns) * 1e-9
            if not exchange.ended <= arrived < now + 1:
                arrived = max(exchange.ended, now) if stamp else perf_counter()
            elif not connection.watch_every_read:
                latest, gap_s = exchange, arrived - exchange.ended
            if arrived < oldest:
                oldest = arrived
            exchange.ended = arrived
            reads = exchange.reads
            reads.append((arrived, data))
            if connection.watch_every_read or data[-4:] == b"\r\n\r\n" or len(data) < 4:
                self._see_if_complete(connection, exchange, data)
            elif len(reads) == _READS_PER_PARSE:
                unparsed.append(exchange)
        self.lag_s = perf_counter() - oldest if events else 0.0
        if latest:
            self._plan_pause(gap_s, latest.request.output_tokens)
        elif not events and timeout_s:
            self._pause_s = 0

    def _plan_pause(self, gap_s: float, tokens: int) -> None:
        """Waking up costs more than reading, so with many streams the loop lets reads gather.

        The kernel has stamped them, so this costs no accuracy while the pause is well under the
        gap between one stream's chunks. It is also a negligible part of a request's duration,
        since it can delay the next request by that much.
        """
        # Falls fast and rises slowly, to follow the shorter gaps.
        self._gap_s = min(self._gap_s * 1.02 + 1e-5, (self._gap_s + gap_s) / 2)
        pause_s = min(
            self._gap_s * min(_PAUSE_OF_GAP, _PAUSE_OF_REQUEST * tokens), _LONGEST_PAUSE_S
        )
        streams = len(self._connections) - len(self._idle)
        self._pause_s = pause_s if streams * pause_s > 2 * self._gap_s else 0

    def _see_if_complete(self, connection: Connection, exchange: Exchange, data: bytes) -> None:
        exchange.unframe()
        response = exchange.response
        # A chunked answer can only end on a blank line, so other reads need no look.
        connection.watch_every_read = not response.chunked
        if response.ends_with_connection and b"[DONE]" in data:
            exchange.parse()
        is_done = response.ends_with_connection and exchange.stream.done
        if response.complete or exchange.failure or is_done:
            self._finish(connection, exchange.failure)
        elif exchange.unframed_reads >= _READS_PER_PARSE:
            self.unparsed.append(exchange)

    def _open(self) -> Connection:
        connection = Connection(self._address, self._context)
        self._connections[connection.fd] = connection
        self._poller.register(connection.fd, _WRITE)
        return connection

    def _advance(self, connection: Connection) -> None:
        was_ready = connection.ready
        try:
            connection.advance()
            if connection.ready and not was_ready and connection.exchange:
                connection.write(connection.exchange.payload)
        except OSError as error:
            self._lost(connection, error)
            return
        self._poller.modify(connection.fd, _WRITE if connection.unsent else _READ)

    def _lost(self, connection: Connection, error: OSError | None) -> None:
        exchange = connection.exchange
        if exchange is None:
            self._drop(connection)
            return
        exchange.unframe()
        if not exchange.response.status and self._was_stale(connection, error):
            self._reuse = self._reuse and self._reuse_is_proved
            self._drop(connection)
            self.close_idle()
            self.send(exchange)
        elif not connection.ready:
            self._finish(connection, f"could not connect: {error and (error.strerror or error)}")
        elif error is None and exchange.response.ends_with_connection:
            self._finish(connection, None)
        else:
            self._finish(connection, "the server closed the connection before the answer ended")

    def _was_stale(self, connection: Connection, error: OSError | None) -> bool:
        """Whether a kept connection was closed before the server took the request.

        Only then is a request sent again. One that the server read and dropped has failed.
        """
        if not connection.served:
            return False
        return bool(error) or not self._reuse_is_proved or connection.has_unacknowledged_bytes()

    def _finish(self, connection: Connection, failure: str | None) -> None:
        exchange, connection.exchange = connection.exchange, None
        assert exchange
        if failure is None and self._reuse and exchange.response.allows_reuse:
            self._reuse_is_proved |= connection.served > 0
            connection.served += 1
            self._idle[connection.fd] = connection
        else:
            self._drop(connection)
        self._end(exchange, failure)

    def _end(self, exchange: Exchange, failure: str | None) -> None:
        if failure:
            exchange.failure, exchange.ended = failure, perf_counter()
        self._on_end(exchange)

    def _drop(self, connection: Connection) -> None:
        self._poller.unregister(connection.fd)
        del self._connections[connection.fd]
        self._idle.pop(connection.fd, None)
        self._closed.append(connection)
