"""Coefficients with their intervals, a row for each."""

from __future__ import annotations

import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from galton.formula.encoding import Encoding
from galton.formula.syntax import label
from galton.model.model import Model
from galton.present.plots.marks import heading, key
from galton.present.publication import ratio_name, variable_names
from galton.present.style import INK, MUTED, colour, log_scale, plain
from galton.present.text import display_width, number

MOST_MARKS = 30
LONGEST_LABEL = 40


def shown_columns(model: Model) -> tuple[np.ndarray, int]:
    """The design's columns to draw, in their own order, and how many there are besides the intercept."""
    n_runs = model.family.n_predictors
    strength = np.abs(model.coef if model.covariance is None else np.nan_to_num(model.statistic, nan=0.0))
    strength = strength.reshape(n_runs, -1).max(axis=0)
    columns = np.arange(int(model.predictors.intercept and len(strength) > 1), len(strength))
    usable = columns[~model.aliased[columns]]
    if len(usable) > MOST_MARKS and model.provenance.alpha and strength[usable].any():
        usable = usable[strength[usable] > 0]
    strongest = np.argsort(-strength[usable], kind="stable")[: max(MOST_MARKS // n_runs, 6)]
    return np.sort(usable[strongest]), len(columns)


def height(model: Model) -> float:
    """In inches."""
    return max(1.5 + len(shown_columns(model)[0]) * (0.1 + 0.15 * model.family.n_predictors), 2.4)


def coefficients(model: Model, limits: tuple[np.ndarray, np.ndarray], level: float, ratios: bool, axes: Axes) -> None:
    (columns, n_columns), n_runs = shown_columns(model), model.family.n_predictors
    values = np.array([model.estimates, *limits]).reshape(3, n_runs, -1)[:, :, columns]
    values = np.exp(values) if ratios else values
    for run, (estimate, lower, upper) in enumerate(values.transpose(1, 0, 2)):
        places = np.arange(len(columns)) + (run - (n_runs - 1) / 2) * 0.7 / n_runs
        axes.hlines(places, lower, upper, colour(run), lw=2)
        axes.plot(estimate, places, "o", color=colour(run), ms=6.5, mec="white", mew=0.7)
        for place, value in zip(places, estimate, strict=True):
            axes.text(
                1.02, place, _written(value), color=MUTED, size=8.5, va="center", transform=axes.get_yaxis_transform()
            )
    axes.axvline(float(ratios), color=MUTED, lw=0.9, zorder=1)
    indent = label_rows(axes, model, [model.predictors.names[column] for column in columns])
    axes.set_xlabel("Coefficient")
    if ratios:
        log_scale(axes)
        axes.set_xlabel(ratio_name(model))
    if model.family.per_class:
        classes = model.response.classes
        title = f"against {plain(classes[0], 16)}" if n_runs < len(classes) else None
        past_values = axes.transAxes + ScaledTranslation(0.6, 0, axes.figure.dpi_scale_trans)
        key(
            axes,
            classes[-n_runs:],
            ["o"],
            title=title,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            bbox_transform=past_values,
        )
    remark = "No standard errors." if model.covariance is None else f"With {100 * level:g}% intervals."
    if model.provenance.alpha and len(columns) < min(n_columns, max(MOST_MARKS // n_runs, 6)):
        remark += f" The other {n_columns - len(columns):,} are zero."
    elif len(columns) < n_columns:
        chosen = "largest" if model.covariance is None else "with the smallest p"
        remark += f" Of {n_columns:,}, the {len(columns)} {chosen}."
    heading(axes, f"{'Ratios' if ratios else 'Coefficients'} for {model.response_label}", remark, indent)


def _written(value: float) -> str:
    return number(value, 3).replace("-", "−")


def _described(model: Model, names: list[str]) -> list[str]:
    """With each column's label for its name, if that leaves room for a level."""
    about = model.provenance
    short = {name: shortened for name, _ in about.labels if len(shortened := about.label(name)) <= LONGEST_LABEL}
    return [re.sub(r"\[.*?\](?=:|$)|[^:\[]+", lambda part: short.get(part[0], part[0]), name) for name in names]


def label_rows(axes: Axes, model: Model, names: list[str]) -> float:
    """Returns roughly how many inches wider than numbers the labels are."""
    if isinstance(model.predictors, Encoding):  # C(race, ref='white') would leave no room for the level
        for node, short in variable_names(model.predictors).items():
            names = [name.replace(f"{label(node)}[", f"{short}[") for name in names]
    labels = [
        plain(shown, 36 if shown == name else 56) for name, shown in zip(names, _described(model, names), strict=True)
    ]
    axes.set_yticks(range(len(names)), labels, color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    indent = 0.065 * max(max(map(display_width, labels), default=0) - 8, 0)
    axes.locator_params(axis="x", nbins=6 if indent < 0.5 else 4)
    return indent
