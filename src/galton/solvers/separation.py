"""Find the directions along which the likelihood rises for ever.

Along such a direction every row at the end of the response's range moves towards its outcome or stays put, and every
other row stays put. Newton's last step is usually one. A linear programme settles the rest, and whatever either of
them proposes is verified on every row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from galton.devices import on_host
from galton.errors import SeparationError
from galton.families.family import Family
from galton.linalg.basis import Basis
from galton.linalg.block import Block
from galton.linalg.design import Csr, Design
from galton.objectives.likelihood import Likelihood

TIE = 1e-10  # margins within this share of their own terms count as zero
CLEAR = 1e-8
RESOLUTION = 1e-8  # of the linear programme, as a share of the largest margin
MAX_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class Direction:
    coef: np.ndarray  # and then any thresholds' values
    slack: float = 0.0  # movements below this were taken for ties


@dataclass(frozen=True, eq=False)
class Separation:
    family: Family
    basis: Basis
    directions: tuple[Direction, ...] = ()  # each separates some of what the earlier ones leave tied

    @property
    def doubtful(self) -> bool:
        """Some rows are tied only to within rounding, so the classes may just overlap."""
        return self.directions[0].slack > 0

    def separated(self, block: Block) -> np.ndarray:
        """Rows x rivals, for a block in the design's own columns."""
        working = self.basis.working(block.design)
        found = np.zeros((len(block), self.family.n_rivals), bool, like=block.y)
        for direction in self.directions:
            design = self.family.against_rivals(block.y, working, direction.coef, found)
            moved = np.flatnonzero(_moves(self.family, design, direction.coef).any(axis=1))
            rows = moved if len(moved) < len(block) / 8 else slice(None)  # often just a few levels' rows
            some = design if isinstance(rows, slice) else design[rows]
            found[rows] |= _margins(self.family, block.y[rows], some, direction) > CLEAR
        return found

    def rows(self, block: Block) -> Any:
        return self.separated(block).any(axis=1)

    @property
    def moved_columns(self) -> np.ndarray:
        """Marks the design's own."""
        end, width = len(self.basis.kept) * self.family.n_predictors, self.basis.layout.width
        moves = [self.basis.to_original(direction.coef[:end]) for direction in self.directions]
        return np.asarray(np.reshape(moves, (-1, width)).any(axis=0))

    def extended(self, direction: Direction) -> Separation:
        return Separation(self.family, self.basis, (*self.directions, direction))


class Separated(SeparationError):
    """Raised by solvers. The caller knows the terms and levels, and explains it or drops the rows."""

    def __init__(self, likelihood: Likelihood, separation: Separation) -> None:
        super().__init__("Some outcomes are predicted perfectly, so the likelihood has no maximum.")
        self.likelihood, self.separation = likelihood, separation


def find_separation(likelihood: Likelihood, hint: np.ndarray | None = None) -> Separation | None:
    """A verified `hint` is returned as it is, though it may leave separated rows for a later look."""
    found = Separation(likelihood.family, likelihood.basis)
    if not likelihood.family.escapes or not likelihood.width:
        return None
    if hint is not None and np.isfinite(hint).all():
        direction = _tidy(hint, _reach(likelihood))
        gained, violated = likelihood.source.reduce(partial(_verify, found, direction, 1))
        if gained and not violated:
            return found.extended(direction)
    while (another := _programme(likelihood, found)) is not None:
        found = found.extended(another)
    return found if found.directions else None


def one_sided_columns(likelihood: Likelihood) -> Separation | None:
    """The common case in one pass: columns, such as a level's, that are nonzero for one outcome only."""
    family = likelihood.family
    if not family.escapes or family.n_rivals > 1:
        return None

    def tally(block: Block) -> tuple[np.ndarray, np.ndarray]:
        pattern = block.design.apply(np.sign)
        return pattern.transposed_times(family.pulls(block.y, np.ones_like(block.y)[:, None])[:, 0]), pattern.squares()

    agreeing, nonzero = likelihood.blocks.reduce(tally)
    direction = np.where(np.abs(agreeing) == nonzero, np.sign(agreeing), 0.0)
    return Separation(family, likelihood.basis, (Direction(direction),)) if direction.any() else None


def _reach(likelihood: Likelihood) -> np.ndarray:
    return np.append(likelihood.units.reach, np.ones(likelihood.family.lead))


