"""The response's log-likelihood given its linear predictor, with dispersion and ancillary values as one vector."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.families.family import Derivatives, Family, Information
from galton.linalg.block import Block

NUDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Conditional:
    family: Family
    dispersion: float = 1.0

    @property
    def values(self) -> np.ndarray:
        ancillary = self.family.ancillary
        own = ancillary.values if ancillary and not ancillary.at_limit else np.empty(0)
        return np.append(own, [] if self.family.fixed_dispersion else np.log(self.dispersion))

    @property
    def is_valid(self) -> bool:
        return self.family.ancillary is None or self.family.ancillary.is_valid

    def with_values(self, values: np.ndarray) -> Conditional:
        family, ancillary = self.family, self.family.ancillary
        if ancillary and not ancillary.at_limit:
            family = ancillary.with_values(values[: len(ancillary.values)])
        return Conditional(family, 1.0 if family.fixed_dispersion else float(np.exp(values[-1])))

    def nudged(self) -> list[tuple[Conditional, Conditional]]:
        """A little above and below each value, for central differences."""
        values = self.values
        return [
            (self.with_values(values + move), self.with_values(values - move)) for move in NUDGE * np.eye(len(values))
        ]

    def derivatives(self, block: Block, eta: np.ndarray, information: Information) -> Derivatives:
        """Weighted."""
        found = self.family.derivatives(block.y, eta, information)
        if block.weights is None and self.dispersion == 1:
            return found
        weights = block.weighted(np.full(len(block), 1 / self.dispersion))
        return found[0] * weights, found[1] * weights, found[2] * weights if information else None

    def constant(self, block: Block) -> float:
        """The log-likelihood plus the loss."""
        if self.family.fixed_dispersion:
            return self.family.likelihood_constant(block)
        logs = self.family.log_density_at_mean(block.y, self.dispersion / block.weighted_once(np.ones(len(block))))
        return float(logs.sum() if block.frequency is None else logs @ block.frequency)
