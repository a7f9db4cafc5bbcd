"""The deviance of the model with only an intercept, or with nothing, beside the offset."""

import math

import numpy as np

from galton.errors import GaltonError
from galton.families.distributions import Binomial, Gaussian, Poisson
from galton.families.multinomial import Multinomial
from galton.linalg.block import Block
from galton.linalg.design import Design, Layout
from galton.objectives.likelihood import Likelihood
from galton.solvers.exact import maximise
from galton.solvers.start import null_intercepts


def null_deviance(likelihood: Likelihood) -> float:
    family, totals = likelihood.family, likelihood.totals
    if likelihood.intercept and not totals.has_offset and isinstance(family, Binomial | Multinomial):
        shares = (totals.response / totals.weight).tolist()
        entropy = -sum(
            share * math.log(share) for share in (shares if shares[1:] else [*shares, 1 - shares[0]]) if share > 0
        )
        return float(2 * (totals.weight * entropy - totals.saturated))
    closed_form = not totals.has_offset or (isinstance(family, Gaussian | Poisson) and family.canonical)
    if likelihood.intercept and not closed_form:
        return _fitted_null(likelihood)
    level = null_intercepts(likelihood) if likelihood.intercept else np.zeros(family.n_predictors)

    def deviance(block: Block) -> float:
        eta = np.tile(level, (len(block), 1)) if isinstance(family, Multinomial) else np.full(len(block), level[0])
        return block.total(family.deviances(block.y, eta if block.offset is None else eta + block.offset))

    return likelihood.source.reduce(deviance)


def _fitted_null(likelihood: Likelihood) -> float:
    layout = Layout(ones=False, n_dense=1)
    source = likelihood.source.map(lambda block: block.with_design(Design(layout, np.ones((len(block), 1)))))
    try:
        return 2 * maximise(Likelihood.of(source, likelihood.family, layout, True), information=False).loss
    except GaltonError:
        return np.nan
