"""Joins the parts of a log into conversations, and a conversation's calls into its turns."""

import functools
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from operator import itemgetter

from enginebench.workloads.sessions.entries import ASSUMED_ANSWER_TOKENS, Call, Part
from enginebench.workloads.sessions.model import Message, Turn
from enginebench.workloads.text import Passage, Writer

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -100000;
CREATE TABLE parts (place INTEGER PRIMARY KEY, rank, start_s, session, name, parent, request);
CREATE UNIQUE INDEX by_request ON parts (request) WHERE request IS NOT NULL;
CREATE TABLE conversations (number INTEGER PRIMARY KEY, start_s, latest);
CREATE INDEX by_latest ON conversations (latest) WHERE latest IS NOT NULL;
CREATE TABLE sessions (session PRIMARY KEY, number) WITHOUT ROWID;
CREATE TABLE members (number, place);
"""


class Joiner:
    """Sorts and links parts in a temporary database, so that memory does not grow with the log.

    A part is known by its `place`, a number that grows from each part to the next.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def add(self, part: Part, place: int) -> bool:
        """Return False for a request that was added before."""
        links = map(_storable, (part.session, part.name, part.parent, part.request))
        row = place, part.order, part.calls[0].start_s, *links
        added = self._database.execute("INSERT OR IGNORE INTO parts VALUES (?,?,?,?,?,?,?)", row)
        return bool(added.rowcount)

    def first_start_s(self) -> float:
        return self._value("SELECT min(start_s) FROM parts") or 0

    def conversations(self) -> Iterator[list[int]]:
        """Yield the places of each conversation's parts, in the order in which they began."""
        run = self._database.execute
        parts = run("SELECT place, start_s, session, name, parent FROM parts ORDER BY rank, place")
        for place, *links in parts:
            run("INSERT INTO members VALUES (?, ?)", (self._conversation_of(*links), place))
        members = run(
            "SELECT number, place FROM members JOIN conversations USING (number) "
            "ORDER BY start_s, number, members.rowid"
        )
        for _, own in itertools.groupby(members, itemgetter(0)):
            yield [place for _, place in own]

    def _conversation_of(
        self, start_s: float | None, session: bytes | None, name: object, parent: object
    ) -> int:
        run = self._database.execute
        number = known = self._value("SELECT number FROM sessions WHERE session = ?", session)
        if not number and parent is not None:
            number = self._value("SELECT max(number) FROM conversations WHERE latest = ?", parent)
        if not number:
            number = run("INSERT INTO conversations VALUES (NULL, ?, ?)", (start_s, name)).lastrowid
        elif name is not None:
            run("UPDATE conversations SET latest = ? WHERE number = ?", (name, number))
        if session is not None and not known:
            run("INSERT INTO sessions VALUES (?, ?)", (session, number))
        assert number
        return int(number)

    def _value(self, query: str, *values: object) -> float | None:
        row = self._database.execute(query, values).fetchone()
        return row[0] if row else None


def _storable(link: int | str | None) -> int | bytes | None:
    """SQLite refuses a string with half a character in it."""
    return link.encode(errors="surrogatepass") if isinstance(link, str) else link


def turns_of(calls: Iterable[tuple[int, Call]], number: int, origin_s: float) -> Iterator[Turn]:
    """Yield the turns of the conversation with this number. Each call comes with its line."""
    last: Call | None = None
    history: list[Message] = []
    for index, (line, call) in enumerate(calls):
        if call.is_new_text_only and last:
            answer = Passage(f"answers of {number}", index, _answer_tokens(last))
            filler = {"role": "assistant", "content": _writer().write([answer])}
            history = [*history, filler, *call.messages]
        else:
            history = list(call.messages)
        yield Turn(
            history,
            list(call.tools),
            call.output_tokens,
            call.answer,
            _pause_s(last, call) if last else None,
            None if call.start_s is None else round(call.start_s - origin_s, 6),
            call.input_tokens,
            call.blocks,
            call.block_tokens,
            line,
        )
        last = call


def _answer_tokens(call: Call) -> int:
    return call.output_tokens or ASSUMED_ANSWER_TOKENS


def _pause_s(last: Call, call: Call) -> float | None:
    pause_s = last.pause_after_s if call.pause_s is None else call.pause_s
    if pause_s is None and last.end_s is not None and call.start_s is not None:
        pause_s = call.start_s - last.end_s
    # The gap is negative where an agent sent two requests at once.
    return None if pause_s is None else max(round(pause_s, 6), 0)


@functools.cache
def _writer() -> Writer:
    return Writer(None)
