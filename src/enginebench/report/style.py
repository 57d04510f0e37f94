"""The look of the plots, and labels that any name survives."""

import textwrap
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import matplotlib as mpl
import pandas as pd
import plotnine as p9
from matplotlib import font_manager, ft2font
from matplotlib.figure import Figure
from matplotlib.text import Text

from enginebench.report.palette import colours, markers

WIDTH_IN = 7.5
_BASE_FONT = "DejaVu Sans"
_LINE_COLUMNS = 24
_MOST_LINES = 3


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

    def plot(self, frame: pd.DataFrame, height_in: float, **mapping: str) -> p9.ggplot:
        names = list(self.names.values())
        legend_rows = -(-len(names) // 3)
        legend_in = legend_rows * (0.1 + 0.16 * max(name.count("\n") + 1 for name in names))
        # One each: a shared guide would keep only the last scale's keys.
        guides = {
            name: p9.guide_legend(nrow=legend_rows, override_aes={"alpha": 1})
            for name in ("color", "fill", "shape")
        }
        return (
            p9.ggplot(frame, p9.aes(color="variant", **mapping))
            + p9.scale_color_manual(colours(names), name=" ")
            + p9.scale_fill_manual(colours(names), name=" ")
            + p9.scale_shape_manual(markers(names), name=" ")
            + p9.guides(**guides)
            + p9.theme_bw(base_size=10)
            + p9.theme(
                text=p9.element_text(family=_BASE_FONT),
                legend_text=p9.element_text(ma="left"),
                figure_size=(WIDTH_IN, height_in + legend_in),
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
        return figure


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Installed font families that together draw the text, and the characters that none does."""
    families: list[str] = []
    missing = set(text) - set("\n\t")
    for path in _font_files():
        with suppress(RuntimeError, OSError, ValueError):  # a font that FreeType cannot use
            font = ft2font.FT2Font(path)
            drawn = {letter for letter in missing if font.get_char_index(ord(letter))}
            if not families or (drawn and font.scalable):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= drawn
        if not missing:
            break
    return families, missing


def _font_files() -> Iterator[str]:
    yield str(font_manager.findfont(_BASE_FONT))
    yield from sorted(
        font_manager.findSystemFonts(), key=lambda p: ("Sans" not in p, "Regular" not in p, p)
    )


def use_plain_text() -> None:
    mpl.use("agg")
    mpl.rcParams.update({"text.parse_math": False, "svg.hashsalt": "enginebench"})
