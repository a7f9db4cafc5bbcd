"""The deviance of the model with only an intercept, or with nothing, beside the offset."""

import numpy as np

from galton.errors import GaltonError
from galton.linalg.block import Block
from galton.linalg.design import Design, Layout
from galton.objectives.likelihood import Likelihood
from galton.solvers.exact import maximise
from galton.solvers.start import null_intercepts


def null_deviance(likelihood: Likelihood) -> float:
    family, totals = likelihood.family, likelihood.totals
    if likelihood.intercept and not family.null_fits_mean(bool(totals.has_offset)):
        return _fitted_null(likelihood)
    if likelihood.intercept and (loss := family.null_loss(totals.means)) is not None:
        return float(2 * (totals.weight * loss - totals.saturated))
    level = null_intercepts(likelihood) if likelihood.intercept else np.zeros(family.n_predictors)

    def deviance(block: Block) -> float:
        eta = family.shaped(np.repeat(level, len(block)))
        return block.total(family.deviances(block.y, eta if block.offset is None else eta + block.offset))

    return likelihood.source.reduce(deviance)


def _fitted_null(likelihood: Likelihood) -> float:
    layout = Layout(ones=False, n_dense=1)
    source = likelihood.source.map(lambda block: block.with_design(Design(layout, np.ones((len(block), 1)))))
    try:
        return 2 * maximise(Likelihood.of(source, likelihood.family, layout, True), information=False).loss
    except GaltonError:
        return np.nan
