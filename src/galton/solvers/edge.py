"""A maximum on the edge of the link's domain, such as a fitted risk of exactly 1 under the log link.

Nudging the responses that lie on the edge a little inwards adds exactly a logarithmic barrier to the loss. So the
ordinary solver follows the central path as the nudge shrinks.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.solvers.newton import newton

ON_EDGE = 1e-6


def follow_barrier(likelihood: Likelihood, start: np.ndarray) -> np.ndarray | None:
    """None if some step of the path doesn't converge."""
    coef = start
    for nudge in np.logspace(-2, -11, 10):
        nudged = likelihood.over(
            likelihood.source.map(partial(_nudged, likelihood.family.edges, likelihood.typical_mean, nudge))
        )
        result = newton(nudged, coef, likelihood.scale, min(nudge, 1e-4) ** 0.9, 200)
        if not result.converged:
            return coef if nudge < 1e-8 else None
        coef = result.point.coef
    return coef


def _nudged(edges: tuple[float, ...], inside: float, nudge: float, block: Block) -> Block:
    return replace(block, y=np.where(np.isin(block.y, edges), block.y + nudge * (inside - block.y), block.y))


def rows_on_edge(likelihood: Likelihood, coef: np.ndarray) -> int:
    family, near = likelihood.family, ON_EDGE * likelihood.units[0]

    def count(block: Block) -> int:
        eta = block.predictor(coef)
        return sum(int((np.abs(eta[block.y == end] - family.link.at(end)) < near).sum()) for end in family.edges)

    return likelihood.blocks.reduce(count) if family.edges else 0
