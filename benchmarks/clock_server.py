"""A completions server that records when it really wrote each request's tokens.

    python -m benchmarks.clock_server PORT FIRST_TOKEN_MS INTERVAL_MS

`GET /truth` returns, for each finished request: its tokens, when it began to arrive by the
kernel's clock, and when its first and last tokens were written. Each token has a write of its own
until the server falls behind; then a write carries all of a stream's tokens that are due. It is a
measuring instrument for clients, and no part of the product.
"""

import gc
import heapq
import json
import random
import re
import resource
import select
import socket
import struct
import sys
import time
from collections import deque
from dataclasses import dataclass

from benchmarks.answers import HEAD, Answer

_SO_TIMESTAMPNS = 35
_MOST_TOKENS_PER_WRITE = 1024


@dataclass(slots=True)
class Stream:
    connection: socket.socket
    answer: Answer
    arrived: float
    due: float
    written: int = 0
    first: float = 0
    unsent: bytes = b""


def _arrival(stamp: list) -> float:
    """Return when the bytes of a read reached the kernel, on the monotonic clock."""
    now = time.monotonic()
    if not stamp:
        return now
    seconds, nanoseconds = struct.unpack("qq", stamp[0][2])
    return now - (time.time_ns() - seconds * 10**9 - nanoseconds) / 1e9


class ClockServer:
    def __init__(self, port: int, first_s: float, interval_s: float) -> None:
        self._first_s, self._interval_s = first_s, interval_s
        self._listener = socket.create_server(("127.0.0.1", port), backlog=8192)
        self._listener.setblocking(False)
        self._listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)
        self._connections: dict[int, tuple[socket.socket, bytearray]] = {}
        self._arrivals: dict[int, float] = {}
        self._waiting: list[tuple[float, int, Stream]] = []
        self._streaming: deque[Stream] = deque()
        self._truth: list[tuple[int, float, float, float]] = []
        self._random = random.Random(0)

    def serve(self) -> None:
        while True:
            heads = [self._waiting[0][0]] if self._waiting else []
            heads += [self._streaming[0].due] if self._streaming else []
            wait_s = min(heads, default=time.monotonic() + 1) - time.monotonic()
            if wait_s > 0:
                select.select([self._poller], [], [], wait_s)  # finer than epoll's millisecond
            for fd, _ in self._poller.poll(0):
                self._accept() if fd == self._listener.fileno() else self._read(fd)
            now = time.monotonic()
            while self._waiting and self._waiting[0][0] <= now:
                self._write(heapq.heappop(self._waiting)[2])
            for _ in range(64):
                if not self._streaming or self._streaming[0].due > now:
                    break
                self._write(self._streaming.popleft())

    def _accept(self) -> None:
        while True:
            try:
                connection = self._listener.accept()[0]
            except BlockingIOError:
                return
            connection.setblocking(False)
            self._connections[connection.fileno()] = (connection, bytearray())
            self._poller.register(connection, select.EPOLLIN)

    def _read(self, fd: int) -> None:
        connection, buffer = self._connections[fd]
        try:
            data, stamp, _, _ = connection.recvmsg(1 << 16, 32)
        except OSError:
            data = b""
        if not data:
            del self._connections[fd]
            connection.close()
            return
        if (
            not buffer
        ):  # the rest of a long request waits for this server to read, which is its time
            self._arrivals[fd] = _arrival(stamp)
        buffer += data
        head, found, body = bytes(buffer).partition(b"\r\n\r\n")
        length = re.search(rb"content-length: *(\d+)", head.lower())
        if not found or (length and len(body) < int(length[1])):
            return
        buffer.clear()
        arrived = self._arrivals.pop(fd)
        if b"/v1/completions" in head:
            request = json.loads(body)
            prompt = request["prompt"]
            words = len(re.findall(r"\w+|\S", prompt)) if isinstance(prompt, str) else len(prompt)
            self._begin(connection, words, request["max_tokens"], arrived)
        elif b"/v1/chat/completions" in head:  # parsing a long history would hold up the clock
            tokens = re.findall(rb'"max_tokens": ?(\d+)', body[-300:])[-1]
            self._begin(connection, body.count(b" ") + 1, int(tokens), arrived)
        else:
            self._answer(connection, head)

    def _answer(self, connection: socket.socket, head: bytes) -> None:
        answers = {b"/truth": self._truth, b"/v1/models": {"data": [{"id": "m"}]}, b"/health": {}}
        answer = answers.get(head.split()[1])
        body, status = json.dumps(answer).encode(), b"404 No" if answer is None else b"200 OK"
        connection.setblocking(True)
        connection.sendall(
            b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
            % (status, len(body), body)
        )
        connection.setblocking(False)

    def _begin(self, connection: socket.socket, words: int, tokens: int, arrived: float) -> None:
        # Real first tokens do not all come at once.
        due = arrived + self._first_s * self._random.uniform(0.5, 1.5)
        answer = Answer(self._random.getrandbits(64), words, tokens)
        stream = Stream(connection, answer, arrived, due)
        connection.send(HEAD)
        heapq.heappush(self._waiting, (due, id(stream), stream))

    def _write(self, stream: Stream) -> None:
        now, data, tokens = time.monotonic(), stream.unsent, stream.answer.tokens
        if not data:
            if not stream.written:
                stream.due = now
            count = min(1 + int((now - stream.due) / self._interval_s), _MOST_TOKENS_PER_WRITE)
            start, stream.written = stream.written, min(stream.written + count, tokens)
            stream.due += count * self._interval_s
            data = stream.answer.part(start, stream.written)
            now = time.monotonic()
        try:
            stream.unsent = data[stream.connection.send(data) :]
        except BlockingIOError:
            stream.unsent = data
        except OSError:
            return
        stream.first = stream.first or now
        if stream.unsent or stream.written < tokens:
            self._streaming.append(stream)
        else:
            self._truth.append((tokens, stream.arrived, stream.first, now))


if __name__ == "__main__":
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    gc.disable()
    ClockServer(int(sys.argv[1]), float(sys.argv[2]) / 1000, float(sys.argv[3]) / 1000).serve()
