"""Climb a likelihood that is not concave, to a peak or to where it levels off on the way to infinity.

This is Newton's method along the Hessian's eigenvectors, with each eigenvalue taken as positive and each move bounded.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Objective, Point, Units
from galton.solvers.estimate import Trace, traced
from galton.solvers.newton import line_search

FLAT = 1e-9  # information in a direction, for each row that it moves
MOST_STEPS, PATIENCE = 300, 15
Reach = Callable[[np.ndarray], np.ndarray]  # the most that each column of parameters moves a predictor


@dataclass(frozen=True, eq=False)
class Ascent:
    point: Point
    flat: np.ndarray  # parameters x the directions in which nothing changes any more; none at a peak
    settled: bool
    trace: Trace

    @property
    def is_peak(self) -> bool:
        return self.settled and not self.flat.size


def whitening(likelihood: Likelihood) -> np.ndarray | None:
    """A `root` for `ascend`: Gram-Schmidt's combinations of the columns, and last one for an ancillary value."""
    if (factor := likelihood.blocks.reduce(lambda block: block.design.gram(block.weights)).factorise()) is None:
        return None
    root = np.pad(factor.inverse()[0], (0, 1))
    root[-1, -1] = likelihood.totals.weight**-0.5
    return root


def exact_reach(likelihood: Likelihood, directions: np.ndarray) -> np.ndarray:
    """With this, the order of the rows and the coding of the columns don't change where a climb goes."""
    feeds, (coef, ancillary) = likelihood.basis.working_layout.feeds, np.split(directions, [likelihood.width])
    assert feeds is not None
    both = np.hstack([coef * fed[:, None] for fed in feeds.T])
    most = likelihood.blocks.reduce(lambda block: np.abs(block.design.times(both)).max(axis=0, initial=0), np.maximum)
    return np.vstack([most.reshape(feeds.shape[1], -1), np.abs(ancillary)]).max(axis=0)


def ascend(
    objective: Objective,
    start: np.ndarray,
    units: Units,
    root: np.ndarray,
    enough: Callable[[Point, float], bool],
    reach: Reach | None = None,
) -> Ascent:
    """Each column of `root` moves the predictors by a weighted sum of squares of 1, and is orthogonal to the others.

    `enough` says whether to stop, given a point and what a step should gain. Early on it is asked only near a peak.
    Moves are bounded by their `reach`, or else roughly, by the columns' magnitudes.
    """
    point, trace, flat = objective.at(start, "observed"), Trace(), root[:, :0]
    for _ in range(MOST_STEPS):
        trace.append(traced(point.loss, point.coef))
        if not (point.is_valid and point.curvature and np.isfinite(hessian := root.T @ (point.curvature @ root)).all()):
            break
        values, vectors = np.linalg.eigh(hessian)
        directions, least = root @ vectors, max(FLAT, 1e-14 * values[-1])
        slopes, measured = point.gradient @ directions, np.column_stack([directions, point.coef])
        sizes = reach(measured) if reach else np.abs(measured.T * units.reach).max(axis=1)
        sizes, room = sizes[:-1], 2 + sizes[-1] / 2  # growing, since a boundary between close rows is steep
        moves = -slopes / np.maximum(np.maximum(np.abs(values), 1e-3 * least), np.abs(slopes) * sizes / room)
        gain, flat, rounding = -float(slopes @ moves), directions[:, values < least], units.rounding(point.loss)
        if gain < 10 * rounding if flat.size else np.abs(moves * sizes).max() < 1e-7:
            return Ascent(point, flat, True, trace)
        if (values[0] > 0 or len(trace) > PATIENCE) and enough(point, gain):
            break
        if (following := line_search(objective, point, directions @ moves, units, "observed")) is None:
            return Ascent(point, flat, gain < 1e4 * rounding, trace)
        point = following
    return Ascent(point, flat, gain < 1e4 * rounding if len(trace) == MOST_STEPS else False, trace)
