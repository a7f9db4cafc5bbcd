"""The predictors' part of a saved model. Expressions are kept as text, parsed again on loading, and never run."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from galton.formula.algebra import MAX_STEPS, MAX_TERMS, Term
from galton.formula.coding import Shape, require_few_basis_columns
from galton.formula.crossing import Crossing
from galton.formula.encoding import Encoding, InputKind, Matrix, Predictors
from galton.formula.functions import evaluate
from galton.formula.levels import Levels
from galton.formula.parser import parse_expression
from galton.formula.recoding import Recoding
from galton.formula.smooths.basis import MOST_VARIABLES, Smooth
from galton.formula.splines import Spline
from galton.formula.terms import Formula, Grouping, Submodel
from galton.formula.transforms import MAX_DEGREE, MAX_KNOTS, Affine, Bins, Polynomial, Transform
from galton.model.saved.values import record, typed
from galton.tables import Chunk, Column, Labels, Numbers

TRANSFORMS: dict[str, type[Transform]] = {
    "affine": Affine,
    "polynomial": Polynomial,
    "spline": Spline,
    "smooth": Smooth,
    "bins": Bins,
    "crossing": Crossing,
    "recoding": Recoding,
}
_TEXTS = "tuple[str, ...]"


def predictor_data(predictors: Predictors) -> dict[str, Any]:
    if isinstance(predictors, Matrix):
        return {
            "kind": "matrix",
            "columns": predictors.columns,
            "intercept": predictors.intercept,
            "offset": predictors.has_offset,
        }
    formula, shapes = predictors.formula, predictors.shapes
    return {
        "kind": "formula",
        "response": str(formula.response),
        "intercept": formula.intercept,
        "terms": [list(map(str, term)) for term in formula.terms],
        "submodels": {each.name: [list(map(str, term)) for term in each.terms] for each in formula.submodels},
        "offsets": list(map(str, formula.offsets)),
        "weights": formula.weights and str(formula.weights),
        "frequency": formula.frequency and str(formula.frequency),
        "strata": list(map(str, formula.strata)),
        "groupings": [_grouping_data(grouping) for grouping in formula.groupings],
        "inputs": predictors.inputs,
        "variables": {str(v): shape.values if isinstance(shape, Levels) else shape for v, shape in shapes.items()},
        "transforms": {
            call: {"kind": type(learnt).__name__.lower(), **asdict(learnt)}
            for call, learnt in predictors.transforms.items()
        },
        "absorb": predictors.absorb,
        "every_level": [at for at, term in enumerate(formula.terms) if term in predictors.every_level],
    }


def read_predictors(data: dict[str, Any], n_coefficients: int) -> Predictors:
    intercept = typed("bool", data["intercept"])
    if data["kind"] == "matrix":
        columns = list(typed(_TEXTS, data["columns"]))
        return Matrix(len(columns), intercept, columns, typed("bool", data["offset"]))
    nodes = {text: parse_expression(text) for text in data["variables"]}

    def terms_of(texts: list[Any], constant: bool = False) -> tuple[Term, ...]:
        terms = tuple(tuple(nodes[text] for text in typed(_TEXTS, term)) for term in texts)
        if len(terms) > MAX_TERMS or sum(map(len, terms)) > MAX_STEPS or not all(terms[constant:]):
            raise ValueError("its terms are not those of a formula")
        return terms

    terms = terms_of(data["terms"])
    formula = Formula(
        parse_expression(typed("str", data["response"])),
        terms,
        intercept,
        tuple(map(parse_expression, typed(_TEXTS, data["offsets"]))),
        None if data["weights"] is None else parse_expression(typed("str", data["weights"])),
        frequency=None if data["frequency"] is None else parse_expression(typed("str", data["frequency"])),
        strata=tuple(map(parse_expression, typed(_TEXTS, data["strata"]))),
        submodels=tuple(Submodel(name, terms_of(texts, constant=True)) for name, texts in data["submodels"].items()),
        groupings=tuple(map(_grouping, data["groupings"])),
    )
    shapes = {nodes[text]: _shape(shape) for text, shape in data["variables"].items()}
    transforms = {call: _transform(learnt) for call, learnt in data["transforms"].items()}
    require_few_basis_columns(sum(getattr(learnt, "width", 0) for learnt in transforms.values()))
    if not set(data["inputs"].values()) <= set(get_args(InputKind)):
        raise ValueError("a column has an unknown kind")
    every_level = frozenset(terms[at] for at in typed("tuple[int, ...]", data["every_level"]))
    encoding = Encoding(formula, data["inputs"], transforms, shapes, typed("bool", data["absorb"]), every_level)
    if sum(term.width for term in encoding.terms) > n_coefficients:
        raise ValueError("its coefficients don't match its terms")
    _try_on_no_rows(encoding)
    return encoding


def _grouping_data(grouping: Grouping) -> dict[str, Any]:
    parts = [[list(map(str, term)) for term in part] for part in grouping.parts]
    return {"by": list(map(str, grouping.by)), "parts": parts, "random": grouping.random}


def _grouping(data: dict[str, Any]) -> Grouping:
    def term(texts: Any) -> Term:
        return tuple(map(parse_expression, typed(_TEXTS, texts)))

    parts = tuple(tuple(map(term, part)) for part in data["parts"])
    return Grouping(term(data["by"]), parts, typed("bool", data["random"]))


def _shape(data: Any) -> Shape:
    if not isinstance(data, list):
        return typed("int", data)
    levels = typed("tuple[Level, ...]", data)
    if not levels or len(set(levels)) < len(levels):
        raise ValueError("a factor's levels are not distinct")
    return Levels(levels)


def _transform(data: dict[str, Any]) -> Transform:
    learnt = record(TRANSFORMS[data.pop("kind")], data)
    match learnt:
        case Affine():
            sound = _finite(learnt.center, learnt.scale) and learnt.scale != 0
        case Polynomial():
            numbers = (learnt.first, *learnt.shifts, *learnt.lags, *learnt.scales)
            sound = 1 <= learnt.width <= MAX_DEGREE and _finite(*numbers) and all(learnt.scales)
        case Spline():
            knots = learnt.knots
            sound = 1 <= learnt.degree <= 10 and len(knots) <= MAX_KNOTS + 2 and _finite(*knots) and _rising(knots)
        case Smooth():
            sound = _is_sound(learnt)
        case Bins():
            sound = len(set(learnt.labels)) == len(learnt.labels) == len(learnt.breaks) - 1 and _rising(learnt.breaks)
        case Crossing() | Recoding():
            sound = bool(learnt.labels)
    if not sound:
        raise ValueError("a transform is not one that a formula can make")
    return learnt


def _is_sound(smooth: Smooth) -> bool:
    margins = zip(smooth.knots, smooth.cyclic, smooth.values, smooth.sizes, strict=True)
    return (
        0 < len(smooth.knots) <= MOST_VARIABLES
        and len(smooth.means) in (0, smooth.width)
        and _finite(*smooth.means)
        and all(
            3 <= size == len(knots) - cyclic <= MAX_KNOTS
            and len(values) == size**2
            and _finite(*knots, *values)
            and (np.diff(knots) > 0).all()
            for knots, cyclic, values, size in margins
        )
    )


def _finite(*numbers: float) -> bool:
    return bool(np.isfinite(numbers).all())


def _rising(numbers: tuple[float, ...]) -> bool:
    return numbers[0] < numbers[-1] and bool((np.diff(numbers) >= 0).all())


def _try_on_no_rows(encoding: Encoding) -> None:
    """So that whatever is inconsistent fails now, and not on someone's data."""
    columns: dict[str, Column] = {
        name: Labels(np.empty(0, int), ()) if kind in ("text", "label") else Numbers(np.empty(0))
        for name, kind in encoding.inputs.items()
    }
    chunk = Chunk(columns, 0)
    for variable, shape in encoding.shapes.items():
        value = evaluate(variable, chunk, encoding.transforms)
        if isinstance(shape, Levels) != isinstance(value, Labels):
            raise ValueError(f"{variable} doesn't match its levels")
        if not isinstance(shape, Levels) and value.shape != ((0, shape) if shape else (0,)):
            raise ValueError(f"{variable} doesn't match its columns")
    encoding.rows(chunk).design()
