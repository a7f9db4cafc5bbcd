"""Each group's effect, in order of size."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from galton.errors import DataError
from galton.inference.tails import critical_value
from galton.model.groups import GroupEffects
from galton.model.model import Model
from galton.present.plots.marks import Panel, heading
from galton.present.style import BLUE, MUTED, plain

MOST_NAMED, MOST_DRAWN, MOST_PANELS = 30, 400, 12


def caterpillars(model: Model, level: float) -> list[Panel]:
    if not model.groups:
        raise DataError("The caterpillar plot is for a model with absorbed or random effects.")
    panels = (partial(_draw, each, at, level) for each in model.groups for at in range(len(each.groups.names)))
    return list[Panel](panels)[:MOST_PANELS]


def _draw(fitted: GroupEffects, at: int, level: float, axes: Axes) -> None:
    effects = fitted.effects[:, at]
    order = np.argsort(effects, kind="stable")[: np.count_nonzero(~np.isnan(effects))]
    ranks = np.linspace(0, len(order) - 1, min(len(order), MOST_DRAWN)).round().astype(int)
    shown, named, remarks = order[ranks], len(order) <= MOST_NAMED, []
    axes.locator_params("x", nbins=6)
    if fitted.spread:
        axes.axvline(0, color=MUTED, linewidth=0.8)
        margin = critical_value(level, math.inf) * fitted.spread.se[shown, at]
        axes.hlines(
            ranks + 1,
            effects[shown] - margin,
            effects[shown] + margin,
            BLUE,
            linewidth=1.2 if named else 0.5,
            alpha=0.6,
        )
        remarks.append(f"with {100 * level:g}% intervals")
    axes.plot(effects[shown], ranks + 1, "o", color=BLUE, markersize=4 if named else 1.5)
    if named:
        levels = fitted.groups.levels
        axes.set_yticks(
            ranks + 1, [plain(str(levels[group]), 24) for group in shown], fontsize=7 if len(shown) > 18 else 9
        )
    else:
        axes.set_ylabel(f"Rank among {len(order):,} groups")
    remarks += [f"{len(shown)} groups shown, evenly by rank"] * (len(shown) < len(order))
    axes.set_xlabel("Effect on the linear predictor")
    heading(axes, f"{fitted.groups.names[at]} by {fitted.name}", "; ".join(remarks))
