"""Fit counts and their zeros; or, where the likelihood has no maximum, say what runs away and in which part."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton import plan
from galton.data.training import Training
from galton.errors import ConvergenceError, DataError, GaltonError, Remedy, SeparationError
from galton.families.two_part import TwoPart
from galton.formula.coding import CodedTerm
from galton.linalg.block import Block
from galton.present.text import counted, listed, number
from galton.solvers.estimate import Estimate
from galton.solvers.peaks import highest
from galton.tables import Chunk

EXTREME = 12.0  # a logit or log mean this far out is on its way to infinity, if nothing holds it
WHY = "The likelihood rises as these coefficients grow, so a finite answer would only show where a solver stopped."


def fit_two_parts(training: Training) -> Estimate:
    likelihood, family, name = training.likelihood, training.likelihood.family, training.response.name
    assert isinstance(family, TwoPart)
    if not any(likelihood.source.gather(lambda block: not block.y.all())):
        raise DataError(f"{name} is never 0, so there are no zeros to model. Leave out {family.form}=.")
    estimate, flat = highest(likelihood)
    if not estimate.converged:
        raise _Limit(training, estimate, flat).explained()
    return estimate


@dataclass(frozen=True, eq=False)
class _Limit:
    training: Training
    estimate: Estimate
    flat: np.ndarray  # as in `Ascent`

    def explained(self) -> GaltonError:
        likelihood, name = self.estimate.likelihood, self.training.response.name
        family = likelihood.family
        assert isinstance(family, TwoPart)
        n_rows, (never, always, least) = likelihood.totals.n_rows, likelihood.blocks.reduce(self._count_states)
        limit = f"The log-likelihood approaches {number(likelihood.loglik(self.estimate.loss), 8)}."
        if never == n_rows:
            return SeparationError(
                f"The zero inflation runs to zero: {name} has no more zeros than a plain {family.name} model expects, "
                f"so the zero part can't be estimated. {limit}",
                Remedy('Leave out zero=. For too few zeros, use hurdle="~ 1"{flags}.', ("hurdle",), '--hurdle "~ 1"'),
            )
        if self.flat[likelihood.width :].any() and family.counts.theta < 1e-4:
            return ConvergenceError(
                f"Theta runs to zero: the counts of {name} above zero are more skewed than any negative binomial's, "
                f"so theta and the count part's intercept have no finite estimates. {limit} Add terms that explain the "
                f"largest counts, or try the plain negative_binomial family, without {family.form}=."
            )
        found = [
            f"Separation in the {part} part: {what} runs to {end} in {count:,} of {n_rows:,} rows."
            for count, part, what, end in (
                (never, "zero", f"the probability of {family.zero_event}", 0),
                (always, "zero", f"the probability of {family.zero_event}", 1),
                (least, "count", "its mean", 0),
            )
            if count
        ]
        levels = [text for term in self._terms if term.factors and not term.numbers for text in self._levels(term)]
        lines = [*found, WHY] if found else [f"The rows don't determine every coefficient of the {family.kind} model."]
        lines += [f"Levels responsible: {listed(list(dict.fromkeys(levels)))}."] * bool(levels)
        lines += [f"Terms responsible: {listed([term.name for term in self._terms] or ['Intercept'])}. {limit}"]
        remedy = "Merge those levels with others, or leave those terms out"
        return SeparationError(*lines, Remedy(f'{remedy}; {family.form}="~ 1" is the simplest zero part.'))

    @cached_property
    def _directions(self) -> np.ndarray:
        """Of the coefficients, each scaled to move a predictor by 1 at most."""
        likelihood = self.estimate.likelihood
        directions = self.flat[: likelihood.width]
        return directions / np.maximum(np.abs(directions.T * likelihood.magnitudes).max(axis=1), 1e-300)

    @cached_property
    def _terms(self) -> list[CodedTerm]:
        """Those that the flat directions move. An intercept follows the others, so it is named only if alone."""
        likelihood, encoding = self.estimate.likelihood, self.training.predictors.encoding
        moved = np.abs(self._directions).max(axis=1, initial=0.0) * likelihood.magnitudes > 1e-3
        columns = set(likelihood.basis.kept[moved].tolist())
        terms = [term for term in encoding.terms if not columns.isdisjoint(encoding.spans[term.name])]
        named = [term for term in terms if term.variables]
        if len(named) > 1 and plan.finds_fewest_runaways(likelihood.totals.n_rows, len(named)):
            return self._needed(named)
        return named or terms

    def _needed(self, terms: list[CodedTerm]) -> list[CodedTerm]:
        """Once rows are fitted perfectly, terms that had no hand in it are free too. The limit is the same without."""
        likelihood, spans, spared = self.estimate.likelihood, self.training.predictors.spans, list[CodedTerm]()
        rounding = 1e-7 * likelihood.totals.weight
        for term in reversed(terms):
            absent = [column for each in (term, *spared) for column in spans[each.name]]
            reduced = likelihood.only(np.setdiff1d(np.arange(likelihood.basis.layout.width), absent))
            with suppress(ConvergenceError):
                rest = highest(reduced, free=False)[0]
                spared += [term] if not rest.converged and rest.loss <= self.estimate.loss + rounding else []
        return [term for term in terms if term not in spared]

    def _states(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Rows x predictors that are free to move; and where p runs to 0, p runs to 1, and the count's mean to 0."""
        design, (count, logit) = block.design, block.predictor(self.estimate.working).T
        loose = np.zeros((len(block), 2), bool)
        for direction in self._directions.T:
            loose |= np.abs(design.predictor(direction)) > 1e-6
        return loose, np.array([logit < -EXTREME, logit > EXTREME, count < -EXTREME]) & loose.T[[1, 1, 0]]

    def _count_states(self, block: Block) -> np.ndarray:
        return self._states(block)[1].sum(axis=1)

    def _levels(self, term: CodedTerm) -> Iterator[str]:
        """Those whose every row is loose in the term's own part, for a reason that their counts show."""
        encoding, basis = self.training.predictors.encoding, self.estimate.likelihood.basis

        def tally(pair: tuple[Chunk, Block]) -> np.ndarray:
            rows, block = encoding.rows(pair[0], pair[1].kept), pair[1].with_design(basis.working(pair[1].design))
            cells, (loose, states) = (
                term.cells([rows.kept(rows.values[v]) for v, _ in term.factors]),
                self._states(block),
            )
            marks = None, loose[:, term.predictor], states[0], block.y == 0, block.y > 1
            return np.array([np.bincount(cells, mark, term.n_cells) for mark in marks], float)

        for cell, (n_rows, loose, never, zeros, many) in enumerate(self.training.pairs.reduce(tally).T):
            reasons = {"always 0": zeros == n_rows, "never above 1": not term.predictor and not many}
            if term.predictor:
                reasons |= {"never 0": not zeros, "0 no more often than its counts explain": never == n_rows}
            if loose == n_rows > 0 and (reason := next((text for text, holds in reasons.items() if holds), None)):
                yield f"{term.cell_name(cell)} ({counted(int(n_rows), 'row')}, {self.training.response.name} {reason})"
