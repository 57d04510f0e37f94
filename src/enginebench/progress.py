"""Progress lines of a step. They pass through Snakemake's standard error to the terminal."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from enginebench.printable import plain

LINE, STATUS, ERROR = "enginebench: ", "enginebench ... ", "enginebench error: "
_STATUS_INTERVAL_S = 1


class Progress:
    def __init__(self, log: Path | None, redact: Callable[[str], str]) -> None:
        self._log, self._redact, self._shown = log, redact, 0.0

    def line(self, text: str) -> None:
        self._write(LINE, text)

    def error(self, text: str) -> None:
        self._write(ERROR, text)

    def status(self, text: str) -> None:
        """What is going on right now; the next status replaces it."""
        if time.monotonic() - self._shown > _STATUS_INTERVAL_S:
            self._shown = time.monotonic()
            self._write(STATUS, text)

    def _write(self, prefix: str, text: str) -> None:
        lines = "".join(f"{prefix}{line}\n" for line in plain(self._redact(text)).splitlines())
        # Neither a closed terminal nor a full disk may get in the way of stopping a server.
        with suppress(OSError):
            sys.stderr.write(lines)
            sys.stderr.flush()
        if self._log:
            with suppress(OSError), self._log.open("a", encoding="utf-8") as file:
                file.write(lines)
