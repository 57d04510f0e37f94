"""A log that has been read once, and whose conversations are loaded from disk on demand.

The parts of the conversations are kept in a temporary file that has no name. So no copy of the
users' text outlives the process, however the process ends.
"""

import functools
import os
import pickle
import sqlite3
import struct
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from enginebench.errors import InputError, StepError
from enginebench.locations import cache_dir
from enginebench.workloads.sessions.description import describe
from enginebench.workloads.sessions.entries import Note
from enginebench.workloads.sessions.formats import log_files, read_parts
from enginebench.workloads.sessions.joining import Joiner, turns_of
from enginebench.workloads.sessions.model import Conversation, Description, Turn

_NUMBER = struct.Struct("q")
_Version = tuple[tuple[int, int, int], ...]


class _Contents(NamedTuple):
    path: Path
    version: _Version
    token: bytes
    """The temporary file starts with these random bytes."""
    format: str
    conversations: int
    index_place: int
    """Where the temporary file lists the place of each conversation."""
    origin_s: float
    notes: tuple[str, ...]


class Log:
    """The conversations of a log, in the order in which they began."""

    def __init__(self, contents: _Contents, descriptor: int) -> None:
        self._contents, self._descriptor = contents, descriptor
        self.path, self.format = contents.path, contents.format
        self.notes = contents.notes
        weakref.finalize(self, os.close, descriptor)

    def __len__(self) -> int:
        return self._contents.conversations

    def __getitem__(self, index: int) -> Conversation:
        name, file, turns = self._stream(range(len(self))[index])
        return Conversation(name, tuple(turns), file)

    def __iter__(self) -> Iterator[Conversation]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Callable[..., "Log"], tuple[Any, ...]]:
        return _reopened, (self._contents, f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def describe(self, count_tokens: Callable[[str], int] | None = None) -> Description:
        """Total the log. `count_tokens` counts the texts whose lengths were not recorded."""
        streams = (self._stream(index)[1:] for index in range(len(self)))
        return describe(streams, self.path.name, self.format, self.notes, count_tokens)

    def _stream(self, index: int) -> tuple[str, str, Iterator[Turn]]:
        """Return a conversation's id, file and turns. One conversation may be most of the log."""
        places = self._load(self._number_at(self._contents.index_place + index * _NUMBER.size))
        parts = map(self._load, places)
        file, _, name, _ = first = next(parts)
        calls = ((line, call) for _, line, _, own in chain([first], parts) for call in own)
        return name or str(index + 1), file, turns_of(calls, index, self._contents.origin_s)

    def _number_at(self, place: int) -> int:
        return _NUMBER.unpack(os.pread(self._descriptor, _NUMBER.size, place))[0]

    def _load(self, place: int) -> Any:
        size = self._number_at(place)
        return pickle.loads(os.pread(self._descriptor, size, place + _NUMBER.size))


def read_sessions(path: Path | str) -> Log:
    """Read a log, or a folder of logs. A process reads an unchanged log only once."""
    return _read(Path(path), _version(Path(path)))


def _version(path: Path) -> _Version:
    found = (file.stat() for file in log_files(path) if file.exists())
    return tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in found)


def _reopened(contents: _Contents, link: str) -> Log:
    """Open the temporary file of the process that read the log. Outside Linux, read it anew."""
    with suppress(OSError):
        if Path(link).is_file():
            with Path(link).open("rb") as file:
                if file.read(len(contents.token)) == contents.token:
                    return Log(contents, os.dup(file.fileno()))
    if _version(contents.path) != contents.version:
        raise InputError(f"{contents.path}: it changed while it was replayed. Use a copy of it.")
    return _read(contents.path, contents.version)


@functools.lru_cache(maxsize=8)
def _read(path: Path, version: _Version) -> Log:
    cache_dir().mkdir(parents=True, exist_ok=True)  # /tmp is often small, or held in memory
    with tempfile.TemporaryFile(dir=cache_dir()) as spool, closing(Joiner()) as joiner:
        try:
            contents = _fill(spool, joiner, path, version)
        except sqlite3.OperationalError as error:
            raise StepError(
                f"{path}: its requests could not be sorted ({error}). Set TMPDIR to a folder with "
                "more space."
            ) from None
        spool.flush()
        return Log(contents, os.dup(spool.fileno()))


def _fill(spool: IO[bytes], joiner: Joiner, path: Path, version: _Version) -> _Contents:
    spool.write(token := os.urandom(16))
    log_format = ""
    counts: Counter[Note] = Counter()
    for log_format, file, line, part in read_parts(path):  # noqa: B007
        if isinstance(part, Note):
            counts[part] += 1
        elif joiner.add(part, spool.tell()):
            _append(spool, (str(file), line, part.session or part.label, part.calls))
        else:
            counts[Note.REPEATED] += 1
    index = array("q", (_append(spool, places) for places in joiner.conversations()))
    notes = tuple(f"{note} ({count:,})." for note, count in counts.items())
    if not index:
        raise InputError(" ".join([f"{path}: it holds no conversations.", *notes]))
    index_place = spool.tell()
    spool.write(index)
    origin_s = joiner.first_start_s()
    return _Contents(path, version, token, log_format, len(index), index_place, origin_s, notes)


def _append(spool: IO[bytes], value: Any) -> int:
    place, pickled = spool.tell(), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    spool.write(_NUMBER.pack(len(pickled)))
    spool.write(pickled)
    return place
