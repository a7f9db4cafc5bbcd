"""The minimum of a quadratic plus a lasso, by coordinate descent with two cures for its slowness."""

from __future__ import annotations

import numpy as np

from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.solvers.penalised.active_set import ActiveSet
from galton.solvers.penalised.sweeps import Coordinates, Model, gram_and_slopes, leave_out_zeros, move, slide, sweep

MOST_SWEEPS = 200
MEMORY = 5  # sweeps whose steps are mixed
PATIENCE = 8  # sweeps between exact solves for the coefficients that drift
MOST_DRIFTING = 200
MOST_DOUBT = 100


def minimise(on: Coordinates, model: Model, start: np.ndarray, limit: float) -> tuple[np.ndarray, bool]:
    """Coefficients with no slope above `limit`, and whether it got that far. Every move lowers the sum."""
    coef, image, earlier = start.copy(), np.zeros(len(on.metric)), start
    steps, images = np.zeros((MEMORY, len(coef))), np.zeros((MEMORY, len(image)))
    order, random = np.arange(len(coef), dtype=np.uint64), np.random.default_rng(0)
    runs = np.split(order, np.flatnonzero(np.diff(on.origins)) + 1)  # each class's
    doubts = np.ones(MEMORY)  # how many times its rounding each of `images` may be off
    for turn in range(MOST_SWEEPS):
        step, moves = steps[turn % MEMORY], images[turn % MEMORY]
        step[:], moves[:] = -coef, -image
        if not on.means.any():  # uncentred columns all lean one way, which a fixed order is slow to untangle
            for run in runs:
                random.shuffle(run)
        if not sweep(on, model, order, coef, image) > limit:
            return coef, True
        if turn % PATIENCE == PATIENCE - 1:
            _settle(on, model, coef, image, _drifting(on, model, coef - earlier), limit)
            earlier = coef.copy()
        step += coef
        moves += image
        if turn:
            _extrapolate(on, model, coef, image, (steps, images, doubts), turn % MEMORY)
    return coef, False


def _extrapolate(
    on: Coordinates, model: Model, coef: np.ndarray, image: np.ndarray, history: tuple[np.ndarray, ...], last: int
) -> None:
    """Go on to the best mixture of recent steps, which gives sweeps the pace of conjugate gradients."""
    steps, images, doubts = history
    leave_out_zeros(on, coef, steps, images)
    weighted = images * on.metric
    curvatures = weighted @ images.T + (steps * model.l2) @ steps.T
    slopes = weighted @ image + steps @ (model.gradient + model.l2 * coef + model.l1 * np.sign(coef))
    sizes = np.sqrt(np.where(curvatures.diagonal() > 0, curvatures.diagonal(), np.inf))
    mixture = np.linalg.solve(curvatures / sizes / sizes[:, None] + 1e-9 * np.eye(MEMORY), -slopes / sizes) / sizes
    if not (curvature := -mixture @ slopes) > 0:
        return
    step, moves = mixture @ steps, mixture @ images
    doubts[last] = 1.0
    doubts[last] += np.abs(mixture) @ doubts
    if doubts[last] > MOST_DOUBT:  # mixtures of mixtures would part steps from their images, and then diverge
        moves[:], doubts[last] = 0.0, 1.0
        move(on, np.arange(len(step), dtype=np.uint64), step, moves)
    crossing = np.flatnonzero(((coef + step) * coef < 0) & (model.l1 > 0))
    crossing = crossing[np.argsort(-coef[crossing] / step[crossing])].astype(np.uint64)
    steps[last] -= coef
    images[last] -= image
    length = slide(on, model, (coef, image), (step, moves), crossing, curvature)
    coef += length * step
    image += length * moves
    steps[last] += coef
    images[last] += image


def _drifting(on: Coordinates, model: Model, change: np.ndarray) -> np.ndarray:
    """Those that moved most, such as words that nearly always come together: as many as a sweep's work allows."""
    places = np.argsort(-np.square(change) * (model.diagonal + model.l2))[:MOST_DRIFTING]
    lengths = on.lasts - on.firsts + 8.0
    work = np.cumsum(lengths[places]) * np.arange(len(places)) / 2
    return places[work <= 2 * lengths.sum() + 3e5].astype(np.uint64)


def _settle(
    on: Coordinates, model: Model, coef: np.ndarray, image: np.ndarray, places: np.ndarray, limit: float
) -> None:
    """Move a few coefficients to their exact minimum."""
    gram, slopes = gram_and_slopes(on, places, image)
    here, solver = coef[places], ActiveSet(gram, Penalty(model.l1[places], model.l2[places]))
    coef[places] = solver.minimise(Point(here, np.nan, model.gradient[places] + slopes), here, limit / 2)
    move(on, places, coef[places] - here, image)
