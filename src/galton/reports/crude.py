"""What a paper sets beside adjusted estimates: each variable's own fit, and the cases and rows at each level."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from galton.data.training import table_training
from galton.errors import DataError
from galton.fitting.constrained.regions import only_present
from galton.fitting.dispatch import train
from galton.fitting.trained import Trained, require_inference
from galton.formula.coding import CodedTerm
from galton.formula.encoding import GROUP_EFFECTS, Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import column_names
from galton.formula.terms import Formula
from galton.linalg.block import Block
from galton.model.model import Model
from galton.present.entries import Wording, variable_names
from galton.present.publication import Counts
from galton.present.text import number
from galton.tables import Chunk, Numbers


def crude_fits(trained: Trained, wanted: Collection[frozenset[str]]) -> Iterator[Trained]:
    """On the fit's own rows, with its options. Terms of one column, such as x and I(x^2), stay together."""
    model, encoding = trained.model, trained.model.predictors
    require_inference(model, "crude=True")
    if not isinstance(encoding, Encoding):
        raise DataError("crude=True needs a fit with a formula. Put the arrays in a dict, and call galton.fit.")
    names, groups = variable_names(encoding), dict[frozenset[str], list[CodedTerm]]()
    for term in encoding.terms:
        columns = frozenset(name for variable in term.variables for name in column_names(variable))
        if len(term.variables) == 1 or len(columns) == 1:
            groups.setdefault(columns, []).append(term)
    with trained.unchanged(columns=True):
        options = trained.options
        for terms in groups.values():
            if any(frozenset(map(names.__getitem__, term.variables)) in wanted for term in terms):
                alone = _alone(encoding, terms)
                chunks = trained.training.pairs.map(partial(_same_rows, encoding.formula.optional - alone.optional))
                training = table_training(alone, chunks, None, model.provenance, options)
                yield train(
                    replace(training, survey=trained.training.survey), only_present(options, training.predictors)
                )


def _alone(encoding: Encoding, terms: list[CodedTerm]) -> Formula:
    """Just these terms, measured from what they are measured from in the whole model."""
    formula, chosen = encoding.formula, {(), *(term.variables for term in terms)}
    constants = [term for term in encoding.terms if not term.predictor and term.all_levels == (True,)]
    intercept = formula.intercept or any(term not in terms for term in constants)
    parts = (replace(part, terms=tuple(filter(chosen.__contains__, part.terms)) or ((),)) for part in formula.submodels)
    return replace(
        formula, terms=tuple(filter(chosen.__contains__, formula.terms)), intercept=intercept, submodels=tuple(parts)
    )


def _same_rows(unread: frozenset[str], pair: tuple[Chunk, Block]) -> Chunk:
    """Unused rows stay as incomplete ones, which a survey's design still counts. Gaps in `unread` drop no row."""
    chunk, block = pair
    columns = {name: column for name, column in chunk.columns.items() if name != GROUP_EFFECTS and name not in unread}
    return replace(chunk, columns=columns | {"\0used": Numbers(block.aligned(np.zeros(len(block))))})


def counts_by_level(trained: Trained, wording: Wording) -> Counts:
    """A number has the totals, or those where it is 1 if it is only ever 0 or 1."""
    model, encoding = trained.model, trained.model.predictors.encoding
    terms = [term for term in encoding.terms if term.variables and (not term.numbers or term.shapes == (0,))]
    with trained.unchanged(columns=True):
        sums = trained.training.pairs.reduce(
            partial(_sums, model, terms), lambda left, right: [a + b for a, b in zip(left, right, strict=True)]
        )
    [total], names = sums[0], variable_names(encoding)
    headings = _headings(model, total, wording)
    cells, indicators = {}, []
    for term, table in zip(terms, sums[1:], strict=True):
        if term.numbers:
            is_indicator = not table[2].any()
            table, choices = table[1:2] if is_indicator else total[None], [[None]]
            indicators += [term.name] * is_indicator
        else:
            choices = [list(map(str, levels.values)) for _, levels in term.factors]  # type: ignore[arg-type]
        for cell, amounts in zip(np.ndindex(*map(len, choices)), table, strict=True):
            key = frozenset((names[node], own[at]) for node, own, at in zip(term.variables, choices, cell, strict=True))
            cells[key] = [_amount(amounts[at]) for at in headings]
    notes = ["For a 0/1 variable, counts are those where it is 1."] * bool(indicators)
    notes += ["Counts are unweighted."] * any(each.kind not in ("frequency", "trials") for each in model.weights)
    notes += ["Counts include the matched sets that the fit leaves out."] * (trained.training.matching is not None)
    return Counts(list(headings.values()), cells, notes)


def _sums(model: Model, terms: list[CodedTerm], pair: tuple[Chunk, Block]) -> list[np.ndarray]:
    """Cells x amounts, for all the rows and then for each term."""
    chunk, block = pair
    own = {name: column for name, column in chunk.columns.items() if name != GROUP_EFFECTS}  # which are no exposure
    rows = model.predictors.encoding.rows(replace(chunk, columns=own), block.kept)
    amounts = _amounts(model, replace(block, offset=rows.offset) if model.groups else block)
    sums = [amounts.sum(axis=1)[None]]
    for term in terms:
        values = [rows.kept(rows.values[variable]) for variable in term.variables]
        sizes = [len(shape) if isinstance(shape, Levels) else 3 for shape in term.shapes]
        cells = (
            np.select([values[0] == 0, values[0] == 1], [0, 1], 2)
            if term.numbers
            else np.ravel_multi_index(values, sizes)
        )
        sums.append(np.column_stack([np.bincount(cells, amount, np.prod(sizes)) for amount in amounts]))
    return sums


def _amounts(model: Model, block: Block) -> np.ndarray:
    """Of each row: its cases in each outcome, its size, its exposure, and whether its cases are fractional."""
    copies = size = np.ones(len(block)) if block.frequency is None else block.frequency
    if block.weights is not None and (model.response.counted or any(each.kind == "trials" for each in model.weights)):
        size = copies * block.weights / (1.0 if block.repeats is None else block.repeats)
    cases = np.atleast_2d(model.family.outcomes(block.y).T) * size
    exposure = 0 * copies if block.offset is None or model.family.link.name != "log" else copies * np.exp(block.offset)
    return np.vstack([cases, size, exposure, (np.abs(cases - cases.round()) > 1e-6).any(axis=0)])


def _headings(model: Model, total: np.ndarray, wording: Wording) -> dict[int, str]:
    """For those of the amounts that mean something here."""
    *cases, size, exposure, fractional = total
    headings = {}
    if len(cases) > 1:
        headings = dict(enumerate(map(str, model.response.classes)))
    elif not fractional and (model.response.zero_one or 0 in model.family.attainable_ends):
        headings = {0: "Cases"}
    if not (headings and exposure and cases[0] > 10 * size):  # else the rows are cells of a table, and not people
        headings[-3] = "N"
    if exposure:
        columns = [name for offset in model.predictors.encoding.formula.offsets for name in column_names(offset)]
        is_column = str(model.predictors.encoding.formula.offsets[0]).removeprefix("log(")[:-1].strip("`") in columns
        headings[-2] = wording.column(model, columns[0]) if is_column and len(columns) == 1 else "Exposure"
    return headings


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value - round(value)) < 1e-6 or value >= 100 else number(value, 3)
