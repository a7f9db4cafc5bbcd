"""Residual diagnostics: against the fit, Q-Q, scale and leverage."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from galton.inference.sandwich import leverages
from galton.linalg.block import Block
from galton.model.model import Model
from galton.present.plots.marks import GUIDE, HALO, cloud, heading, points, sampled
from galton.present.plots.sample import MOST_ROWS, spread_rows
from galton.present.style import BLUE, ORANGE
from galton.solvers.estimate import Estimate

N_EXTREME = 5  # kept from each block of a large table, so that no sample hides an outlier


@dataclass(frozen=True, eq=False)
class Residuals:
    """Standardized by the dispersion, and by the leverage if the fit has one."""

    model: Model
    row: np.ndarray  # in the input, from 1
    in_sample: np.ndarray  # false for a row that was kept for being extreme
    eta: np.ndarray
    pearson: np.ndarray
    standard_pearson: np.ndarray
    standard_deviance: np.ndarray
    leverage: np.ndarray
    cook: np.ndarray

    @staticmethod
    def of(model: Model, estimate: Estimate, with_leverage: bool) -> Residuals:
        inverse = leverages(estimate) if with_leverage else None
        sizes, parts = zip(*estimate.likelihood.blocks.gather(partial(_measure, model, estimate, inverse)), strict=True)
        for start, part in zip(np.cumsum([1, *sizes]), parts, strict=False):
            part[0] += start
        row, in_sample, *values = np.concatenate(parts, axis=1)
        return Residuals(model, row.astype(int), in_sample > 0, *values)

    @property
    def remark(self) -> str:
        return sampled(len(self.row), self.model.statistics.n_rows)

    @property
    def lumpy(self) -> bool:
        """Whether the response can be a count or an exact zero, whose residuals aren't normal in a right model."""
        return not self.model.family.continuous

    @property
    def fitted_label(self) -> str:
        return "Fitted value" if self.model.family.link.name == "identity" else "Linear predictor"


def _measure(model: Model, estimate: Estimate, leverage: Callable | None, block: Block) -> tuple[int, np.ndarray]:
    family, eta, dispersion = model.family, block.predictor(estimate.working), model.statistics.dispersion
    hat = np.zeros(len(block)) if leverage is None else leverage(block)
    room = np.where(hat < 1 - 1e-10, 1 - hat, np.nan)
    error = np.sqrt(room * (dispersion if dispersion > 0 else math.nan))
    pearson = family.pearson(block.y, eta) * np.sqrt(block.weighted_once(np.ones(len(block))))
    deviance = np.copysign(np.sqrt(block.weighted_once(family.deviances(block.y, eta))), pearson)
    cook = np.square(pearson / error) * hat / (room * estimate.likelihood.width)
    in_sample = np.zeros(len(block), bool)
    in_sample[spread_rows(len(block), MOST_ROWS / model.statistics.n_rows)] = True
    kept = in_sample.copy()
    for size in () if kept.all() else (np.abs(pearson), cook, hat):
        kept[np.argsort(-size)[:N_EXTREME]] = True
    rows = np.arange(len(block)) if block.kept is None else np.flatnonzero(block.kept)
    n_input = len(block if block.kept is None else block.kept)
    if block.places:
        rows, n_input = block.places.rows, 0
    eta = family.own_predictor(block.y, eta)
    columns = np.array([rows, in_sample, eta, pearson, pearson / error, deviance / error, hat, cook])
    return n_input, columns[:, kept]


def against_fitted(rows: Residuals, axes: Axes) -> None:
    cloud(axes, rows.eta, rows.pearson)
    axes.axhline(0, **GUIDE)
    _trend(axes, rows.eta[rows.in_sample], rows.pearson[rows.in_sample])
    _name_largest(axes, rows, rows.eta, rows.pearson, np.abs(rows.pearson))
    axes.set(xlabel=rows.fitted_label, ylabel="Residual" if rows.model.is_least_squares else "Pearson residual")
    heading(axes, "Residuals against fitted", f"The trend is flat if no term is missing. {rows.remark}")


