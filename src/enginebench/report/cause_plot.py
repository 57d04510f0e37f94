"""The picture of why one variant is slower: each sure gap, split into its parts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import plotnine as p9

from enginebench.analyse.causes.report import PART_WORDS, PARTS, Cause
from enginebench.analyse.summary import Summary
from enginebench.report.decision import signed_ms, sure_causes
from enginebench.report.style import MOST_PANELS, Style, few_breaks, first_few
from enginebench.report.words import where

# Paul Tol's light colours, on which dark text can be read. No variant has any of them.
_COLOURS = dict(zip(PARTS, ("#FFAABB", "#99DDFF", "#BBCC33", "#DDDDDD"), strict=True))
_LEAST_LABELLED_SHARE = 0.16
"""A narrower part of a bar has no room for its figure."""


def stacked(cause: Cause) -> Iterator[tuple[str, float, float]]:
    """Yield each part in words with its ends. Lost time stacks rightwards, saved time leftwards."""
    ends = {True: 0.0, False: 0.0}
    for part in PARTS:
        size_ms = cause.parts_ms[part]
        start = ends[size_ms > 0]
        ends[size_ms > 0] += size_ms
        yield PART_WORDS[part], start, start + size_ms


class CausePlot:
    def __init__(self, summary: Summary, style: Style) -> None:
        self._summary, self._style = summary, style

    def causes(self) -> p9.ggplot | None:
        style, causes = self._style, sure_causes(self._summary)
        if not causes:
            return None
        shown, limit = first_few(range(len(causes)), MOST_PANELS, "gaps")
        titles = [self._title(causes[index]) for index in shown]
        labels = style.labels(titles, "gap", style.text_columns - 12)
        rows: list[dict[str, Any]] = [
            {
                "panel": labels[title],
                "part": part,
                "start": start,
                "end": end,
                "middle": (start + end) / 2,
                "words": signed_ms(end - start) if is_wide else "",
            }
            for title, cause in zip(titles, causes, strict=False)
            for width_ms in [sum(map(abs, cause.parts_ms.values()))]
            for part, start, end in stacked(cause)
            for is_wide in [abs(end - start) > _LEAST_LABELLED_SHARE * width_ms]
        ]
        frame = pd.DataFrame(rows)
        frame["panel"] = pd.Categorical(frame["panel"], list(labels.values()))
        colours = {PART_WORDS[part]: colour for part, colour in _COLOURS.items()}
        title_lines = max(label.count("\n") + 1 for label in labels.values())
        height = 1.2 + len(labels) * (0.8 + 0.16 * title_lines)
        compared = {name for cause in self._summary.causes for name in cause.pair}
        return (
            p9.ggplot(frame)
            + p9.geom_rect(p9.aes(xmin="start", xmax="end", ymin=0, ymax=1, fill="part"))
            + p9.geom_vline(xintercept=0, color="#1b1f24")
            + p9.geom_text(p9.aes(x="middle", y=0.5, label="words"), size=9)
            + p9.scale_fill_manual(colours, limits=list(colours), name=" ")
            + p9.guides(fill=p9.guide_legend(nrow=2 if style.is_narrow else 1))
            + p9.scale_x_continuous(breaks=few_breaks)
            + p9.facet_wrap("panel", scales="free_x", ncol=1)
            + p9.labs(x="Extra time for each answer (ms)", y="")
            + style.look(height, style.caption(compared, limit))
            + p9.theme(
                axis_text_y=p9.element_blank(),
                axis_ticks_major_y=p9.element_blank(),
                panel_grid_major_y=p9.element_blank(),
            )
        )

    def _title(self, cause: Cause) -> str:
        return f"{cause.candidate} against {cause.baseline}{where(self._summary, cause.cell)}"
