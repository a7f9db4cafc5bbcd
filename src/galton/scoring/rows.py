"""A table, arrays or a fit's own rows, as a source of scored rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from galton.data.arrays import counted_response, row_number
from galton.data.blocks import BlockMaker
from galton.data.frames import as_frame
from galton.data.matrices import is_sparse, labels_of, vector
from galton.data.placing import read_once
from galton.data.vectors import at_hand
from galton.errors import DataError, OptionError, note
from galton.fitting.trained import Trained
from galton.formula.building import build_formula
from galton.formula.encoding import Matrix
from galton.formula.exposure import frequency_of
from galton.formula.learning.discovery import training_roles
from galton.formula.syntax import Name, column_names, label
from galton.formula.terms import Formula
from galton.linalg.block import Block
from galton.model.base_levels import n_at_base
from galton.model.groups import drift, n_in_new_groups, with_effects
from galton.model.model import Model
from galton.model.prediction import Gaps, open_for, predict_design
from galton.model.ranges import Strays
from galton.model.response import checked_codes, require_amounts
from galton.options import read_options
from galton.results import predicting
from galton.scoring.questions import Questions
from galton.scoring.scored import Scored, own_offset
from galton.sources.local import in_memory
from galton.sources.source import Source
from galton.tables import Chunk, Labels, Role, Table, open_table
from galton.tables.frames.pairing import paired

Asked = tuple[Source[Scored], Questions]


def encoded_rows(model: Model, blocks: Source[Block]) -> Source[Scored]:
    return blocks.map(lambda block: Scored.of(model, block, block.predictor(model.shaped_coef)).predicted())


def training_rows(trained: Trained, by: Any = None, against: Any = None) -> Asked:
    """They hold only the columns that the fit read."""
    model, pairs = trained.model, trained.training.pairs
    if not (by or against is not None or model.groups):
        return encoded_rows(model, trained.estimate.likelihood.source), Questions()
    columns = [*model.inputs, *model.provenance.columns]
    questions = Questions.parse(model, list(dict.fromkeys(columns)), by, against)
    for name in questions.roles({}).keys() - model.inputs.keys():
        raise OptionError(
            f"A fit keeps only its own predictors, and {name} isn't one. "
            "Give the rows again, as in fit.evaluate(data, by=…, against=…).plot() or galton evaluate."
        )
    questions = questions.learnt(pairs.map(lambda pair: pair[0]))

    def scored(pair: tuple[Chunk, Block]) -> Scored:
        chunk, block = pair
        return questions.beside(Scored.of(model, block, block.predictor(model.shaped_coef), chunk), chunk, block.kept)

    return pairs.map(scored), questions


def open_with_response(model: Model, data: Any, reading: Mapping[str, Any]) -> tuple[Table, dict[str, Role]]:
    response = model.predictors.encoding.formula.response
    wanted = training_roles(Formula(response, ()))
    if isinstance(response, Name):
        wanted[response.name] = _response_role(model)
    return open_for(model, data, read_options(reading), wanted)


def table_rows(
    model: Model, table: Table, roles: dict[str, Role], weights: str | None, questions: Questions, memory: Any
) -> Asked:
    formula = _weighted(model.predictors.encoding.formula, table, weights)
    roles = training_roles(Formula(formula.response, (), weights=formula.weights, frequency=formula.frequency)) | roles
    chunks = read_once(table, questions.roles(roles), memory)
    questions = questions.learnt(chunks)

    def scored(whole: Chunk) -> Scored:
        chunk = replace(whole, columns={name: whole.columns[name] for name in roles})  # others may be missing
        block, eta, gaps = _predicted(model, formula, questions.unseen, chunk)
        copies = frequency_of(formula, chunk)
        n_read = chunk.n_rows if copies is None else int(copies.sum())
        rows = replace(Scored.of(model, block, eta, chunk), n_read=n_read, gaps=gaps)
        return questions.beside(rows, whole, block.kept)

    return chunks.map(scored), questions


def _predicted(model: Model, formula: Formula, unseen: str, given: Chunk) -> tuple[Block, np.ndarray, Gaps]:
    """As `predict` does, but only for rows that have a response and a weight."""
    chunk, strays = model.ranges.screen(given) if model.ranges else (given, Strays())
    for name in (name for node in filter(None, (formula.response, formula.weights)) for name in column_names(node)):
        if chunk.columns[name] is not given.columns[name]:
            raise OptionError(f"Clamping {name} would change the response or the weights too. Name the other columns.")
    n_based = n_at_base(model.predictors.encoding, model.groups, chunk) if unseen == "base" else 0
    model, refuse = model.or_base if n_based else model, unseen == "error"
    maker = BlockMaker(
        replace(model.predictors.encoding, formula=formula), model.response, model.family, (), False, refuse
    )
    block = maker(with_effects(model.groups, chunk, refuse_unseen=refuse))
    drifts = drift(model.groups, chunk, block.kept)
    eta, gaps = predict_design(model, lambda _, eta: eta, block.design, block.offset, drifts)
    return block, eta, replace(gaps, at_base=n_based, strays=strays, new_groups=n_in_new_groups(model.groups, chunk))


def _response_role(model: Model) -> Role:
    if not model.response.recoded:
        return "auto"
    return "text" if all(isinstance(name, str) for name in model.response.classes) else "label"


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


def array_rows(model: Model, arrays: dict[str, Any], by: Any, against: Any, unseen: str, reading: dict) -> Asked:
    """`arrays` are X, y, weights and offset. `by` and `against` may be arrays too."""
    apart = {name: values for name, values in {"by": by, "against": against}.items() if _holds_values(values)}
    X, y, weights, offset, *given = paired(arrays | apart).values()
    eta = predicting.predict(model, lambda _, eta: eta, X, unseen, offset, reading)
    n_rows, apart = len(eta), dict(zip(apart, given, strict=True))
    offset = None if offset is None else vector(offset, "offset", n_rows)
    by, against = ("by" if "by" in apart else by), ("against" if "against" in apart else against)
    reads_offset = offset is None and not isinstance(model.predictors, Matrix) and model.predictors.formula.offsets
    chunk, questions = Chunk({}, n_rows), Questions()
    if by is not None or against is not None or reads_offset:
        apart |= {} if offset is None else {"offset": offset}
        table, roles = _columns_of(model, X, reading, bool(reads_offset))
        if table is None and any(isinstance(name, str) and name not in apart for name in (by, against)):
            raise OptionError("This X has no columns to find by name, so give by and against as arrays.")
        questions = Questions.parse(model, [*(table.names if table else ()), *apart], by, against, unseen)
        roles = questions.roles(roles)
        columns = {name: labels_of(apart[name], name, n_rows, roles.pop(name)) for name in apart.keys() & roles}
        chunk = Chunk(columns | (table.read(roles).columns if table and roles else {}), n_rows)
    with np.errstate(all="ignore"):
        offset = own_offset(model, chunk) if reads_offset else offset
        coded, amounts, used = _response(model, at_hand(y), weights, n_rows)
        if offset is not None and (idle := used & (offset == -np.inf)).any():
            if (impossible := idle & (coded != 0)).any():
                raise DataError(f"The response in {row_number(int(impossible.argmax()))} has no exposure, yet isn't 0.")
            used &= ~idle
        rows = Scored(
            model, coded[used], eta[used], amounts[used], None if offset is None else offset[used], None, n_rows
        )
        questions = questions.learnt(in_memory([chunk]))
        return in_memory([questions.beside(rows, chunk, used)]), questions


def _holds_values(given: Any) -> bool:
    return hasattr(given, "shape") and not isinstance(given, str)


def _columns_of(model: Model, X: Any, reading: dict, as_model: bool) -> tuple[Table | None, dict[str, Role]]:
    options = read_options({name: value for name, value in reading.items() if name != "memory"})
    if is_sparse(X) or isinstance(X, list | tuple) or (hasattr(X, "chunks") and hasattr(X, "numblocks")):
        return None, {}
    if isinstance(X, np.ndarray) and X.dtype.names is None:
        names = model.predictors.encoding.inputs
        return open_table(dict(zip(names, X.reshape(len(X), -1).T, strict=False))), {}
    return open_for(model, as_frame(X), options) if as_model else (open_table(as_frame(X), options), {})


def _response(model: Model, y: Any, weights: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coded, with its weights, and the rows that count."""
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
    return checked_codes(model.response, model.family, values, used, row_number), amounts, used
