"""Stochastic gradient descent. Each of the `epochs` functions yields the point after every epoch."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from galton.families.distributions import Binomial, Poisson
from galton.families.family import Family
from galton.linalg.block import Block
from galton.linalg.design import Layout
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point
from galton.solvers.recipes import SGD
from galton.solvers.row_loop import BINOMIAL_POWER, LINK_CODES, visit_rows
from galton.solvers.scaling import Scaling
from galton.sources.source import Source

HAND = 256  # rows dealt from one block before moving to another
MOST_HANDS = 1000  # with many blocks, larger hands mix them well enough
WINDOW_CELLS = 8_000_000  # how much of a source that is not in memory is shuffled together


class Walker:
    """Coefficients, with all that the row loop reads beside them, in storage order."""

    def __init__(self, layout: Layout, family: Family) -> None:
        self.family, self.places = family, layout.stored + (not layout.ones)
        self.state = np.zeros((6, 1 + layout.n_dense + layout.n_sparse))
        self.coef, self.centres, self.gains, self.anchor, self.drift, self.total = self.state
        self.gains[self.places] = 1.0  # a stored column without a coefficient never moves
        power = BINOMIAL_POWER if isinstance(family, Binomial) else getattr(family, "power", None)
        theta = getattr(family, "theta", None)
        link = LINK_CODES.index(family.link.name) if family.link.built_in else -1
        self.code = (link, float(power or isinstance(family, Poisson) or theta is not None), float(theta or np.inf))

    def visit(self, block: Block, rows: np.ndarray, rates: np.ndarray, corrected: bool = False) -> None:
        if self.code[0] < 0:
            return self._visit_with_own_link(block, rows, rates, corrected)
        sparse, nothing, no_index = block.design.sparse, np.empty(0), np.empty(0, np.int32)
        coded = (no_index, no_index, nothing) if sparse is None else (sparse.indptr, sparse.indices, sparse.data)
        extras = (nothing if part is None else part for part in (block.weights, block.offset))
        return visit_rows(rows, rates, (block.design.dense, *coded, block.y, *extras), self.state, self.code, corrected)

    def _visit_with_own_link(self, block: Block, rows: np.ndarray, rates: np.ndarray, corrected: bool) -> None:
        """A user's Python functions can't be compiled."""
        places = self.places
        for row, rate in zip(rows.tolist(), rates, strict=True):
            one = block[row : row + 1]
            x = one.design.to_array()[0] - self.centres[places]
            etas = np.array([self.coef[places] @ x, self.anchor[places] @ x]) + (
                0.0 if one.offset is None else one.offset
            )
            score, anchored = one.weighted(self.family.terms(one.y, etas, None)[1])
            self.coef[places] += rate * (score - anchored if corrected else score) * self.gains[places] * x
            self.coef += rate * self.drift
            self.total += rate * self.coef


def contiguous(block: Block) -> Block:
    """The row loop reads whole rows."""
    design = block.design
    return block.with_design(type(design)(design.layout, np.ascontiguousarray(design.dense), design.sparse))


def deal(source: Source[Block], random: np.random.Generator | None) -> Iterator[tuple[Block, np.ndarray]]:
    """Every row exactly once. Shuffled blocks are dealt a hand at a time, so that sorted rows get mixed."""
    for window in _windows(source):
        if random is None or len(window) == 1:
            yield from (
                (block, random.permutation(len(block)) if random else np.arange(len(block))) for block in window
            )
            continue
        orders = [random.permutation(len(block)) for block in window]
        n_rounds = min(max(map(len, window)) // HAND, MOST_HANDS // len(window) + 4) + 1
        for turn in range(n_rounds):
            for at in random.permutation(len(window)).tolist():
                size = len(window[at])
                yield window[at], orders[at][turn * size // n_rounds : (turn + 1) * size // n_rounds]


def _windows(source: Source[Block]) -> Iterator[list[Block]]:
    window, cells = [], 0
    for block in source:
        window.append(contiguous(block))
        cells += block.design.dense.size + (0 if block.design.sparse is None else 2 * len(block.design.sparse.data))
        if cells > WINDOW_CELLS and not source.in_memory:
            yield window
            window, cells = [], 0
    if window:
        yield window


def _random(recipe: SGD) -> np.random.Generator | None:
    return np.random.default_rng(recipe.seed) if recipe.shuffle else None


def textbook_epochs(likelihood: Likelihood, point: Point, recipe: SGD, step: float) -> Iterator[Point]:
    walker, random, n_rows = (
        Walker(likelihood.basis.working_layout, likelihood.family),
        _random(recipe),
        likelihood.totals.n_rows,
    )
    walker.coef[walker.places] = point.coef
    for epoch in count():
        done = 0
        for block, rows in deal(likelihood.blocks, random):
            position = np.arange(done, done := done + len(rows))
            match recipe.schedule:
                case "constant":
                    rates = np.full(len(rows), float(step))
                case "textbook":
                    rates = step / (1 + epoch + position) + 0.0001
                case _:
                    rates = step / (1 + epoch + position / n_rows)
            walker.visit(block, rows, rates)
        yield likelihood.at(walker.coef[walker.places])


def automatic_epochs(likelihood: Likelihood, point: Point, recipe: SGD) -> Iterator[Point]:
    """Variance-reduced SGD on scaled columns, averaged over the end of a long epoch.

    An epoch that raises the loss is undone, and the step halved.
    """
    walker, random, n_rows = (
        Walker(likelihood.basis.working_layout, likelihood.family),
        _random(recipe),
        likelihood.totals.n_rows,
    )
    scaling, places, scale = Scaling.of(likelihood, centre_sparse=False), walker.places, likelihood.scale
    # A column with a few large values is scaled by those, or their rows would overshoot.
    spreads = np.square(np.maximum(likelihood.magnitudes - np.abs(scaling.centres), 0.0)) / (likelihood.width + 8)
    gains = 1 / np.maximum(scaling.variances, spreads)
    walker.centres[places], walker.gains[places] = scaling.centres, gains
    rate = safe_rate = 0.5 * n_rows * likelihood.units[0] ** 2 / scale.information / (gains @ scaling.variances)
    patience = 100 * likelihood.width if recipe.schedule == "decay" else np.inf
    while rate > 1e-12 * safe_rate:
        walker.anchor[places] = scaling.to_centred(point.coef)
        walker.coef[:] = walker.anchor
        walker.drift[places] = -scaling.centred_gradient(point.gradient) * gains / n_rows
        done, averaged = 0, 0.0
        for block, rows in deal(likelihood.blocks, random):
            if done < n_rows / 4:
                walker.total[:], averaged = 0.0, 0.0
            rates = rate / np.sqrt(1 + np.arange(done, done + len(rows)) / patience)
            walker.visit(block, rows, rates, corrected=True)
            done, averaged = done + len(rows), averaged + rates.sum()
        ending = walker.total / averaged if n_rows > 1000 * likelihood.width else walker.coef
        trial = likelihood.at(scaling.to_raw(ending[places]))
        fall, rounding = point.loss - trial.loss, scale.rounding(point.loss)
        if fall > rounding or (
            fall >= -rounding and scaling.steepness(trial.gradient) < scaling.steepness(point.gradient)
        ):
            point, rate = trial, min(1.1 * rate, 1e6 * safe_rate)
        else:
            rate /= 2
        yield point
