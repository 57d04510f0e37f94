"""The figures of conversations, and TTFT against the depth of the context."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from enginebench.analyse.cuts import whole_prompt_tokens
from enginebench.analyse.row import CellId
from enginebench.analyse.summary import DepthPoint
from enginebench.results.folder import ResultsFolder
from enginebench.study.workload import Cell, Workload

_MOST_POINTS = 8
_LEAST_REQUESTS_PER_POINT = 3


def conversation_figures(requests: pl.DataFrame) -> dict[str, Any]:
    """Return columns of a row, or none where no conversation had a second turn."""
    c = pl.col
    is_later = c("turn") > 1
    if not requests.select(is_later.any()).item():
        return {}
    by_turn = requests.filter(c("error").is_null()).select(
        first_ttft_ms=c("ttft_ms").filter(~is_later).mean(),
        later_ttft_ms=c("ttft_ms").filter(is_later).mean(),
    )
    # A failed turn would make its conversation look quick.
    whole = requests.filter(c("error").is_null().all().over("round", "request"))
    conversations = whole.group_by("round", "request", maintain_order=True).agg(
        turns=pl.len(),
        conversation_s=c("end_s").max() - c("start_s").min(),
        conversation_wait_s=(c("end_s") - c("start_s")).sum(),
    )
    means = conversations.drop("round", "request").mean()
    return by_turn.row(0, named=True) | means.row(0, named=True)


def depth_points(stored: ResultsFolder) -> list[DepthPoint]:
    """Return the median TTFT at each depth, for conversations and for `depth_tokens`."""
    parts: dict[tuple[str, CellId], list[pl.DataFrame]] = {}
    for run in stored.runs:
        for key, cell in zip(run.cell_keys, run.cells, strict=True):
            if cell.workload.depth_tokens or has_conversations(cell.workload):
                own = run.tables.requests.select(
                    "cell", "phase", "turn", "ttft_ms", prompt=whole_prompt_tokens()
                ).filter(cell=key, phase="measured")
                parts.setdefault((run.variant, CellId.of(cell)), []).append(own)
    return [
        DepthPoint(
            variant=variant,
            **vars(CellId.of(cell)),
            series=_series(cell),
            **point,
        )
        for variant in stored.study.variants
        for cell in stored.study.cells
        if (tables := parts.get((variant, CellId.of(cell))))
        for point in _points(cell, pl.concat(tables).drop_nulls("ttft_ms"))
    ]


def has_conversations(workload: Workload) -> bool:
    return bool(workload.sessions) or workload.turns > 1


def _series(cell: Cell) -> str:
    """Return "deep" for the workload "deep depth 8192", which a list of depths has made."""
    if has_conversations(cell.workload):
        return cell.name
    return cell.name.removesuffix(f" depth {cell.workload.depth}")


def _points(cell: Cell, requests: pl.DataFrame) -> Iterator[dict[str, Any]]:
    c = pl.col
    figures = {"ttft_p50_ms": c("ttft_ms").median(), "requests": pl.len()}
    if not has_conversations(cell.workload):
        if requests.height:
            yield {"context_tokens": cell.workload.depth} | requests.select(**figures).row(
                0, named=True
            )
        return
    for turns, is_own in (("first", c("turn") == 1), ("later", c("turn") > 1)):
        own = requests.filter(is_own).drop_nulls("prompt")
        count = min(max(own.height // _LEAST_REQUESTS_PER_POINT, 1), _MOST_POINTS)
        # The groups are about equally large, and prompts of one length stay together.
        group = (c("prompt").rank("min") - 1) * count // pl.len()
        points = own.group_by(group.alias("group")).agg(
            context_tokens=c("prompt").median(), **figures
        )
        for point in points.sort("group").drop("group").iter_rows(named=True):
            yield {"turns": turns} | point
