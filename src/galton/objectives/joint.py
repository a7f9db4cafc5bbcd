"""Minus the log-likelihood, in the coefficients and then the family's ancillary values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from galton.families.family import Ancillary, Information
from galton.linalg.block import Block
from galton.linalg.rows import curvature_of
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Units


@dataclass(frozen=True, eq=False)
class Joint:
    likelihood: Likelihood
    ancillary: Ancillary
    scoring: bool = False  # Fisher's: with the expected information in place of the observed

    @property
    def units(self) -> Units:
        units, reach = self.likelihood.units, self.ancillary.reach
        levels = None if units.levels is None else np.pad(units.levels, (0, len(reach)))
        return replace(units, reach=np.append(units.reach, reach), levels=levels)

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        coefficients, values = np.split(coef, [self.likelihood.width])
        if not self.ancillary.observed_errors and (information == "larger" or (information and self.scoring)):
            information = "expected"  # the only one that is sure to be positive
        summarise = partial(_summarise, self.ancillary.with_values(values), coefficients, information)
        loss, score, curvature = self.likelihood.blocks.reduce(summarise)
        return Point(coef, loss, -score, curvature)


def _summarise(family: Ancillary, coef: np.ndarray, information: Information, block: Block) -> tuple[Any, ...]:
    rows, pulled = family.joint_derivatives(block, block.predictor(coef), information), block.design.pulled
    score, curvature = np.append(pulled(block.weighted(rows.score)), rows.own_score), None
    if information:
        curvature = curvature_of(block, rows.hessian).extended(pulled(block.weighted(rows.across)), rows.own_hessian)
    return block.total(rows.loss) - family.likelihood_constant(block), score, curvature
