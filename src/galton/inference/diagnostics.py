"""Residuals, influence and variance inflation. Row results line up with the input, with NaN for rows left out."""

from collections.abc import Callable, Mapping

import numpy as np

from galton.errors import DataError, OptionError
from galton.families.multinomial import Multinomial
from galton.inference.sandwich import bread, leverages
from galton.linalg.block import Block
from galton.solvers.estimate import Estimate

RESIDUALS = ("response", "pearson", "deviance", "standardized")


def by_row(estimate: Estimate, values: Callable[[Block, np.ndarray], np.ndarray]) -> np.ndarray:
    """`values` takes a block and its linear predictor."""
    likelihood = estimate.likelihood
    coef = likelihood.shaped(estimate.working)
    return np.concatenate(likelihood.blocks.gather(lambda block: block.aligned(values(block, block.predictor(coef)))))


def _root_weighted(block: Block, values: np.ndarray) -> np.ndarray:
    return values if block.weights is None else (values.T * np.sqrt(block.weights)).T


def pearson_statistic(estimate: Estimate) -> float:
    family, coef = estimate.likelihood.family, estimate.working
    return estimate.likelihood.blocks.reduce(
        lambda block: block.total(np.square(family.pearson(block.y, block.predictor(coef))))
    )


def residuals(estimate: Estimate, kind: str, dispersion: float) -> np.ndarray:
    """Standardized residuals are deviance residuals over their standard error, like R's rstandard."""
    family = estimate.likelihood.family
    name = str(kind).lower().replace("standardised", "standardized")
    if name not in RESIDUALS:
        raise OptionError(f"kind must be one of {', '.join(RESIDUALS)}; got {kind!r}.")
    if name == "standardized":
        room = 1 - leverage(estimate)
        with np.errstate(all="ignore"):
            return residuals(estimate, "deviance", dispersion) / np.sqrt(
                dispersion * np.where(room > 1e-10, room, np.nan)
            )

    def values(block: Block, eta: np.ndarray) -> np.ndarray:
        if name == "pearson":
            return _root_weighted(block, family.pearson(block.y, eta))
        error = (family.indicators(block.y) if isinstance(family, Multinomial) else block.y) - family.mean(eta)
        if name == "response":
            return error
        size = np.sqrt(block.weighted(family.deviances(block.y, eta)))
        return size if isinstance(family, Multinomial) else np.copysign(size, error)

    return by_row(estimate, values)


def leverage(estimate: Estimate) -> np.ndarray:
    if isinstance(estimate.likelihood.family, Multinomial):
        raise DataError("Leverage is defined for models with one linear predictor, not for a multinomial.")
    inverse = bread(estimate)
    return by_row(estimate, lambda block, _: np.minimum(leverages(estimate, inverse, block), 1.0))


def influence(estimate: Estimate, dispersion: float) -> dict[str, np.ndarray]:
    hat, pearson = leverage(estimate), residuals(estimate, "pearson", dispersion)
    with np.errstate(all="ignore"):
        cook = (
            np.square(pearson / np.where(hat < 1 - 1e-10, 1 - hat, np.nan))
            * hat
            / (dispersion * estimate.likelihood.width)
        )
    return {"leverage": hat, "cooks_distance": cook}


def variance_inflation(covariance: np.ndarray, spans: Mapping[str, list[int]]) -> dict[str, list]:
    """Fox and Monette's generalised VIF for each term. `adjusted` compares terms of different sizes."""
    columns = [column for span in spans.values() for column in span]
    se = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(se, se)
    inverse = np.zeros_like(correlation)
    inverse[np.ix_(columns, columns)] = np.linalg.inv(correlation[np.ix_(columns, columns)])
    blocks = [np.ix_(span, span) for span in spans.values()]
    vif = [float(np.exp(np.linalg.slogdet(correlation[at])[1] + np.linalg.slogdet(inverse[at])[1])) for at in blocks]
    df = [len(span) for span in spans.values()]
    return {
        "term": list(spans),
        "df": df,
        "vif": vif,
        "adjusted": [v ** (0.5 / d) for v, d in zip(vif, df, strict=True)],
    }
