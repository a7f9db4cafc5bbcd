"""What several plots draw: points that stay legible in any number, axes for a column, and titles."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from galton.present.plots.sample import Variable
from galton.present.style import MUTED, colour, legend, plain

Panel = Callable[[Axes], None]
MOST_POINTS = 4_000
GUIDE: dict[str, Any] = {"color": MUTED, "lw": 0.9, "ls": (0, (4, 3)), "zorder": 1}
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
SLATE = "#5f6c7b"
HALO = [withStroke(linewidth=3.6, foreground="white", alpha=0.7)]  # lifts a line off the points
DENSITY = LinearSegmentedColormap.from_list("density", ["#d5dae0", "#6b7886"])


def heading(axes: Axes, title: str, remark: str = "", indent: float = 0.0) -> None:
    """A title, over a quieter line on how to read the plot. `indent` is the inches that long tick labels will take."""
    if axes.get_yscale() == "linear" and not 1e-5 < np.abs(axes.get_ylim()).max() < 1e9:
        axes.yaxis.set_major_formatter("{x:.6g}")  # a shared power of ten would sit where the remark does
    width = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    width = max(width - indent, 1.5)
    lines = textwrap.wrap(remark, int(16.5 * width))
    axes.set_title(plain(title, int(13 * width)), pad=9 + 11 * len(lines))
    if lines:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
        axes.annotate("\n".join(lines), (0, 1), (0, 6), color=MUTED, fontsize=8.5, **place)


def points(
    axes: Axes, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, color: str = SLATE, marker: str = "o"
) -> None:
    """Rows that coincide make one larger point."""
    distinct, places = np.unique(x + 1j * y, return_inverse=True)
    if not len(distinct):
        return
    amount = np.bincount(places, weights)
    size = np.clip(900 / np.sqrt(len(distinct) + 400) - 8, 6, 34) * np.clip(amount / np.median(amount), 0.25, 6)
    alpha = float(np.clip(6 / len(distinct) ** 0.45, 0.3, 0.8))
    size = size if np.ptp(size) else size[0]
    many = len(distinct) > (200 if size.ndim else 1000)  # which would swell an SVG
    axes.scatter(distinct.real, distinct.imag, size, color, marker=marker, alpha=alpha, linewidths=0, rasterized=many)


def cloud(axes: Axes, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> None:
    """Points, or their density if they are many. A lone row still shows."""
    finite = np.isfinite(x) & np.isfinite(y)
    if np.count_nonzero(finite) <= MOST_POINTS:
        points(axes, x[finite], y[finite], None if weights is None else weights[finite])
    else:
        axes.hexbin(
            x[finite], y[finite], gridsize=80, mincnt=1, cmap=DENSITY, norm=LogNorm(), linewidths=0.2, rasterized=True
        )


def label_axis(axis: Axis, variable: Variable) -> None:
    axis.set_label_text(plain(variable.label, 50))
    if variable.is_date:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif levels := variable.names:
        shown = range(0, len(levels), -(-len(levels) // 20))
        labels = [plain(levels[at], 18) for at in shown]
        crowded = len(labels) * max(map(len, labels)) > 40
        axis.set_ticks(shown, labels, **SLANTED if crowded else {})
        axis.grid(False)
        axis.axes.set_xlim(-0.6, len(levels) - 0.4)


def key(axes: Axes, labels: Sequence[object], markers: Sequence[str] = (), **options: object) -> None:
    """A legend for the palette's colours, as lines or as markers."""
    handles = [
        Line2D(
            [], [], color=colour(at), marker=markers[at % len(markers)] if markers else "", ls="" if markers else "-"
        )
        for at in range(len(labels))
    ]
    legend(axes, handles, labels, handlelength=1.2, alignment="left", ncols=1 + len(labels) // 9, **options)


def sampled(n_shown: int, n_rows: int) -> str:
    return f"A sample of {n_shown:,} rows in {n_rows:,}." if n_shown < n_rows else ""
