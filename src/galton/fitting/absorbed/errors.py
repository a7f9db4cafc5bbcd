"""The variance of anything that rests on absorbed effects as well as coefficients. Each takes one more solve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from galton import plan
from galton.absorbed.dummies import WithinEstimate
from galton.absorbed.levels import runs, tally
from galton.data.training import Training
from galton.fitting.standard_errors import robust_covariance
from galton.inference.bias_reduced import BiasReduced
from galton.inference.blind_spots import MOST_UNSEEN
from galton.inference.sandwich import clustered, heteroskedastic, negligible, row_scores
from galton.inference.survey import design_based
from galton.linalg.basis import Basis
from galton.linalg.block import Block, stack
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Dense
from galton.linalg.design import Design
from galton.model.model import Model
from galton.sources.local import in_memory


@dataclass(frozen=True, eq=False)
class EffectErrors:
    model: Model
    training: Training
    estimate: WithinEstimate

    def of(self, by_coefficient: np.ndarray, by_level: Any) -> np.ndarray:
        """The variances of estimates with these gradients, and their degrees of freedom. `by_level` may be sparse."""
        dummies, likelihood = self.estimate.dummies, self.estimate.likelihood
        by_parameter = self.following(by_coefficient, by_level)
        found = np.full((2, len(by_parameter)), float(self.model.test_df))
        most = min(plan.sways_at_once(len(dummies.block)), likelihood.width + likelihood.n_effects - 1)
        for some in runs(len(by_parameter), max(most, 1)):
            own = by_level[some].toarray() if sparse.issparse(by_level) else by_level[some]
            sways, classical = dummies.sways(by_parameter[some], own)
            if self.model.provenance.cov == "classical":
                found[0, some] = classical * self.model.statistics.dispersion
                continue
            sways /= (sizes := np.sqrt(np.where(classical > 0, classical, 1.0))[:, None])
            ratios, found[1, some] = self._robust(sways)
            lost = (ratios < negligible(self.estimate)) | (
                self._unseen(sways, by_parameter[some] / sizes) > MOST_UNSEEN
            )
            found[0, some] = np.where(lost & (classical > 0), np.nan, ratios * classical)
        return found

    def following(self, by_coefficient: np.ndarray, by_level: Any) -> np.ndarray:
        """Gradients in the working parameters, with the effects following them."""
        shifts = self.estimate.dummies.shifts
        return np.asarray(self.estimate.pulled_back(by_coefficient)[:, : len(shifts)] - by_level @ shifts.T)

    @cached_property
    def _rows(self) -> Block:
        """With the whole linear predictor as their offset."""
        block = stack(self.estimate.likelihood.blocks.gather(lambda block: block))
        return replace(block, offset=block.predictor(self.estimate.working))

    def _robust(self, sways: np.ndarray) -> tuple[np.ndarray, Any]:
        """With sways for its columns and a bread of one, a fit's sandwich is theirs."""
        old, design, count, kind = self.estimate.likelihood, Design.of(sways.T), len(sways), self.model.provenance.cov
        source, n_effects = in_memory([self._rows.with_design(design)]), old.n_effects + old.width - count
        likelihood = replace(old, source=source, basis=Basis.plain(design.layout), n_effects=n_effects)
        information = Dense(np.eye(count)).factorise()
        estimate = replace(self.estimate, likelihood=likelihood, working=np.zeros(count), information=information)
        if kind == "CR2":
            reduced = BiasReduced.of(estimate, self.training.cluster_names[0])
            return reduced.covariance(0.0).variances(), [reduced.df(row[None]) for row in np.eye(count)]
        if self.training.survey is not None:
            robust = design_based(estimate, self.training.survey)
        elif kind == "cluster":
            robust = clustered(estimate, self.training.cluster_names)
        else:
            robust = heteroskedastic(estimate, kind)
        return robust.covariance.variances(), self.model.test_df

    @cached_property
    def _blind(self) -> tuple[Covariance | None, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """Where residuals cancel: the coefficients' part, rows with none, and levels that lie within a cluster.

        Of those levels: a factor's codes, and one over their weights.
        """
        estimate, dummies, rows = self.estimate, self.estimate.dummies, self._rows
        levels = [
            (codes, marks / tally(codes, dummies.weights, len(marks)))
            for way in self.training.cluster_ways(rows)
            for codes, marks in zip(dummies.levels.codes, dummies.confined(way), strict=True)
            if marks.any()
        ]
        scores = np.concatenate(estimate.likelihood.blocks.gather(lambda block: row_scores(estimate, block)[:, 0]))
        exact = np.flatnonzero(np.square(scores) < negligible(estimate) * dummies.weights)
        return robust_covariance(self.training, estimate, self.model.provenance.cov).unseen, exact, levels

    def _unseen(self, sways: np.ndarray, by_parameter: np.ndarray) -> np.ndarray:
        """The share of each classical variance that the sandwich is blind to."""
        (own, exact, levels), weights = self._blind, self.estimate.dummies.weights
        shares = [np.square(sways[:, exact]) @ weights[exact]]
        for codes, scales in levels:
            shares.append([np.square(tally(codes, row * weights, len(scales))) @ scales for row in sways])
        return np.asarray(np.max(shares, axis=0) + (0.0 if own is None else own.of(by_parameter).variances()))
