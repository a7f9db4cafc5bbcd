"""All the checks of a fit, with those that ask whether its rows can bear it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.errors import DataError
from galton.fitting.assembly import WITHIN_GROUPS
from galton.fitting.trained import Trained, require_inference
from galton.formula.syntax import column_names, label
from galton.inference.diagnostics import variance_inflation
from galton.inference.sandwich import PINNED, bread
from galton.inference.scores import equal_groups
from galton.inference.tails import two_sided
from galton.inference.wald import beyond
from galton.model.model import Model
from galton.present.text import counted, listed
from galton.results.checks.absorbed import ExaminedWithin
from galton.results.checks.assumptions import (
    ALPHA,
    Finding,
    curvature,
    dispersion,
    excess_zeros,
    judged,
    matters,
    unequal_variance,
)
from galton.results.checks.examining import Examined, Rows
from galton.results.checks.smooths import basis_size
from galton.results.proportional_odds import proportional_odds

MOST_INFLATION, FEWEST_EVENTS = 10, 10
MOST_COEFFICIENTS = 1_000  # for the check of collinearity
N_GROUPS, GRID = 10, 1 / 1024  # of rows by their risk; and of the log odds that tell them apart


def influence(fit: Examined) -> Finding | None:
    """Cook's own rule: without one row, the estimates would leave their 50% confidence region.

    Small samples often have such a row by chance, so one whose residual is no surprise must go five times as far.
    """
    family = fit.family
    if not family.has_mean:
        return _influence_of_sets(fit)
    if family.n_submodels or family.per_class:
        return None
    width, df, scale = fit.model.statistics.rank, fit.df, fit.scale * fit.sizes[2]
    if not width:
        return None
    leverage = fit.leverages()

    def largest(rows: Rows) -> list[tuple[int, int, float, float]]:
        block, (precision, share, copies) = rows.block, rows.shares
        hat = leverage(rows) * precision * share / copies / block.weighted_once(1 + 0 * share)
        squared = np.where(1 - hat > PINNED, np.square(rows.pearson) * share / copies / (scale * (1 - hat)), 0.0)
        cook, squared = block.aligned(np.nan_to_num(squared * hat / (1 - hat) / width), 0), block.aligned(squared, 0)
        return [(len(cook), at := int(cook.argmax()), cook[at], squared[at])] if len(cook) else []

    sizes, places, cooks, squares = np.array(fit.reduce(largest)).T
    row, cook, squared = int(sizes[: (at := cooks.argmax())].sum() + places[at] + 1), cooks[at], squares[at]
    if not family.fixed_dispersion:  # judged by the other rows
        squared *= (df - 1) / max(df - squared, 1e-12)
    chance = two_sided(np.sqrt(squared), np.inf if family.fixed_dispersion else df - 1)
    fault = cook > scipy.special.fdtri(width, df, 0.5) * (1 if chance < ALPHA / 2 else 5)
    cook *= fit.scale if family.fixed_dispersion else 1  # as influence() gives it
    excuse = ", which the scatter and the few rows can explain" * bool(cook > 1 and not fault)
    finding = f"The largest Cook's distance is {cook:.3g}, in row {row:,}{excuse}."
    remedy = (
        "That row moves the estimates by more than their errors. Check its values, and report a fit without it too."
    )
    return judged(cook, math.nan, fault, finding, remedy)


def _influence_of_sets(fit: Examined) -> Finding | None:
    """The same rule, for one Newton step without a matched set."""
    family, width = fit.family, fit.model.statistics.rank
    if not width:
        return None
    inverse, unit = bread(fit.trained.informed("Influence")), fit.sizes[2]

    def largest(rows: Rows) -> list[tuple[float, int]]:
        block, starts = rows.block.with_design(rows.design), family.unit_starts(rows.block.y)
        if not len(block) or block.places is None:
            return []
        scores = family.errors(block.y, rows.eta) * rows.shares.share / rows.shares.copies
        cook = inverse.of_rows(family.independent(block, scores[:, None])[0].design) / (width * unit)
        return [(cook.max(), block.places.rows[starts[cook.argmax()]] + 1)]

    cook, row = max(fit.reduce(largest))
    finding = f"The largest Cook's distance is {cook:.3g}, for the set of row {row:,}."
    remedy = "That set moves the estimates by more than their errors. Check it, and report a fit without it too."
    return judged(cook, math.nan, cook > scipy.special.fdtri(width, fit.df, 0.5), finding, remedy)


def collinearity(fit: Examined) -> Finding | None:
    """Among the variables: a column's powers count as one, and interactions are held, since both inflate harmlessly."""
    model, family = fit.model, fit.family
    if family.n_predictors > 1 or len(model.predictors.spans) < 2:
        return None
    if len(model.coef) > MOST_COEFFICIENTS:
        raise DataError("The model is large. Call vif().")
    spans: dict[str, list[int]] = {}
    smooths = dict(model.predictors.encoding.smooths)
    held, own = [], model.predictors.encoding.formula.terms
    for term in model.predictors.encoding.terms[: len(own)]:
        columns = [at for at in model.spans[term.name] if not model.aliased[at]]
        read = dict.fromkeys(name for variable in term.variables for name in column_names(variable))
        if smooth := smooths.get(term):  # its penalty steadies all but the line
            columns = [
                at for at in columns if not smooth.penalties[:, (at - model.spans[term.name][0]) % smooth.width].any()
            ]
        if len(term.variables) > 1:
            held += columns
        elif columns:
            spans.setdefault(next(iter(read)) if len(read) == 1 else label(term.variables[0]), []).extend(columns)
    if not model.has_constant and family.has_mean and not family.n_thresholds:
        raise DataError("Variance inflation needs an intercept.")
    if aliased := [name for name, lost in zip(model.names, model.aliased, strict=True) if lost]:
        others = "the absorbed effects and other columns" if model.absorbs else "the other columns"
        finding = f"{listed(aliased, 4)} can't be told from {others}, and {'were' if aliased[1:] else 'was'} dropped."
        return judged(math.inf, math.nan, True, finding, "Leave out a term, or merge levels to fill empty cells.")
    if len(spans) < 2:
        return None
    covariance = fit.trained.classical_covariance("Collinearity")
    covariance = covariance.of(beyond(covariance, [at for span in spans.values() for at in span], held))
    ends = np.cumsum([len(span) for span in spans.values()])
    places = {name: list(range(end - len(span), end)) for (name, span), end in zip(spans.items(), ends, strict=True)}
    inflation = np.square(variance_inflation(covariance, places)["adjusted"])
    high = [name for name, value in zip(spans, inflation, strict=True) if value > MOST_INFLATION]
    finding = f"The largest variance inflation is {inflation.max():,.1f}, for {list(spans)[inflation.argmax()]}."
    remedy = (
        f"The separate effects of {listed(high, 4)} are poorly determined, though predictions are not harmed. "
        "Leave one out, combine them, or use a ridge penalty."
    )
    return judged(inflation.max(), math.nan, bool(high), finding, remedy)


