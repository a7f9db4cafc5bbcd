"""The one place where a pass meets the rows: coefficients and a block go in, and small summaries come out.

It is written in NumPy's calls, which rows on a device answer too. `on_device.py` suits it to them, and `fused.py` has a
compiled one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from galton import plan
from galton.devices import on_host
from galton.families.family import Derivatives, Information
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.linalg.rows import curvature_of
from galton.sources.source import Source

CACHED_CELLS = 32_768  # of a family's temporary arrays
Summary = tuple[float, np.ndarray, Any]  # the loss, the score and, if wanted, the curvature


class RowLoss(Protocol):
    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives: ...


@dataclass(slots=True, eq=False)
class Kernel:
    loss: RowLoss
    unit_hessian: bool = False  # as in least squares

    def pieces(self, blocks: Source[Block]) -> Source[Block]:
        """The rows that it takes at a time."""
        return blocks

    def summed(self, blocks: Source[Block], coef: np.ndarray, information: Information) -> Summary:
        return self.pieces(blocks).reduce(partial(self.evaluate, coef, information))

    def measuring(
        self, blocks: Source[Block], coef: np.ndarray, information: Information, rough: np.ndarray | None
    ) -> tuple[Summary, np.ndarray | None]:
        """With the columns' magnitudes, if every row bears out the rough ones. That spares a slow pass."""
        if rough is None:
            return self.summed(blocks, coef, information), None
        probe = np.cos(np.arange(len(rough)) * 2.4)  # a far value in any column shows in this combination
        probe = (probe + np.sign(probe)) / rough / (4 * np.sqrt(len(rough)))

        def summarise(block: Block) -> tuple[Any, ...]:
            sums, probed = self.probing(coef, information, probe, block)
            return *sums, int(np.abs(probed).max(initial=0.0) > 1)

        loss, score, curvature, far = self.pieces(blocks).reduce(summarise)
        return (loss, score, curvature), None if far else rough

    def probing(
        self, coef: np.ndarray, information: Information, probe: np.ndarray, block: Block
    ) -> tuple[Summary, np.ndarray]:
        return self.evaluate(coef, information, block), block.design.times(probe)

    def evaluate(self, coef: np.ndarray, information: Information, block: Block) -> Summary:
        """`coef` has a column for each of several predictors."""
        if information and self.unit_hessian:
            curvature = block.design.gram(block.weights)  # first, since it brings the rows into cache
            return *self.at_predictor(block.predictor(coef), None, block)[:2], curvature
        return self.at_predictor(block.predictor(coef), information, block)

    def at_predictor(self, eta: np.ndarray, information: Information, block: Block) -> Summary:
        loss, score, hessian = self.loss.derivatives(block.y, eta, information)
        score = block.design.pulled(block.weighted(score))
        return block.total(loss), score, curvature_of(block, hessian) if information else None

    def evaluate_many(self, coefs: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Losses and scores, for little more than the price of one. `coefs` is points x predictors x columns."""
        (n_points, n_predictors, width), losses = coefs.shape, np.zeros(len(coefs))
        scores = block.predictors(coefs.reshape(-1, width))  # each predictor is overwritten by its score
        if n_predictors > 1:
            for at, eta in enumerate(np.split(scores, n_points)):
                loss, eta.T[:], _ = self.loss.derivatives(block.y, eta.T, None)
                losses[at] = block.total(loss)
        else:
            step = CACHED_CELLS // n_points if type(scores) is np.ndarray else max(len(block), 1)  # on a device
            for rows in (slice(first, first + step) for first in range(0, len(block), step)):
                loss, scores[:, rows], _ = self.loss.derivatives(block.y[rows], scores[:, rows], None)
                losses = losses + (loss.sum(axis=1) if block.weights is None else loss @ block.weights[rows])
            losses = losses if type(losses) is np.ndarray else on_host(losses)
        if block.weights is not None:
            scores *= block.weights
        return losses, block.design.transposed_times(scores[0] if len(scores) == 1 else scores.T).T.reshape(
            n_points, -1
        )

    def hessian(self, coef: np.ndarray, block: Block) -> Any:
        """Each row's, kept positive."""
        return self.loss.derivatives(block.y, block.predictor(coef), "positive")[2]

    def curvature(self, coef: np.ndarray, block: Block) -> Curvature:
        return block.design.gram(block.weights) if self.unit_hessian else curvature_of(block, self.hessian(coef, block))

    def curvature_times(self, vector: np.ndarray, pair: tuple[Block, Any]) -> np.ndarray:
        """X' W X v, for a block beside its `hessian`."""
        block, hessian = pair
        design, layout, sparse = block.design, block.design.layout, block.design.sparse
        if vector.ndim > 1:
            return design.transposed_times(block.weighted(hessian.times(design.times(vector))))
        if sparse is None or len(sparse.data) < plan.COMPILE_ABOVE:
            return design.transposed_times(block.weighted(hessian * design.times(vector)))
        from galton.linalg.scatter import add_curvature_product

        front = Design(Layout(layout.ones, layout.n_dense), design.dense)
        end, stored, product = front.layout.width, layout.spread(vector), np.zeros(layout.n_stored)
        rows, arrays = front.times(stored[:end]), (sparse.indptr, sparse.indices, sparse.data)
        add_curvature_product(*arrays, block.weighted(hessian), stored[end:], rows, product[end:])
        product[:end] = front.transposed_times(rows)
        return product if layout.take is None else product[layout.take]
