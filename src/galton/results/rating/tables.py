"""rating_table and scorecard: a model's tables, with the exposure in each cell and what their reader must be told."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from galton.data.frames import as_frame
from galton.data.placing import read_once
from galton.errors import DataError, OptionError, note
from galton.fitting.trained import Trained
from galton.formula.encoding import Matrix, complete_rows
from galton.formula.exposure import counts_of, exposure, exposure_of, frequency_of, logarithms
from galton.formula.learning.discovery import training_roles
from galton.formula.syntax import Call, Name, Node, column_names, label
from galton.formula.terms import Formula
from galton.inference.tails import require_level
from galton.linalg.block import Block
from galton.model.groups import GroupEffects, Spread
from galton.model.model import Model
from galton.model.prediction import open_for
from galton.options import read_options
from galton.present.frames import Table
from galton.present.rating.tariff import Points, Tariff
from galton.present.rating.workbook import tariff_suffix, written
from galton.results.rating.decomposing import NEW, Rated, Rater, require_tariff
from galton.results.rating.factors import Bands, Factor, Values, rating_factors
from galton.tables import Chunk

RULES = {
    "log": "The base times one relativity from each table is the prediction",
    "logit": "The base times one relativity from each table is the odds of {event}",
    "identity": "The link is the identity, so the tables add: the base plus one entry from each is the prediction",
}


@np.errstate(all="ignore")
def tariff(
    model: Model,
    trained: Trained | None,
    points: Points | None,
    at: Any,
    base: Any,
    data: Any,
    path: Any,
    level: float,
    reading: dict[str, Any],
) -> Table:
    if path is not None:
        tariff_suffix(path)
    require_tariff(model)
    require_level(level)
    for name in reading if data is None else ():
        raise OptionError(f"{name} is no option of a rating table, unless it says how to read data.")
    factors = rating_factors(model, at, base)
    rated = Rater(model, factors, level).tables()
    totals = _of_data(model, rated, data, reading) if data is not None else trained and _of_training(trained, rated)
    tables = [replace(each.table, exposure=totals[count] if totals else None) for count, each in enumerate(rated)]
    formula, response = model.predictors.encoding.formula, model.response_label
    event = response if model.event is None else f"{response} = {model.event}"
    rule = RULES[model.family.link.name].format(event=event) + _per_unit(formula, factors)
    measure = _exposure_name(model) + " in the data given" * (data is not None) if totals else ""
    about = {"Model": str(formula), "Family": f"{model.family.label}, {model.family.link.name} link"}
    about |= {
        "Fitted on": f"{model.statistics.n_obs:,} rows" + (model.provenance.data and f" of {model.provenance.data}")
    }
    notes = _balance(trained if data is None else None) + _notes(
        model, list(dict.fromkeys(factors.values())), tables, bool(totals)
    )
    return written(Tariff(tables, model.family.link.name, level, f"{rule}.", measure, about, notes, points), path)


def points_for(model: Model, points: float, odds: float, double: float) -> Points:
    if model.family.link.name != "logit" or model.family.per_class:
        raise DataError("Scorecard points are for a logistic model. For this one, use rating_table.")
    if (
        not all(isinstance(each, Real) and math.isfinite(each) for each in (points, odds, double))
        or odds <= 0
        or not double
    ):
        raise OptionError("points, odds and double are numbers, with odds above zero and double not zero.")
    return Points(float(points), float(odds), float(double))


def _exposures(rated: Sequence[Rated], chunk: Chunk, kept: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, ...]:
    found = {find: find(chunk)[kept] for find in {find for each in rated for find in each.finders}}
    totals = []
    for each in rated:
        cells, inside = np.zeros(len(amounts), np.int64), np.ones(len(amounts), bool)
        for find, size in zip(each.finders, each.table.shape, strict=True):
            cells, inside = cells * size + found[find], inside & (found[find] >= 0) & (found[find] < size)
        totals.append(np.bincount(cells[inside], amounts[inside], len(each.table.values)).astype(float))
    return tuple(totals)


def _amounts(formula: Formula, chunk: Chunk, model: Model) -> np.ndarray:
    formula, copies = replace(formula, of_rates=model.family.gives_rates), frequency_of(formula, chunk)
    return exposure_of(formula, chunk, model.predictors.encoding.transforms) * (1.0 if copies is None else copies)


def _of_training(trained: Trained, rated: Sequence[Rated]) -> tuple[np.ndarray, ...]:
    model = trained.model

    def exposures(pair: tuple[Chunk, Block]) -> tuple[np.ndarray, ...]:
        chunk, block = pair
        kept = np.ones(chunk.n_rows, bool) if block.kept is None else block.kept
        if not isinstance(model.predictors, Matrix):
            return _exposures(rated, chunk, kept, _amounts(model.predictors.formula, chunk, model)[kept])
        weights = block.weighted(np.ones(len(block)))
        return _exposures(rated, chunk, kept, exposure(weights, block.offset, model.family.gives_rates))

    with trained.unchanged(columns=True):
        return trained.training.pairs.reduce(exposures)


def _of_data(model: Model, rated: Sequence[Rated], data: Any, reading: dict[str, Any]) -> tuple[np.ndarray, ...]:
    formula = model.predictors.encoding.formula
    needed = [(node,) for node in (*counts_of(formula.response), formula.weights, formula.frequency) if node]
    extra = dict.fromkeys(training_roles(Formula(Name(""), tuple(needed))).keys() - {""}, "number")
    options = read_options({name: value for name, value in reading.items() if name != "memory"})
    table, roles = open_for(model, as_frame(data), options, extra)  # type: ignore[arg-type]

    def exposures(chunk: Chunk) -> tuple[np.ndarray, ...]:
        amounts = _amounts(formula, chunk, model)
        kept = complete_rows(chunk, roles.keys() - formula.optional, amounts >= 0)
        return _exposures(rated, chunk, kept, amounts[kept])

    with table.notes.explaining():
        totals = read_once(table, roles, reading.get("memory")).reduce(exposures)
    for guess in table.notes:
        note(guess)
    return totals


def _unlogged(offset: Node) -> str:
    plain = isinstance(offset, Call) and offset.plain_name == "log" and len(offset.arguments) == 1
    return label(offset.arguments[0]) if isinstance(offset, Call) and plain else f"exp({offset})"


def _exposure_name(model: Model) -> str:
    formula = model.predictors.encoding.formula
    parts = [*map(_unlogged, formula.offsets * model.family.gives_rates)]
    parts += ["trials"] * bool(counts_of(formula.response))
    return (
        " × ".join(dict.fromkeys(parts + [each.name for each in model.weights if not model.response.counted])) or "rows"
    )


def _per_unit(formula: Formula, factors: Mapping[str, Factor]) -> str:
    if any(name in factors for offset in formula.offsets for name in column_names(offset)):
        return f", before the offset {' + '.join(map(str, formula.offsets))}, which the tables leave out"
    units = (f"{_unlogged(each)} = 1" if each in logarithms(formula) else f"{each} = 0" for each in formula.offsets)
    return f", for {' and '.join(units)}" * bool(formula.offsets)


def _credibility(each: GroupEffects, spread: Spread, model: Model) -> str:
    """A new level's effect is zero. Under the log link, that makes it the median level, which is below the mean."""
    weighed = f"{each.name} is weighed by credibility. Any level that is not listed is {NEW}, and rated as the median."
    if model.family.link.name != "log" or each.groups.names != ["Intercept"]:
        return weighed
    return f"{weighed} To charge it the mean level's rate, give it {math.exp(spread.covariance[0, 0] / 2):.4f}."


