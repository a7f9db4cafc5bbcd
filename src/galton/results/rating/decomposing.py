"""A model as a tariff: a base, and tables whose entries add up to the linear predictor.

A table of one factor is the change from moving it alone away from its base. A table of several is what is left of the
change from moving them together. So every base level is zero, however the terms were written or coded.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from galton.errors import DataError
from galton.formula.encoding import Encoding
from galton.formula.levels import UNSEEN, Levels
from galton.formula.syntax import column_names
from galton.inference.tails import critical_value
from galton.linalg.basis import breaks_alias
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.model.groups import GroupEffects
from galton.model.model import Model
from galton.model.prediction import PIECE_CELLS
from galton.present.rating.tariff import Heading, RatingTable
from galton.results.rating.factors import Bands, Factor
from galton.tables import Chunk

NEW = "(new)"  # any level of a random grouping that training never saw
MOST_CELLS = 1_000_000  # in all the tables, which Excel's rows can hold
Setting = Mapping[str, np.ndarray]  # for some columns, each row's level. The others are at their base


@dataclass(frozen=True, eq=False)
class Rated:
    """A table, and how to find a row's level along each of its headings."""

    table: RatingTable
    finders: Sequence[Callable[[Chunk], np.ndarray]] = ()


def require_tariff(model: Model) -> None:
    family, advice = model.family, 'predict(scale="terms") gives each term\'s share of the linear predictor.'
    if family.per_class or family.n_submodels or not family.has_mean:
        raise DataError(f"This model's mean is not a base times relativities, so it has no rating table. {advice}")
    if family.link.name not in ("log", "logit", "identity") or not family.link.built_in:
        raise DataError(
            f"Under the {family.link.name} link, terms neither multiply nor add up to the mean, so there is no rating "
            f'table. Fit with link="{"logit" if family.classifies else "log"}". Or {advice}'
        )


