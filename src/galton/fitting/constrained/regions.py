"""What `monotone` and `bounds` ask of a model's coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import pairwise

import numpy as np

from galton.data.training import Training
from galton.errors import OptionError
from galton.fitting.constrained.directions import Variable, level_order, power_of
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Predictors
from galton.formula.functions import first_argument
from galton.formula.levels import Levels
from galton.formula.smooths.basis import Smooth
from galton.formula.splines import Spline
from galton.formula.syntax import Call, Name, Node, column_names, compact, label
from galton.formula.transforms import Polynomial
from galton.objectives.region import Constraint, Region, Rising
from galton.options import Options
from galton.present.text import listed
from galton.solvers.constrained.programme import Contradiction, Programme

MOST_CONSTRAINED = 2_000  # coefficients; under a penalty, all of the model's


def region_of(training: Training, options: Options) -> Region:
    family, predictors = training.likelihood.family, training.predictors
    if family.nominal or family.n_submodels:
        raise OptionError(
            f"monotone and bounds are for models with one linear predictor, not for a {family.label} one."
        )
    if options.penalised:
        _require_few(training.likelihood.width)
    constraints = [each for pair in (options.monotone or {}).items() for each in _monotone(training, *pair)]
    for name, (low, high) in (options.bounds or {}).items():
        if not (columns := _coefficients(predictors, name)) or (family.n_thresholds and 0 in columns):
            raise _unknown(
                "bounds",
                name,
                "coefficient or term",
                [*predictors.names[bool(family.n_thresholds) :], *predictors.spans],
            )
        _require_few(len(columns))
        constraints += [_bounded(predictors.names[at], at, low, high) for at in columns]
    region = Region(tuple(constraints))
    _require_few(len(region.columns))
    if region.limits.any():
        _require_possible(region, predictors)
    return region


def only_present(options: Options, predictors: Predictors) -> Options:
    """For a model with just some of the terms."""
    monotone = {name: way for name, way in (options.monotone or {}).items() if _terms(predictors, name)}
    bounds = {name: ends for name, ends in (options.bounds or {}).items() if _coefficients(predictors, name)}
    return replace(options, monotone=monotone, bounds=bounds)


def described(region: Region) -> str:
    return listed(list(dict.fromkeys(each.text for each in region.constraints)), 12)


def _require_few(count: int) -> None:
    if count > MOST_CONSTRAINED:
        raise OptionError(
            f"monotone and bounds can involve {MOST_CONSTRAINED:,} coefficients, which under a penalty is all that the "
            f"model has; here there are {count:,}. Merge levels, or use fewer terms."
        )


def _require_possible(region: Region, predictors: Predictors) -> None:
    zeros = np.zeros(len(region.columns))
    try:
        Programme(region, zeros).solve(zeros, np.eye(len(zeros)), zeros, np.empty(0))
    except Contradiction as contradiction:
        texts = [each.text for each in region.constraints if np.isin(each.columns, contradiction.columns).any()]
        raise OptionError(f"These constraints contradict each other: {listed(texts)}.") from None


def _unknown(option: str, name: str, kind: str, known: Sequence[str]) -> OptionError:
    close = get_close_matches(name, list(known)[-5000:], 1)
    hint = f"Did you mean {close[0]}?" if close else f"It has {listed(list(dict.fromkeys(known))) or 'none'}."
    return OptionError(f"{option} names {name!r}, which is not a {kind} of the model. {hint}")


def _coefficients(predictors: Predictors, name: str) -> Sequence[int]:
    if name in predictors.spans:
        return predictors.spans[name]
    known = {column: range(at, at + 1) for at, column in enumerate(predictors.names)} | {**predictors.spans}
    return known.get(name) or next((span for text, span in known.items() if compact(text) == compact(name)), ())


def _bounded(name: str, column: int, low: float | None, high: float | None) -> Constraint:
    ends = [(sign, end) for sign, end in ((1.0, low), (-1.0, high)) if end is not None and math.isfinite(end)]
    text = f"{low:g} ≤ {name} ≤ {high:g}" if ends[1:] else f"{name} {'≥' if ends[0][0] > 0 else '≤'} {ends[0][1]:g}"
    signs, values = np.array(ends).T
    return Constraint(text, np.array([column]), signs[:, None], signs * values, [f"{name} = {end:g}" for end in values])


def _terms(predictors: Predictors, name: str) -> list[tuple[CodedTerm, range]]:
    """Those that read this column, or else the one that is written so."""
    pairs = list(zip(predictors.encoding.terms, predictors.spans.values(), strict=True))
    reading = [(term, span) for term, span in pairs if any(name in column_names(node) for node in term.variables)]
    return reading or [
        (term, span) for term, span in pairs if compact(name) in map(compact, (term.name, *map(label, term.variables)))
    ]


def _monotone(training: Training, name: str, way: str) -> list[Constraint]:
    """Of the mean, which falls as the predictor rises under a link such as the inverse."""
    likelihood, text, terms = training.likelihood, f"{name} {way}", _uncrossed(training.predictors, name)
    rises = likelihood.family.per_class or likelihood.family.link.slope_at(likelihood.typical.mean) > 0
    sign = 1.0 if (way == "increasing") == rises else -1.0
    columns = np.array([at for _, span in terms for at in span], int)
    _require_few(len(columns))
    if len(terms) > 1:
        nodes = [term.variables[0] for term, _ in terms]
        return [_polynomial(training, name, nodes, sign, partial(Rising.of, text, name, columns))]
    [(term, _)] = terms
    node, shape = term.variables[0], term.shapes[0]
    if isinstance(shape, Levels):
        return [_ordered(text, name, columns, shape, level_order(training, node, shape, name), sign)]
    if not shape:
        sign *= Variable(training, node).direction(name)
        return [Constraint(text, columns, np.array([[sign]]), np.zeros(1), [f"{label(node)} = 0"])]
    if not isinstance(node, Call) or not (found := _curve(training, node)):
        raise OptionError(f"monotone is for slopes, ordered levels and open curves in one variable, not {label(node)}.")
    argument, (basis, breaks, degree) = Variable(training, first_argument(node)), found
    sign *= argument.direction(name)
    owners = [f" for {term.cell_name(at)}" for at in range(term.n_cells)] if term.factors else [""]
    return [
        Rising.of(text, label(argument.node) + owner, own, lambda x: sign * basis(x), breaks, degree)
        for owner, own in zip(owners, columns.reshape(len(owners), -1), strict=True)
    ]


def _uncrossed(predictors: Predictors, name: str) -> list[tuple[CodedTerm, range]]:
    """Its terms. A smooth may have a curve for each level of a factor."""
    formula = predictors.encoding.formula
    if not (terms := _terms(predictors, name)):
        raise _unknown(
            "monotone", name, "variable", [each for node in formula.variables for each in column_names(node)]
        )
    crossed = [
        term.name
        for term, _ in terms
        if len(term.variables) > 1
        and not (term.smooth and term.factors and name not in column_names(term.variables[1]))
    ]
    slopes = (node for grouping in formula.groupings for node in grouping.variables)
    if crossed := crossed + [f"the random slope of {label(node)}" for node in slopes if name in column_names(node)]:
        raise OptionError(
            f"monotone can't hold {name}, whose effect depends on another variable through {crossed[0]}. "
            "Leave that term out, or give its coefficients bounds."
        )
    return terms


def _curve(training: Training, call: Call) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, int] | None:
    """Its basis, where its pieces meet, and their degree. One that goes straight on past its knots needs no more."""
    match transform := training.predictors.encoding.transforms.get(str(call)):
        case Smooth(knots=(knots,), cyclic=(False,)):
            return transform, np.array(knots), 3
        case Spline(natural=True):
            return transform, transform.breaks, 3
        case Spline():
            low, high = Variable(training, first_argument(call)).extent
            ends = min(low, transform.knots[0]), max(high, transform.knots[-1])
            return transform, np.union1d(transform.breaks, ends), transform.degree
        case Polynomial():
            return transform, np.array(Variable(training, first_argument(call)).extent), transform.width
    return None


def _polynomial(training: Training, name: str, nodes: list[Node], sign: float, curve: Callable[..., Rising]) -> Rising:
    """As in x + I(x^2)."""
    powers = np.array([power_of(node, name) for node in nodes])
    if not powers.all():
        raise OptionError(
            f"monotone needs {name} in one term, or in its powers, but it is in {listed(list(map(label, nodes)))}. "
            f"Write one curve, such as ns({Name(name)}, 4)."
        )
    return curve(
        lambda x: sign * x[:, None] ** powers, np.array(Variable(training, Name(name)).extent), int(powers.max())
    )


def _ordered(text: str, name: str, columns: np.ndarray, levels: Levels, order: list[int], sign: float) -> Constraint:
    """A reference level has no column, and an effect of zero."""
    effects = np.eye(len(levels))[order, len(levels) - len(columns) :]
    labels = [f"{name}[{levels.values[a]}] = {name}[{levels.values[b]}]" for a, b in pairwise(order)]
    if apart := [str(levels.values[at]) for at in sorted(set(range(len(levels))) - set(order))]:
        text += f" (apart from {listed(apart)})"
    return Constraint(text, columns, sign * np.diff(effects, axis=0) + 0.0, np.zeros(len(labels)), labels)
