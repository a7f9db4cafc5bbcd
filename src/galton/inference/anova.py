"""What each term's test asks, in an analysis of variance of type 1, 2 or 3, and what leaving a term out costs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding, Predictors
from galton.formula.levels import Levels
from galton.formula.syntax import Name, Node
from galton.inference.axes import is_test
from galton.inference.mean_function import MeanFunction
from galton.inference.wald import MOST_JOINTLY, picks
from galton.linalg.basis import Alias, Basis
from galton.linalg.restricted import free_directions
from galton.solvers.ancillary import maximise_fully
from galton.solvers.estimate import Estimate
from galton.solvers.exact import maximise

# The cost of leaving out some of the design's columns: a rise in the deviance or a statistic, and the rank lost.
Cost = Callable[[tuple[int, ...]], tuple[float, int]]
Rise = Callable[[np.ndarray], float]  # the same, of holding rows of combinations of coefficients at zero


@dataclass(frozen=True)
class Hypothesis:
    """That a term's columns add nothing to the model without the `absent` ones; or else that some `rows` are zero."""

    term: str
    columns: range
    absent: Sequence[int] = ()
    rows: Callable[[], np.ndarray] | None = None  # combinations of the design's columns

    def cost(self, dropping: Cost) -> tuple[float, int]:
        before, lost_before = dropping(tuple(sorted(self.absent)))
        after, lost = dropping(tuple(sorted([*self.absent, *self.columns])))
        return after - before, lost - lost_before


def hypotheses(predictors: Predictors, kind: int) -> Iterator[Hypothesis]:
    """Type 1 is without the later terms, and type 2 without those that contain it. Type 3 averages over those."""
    encoding = predictors.encoding
    terms = list(zip(encoding.terms, predictors.spans.values(), strict=True))
    interactions = [(term, span) for term, span in terms if len(term.variables) > 1]
    for at, (name, (term, span)) in enumerate(zip(predictors.spans, terms, strict=True)):
        if not term.variables:
            continue
        if kind == 1:
            later = (own for other, own in terms[at + 1 :] if other.predictor == term.predictor and other.variables)
            yield Hypothesis(name, span, [column for own in later for column in own])
        elif kind == 2:
            yield Hypothesis(name, span, [c for other, own in interactions if other.contains(term) for c in own])
        else:
            others = terms if any(term.all_levels) else [*interactions, *[(term, span)] * (len(term.variables) == 1)]
            shared = [(other, own) for other, own in others if _shares(encoding, other, term)]
            yield Hypothesis(name, span, (), partial(_averaged, encoding, term, shared) if shared[1:] else None)


def _codings(encoding: Encoding, term: CodedTerm) -> dict[Node, tuple[int, bool]]:
    """For each factor or truth value, its number of levels, and whether the first has a coefficient."""
    return {
        variable: (len(shape), whole) if isinstance(shape, Levels) else (2, False)
        for variable, shape, whole in zip(term.variables, term.shapes, term.all_levels, strict=True)
        if isinstance(shape, Levels)
        or is_test(variable)
        or (isinstance(variable, Name) and encoding.inputs[variable.name] == "boolean")
    }


def _shares(encoding: Encoding, other: CodedTerm, term: CodedTerm) -> bool:
    """Whether `other` would move the term's coefficients if factors were coded to sum to zero."""
    own, theirs = _codings(encoding, term), _codings(encoding, other)
    same_numbers = set(term.variables).difference(own) == set(other.variables).difference(theirs)
    contrasted = {variable for variable, (_, whole) in own.items() if not whole}
    return same_numbers and other.predictor == term.predictor and contrasted <= theirs.keys()


def _averaged(encoding: Encoding, term: CodedTerm, shared: list[tuple[CodedTerm, range]]) -> np.ndarray:
    """The term's contrasts, each averaged equally over the levels of the other factors."""
    own, rows = _codings(encoding, term), np.zeros((term.width, len(encoding.names)))
    axes = {variable: at for at, variable in enumerate(term.variables)}
    places = np.unravel_index(np.arange(term.width), [len(chosen) for chosen in term.choices()], "F")
    for other, span in shared:
        theirs, block = _codings(encoding, other), np.ones((term.width, other.width))
        columns = np.unravel_index(np.arange(other.width), [len(chosen) for chosen in other.choices()], "F")
        for variable, column in zip(other.variables, columns, strict=True):
            if variable not in axes:
                block /= theirs[variable][0]
            elif variable in own:
                level, at = places[axes[variable]][:, None] + (not own[variable][1]), column + (not theirs[variable][1])
                block *= (level == at) - (at == 0) * float(not own[variable][1])
            else:
                block *= places[axes[variable]][:, None] == column
        rows[:, span] = block
    return rows


def refitting(estimate: Estimate) -> Cost:
    """Leaving a term out may free a column that it aliased, so each model finds its own rank."""
    likelihood, solve = estimate.likelihood, maximise_fully if estimate.is_joint else maximise

    def loss(of: Estimate) -> float:
        return -of.likelihood.loglik(of.loss) if of.is_joint else of.loss

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        if not columns:
            return 0.0, 0
        reduced = solve(likelihood.only(np.setdiff1d(np.arange(likelihood.basis.layout.width), columns)), False)
        return 2 * (loss(reduced) - loss(estimate)), likelihood.width - reduced.likelihood.width

    return cost


def constraining(basis: Basis, function: MeanFunction, rise: Rise) -> Cost:
    """`rise` is given all those combinations of the columns' coefficients that the data identifies."""
    aliases = [alias for alias in basis.aliases if len(alias.columns) > 1]
    kept, tangled = set(basis.kept.tolist()), {at for alias in aliases for at in alias.columns.tolist()}

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        plain, mixed = (
            [at for at in columns if at in kept and at not in tangled],
            [at for at in columns if at in tangled],
        )
        if (count := int(function.per_column[plain + mixed].sum())) > MOST_JOINTLY:
            return np.nan, count
        rows = picks(plain, function.width)
        if mixed:
            rows = np.vstack([rows, identified(picks(mixed, function.width), aliases)])
        rows = function.in_each_run(rows)
        return rise(rows) if len(rows) else 0.0, len(rows)

    return cost


def identified(rows: np.ndarray, aliases: Sequence[Alias]) -> np.ndarray:
    """A basis for those combinations of the rows that no alias can move."""
    if not aliases or not len(rows):
        return rows
    terms = [rows[:, alias.columns] * alias.weights for alias in aliases]
    null = np.array([np.where(abs(each.sum(1)) > 1e-6 * abs(each).sum(1), each.sum(1), 0.0) for each in terms])
    if not (moved := null.any(axis=0)).any():
        return rows
    units = np.abs(null[:, moved]).max(axis=0)
    null = null[null.any(axis=1)][:, moved] / units
    mixed = free_directions(null, 1e-8).T / units
    return np.vstack([rows[~moved], mixed @ rows[moved]])
