"""A fit with absorbed effects beside its rows. Its covariance leaves out the effects, so figures allow for that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from galton.absorbed.projection import Projection
from galton.absorbed.within import Within
from galton.data.grouped import with_given
from galton.errors import DataError
from galton.fitting.standard_errors import robust_covariance
from galton.fitting.trained import Trained
from galton.inference.mean_function import MeanFunction
from galton.inference.populations import Pairs
from galton.inference.sandwich import bread
from galton.linalg.basis import Basis
from galton.linalg.block import stack
from galton.linalg.design import Design
from galton.model.groups import MOST_DRIFT
from galton.solvers.estimate import Estimate
from galton.sources.local import in_memory


@dataclass(frozen=True, eq=False)
class Absorbed(Trained):
    """Its rows have their effects as a part of the offset, and its working columns are those within the effects."""

    projection: Projection = field(kw_only=True)
    bare: Pairs = field(kw_only=True)  # the rows without the effects

    def informed(self, purpose: str) -> Estimate:
        raise DataError(f"{purpose} isn't available with absorbed effects. Write them as C(group) for that.")

    def beyond_effects(self, values: np.ndarray) -> np.ndarray:
        return Within.of(self.projection, values[None]).columns[0]

    def _moved(self, changes: Sequence[np.ndarray | float]) -> Pairs:
        others = [replace(each, effects=each.effects + by) for each, by in zip(self.model.groups, changes, strict=True)]
        return self.bare.map(partial(with_given, others))

    def determined(self, found: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]) -> np.ndarray:
        """Those that stay put when coefficients and effects move together, so that no fitted value changes."""
        model, function, size = self.model, self.model.mean_function, self.estimate.likelihood.typical.step / 10
        if not model.aliases or model.freedom is None:
            return np.ones(len(found), bool)
        change = size * np.pad(model.freedom, (0, len(function.coef) - len(model.freedom)))
        pairs = self._moved([size * np.asarray(each.freedom)[:, None] for each in model.groups])
        drift = compute(replace(function, coef=function.coef + change), pairs)[:, 0] - found[:, 0]
        scale = np.abs(found[:, 1:]) @ np.abs(change)
        rounding = 1e-11 * (np.abs(found[:, 0]) + np.abs(found[:, 1:]) @ np.abs(function.coef))
        return np.asarray(np.abs(drift) <= MOST_DRIFT * scale + rounding + 1e-10 * size * model.family.least_squares)

    def figure_variances(self, gradients: np.ndarray, figures: Callable[[Pairs], np.ndarray]) -> np.ndarray:
        """Moving the effects shows which figures depend on them. Only that on the response's mean is allowed for."""
        likelihood, fitted, random = self.estimate.likelihood, self.model.groups, np.random.default_rng(0)
        values, variances, size = (
            figures(self.training.pairs),
            self.model.variances_of(gradients),
            likelihood.typical.step / 100,
        )

        def mean_offset(pairs: Pairs) -> float:
            return pairs.reduce(lambda pair: pair[1].total(np.asarray(pair[1].offset))) / likelihood.totals.weight

        shaken = self._moved([size * random.standard_normal(each.effects.shape) for each in fitted])
        shares = (figures(self._moved([size / len(fitted)] * len(fitted))) - values) / size
        rest = figures(shaken) - values - shares * (mean_offset(shaken) - mean_offset(self.training.pairs))
        rounding = 1e-11 * np.abs(values) + 1e-9 * np.sqrt(variances) + 1e-12 * size * likelihood.family.least_squares
        if (levelled := np.abs(shares) * size > rounding).any():
            variances[levelled] = self._through_mean(gradients[levelled], shares[levelled])
        return np.where(np.abs(rest) > rounding, np.nan, variances)

    def _through_mean(self, gradients: np.ndarray, shares: np.ndarray) -> np.ndarray | float:
        """Their variances, by a least squares fit with a constant beside the columns within the effects."""
        estimate, likelihood, kind = self.estimate, self.estimate.likelihood, self.model.provenance.cov
        if not likelihood.family.least_squares or likelihood.n_nested:  # where clusters' mean residuals are all zero
            return np.nan
        block, within = (stack(source.gather(lambda run: run)) for source in (likelihood.source, likelihood.blocks))
        design = Design.of(np.column_stack([np.ones(len(block)), within.design.to_array()]))
        source, basis = in_memory([within.with_design(design)]), Basis.plain(design.layout)
        likelihood = replace(likelihood, source=source, basis=basis, n_effects=likelihood.n_effects - 1)
        wider = Estimate(
            likelihood, np.append(0.0, estimate.working), estimate.loss, design.gram(block.weights).factorise()
        )
        means = block.design.transposed_times(block.weighted(np.ones(len(block)))) / likelihood.totals.weight
        if kind == "classical":
            covariance = bread(wider).scaled(self.model.statistics.dispersion)
        else:
            covariance = robust_covariance(self.training, wider, kind).covariance
        combinations = np.column_stack([shares, estimate.pulled_back(gradients - shares[:, None] * means)])
        return covariance.of(combinations).variances()
