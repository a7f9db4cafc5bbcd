"""A forest plot of any estimates: names on the left, intervals in the middle, and their numbers on the right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from galton.present.plots.marks import heading
from galton.present.style import BLUE, INK, MUTED, log_scale, plain, styled
from galton.present.text import display_width, interval_texts

FONT_SIZE, ROW_HEIGHT, MIDDLE = 9, 0.235, 3.3  # in points, inches and inches


@dataclass(frozen=True)
class Line:
    label: str
    values: tuple[float, float, float] | None = None  # the estimate and its limits, as they are to be drawn
    depth: int = 0
    is_reference: bool = False
    remark: str = ""  # in place of the numbers. A line with neither is a heading

    @property
    def is_heading(self) -> bool:
        return self.values is None and not (self.is_reference or self.remark)


@dataclass(frozen=True)
class Forest:
    """A panel: `compose([forest], forest.size)` is its figure."""

    lines: Sequence[Line]
    measure: str  # such as "Odds ratio"
    title: str
    remark: str = ""
    ratios: bool = False  # on a log axis, about 1
    level: float = 0.95

    @cached_property
    def _labels(self) -> list[str]:
        return ["   " * line.depth + plain(line.label, 56) for line in self.lines]

    @cached_property
    def _numbers(self) -> list[str]:
        """With their heading first."""
        has_limits = any(line.values and not np.isnan(line.values[1:]).all() for line in self.lines)
        return [self.measure + f" ({100 * self.level:g}% CI)" * has_limits, *map(self._written, self.lines)]

    def _written(self, line: Line) -> str:
        if line.values is None:
            return f"{self.ratios:d} (reference)" if line.is_reference else plain(line.remark, 36)
        estimate, interval = interval_texts(line.values, 3, self.ratios)
        return (estimate + (interval and f" ({interval})")).replace("-", "−").replace("e−", "e-")

    @property
    def size(self) -> tuple[float, float]:
        """In inches."""
        sides = (_width(self._labels) + _width(self._numbers)) / 72
        return MIDDLE + sides + 0.4, max(1.6 + ROW_HEIGHT * len(self.lines), 2.4)

    def __call__(self, axes: Axes) -> None:
        self._draw_marks(axes)
        axes.set_yticks(range(len(self.lines)), self._labels, color=INK, ha="left", size=FONT_SIZE)
        axes.tick_params(axis="y", length=0, pad=_width(self._labels) + 8)
        for text, line in zip(axes.get_yticklabels(), self.lines, strict=True):
            text.set_fontweight("bold" if line.is_heading else "normal")
        for row, number in enumerate(self._numbers, -1):
            look = {"size": FONT_SIZE, "va": "center", "color": MUTED if row < 0 else INK}
            axes.annotate(number, (1, row), (8, 0), axes.get_yaxis_transform(), "offset points", **look)  # type: ignore[arg-type]
        axes.set(ylim=(len(self.lines) - 0.4, -1.5), xlabel=self.measure)
        axes.grid(False, axis="y")
        axes.spines["left"].set_visible(False)
        heading(axes, self.title, self.remark, _width(self._labels) / 72 - 0.6)

    def _draw_marks(self, axes: Axes) -> None:
        rows = [row for row, line in enumerate(self.lines) if line.values]
        values = np.array([self.lines[row].values for row in rows], float).reshape(-1, 3)
        scaled = np.log(values) if self.ratios else values
        ends = np.array([(finite := np.r_[0.0, scaled[np.isfinite(scaled)]]).min(), finite.max()]).clip(-1e300, 1e300)
        ends += np.array([-0.06, 0.06]) * (np.ptp(ends) or 1.0)
        ends = np.exp(ends.clip(-200, 200)) if self.ratios else ends
        axes.plot(values[:, 0], rows, "s", color=BLUE, ms=5.5, zorder=3)
        lower, upper = values[:, 1:].clip(*ends).T
        axes.hlines(rows, lower, upper, BLUE, lw=1.5)  # one without a bound runs to the edge
        references = [row for row, line in enumerate(self.lines) if line.is_reference]
        axes.plot([float(self.ratios)] * len(references), references, "s", color=MUTED, mfc="white", ms=5.5, zorder=3)
        axes.axvline(float(self.ratios), color=MUTED, lw=0.9, zorder=1)
        axes.set_xlim(*ends)
        if self.ratios:
            log_scale(axes)
        else:
            axes.locator_params(axis="x", nbins=5)


def _width(texts: Sequence[str]) -> float:
    """Of the widest, in points, allowing for bold type. A wide character may come from another font."""
    with styled():
        font = FontProperties(size=FONT_SIZE, weight="bold")
        widths = (
            text_to_path.get_text_width_height_descent(text, font, False)[0] + 5 * (display_width(text) - len(text))
            for text in sorted(texts, key=display_width)[-5:]
        )
        return max(widths, default=0.0)