def calibration(fit: Examined) -> Finding | None:
    """Hosmer and Lemeshow's test on tenths of the risk; of several classes, for each against the rest."""
    family, classes = fit.family, fit.model.response.classes
    if not classes or not family.has_mean:
        return None
    tests = [_hosmer_lemeshow(fit, at) for at in (range(len(classes)) if family.per_class else [0])]
    if not (made := [(*test, at) for at, test in enumerate(tests) if test]):
        return None
    p_value, statistic, is_sure, worst, at = min(made)
    p_value, whose = min(p_value * len(made), 1.0), f" for {classes[at]}" * family.per_class
    remedy = "Look for a missing curve or interaction, or try another link."
    if family.n_thresholds:
        remedy = 'The odds may not be proportional. Look for a missing term, or try family="multinomial".'
    finding = f"Hosmer-Lemeshow{whose}: at worst, a group predicted at {worst[0]:.1%} has {worst[1]:.1%}."
    return judged(statistic, p_value, p_value < ALPHA and is_sure and matters(fit, statistic), finding, remedy)


def _hosmer_lemeshow(fit: Examined, outcome: int) -> tuple[float, float, bool, tuple[float, float]] | None:
    family, n_cells = fit.family, int(32 / GRID)

    def of_outcome(values: np.ndarray) -> np.ndarray:
        return values[:, outcome] if family.per_class else values

    def cells(rows: Rows) -> np.ndarray:
        log_odds = scipy.special.logit(of_outcome(family.mean(rows.eta)).clip(0, 1))
        return (log_odds / GRID + n_cells / 2 + 0.123).clip(0, n_cells - 1).astype(int)

    def terms(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        marks = (groups[cells(rows), None] == np.arange(n_groups)) * rows.shares.precision[:, None]
        return marks * of_outcome(family.errors(rows.block.y, rows.eta))[:, None], marks * scale * risks * (1 - risks)

    def tally(rows: Rows) -> np.ndarray:
        weights = rows.shares.share * rows.shares.precision
        return np.array(
            [np.bincount(cells(rows), weights * x, n_cells) for x in (1, of_outcome(family.mean(rows.eta)))]
        )

    (weights, expected), groups, scale = fit.reduce(tally), np.zeros(n_cells, int), fit.scale
    groups[weights > 0] = equal_groups(weights[weights > 0], N_GROUPS)
    if (n_groups := groups.max() + 1) < 3:
        return None
    sizes = np.bincount(groups, weights)
    risks = np.bincount(groups, expected) / sizes
    totals, variances, _ = fit.sums(terms)
    parts, df = np.nan_to_num(np.square(totals) / variances), n_groups - 2
    # One event where a tenth of one was expected is no evidence, though the statistic takes it so.
    tempered = (np.square(totals) / np.maximum(variances, 2 * fit.sizes[2] ** 2)).sum()
    p_value, cautious = scipy.special.chdtrc(df, [parts.sum(), tempered])
    worst = risks[at := parts.argmax()], risks[at] + totals[at] / sizes[at]
    return p_value, parts.sum(), cautious < ALPHA, worst


def events(fit: Examined) -> Finding | None:
    """For each coefficient. Of classes, the events are the rows outside the commonest; of a multinomial, its rarest."""
    model, family = fit.model, fit.family
    classes, likelihood = model.response.classes, fit.trained.estimate.likelihood
    n_slopes = len(likelihood.basis.kept) - likelihood.intercept - family.n_submodels
    n_slopes -= round(model.shrunk_df)
    if n_slopes < 1 or not (classes or (family.fixed_dispersion and 0 in family.attainable_ends)):
        return None

    def tally(rows: Rows) -> np.ndarray:
        y = family.outcomes(rows.block.y).reshape(len(rows.block), len(classes) if family.per_class else 1)
        return (rows.shares.copies * rows.shares.precision) @ (
            np.hstack([1 - y, y]) if len(classes) > y.shape[1] else y
        )

    counts = fit.reduce(tally)
    count = counts.min() if family.n_predictors > 1 or len(counts) == 1 else counts.sum() - counts.max()
    where, feeds = "", likelihood.basis.working_layout.feeds
    if feeds is not None:  # the zero part learns only from whether each row is zero
        share, n_own = fit.mean(lambda rows: rows.block.y == 0), int(feeds[:, 1].sum()) - 1
        rarer, n_slopes = min(share, 1 - share) * fit.sizes[1], n_slopes - n_own
        if rarer * n_slopes < count * n_own:
            count, n_slopes, where = rarer, n_own, " of the zero part"
    finding = (
        f"{counted(round(count), 'event')} for {counted(n_slopes, 'coefficient')}{where}: {count / n_slopes:,.1f} each."
    )
    remedy = f"With under {FEWEST_EVENTS} each, estimates run large and Wald intervals mislead. Use fewer terms, "
    remedy += "or a lower k." if model.curves else "firth=True, " * family.takes_firth + "or profile intervals."
    excuse = "Firth's method reduces the bias." * model.provenance.firth
    return judged(count / n_slopes, math.nan, count < FEWEST_EVENTS * n_slopes, finding, remedy, excuse)


def parallel_slopes(fit: Examined) -> Finding | None:
    if fit.family.n_thresholds < 2 or fit.model.statistics.rank == fit.family.n_thresholds:
        return None
    (_, *terms), (df, *_), (statistic, *_), (p_value, *own) = proportional_odds(fit.trained).values()
    if math.isnan(p_value):
        raise DataError("The covariance doesn't determine the test.")
    fault = p_value < ALPHA and matters(fit, statistic * (1 if fit.model.test_df == math.inf else df))
    finding = f"Of the terms, {terms[np.argmin(own)]} shows most sign of a different slope at each threshold."
    return judged(statistic, p_value, fault, finding, 'Try another link, or family="multinomial".')


CHECKS: dict[str, Callable[[Examined], Finding | None]] = {
    "dispersion": dispersion,
    "excess zeros": excess_zeros,
    "curvature": curvature,
    "unequal variance": unequal_variance,
    "influence": influence,
    "collinearity": collinearity,
    "calibration": calibration,
    "events": events,
    "proportional odds": parallel_slopes,
}


def _within_groups(model: Model, run: Callable[[Examined], Finding | None], found: Finding) -> Finding:
    """Fitted effects take up some of the residuals, so only too much variance is a sure sign."""
    if model.absorbs:
        if run is excess_zeros and found.verdict == "problem" and found.figure < 1:
            raise DataError(
                "There are fewer zeros than the fit expects, as absorbed effects of small groups will cause."
            )
        return found
    if run is not dispersion:
        raise DataError("Shrunken group effects distort this test in such a model. See the diagnostic plots.")
    fault = found.verdict == "problem" and found.figure > 1
    finding = f"Within groups, the variance is at least {found.figure:,.2f} times what the family implies."
    return judged(found.figure, found.p_value if found.figure > 1 else math.nan, fault, finding, WITHIN_GROUPS)


def check(trained: Trained) -> dict[str, list[Any]]:
    """A row for each check. One that doesn't apply to this kind of model says so."""
    require_inference(trained.model, "check()")
    fit, findings = (ExaminedWithin if trained.model.absorbs else Examined)(trained), []
    smooths = trained.model.predictors.encoding.smooths
    checks = CHECKS | {f"knots of {term.name}": partial(basis_size, term, smooth) for term, smooth in smooths}
    if is_linear_mixed := trained.model.is_mixed and trained.model.family.least_squares and not smooths:
        from galton.results.checks.mixed import checks_of

        checks |= checks_of(trained)
    with trained.unchanged(columns=bool(smooths) or is_linear_mixed):
        for run in checks.values():
            try:
                found = run(fit)
                if found and trained.model.groups and run in CHECKS.values() and run not in (collinearity, events):
                    found = _within_groups(trained.model, run, found)
                findings.append(found or Finding(math.nan, math.nan, "does not apply", ""))
            except DataError as error:
                findings.append(Finding(math.nan, math.nan, "not checked", error.message))
    columns = dict(zip(Finding._fields, map(list, zip(*findings, strict=True)), strict=True))
    return {"check": list(checks), **columns}
