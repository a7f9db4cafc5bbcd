"""Find the variances by Newton's method on exact gradients, and land exactly on any that belongs at zero.

Theta is free of bounds: a root's column may change sign, so zero is an ordinary point, which Newton either converges to
or is pushed away from.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.errors import ConvergenceError
from galton.mixed.problem import Evaluation, Marginal

STEP = 1e-5  # of a parameter's scale, for differences of the gradient
TOLERANCE = 1e-11  # on twice the log-likelihood that is still to gain: the step is then 3e-6 standard errors
NEGLIGIBLE = 1e-9  # in the log-likelihood


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Evaluation
    hessian: np.ndarray
    neighbours: list[Evaluation]  # a step along each parameter
    scales: np.ndarray


def search(marginal: Marginal, starts: list[np.ndarray], scales: np.ndarray) -> Evaluation:
    """The best of the peaks that these starts lead to. `scales` says what a large change in each parameter is."""
    peaks = [peak for start in starts if (peak := _climb(marginal, start, scales))]
    if not peaks:
        raise _unsettled(marginal)
    return _on_boundary(marginal, min(peaks, key=lambda peak: peak.loss), scales)


def _unsettled(marginal: Marginal) -> ConvergenceError:
    if (family := marginal.problem.likelihood.family).edges:
        return ConvergenceError(
            f"Under the {family.link.name} link, normal random effects take some group's mean to the end of its range, "
            "and the fit did not settle. Use a link without such an end: log, or logit for classes."
        )
    return ConvergenceError(
        "The variances of the random effects did not settle, as when the groups alone predict the response "
        "perfectly. Use fewer random terms, or give the groups fixed effects."
    )


def examine(marginal: Marginal, point: Evaluation, scales: np.ndarray) -> Optimum:
    hessian, neighbours = _differenced(marginal, point, scales, len(scales))
    if not np.isfinite(hessian).all():
        raise _unsettled(marginal)
    if marginal.n_searched < len(scales) and len(held := marginal.problem.held(point.parameters)):
        held = held[:, marginal.n_searched :]  # across these it may curve the wrong way, and mustn't matter
        stiffness = np.linalg.pinv(held @ np.linalg.solve(point.information, held.T), 1e-12, hermitian=True)
        hessian[marginal.n_searched :, marginal.n_searched :] += 1e3 * held.T @ stiffness @ held
    return Optimum(point, hessian, neighbours, scales)


def _sizes(marginal: Marginal, point: Evaluation, scales: np.ndarray) -> np.ndarray:
    """A large variance is measured against itself."""
    problem, sizes = marginal.problem, scales.copy()
    lengths = [np.linalg.norm(root, axis=1)[:, None] + 0 * root for root in problem.roots(point.parameters)]
    sizes[: len(problem.unit_theta)] = np.maximum(sizes[: len(problem.unit_theta)] / 10, problem.theta(lengths))
    return sizes


def _differenced(
    marginal: Marginal, point: Evaluation, scales: np.ndarray, count: int
) -> tuple[np.ndarray, list[Evaluation]]:
    """The Hessian, of which the leading `count` columns are exact and the rest only steer."""
    size, steps = len(scales), STEP * _sizes(marginal, point, scales)
    hessian, neighbours = np.zeros((size, size)), []
    if count < size:
        hessian[count:, count:] = point.information
    for at in range(count):
        near = marginal.at(point.parameters + steps[at] * np.eye(size)[at])
        neighbours.append(near or point)
        hessian[:, at] = (near.gradient - point.gradient) / steps[at] if near else np.nan
    hessian[:count, count:] = hessian[count:, :count].T
    return (hessian + hessian.T) / 2, neighbours


def _approach(marginal: Marginal, start: np.ndarray, scales: np.ndarray) -> tuple[Evaluation | None, np.ndarray | None]:
    """By a rough Hessian, while steps are long. If they become short, also its inverse there."""
    point, diagonal = marginal.at(start), np.flatnonzero(marginal.problem.unit_theta)
    for _ in range(8):
        if not (point and point.rough_hessian and point.parameters[diagonal].all()):
            break
        inverse = _downhill_inverse(point.rough_hessian(), _sizes(marginal, point, scales))
        target = point.parameters - inverse @ point.gradient
        if np.abs(shares := target[diagonal] / point.parameters[diagonal] - 1).max() < 0.01:
            return point, inverse
        # Of Newton's step for a variance and that for its inverse, the shorter, which never crosses zero.
        target[diagonal] = point.parameters[diagonal] * (1 + 2 * np.abs(shares)) ** (np.sign(shares) / 2)
        if not (following := marginal.at(target)) or not following.loss < point.loss:
            break
        point = following
    return point, None


def _climb(marginal: Marginal, start: np.ndarray, scales: np.ndarray) -> Evaluation | None:
    """BFGS mends the Hessian for as long as steps shrink quickly."""
    (point, inverse), last = _approach(marginal, start, scales), np.inf
    for _ in range(300):
        if point is None or not np.isfinite(point.loss + point.gradient.sum()):
            return None
        sizes, fresh = _sizes(marginal, point, scales), inverse is None
        if inverse is None:
            if not np.isfinite(hessian := _differenced(marginal, point, scales, marginal.n_searched)[0]).all():
                return None
            inverse = _downhill_inverse(hessian, sizes)
        step = -inverse @ point.gradient
        if marginal.n_searched < len(step):
            step += marginal.problem.into_region(point.parameters + step, inverse)
        if (gain := -point.gradient @ step) <= TOLERANCE:
            return point
        following = _line_search(marginal, point, step / max(np.abs(step / sizes).max() / 2, 1.0))
        if following is None and fresh:
            return point if gain < 1e-6 + 1e-12 * abs(point.loss) else None  # what is left is rounding
        if following is None:
            inverse = None
            continue
        move, change = following.parameters - point.parameters, following.gradient - point.gradient
        if (product := move @ change) > 0 and (fresh or gain < last / 2):
            turn = np.eye(len(move)) - np.outer(move, change) / product
            inverse = turn @ inverse @ turn.T + np.outer(move, move) / product
        else:
            inverse = None
        point, last = following, gain
    return None


def _downhill_inverse(hessian: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.abs(hessian.diagonal()) + 1e-8 / sizes**2)
    values, vectors = np.linalg.eigh(hessian / lengths / lengths[:, None])
    vectors /= lengths[:, None]
    return vectors / np.maximum(np.abs(values), 1e-8) @ vectors.T


def _line_search(marginal: Marginal, point: Evaluation, step: np.ndarray) -> Evaluation | None:
    slope = point.gradient @ step
    for length in 0.4 ** np.arange(20):
        if trial := marginal.at(point.parameters + length * step):
            rise = trial.loss - point.loss
            # Where rounding hides the change in the loss, the slope still shows progress.
            hidden = rise <= 1e-11 * abs(point.loss) and abs(trial.gradient @ step) <= -slope / 2
            if rise <= 1e-4 * length * slope or hidden:
                return trial
    return None


def _on_boundary(marginal: Marginal, point: Evaluation, scales: np.ndarray) -> Evaluation:
    """Set to zero each variance, and then each part of one that the others leave, that the likelihood can spare."""
    problem, count = marginal.problem, len(marginal.problem.unit_theta)
    places, trials = problem.roots(np.arange(1.0, count + 1)), []
    for root in places:
        trials += [row[row > 0] for row in root] + [column[column > 0] for column in root.T[::-1]]
    for entries in (trial.astype(int) - 1 for trial in trials):
        if 0 < np.abs(point.parameters[entries] / scales[entries]).max() < 1e-3:
            parameters = point.parameters.copy()
            parameters[entries] = 0.0
            if (trial := marginal.at(parameters)) and trial.loss <= point.loss + NEGLIGIBLE + 1e-13 * abs(point.loss):
                point = trial
    return point
