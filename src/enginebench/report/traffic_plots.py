"""The plot of TTFT against the depth of the context."""

from typing import Any

import plotnine as p9
from mizani.labels import label_comma

from enginebench.analyse.summary import Summary
from enginebench.report.style import Style, few_breaks

_MOST_PANELS = 8
_TITLE_COLUMNS = 40


class TrafficPlots:
    def __init__(self, summary: Summary, style: Style) -> None:
        self._summary, self._style = summary, style

    def depth(self) -> p9.ggplot | None:
        points = self._summary.depths
        if not points:
            return None
        titles = self._style.labels(
            [p.series + p.cell.load for p in points], "cell", _TITLE_COLUMNS
        )
        shown = list(titles)[:_MOST_PANELS]
        rows: list[dict[str, Any]] = [
            {
                "variant": point.variant,
                "panel": titles[title],
                "is_first": point.turns == "first",
                "tokens": point.context_tokens,
                "ms": point.ttft_p50_ms,
            }
            for point in points
            if (title := point.series + point.cell.load) in shown
        ]
        remarks = []
        if any(row["is_first"] for row in rows):
            remarks.append("Hollow points are first turns, and filled points are later turns.")
        if len(shown) < len(titles):
            remarks.append(f"The first {len(shown)} of {len(titles)} loads; the tables hold all.")
        caption = self._style.caption({row["variant"] for row in rows}, " ".join(remarks))
        frame = self._style.frame(rows, "panel")
        first, later = frame[frame["is_first"]], frame[~frame["is_first"]]
        height = 0.6 + 2.6 * self._style.panel_rows(len(shown), 2)
        return (
            self._style.plot(frame, height, caption, x="tokens", y="ms")
            + p9.geom_line(data=later, show_legend=False)
            + p9.geom_point(p9.aes(shape="variant", fill="variant"), later, size=2.5)
            + p9.geom_point(
                p9.aes(shape="variant"), first, size=2.5, fill="white", show_legend=later.empty
            )
            + p9.expand_limits(x=0, y=0)
            + p9.scale_x_continuous(breaks=few_breaks, labels=label_comma())
            + p9.scale_y_continuous(labels=lambda ticks: [f"{tick:,g}" for tick in ticks])
            + self._style.facets("panel", len(shown), 2, "free")
            + p9.labs(x="Depth of the context (tokens)", y="Median time to first token (ms)")
        )