def _balance(trained: Trained | None) -> list[str]:
    """Only a plain Poisson fit is sure to reproduce its total. Thin credibility levels leave it well short."""
    if trained is None or not (model := trained.model).family.gives_rates:
        return []

    def totals(pair: tuple[Chunk, Block]) -> np.ndarray:
        block = pair[1]
        return np.array([block.total(block.y), block.total(model.family.mean(block.predictor(model.shaped_coef)))])

    with trained.unchanged(columns=True):
        actual, expected = trained.training.pairs.reduce(totals)
    if not abs((ratio := actual / expected) - 1) >= 5e-4:
        return []
    return [f"On the training rows, actual is {ratio:.4f} times expected. To balance them, multiply the base by that."]


def _notes(model: Model, factors: Sequence[Factor], tables: Sequence[Any], has_exposure: bool) -> list[str]:
    numbers = [each.name for each in factors if isinstance(each, Values) and each.kind != "boolean"]
    rest = [f"{each.name} is {each.labels[each.other]}" for each in factors if each.other >= 0]
    notes = [
        numbers and f"Exact at the values listed of {', '.join(numbers)}."
        + " Each row's exposure goes to the nearest." * has_exposure,
        rest and f"Any level that is not listed for {'; for '.join(rest)}.",
        *(each.legend for each in factors if isinstance(each, Bands)),
        *(_credibility(each, each.spread, model) for each in model.groups if each.spread),
        any(np.isnan(table.values).any() for table in tables) and "A blank is a cell that the data never determined.",
        model.provenance.alpha and "The fit is penalised.",
    ]  # fmt: skip
    return [*(each for each in notes if isinstance(each, str) and each), *model.footnotes]
