"""Checks of a fit's assumptions. Each speaks up only for a departure that is both beyond chance and large."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.present.text import counted
from galton.results.checks.examining import Examined, Rows

ALPHA = 0.01  # for each check, shared among the columns that it tries
NOTABLE = 1.2  # a ratio of variances, of spreads or of zeros
ROBUST = 'cov="HC3"'
TRANSFORM = "Transform it, or give it a spline, ns({name}, 3); or C({name}) if it has few values."


class Finding(NamedTuple):
    figure: float
    p_value: float
    verdict: str  # ok, problem, allowed for, or not checked
    finding: str
    remedy: str = ""


def judged(figure: float, p_value: float, fault: bool, finding: str, remedy: str, excuse: str = "") -> Finding:
    """An `excuse` says how the fit already allows for the fault."""
    verdict = "ok" if not fault else "allowed for" if excuse else "problem"
    return Finding(float(figure), float(p_value), verdict, finding, (excuse or remedy) if fault else "")


def is_notable(ratio: float) -> bool:
    return not 1 / NOTABLE < ratio < NOTABLE


def _if_chance(ratio: float, fault: bool) -> str:
    return ", which may be chance" * (is_notable(ratio) and not fault)


def matters(fit: Examined, chi_squared: float) -> bool:
    """Whether it is a hundredth of what the model explains, or of what it leaves, if that is less."""
    deviance, null = fit.model.statistics.deviance, fit.model.statistics.null_deviance
    return bool(chi_squared * fit.scale * fit.sizes[2] > 0.01 * min(deviance, null - deviance))


def _sandwiched(fit: Examined) -> str:
    robust = fit.model.provenance.cov not in ("classical", "none")
    return "The robust standard errors allow for it." * robust


def least(p_values: np.ndarray) -> tuple[int, float]:
    """With Bonferroni's allowance for the tests that could be made."""
    return int(p_values.argmin()), min(float(p_values.min()) * max(int((p_values < 1).sum()), 1), 1.0)


def _bounded(z: np.ndarray) -> np.ndarray:
    """An S-shape, so that no far value decides a test."""
    return z / np.sqrt(1 + z * z)


def bends(z: np.ndarray) -> np.ndarray:
    """A bend in each column, and then an S-shape in each."""
    return np.hstack([np.sqrt(1 + np.square(z)), _bounded(z)])


