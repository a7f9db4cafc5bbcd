"""How well a classifier's probabilities rank and match the outcomes: ROC, calibration and lift."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from galton.inference.scores import Ranking, rankings
from galton.inference.tails import critical_value
from galton.linalg.block import Block
from galton.model.model import Model
from galton.present.plots.marks import GUIDE, heading, key
from galton.present.plots.sample import MOST_ROWS
from galton.present.style import colour, plain
from galton.sources.source import Source


def rank_rows(model: Model, blocks: Source[Block]) -> list[Ranking]:
    """Every row counts. Many rows' log odds are rounded to 0.001, which bounds the memory."""

    def summarise(block: Block) -> list[Ranking]:
        p = model.family.mean(block.predictor(model.shaped_coef))
        if model.statistics.n_rows > MOST_ROWS:
            p = 1 / (1 + np.exp(np.log((1 - p) / p).clip(-40, 40).round(3)))
        return rankings(model.family.outcomes(block.y), p, block.weighted(np.ones(len(block))))

    return blocks.reduce(summarise, lambda *sides: [Ranking.joined(pair) for pair in zip(*sides, strict=True)])


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rising curve from 0 to 1, without steps that are too small to see."""
    kept = np.unique(np.r_[np.searchsorted(x + y, np.linspace(0, 2, 1500)).clip(max=len(x) - 1), len(x) - 1])
    return x[kept], y[kept]


def roc(model: Model, ranked: Sequence[Ranking], axes: Axes) -> None:
    for at, ranking in enumerate(ranked):
        events, others = ranking.from_the_top()
        x, y = thinned(others / others[-1], events / events[-1])
        axes.plot(x, y, color=colour(at))
        if len(ranked) == 1:
            axes.fill_between(x, y, color=colour(at), alpha=0.08, lw=0)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if len(ranked) > 1:
        labels = zip(model.response.classes, ranked, strict=True)
        key(axes, [f"{plain(name, 20)} ({ranking.auc:.3f})" for name, ranking in labels])
    about = f"AUC {ranked[0].auc:.3f}" if len(ranked) == 1 else "Each class against the rest, with its AUC."
    heading(axes, "ROC curve", about)


def calibration(model: Model, ranked: Sequence[Ranking], axes: Axes, as_residuals: bool = False) -> None:
    for at, ranking in enumerate(ranked):
        n_groups = int(np.clip(np.sqrt(ranking.events.sum() + ranking.others.sum()) / 1.5, 3, 10))
        predicted, observed, weight = ranking.calibration(n_groups if len(ranking.probability) > 2 else 10)
        base = as_residuals * predicted
        axes.plot(predicted, observed - base, "o", color=colour(at), ms=7, mec="white")
        axes.vlines(predicted, *(np.array(_wilson(observed, weight)) - base), color=colour(at), lw=1.3, alpha=0.5)
    axes.axline((0, 0), slope=0 if as_residuals else 1, **GUIDE)
    axes.set(xlabel="Predicted probability", ylabel="Observed less predicted" if as_residuals else "Observed share")
    _classes(axes, model, ranked)
    remark = "Rows grouped by prediction, with 95% intervals."
    heading(axes, "Residuals against fitted" if as_residuals else "Calibration", remark)


def _wilson(share: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = critical_value(0.95) ** 2 / n
    centre, margin = share + pull / 2, np.sqrt(pull * (share * (1 - share) + pull / 4))
    return (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)


def lift(model: Model, ranked: Sequence[Ranking], axes: Axes) -> None:
    for at, ranking in enumerate(ranked):
        events, others = ranking.from_the_top()
        draw_lift(axes, events + others, events, at)
    axes.set_xlabel("Share of rows, likeliest first")
    _classes(axes, model, ranked)
    heading(axes, "Lift", "The event's rate in those rows, over its rate in all.")


def draw_lift(axes: Axes, seen: np.ndarray, found: np.ndarray, at: int = 0) -> None:
    """From running totals, which start at zero with the highest predictions."""
    depth = np.linspace(0.01, 1, 199)
    axes.plot(depth, np.interp(depth, seen / seen[-1], found / found[-1]) / depth, color=colour(at))
    if not at:
        axes.axhline(1, **GUIDE)
        axes.set(ylabel="Lift", xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _classes(axes: Axes, model: Model, ranked: Sequence[Ranking]) -> None:
    if len(ranked) > 1:
        key(axes, model.response.classes)
