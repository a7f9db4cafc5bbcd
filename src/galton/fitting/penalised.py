"""Penalised fits and paths, from training data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from galton import plan
from galton.data.training import Training
from galton.errors import OptionError, SeparationError
from galton.fitting.assembly import assemble
from galton.fitting.constrained.regions import region_of
from galton.fitting.constrained.train import Constraints
from galton.fitting.penalty_path import Grid, PenaltyPath
from galton.fitting.trained import Trained
from galton.formula.encoding import Encoding, Predictors
from galton.formula.syntax import compact
from galton.options import Options
from galton.present.progress import progress
from galton.present.text import listed
from galton.solvers.constrained.elastic_net import ConstrainedNet, ConstrainedShape
from galton.solvers.estimate import Estimate, traced
from galton.solvers.penalised.elastic_net import ElasticNet, FreeColumnsSeparate, Shape
from galton.validation.cross_validation import cross_validate
from galton.validation.folds import Folds, seeded_folds


def train_penalised(
    training: Training, options: Options, grid: Grid | None = None, folds: Folds | None = None
) -> Trained:
    net, path = _net(training, options), None
    if isinstance(options.alpha, str):
        path = _trace(training, net, options, grid or Grid(), folds)
    alpha = float(options.alpha) if path is None else path.alpha_min if options.alpha == "cv" else path.alpha_1se
    (solution,) = net.solve([alpha], plan.PENALISED)
    likelihood, coef = net.likelihood.with_family(solution.family), solution.coef
    indirect = net.problem.shift.any() or likelihood.family.least_squares or options.constrained
    loss = likelihood.at(coef).loss if indirect else solution.loss  # as later passes will round it
    estimate = Estimate(likelihood, coef, loss)
    estimate.trace = [traced(loss, estimate.parameters)]
    if net.null_is_plain:
        estimate.null_deviance = 2 * net.null.loss * likelihood.totals.weight
    estimate.remarks = _remarks(training, net, path, alpha)
    redundant = solution.family.centre(net.problem.runs(coef.copy()), net.free)
    rank = min(max(int(np.count_nonzero(coef) - redundant), 0), likelihood.totals.n_obs)
    model = assemble(training, estimate, options, _method(options, alpha, path), rank=rank, alpha=alpha)
    if isinstance(net, ConstrainedNet):
        binding = net.region.binding(coef[net.region.columns], net.scales)[1]
        model = Constraints(training, net.region).noted(model, replace(estimate, binding=tuple(binding)))
    return Trained(model, training, estimate, path)


def trace_path(training: Training, options: Options, grid: Grid) -> PenaltyPath:
    return _trace(training, _net(training, options), options, grid, None)


def _net(training: Training, options: Options) -> ElasticNet:
    likelihood, factors = training.likelihood, penalty_factors(training.predictors, options.penalty_factor)
    likelihood = likelihood.with_family(likelihood.family.under_penalty())
    if not len(factors):
        raise OptionError("The model has no terms, so there is nothing to penalise.")
    try:
        shape = float(options.l1_ratio), bool(options.standardize), factors, *_levels(training.predictors)
        if options.constrained:
            return ConstrainedNet(likelihood, ConstrainedShape(*shape, region=region_of(training, options)))
        return ElasticNet(likelihood, Shape(*shape))
    except FreeColumnsSeparate as separated:
        free = [name for name, span in training.predictors.spans.items() if np.isin(span, separated.columns).any()]
        raise SeparationError(
            f"Unpenalised terms predict {training.response.name} perfectly in some rows, so no best fit exists. "
            f"Give a penalty_factor above 0 to {listed(free)}."
        ) from None


def _levels(predictors: Predictors) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """`Shape.shared` and `Shape.exhaustive`."""
    shared, exhaustive = [], []
    if isinstance(predictors, Encoding):
        for term, span in zip(predictors.terms, predictors.spans.values(), strict=True):
            if term.variables in predictors.every_level:
                products = term.stored() % term.n_products
                shared += [span.start + np.flatnonzero(products == at) for at in range(term.n_products)]
                exhaustive += [] if term.numbers else shared[-1:]
    return tuple(shared), tuple(exhaustive)


def _trace(training: Training, net: ElasticNet, options: Options, grid: Grid, folds: Folds | None) -> PenaltyPath:
    alphas = (
        net.grid(grid.n_alphas, grid.alpha_min_ratio) if grid.alphas is None else np.array(grid.alphas, float, ndmin=1)
    )
    distinct, order = np.unique(-alphas, return_inverse=True)
    falling, family = (-distinct).tolist(), net.likelihood.family
    if folds is None and isinstance(options.alpha, str):
        folds = seeded_folds(net.likelihood, options.folds, options.seed, options.fold_group is not None)
    n_fits = len(falling) * (1 + (len(folds.splits) if folds else 0))
    coef, deviance, settings = np.empty((len(falling), net.likelihood.width + family.lead)), np.empty(len(falling)), []
    with progress("Cross-validating" if folds else "Following the path", n_fits, "fits") as advance:
        for at, solution in enumerate(net.solve(falling, plan.PATH)):
            coef[at], deviance[at] = solution.family.reported(solution.coef), 2 * solution.loss
            if family.misfit != "deviance":
                deviance[at] = -2 * net.likelihood.with_family(solution.family).loglik(solution.loss)
            settings.append(solution.family.settings)
            advance()
        scores = cross_validate(net, training.response, falling, folds, advance) if folds else None
    return PenaltyPath(
        training.predictors,
        tuple(family.predictor_names(training.response.classes)),
        family.name,
        net.shape.l1_ratio,
        alphas,
        coef if (np.diff(alphas) < 0).all() else coef[order],
        deviance[order],
        np.pad(np.tile(net.moments.deviations, family.n_predictors), (family.lead, 0)),
        {name: np.array([each[name] for each in settings])[order] for name in family.settings if family.ancillary},
        len(folds.splits) if folds else 0,
        None if scores is None else scores[0][order],
        None if scores is None else scores[1][order],
        training.provenance.reading_notes + training.provenance.notes,
        tuple(family.threshold_names(training.response.classes)),
        family.misfit,
    )


def penalty_factors(predictors: Predictors, given: Mapping[str, float] | Sequence[float] | None) -> np.ndarray:
    """One for each column. They are used as given, and not rescaled."""
    first = int(predictors.intercept)
    width = getattr(predictors, "n_columns", None)
    factors = np.ones(len(predictors.names) if width is None else width + first)
    if isinstance(given, Mapping):
        for name, value in given.items():
            factors[_columns_named(predictors, str(name))] = _numbers(value, ())
    elif given is not None:
        factors[first:] = _numbers(given, (len(factors) - first,))
    factors[:first] = 0.0
    return factors


def _numbers(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.full(shape, np.nan)
    if values.shape != shape or not ((values >= 0) & (values < np.inf)).all():
        each = f", or lists {shape[0]:,} of them, one for each coefficient but the intercept" if shape else ""
        raise OptionError(f"penalty_factor maps terms to finite numbers, 0 or more{each}; got {given!r:.80}.")
    return values


def _columns_named(predictors: Predictors, name: str) -> Sequence[int]:
    if name in predictors.spans:
        return predictors.spans[name]
    first = int(predictors.intercept)
    known = {column: range(at, at + 1) for at, column in enumerate(predictors.names[first:], first)} | {
        **predictors.spans
    }
    for spelling, columns in known.items():
        if compact(spelling) == compact(name):
            return columns
    close = get_close_matches(name, list(known)[-5000:], 1)
    hint = f"Did you mean {close[0]}?" if close else f"The terms are {listed(list(predictors.spans))}."
    raise OptionError(f"penalty_factor names {name!r}, which is not a term that can be penalised. {hint}")


def _method(options: Options, alpha: float, path: PenaltyPath | None) -> str:
    kind = {0.0: "ridge", 1.0: "lasso"}.get(options.l1_ratio) or f"elastic net (l1_ratio {options.l1_ratio:g})"
    text = f"{kind} with alpha {alpha:.4g}, on {'standardised' if options.standardize else 'raw'} columns"
    rule = "the best" if options.alpha == "cv" else "the largest within one standard error of the best"
    return text if path is None else f"{text}; alpha is {rule} in {path.folds}-fold cross-validation"


def _remarks(training: Training, net: ElasticNet, path: PenaltyPath | None, alpha: float) -> tuple[str, ...]:
    remarks = []
    if net.aliased:
        names = listed([training.predictors.names[column] for column in net.aliased])
        remarks.append(f"Held at zero, as a combination of other unpenalised columns: {names}.")
    if path is not None and len(path.alphas) > 1 and alpha == path.alphas.min():
        remarks.append("The smallest alpha that was tried did best, so the penalty may not help here.")
    return tuple(remarks)
