"""The numbers behind two plots: adjusted means by two columns, and a column's effect against a reference value."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.fitting.trained import Trained
from galton.formula.levels import Levels
from galton.present.plots.curves import Series, group_names
from galton.present.plots.sample import Sample, Variable
from galton.results import effects
from galton.results.figures import Columns, Figures, delta_method

EPOCH = datetime.date(1970, 1, 1)


def adjusted_means(
    trained: Trained, along: Variable, by: Variable, at: Mapping[str, Any], level: float
) -> tuple[list[Series], list[tuple[str, Any]]]:
    """A series for each outcome, and the other columns that `at` set."""
    if not isinstance(at, Mapping):
        raise OptionError(f'at is a dict from columns to values, such as {{"age": [40, 60]}}; got {at!r}.')
    given = {name: np.atleast_1d(values).tolist() for name, values in at.items()}
    chosen = {
        along.name: given.pop(along.name, None) or along.stated(along.grid(25)),
        by.name: given.pop(by.name, None) or by.stated(by.grid() if by.levels else by.quartiles()),
    }
    if any(len(values) != 1 for values in given.values()):
        raise OptionError(f"at takes one value for each column besides {along.name} and {by.name}.")
    plan = partial(effects.means, variable=[by.name, along.name], at=chosen | given)
    table = delta_method(trained, plan, level)
    columns = [table[f"by:{each.name}" if f"by:{each.name}" in table else each.name] for each in (by, along)]
    (groups, group), (places, place) = (
        np.unique(np.array([_place(each, value) for value in column]), return_inverse=True)
        for each, column in zip((by, along), columns, strict=True)
    )
    n_outcomes = len(group) // (len(groups) * len(places))
    values = np.full((n_outcomes, len(groups), len(places), 3), np.nan)
    values[np.repeat(np.arange(n_outcomes), len(group) // n_outcomes), group, place] = _with_limits(table)
    names = group_names(by, groups)
    return [Series(along, places, own, names, by.label) for own in values], [(k, v[0]) for k, v in given.items()]


def _place(variable: Variable, value: Any) -> float:
    """On the variable's axis."""
    if variable.levels:
        place = Levels(variable.levels).code(value)
    elif variable.is_date and not isinstance(value, Real):
        return float((np.datetime64(value, "s") - np.datetime64(EPOCH)) / np.timedelta64(1, "D"))
    else:
        return float(value)
    if place < 0:
        raise OptionError(f"{variable.name} has no level {value!r}.")
    return place


def _with_limits(table: Columns) -> np.ndarray:
    return np.column_stack([table[name] for name in ("estimate", "lower", "upper")])


def reference_place(along: Variable, reference: Any) -> float:
    if reference is None:
        return 0.0 if along.levels else along.typical
    try:
        place = _place(along, reference)
    except (TypeError, ValueError):
        place = np.nan
    if not along.values.min() <= place <= along.values.max():
        ends = along.stated(np.array([along.values.min(), along.values.max()]))
        raise OptionError(f"reference must be a value of {along.name}, from {ends[0]} to {ends[1]}; got {reference!r}.")
    return place


def against_reference(
    trained: Trained,
    sample: Sample,
    along: Variable,
    by: Variable | None,
    reference: float,
    level: float,
    ratios: bool,
    part: int,
) -> Series:
    """The change in a part's linear predictor, or its exponential. Terms without this column cancel."""
    model = trained.model
    if model.family.per_class and model.family.n_predictors > 1:
        raise DataError('The ratio plot needs one outcome. Try the "effects" plot.')
    grid, function = np.union1d(along.grid(100), [reference]), model.mean_function

    def curve(held: dict[str, np.ndarray]) -> np.ndarray:
        design, full = sample.rows({along.name: grid} | held).design(), np.zeros((len(grid), n_places))
        full[:, start : start + function.width] = design.transposed_times(changes).T
        gradients, values = full[:, function.places], np.full((len(grid), 3), float(ratios))
        if (moved := gradients.any(axis=1)).any():
            found = np.column_stack([gradients @ model.coef, gradients])[moved]
            labels, shown = [(along.name, along.stated(grid[moved]))], np.exp if ratios else np.asarray
            figures = Figures("ratio" if ratios else "difference", labels, lambda *_: found, shown=shown)
            values[moved] = _with_limits(delta_method(trained, lambda _: figures, level))
        return values

    start, changes = part * function.width, np.eye(len(grid)) - (grid == reference)[:, None]
    n_places = max(function.places.max() + 1, start + function.width)
    if by is None:
        return Series(along, grid, curve({})[None])
    curves = [curve({by.name: np.full(len(grid), code)}) for code in by.grid()]
    return Series(along, grid, np.array(curves), by.names, by.label)
