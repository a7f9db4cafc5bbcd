"""Every class's probability along one column, stacked, so that the borders are the cumulative probabilities."""

from __future__ import annotations

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from galton.present.plots.marks import heading, label_axis
from galton.present.plots.sample import Sample, Variable
from galton.present.style import colour, legend, plain

MOST_NAMED = 12


def stacked(sample: Sample, along: Variable, axes: Axes) -> None:
    model, grid = sample.model, along.grid()
    shares, classes = sample.predict({along.name: grid}).T, model.response.classes
    ramp = matplotlib.colormaps["viridis_r"](np.linspace(0.05, 0.9, len(classes)))
    tints = [ramp[at] if model.family.n_thresholds else colour(at) for at in range(len(classes))]
    for share, top, tint in zip(shares, shares.cumsum(axis=0), tints, strict=True):
        if along.levels:
            axes.bar(grid, share, 0.7, top - share, color=tint, ec="white", lw=0.5)
        else:
            axes.fill_between(grid, top - share, top, color=tint, ec="white", lw=0.5)
    named = np.unique(np.linspace(0, len(classes) - 1, MOST_NAMED).round().astype(int))[::-1]
    patches, title = [Patch(color=tints[at]) for at in named], plain(model.response_label, 24)
    legend(axes, patches, [classes[at] for at in named], title=title, loc="upper left", bbox_to_anchor=(1, 1))
    label_axis(axes.xaxis, along)
    axes.set(ylim=(0, 1), ylabel="Probability")
    axes.margins(x=0.04 * bool(along.levels))
    axes.grid(False)
    heading(axes, f"Classes by {along.label}", "Other columns at typical values." * (len(sample.predictors) > 1))
