"""A classifier on two numeric columns: the classes, and the boundary between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from galton.errors import DataError
from galton.present.plots.marks import MOST_POINTS, heading, key, label_axis, points, sampled
from galton.present.plots.sample import Sample, spread_rows
from galton.present.style import INK, colour, plain
from galton.present.summary import formula_text

MARKERS = ("o", "^", "s", "D", "v", "P")
SIDES = LinearSegmentedColormap.from_list("sides", ["#dceaf6", "#ffffff", "#fbe6d8"])


def boundary(sample: Sample, axes: Axes) -> None:
    x, y, probability = surface(sample)
    if probability.ndim == 2:
        axes.contourf(x, y, probability, np.linspace(0, 1, 12), cmap=SIDES, zorder=0)
        crossed = draw_contour(axes, x, y, probability - 0.5, colors=INK, linewidths=1.7)
        remark = "The line is p = 0.5." if crossed else "The probability never crosses 0.5 here."
    else:
        for at in range(probability.shape[2]):
            lead = probability[..., at] - np.delete(probability, at, axis=2).max(axis=2)
            axes.contourf(x, y, lead, [0, 1.01], colors=[colour(at)], alpha=0.1, zorder=0)
            draw_contour(axes, x, y, lead, colors=INK, linewidths=1.0)
        remark = "Each region is where one class is likeliest."
    n_shown = draw_classes(axes, sample)
    key(axes, sample.model.response.classes, MARKERS, title=plain(sample.model.response_label, 24))
    heading(axes, formula_text(sample.model), f"{remark} {sampled(n_shown, sample.model.statistics.n_rows)}")


def surface(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probability on a grid that reaches a little beyond the rows, if the formula allows."""

    def within(margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, second = sample.predictors
        x, y = np.meshgrid(first.grid(160, margin), second.grid(160, margin))
        probability = sample.predict({first.name: x.ravel(), second.name: y.ravel()})
        return x, y, probability.reshape(*x.shape, *probability.shape[1:])

    try:
        return within(0.05)
    except DataError:  # such as the log of a negative number
        return within(0.0)


def draw_contour(axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, **look: Any) -> bool:
    """Where the values are zero. Returns whether they are anywhere."""
    crossed = bool((values < 0).any() and (values > 0).any())
    if crossed:
        axes.contour(x, y, values, [0.0], zorder=4, **look)
    return crossed


def draw_classes(axes: Axes, sample: Sample, tints: tuple[str, ...] = ()) -> int:
    """Returns how many rows it drew. A proportion is drawn as its commoner class."""
    first, second = sample.predictors
    shown = spread_rows(len(sample.y), MOST_POINTS / len(sample.y))
    codes = np.rint(sample.y[shown])
    for at in range(len(sample.model.response.classes)):
        rows, tint = shown[codes == at], tints[at] if tints else colour(at)
        points(axes, first.values[rows], second.values[rows], sample.weights[rows], tint, MARKERS[at % len(MARKERS)])
    label_axis(axes.xaxis, first)
    label_axis(axes.yaxis, second)
    axes.grid(False)
    return len(shown)
