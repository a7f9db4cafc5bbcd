"""A formula's right-hand side on a frame, with y and the weights given apart, under scikit-learn's rules."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from galton.data.loading import Loaded
from galton.data.matrices import is_sparse, vector
from galton.data.placing import threaded
from galton.data.training import Training, formula_for
from galton.devices import adopted
from galton.errors import DataError, FormulaError
from galton.formula.learning.discovery import training_roles
from galton.formula.syntax import Name
from galton.model.model import Model, Provenance
from galton.model.prediction import open_for
from galton.options import Options
from galton.results.predicting import predict
from galton.sklearn.factors import refuse_missing
from galton.tables import Labels, Numbers, ReadOptions, open_table


@dataclass(frozen=True, eq=False)
class FormulaRows:
    formula: Any
    X: Any
    y: np.ndarray | Labels
    intercept: bool

    def load(self, options: Options, _: ExitStack) -> Training:
        table, n_rows = open_table(_named(self.X)), len(self.y)
        response = _free("y", table.names)
        apart = {response: self.y if isinstance(self.y, Labels) else Numbers(vector(self.y, "y", n_rows))}
        if options.weights is not None:
            apart[weights := _free("sample_weight", [*table.names, response])] = Numbers(options.weights)
            options = replace(options, weights=weights)
        formula = formula_for(f"{Name(response)} ~ {_right_side(self.formula)}", [*table.names, *apart], options)
        formula = formula if self.intercept else replace(formula, intercept=False)
        roles = {name: role for name, role in training_roles(formula).items() if name not in apart}
        with table.notes.explaining():
            chunk = table.read(roles or {table.names[0]: "text"})
        refuse_missing(chunk, roles.keys() - formula.optional)
        whole = replace(chunk, columns={name: chunk.columns[name] for name in roles} | apart)
        provenance = Provenance(reading_notes=tuple(table.notes))
        return Loaded(formula, threaded(whole, options.n_threads), whole, provenance, table.options).training(options)


def formula_predictor(model: Model, X: Any, unseen: str) -> np.ndarray:
    """With the offset and the groups' effects."""
    eta = predict(model, lambda _, eta: eta, X := _named(X), unseen, None, {})
    if np.isnan(eta).any():
        table, roles = open_for(model, X, ReadOptions())
        refuse_missing(table.read(roles), roles.keys() - model.predictors.encoding.formula.optional)
    return eta


def _right_side(formula: Any) -> str:
    if not isinstance(formula, str) or re.match(r"[^`'\"]*[~～]", text := formula.strip().lstrip("~～")):
        raise FormulaError(
            f"formula is the right-hand side, such as 'region + s(age)', since fit takes y; got {formula!r}."
        )
    return text


def _named(X: Any) -> Any:
    """An array's columns are x1, x2 and so on."""
    if hasattr(X, "columns"):
        return X
    if is_sparse(X := adopted(X)) or np.ndim(X) != 2:
        raise DataError("With a formula, X is a frame, or a dense array whose columns are then x1, x2 and so on.")
    columns = np.asarray(X, None if isinstance(X, np.ndarray) else object).T
    return {f"x{at}": column for at, column in enumerate(columns, 1)}


def _free(name: str, taken: Iterable[str]) -> str:
    folded = {other.strip().casefold() for other in taken}
    while name.strip().casefold() in folded:
        name += "_"
    return name