def dispersion(fit: Examined) -> Finding | None:
    """Farrington's statistic, in which rows that expect next to no events count for little."""
    family = fit.family
    if not (fit.can_be_overdispersed or (family.n_submodels and not family.ancillary)):
        return None
    ratio, share_left = fit.dispersion, fit.df / fit.sizes[1]

    def terms(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        y, mean, trials = rows.block.y, family.mean(rows.eta), rows.shares.precision
        excess, variance = np.square(rows.pearson) - share_left, np.full(len(y), 2 * share_left)
        if family.exponential:
            excess -= family.variance_slope(mean) * (y - mean)  # type: ignore[attr-defined]
            variance *= 1 - 1 / np.maximum(trials, 1) if family.classifies else 1
        else:
            variance *= (family.poisson_kurtosis(rows.eta) - 1) / 2  # type: ignore[attr-defined]
        expected = trials * family.variance(mean)
        weight = expected / (1 + expected)
        return (weight * excess)[:, None], (weight * weight * variance)[:, None]

    sums = fit.sums(terms)
    z, df = sums.totals[0] / np.sqrt(sums.variances[0]), fit.df
    below = scipy.special.chdtr(df, max(df + z * math.sqrt(2 * df), 0.0))  # which is skewed, as the statistic is
    p_value = sums.p_values[0] if sums.df < np.inf else 2 * min(below, 1 - below)
    instead = ROBUST if fit.model.response.zero_one else family.if_overdispersed or 'family="negative_binomial"'
    remedy = f"The standard errors are too {'small' if ratio > 1 else 'large'}. Use {instead if ratio > 1 else ROBUST}."
    remedy += " If the weights count rows, give them as frequency." * any(w.kind == "prior" for w in fit.model.weights)
    fault = p_value < ALPHA and is_notable(ratio) and (z > 0) == (ratio > 1)
    doubt = _if_chance(ratio, fault)
    if doubt and p_value < ALPHA:  # the test points the other way
        doubt, p_value = ", but only through rows that expect very few events", math.nan
    finding = f"The variance is {ratio:,.2f} times what the family implies{doubt}."
    return judged(ratio, p_value, fault, finding, remedy, _sandwiched(fit))


def excess_zeros(fit: Examined) -> Finding | None:
    """Van den Broek's test: the zeros against their expected number, allowing for what was estimated."""
    family = fit.family
    if family.classifies or family.n_submodels or 0 not in family.attainable_ends or fit.model.response.zero_one:
        return None
    if not fit.reduce(lambda rows: np.array([_tails(rows, rows.block.y)[1].sum()]))[0] >= 0:
        return None  # no distribution, or not counts

    def chance(rows: Rows) -> np.ndarray:
        return 1 - _tails(rows, np.zeros(len(rows.eta)))[1][:, None]

    def pull(rows: Rows) -> np.ndarray:
        return chance(rows) * (family.derivatives(0 * rows.block.y, rows.eta, None)[1] * rows.shares.precision)[:, None]

    def terms(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        (score, information), zero, moved = rows.derivatives, chance(rows), explained(rows)
        excess = (rows.block.y == 0)[:, None] - zero - score * moved
        return excess, zero * (1 - zero) - 2 * pull(rows) * moved + information * moved * moved

    explained, n_rows, unit = fit.explained(pull), fit.sizes[1], fit.sizes[2]
    observed, expected = n_rows * fit.mean(lambda rows: np.column_stack([rows.block.y == 0, chance(rows)]))
    sums = fit.sums(terms)
    if sums.df == np.inf:
        sums = sums._replace(variances=np.maximum(sums.variances - _absorbed(fit, chance), sums.variances / 20))
    p_value, excess, variance = sums.p_values[0], sums.totals[0] / unit, sums.variances[0] / unit**2
    if excess > 0:  # few zeros are nearer to a Poisson than to a normal
        p_value = max(p_value, min(2 * scipy.special.gammainc(variance + excess, variance), 1.0))
    ratio = observed / expected if expected > 0 else math.inf if observed else 1.0
    remedy = 'Model the zeros with zero="~ 1" or hurdle="~ ."' if ratio > 1 else 'Model the zeros with hurdle="~ ."'
    remedy += ', or try family="negative_binomial" first.' if ratio > 1 and not family.ancillary else "."
    fault = p_value < ALPHA and abs(observed - expected) > 0.05 * min(expected, n_rows - expected) + 0.002 * n_rows
    zeros = counted(round(observed), "zero")
    return judged(ratio, p_value, fault, f"{zeros}, where the model expects {expected:,.1f}.", remedy)


def _tails(rows: Rows, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows.family.tails(y, rows.eta, rows.shares.precision) or (y * np.nan, y * np.nan)


def _absorbed(fit: Examined, chance: Callable[[Rows], np.ndarray]) -> float:
    """The part of the zeros' variance that an estimated theta takes up."""
    if (ancillary := fit.family.ancillary) is None or ancillary.at_limit:
        return 0.0

    def summarise(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        zeros = rows.block[:]
        zeros.y = 0 * zeros.y
        pulls = chance(rows) * zeros.weighted(ancillary.ancillary_derivatives(zeros, rows.eta, None)[0])
        return pulls.sum(axis=0), ancillary.ancillary_derivatives(rows.block, rows.eta, "observed")[2]

    pull, information = fit.reduce(summarise)
    return max(float(pull @ np.linalg.pinv(information) @ pull), 0.0)


def curvature(fit: Examined) -> Finding | None:
    """Score tests of a bend and of an S-shape, in each numeric term and in the linear predictor."""
    family = fit.family
    if family.nominal or family.n_submodels or not family.has_mean:
        return None
    if not any(term.numbers for term in fit.model.predictors.encoding.terms):
        return None
    (names, scores), scale = fit.columns(lambda term: term.shapes == (0,)), fit.scale

    def shapes(rows: Rows) -> np.ndarray:
        return bends(scores(rows))

    def terms(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        (score, information), added = rows.derivatives, shapes(rows) - explained(rows)
        added[np.abs(added) < 1e-6] = 0.0  # the model holds that shape already, as it does for a 0/1 column
        return score * added, scale * information * added * added

    explained = fit.explained(lambda rows: rows.derivatives[1] * shapes(rows))
    sums = fit.sums(terms)
    p_values = sums.p_values.reshape(2, -1)
    at, p_value = least(p_values.ravel())
    chi_squared, own = np.nan_to_num(np.square(sums.totals[at]) / sums.variances[at]), p_values.min(axis=0)[:-1]
    # A bend in one term shows in the linear predictor too, so a term that has one is named first.
    name = names[own.argmin() if len(own) and own.min() * p_values.size < ALPHA else at % len(names)]
    remedy = TRANSFORM.format(name=name)
    if name == names[-1]:
        remedy = "Try an interaction, another link, or a transformed response."
    fault = p_value < ALPHA and matters(fit, chi_squared)
    finding = f"The residuals bend along {name}." if fault else "No notable bend in the residuals."
    return judged(chi_squared, p_value, fault, finding, remedy)


def unequal_variance(fit: Examined) -> Finding | None:
    """The residuals' size along each column and the linear predictor, by Koenker's test or Glejser's."""
    family, response = fit.family, fit.model.response
    if family.fixed_dispersion or (response.classes and not fit.trained.estimate.likelihood.totals.saturated):
        return None
    (names, scores), root = (
        fit.columns(lambda term: len(term.variables) == 1 and term.n_products == 1),
        math.sqrt(fit.scale),
    )
    above = fit.mean(lambda rows: rows.pearson > 0)

    def size(rows: Rows) -> np.ndarray:  # in Im's form, which holds for skewed errors too
        residual = rows.pearson[:, None] / root
        return residual * ((residual > 0) - above) if family.normal else residual * residual

    def moments(rows: Rows) -> np.ndarray:
        return np.hstack([size(rows), np.square(size(rows)), _bounded(scores(rows))])

    def terms(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        z = _bounded(scores(rows)) - centres
        return (size(rows) - typical) * z, (square - typical**2) * z * z

    def halves(rows: Rows) -> np.ndarray:
        high = scores(rows)[:, at] > 0
        return np.column_stack([high, ~high, high * np.square(rows.pearson), ~high * np.square(rows.pearson)])

    typical, square, *centres = fit.mean(moments)
    at, p_value = least(fit.sums(terms, cautious=True).p_values)
    n_high, n_low, high, low = fit.mean(halves)
    if not n_high * n_low:
        return None
    ratio = np.sqrt(high / n_high / (low / n_low))
    fault = p_value < ALPHA and is_notable(ratio)
    finding = (
        f"Where {names[at]} is high, the residuals' SD is {ratio:,.2f} times that elsewhere{_if_chance(ratio, fault)}."
    )
    first = "Transform" if fit.model.curves else f"Use {ROBUST}, or transform"  # smooths take no robust errors
    remedy = f"The standard errors are off. {first} the response, or choose a family to suit it."
    return judged(ratio, p_value, fault, finding, remedy, _sandwiched(fit))
