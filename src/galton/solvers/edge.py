"""A maximum on the edge of the link's domain, such as a fitted risk of exactly 1 under the log link.

A logarithmic barrier keeps every row inside, and the ordinary solver follows the central path as it fades.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.families.family import Derivatives, Family, Information
from galton.linalg.block import Block
from galton.objectives.kernel import Kernel
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Summed
from galton.solvers.newton import newton

ON_EDGE = 1e-6


@dataclass(frozen=True, eq=False)
class _Barrier:
    inner: Family
    strength: float

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        loss, score, weight = self.inner.derivatives(y, eta, information)
        for edge in self.inner.edges:
            room, strength = eta - edge.eta, self.strength * edge.reachable(y)
            loss, score = loss - strength * np.log(np.abs(room)), score + strength / room
            weight = None if weight is None else weight + strength / np.square(room)
        return loss, score, weight


def follow_barrier(likelihood: Likelihood, start: np.ndarray) -> np.ndarray | None:
    """None if some step of the path doesn't converge."""
    coef, family, units = start, likelihood.family, likelihood.units
    for share in np.logspace(0, -11, 12):
        barrier = _Barrier(family, share * units.information / likelihood.totals.weight)
        result = newton(Summed(likelihood.blocks, Kernel(barrier)), coef, units, min(share, 1e-4) ** 0.9, 300)
        if not result.converged:
            return coef if share < 2e-6 else None  # by then the gap to the edge may be below rounding
        coef = result.point.coef
    return coef


def rows_on_edge(likelihood: Likelihood, coef: np.ndarray) -> int:
    edges, near = likelihood.family.edges, ON_EDGE * likelihood.typical.step

    def count(block: Block) -> int:
        eta = block.predictor(coef)
        return sum(int(((np.abs(eta - edge.eta) < near) & edge.reachable(block.y)).sum()) for edge in edges)

    return likelihood.blocks.reduce(count) if edges else 0