@dataclass(frozen=True, eq=False)
class Rater:
    model: Model
    factors: Mapping[str, Factor]
    level: float

    def tables(self) -> list[Rated]:
        """The base first, as a table with no headings."""
        groups, terms = self.model.groups, self.model.predictors.encoding.terms
        written = {frozenset(columns): columns for columns in (self._columns(term.variables) for term in terms)}
        _require_few(max((self._size(columns) + 2 ** len(columns) for columns in written.values()), default=0))
        subsets = {
            frozenset(some): some for columns in written.values() for some in _subsets(columns) if some
        } | written
        n_by_group = sum(len(each.groups) * self._size(self._slopes(each)) for each in groups)
        _require_few(sum(map(self._size, subsets.values())) + n_by_group)
        found = {columns: self._of_terms(columns) for columns in sorted(subsets.values(), key=len)}
        rated = [each for own, each in found.items() if frozenset(own) in written or not each.table.is_neutral]
        names = {each.table.name for each in rated}
        return [self._base(), *rated, *(self._of_groups(each, names) for each in groups)]

    def _base(self) -> Rated:
        base = self._of_terms(())
        if not np.isfinite(base.table.values).all():
            raise DataError("The model has no value where every factor is at its base. Choose others with base.")
        absorbed = [each.effects[each.base, 0] for each in self.model.groups if not each.spread]
        return Rated(RatingTable((), base.table.values + sum(absorbed), np.full(1, np.nan))) if absorbed else base

    def _columns(self, variables: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.factors[name].column for each in variables for name in column_names(each)))

    def _slopes(self, fitted: GroupEffects) -> tuple[str, ...]:
        return self._columns(fitted.groups.grouping.variables)

    def _size(self, columns: Sequence[str]) -> int:
        return math.prod(len(self.factors[name].values) for name in columns)

    def _grid(self, columns: Sequence[str], cells: np.ndarray) -> Setting:
        shape = [len(self.factors[name].values) for name in columns]
        return dict(zip(columns, np.unravel_index(cells, shape) if columns else (), strict=True))

    def _rated(self, columns: Sequence[str], values: np.ndarray, margins: np.ndarray) -> Rated:
        factors = [self.factors[name] for name in columns]
        headings = tuple(Heading(each.name, each.labels, each.base) for each in factors)
        return Rated(RatingTable(headings, values, margins), [each.codes for each in factors])

    def _of_terms(self, columns: tuple[str, ...]) -> Rated:
        encoding, size = self.model.predictors.encoding, self._size(columns)
        variables = [each for each in encoding.shapes if not columns or set(column_names(each)) & set(columns)]
        part, places = encoding.part(variables) if variables else (replace(encoding, shapes={}), np.empty(0, int))
        step, pieces = (
            max(PIECE_CELLS // (sum(term.n_products for term in part.terms) + 1 if variables else 1), 256),
            [],
        )
        for cells in np.split(np.arange(size), np.arange(step, size, step)):
            setting, rows = self._grid(columns, cells), []
            for moved in _subsets(columns):  # which end with all of them
                matrix, unseen = self._matrix(part, {name: setting[name] for name in moved}, len(cells), columns)
                rows.append((-1) ** (len(columns) - len(moved)) * self._widened(matrix, places))
            change = _design(sum(rows[1:], rows[0]))
            values = change.times(self.model.coef)
            for name, codes in setting.items():  # exactly, whatever the rounding
                values[codes == self.factors[name].base] *= 0.0
            lost = bool(columns) & (unseen | self._undetermined(_design(rows[-1]), columns))
            pieces.append(np.where(lost | ~np.isfinite(values), np.nan, [values + 0.0, self._margins(change)]))
        return self._rated(columns, *np.concatenate(pieces, axis=1))

    def _matrix(
        self, encoding: Encoding, setting: Setting, n_rows: int, within: Sequence[str]
    ) -> tuple[Any, np.ndarray]:
        """The design, and the rows where a factor of just the columns `within` has no level."""
        unseen, used = np.zeros(n_rows, bool), [self.factors[name] for name in self._columns(encoding.shapes)]
        if not used:
            return sparse.csr_array(np.ones((n_rows, int(encoding.intercept)))), unseen
        codes = {each: setting.get(each.column, np.full(n_rows, each.base)) for each in used}
        columns = {name: each.filled(codes[each]) for name, each in self.factors.items() if each in codes}
        rows = encoding.rows(Chunk(columns, n_rows), unseen.copy())
        for each in used:
            if isinstance(each, Bands):
                rows.values[each.node] = np.array(each.places)[codes[each]]
        for variable, shape in encoding.shapes.items():
            if isinstance(shape, Levels):
                unseen |= (rows.values[variable] < 0) & set(within).issuperset(self._columns([variable]))
                rows.values[variable] = rows.values[variable].clip(0)
        return replace(rows, complete=np.ones(n_rows, bool)).design().to_csr(), unseen

    def _widened(self, matrix: Any, places: np.ndarray) -> Any:
        """Some terms' columns among all of the model's, beside its intercept."""
        (n_rows, _), width = matrix.shape, len(self.model.coef)
        if not len(places):
            return sparse.csr_array(np.ones((n_rows, width)))
        whole = sparse.csr_array((matrix.data, places[matrix.indices], matrix.indptr), (n_rows, width))
        if not self.model.predictors.intercept:
            return whole
        return whole + sparse.csr_array((np.ones(n_rows), np.zeros(n_rows, int), np.arange(n_rows + 1)), whole.shape)

    def _undetermined(self, design: Design, columns: Sequence[str]) -> np.ndarray:
        """By an alias among the terms of these columns alone, as for an empty cell or a level that was left out."""
        if not (aliases := self.model.binding_aliases):
            return np.zeros(len(design), bool)
        encoding = self.model.predictors.encoding
        inside = [set(columns).issuperset(self._columns(term.variables)) for term in encoding.terms]
        own = np.repeat([True, *inside], [encoding.intercept, *(term.width for term in encoding.terms)])
        return breaks_alias(design, [each for each in aliases if own[each.columns[np.abs(each.weights) > 1e-12]].all()])

    def _margins(self, change: Design) -> np.ndarray:
        """Half the width of each interval. One that rests on an aliased column would mislead."""
        model = self.model
        with suppress(DataError):  # the fit has no covariance, or only variances were saved
            margins = critical_value(self.level, model.test_df) * np.sqrt(
                model.variances(lambda of: of.of_rows(change))
            )
            return np.where(breaks_alias(change, model.aliases), np.nan, margins)
        return np.full(len(change), np.nan)

    def _of_groups(self, fitted: GroupEffects, taken: set[str]) -> Rated:
        """Random effects are measured from a new group, and absorbed ones from their first level."""
        groups, spread, columns = fitted.groups, fitted.spread, self._slopes(fitted)
        setting = self._grid(columns, np.arange(size := self._size(columns)))
        matrices, unseen = zip(*(self._matrix(part, setting, size, columns) for part in groups.parts), strict=True)
        name = str(groups.grouping) if fitted.name in taken and spread else fitted.name
        heading = (
            Heading(name, (*groups.levels, NEW), len(groups)) if spread else Heading(name, groups.levels, fitted.base)
        )
        effects = np.pad(fitted.effects, ((0, int(bool(spread))), (0, 0)))
        values = (effects - effects[heading.base]) @ sparse.hstack(matrices).toarray().T
        values[:, np.any(unseen, axis=0)] = np.nan
        margins = np.full_like(values, np.nan)
        if spread and not columns:
            margins[:-1] = critical_value(self.level, math.inf) * spread.se
        slopes = self._rated(columns, values.ravel(), margins.ravel())

        def places(chunk: Chunk) -> np.ndarray:
            return np.where((codes := groups.codes(chunk)) == UNSEEN, len(groups), codes)

        return Rated(replace(slopes.table, headings=(heading, *slopes.table.headings)), [places, *slopes.finders])


def _subsets(columns: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (subset for size in range(len(columns) + 1) for subset in combinations(columns, size))


def _design(matrix: Any) -> Design:
    return Design(Layout(False, 0, matrix.shape[1]), np.empty((matrix.shape[0], 0)), matrix)


def _require_few(count: int) -> None:
    if count > MOST_CELLS:
        raise DataError(f"The rating table would pass the limit of {MOST_CELLS:,} rows. Choose fewer values with at.")
