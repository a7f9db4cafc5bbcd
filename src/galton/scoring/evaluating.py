"""Score a model on data that holds the response."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.data.arrays import counted_response, row_number
from galton.data.blocks import BlockMaker
from galton.data.libsvm import is_libsvm, libsvm_rows
from galton.data.matrices import labels_of, vector
from galton.data.placing import read_once
from galton.data.vectors import at_hand
from galton.errors import DataError, OptionError, note
from galton.formula.discovery import frequency_of, training_roles
from galton.formula.encoding import Matrix
from galton.formula.syntax import Name, column_names, label
from galton.formula.terms import Formula, build_formula
from galton.inference.bands import Bands
from galton.inference.scores import Errors, Hits, Ranking, mean_auc
from galton.inference.tails import critical_value, require_level
from galton.linalg.block import Block
from galton.model.groups import drift, n_in_new_groups, with_effects
from galton.model.model import Model
from galton.model.prediction import Gaps, open_for, predict_design, require_threshold, require_unseen
from galton.model.response import checked_codes, require_amounts
from galton.options import read_options
from galton.present.text import aligned, counted, number
from galton.results import predicting
from galton.sources.source import Source, add
from galton.tables import Chunk, Labels, Role, Table
from galton.tables.frames.pairing import paired

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABELS = {
    "deviance": "Deviance", "rmse": "RMSE", "mae": "MAE", "r_squared": "R²",
    "log_loss": "Log loss", "accuracy": "Accuracy", "auc": "AUC",
}  # fmt: skip

Sums = tuple[Errors, Bands] | tuple[Hits] | None
Tally = tuple[Sums, int]  # with the number of rows that were read


class Scores(Mapping[str, Any]):
    """`scores["rmse"]` and `scores.rmse` are the same. `confusion` has a row for each actual class."""

    def __init__(
        self, model: Model, values: dict[str, Any], ranked: list[Ranking] | Bands, level: float = 0.95
    ) -> None:
        self._model, self._values, self._ranked, self._level = model, values, ranked, level

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"There is no score {name!r} for this model.")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        left_out = f" ({self.n_dropped:,} more left out)" if self.n_dropped else ""
        lines = [f"Rows      {self.n_obs:,}{left_out}"]
        for name, title in LABELS.items():
            if name in self:
                lines.append(f"{title:10}{number(self[name], 6) or 'undefined'}")
        if "auc_lower" in self and not np.isnan(self.auc):
            ends = " to ".join(number(self[name], 3) for name in ("auc_lower", "auc_upper"))
            why = "no interval: that needs independent rows, whole weights and two rows of each class"
            lines[-1] += f" ({why if np.isnan(self.auc_lower) else f'{100 * self._level:g}% interval {ends}'})"
        if "confusion" not in self:
            return "\n".join(lines)
        confusion, classes = self.confusion, list(map(str, self.classes))
        wrong = f"Wrong     {amount(confusion.sum() - confusion.trace())} of {amount(confusion.sum())}"
        rows = [[name, *map(amount, row)] for name, row in zip(classes, confusion, strict=True)]
        return "\n".join([*lines, wrong, "", *aligned([["actual \\ predicted", *classes], *rows])])

    def plot(self, kind: str | None = None, path: str | os.PathLike[str] | None = None) -> Figure:
        """The "roc", "calibration" or "lift" on these rows; by default calibration, with a classifier's ROC."""
        from galton.present.plots.composing import plot_rankings

        return plot_rankings(self._model, self._ranked, kind, path)


