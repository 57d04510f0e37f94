"""The look of the plots, and labels that any name survives."""

import textwrap
import unicodedata
from collections.abc import Collection
from typing import Any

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
_CAPTION_COLUMNS = 110


class Style:
    def __init__(self, variants: list[str], other_text: str) -> None:
        self._families, self._undrawable = _fonts_for("".join(variants) + other_text)
        self.names = self.labels(variants, "variant")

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
        return textwrap.fill(words + limit, _CAPTION_COLUMNS)

    def plot(
        self, frame: pd.DataFrame, height_in: float, caption: str, **mapping: str
    ) -> p9.ggplot:
        every = list(self.names.values())
        names = [name for name in every if name in set(frame["variant"])]
        legend_rows = -(-len(names) // 3)
        legend_in = legend_rows * (0.1 + 0.16 * max(name.count("\n") + 1 for name in names))
        caption_in = 0.17 * len(caption.splitlines())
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
            + p9.labs(caption=caption or None)
            + p9.guides(**guides)
            + p9.theme_bw(base_size=10)
            + p9.theme(
                text=p9.element_text(family=_BASE_FONT),
                legend_text=p9.element_text(ma="left"),
                figure_size=(WIDTH_IN, height_in + legend_in + caption_in),
                plot_caption=p9.element_text(size=8, ha="left", ma="left"),
                legend_position="top",
                legend_key=p9.element_blank(),
                strip_background=p9.element_rect(fill="#f0f0f0"),
                panel_grid_minor=p9.element_blank(),
            )
        )

    def draw(self, plot: p9.ggplot) -> Figure:
        """plotnine would deal a list of fonts out to the labels, so each gets all of them here."""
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
