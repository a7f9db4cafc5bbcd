"""Each smooth's own share of the linear predictor. It needs no rows, so a saved model can draw it."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from galton.errors import DataError
from galton.formula.coding import CodedTerm
from galton.formula.smooths.basis import Smooth
from galton.formula.syntax import Node, label
from galton.inference.tails import critical_value
from galton.model.model import Model
from galton.present.entries import Wording
from galton.present.plots.curves import MOST_GROUPS, Series
from galton.present.plots.marks import GUIDE, Panel, heading, label_axis
from galton.present.plots.sample import Variable
from galton.present.plots.surface import SIZE, contours
from galton.present.style import plain

MOST_PANELS = 12


def smooths(model: Model, level: float, wording: Wording) -> list[Panel]:
    panels: list[Panel] = []
    for term, smooth in model.predictors.encoding.smooths:
        runs, along = np.reshape(model.spans[term.name], (-1, smooth.width)), _axes(model, term, smooth, wording)
        curves = [curve for curve in model.curves if curve.term == term.name]
        if len(along) == 1 and 1 < len(runs) <= MOST_GROUPS:
            series = _series(model, smooth, runs, along[0], level, [each.level for each in curves], term.variables[1])
            panels.append(partial(_curves, model, series, term.name, f"Each level's curve{series.remark(level)}."))
            continue
        for run, curve in zip(runs[:MOST_PANELS], curves, strict=False):
            if along[1:]:
                panels.append(partial(_surface, smooth, model.coef[run], along, curve.name, curve.edf))
            else:
                series = _series(model, smooth, run[None], along[0], level, [], term.variables[0])
                panels.append(
                    partial(_curves, model, series, curve.name, f"edf {curve.edf:.1f}{series.remark(level)}.")
                )
    if not panels:
        raise DataError('The smooths plot is for a model with s() or te(). Try "effects".')
    return panels[:MOST_PANELS]


def _axes(model: Model, term: CodedTerm, smooth: Smooth, wording: Wording) -> list[Variable]:
    assert term.smooth is not None
    return [
        Variable(name, np.array(knots), is_date=model.inputs.get(name) == "date", label=wording.column(model, name))
        for name, knots in zip(map(label, term.smooth.arguments), smooth.knots, strict=True)
    ]


def _series(
    model: Model, smooth: Smooth, runs: np.ndarray, along: Variable, level: float, names: list[str | None], by: Node
) -> Series:
    columns, found = smooth(grid := along.grid()), []
    for run in runs:
        rows = np.zeros((len(grid), len(model.coef)))
        rows[:, run] = columns
        errors = np.sqrt(model.variances_of(rows)) if model.covariance else np.full(len(grid), np.nan)
        found.append((rows @ model.coef)[:, None] + np.outer(errors, [0, -1, 1]) * critical_value(level, model.test_df))
        found[-1][:, 0] = rows @ model.coef
    return Series(along, grid, np.array(found), names, label(by))


def _curves(model: Model, series: Series, title: str, remark: str, axes: Axes) -> None:
    series.draw(axes)
    axes.axhline(0.0, **GUIDE)
    link = model.family.link.name
    axes.set_ylabel(
        plain(f"Contribution to {model.response_label}" if link == "identity" else f"On the {link} scale", 36)
    )
    heading(axes, title, remark)


def _surface(smooth: Smooth, coef: np.ndarray, along: list[Variable], title: str, edf: float, axes: Axes) -> None:
    x, y = np.meshgrid(along[0].grid(SIZE), along[1].grid(SIZE))
    held = [np.full(x.size, other.typical) for other in along[2:]]
    contours(axes, x, y, (smooth(x.ravel(), y.ravel(), *held) @ coef).reshape(x.shape))
    label_axis(axes.xaxis, along[0])
    label_axis(axes.yaxis, along[1])
    heading(axes, title, f"edf {edf:.1f}." + "".join(f" At {each.label} = {each.typical:g}." for each in along[2:]))