def amount(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else number(value)


def evaluate(
    model: Model,
    data: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    threshold: float = 0.5,
    unseen: str = "error",
    level: float = 0.95,
    **reading: Any,
) -> Scores:
    require_threshold(threshold)
    require_unseen(unseen)
    require_level(level)
    if y is None and is_libsvm(data):
        data, y = libsvm_rows(model, data)
    if y is None:
        if offset is not None or not isinstance(weights, str | None) or isinstance(data, np.ndarray):
            raise OptionError("With arrays, give the response too: evaluate(X, y). A table holds it as a column.")
        return _scores(model, _from_table(model, data, weights, threshold, unseen, reading), level)
    data, y, weights, offset = paired({"X": data, "y": y, "weights": weights, "offset": offset}).values()
    eta = predicting.predict(model, lambda _, eta: eta, data, unseen, offset, reading)
    with np.errstate(all="ignore"):
        rows = _with_response(model, eta, at_hand(y), weights, offset)
        return _scores(model, [(_sums(model, *rows, threshold), len(eta))], level)


def evaluate_blocks(model: Model, blocks: Source[Block]) -> Scores:
    """On rows that are already encoded, such as the training rows."""

    def tally(block: Block) -> Tally:
        eta = block.predictor(model.shaped_coef)
        return _sums(model, block.y, eta, block.weights, block.offset, 0.5, block.frequency), block.n_obs

    return _scores(model, blocks.gather(tally))


def _sums(
    model: Model,
    y: np.ndarray,
    eta: np.ndarray,
    weights: np.ndarray | None,
    offset: np.ndarray | None,
    threshold: float,
    frequency: np.ndarray | None = None,
) -> Sums:
    """Rows without a prediction are left out."""
    known = ~np.isnan(eta if eta.ndim == 1 else eta[:, 0])
    if not known.any():
        return None
    rows = model.family, y[known], eta[known], (np.ones(len(y)) if weights is None else weights)[known]
    n_obs = int(known.sum() if frequency is None else frequency @ known)
    if model.response.classes:
        return (replace(Hits.of(*rows, threshold), n_rows=n_obs),)
    return replace(Errors.of(*rows), n_rows=n_obs), Bands.of(*rows, None if offset is None else offset[known])


def _scores(model: Model, tallies: list[Tally], level: float = 0.95) -> Scores:
    classes, n_read = model.response.classes, sum(n_rows for _, n_rows in tallies)
    if not (parts := [sums for sums, _ in tallies if sums]):
        raise DataError(f"There is nothing to score: of {counted(n_read, 'row')}, none is complete and has a weight.")
    total, *bands = reduce(add, parts)
    values = {"n_obs": total.n_rows, "n_dropped": n_read - total.n_rows} | total.scores()
    if isinstance(total, Errors):
        return Scores(model, values, bands[0])
    ranked, confusion = total.rankings(), total.confusion
    if np.allclose(confusion, confusion.round(), rtol=1e-12, atol=0) and confusion.max() < 2**53:
        confusion = confusion.round().astype(int)
    values |= {"auc": mean_auc(ranked)} | (_auc_limits(model, ranked[0], level) if len(ranked) == 1 else {})
    return Scores(model, values | {"confusion": confusion, "classes": classes}, ranked, level)


def _auc_limits(model: Model, ranking: Ranking, level: float) -> dict[str, float]:
    counts = np.append(ranking.events, ranking.others)
    sampled = model.provenance.cov in ("cluster", "CR2", "survey") or not np.allclose(
        counts, counts.round(), 1e-9, 1e-9
    )
    margin = np.nan if sampled else critical_value(level) * ranking.auc_se
    lower, upper = np.clip([ranking.auc - margin, ranking.auc + margin], 0, 1).tolist()
    return {"auc_lower": lower, "auc_upper": upper}


def _response_role(model: Model) -> Role:
    if not model.response.recoded:
        return "auto"
    return "text" if all(isinstance(name, str) for name in model.response.classes) else "label"


def _from_table(
    model: Model, data: Any, weights: str | None, threshold: float, unseen: str, reading: dict[str, Any]
) -> list[Tally]:
    encoding = model.predictors.encoding
    response = encoding.formula.response
    wanted = training_roles(Formula(response, ()))
    if isinstance(response, Name):
        wanted[response.name] = _response_role(model)
    memory = reading.pop("memory", None)
    table, roles = open_for(model, data, read_options(reading), wanted)
    formula = _weighted(encoding.formula, table, weights)
    roles = training_roles(Formula(response, (), weights=formula.weights, frequency=formula.frequency)) | roles
    maker = BlockMaker(replace(encoding, formula=formula), model.response, model.family, (), False, unseen == "error")

    def tally(chunk: Chunk) -> tuple[Tally, Gaps]:
        block = maker(with_effects(model.groups, chunk, refuse_unseen=unseen == "error"))
        drifts = drift(model.groups, chunk, block.kept)
        eta, gaps = predict_design(model, lambda _, eta: eta, block.design, block.offset, drifts)
        gaps.new_groups, copies = n_in_new_groups(model.groups, chunk), frequency_of(formula, chunk)
        n_read = chunk.n_rows if copies is None else int(copies.sum())
        return (_sums(model, block.y, eta, block.weights, block.offset, threshold, block.frequency), n_read), gaps

    with table.notes.explaining():
        tallies, gaps = zip(*read_once(table, roles, memory).gather(tally), strict=True)
    for guess in table.notes:
        note(guess)
    reduce(operator.iadd, gaps).report()
    return list(tallies)


def _weighted(formula: Formula, table: Table, weights: str | None) -> Formula:
    """With the weights that were asked for; else the model's own, if this table has them."""
    if formula.frequency is not None and (weights or not set(column_names(formula.frequency)) <= set(table.names)):
        formula = replace(formula, frequency=None)
    if weights is not None:
        return replace(formula, weights=build_formula(f"{formula.response} ~ 1", table.names, weights).weights)
    if formula.weights is None or set(column_names(formula.weights)) <= set(table.names):
        return formula
    note(f"The model was fitted with the weights {label(formula.weights)}, which this data lacks. Rows count equally.")
    return replace(formula, weights=None)


def _with_response(
    model: Model, eta: np.ndarray, y: Any, weights: Any, offset: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    n_rows = len(eta)
    if weights is None and not isinstance(model.predictors, Matrix) and model.predictors.formula.weights is not None:
        note("The model was fitted with weights. With y given apart, rows count equally unless you give weights= too.")
    amounts = np.ones(n_rows) if weights is None else vector(weights, "weights", n_rows)
    require_amounts(amounts, "weights", "A weight", None, row_number)
    values: np.ndarray | Labels
    if np.shape(y) == (n_rows, 2) and len(model.response.classes) == 2:
        values, trials = counted_response(y)
        amounts = amounts * trials
    else:
        column = labels_of(y, "y", n_rows, _response_role(model))
        values = column if isinstance(column, Labels) else column.values.astype(float)
    used = ~(values.missing if isinstance(values, Labels) else np.isnan(values)) & (amounts > 0)
    coded = checked_codes(model.response, model.family, values, used, row_number)
    return coded[used], eta[used], amounts[used], None if offset is None else vector(offset, "offset", n_rows)[used]
