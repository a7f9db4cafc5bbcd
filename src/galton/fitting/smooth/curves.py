"""Each fitted curve's degrees of freedom, and the test that it is zero."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from galton.inference.smooth_tests import curve_test, variance_test
from galton.mixed.smooth.parts import parts_of
from galton.mixed.smooth.posterior import Posterior
from galton.model.model import Model
from galton.model.smooths import Curve
from galton.solvers.estimate import Estimate


def curves_of(model: Model, estimate: Estimate, posterior: Posterior, smoothness: np.ndarray) -> Iterator[Curve]:
    kept, multipliers = estimate.likelihood.basis.kept, iter(smoothness.tolist())
    for term, level, columns, smooth in parts_of(model.predictors.encoding):
        places = np.flatnonzero(np.isin(kept, columns))
        edf, rank = float(posterior.edf[places].sum()), float(posterior.test_df[places].sum())
        statistic, p_value = _tested(model, estimate, posterior, places)
        statistic /= rank if model.test_df < math.inf and rank else 1
        own = tuple(next(multipliers) for _ in smooth.knots)
        yield Curve(term, level, edf, len(places), rank, statistic, p_value, own)


def _tested(model: Model, estimate: Estimate, posterior: Posterior, places: np.ndarray) -> tuple[float, float]:
    """That a curve is zero, under whichever covariance the model has."""
    basis, lead = estimate.likelihood.basis, model.family.lead
    if not model.covariance or np.isin(basis.kept[places] + lead, model.testing.untestable).any():
        return math.nan, math.nan
    rank = float(posterior.test_df[places].sum())
    if model.provenance.cov == "cluster" and rank > model.test_df:  # too few clusters to show so many variances
        return math.nan, math.nan
    removable = posterior.penalised[places].all()
    if removable and not len(places := places[posterior.edf[places] > 1e-12]):
        return 0.0, 1.0
    chosen = np.eye(basis.layout.width)[kept := basis.kept[places]]
    coef, covariance = estimate.coef[kept], model.covariance.of(np.pad(chosen, ((0, 0), (lead, 0)))).matrix()
    if removable:
        sds, left = posterior.sds[places] * model.statistics.dispersion**0.5, posterior.inverse[np.ix_(places, places)]
        return variance_test(coef / sds, covariance / sds / sds[:, None], left, model.test_df)
    working = basis.to_working(chosen.T)
    return curve_test(coef, covariance, working.T @ posterior.sums.gram @ working, rank, model.test_df)
