"""Firth's bias reduction: the likelihood penalised by Jeffreys' prior, and the adjusted score."""

from dataclasses import dataclass

import numpy as np

from galton.families.family import Curvature
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.gram import Gram
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point


@dataclass(frozen=True, eq=False)
class Firth:
    """With a canonical link the penalty's gradient is Firth's adjustment. With another link the two differ, and
    `unbiased` asks for the adjustment, which is then the gradient of no loss."""

    likelihood: Likelihood
    unbiased: bool = False

    def at(self, coef: np.ndarray, curvature: Curvature = None) -> Point:
        plain, family = self.likelihood.at(coef, "expected"), self.likelihood.family
        cholesky = plain.curvature.cholesky() if plain.curvature else None
        if cholesky is None:
            return Point(coef, np.inf, plain.gradient)
        covariance, unbiased = Covariance.inverse_of(cholesky), self.unbiased

        def adjust(block: Block) -> tuple[np.ndarray, Gram | None]:
            eta = block.predictor(coef)
            weight = family.terms(block.y, eta, "expected")[2]
            assert weight is not None
            leverage = block.weighted(weight) * covariance.of_rows(block.design)
            slope = family.link.bend_at(eta)  # of the log of the weight, when the link is canonical
            if not unbiased and not family.canonical:
                slope = 2 * slope - np.nan_to_num(
                    family.link.derivative(eta) * family.variance_slope(family.valid_mean(eta)), posinf=0, neginf=0
                )
            # The adjustment acts like `leverage` more trials, whose curvature keeps Newton from overshooting.
            more = block.design.gram(leverage * weight) if family.mean_range[1] == 1 else None
            return block.design.transposed_times(leverage * slope / 2), more

        adjustment, more = self.likelihood.blocks.reduce(adjust)
        if more is not None:
            more += cholesky.gram
        return Point(
            coef, plain.loss - cholesky.log_determinant / 2, plain.gradient - adjustment, more or cholesky.gram
        )
