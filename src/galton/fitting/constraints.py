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
from galton.fitting.directions import Variable, level_order, power_of
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Predictors
from galton.formula.functions import first_argument
from galton.formula.levels import Levels
from galton.formula.splines import Spline
from galton.formula.syntax import Call, Name, Node, column_names, compact, label
from galton.formula.transforms import Polynomial
from galton.objectives.region import Constraint, Region, Rising
from galton.options import Options
from galton.present.text import listed
from galton.solvers.programme import Contradiction, Programme

MOST_CONSTRAINED = 2_000  # coefficients; under a penalty, all of the model's


def region_of(training: Training, options: Options) -> Region:
    family, predictors = training.likelihood.family, training.predictors
    if family.n_predictors > 1 or family.n_submodels or (family.per_class and not family.n_thresholds):
        raise OptionError(
            f"monotone and bounds are for models with one linear predictor, not for a {family.label} one."
        )
    if options.penalised:
        _require_few(training.likelihood.width)
    constraints = [_monotone(training, name, way) for name, way in (options.monotone or {}).items()]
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
    return listed([each.text for each in region.constraints], 12)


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


def _monotone(training: Training, name: str, way: str) -> Constraint:
    """Of the mean, which falls as the predictor rises under a link such as the inverse."""
    encoding, family, text = training.predictors.encoding, training.likelihood.family, f"{name} {way}"
    if not (terms := _terms(training.predictors, name)):
        known = [column for node in encoding.formula.variables for column in column_names(node)]
        raise _unknown("monotone", name, "variable", known)
    slopes = (node for grouping in encoding.formula.groupings for node in grouping.variables)
    crossed = [term.name for term, _ in terms if len(term.variables) > 1]
    if crossed := crossed + [f"the random slope of {label(node)}" for node in slopes if name in column_names(node)]:
        raise OptionError(
            f"monotone can't hold {name}, whose effect depends on another variable through {crossed[0]}. "
            "Leave that term out, or give its coefficients bounds."
        )
    sign = (1 if way == "increasing" else -1) * (
        1 if family.per_class else np.sign(family.link.slope_at(training.likelihood.typical.mean))
    )
    nodes, columns = [term.variables[0] for term, _ in terms], np.array([at for _, span in terms for at in span], int)
    _require_few(len(columns))
    curve = partial(Rising.of, text, name, columns)
    if len(terms) > 1:
        return _polynomial(training, name, nodes, sign, curve)
    [node], [shape] = nodes, terms[0][0].shapes
    if isinstance(shape, Levels):
        return _ordered(text, name, columns, shape, level_order(training, node, shape, name), sign)
    if not shape:
        sign *= Variable(training, node).direction(name)
        return Constraint(text, columns, np.array([[float(sign)]]), np.zeros(1), [f"{label(node)} = 0"])
    transform = encoding.transforms.get(str(node))
    if not (isinstance(node, Call) and isinstance(transform, Spline | Polynomial)):
        raise OptionError(f"monotone is for slopes, ordered levels and curves in one variable, not for {label(node)}.")
    argument = Variable(training, first_argument(node))
    sign, (low, high) = sign * argument.direction(name), argument.extent
    curve = partial(Rising.of, text, label(argument.node), columns, lambda x: sign * transform(x))
    if isinstance(transform, Polynomial):
        return curve(np.array([low, high]), transform.width)
    # Past its knots a natural spline goes straight on, so its ends decide.
    ends = () if transform.natural else (min(low, transform.knots[0]), max(high, transform.knots[-1]))
    return curve(np.union1d(transform.breaks, ends), transform.degree)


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
    labels = [f"{name} {levels.values[a]} = {levels.values[b]}" for a, b in pairwise(order)]
    if apart := [str(levels.values[at]) for at in sorted(set(range(len(levels))) - set(order))]:
        text += f" (apart from {listed(apart)})"
    return Constraint(text, columns, sign * np.diff(effects, axis=0) + 0.0, np.zeros(len(labels)), labels)
