"""Score tests of a fit, as sums over its rows whose variance follows its weights, clusters and covariance."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.fitting.trained import Trained, is_robust
from galton.formula.coding import CodedTerm
from galton.inference.sandwich import cluster_keys, leverages, sums_by_cluster
from galton.inference.shares import Shares
from galton.inference.tails import two_sided
from galton.inference.wald import picks
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.model.model import Model

MOST_COLUMNS = 40


@dataclass(frozen=True, eq=False)
class Rows:
    """A block at the estimate. Row results are for one copy, at the row's own precision."""

    block: Block
    family: Family
    eta: np.ndarray
    shares: Shares
    working: Callable[[Design], Design]

    @cached_property
    def pearson(self) -> np.ndarray:
        return self.family.pearson(self.block.y, self.eta) * np.sqrt(self.shares.precision)

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information, as columns."""
        _, score, information = self.family.derivatives(self.block.y, self.eta, "expected")
        return (score * self.shares.precision)[:, None], (information * self.shares.precision)[:, None]

    @cached_property
    def design(self) -> Design:
        return self.working(self.block.design)

    def total(self, values: np.ndarray) -> Any:
        return self.shares.share @ values


Terms = Callable[[Rows], tuple[np.ndarray, np.ndarray]]  # rows x tests: what has mean 0 in a right model; its variance


class Sums(NamedTuple):
    totals: np.ndarray
    variances: np.ndarray
    df: float

    @property
    def p_values(self) -> np.ndarray:
        return np.nan_to_num(two_sided(self.totals / np.sqrt(self.variances), self.df), nan=1.0)


@dataclass(frozen=True, eq=False)
class Examined:
    trained: Trained

    @property
    def model(self) -> Model:
        return self.trained.model

    @property
    def family(self) -> Family:
        return self.trained.estimate.likelihood.family

    @cached_property
    def _rows(self) -> Callable[[Block], Rows]:
        """It holds no data, so that it can travel to workers."""
        estimate, family, weighing = self.trained.estimate, self.family, self.trained.training.weighing
        coef, working = family.shaped(estimate.coef), estimate.likelihood.basis.working
        return lambda block: Rows(block, family, block.predictor(coef), weighing(block), working)

    def reduce(self, summarise: Callable[[Rows], Any]) -> Any:
        rows = self._rows
        return self.trained.estimate.likelihood.source.reduce(lambda block: summarise(rows(block)))

    @cached_property
    def sizes(self) -> tuple[float, float, float]:
        """The sum of the shares, the number of independent rows, and the share of a typical one."""
        total, n_copies, squares = self.reduce(
            lambda rows: (
                rows.shares.share.sum(),
                rows.shares.copies.sum(),
                rows.total(rows.shares.share / rows.shares.copies),
            )
        )
        return total, n_copies, squares / total

    def mean(self, values: Callable[[Rows], np.ndarray]) -> Any:
        return self.reduce(lambda rows: rows.total(values(rows))) / self.sizes[0]

    @cached_property
    def df(self) -> float:
        if (df := self.sizes[1] - self.model.statistics.rank) < 3:
            raise DataError("The model leaves too few degrees of freedom.")
        return df

    @cached_property
    def dispersion(self) -> float:
        """Pearson's, whether or not the family has one."""
        return float(self.mean(lambda rows: np.square(rows.pearson)) * self.sizes[1] / self.df)

    @cached_property
    def scale(self) -> float:
        """The dispersion that other checks allow for, so that one fault isn't reported as several."""
        if self.family.fixed_dispersion:
            return max(self.dispersion, 1.0) if self.can_be_overdispersed else 1.0
        if not self.dispersion > 0 or self.model.statistics.deviance <= 1e-20 * self.model.statistics.null_deviance:
            raise DataError("The model fits every row exactly.")
        return self.dispersion

    @property
    def can_be_overdispersed(self) -> bool:
        """Rows of one trial can't show it."""
        single_trials = self.model.response.classes and not self.trained.estimate.likelihood.totals.saturated
        return bool(self.family.if_overdispersed) and not single_trials

    def sums(self, terms: Terms, cautious: bool = False) -> Sums:
        """With a robust covariance, or if `cautious`, the variance is the larger of the model's and the data's."""

        def summarise(rows: Rows) -> tuple[np.ndarray, ...]:
            (values, variances), squared = terms(rows), np.square(rows.shares.share) / rows.shares.copies
            return rows.total(values), squared @ variances, squared @ np.square(values)

        totals, variances, squares = self.reduce(summarise)
        found = [(squares, self.sizes[1])] * (cautious or is_robust(self.model))
        for keys_of in self._clusterings():
            by_cluster = self.by_cluster(keys_of, lambda rows: terms(rows)[0] * rows.shares.share[:, None])
            found.append((np.square(by_cluster).sum(axis=0), len(by_cluster)))
        for squares, count in found:
            variances = np.maximum(variances, (squares - np.square(totals) / count) * count / max(count - 1, 1))
        return Sums(totals, variances, min((count - 1.0 for _, count in found), default=math.inf))

    def by_cluster(self, keys_of: Callable[[Block], np.ndarray], values: Callable[[Rows], np.ndarray]) -> np.ndarray:
        rows = self._rows
        return sums_by_cluster(self.trained.estimate.likelihood.source, keys_of, lambda block: values(rows(block)))

    def _clusterings(self) -> list[Callable[[Block], np.ndarray]]:
        training = self.trained.training
        if training.survey is not None:
            return [training.survey.units_of] * training.survey.clustered
        ways = range(len(training.cluster_names)) if self.model.provenance.cov in ("cluster", "CR2") else ()
        return [partial(cluster_keys, (way,)) for way in ways]

    def explained(self, pulls: Callable[[Rows], np.ndarray]) -> Callable[[Rows], np.ndarray]:
        """What the model can reproduce of some terms, from each row's covariance of its score with them."""

        def summarise(rows: Rows) -> tuple[Any, np.ndarray]:
            share = rows.shares.share[:, None]
            return rows.design.gram((share * rows.derivatives[1])[:, 0]), rows.design.transposed_times(
                share * pulls(rows)
            )

        gram, crossed = self.reduce(summarise)
        if crossed.size and (factor := gram.factorise()) is None:
            raise DataError("The columns are too nearly dependent.")
        slopes = factor.solve(crossed) if crossed.size else crossed
        return lambda rows: rows.design.times(slopes)

    def leverages(self) -> Callable[[Rows], np.ndarray]:
        of = leverages(self.trained.informed("Leverage"))
        return lambda rows: of(rows.block.with_design(rows.design))

    def columns(self, wanted: Callable[[CodedTerm], bool]) -> tuple[list[str], Callable[[Rows], np.ndarray]]:
        """The names of the first columns of some terms, and last of the linear predictor; and their z-scores."""
        predictors, basis = self.trained.training.predictors, self.trained.estimate.likelihood.basis
        aliased, spans = {alias.column for alias in basis.aliases}, predictors.spans
        places = [
            at for term in predictors.encoding.terms if wanted(term) for at in spans[term.name] if at not in aliased
        ]
        chosen = picks(places[:MOST_COLUMNS], len(predictors.names)).T

        def values(rows: Rows) -> np.ndarray:
            return np.column_stack([rows.block.design.times(chosen), rows.eta] if chosen.size else [rows.eta])

        centre = self.mean(values)
        spread = np.sqrt(self.mean(lambda rows: np.square(values(rows) - centre)))
        spread = np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)
        names = [predictors.names[at] for at in places[:MOST_COLUMNS]]
        return [*names, "the linear predictor"], lambda rows: (values(rows) - centre) / spread
