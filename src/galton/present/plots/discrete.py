"""Residuals for counts and classes, whose own fall on curves and are far from normal even in a right model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from galton.families.family import Family
from galton.inference.diagnostics import normal_scores
from galton.inference.scores import equal_groups
from galton.inference.shares import Weighing
from galton.linalg.block import Block
from galton.model.model import Model
from galton.present.plots.marks import GUIDE, SLATE, heading, sampled
from galton.present.plots.residuals import against_normal
from galton.present.plots.sample import MOST_ROWS, spread_rows
from galton.present.style import BLUE, ORANGE
from galton.solvers.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The rows, or a sample of them. Several classes have no mean here, and only their tails."""

    model: Model
    mean: np.ndarray
    pearson: np.ndarray
    below: np.ndarray  # the probability of a smaller response; NaN where the model doesn't say
    above: np.ndarray
    share: np.ndarray
    copies: np.ndarray

    @staticmethod
    def of(model: Model, estimate: Estimate, weighing: Weighing) -> Outcomes:
        family = estimate.likelihood.family
        measure = partial(_measure, model, family, family.shaped(estimate.working), weighing)
        return Outcomes(model, *np.hstack(estimate.likelihood.blocks.gather(measure)))

    @property
    def have_distribution(self) -> bool:
        return bool(np.isfinite(self.below).all())

    @property
    def remark(self) -> str:
        return sampled(len(self.mean), self.model.statistics.n_rows)


def _measure(model: Model, family: Family, coef: np.ndarray, weighing: Weighing, block: Block) -> np.ndarray:
    block = block[spread_rows(len(block), MOST_ROWS / model.statistics.n_rows)]
    eta, (precision, share, copies), nothing = block.predictor(coef), weighing(block), np.full(len(block), np.nan)
    precision = precision / model.statistics.dispersion
    tails = family.tails(block.y, eta, precision) or (nothing, nothing)
    if family.per_class:
        return np.array([nothing, nothing, *tails, share, copies])
    return np.array([family.mean(eta), family.pearson(block.y, eta) * np.sqrt(precision), *tails, share, copies])


def binned(rows: Outcomes, axes: Axes) -> None:
    places = np.unique(rows.mean.astype(np.float32), return_inverse=True)[1]  # equal fitted values stay together
    n_bins = int(np.clip(np.sqrt(rows.copies.sum()), 4, 40))
    bins = equal_groups(np.bincount(places, rows.share), n_bins)[places]
    sizes = np.bincount(bins, rows.share)
    fitted, residual = (np.bincount(bins, rows.share * values) / sizes for values in (rows.mean, rows.pearson))
    margin = 1.96 * np.sqrt(np.bincount(bins, rows.share**2 / rows.copies)) / sizes
    axes.fill_between(fitted, -margin, margin, color=BLUE, alpha=0.12, lw=0)
    axes.axhline(0, **GUIDE)
    axes.scatter(fitted, residual, 26, np.where(np.abs(residual) > margin, ORANGE, SLATE), linewidths=0, zorder=3)
    if not rows.model.response.classes and fitted[-1] > 30 * fitted[0] > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Fitted value", ylabel="Mean Pearson residual")
    heading(axes, "Binned residuals", f"In a right model 19 in 20 lie in the band. {rows.remark}")


def quantiles(rows: Outcomes, axes: Axes) -> None:
    """Each row is drawn as often as its share says, so that a table of counts looks as its rows would."""
    count, ends = int(min(rows.copies.sum(), MOST_ROWS)), np.cumsum(rows.share)
    drawn = ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)
    scores = normal_scores(rows.below[drawn], rows.above[drawn], seed=0)
    against_normal(axes, scores[np.isfinite(scores)])
    axes.axline((0, 0), slope=1, color=BLUE, lw=1.3)
    axes.set_ylabel("Quantile residual")
    heading(axes, "Quantile residuals", f"In a right model they follow the line. {rows.remark}")
