"""The mean over two numeric columns, as contours."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from galton.formula.syntax import column_names
from galton.present.plots.marks import SLATE, heading, label_axis
from galton.present.plots.sample import Sample, Variable, spread_rows
from galton.present.style import INK

SIZE, REACH = 120, 12  # places along each axis; and how many of them from a row are still drawn
MOST_DOTS = 1_500
HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#f7fafd", "#b9d5ec", "#5b9bd0"])


def tensor_pairs(sample: Sample) -> list[tuple[Variable, Variable]]:
    """The pairs of columns that share a te()."""
    known = {variable.name: variable for variable in sample.predictors if not variable.levels}
    calls = sample.model.predictors.encoding.formula.smooths
    names = (dict.fromkeys(name for x in call.arguments for name in column_names(x) if name in known) for call in calls)
    return [(known[a], known[b]) for a, b in dict.fromkeys(pair for own in names for pair in combinations(own, 2))]


def surface(sample: Sample, first: Variable, second: Variable, axes: Axes) -> None:
    from scipy.ndimage import distance_transform_edt

    x, y = np.meshgrid(first.grid(SIZE), second.grid(SIZE))
    mean, model = sample.predict({first.name: x.ravel(), second.name: y.ravel()}), sample.model
    what = f"probability of {model.response.classes[-1]}" if model.response.classes else sample.response()[1]
    far = distance_transform_edt(np.histogram2d(second.values, first.values, SIZE)[0] == 0) > REACH
    contours(axes, x, y, np.where(far, np.nan, mean.reshape(SIZE, SIZE, -1)[..., -1]))
    shown = spread_rows(len(sample.y), MOST_DOTS / len(sample.y))
    axes.plot(first.values[shown], second.values[shown], ".", color=SLATE, ms=2, alpha=0.45, zorder=1)
    label_axis(axes.xaxis, first)
    label_axis(axes.yaxis, second)
    others = " Other columns at typical values." * (len(sample.predictors) > 2)
    heading(axes, f"{first.label} × {second.label}", f"Fitted {what}, blank far from the rows.{others}")


def contours(axes: Axes, x: np.ndarray, y: np.ndarray, heights: np.ndarray) -> None:
    heights = np.ma.masked_invalid(heights)
    if heights.count() and np.ptp(heights.compressed()) > 1e-12 * np.abs(heights).max():
        levels = axes.contourf(x, y, heights, 10, cmap=HEIGHTS, zorder=0).levels
        axes.contour(x, y, heights, levels, colors=INK, linewidths=0.7, linestyles="solid").clabel(fontsize=8)
    axes.grid(False)
