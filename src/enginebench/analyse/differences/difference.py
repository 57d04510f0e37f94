"""One thing that differs between two sides, or that their files leave open."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from enginebench.results.record import Stored

Part = Literal["workload", "quality", "protocol", "variant", "materials", "machine"]
_HIDDEN_MARK = re.compile(r"\[hidden(?: \d+)?\]")


class SideDifference(Stored):
    part: Part
    subject: str | None
    """The workload or variant that it concerns."""
    key: str
    first: Any = None
    second: Any = None
    """The two values or hashes. None where a value is not set, or is hidden."""
    is_known: bool = True
    """False where a side is too old or too foreign to tell."""
    bars_verdict: bool = False
    """The two sides did different work, so their figures cannot be compared."""
    message: str


@dataclass(frozen=True)
class Topic:
    """Words the differences in one part of a study."""

    part: Part
    subject: str | None = None

    def changed(self, key: str, first: Any, second: Any, *, bars: bool = False) -> SideDifference:
        words = f"{key} differs: {_text(first)} against {_text(second)}."
        return self._made(key, words, first=first, second=second, bars_verdict=bars)

    def differs(self, key: str, how: str, *, bars: bool = False) -> SideDifference:
        """Return a difference that only a hash shows."""
        return self._made(key, f"{key} differs {how}.", bars_verdict=bars)

    def one_sided(self, *, is_in_first: bool) -> SideDifference:
        words = f"only the {'first' if is_in_first else 'second'} side has it."
        return self._made("presence", words, first=is_in_first, second=not is_in_first)

    def unknown(self, key: str, reason: str) -> SideDifference:
        return self._made(
            key, f"cannot tell whether {key} differs, since {reason}.", is_known=False
        )

    def each_changed(self, first: dict[str, Any], second: dict[str, Any]) -> list[SideDifference]:
        return [
            self.changed(key, first.get(key), second.get(key))
            for key in first | second
            if first.get(key) != second.get(key)
        ]

    def _made(self, key: str, words: str, **fields: Any) -> SideDifference:
        part = "variant" if self.part == "materials" else self.part
        place = " ".join(filter(None, [part.capitalize(), self.subject]))
        message = f"{place}: {words}"
        return SideDifference(
            part=self.part, subject=self.subject, key=key, message=message, **fields
        )


def _text(value: Any) -> str:
    if value is None:
        return "not set"
    text = value if isinstance(value, str) else orjson.dumps(value, default=str).decode()
    return " ".join(text.split())


def has_hidden(value: Any) -> bool:
    return bool(_HIDDEN_MARK.search(str(value)))


def unnumbered(value: Any) -> Any:
    """Return the value with `[hidden 2]` as `[hidden]`, since each study numbers its own marks."""
    if isinstance(value, dict):
        return {key: unnumbered(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unnumbered(item) for item in value]
    return _HIDDEN_MARK.sub("[hidden]", value) if isinstance(value, str) else value
