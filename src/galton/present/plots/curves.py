"""The mean against one column: with the rows, as the picture of a small model, or alone, as a partial effect."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from galton.errors import DataError
from galton.formula.syntax import column_names
from galton.inference.scores import equal_groups
from galton.present.plots.marks import HALO, MOST_POINTS, SLATE, cloud, heading, key, label_axis, points, sampled
from galton.present.plots.sample import Sample, Variable, spread_rows
from galton.present.style import colour, plain
from galton.present.summary import formula_text

MOST_GROUPS = 6
MOST_OUTCOMES = 200  # more zeros and ones than this are a smear, so their shares are drawn


def curve(sample: Sample, along: Variable, by: Variable | None, level: float, axes: Axes) -> None:
    about_rows = draw_rows(axes, sample, along, by)
    banded = _draw_means(axes, sample, along, by, level)
    band = f" with its {100 * level:g}% confidence {'interval' if along.levels else 'band'}" if banded else ""
    mean = "probability" if sample.model.response.classes else "mean"
    heading(axes, formula_text(sample.model), f"Fitted {mean}{band}. {about_rows}")


def effect(sample: Sample, along: Variable, level: float, axes: Axes) -> None:
    _draw_means(axes, sample, along, _partner(sample, along), level)
    if not along.levels:
        rug = np.unique(np.quantile(along.values, np.linspace(0, 1, 100), method="nearest"))
        axes.vlines(rug, 0, 0.025, SLATE, lw=0.7, alpha=0.5, transform=axes.get_xaxis_transform())
    heading(axes, f"Effect of {along.label}", "Other columns at typical values." * (len(sample.predictors) > 1))


def can_group(sample: Sample, variable: Variable) -> bool:
    return 0 < len(variable.levels) <= MOST_GROUPS and not sample.model.family.per_class


def _partner(sample: Sample, along: Variable) -> Variable | None:
    """A small factor that this column interacts with, since its effect differs by level."""
    for term in sample.model.predictors.encoding.formula.terms:
        names = {name for variable in term for name in column_names(variable)}
        for other in sample.predictors if along.name in names else ():
            if other is not along and other.name in names and can_group(sample, other):
                return other
    return None


def label_mean(axes: Axes, sample: Sample) -> None:
    response = sample.model.response
    if not response.classes:
        axes.set_ylabel(plain(sample.response()[1], 36))
    elif sample.model.family.per_class or response.counted:
        axes.set_ylabel("Probability")
    else:
        axes.set_ylabel(f"Probability that {plain(sample.model.response_label, 20)} = {plain(response.classes[1], 14)}")


def _draw_means(axes: Axes, sample: Sample, along: Variable, by: Variable | None, level: float) -> bool:
    """One series, or one for each class or each level of `by`. Returns whether they have limits."""
    model, grid = sample.model, along.grid()
    settings = [{}] if by is None else [{by.name: np.full(len(grid), code)} for code in by.grid()]
    try:
        series = [sample.predict({along.name: grid} | setting, level) for setting in settings]
    except DataError:  # the fit has no covariance, or keeps only part of it
        series = [sample.predict({along.name: grid} | setting)[..., None] for setting in settings]
    if model.family.per_class:
        series = list(series[0].transpose(1, 0, 2))
        key(axes, model.response.classes, title=plain(model.response_label))
    elif by is not None:
        key(axes, by.levels, title=plain(by.label))
    for at, values in enumerate(series):
        mean, *limits = values.T
        if along.levels:
            places, small = grid + _dodge(at, len(series)), len(grid) > 30
            axes.plot(places, mean, "o", color=colour(at), ms=3 if small else 7, mec="white", mew=0.8 * (not small))
            if limits:
                axes.vlines(places, *limits, color=colour(at), lw=0.8 if small else 2)
        else:
            axes.plot(grid, mean, color=colour(at), zorder=4, path_effects=HALO)
            if limits:
                axes.fill_between(
                    grid, *limits, color=colour(at), alpha=0.16, lw=0, zorder=3 * (len(sample.y) > MOST_POINTS)
                )
    label_axis(axes.xaxis, along)
    label_mean(axes, sample)
    return series[0].shape[1] > 1


def _dodge(index: int, count: int) -> float:
    return (index - (count - 1) / 2) * min(0.7 / count, 0.25)


def draw_rows(axes: Axes, sample: Sample, along: Variable, by: Variable | None = None) -> str:
    """Returns what the reader should know of them."""
    model, x, y = sample.model, along.values, sample.response()[0]
    n_rows, classes = model.statistics.n_rows, model.response.classes
    if classes:
        pooled = len(y) > MOST_OUTCOMES or bool(along.levels) or model.family.per_class
    else:  # the rare rows with a claim would flatten the curve against the axis
        pooled = len(y) > MOST_OUTCOMES and not model.is_least_squares and bool(np.mean(y == 0) > 0.5)
    if not pooled and by is None and not along.levels:
        cloud(axes, x, y, sample.weights)
        if len(y) > MOST_POINTS:
            return f"Shading is the density of rows. {sampled(len(y), n_rows)}"
        uneven = np.ptp(sample.weights) > 0
        return f"Larger points hold more {'weight' if uneven else 'rows'}." * bool(
            uneven or len(np.unique(x + 1j * y)) < len(y)
        )
    shown = spread_rows(len(y), 1.0 if pooled else MOST_POINTS / len(y))
    groups = [shown] if by is None else [shown[by.values[shown] == code] for code in by.grid()]
    for at, rows in enumerate(groups):
        if pooled:
            places, shares = _shares(along, rows, model.family.outcomes(y[rows]), sample.exposure[rows])
            for index, share in enumerate(shares):
                shift = _dodge(at + index, len(groups) * len(shares)) if along.levels else 0.0
                tint = SLATE if by is None and len(shares) == 1 else colour(at + index)
                axes.plot(places + shift, share, "o", ms=10 if along.levels else 4.5, mfc="none", mec=tint, alpha=0.8)
        else:
            jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(rows)) if along.levels else 0.0
            tint = colour(at) if by else "#9aa5b1"
            points(axes, x[rows] + jitter, y[rows], sample.weights[rows], tint)
    return f"Circles are observed {'shares' if classes else 'means'}. " * pooled + sampled(len(shown), n_rows)


def _shares(
    along: Variable, rows: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The mean, or each class's share, at each level or in runs of about equal weight."""
    distinct, groups = np.unique(along.values[rows], return_inverse=True)
    n_groups = int(np.clip(np.sqrt(len(rows)) / 2, 4, 30))
    if not along.levels and len(distinct) > n_groups:
        groups = equal_groups(np.bincount(groups, weights), n_groups)[groups]
    total = np.bincount(groups, weights)
    places, *shares = (
        np.bincount(groups, weights * v) / total for v in (along.values[rows], *np.atleast_2d(observed.T))
    )
    return places, shares
