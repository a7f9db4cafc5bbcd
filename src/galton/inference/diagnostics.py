"""Residuals, influence and variance inflation. Row results line up with the input, with NaN for rows left out."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from galton.errors import DataError, OptionError
from galton.families.family import Family
from galton.inference.sandwich import PINNED, leveraged
from galton.inference.shares import Weighing
from galton.inference.tails import joint_test
from galton.inference.wald import MOST_JOINTLY, picks
from galton.linalg.block import Block, lined_up
from galton.linalg.covariance import Covariance
from galton.solvers.estimate import Estimate

RESIDUALS = ("response", "pearson", "deviance", "standardized", "quantile")
OVERDISPERSED = 1.5


def by_row(estimate: Estimate, values: Callable[[Block, np.ndarray], np.ndarray]) -> np.ndarray:
    """`values` takes a block and its linear predictor."""
    likelihood = estimate.likelihood
    coef = likelihood.family.shaped(estimate.working)
    return lined_up(
        likelihood.blocks.gather(lambda block: (block.places, block.aligned(values(block, block.predictor(coef)))))
    )


def _root_weighted(block: Block, values: np.ndarray) -> np.ndarray:
    return values if block.weights is None else (values.T * np.sqrt(block.weighted_once(np.ones(len(block))))).T


def pearson_statistic(estimate: Estimate) -> float:
    family, coef = estimate.likelihood.family, estimate.working
    return estimate.likelihood.blocks.reduce(
        lambda block: block.total(np.square(family.pearson(block.y, block.predictor(coef))))
    )


def overdispersion(estimate: Estimate, df: float) -> float | None:
    """Pearson's statistic per degree of freedom, if it is both large and beyond chance."""
    likelihood = estimate.likelihood
    if (
        2 * estimate.loss < 1.2 * df
        and (sample := likelihood.sample) is not None
        and pearson_statistic(replace(estimate, likelihood=sample)) < 1.2 * sample.totals.n_obs
    ):
        return None  # neither the deviance nor a tenth of the rows shows a sign, which spares most large fits a pass
    ratio = pearson_statistic(estimate) / df
    return ratio if ratio > OVERDISPERSED and joint_test(ratio * df, df, np.inf)[1] < 0.001 else None


def residuals(estimate: Estimate, kind: str, dispersion: float) -> np.ndarray:
    """Standardized residuals are deviance residuals over their standard error, like R's rstandard."""
    family = estimate.likelihood.family
    name = str(kind).lower().replace("standardised", "standardized")
    if name not in RESIDUALS:
        raise OptionError(f"kind must be one of {', '.join(RESIDUALS)}; got {kind!r}.")
    if name == "standardized":
        with np.errstate(all="ignore"):
            return residuals(estimate, "deviance", dispersion) / np.sqrt(dispersion * _room(leverage(estimate)))

    def values(block: Block, eta: np.ndarray) -> np.ndarray:
        if name == "pearson":
            return _root_weighted(block, family.pearson(block.y, eta))
        if name == "response":
            return family.errors(block.y, eta)
        size, sides = np.sqrt(block.weighted_once(family.deviances(block.y, eta))), family.sides(block.y, eta)
        return size if sides.ndim > 1 else np.copysign(size, sides)

    return by_row(estimate, values)


def quantile_residuals(estimate: Estimate, weighing: Weighing, dispersion: float, seed: int) -> np.ndarray:
    """Dunn and Smyth's, which are standard normal if the model is right."""
    family = estimate.likelihood.family

    def tails(block: Block, eta: np.ndarray) -> np.ndarray:
        found = family.tails(block.y, eta, weighing(block).precision / dispersion)
        if found is None:
            raise DataError(f"Quantile residuals need a distribution, and galton has none for a {family.label} model.")
        if dispersion > 0 and np.isnan(found).any():
            raise DataError("Quantile residuals of counts need whole numbers: of the response times any weight.")
        return np.column_stack(found)

    below, above = by_row(estimate, tails).T
    return normal_scores(below, above, seed)


def normal_scores(below: np.ndarray, above: np.ndarray, seed: int) -> np.ndarray:
    """Of a point drawn between the two tails' probabilities, from whichever tail keeps the digits."""
    from scipy.special import ndtri

    [generator] = np.random.default_rng(seed).spawn(1)  # the seed's own stream may have simulated the data
    within, uniform = np.maximum(1 - below - above, 0.0), generator.random(len(below))
    lower, upper = below + uniform * within, above + (1 - uniform) * within
    return np.copysign(ndtri(np.maximum(np.minimum(lower, upper), 1e-300)), lower - upper)


def leverage(estimate: Estimate) -> np.ndarray:
    require_leverage(estimate.likelihood.family)
    return lined_up(
        leveraged(estimate).gather(
            lambda rows: (rows.block.places, rows.block.aligned(np.minimum(rows.of_columns + rows.of_effects, 1.0)))
        )
    )


def require_one_predictor(family: Family, purpose: str) -> None:
    if family.n_thresholds:
        raise DataError(f"{purpose} needs one residual for each row, and an ordinal model has one for each threshold.")
    if family.n_predictors > 1 or family.n_submodels or family.per_class:
        raise DataError(f"{purpose} is defined for models with one linear predictor, not for a {family.label}.")


def require_leverage(family: Family) -> None:
    require_one_predictor(family, "Leverage")
    if not family.has_mean:
        raise DataError("A row of a matched set has no leverage of its own. Look for large residuals instead.")


def _room(hat: np.ndarray) -> np.ndarray:
    """1 - leverage; NaN for a row that the model must fit exactly, whose residual says nothing."""
    return np.where(1 - hat > PINNED, 1 - hat, np.nan)


def influence(estimate: Estimate, dispersion: float) -> dict[str, np.ndarray]:
    hat, pearson = leverage(estimate), residuals(estimate, "pearson", dispersion)
    rank = estimate.likelihood.width + estimate.likelihood.n_effects
    with np.errstate(all="ignore"):
        cook = np.square(pearson / _room(hat)) * hat / (dispersion * rank)
    return {"leverage": hat, "cooks_distance": cook}


def variance_inflation(covariance: Covariance, spans: Mapping[str, list[int]]) -> dict[str, list]:
    """Fox and Monette's generalised VIF for each term. `adjusted` compares terms of different sizes."""
    df = [len(span) for span in spans.values()]
    if sum(df) > MOST_JOINTLY:
        raise DataError(f"Variance inflation is limited to {MOST_JOINTLY:,} coefficients; this model has {sum(df):,}.")
    root = covariance.of(picks([column for span in spans.values() for column in span], len(covariance.root))).root
    if not ((lengths := np.linalg.norm(root, axis=1)) > 0).all():
        raise DataError("Variance inflation can't be read from standard errors of zero. Fit the model again.")
    upper = _upper(root.T / lengths)  # upper' upper is the estimates' correlation
    inverse, ends = np.linalg.inv(upper), np.cumsum(df)
    terms = [slice(end - size, end) for end, size in zip(ends, df, strict=True)]
    logs = np.array([_log_volume(upper[:, term]) + _log_volume(inverse[term].T) for term in terms])
    return {"term": list(spans), "df": df, "vif": np.exp(2 * logs).tolist(), "adjusted": np.exp(logs / df).tolist()}


def _upper(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _log_volume(columns: np.ndarray) -> float:
    return float(np.log(np.abs(_upper(columns).diagonal())).sum())
