"""The deviance of the model with only an intercept, or with nothing, beside the offset."""

from functools import partial

import numpy as np

from galton.errors import GaltonError
from galton.families.special import by_count
from galton.linalg.block import Block, stack
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.objectives.likelihood import Likelihood
from galton.solvers.ancillary import maximise_fully
from galton.solvers.exact import maximise
from galton.solvers.start import null_intercepts


def null_deviance(likelihood: Likelihood) -> float:
    family, totals = likelihood.family, likelihood.totals
    if family.n_submodels:
        return _null_of_parts(likelihood)
    if likelihood.intercept and not family.null_fits_mean(bool(totals.has_offset)):
        return _fitted_null(likelihood)
    if likelihood.intercept and (loss := family.null_loss(totals.means)) is not None:
        return float(2 * (totals.weight * loss - totals.saturated))
    level = null_intercepts(likelihood) if likelihood.intercept else np.zeros(family.n_predictors)

    def deviances(offset: np.ndarray | None, y: np.ndarray) -> np.ndarray:
        eta = family.shaped((level[:, None] * np.ones_like(y)).ravel())
        eta = eta if offset is None else eta + offset
        return family.deviances(y, eta) if totals.saturated else 2 * family.derivatives(y, eta, None)[0]

    def deviance(block: Block) -> float:
        of_rows = partial(deviances, block.offset)
        return block.total(
            by_count(of_rows, block.y) if block.offset is None and family.exponential else of_rows(block.y)
        )

    return likelihood.source.reduce(deviance)


def _fitted_null(likelihood: Likelihood) -> float:
    layout = Layout(ones=False, n_dense=1)
    source = likelihood.source.map(lambda block: block.with_design(Design(layout, np.ones_like(block.y)[:, None])))
    return _deviance(Likelihood.of(source, likelihood.family, layout, True))


def _null_of_parts(likelihood: Likelihood) -> float:
    """An intercept for each predictor. Rows with the same count and offset are one row to it."""
    size = 1 + likelihood.family.n_submodels
    layout = Layout(True, 0, take=np.zeros(size, int), feeds=np.eye(size, dtype=bool))

    def plain(block: Block) -> Block:
        if block.offset is None and block.y.max(initial=0.0) < len(block):
            weights = np.bincount(block.y.astype(np.intp), block.weights).astype(float)
            block = Block(block.design, np.flatnonzero(weights) * 1.0, weights[weights > 0])
        return block.with_design(Design(layout, np.empty((len(block), 0))))

    source = likelihood.source.map(plain)
    if not likelihood.totals.has_offset:
        source = source.in_at_most(1).transform(lambda blocks: [stack(list(blocks))])
    return _deviance(Likelihood.of(source.cache(), likelihood.family, layout, True))


def _deviance(likelihood: Likelihood) -> float:
    solve = maximise_fully if likelihood.family.n_thresholds else maximise  # other ancillary values are held
    try:
        return 2 * solve(likelihood, information=False).loss
    except GaltonError:
        return np.nan
