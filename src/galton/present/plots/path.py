"""Coefficients and cross-validated deviance against the strength of the penalty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from galton.errors import DataError
from galton.present.style import BLUE, MUTED, PALETTE, colour, legend, log_scale, new_figure, styled

MOST_CURVES = 500

BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}


@dataclass(frozen=True, eq=False)
class Curves:
    names: Sequence[str]
    values: np.ndarray  # alphas x coefficients, each times its column's standard deviation


@dataclass(frozen=True, eq=False)
class Scores:
    mean: np.ndarray
    se: np.ndarray
    measure: str


def path_figure(
    alphas: np.ndarray, n_nonzero: np.ndarray, curves: Curves | None, scores: Scores | None, marks: Mapping[str, float]
) -> Figure:
    """The penalty weakens from left to right."""
    order = np.array([at for at in np.argsort(-alphas) if alphas[at] > 0], np.intp)
    if not len(order):
        raise DataError("A path is drawn against the logarithm of alpha, so it needs an alpha above 0.")
    with styled():
        figure, panels = new_figure(bool(curves) + bool(scores), columns=1, size=(7.6, 4.0))
        for axes in panels:
            lines = [
                axes.axvline(at, color=MUTED, lw=1, ls=style)
                for at, style in zip(marks.values(), ("--", ":"), strict=False)
            ]
        if curves:
            _draw_curves(panels[0], alphas[order], curves.names, curves.values[order])
        if scores:
            _draw_scores(panels[-1], alphas[order], scores.mean[order], scores.se[order], scores.measure)
            legend(panels[-1], lines, [f"{name}: alpha {at:.3g}" for name, at in marks.items()], **BELOW)
        for axes in panels:
            _label_strengths(axes, alphas[order], n_nonzero[order])
        return figure


def _draw_curves(axes: Axes, alphas: np.ndarray, names: Sequence[str], values: np.ndarray) -> None:
    sizes = np.abs(values).sum(axis=0)
    ranked = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_CURVES)]
    named, others = ranked[: len(PALETTE)], ranked[len(PALETTE) :]
    axes.add_collection(
        LineCollection([np.column_stack([alphas, values[:, at]]) for at in others], colors="#c3c9d0", linewidths=0.7)
    )
    marker = "o" if len(alphas) < 10 else None
    lines = [axes.plot(alphas, values[:, at], color=colour(rank), marker=marker)[0] for rank, at in enumerate(named)]
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.update_datalim([(alphas[0], 0), (alphas[-1], 0)])
    axes.set(title="Coefficients as the penalty weakens", ylabel="coefficient × its column's SD")
    if lines:
        legend(axes, lines, [names[at] for at in named], loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_scores(axes: Axes, alphas: np.ndarray, mean: np.ndarray, se: np.ndarray, measure: str) -> None:
    axes.fill_between(alphas, mean - se, mean + se, color=BLUE, alpha=0.15, lw=0)
    axes.plot(alphas, mean, color=BLUE, marker="o", ms=2.5)
    axes.set(title="Cross-validation, ± one standard error", ylabel=f"mean held-out {measure}")


def _label_strengths(axes: Axes, alphas: np.ndarray, n_nonzero: np.ndarray) -> None:
    axes.set_xlim(alphas[0] * 1.15, alphas[-1] / 1.15)
    log_scale(axes)
    axes.set_xlabel("alpha (above: coefficients that are not zero)")
    shown = np.unique(np.linspace(0, len(alphas) - 1, 8).round().astype(int))
    top = axes.secondary_xaxis("top")
    top.set_xticks(alphas[shown], [f"{count:,}" for count in n_nonzero[shown]])
    top.minorticks_off()
