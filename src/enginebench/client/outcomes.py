"""A round's outcomes. They wait in a file, where they take no memory until they are a table."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import fields
from operator import attrgetter
from typing import Any

from enginebench.client.request import Outcome

_IN_MEMORY_BYTES = 1 << 18
_values = attrgetter(*(field.name for field in fields(Outcome)))


class Outcomes:
    def __init__(self, outcomes: Iterable[Outcome] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0
        self.extend(outcomes)

    def append(self, outcome: Outcome) -> None:
        self._file.write(pickle.dumps(_values(outcome)))
        self._count += 1

    def extend(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.append(outcome)

    def __iter__(self) -> Iterator[Outcome]:
        """For one reader at a time, after the last `append`."""
        self._file.seek(0)
        return (Outcome(*pickle.load(self._file)) for _ in range(self._count))

    def __reduce__(self) -> tuple[Any, ...]:
        """Between processes they travel as items that are appended on arrival."""
        return Outcomes, (), None, iter(self)
