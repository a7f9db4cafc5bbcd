"""A model beside its training rows, which must still be the rows that it was fitted on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from galton import plan
from galton.data.training import Training
from galton.errors import DataError
from galton.fitting.penalty_path import PenaltyPath
from galton.formula.encoding import Encoding
from galton.inference.bias_reduced import BiasReduced
from galton.inference.mean_function import MeanFunction
from galton.inference.populations import Pairs
from galton.inference.sandwich import bread
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.threads import sharing_algebra
from galton.model.model import Model
from galton.objectives.likelihood import Likelihood
from galton.options import Options
from galton.solvers.edge import rows_on_edge
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information
from galton.sources.source import Source


def fixed_order(likelihood: Likelihood) -> AbstractContextManager[None]:
    """Keeps BLAS from sharing sums among threads. galton's own share them in a fixed order."""
    is_large = plan.blas_shares_sums(likelihood.totals.n_rows, likelihood.width)
    return sharing_algebra(likelihood.source.threads) if is_large else nullcontext()


def is_robust(model: Model) -> bool:
    """Whether deviances are no guide to its tests."""
    return (
        model.provenance.cov not in ("classical", "none")
        or model.is_mixed
        or bool(model.provenance.constraints)
        or not all(each.has_likelihood for each in model.weights)
    )


def require_optimum(model: Model, purpose: str) -> None:
    """Of the plain likelihood."""
    if model.curves:
        raise DataError(f"{purpose} isn't available for a model with smooths. For a fixed curve, use ns(x, 4).")
    require_inference(model, purpose)


def require_inference(model: Model, purpose: str) -> None:
    """An optimum whose curvature measures the uncertainty, as that of smooths does with their penalties."""
    if model.provenance.alpha:
        raise DataError(f"{purpose} doesn't hold for a penalised fit. Fit without alpha.")
    if not model.statistics.converged:
        raise DataError(f"{purpose} holds only at the optimum, which this fit didn't reach. Use the default solver.")


def require_unconstrained(model: Model, purpose: str) -> None:
    if model.provenance.constraints:
        raise DataError(f"{purpose} doesn't hold under monotone or bounds. bootstrap() refits under them.")


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    training: Training
    estimate: Estimate
    path: PenaltyPath | None = None  # along which alpha was chosen
    options: Options = field(default_factory=Options)

    @property
    def ungrouped(self) -> Trained:
        """Beside rows whose offset holds no random effects."""
        return self

    @contextmanager
    def unchanged(self, columns: bool = False) -> Iterator[Estimate]:
        """Large arrays and frames aren't copied, so make sure that they still give the fit's loss before using them.

        `columns` checks the table's own columns, and not only the blocks that were made from them.
        """
        source = self.estimate.likelihood.source
        with fixed_order(self.estimate.likelihood), np.errstate(all="ignore"):
            if columns:
                self._require_same_loss(self.training.encoded_again())
            elif not (source.in_memory and isinstance(self.model.predictors, Encoding)):  # those blocks are copies
                self._require_same_loss(source)
            yield self.estimate

    @property
    def _cancellation(self) -> float:
        """How many times larger the parts of a linear predictor may be than their sum."""
        return 1.0

    def _require_same_loss(self, source: Source[Block]) -> None:
        likelihood, fitted = self.estimate.likelihood, self.estimate.loss
        basis, family, coef = likelihood.basis, likelihood.family, likelihood.family.shaped(self.estimate.working)

        def loss_of(block: Block) -> float:
            eta = block.with_design(basis.working(block.design)).predictor(coef)
            return block.total(family.derivatives(block.y, eta, None)[0])

        saturated, size = likelihood.totals.saturated, likelihood.typical.information
        # A sum of squares rounds with its residuals, which may be far smaller than the response.
        rounding = 1e-13 * np.sqrt(fitted * size) + 1e-24 * size if family.normal else 1e-14 * size
        rounding *= self._cancellation
        if not abs(source.reduce(loss_of) - saturated - fitted) <= 1e-10 * fitted + 1e-14 * abs(saturated) + rounding:
            raise DataError("The data has changed since this model was fitted. Fit it again, or fit on a copy.")

    def informed(self, purpose: str) -> Estimate:
        """With the expected information, even if cov="none" skipped it. That of smooths includes their penalties."""
        require_inference(self.model, purpose)
        estimate = self.estimate
        if estimate.information is None:
            if estimate.likelihood.family.edges and rows_on_edge(estimate.likelihood, estimate.working):
                raise DataError(f"{purpose} doesn't hold for a fit on the edge of its link's domain. Try another link.")
            estimate.information = expected_information(estimate.objective, estimate.parameters, self.model.family)
        return estimate

    def with_leverage(self, purpose: str) -> Estimate:
        """For `leveraged`."""
        return self.informed(purpose)

    def classical_covariance(self, purpose: str) -> Covariance:
        """For a dispersion of one, whichever covariance the fit chose."""
        if self.estimate.information is None:
            with self.unchanged():
                self.informed(purpose)
        return self.estimate.covariance(bread(self.estimate.unrestricted))

    def beyond_effects(self, values: np.ndarray) -> np.ndarray:
        """What any absorbed effects can't reproduce of a value for each row."""
        return values

    def determined(self, found: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]) -> np.ndarray:
        """Which figures, each a value and its gradient, are the same whichever aliased column is dropped."""
        return self.model.determined(found[:, 1:])

    def figure_errors(self, gradients: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]) -> np.ndarray:
        """Variances and degrees of freedom. The figures come from the rows, so may depend on more than coefficients."""
        dfs = [self.test_df(gradient[None]) for gradient in gradients]
        return np.array([self.model.variances_of(gradients), dfs])

    def test_df(self, combinations: np.ndarray) -> float:
        """Of the covariance behind a joint test of these combinations. Only under CR2 does it depend on them."""
        if not self.model.testing.own_df:
            return self.model.test_df
        return self._bias_reduced.df(self.estimate.pulled_back(combinations))

    @cached_property
    def _bias_reduced(self) -> BiasReduced:
        with self.unchanged() as estimate:
            return BiasReduced.of(estimate, self.training.cluster_names[0])
