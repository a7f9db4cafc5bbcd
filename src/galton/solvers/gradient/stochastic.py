"""Stochastic gradient descent. Each of the `epochs` functions yields the point after every epoch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from operator import call

import numpy as np

from galton import plan
from galton.families.exponential import ExponentialFamily
from galton.families.family import Family
from galton.linalg.block import Block
from galton.linalg.layout import Layout
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point
from galton.solvers.gradient.recipes import SGD
from galton.solvers.gradient.row_loop import score_of, visit_rows
from galton.solvers.gradient.scaling import Scaling
from galton.sources.local import in_memory
from galton.sources.source import Source

HAND = 256  # rows dealt from one block before moving to another
MOST_HANDS = 1000  # with many blocks, larger hands mix them well enough

Hand = tuple[Block, np.ndarray]


class Walker:
    """Coefficients, with all that the row loop reads beside them, in storage order."""

    def __init__(self, layout: Layout, family: Family) -> None:
        self.family, self.places = family, layout.stored + (not layout.ones)
        self.state = np.zeros((6, 1 + layout.n_dense + layout.n_sparse))
        self.coef, self.centres, self.gains, self.anchor, self.drift, self.total = self.state
        self.gains[self.places] = 1.0  # a stored column without a coefficient never moves
        self.score = score_of(family) if family.link.built_in and isinstance(family, ExponentialFamily) else None

    def visit(self, block: Block, rows: np.ndarray, rates: np.ndarray, corrected: bool = False) -> None:
        if self.score is None:
            return self._visit_with_own_link(block, rows, rates, corrected)
        sparse, nothing, no_index = block.design.sparse, np.empty(0), np.empty(0, np.int32)
        coded = (no_index, no_index, nothing) if sparse is None else (sparse.indptr, sparse.indices, sparse.data)
        extras = (nothing if part is None else part for part in (block.weights, block.offset))
        return visit_rows(
            rows, rates, (block.design.dense, *coded, block.y, *extras), self.state, self.score, corrected
        )

    def _visit_with_own_link(self, block: Block, rows: np.ndarray, rates: np.ndarray, corrected: bool) -> None:
        """A user's Python functions can't be compiled."""
        places = self.places
        for row, rate in zip(rows.tolist(), rates, strict=True):
            one = block[row : row + 1]
            x = one.design.to_array()[0] - self.centres[places]
            etas = np.array([self.coef[places] @ x, self.anchor[places] @ x]) + (
                0.0 if one.offset is None else one.offset
            )
            score, anchored = one.weighted(self.family.derivatives(one.y, etas, None)[1])
            self.coef[places] += rate * (score - anchored if corrected else score) * self.gains[places] * x
            self.coef += rate * self.drift
            self.total += rate * self.coef


def contiguous(block: Block) -> Block:
    """The row loop reads whole rows."""
    design = block.design
    return block.with_design(type(design)(design.layout, np.ascontiguousarray(design.dense), design.sparse))


def deal(window: list[Block], random: np.random.Generator | None) -> Iterator[Hand]:
    """Every row exactly once. Shuffled blocks are dealt a hand at a time, so that sorted rows get mixed."""
    order_of = cache(random.permutation if random else np.arange)  # blocks of one length can share theirs
    orders = [order_of(len(block)) for block in window]
    if random is None or len(window) == 1:
        yield from zip(window, orders, strict=True)
        return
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
        if cells > plan.WINDOW_CELLS and not source.in_memory:
            yield window
            window, cells = [], 0
    if window:
        yield window


def _random(recipe: SGD) -> np.random.Generator | None:
    return np.random.default_rng(recipe.seed) if recipe.shuffle else None


def textbook_epochs(likelihood: Likelihood, point: Point, recipe: SGD, step: float) -> Iterator[Point]:
    walker, random = Walker(likelihood.basis.working_layout, likelihood.family), _random(recipe)
    walker.coef[walker.places] = point.coef
    for epoch in count():
        done = 0
        for block, rows in (hand for window in _windows(likelihood.blocks) for hand in deal(window, random)):
            position = np.arange(done, done := done + len(rows))
            match recipe.schedule:
                case "constant":
                    rates = np.full(len(rows), float(step))
                case "textbook":
                    rates = step / (1 + epoch + position) + 0.0001
                case _:
                    rates = step / (1 + epoch + position / likelihood.totals.n_rows)
            walker.visit(block, rows, rates)
        yield likelihood.at(walker.coef[walker.places])


def automatic_epochs(likelihood: Likelihood, point: Point, recipe: SGD) -> Iterator[Point]:
    """Variance-reduced SGD on scaled columns. An epoch that raises the loss is undone, and the step halved."""
    random, n_rows, units = _random(recipe), likelihood.totals.n_rows, likelihood.units
    scaling = Scaling.of(likelihood, centre_sparse=False)
    # A column with a few large values is scaled by those, or their rows would overshoot.
    spreads = np.square(np.maximum(likelihood.magnitudes - np.abs(scaling.centres), 0.0)) / (likelihood.width + 8)
    gains = 1 / np.maximum(scaling.variances, spreads)
    rate = safe_rate = 0.5 * n_rows * likelihood.typical.step**2 / units.information / (gains @ scaling.variances)
    patience = 100 * likelihood.width if recipe.schedule == "decay" else np.inf
    n_walks = plan.n_walks(n_rows, likelihood.width) if recipe.shuffle else 1
    while rate > 1e-12 * safe_rate:
        walks = [_Walk(likelihood, scaling, gains, point, n_rows / n_walks) for _ in range(n_walks)]
        for window in _windows(likelihood.blocks):
            hands = [(block, rows) for block, rows in deal(window, random) if len(rows)]
            turns = [partial(walk.play, hands[at::n_walks], rate, patience) for at, walk in enumerate(walks)]
            in_memory(turns, likelihood.source.threads).gather(call)
        trial = likelihood.at(scaling.to_raw(np.mean([walk.ending for walk in walks if walk.done], axis=0)))
        fall, rounding = point.loss - trial.loss, units.rounding(point.loss)
        if fall > rounding or (
            fall >= -rounding and scaling.steepness(trial.gradient) < scaling.steepness(point.gradient)
        ):
            point, rate = trial, min(1.1 * rate, 1e6 * safe_rate)
        else:
            rate /= 2
        yield point


class _Walk(Walker):
    """A share of one automatic epoch, from `point`. A long one is averaged over its last three quarters."""

    def __init__(
        self, likelihood: Likelihood, scaling: Scaling, gains: np.ndarray, point: Point, length: float
    ) -> None:
        super().__init__(likelihood.basis.working_layout, likelihood.family)
        self.centres[self.places], self.gains[self.places] = scaling.centres, gains
        self.coef[self.places] = self.anchor[self.places] = scaling.to_centred(point.coef)
        self.drift[self.places] = -scaling.centred_gradient(point.gradient) * gains / likelihood.totals.n_rows
        self.length, self.done, self.averaged = length, 0, 0.0

    def play(self, hands: list[Hand], rate: float, patience: float) -> None:
        for block, rows in hands:
            if self.done < self.length / 4:
                self.total[:], self.averaged = 0.0, 0.0
            rates = rate / np.sqrt(1 + np.arange(self.done, self.done + len(rows)) / patience)
            self.visit(block, rows, rates, corrected=True)
            self.done, self.averaged = self.done + len(rows), self.averaged + rates.sum()

    @property
    def ending(self) -> np.ndarray:
        return (self.total / self.averaged if self.length > 1000 * len(self.places) else self.coef)[self.places]
