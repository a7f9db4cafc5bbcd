"""The passes of a model with smooths. A vector holds the coefficients, and then any groups' effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from galton.families.family import Ancillary, Family, Information
from galton.linalg.banded import Bands, Full
from galton.linalg.block import Block
from galton.mixed.response import NUDGE, Conditional
from galton.objectives.likelihood import Likelihood
from galton.sources.source import Source

if TYPE_CHECKING:  # these load Numba, which a small model without groups can spare
    from galton.linalg.grouped import Grouped
    from galton.linalg.shrinkage import GroupGram, Shapes


@dataclass(frozen=True, eq=False)
class Rows:
    block: Block
    columns: Bands | Full  # as they are stored
    groups: Grouped | None = None

    def predictor(self, stored: np.ndarray, effects: np.ndarray) -> np.ndarray:
        eta = self.columns.times(stored)
        eta += 0.0 if self.block.offset is None else self.block.offset
        return eta + self.groups.matrix @ effects if self.groups else eta

    def pulled(self, values: np.ndarray) -> np.ndarray:
        own = self.columns.transposed_times(values)
        return np.concatenate([own, self.groups.transposed_times(values)]) if self.groups else own


Variances = Callable[[Rows], np.ndarray]  # of each row's predictor


class Sums(NamedTuple):
    """The loss to second order about a vector, for a dispersion of one."""

    vector: np.ndarray
    loss: float
    score: np.ndarray
    gram: np.ndarray  # of the coefficients
    across: np.ndarray  # effects x coefficients
    groups: GroupGram | None
    drift: np.ndarray  # the slope of half the log determinant, which the weights' changing makes

    def times(self, vector: np.ndarray) -> np.ndarray:
        coef, effects = vector[: len(self.gram)], vector[len(self.gram) :]
        if self.groups is None:
            return self.gram @ coef
        return np.append(self.gram @ coef + effects @ self.across, self.across @ coef + self.groups @ effects)


@dataclass(frozen=True, eq=False)
class Passes:
    likelihood: Likelihood
    rows: Source[Rows]
    mix: np.ndarray  # stored columns x coefficients. Sums are taken as stored, and mixed once
    shapes: Shapes = ()

    @cached_property
    def _nudge(self) -> float:
        return NUDGE * self.likelihood.typical.step

    def _parts(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mix @ vector[: self.mix.shape[1]], vector[self.mix.shape[1] :]

    def _mixed(self, pulled: np.ndarray) -> np.ndarray:
        return np.concatenate([self.mix.T @ pulled[: len(self.mix)], pulled[len(self.mix) :]])

    def sums(
        self, family: Family, vector: np.ndarray, information: Information, variances: Variances | None = None
    ) -> Sums:
        """Without `variances`, the drift is left at zero."""
        parts, shapes, response, nudge = self._parts(vector), self.shapes, Conditional(family), self._nudge

        def summarise(rows: Rows) -> tuple[Any, ...]:
            loss, score, weights = response.derivatives(rows.block, eta := rows.predictor(*parts), information)
            drift = variances and rows.pulled(_rise(response, rows.block, eta, nudge) * variances(rows))
            found = loss.sum(), rows.pulled(score), rows.columns.gram(weights), drift
            if not (rows.groups and isinstance(rows.columns, Full)):
                return found
            across = rows.groups.transposed_times(rows.columns.matrix * weights[:, None])
            return *found, across, *rows.groups.gram(weights, shapes[0])

        loss, score, gram, drift, *rest = self.rows.reduce(summarise)
        loss -= 0.0 if family.ancillary else self.likelihood.totals.saturated
        across, groups = self.mix[:0], None
        if rest:
            from galton.linalg.shrinkage import GroupGram

            across, groups = rest[0], GroupGram(rest[1], rest[2], shapes)
        drift = 0 * vector if drift is None else self._mixed(drift)
        return Sums(vector, loss, self._mixed(score), self.mix.T @ gram @ self.mix, across, groups, drift)

    def slopes(self, response: Conditional, vector: np.ndarray, variances: Variances) -> tuple[np.ndarray, ...]:
        """The drift; and for each ancillary value, its slope with the vector held, and how it changes the score."""
        parts, nudge, dispersion = self._parts(vector), self._nudge, response.dispersion
        pairs = response.nudged()[: None if response.family.fixed_dispersion else -1]

        def summarise(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
            block, eta, spread = rows.block, rows.predictor(*parts), variances(rows)
            pulls, own = [_rise(Conditional(response.family), block, eta, nudge) * spread], []
            for above, below in pairs:
                high, low = (np.array(each.derivatives(block, eta, "observed")) for each in (above, below))
                loss, score, weights = (high - low) / (2 * NUDGE)
                constant = (above.constant(block) - below.constant(block)) / (2 * NUDGE)
                own.append(loss.sum() - constant + dispersion * weights @ spread / 2)
                pulls.append(dispersion * score)
            return rows.pulled(np.array(pulls).T), np.array(own)

        pulled, own = self.rows.reduce(summarise)
        return (pulled := self._mixed(pulled))[:, 0], own, pulled[:, 1:]

    def ancillary_information(self, family: Ancillary, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Across the vector and the values, and among the values."""
        parts = self._parts(vector)

        def summarise(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
            joint = family.joint_derivatives(rows.block, rows.predictor(*parts), "expected")
            return rows.pulled(rows.block.weighted(joint.across)), joint.own_hessian

        across, own = self.rows.reduce(summarise)
        return self._mixed(across), own


def _rise(response: Conditional, block: Block, eta: np.ndarray, nudge: float) -> np.ndarray:
    """Half the slope of each row's weight."""
    above, below = (response.derivatives(block, eta + move, "observed")[2] for move in (nudge, -nudge))
    return (above - below) / (4 * nudge)
