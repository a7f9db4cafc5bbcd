"""The mean against one column: with the rows, as the picture of a small model, or alone, as a partial effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from galton.errors import DataError
from galton.formula.syntax import column_names
from galton.inference.scores import equal_groups
from galton.present.plots.marks import (
    GUIDE,
    HALO,
    MOST_POINTS,
    SLATE,
    Panel,
    cloud,
    heading,
    key,
    label_axis,
    points,
    sampled,
)
from galton.present.plots.sample import Sample, Variable, spread_rows
from galton.present.style import colour, log_scale, plain
from galton.present.summary import formula_text

MOST_GROUPS = 6
MOST_OUTCOMES = 200  # more zeros and ones than this are a smear, so their shares are drawn


@dataclass(frozen=True, eq=False)
class Series:
    """Estimates along one column, for one group or several."""

    along: Variable
    grid: np.ndarray
    values: np.ndarray  # groups x places x (the estimate, then its limits if it has any)
    names: Sequence[object] = ()
    title: str = ""

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.values[..., 1:]).any())

    def remark(self, level: float) -> str:
        return f" with {100 * level:g}% confidence {'intervals' if self.along.levels else 'bands'}" * self.has_limits

    def draw(self, axes: Axes, joined: bool = False, over_rows: bool = False) -> None:
        for at, (mean, *limits) in enumerate(self.values.transpose(0, 2, 1)):
            if self.along.levels:
                places, small = self.grid + _dodge(at, len(self.values)) / (1 + 2 * joined), len(self.grid) > 30
                look = {"ms": 3 if small else 7, "mec": "white", "mew": 0.8 * (not small), "lw": 1.3}
                axes.plot(places, mean, "o-" if joined else "o", color=colour(at), **look)  # type: ignore[arg-type]
                if limits:
                    axes.vlines(places, *limits, color=colour(at), lw=0.8 if small else 2)
            else:
                axes.plot(self.grid, mean, color=colour(at), zorder=4, path_effects=HALO)
                if limits:
                    axes.fill_between(self.grid, *limits, color=colour(at), alpha=0.16, lw=0, zorder=3 * over_rows)
        if self.names:
            key(axes, self.names, title=plain(self.title, 24))
        label_axis(axes.xaxis, self.along)


def curve(sample: Sample, along: Variable, by: Variable | None, level: float, axes: Axes) -> None:
    about_rows, series = draw_rows(axes, sample, along, by), _typical_means(sample, along, by, level)
    series.draw(axes, over_rows=len(sample.y) > MOST_POINTS)
    label_mean(axes, sample)
    kind = "interval" if along.levels else "band"
    band = f" with its {100 * level:g}% confidence {kind}" if series.has_limits else ""
    mean = "probability" if sample.model.response.classes else "mean"
    mean += " in a typical group," * sample.model.is_mixed
    heading(axes, formula_text(sample.model), f"Fitted {mean}{band}. {about_rows}")


def effects(sample: Sample, columns: Sequence[Variable], level: float) -> list[Panel]:
    """On one scale, so that a weak effect looks weak."""
    panels = [_typical_means(sample, along, partner(sample, along), level) for along in columns]
    return [partial(_effect, sample, series, _span(panels)) for series in panels]


def _span(panels: Sequence[Series]) -> tuple[float, float] | None:
    """A limit far beyond all the estimates is cut off, or it would flatten every panel."""
    means, ends = (np.concatenate([each.values[..., part].ravel() for each in panels]) for part in (0, slice(None)))
    means, ends = means[np.isfinite(means)], ends[np.isfinite(ends)]
    if not len(means) or not np.ptp(ends):
        return None
    widths = np.concatenate([np.ptp(each.values, axis=2).ravel() for each in panels])
    reach = 2 * max(np.ptp(means), np.median(widths[~np.isnan(widths)]) if np.isfinite(widths).any() else 0)
    low, high = max(ends.min(), means.min() - reach), min(ends.max(), means.max() + reach)
    return low - 0.07 * (high - low), high + 0.05 * (high - low)


def _effect(sample: Sample, series: Series, span: tuple[float, float] | None, axes: Axes) -> None:
    series.draw(axes)
    _rug(axes, series.along)
    label_mean(axes, sample)
    axes.set_ylim(span)
    remark = "Other columns at typical values. " * (len(sample.predictors) > 1)
    remark += "Where it is blank, the data doesn't determine it." * bool(np.isnan(series.values[..., 0]).any())
    heading(axes, f"Effect of {series.along.label}", remark.strip())


def interaction(sample: Sample, series: Series, outcome: str, held: str, level: float, axes: Axes) -> None:
    series.draw(axes, joined=True)
    label_mean(axes, sample)
    if sample.offset is not None and not sample.model.response.classes:  # these means are at the rows' own offsets
        axes.set_ylabel(plain(sample.model.response_label, 36))
    title = f"{series.along.label} × {series.title}" + (outcome and f", for {outcome}")
    heading(axes, title, f"Adjusted means{series.remark(level)}{held}.")


def against_reference(
    sample: Sample, series: Series, reference: float, measure: str | None, level: float, part: str, axes: Axes
) -> None:
    """`measure` names the ratio, or is None for a difference. `part` titles the predictor, if there are several."""
    along = series.along
    series.draw(axes)
    axes.axhline(float(measure is not None), **GUIDE)
    axes.plot(reference, float(measure is not None), "D", color=SLATE, mfc="white", ms=6, zorder=5)
    _rug(axes, along)
    if measure:
        log_scale(axes, "y")
    link, response = sample.model.family.link.name, sample.model.response_label
    scale = f"in {response}" if link == "identity" else f"on the {link.replace('_', ' ')} scale"
    axes.set_ylabel(plain(part or measure or f"Difference {scale}", 44))
    [value] = group_names(along, np.array([reference]))
    heading(axes, f"{measure or 'Difference'} by {along.label}", f"Against {value}{series.remark(level)}.")


def group_names(variable: Variable, places: np.ndarray) -> list[str]:
    if variable.levels:
        return [variable.names[int(place)] for place in places]
    return [f"{value:g}" if isinstance(value, float) else str(value) for value in variable.stated(places)]


def _rug(axes: Axes, along: Variable) -> None:
    if not along.levels:
        rug = np.unique(np.quantile(along.values, np.linspace(0, 1, 100), method="nearest"))
        axes.vlines(rug, 0, 0.025, SLATE, lw=0.7, alpha=0.5, transform=axes.get_xaxis_transform())


def can_group(sample: Sample, variable: Variable) -> bool:
    return 0 < len(variable.levels) <= MOST_GROUPS and not sample.model.family.per_class


def interacting(sample: Sample) -> list[tuple[Variable, Variable]]:
    """The pairs of columns that share a term."""
    known = {variable.name: variable for variable in sample.predictors}
    terms = sample.model.predictors.encoding.formula.terms
    names = (dict.fromkeys(name for node in term for name in column_names(node) if name in known) for term in terms)
    return [(known[a], known[b]) for a, b in dict.fromkeys(pair for own in names for pair in combinations(own, 2))]


def partner(sample: Sample, along: Variable) -> Variable | None:
    """A small factor that this column interacts with, since its effect differs by level."""
    others = (second if first is along else first for first, second in interacting(sample) if along in (first, second))
    return next((other for other in others if can_group(sample, other)), None)


def label_mean(axes: Axes, sample: Sample) -> None:
    response = sample.model.response
    if not response.classes:
        axes.set_ylabel(plain(sample.response()[1], 36))
    elif sample.model.family.per_class or response.counted:
        axes.set_ylabel("Probability")
    else:
        axes.set_ylabel(f"Probability that {plain(sample.model.response_label, 20)} = {plain(response.classes[1], 14)}")


def _typical_means(sample: Sample, along: Variable, by: Variable | None, level: float) -> Series:
    """For one group, or for each class or each level of `by`."""
    model, grid = sample.model, along.grid()
    settings = [{}] if by is None else [{by.name: np.full(len(grid), code)} for code in by.grid()]
    try:
        series = [sample.predict({along.name: grid} | setting, level) for setting in settings]
    except DataError:  # the fit has no covariance, or keeps only part of it
        series = [sample.predict({along.name: grid} | setting)[..., None] for setting in settings]
    if model.family.per_class:
        return Series(along, grid, series[0].transpose(1, 0, 2), model.response.classes, model.response_label)
    return Series(along, grid, np.array(series), *(() if by is None else (by.names, by.label)))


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
