"""A proximal Newton step for a lasso on sparse data, made on the columns that want to move, with no Gram matrix."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from galton.linalg.design import Design
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.coordinate import minimise
from galton.solvers.penalised.sweeps import Coordinates, Model, column_moments, move, rooted, scale_columns

FEWEST_ENTERING = 1500  # a step may admit this many coefficients, and as many again as are in use
REACH = 10.0  # damping keeps one coefficient from moving a row's predictor by more than this many typical steps
MIDWAY = 0.7  # of a row's curvature halfway through the last step, as a floor under its next


class Columns:
    """A copy of the design by columns, scaled but not centred."""

    def __init__(self, problem: Standardised) -> None:
        likelihood, blocks = problem.likelihood, list(problem.likelihood.source)
        design = blocks[0].design if len(blocks) == 1 else Design.stack([block.design for block in blocks])
        matrix, front = design.sparse.tocsc(), design.with_explicit_ones().dense
        matrix = sparse.hstack([sparse.csc_array(front), matrix], "csc") if front.size else matrix
        self.firsts, self.lasts = (matrix.indptr[design.layout.stored + side].astype(np.uint64) for side in (0, 1))
        self.rows, self.values = matrix.indices.astype(np.uint32), matrix.data
        self.room = np.empty_like(self.rows), np.empty_like(self.values)  # for a step's own copy
        largest = scale_columns(self.firsts, self.lasts, self.values, problem.scales)
        self.stiffness = largest * (not likelihood.family.least_squares) / (REACH * likelihood.typical.step)
        self.problem, self.centres = problem, problem.centres / problem.scales
        self.y = np.concatenate([block.y for block in blocks])
        self.weights = np.concatenate([block.weighted(np.ones(len(block))) for block in blocks])
        self.weights /= likelihood.totals.weight
        self.offset = np.concatenate(
            [np.zeros(len(block)) if block.offset is None else block.offset for block in blocks]
        )
        self.eta: np.ndarray | None = None  # where the last step began

    def step(self, penalty: Penalty, point: Point, slope: np.ndarray, limit: float) -> tuple[np.ndarray, bool]:
        """Coefficients at which the quadratic model has no slope above `limit`, and whether it got that far."""
        problem, coef = self.problem, point.coef.copy()
        intercepts = problem.runs(coef)[:, 0]
        # A lone intercept is no coordinate: it follows the others, which are centred under the rows' curvature.
        centred = bool(problem.likelihood.intercept) and len(intercepts) == 1
        places = self._working_set(penalty, coef, slope, centred)
        runs, columns = np.divmod(places, len(self.centres))
        origins, none = (runs * len(self.y)).astype(np.uint64), np.empty(0)
        on = Coordinates(self.firsts[columns], self.lasts[columns], origins, self.rows, self.values, none, none, none)
        start, centring = coef[places], problem.runs(coef) @ self.centres
        on = self._curved(on, start, centred * intercepts - centring)
        on, (sums, squares) = self._with_moments(on)
        on = on._replace(means=centred * sums / -on.metric[-1])
        offsets = self.centres[columns] - on.means
        gradient = point.gradient[places] + offsets * point.gradient[places - columns]
        damping = np.abs(slope[places]) * self.stiffness[columns] + 1e-10 * squares + 1e-300
        diagonal = np.maximum(squares - on.means * sums, 0.0)
        model = Model(gradient - damping * start, diagonal, penalty.l1[places], penalty.l2[places] + damping)
        coef[places], reached = minimise(on, model, start, limit)
        intercepts += np.bincount(runs, offsets * (coef[places] - start), len(intercepts))
        intercepts += centred * point.gradient[0] / on.metric[-1]
        return coef, reached

    def _with_moments(self, on: Coordinates) -> tuple[Coordinates, tuple[np.ndarray, np.ndarray]]:
        if len(on.shares):
            return on, column_moments(on, on.metric[: len(on.shares)] * (1 - on.shares))
        lasts, (rows, values) = np.cumsum(lengths := on.lasts - on.firsts), self.room
        moments = rooted(on, np.sqrt(on.metric[:-1]), rows, values)
        metric = np.append(np.ones(len(self.y)), on.metric[-1])
        return on._replace(firsts=lasts - lengths, lasts=lasts, rows=rows, values=values, metric=metric), moments

    def _working_set(self, penalty: Penalty, coef: np.ndarray, slope: np.ndarray, centred: bool) -> np.ndarray:
        used = coef != 0
        entering, most = np.flatnonzero((slope != 0) & ~used), FEWEST_ENTERING + np.count_nonzero(used)
        if len(entering) > most:
            entering = entering[np.argpartition(penalty.l1[entering] / np.abs(slope[entering]), most)[:most]]
        used[entering] = True
        if self.problem.likelihood.intercept:
            self.problem.runs(used)[:, 0] = not centred
        return np.flatnonzero(used)

    def _curved(self, on: Coordinates, coef: np.ndarray, constants: np.ndarray) -> Coordinates:
        """With the rows' curvature. A row that leaps from one flat tail to the other would else leap back."""
        image = np.zeros(len(constants) * len(self.y) + 1)
        move(on._replace(means=coef), np.arange(len(coef), dtype=np.uint64), coef, image)
        eta = image[:-1].reshape(len(constants), -1) + constants[:, None] + self.offset
        rows = self._row_curvatures(eta)
        if self.eta is not None:
            rows = np.fmax(rows, MIDWAY * self._row_curvatures((eta + self.eta) / 2))
        self.eta, weighted = eta, rows * self.weights
        if rows.ndim == 1:
            return on._replace(metric=np.append(weighted, -weighted.sum() - 1e-300))
        return on._replace(metric=np.append(weighted, -weighted.sum(axis=0)), shares=(rows / rows.sum(axis=0)).ravel())

    def _row_curvatures(self, eta: np.ndarray) -> np.ndarray:
        """Or a softmax's probabilities."""
        hessian = self.problem.likelihood.family.derivatives(self.y, eta[0] if len(eta) == 1 else eta.T, "positive")[2]
        return hessian if len(eta) == 1 else hessian.probabilities
