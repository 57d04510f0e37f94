"""The look of the plots, and labels that any name survives."""

import textwrap
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, Literal, TypeVar

import matplotlib as mpl
import pandas as pd
import plotnine as p9
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from mizani.breaks import breaks_extended

from enginebench.analyse.metrics import METRICS
from enginebench.analyse.wording import listed
from enginebench.report.palette import colours, line_types, markers

WIDTH_IN = 7.5
_PHONE_WIDTH_IN = 3.6
"""A phone shows this at about 100 pixels to the inch, so 8-point text is 11 pixels high."""
MOST_PANELS = 8
_BASE_FONT = "DejaVu Sans"
_FAMILIES = (
    _BASE_FONT,
    "Noto Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)
_LINE_COLUMNS = 24
_MOST_LINES = 3
_AXIS_TITLE_COLUMNS = 28
_PHONE_LEGEND_COLUMNS = 48
_T = TypeVar("_T")


class Style:
    def __init__(self, variants: list[str], other_text: str, *, is_narrow: bool = False) -> None:
        """A narrow style is for phones: it stacks the panels, and wraps the text sooner."""
        self.is_narrow = is_narrow
        self.width_in = _PHONE_WIDTH_IN if is_narrow else WIDTH_IN
        self.text_columns = 52 if is_narrow else 110
        self._families, self._undrawable = _fonts_for("".join(variants) + other_text)
        self.names = self.labels(variants, "variant", 18 if is_narrow else _LINE_COLUMNS)

    def panel_rows(self, panels: int, most_columns: int) -> int:
        return panels if self.is_narrow else -(-panels // most_columns)

    def facets(
        self,
        column: str,
        panels: int,
        most_columns: int,
        scales: Literal["fixed", "free", "free_x"],
    ) -> p9.facet_wrap:
        columns = 1 if self.is_narrow else min(panels, most_columns)
        return p9.facet_wrap(column, scales=scales, ncol=columns)

    def labels(self, names: list[str], kind: str, width: int = _LINE_COLUMNS) -> dict[str, str]:
        """Wrapped, distinct, and numbered where no installed font can draw them."""
        found: dict[str, str] = {}
        for number, name in enumerate(dict.fromkeys(names), 1):
            is_wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in name)
            lines = textwrap.wrap(name, width * 2 // 3 if is_wide else width)
            if len(lines) > _MOST_LINES:
                lines = [*lines[: _MOST_LINES - 1], "…" + lines[-1]]
            label = "\n".join(lines)
            if self._undrawable & set(name):
                label = f"{kind} {number}: " + "".join(
                    c for c in label if c not in self._undrawable
                )
            found[name] = f"{label} ({number})" if label in found.values() else label
        return found

    def frame(self, rows: list[dict[str, Any]], *ordered: str) -> pd.DataFrame:
        """Variants keep the study's order, and the named columns that of their first rows."""
        frame = pd.DataFrame(rows)
        frame["variant"] = pd.Categorical(
            frame["variant"].map(self.names), list(self.names.values())
        )
        for column in ordered:
            frame[column] = pd.Categorical(frame[column], list(dict.fromkeys(frame[column])))
        return frame

    def caption(self, shown: Collection[str], limit: str = "") -> str:
        """Says what a plot leaves out. `shown` holds the variants that it has a figure for."""
        absent = [label.replace("\n", " ") for n, label in self.names.items() if n not in shown]
        words = f"No figure to show for {listed(absent, 6)}. " if absent else ""
        return textwrap.fill(words + limit, self.text_columns)

    def plot(
        self, frame: pd.DataFrame, height_in: float, caption: str, **mapping: str
    ) -> p9.ggplot:
        every = list(self.names.values())
        names = [name for name in every if name in set(frame["variant"])]
        longest = max(len(line) for name in names for line in name.splitlines())
        in_a_row = min(_PHONE_LEGEND_COLUMNS // (longest + 7), 3) if self.is_narrow else 3
        legend_rows = -(-len(names) // max(in_a_row, 1))
        legend_in = legend_rows * (0.1 + 0.16 * max(name.count("\n") + 1 for name in names))
        # One each: a shared guide would keep only the last scale's keys.
        guides = {
            name: p9.guide_legend(nrow=legend_rows, override_aes={"alpha": 1})
            for name in ("color", "fill", "shape", "linetype")
        }
        return (
            p9.ggplot(frame, p9.aes(color="variant", **mapping))
            + p9.scale_color_manual(colours(every), breaks=names, name=" ")
            + p9.scale_fill_manual(colours(every), breaks=names, name=" ")
            + p9.scale_shape_manual(markers(every), breaks=names, name=" ")
            + p9.scale_linetype_manual(line_types(every), breaks=names, name=" ")
            + p9.guides(**guides)
            + self.look(height_in + legend_in, caption)
        )

    def look(self, height_in: float, caption: str) -> list[Any]:
        """Return the theme and the caption, for a plot of this height without its caption."""
        caption_in = 0.17 * len(caption.splitlines())
        theme = p9.theme_bw(base_size=10) + p9.theme(
            text=p9.element_text(family=_BASE_FONT),
            axis_text=p9.element_text(size=8.5),
            strip_text=p9.element_text(size=8.5),
            legend_text=p9.element_text(ma="left", size=8.5),
            figure_size=(self.width_in, height_in + caption_in + 0.2 * self.is_narrow),
            plot_caption=p9.element_text(size=8, ha="left", ma="left"),
            plot_caption_position="plot",
            legend_position="top",
            # A legend is placed over the panel, which long labels push to the right on a phone.
            legend_justification="right" if self.is_narrow else "center",
            legend_key=p9.element_blank(),
            strip_background=p9.element_rect(fill="#f0f0f0"),
            panel_grid_minor=p9.element_blank(),
        )
        return [p9.labs(caption=caption or None), theme]

    def draw(self, plot: p9.ggplot) -> Figure:
        """plotnine would deal a list of fonts out to the labels, so each gets all of them here."""
        if self.is_narrow:
            plot += p9.labs(x=_wrapped(plot.labels.x), y=_wrapped(plot.labels.y))
        figure = plot.draw()
        for text in figure.findobj(Text):
            text.set_fontfamily(self._families)
        # While a figure has a layout engine, each save draws it twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        return figure


def few_breaks(limits: tuple[float, float]) -> list[float]:
    return list(breaks_extended(4)(limits))


def _wrapped(title: str | None) -> str:
    lines = (title or "").splitlines()
    return "\n".join(textwrap.fill(line, _AXIS_TITLE_COLUMNS) for line in lines)


def first_few(items: Iterable[_T], most: int, noun: str) -> tuple[list[_T], str]:
    """Return as many items as fit, and the words for a caption where that is not all."""
    distinct = list(dict.fromkeys(items))
    kept = distinct[: max(most, 1)]
    limit = f"The first {len(kept)} of {len(distinct)} {noun}; the tables hold all."
    return kept, limit if kept != distinct else ""


def with_direction(name: str, words: str = "") -> str:
    metric = METRICS[name]
    return (
        f"{words or metric.words}\n({'higher' if metric.higher_is_better else 'lower'} is better)"
    )


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Those of our families that are installed, and the characters that none of them draws."""
    if text.isascii():
        return [_BASE_FONT], set()
    installed = set(font_manager.get_font_names())
    families = [family for family in _FAMILIES if family in installed]
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    return families, {c for c in text if not any(font.get_char_index(ord(c)) for font in fonts)}


def use_plain_text() -> None:
    mpl.use("agg")
    mpl.rcParams.update({"text.parse_math": False, "svg.hashsalt": "enginebench"})
