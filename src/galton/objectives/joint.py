"""Minus the log-likelihood, in the coefficients and then the family's ancillary values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from galton.families.family import Ancillary, Information
from galton.linalg.block import Block
from galton.objectives.kernel import Kernel
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Units


@dataclass(frozen=True, eq=False)
class Joint:
    likelihood: Likelihood
    ancillary: Ancillary

    @property
    def units(self) -> Units:
        units, reach = self.likelihood.units, self.ancillary.reach
        levels = None if units.levels is None else np.pad(units.levels, (0, len(reach)))
        return replace(units, reach=np.append(units.reach, reach), levels=levels)

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        coefficients, values = np.split(coef, [self.likelihood.width])
        summarise = partial(_summarise, self.ancillary.with_values(values), coefficients, information)
        loss, score, curvature = self.likelihood.blocks.reduce(summarise)
        return Point(coef, loss, -score, curvature)


def _summarise(family: Ancillary, coef: np.ndarray, information: Information, block: Block) -> tuple[Any, ...]:
    information = "expected" if information == "larger" else information  # the only one that is sure to be positive
    loss, score, curvature = Kernel(family).evaluate(coef, information, block)
    scores, across, own = family.ancillary_derivatives(block, block.predictor(coef), information)
    curvature = curvature and curvature.extended(block.design.pulled(block.weighted(across)), own)
    return loss - family.likelihood_constant(block), np.append(score, block.weighted(scores).sum(axis=0)), curvature
