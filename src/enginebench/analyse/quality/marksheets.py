"""Marks every stored answer of each variant, once."""

from collections.abc import Iterator, Mapping
from typing import Any

from enginebench.analyse.evidence import Evidence
from enginebench.analyse.quality import intervals, thinking
from enginebench.analyse.quality.marking import Mark, mark
from enginebench.analyse.quality.report import Accuracy
from enginebench.results.answers import StoredAnswers

_COLUMNS = ("number", "prompt", "expected", "text", "reasoning", "finish_reason", "error")
Row = dict[str, Any]


class Marksheets:
    def __init__(self, stored: Mapping[str, Mapping[int, StoredAnswers]], marking: str) -> None:
        self.rows = {
            name: [
                row
                for row in starts[1].texts.select(_COLUMNS).iter_rows(named=True)
                if row["expected"] and row["error"] is None
            ]
            for name, starts in stored.items()
            if 1 in starts and starts[1].record.status == "ok"
        }
        some_reason = any(_shows_reasoning(row) for rows in self.rows.values() for row in rows)
        self.marks: dict[str, dict[int, Mark]] = {}
        """By variant, and then by the prompt's number."""
        for name, rows in self.rows.items():
            template = str(stored[name][1].record.read_back.get("chat_template"))
            is_untagged = thinking.ends_in_reasoning(template)
            is_untagged |= _reasons_without_a_tag(rows, some_reason)
            self.marks[name] = {row["number"]: _mark(row, marking, is_untagged) for row in rows}


def _is_cut_off(row: Row) -> bool:
    return bool(row["finish_reason"] == "length")


def _shows_reasoning(row: Row) -> bool:
    return bool(row["reasoning"] or thinking.TAG.search(row["text"]))


def _reasons_without_a_tag(rows: list[Row], some_reason: bool) -> bool:
    """Return whether the variant's template opens `<think>` itself, so that no answer has to.

    Finished answers show that by a closing tag alone. Where every answer was cut off, the only
    sign is that another variant reasons.
    """
    texts = [row["text"] for row in rows]
    if any(thinking.closes_reasoning(t) and not thinking.opens_reasoning(t) for t in texts):
        return True
    return some_reason and all(_is_cut_off(row) and not _shows_reasoning(row) for row in rows)


def _mark(row: Row, marking: str, is_untagged: bool) -> Mark:
    text, is_cut_off = row["text"], _is_cut_off(row)
    may_be_reasoning = is_untagged or thinking.sounds_like_reasoning(text)
    if is_cut_off and may_be_reasoning and not _shows_reasoning(row):
        return "unread"
    return mark(text, row["expected"], marking, prompt=row["prompt"], is_cut_off=is_cut_off)


def accuracies(evidence: Evidence) -> Iterator[Accuracy]:
    if not (evidence.study and (quality := evidence.study.quality)):
        return
    sheets = Marksheets(evidence.answers, quality.marking)
    for name, rows in sheets.rows.items():
        if marks := list(sheets.marks[name].values()):
            value, low, high = intervals.share(marks.count("right"), len(marks))
            yield Accuracy(
                variant=name,
                marking=quality.marking,
                marked=len(marks),
                right_pct=100 * value,
                low_pct=100 * low,
                high_pct=100 * high,
                cut_off=sum(map(_is_cut_off, rows)),
                unread=marks.count("unread"),
            )