def against_normal(axes: Axes, values: np.ndarray) -> None:
    n, pad = len(values), 3 / 8 if len(values) <= 10 else 1 / 2
    expected = ndtri((np.arange(n) + 1 - pad) / (n + 1 - 2 * pad))
    shown = np.minimum(np.arange(n), np.arange(n)[::-1]) < 300  # both tails whole, and the middle thinned
    shown[:: max(n // 1000, 1)] = True
    points(axes, expected[shown], np.sort(values)[shown])
    axes.set_xlabel("Normal quantile")


def quantiles(rows: Residuals, axes: Axes) -> None:
    observed = rows.standard_deviance[rows.in_sample & np.isfinite(rows.standard_deviance)]
    against_normal(axes, observed)
    if len(observed) > 1:
        low, high = np.quantile(observed, [0.25, 0.75])
        axes.axline((0, (low + high) / 2), slope=(high - low) / (2 * ndtri(0.75)), color=BLUE, lw=1.3)
    kind = "residual" if rows.model.is_least_squares else "deviance residual"
    axes.set_ylabel(f"Standardized {kind}")
    reading = "Small counts stray even from a right model." if rows.lumpy else "Normal errors would follow the line."
    heading(axes, "Normal Q-Q", f"{reading} {rows.remark}")


def scale(rows: Residuals, axes: Axes) -> None:
    size = np.sqrt(np.abs(rows.standard_deviance))
    cloud(axes, rows.eta, size)
    _trend(axes, rows.eta[rows.in_sample], size[rows.in_sample])
    axes.set(xlabel=rows.fitted_label, ylabel="√|standardized residual|")
    axes.set_ylim(bottom=0)
    reading = (
        "Small counts tilt it even in a right model." if rows.lumpy else "The trend is flat if the variance is right."
    )
    heading(axes, "Scale against fitted", f"{reading} {rows.remark}")


def leverage(rows: Residuals, axes: Axes) -> None:
    cloud(axes, rows.leverage, rows.standard_pearson)
    axes.axhline(0, **GUIDE)
    _name_largest(axes, rows, rows.leverage, rows.standard_pearson, rows.cook)
    axes.set(xlim=(0, axes.get_xlim()[1]), ylim=axes.get_ylim(), xlabel="Leverage", ylabel="Standardized residual")
    axes.locator_params(axis="x", nbins=5)
    hat = np.linspace(0, min(axes.get_xlim()[1], 1), 100)[1:]
    edge = np.sqrt(0.5 * rows.model.statistics.rank * (1 - hat) / hat)
    visible = edge[-1] < np.abs(axes.get_ylim()).max()
    if visible:
        axes.plot(hat, np.column_stack([edge, -edge]), color=ORANGE, lw=1, ls=":")
    reading = "Cook's distance is 0.5 at the dotted line." if visible else "The most influential rows are numbered."
    heading(axes, "Residuals against leverage", f"{reading} {rows.remark}")


def _trend(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """A local mean, over neighbours by rank."""
    finite = np.isfinite(x) & np.isfinite(y)
    if np.count_nonzero(finite) < 20:
        return
    distinct, places, counts = np.unique(x[finite], return_inverse=True, return_counts=True)
    rank, sums = (np.cumsum(counts) - counts / 2) / counts.sum(), np.bincount(places, y[finite])
    width = np.clip(counts.sum() ** -0.4, 0.015, 0.2)
    kernels = (np.exp(-0.5 * np.square((rank - centre) / width)) for centre in np.linspace(0, 1, 50))
    line = np.array([(k @ (counts * distinct), k @ sums) / (k @ counts) for k in kernels])
    axes.plot(*line.T, color=BLUE, path_effects=HALO)


def _name_largest(axes: Axes, rows: Residuals, x: np.ndarray, y: np.ndarray, size: np.ndarray) -> None:
    """Rows that lie too close for a label each share one."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    labels: dict[int, list[str]] = {}
    for at in (at for at in np.argsort(-size)[:3] if np.isfinite(x[at] + y[at] + size[at])):
        near = (
            i for i in labels if abs(x[i] - x[at]) < 0.08 * (right - left) and abs(y[i] - y[at]) < 0.04 * (top - bottom)
        )
        labels.setdefault(next(near, at), []).append(str(rows.row[at]))
    for at, names in labels.items():
        shift, side = (-5, "right") if x[at] > left + 0.85 * (right - left) else (5, "left")
        axes.annotate(", ".join(names), (x[at], y[at]), (shift, 1), textcoords="offset points", size=7.5, ha=side)
