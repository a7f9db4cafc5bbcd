"""How solvers went: one run's loss and coefficients by epoch, and several runs side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from galton.model.model import Model
from galton.present.plots.boundary import draw_classes, draw_contour, surface
from galton.present.plots.coefficients import shown_columns
from galton.present.plots.curves import draw_rows, label_mean
from galton.present.plots.marks import heading, key, label_axis
from galton.present.plots.sample import Sample
from galton.present.style import INK, MUTED, PALETTE, colour, log_scale, plain


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    model: Model
    losses: np.ndarray
    colour: str
    dashed: bool = False

    @property
    def look(self) -> dict[str, Any]:
        return {"color": self.colour, "ls": "--" if self.dashed else "-", "lw": 2.8 if self.colour == INK else 1.5}

    @property
    def handle(self) -> Line2D:
        return Line2D([], [], **self.look)


def loss(losses: np.ndarray, axes: Axes) -> None:
    axes.plot(losses, marker="o" if len(losses) <= 30 else "", ms=4)
    if losses.min() > 0 and losses.max() > 20 * losses.min():
        log_scale(axes, "y")
    _epoch_axis(axes, len(losses))
    axes.set_ylabel("Loss (half the deviance)")
    heading(axes, "Loss by epoch", f"It ends at {losses[-1]:.6g}.")


def paths(names: Sequence[str], coefs: np.ndarray, axes: Axes) -> None:
    """`coefs` is epochs x coefficients."""
    shown = np.sort(np.argsort(-np.abs(np.nan_to_num(coefs[-1])), kind="stable")[: len(PALETTE) - 2])
    for at, column in enumerate(shown):
        axes.plot(coefs[:, column], color=colour(at), lw=1.5)
    key(axes, [names[column] for column in shown], fontsize=8)
    _epoch_axis(axes, len(coefs))
    axes.set_ylabel("Coefficient")
    remark = (
        f"The {len(shown)} largest of {len(names):,}." if len(shown) < len(names) else "They level off at the optimum."
    )
    heading(axes, "Coefficients by epoch", remark)


def _epoch_axis(axes: Axes, n_points: int) -> None:
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if n_points > 60:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.set_xlim(left=0)


def race(runs: Sequence[Run], optimum: float | None, axes: Axes) -> None:
    """Without an optimum, as on separable data, the loss itself."""
    floor = 1e-9 * (optimum or 1.0)
    for run in runs:
        gaps = np.maximum(run.losses - (optimum or 0.0), floor)
        axes.plot(gaps, marker="o", ms=4.5, markevery=[-1], **run.look)
    log_scale(axes, "y")
    _epoch_axis(axes, max(len(run.losses) for run in runs))
    axes.set(xlabel="Passes over the data", ylabel="Loss" if optimum is None else "Loss above the minimum")
    heading(axes, "Convergence", "A dot marks where each run stopped.")


def boundaries(runs: Sequence[Run], sample: Sample, axes: Axes) -> None:
    draw_classes(axes, sample, ("#aab2bb", "#52606d"))
    for run in runs:
        (x, y, probability), look = surface(sample.under(run.model)), run.look
        draw_contour(axes, x, y, probability - 0.5, colors=look["color"], linestyles=look["ls"], linewidths=look["lw"])
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    heading(axes, "Boundaries", "Where p = 0.5. Runs that converged coincide.")


def lines(runs: Sequence[Run], sample: Sample, axes: Axes) -> None:
    [along] = sample.predictors
    draw_rows(axes, sample, along)
    for at, run in enumerate(runs):
        grid = along.grid()
        axes.plot(grid, sample.under(run.model).predict({along.name: grid}), **run.look)
        if at == 0:
            axes.set_ylim(axes.get_ylim())  # a run that went astray mustn't flatten the rest
    label_axis(axes.xaxis, along)
    label_mean(axes, sample)
    heading(axes, "Fitted lines", "Runs that converged coincide.")


def estimates(runs: Sequence[Run], axes: Axes) -> None:
    model = runs[0].model
    columns = shown_columns(model)[0][:12]
    for at, run in enumerate(runs):
        places = np.arange(len(columns)) + (at - (len(runs) - 1) / 2) * 0.09
        face = "white" if run.dashed else run.colour
        axes.plot(run.model.estimates[columns], places, "o", ms=4.5, color=run.colour, mfc=face)
    axes.set_yticks(range(len(columns)), [plain(model.names[column], 28) for column in columns], color=INK)
    axes.set_ylim(len(columns) - 0.4, -0.6)
    axes.axvline(0, color=MUTED, lw=0.9, zorder=1)
    axes.set_xlabel("Coefficient")
    heading(axes, "Coefficients", "Hollow marks are the textbook's settings." * any(run.dashed for run in runs))
