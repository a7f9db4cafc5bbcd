"""Standard errors for settings such as theta, which are estimated as logarithms."""

from dataclasses import replace

import numpy as np

from galton.linalg.basis import Basis
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Dense
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.solvers.estimate import Estimate


def has_errors(estimate: Estimate) -> bool:
    ancillary = estimate.likelihood.family.ancillary
    return ancillary is not None and bool(ancillary.logged) and not ancillary.at_limit


def means_held(estimate: Estimate) -> Estimate:
    """The ancillary values alone, with the fitted predictor as an offset. That loses nothing if they are orthogonal."""
    likelihood, layout, coef = estimate.likelihood, Layout(False, 0), estimate.working
    ancillary = likelihood.family.ancillary
    assert ancillary is not None

    def held(block: Block) -> Block:
        return replace(
            block, design=Design(layout, np.empty((len(block), 0), like=block.y)), offset=block.predictor(coef)
        )

    own = likelihood.blocks.reduce(lambda block: ancillary.ancillary_derivatives(block, block.predictor(coef), None)[2])
    alone = replace(likelihood, source=likelihood.blocks.map(held), basis=Basis.plain(layout))
    return Estimate(alone, np.empty(0), estimate.loss, Dense(own).factorise())


def natural_errors(estimate: Estimate, covariance: Covariance) -> tuple[float, ...]:
    """By the delta method, from the covariance of all the estimate's parameters."""
    start = len(estimate.working)
    return tuple((np.exp(estimate.parameters[start:]) * np.sqrt(covariance.variances()[start:])).tolist())
