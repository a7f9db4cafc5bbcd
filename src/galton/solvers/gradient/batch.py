"""Batch gradient descent. Each function yields the point after every epoch."""

from collections.abc import Iterator

import numpy as np

from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point
from galton.solvers.gradient.scaling import Scaling


def textbook_epochs(likelihood: Likelihood, point: Point, step: float) -> Iterator[Point]:
    while True:
        yield (point := likelihood.at(point.coef - step * point.gradient))


def automatic_epochs(likelihood: Likelihood, point: Point) -> Iterator[Point]:
    """Steepest descent on scaled columns. Each step is Barzilai and Borwein's, halved until the loss falls."""
    scaling, units = Scaling.of(likelihood, centre_sparse=True), likelihood.units
    length = likelihood.typical.step**2 / units.information
    while True:
        direction = scaling.direction(point.gradient)
        slope = float(point.gradient @ direction)
        while not (
            trial := likelihood.at(point.coef + length * direction)
        ).loss <= point.loss + 1e-4 * length * slope + units.rounding(point.loss):
            length /= 2
            if not length * units.size(direction) > 1e-16:
                return
        change = trial.gradient - point.gradient
        curvature, change_size = length * float(direction @ change), scaling.steepness(change)
        length = (
            min(curvature / change_size, 1e6 * length) if curvature > 0 and np.isfinite(change_size) else 2 * length
        )
        yield (point := trial)
