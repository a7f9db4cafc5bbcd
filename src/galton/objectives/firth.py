"""Firth's bias reduction: the likelihood penalised by Jeffreys' prior, and the adjusted score."""

from dataclasses import dataclass

import numpy as np

from galton.families.exponential import ExponentialFamily
from galton.families.family import Information
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Curvature
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point


@dataclass(frozen=True, eq=False)
class Firth:
    """With a canonical link the penalty's gradient is Firth's adjustment. With another link the two differ, and
    `unbiased` asks for the adjustment, which is then the gradient of no loss."""

    likelihood: Likelihood
    unbiased: bool = False

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        plain, family = self.likelihood.at(coef, "expected"), self.likelihood.family
        assert isinstance(family, ExponentialFamily)
        factor = plain.factorised()
        if factor is None:
            return Point(coef, np.inf, plain.gradient)
        covariance, unbiased = Covariance.inverse_of(factor), self.unbiased

        def adjust(block: Block) -> tuple[np.ndarray, Curvature | None]:
            eta = block.predictor(coef)
            weight = family.working_weights(block.y, eta)
            leverage = block.weighted(weight) * covariance.of_rows(block.design)
            slope = family.link.log_slope_at(eta)  # of the log of the weight, when the link is canonical
            if not unbiased and not family.canonical:
                slope = 2 * slope - np.nan_to_num(
                    family.link.derivative(eta) * family.variance_slope(family.valid_mean(eta)), posinf=0, neginf=0
                )
            # The adjustment acts like `leverage` more trials, whose curvature keeps Newton from overshooting.
            more = block.design.gram(leverage * weight) if family.mean_range[1] == 1 else None
            return block.design.transposed_times(leverage * slope / 2), more

        adjustment, more = self.likelihood.blocks.reduce(adjust)
        if more is not None:
            more += factor.curvature
        loss = plain.loss - factor.log_determinant / 2
        return Point(coef, loss, plain.gradient - adjustment, more or factor.curvature)