def _moves(family: Family, design: Design, direction: np.ndarray) -> np.ndarray:
    """Rows x (predictors, then thresholds)."""
    coef, values = np.split(direction, [len(direction) - family.lead])
    moves = design.times(coef.reshape(family.n_predictors, -1).T)
    return np.hstack([moves, np.ones_like(moves[:, :1]) * values]) if len(values) else moves


def _margins(family: Family, y: np.ndarray, design: Design, direction: Direction) -> np.ndarray:
    """Movement towards the outcome, as a share of the terms that make it up."""
    sizes = _moves(family, design.apply(np.abs), np.abs(direction.coef))
    moves, sizes = family.gains(y, _moves(family, design, direction.coef), sizes)
    return moves * (np.abs(moves) > direction.slack) / np.maximum(sizes, 1e-300)


def _tidy(direction: np.ndarray, reach: np.ndarray) -> Direction:
    sizes = np.abs(direction) * reach
    return Direction(np.where(sizes > 1e-9 * sizes.max(), direction, 0.0))


def _verify(found: Separation, direction: Direction, most: int, block: Block) -> tuple[int, list[Csr]]:
    """How many more outcomes the direction separates, and some of the constraints that it breaks."""
    settled = found.separated(block)
    design = found.family.against_rivals(block.y, found.basis.working(block.design), direction.coef, settled)
    margins = np.where(settled, 0.0, _margins(found.family, block.y, design, direction))
    rows, rivals = np.nonzero(margins < -TIE)
    if not len(rows):
        return int((margins > CLEAR).sum()), []
    worst = np.argsort(margins[rows, rivals])
    picked = np.unique(np.concatenate([worst[:most], worst[:: len(worst) // most + 1]]))
    few = design[rows[picked]]  # the programme runs on the host
    few = Design(few.layout, on_host(few.dense), few.sparse)
    return 0, [_constraints(found.family, on_host(block.y[rows[picked]]), few, on_host(rivals[picked]))]


def _constraints(family: Family, y: np.ndarray, design: Design, rivals: np.ndarray) -> Csr:
    """Rows a such that a separating direction d has a @ d >= 0."""
    from scipy import sparse

    matrix, pulls = design.to_csr(), family.pulls(y, np.eye(family.n_rivals)[rivals])
    fixed = ~pulls.any(axis=1)
    runs = [sparse.diags_array(pull + fixed) @ matrix for pull in pulls.T[: family.n_predictors]]
    rows = sparse.hstack([*runs, sparse.csr_array(pulls[:, family.n_predictors :])], format="csr")
    return sparse.vstack([rows, -rows[fixed]], format="csr")


def _total_margin(found: Separation, block: Block) -> np.ndarray:
    """The gradient of the summed margins of all that is not yet separated."""
    pulls = found.family.summed_pulls(block.y, ~found.separated(block))
    pulls, own = np.split(pulls, [found.family.n_predictors], axis=1)
    return np.append(found.basis.working(block.design).transposed_times(pulls).T, on_host(own.sum(axis=0)))


def _programme(likelihood: Likelihood, found: Separation) -> Direction | None:
    """Maximise the summed margins in a box, adding constraints only as they are broken."""
    from scipy import sparse
    from scipy.optimize import linprog

    reach = _reach(likelihood)
    reach[reach == 0] = 1.0
    gain = likelihood.source.reduce(partial(_total_margin, found)) / reach
    most = max(
        8, min(2 * likelihood.width + 50, 2000) * min(likelihood.totals.n_rows, 32_768) // likelihood.totals.n_rows
    )
    rows: Any = sparse.csr_array((0, len(reach)))
    options, previous = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}, np.empty(0)
    for _ in range(MAX_ROUNDS if gain.any() else 0):
        best = linprog(-gain / np.abs(gain).max(), -rows, np.zeros(rows.shape[0]), bounds=(-1, 1), options=options).x
        if best is None or np.abs(best).max() < 1e-6:
            return None
        direction, stuck, previous = _tidy(best / reach, reach), np.array_equal(best, previous), best
        if stuck:  # what it still breaks is finer than it can see
            direction = Direction(direction.coef, RESOLUTION * float(np.abs(best).sum()) * likelihood.typical.step)
        gained, broken = likelihood.source.reduce(partial(_verify, found, direction, most))
        if stuck or not broken:
            return direction if gained and not broken else None
        more = sparse.vstack(broken, format="csr") @ sparse.diags_array(1 / reach)
        rows = sparse.vstack(
            [rows, sparse.diags_array(1 / np.maximum(abs(more).sum(axis=1), 1e-300)) @ more], format="csr"
        )
    return None
