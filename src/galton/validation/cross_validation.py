"""The deviance of each penalty on rows that its fit never saw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import add
from threading import Event

import numpy as np

from galton import plan
from galton.errors import DataError, Remedy
from galton.linalg.block import Block
from galton.linalg.threads import reduce_on_threads
from galton.model.response import Response
from galton.objectives.likelihood import Likelihood
from galton.solvers.penalised.elastic_net import ElasticNet, FreeColumnsSeparate, Shape, Solution
from galton.solvers.penalised.screening import BATCH
from galton.validation.folds import Folds, Rows


def cross_validate(
    net: ElasticNet, response: Response, alphas: Sequence[float], folds: Folds, advance: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean held-out deviance for each alpha, and its standard error. Each fold learns its own scaling."""
    likelihood, abandoned = net.likelihood, Event()

    def score(split: tuple[Rows, Rows]) -> list[tuple[np.ndarray, float]]:
        try:
            rows = likelihood.over(folds.source.map(partial(_keep, split[0])).cache())
            _require_outcomes(rows, response)
            solutions = []
            with suppress(FreeColumnsSeparate):  # an alpha of 0, which comes last, may have no fit on these rows
                for solution in _fold_net(type(net), rows, net.shape).solve(alphas, plan.FOLD):
                    solutions.append(solution)
                    advance()
                    if abandoned.is_set():
                        return []
        except BaseException:  # such as Ctrl-C, which shouldn't wait for the other threads' folds
            abandoned.set()
            raise
        total, weight = folds.source.reduce(partial(_held_out, solutions, split[1]))
        return [(np.append(total, [np.inf] * (len(alphas) - len(total))), weight)] if weight else []

    n_values = likelihood.totals.n_rows * sum(net.problem.entries)
    at_once = plan.folds_at_once(n_values, likelihood.width, len(alphas), likelihood.memory)
    threads = min(folds.source.threads, at_once) if folds.source.in_memory else 1
    totals, weights = zip(*reduce_on_threads(score, add, folds.splits, threads), strict=True)
    by_fold = np.nan_to_num(np.array(totals) / np.array(weights)[:, None], nan=np.inf, posinf=np.inf)
    mean = np.average(by_fold, axis=0, weights=weights)
    if not np.isfinite(mean).any():
        raise DataError("Every penalty predicts an impossible mean for some held-out row. Try the log link.")
    variance = np.average(np.square(by_fold - mean), axis=0, weights=weights)
    return mean, np.sqrt(variance / (len(weights) - 1 or np.nan))


def _fold_net(kind: type[ElasticNet], rows: Likelihood, shape: Shape) -> ElasticNet:
    """A rare unpenalised level may show one outcome alone in these rows. It is then penalised, for this fold."""
    try:
        return kind(rows, shape)
    except FreeColumnsSeparate as separated:
        factors = shape.factors.copy()
        factors[separated.columns[separated.columns >= rows.intercept]] = 1.0
        if np.array_equal(factors, shape.factors):
            raise
        return _fold_net(kind, rows, replace(shape, factors=factors))


def _keep(rows: Rows, block: Block) -> Block:
    return block.keep(rows(block))


def _require_outcomes(rows: Likelihood, response: Response) -> None:
    totals = rows.totals
    for end in rows.family.attainable_ends:
        if len(at := np.flatnonzero(totals.response == end * totals.weight)):
            many = len(totals.response) > 1
            outcome = f"is {response.classes[at[0] if many else 1 - int(end)]!r}" if response.classes else "is above 0"
            raise DataError(
                f"Every row where {response.name} {outcome} falls in one fold, so the other folds can't learn it. "
                "Merge or leave out a class that has a single row or group.",
                Remedy("Or give alpha as a number.", ("alpha",)),
            )


def _held_out(solutions: list[Solution], test: Rows, block: Block) -> tuple[np.ndarray, float]:
    block, totals = _keep(test, block), []
    for first in range(0, len(solutions), BATCH):
        batch = solutions[first : first + BATCH]
        runs = np.concatenate([solution.coef.reshape(solution.family.n_predictors, -1) for solution in batch])
        for solution, eta in zip(batch, np.split(block.predictors(runs), len(batch)), strict=True):
            family, eta = solution.family, eta.T if len(eta) > 1 else eta[0]
            if family.ancillary:  # deviances under different values can't be compared, but likelihoods can
                loss = block.total(family.derivatives(block.y, eta, None)[0])
                loss = -family.loglik(loss, family.likelihood_constant(block), 0, 0.0)
            totals.append(2 * loss if family.ancillary else block.total(family.deviances(block.y, eta)))
    return np.array(totals), block.total(np.ones(len(block)))
