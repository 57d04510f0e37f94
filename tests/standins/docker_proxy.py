"""Passes everything on to the real Docker, but records and drops each request for a GPU."""

import contextlib
import json
import os
import re
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

from tests.standins.server import in_background

REAL_SOCKET = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as real, contextlib.suppress(OSError):
            real.connect(REAL_SOCKET)
            threading.Thread(target=_copy, args=(real, self.request), daemon=True).start()
            while data := self.request.recv(1 << 16):
                self.server.builds += bool(re.match(rb"POST \S+/build\?", data))
                is_create = re.match(rb"POST \S+/containers/create", data)
                real.sendall(self.without_gpus(data) if is_create else data)
            real.shutdown(socket.SHUT_RDWR)

    def without_gpus(self, data):
        head, _, body = data.partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        while len(body) < int(length[1]):
            body += self.request.recv(1 << 16)
        self.server.created.append(json.loads(body))
        config = json.loads(body)
        # A sandbox may not lift the limit on locked memory either.
        config["HostConfig"] |= {"DeviceRequests": None, "Ulimits": None}
        body = json.dumps(config).encode()
        return head.replace(length[0], b"Content-Length: %d" % len(body)) + b"\r\n\r\n" + body


@contextlib.contextmanager
def docker_proxy():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "docker.sock")
        server = socketserver.ThreadingUnixStreamServer(str(path), Handler)
        server.daemon_threads, server.host = True, f"unix://{path}"
        server.created, server.builds = [], 0
        with in_background(server):
            yield server
