"""The plots that set speed against something else."""

from typing import Any

import plotnine as p9

from enginebench.analyse.metrics import E2E, THROUGHPUT
from enginebench.analyse.summary import Summary
from enginebench.report import sweeps
from enginebench.report.style import Style, with_direction
from enginebench.report.words import with_unit

_TRIAL_SHAPES = {"picked": "*", "tried": "o", "misses the targets": "v"}


class ChoicePlots:
    def __init__(self, summary: Summary, style: Style) -> None:
        self._summary, self._style = summary, style

    def quality(self) -> p9.ggplot | None:
        """Against the first baseline alone, since agreement with another is another scale."""
        summary, by = self._summary, self._summary.ranked_by
        if not (by and summary.quality):
            return None
        first = summary.quality[0]
        found = {r.candidate: r for r in summary.quality if r.baseline == first.baseline}
        figures = {first.baseline: first.floor, **found}
        reach = 1.5 * max((rank.value for rank in summary.ranking), default=0)
        rows: list[dict[str, Any]] = [
            {
                "variant": rank.variant,
                "agreement": own.agreement_pct,
                "left": own.low_pct,
                "right": own.high_pct,
                "value": rank.value,
                "low": rank.value if rank.low is None else rank.low,
                "high": min(rank.value if rank.high is None else rank.high, reach),
            }
            for rank in summary.ranking
            if (own := figures.get(rank.variant)) and own.agreement_pct is not None
        ]
        if len(rows) < 2:
            return None
        limit = "An interval is cut at the edge." * any(row["high"] == reach for row in rows)
        caption = self._style.caption({row["variant"] for row in rows}, limit)
        reference = self._style.names[first.baseline].replace("\n", " ")
        return (
            self._style.plot(self._style.frame(rows), 3, caption, x="agreement", y="value")
            + p9.geom_vline(xintercept=first.min_agreement_pct, linetype="dashed", color="#555555")
            + p9.geom_segment(p9.aes(x="left", xend="right", yend="value"), show_legend=False)
            + p9.geom_linerange(p9.aes(ymin="low", ymax="high"), show_legend=False)
            + p9.geom_point(p9.aes(shape="variant", fill="variant"), size=3)
            + p9.expand_limits(x=100, y=0)
            + p9.labs(
                x=f"Tokens that agree with {reference} (%)",
                y=with_direction(by.metric, with_unit(by.metric)),
            )
        )

    def trials(self) -> p9.ggplot | None:
        rows = [
            {"variant": search.variant, "latency": latency, "total": total}
            | {"kind": kind if kind in _TRIAL_SHAPES else "tried"}
            for search in self._summary.tuning
            for own in reversed(sweeps.by_settings(search))
            for kind in [sweeps.outcome(search, own)]
            if own[-1].status == "ok"
            and (latency := sweeps.mean(own, "e2e_ms"))
            and (total := sweeps.mean(own, "output_tokens_per_s"))
        ]
        if not rows:
            return None
        frame = self._style.frame(rows)
        return (
            self._style.plot(frame, 3.2, "", x="latency", y="total")
            + p9.geom_point(p9.aes(shape="kind", size="kind"), alpha=0.8, fill="none", stroke=0.9)
            + p9.scale_shape_manual(_TRIAL_SHAPES, name="  ")
            + p9.scale_size_manual(dict.fromkeys(_TRIAL_SHAPES, 2.5) | {"picked": 7}, guide=None)
            + p9.expand_limits(x=0, y=0)
            + p9.labs(x=E2E.axis, y=THROUGHPUT.axis)
            + p9.theme(legend_box="vertical" if self._style.is_narrow else "horizontal")
        )
