"""Coordinate descent's loops over sparse columns. Indices are unsigned, which spares Numba a test for negative ones."""

from typing import NamedTuple

import numpy as np

from galton.linalg.compiled import compiled, inlined, prefetch
from galton.linalg.scatter import sparse_dot


class Coordinates(NamedTuple):
    """Some coefficients' columns, and the rows' curvature.

    The `image` of a step is its move in each predictor, one after another, and then the weighted mean of those moves
    that costs nothing: over all rows where an intercept takes it up, or over the classes in each row of a softmax.
    With one predictor, values and moves are scaled by the root of their row's curvature, and so need no `metric`.
    """

    firsts: np.ndarray  # of each one's entries
    lasts: np.ndarray
    origins: np.ndarray  # where its predictor begins, in an image
    rows: np.ndarray
    values: np.ndarray
    metric: np.ndarray  # a step's curvature is metric @ image ** 2
    shares: np.ndarray  # a softmax's probabilities, laid out as an image; or none
    means: np.ndarray  # of each column, under the rows' curvature


class Model(NamedTuple):
    """A quadratic plus a lasso, by coordinate."""

    gradient: np.ndarray  # where the step began, less `l2` times the coefficient that damping pulls toward
    diagonal: np.ndarray  # without `l2`
    l1: np.ndarray
    l2: np.ndarray


@compiled
def scale_columns(firsts: np.ndarray, lasts: np.ndarray, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """In place. Gives the largest absolute value in each."""
    largest = np.zeros(len(scales))
    for at in range(len(scales)):
        inverse, most = 1 / scales[at], 0.0
        for entry in range(firsts[at], lasts[at]):
            values[entry] *= inverse
            most = max(most, abs(values[entry]))
        largest[at] = most
    return largest


@compiled
def column_moments(on: Coordinates, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums of the columns, and of their squares."""
    sums, squares = np.empty(len(on.firsts)), np.empty(len(on.firsts))
    for at in range(len(sums)):
        total = square = 0.0
        for entry in range(on.firsts[at], on.lasts[at]):
            weighted = on.values[entry] * weights[on.origins[at] + on.rows[entry]]
            total += weighted
            square += weighted * on.values[entry]
        sums[at], squares[at] = total, square
    return sums, squares


@compiled
def rooted(on: Coordinates, roots: np.ndarray, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Copy the columns side by side, each value times its row's root. Gives their `column_moments`."""
    sums, squares, place = np.empty(len(on.firsts)), np.empty(len(on.firsts)), np.uint64(0)
    for at in range(len(sums)):
        total = square = 0.0
        for entry in range(on.firsts[at], on.lasts[at]):
            rows[place] = row = on.rows[entry]
            values[place] = value = on.values[entry] * roots[row]
            total, square, place = total + value * roots[row], square + value * value, place + np.uint64(1)
        sums[at], squares[at] = total, square
    return sums, squares


@inlined
def _slope(on: Coordinates, at: int, image: np.ndarray) -> float:
    """What a step adds to one coordinate's gradient."""
    origin, end, total = on.origins[at], np.uint64(len(on.shares)), 0.0
    if end:
        for entry in range(on.firsts[at], on.lasts[at]):
            row = on.rows[entry]
            total += on.values[entry] * on.metric[origin + row] * (image[origin + row] - image[end + row])
        return total
    total = sparse_dot(on.rows, on.values, on.firsts[at], on.lasts[at], image)
    return total + on.means[at] * on.metric[-1] * image[-1]


@inlined
def _move(on: Coordinates, at: int, step: float, image: np.ndarray) -> None:
    origin, end = on.origins[at], np.uint64(len(on.shares))
    if end:
        for entry in range(on.firsts[at], on.lasts[at]):
            row, move = on.rows[entry], step * on.values[entry]
            image[origin + row] += move
            image[end + row] += move * on.shares[origin + row]
    else:
        for entry in range(on.firsts[at], on.lasts[at]):
            image[origin + on.rows[entry]] += step * on.values[entry]
        image[-1] += step * on.means[at]


@compiled
def sweep(on: Coordinates, model: Model, order: np.ndarray, coef: np.ndarray, image: np.ndarray) -> float:
    """Minimise along each coordinate of `order`. Gives the steepest slope that was met."""
    steepest = 0.0
    for turn, at in enumerate(order):
        coming = np.intp(on.firsts[order[min(turn + 2, len(order) - 1)]])
        for ahead in range(0, 32, 8):
            prefetch(on.values, coming + ahead)
            prefetch(on.rows, coming + ahead)
        curvature = model.diagonal[at] + model.l2[at]
        pull = model.diagonal[at] * coef[at] - model.gradient[at] - _slope(on, at, image)
        best = np.sign(pull) * max(abs(pull) - model.l1[at], 0.0) / curvature
        if best != coef[at]:
            _move(on, at, best - coef[at], image)
            steepest, coef[at] = max(steepest, abs(best - coef[at]) * curvature), best
    return steepest


@compiled
def leave_out_zeros(on: Coordinates, coef: np.ndarray, steps: np.ndarray, images: np.ndarray) -> None:
    """From some steps, take the coordinates whose coefficients are now zero."""
    for step, image in zip(steps, images):  # noqa: B905, since Numba's takes no keywords
        for at in range(len(coef)):
            if coef[at] == 0 and step[at] != 0:
                _move(on, at, -step[at], image)
                step[at] = 0.0


@compiled
def slide(
    on: Coordinates,
    model: Model,
    point: tuple[np.ndarray, np.ndarray],
    direction: tuple[np.ndarray, np.ndarray],
    crossing: np.ndarray,
    curvature: float,
) -> float:
    """How far to go along a direction whose minimum is at 1, if each coefficient stays at zero once it gets there.

    Both pairs are coefficients and their image. Those of `crossing` that are reached pass from `direction` to `point`.
    """
    (coef, image), (step, moves), slope, length = point, direction, -curvature, 0.0
    for at in crossing:
        reached = -coef[at] / step[at]
        if slope + curvature * (reached - length) >= 0:
            break
        slope, length, along = slope + curvature * (reached - length), reached, _slope(on, at, moves)
        own = model.gradient[at] + np.sign(coef[at]) * model.l1[at] + _slope(on, at, image) + length * along
        slope -= step[at] * own
        curvature += step[at] * (step[at] * (model.diagonal[at] - model.l2[at]) - 2 * along)
        _move(on, at, -coef[at], image)
        _move(on, at, -step[at], moves)
        coef[at] = step[at] = 0.0
    return max(length, min(length - slope / curvature, 1.0)) if curvature > 0 else length


@compiled
def gram_and_slopes(on: Coordinates, places: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature among a few coordinates, and what the step of `image` adds to their gradients."""
    gram, slopes, unit = np.empty((len(places), len(places))), np.empty(len(places)), np.zeros(len(image))
    for a, at in enumerate(places):
        slopes[a] = _slope(on, at, image)
        _move(on, at, 1.0, unit)
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = _slope(on, places[b], unit)
        _move(on, at, -1.0, unit)
    return gram, slopes


@compiled
def move(on: Coordinates, places: np.ndarray, steps: np.ndarray, image: np.ndarray) -> None:
    for a, at in enumerate(places):
        _move(on, at, steps[a], image)
