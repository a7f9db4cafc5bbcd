"""A frame with text or categorical columns, coded as formulas code it, under scikit-learn's rules."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from galton.data.frames import additive, needs_encoding, read_columns
from galton.errors import DataError
from galton.formula.encoding import Encoding, Rows
from galton.formula.learning.discovery import discover
from galton.formula.levels import UNSEEN, Levels
from galton.formula.syntax import Name, Node, label
from galton.formula.terms import Formula
from galton.linalg.design import Design
from galton.model.prediction import ROLES
from galton.sources.local import in_memory
from galton.tables import Chunk, Labels, Numbers, Role, open_table


@dataclass(frozen=True, eq=False)
class Factors:
    encoding: Encoding
    # Under a penalty, a category without rows has an estimate: zero. A fold often lacks a rare one.
    categories: Mapping[Node, Levels] = field(default_factory=dict)

    @staticmethod
    def fitted(encoding: Encoding, X: Any, penalised: bool) -> Factors:
        inputs = {label(variable): encoding.inputs[label(variable)] for variable in encoding.formula.variables}
        formula = additive(Formula(encoding.formula.response, ()), list(inputs), encoding.intercept)
        bare = replace(encoding, formula=formula, inputs=inputs, absorb=False)
        return Factors(bare, _categories(_read(X[:1], _roles(bare))) if penalised else {})

    @staticmethod
    def declared(X: Any, intercept: bool) -> Factors:
        """From a first batch, with every category whether or not it has rows yet."""
        chunk = _read(X)
        response = Name("y" + "_" * max(map(len, chunk.columns)))
        formula = additive(Formula(response, ()), list(chunk.columns), intercept)
        whole = replace(chunk, columns=chunk.columns | {response.name: Numbers(np.zeros(chunk.n_rows))})
        encoding = discover(formula, in_memory([whole]), classes=False)[0]
        return Factors(replace(encoding, shapes=encoding.shapes | _categories(chunk)))

    def design(self, X: Any) -> Design:
        rows = self._rows(X)
        rows.exclude_unseen(refuse=True)
        return rows.design()

    def times(self, X: Any, slopes: np.ndarray) -> np.ndarray:
        """The linear predictor, less the intercept."""
        rows, encoding = self._rows(X), self.encoding
        coef = np.concatenate([np.zeros((int(encoding.intercept), *slopes.shape[1:])), slopes])
        surplus = np.zeros((rows.chunk.n_rows, *slopes.shape[1:]))
        for term in encoding.terms:
            (variable,), column = term.variables, rows.chunk.columns[term.name]
            if variable in self.categories and isinstance(column, Labels):
                empty = (rows.values[variable] == UNSEEN) & (self.categories[variable].codes(column) >= 0)
                rows.values[variable][empty] = 0  # coded as the first level, whose coefficient is then taken back
                surplus[empty] += coef[encoding.spans[term.name].start] * term.all_levels[0]
        rows.exclude_unseen(refuse=True)
        return rows.design().times(coef) - surplus

    def _rows(self, X: Any) -> Rows:
        return self.encoding.rows(_read(X, _roles(self.encoding)))


def has_factors(X: Any) -> bool:
    """A lone Series is left for scikit-learn to refuse."""
    return len(getattr(X, "shape", ())) == 2 and needs_encoding(X)


def require_complete(X: Any) -> None:
    _read(X)


def _roles(encoding: Encoding) -> dict[str, Role]:
    return {name: ROLES[kind] for name, kind in encoding.inputs.items()}


def _read(X: Any, roles: Mapping[str, Role] | None = None) -> Chunk:
    """Columns are matched by position, since scikit-learn has checked their names. It takes no missing values."""
    if isinstance(X, np.ndarray | list | tuple):
        if (X := np.asarray(X, object)).ndim != 2:
            raise DataError(f"X must be rows x columns; it has shape {X.shape}.")
        X = dict(enumerate(X.T))
    table = open_table(X)
    chunk = read_columns(table, roles or dict.fromkeys(table.names, "auto"))
    refuse_missing(chunk, chunk.columns)
    return chunk


def refuse_missing(chunk: Chunk, names: Container[str]) -> None:
    for name, column in chunk.columns.items():
        if name in names and (missing := column.missing).any():
            raise DataError(
                f"X contains NaN: {name} is missing in row {missing.argmax() + 1}. Impute or drop it first."
            )


def _categories(chunk: Chunk) -> dict[Node, Levels]:
    declared = ((name, c) for name, c in chunk.columns.items() if isinstance(c, Labels) and c.declared)
    return {Name(name): Levels(column.levels) for name, column in declared}
