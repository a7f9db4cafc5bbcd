"""Adjusted means, with their gradients: over the fit's own rows, or over a grid of every level."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from galton.errors import DataError
from galton.families.choice import make_family
from galton.formula.encoding import GROUP_EFFECTS, Encoding, Rows
from galton.formula.syntax import column_names
from galton.inference.axes import Axes
from galton.inference.mean_function import MeanFunction, Predictions
from galton.inference.populations import Axis, Pairs, Population, Scenarios, each_setting, n_settings, set_rows
from galton.inference.random_sums import in_groups_of, random_sums
from galton.linalg.block import Block
from galton.sources.source import add
from galton.tables.columns import Chunk, Column, Numbers

MOST_GRID_ROWS = 20_000_000


def _sums(function: MeanFunction, populations: Iterable[Population]) -> tuple[np.ndarray, np.ndarray]:
    found = [(each.weights.sum(), each.predicted(function).sums(each.weights)) for each in populations]
    return np.array([weight for weight, _ in found]), np.array([sums for _, sums in found])


def over_rows(scenarios: Scenarios, function: MeanFunction, pairs: Pairs) -> np.ndarray:
    """Scenarios x outcomes x (the mean, then its gradient)."""
    encoding, changed = scenarios.encoding, set(column_names(scenarios.at[-1].variable) if scenarios.at else ())
    if not changed or any(changed.intersection(column_names(offset)) for offset in encoding.formula.offsets):
        weights, sums = pairs.reduce(lambda pair: _sums(function, scenarios.populations(*pair)))
        return sums / weights[:, None, None]
    others, axis = replace(scenarios, at=scenarios.at[:-1]), scenarios.at[-1]
    part = encoding.part(variable for variable in encoding.shapes if changed.intersection(column_names(variable)))

    def along(each: Population) -> tuple[float, np.ndarray]:
        return each.weights.sum(), sums_along(axis, each, each.predicted(function), part)

    totals = pairs.reduce(lambda pair: tuple(map(along, others.populations(*pair))))
    return np.concatenate([sums / weight for weight, sums in totals])


def sums_along(axis: Axis, population: Population, at: Predictions, part: tuple[Encoding, np.ndarray]) -> np.ndarray:
    """`Predictions.sums` at each of the axis's values, forming only the `part` of the design that changes."""
    rows, columns, weights, function = population.rows_of(part[0]), part[1], population.weights, at.function
    runs, sums = function.runs[columns], []
    rest = at.eta - rows.design().times(runs) - random_sums(rows)
    for code in range(len(axis.values)):
        design = (changed := set_rows(rows, {axis: code})).design()
        moved = Predictions(function, design, rest + design.times(runs) + random_sums(changed))
        by_column, constants = in_groups_of(changed, at).pulled(moved.jacobian, weights)
        by_column[columns] = moved.pulled(moved.jacobian, weights)[0]
        sums.append(np.column_stack([weights @ moved.mean, function.joined(by_column, constants)]))
    return np.array(sums)


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of the other factors' levels once, with numbers at their means, as in R's emmeans.

    As there, a number with two values counts as a factor, and the offset is at its own mean.
    """

    scenarios: Scenarios
    crossed: tuple[Axis, ...]
    held: tuple[str, ...]
    sampled: bool  # whether the rows' weights say how many they stand for

    @staticmethod
    def around(scenarios: Scenarios, axes: Axes, sampled: bool) -> Grid:
        scenarios = Scenarios(axes.encoding, (), (*scenarios.by, *scenarios.at))
        settled = {name for axis in scenarios.at for name in column_names(axis.variable)}
        others = [name for name in axes.encoding.inputs if name not in settled]
        read = {name for variable in axes.encoding.shapes for name in column_names(variable)}
        found = {name: axes.factor(name) or (axes.observed(name, 2) if name in read else None) for name in others}
        crossed = tuple(axis for axis in found.values() if axis)
        if (size := n_settings([*crossed, *scenarios.at])) > MOST_GRID_ROWS:
            raise DataError(
                f"The grid would have {size:,} rows, over the limit of {MOST_GRID_ROWS:,}. "
                'Fix some factors with at, or use over="rows".'
            )
        return Grid(scenarios, crossed, tuple(name for name, axis in found.items() if not axis), sampled)

    def means(self, function: MeanFunction, pairs: Pairs) -> np.ndarray:
        """As `over_rows`."""
        totals = pairs.reduce(partial(_column_totals, self.held, self.sampled, self.scenarios.encoding.formula.absorbs))
        if (by_level := function.by_level) is not None:
            shares = pairs.reduce(lambda pair: by_level(pair[0], pair[1].kept)(_counts(self.sampled, pair[1])[:, None]))
            function = replace(
                function, by_level=lambda *_: lambda slopes: np.outer(slopes.sum(axis=0), shares / totals[0])
            )
        size, encoding = n_settings(self.crossed), self.scenarios.encoding
        step = encoding.layout.block_rows
        pieces = (np.arange(start, min(start + step, size)) for start in range(0, size, step))
        weights, sums = reduce(add, (_sums(function, self._populations(totals[1:] / totals[0], at)) for at in pieces))
        return sums / weights[:, None, None]

    def _populations(self, means: np.ndarray, cells: np.ndarray) -> Iterable[Population]:
        """`means` are the offset's, then the held columns'."""
        ones, encoding = np.ones(len(cells)), self.scenarios.encoding
        columns: dict[str, Column] = {
            name: Numbers(mean * ones) for name, mean in zip(self.held, means[1:], strict=True)
        }
        codes = np.unravel_index(cells, [len(axis.values) for axis in self.crossed]) if self.crossed else ()
        blank = Rows(encoding, Chunk(columns, len(cells)), {}, means[0] * ones, ones > 0)
        crossed = dict(zip(self.crossed, codes, strict=True))
        for setting in each_setting(self.scenarios.at):
            yield Population(ones, partial(set_rows, blank, crossed | setting))


def _counts(sampled: bool, block: Block) -> np.ndarray:
    weights = block.weights if sampled else block.frequency
    return np.ones(len(block)) if weights is None else weights


def _column_totals(names: Sequence[str], sampled: bool, absorbs: bool, pair: tuple[Chunk, Block]) -> np.ndarray:
    """The total weight, then the total of the offset and of each column."""
    chunk, block = pair
    weights = _counts(sampled, block)
    columns = (chunk.columns[name] if block.kept is None else chunk.columns[name][block.kept] for name in names)
    totals = (weights @ column.values for column in columns if isinstance(column, Numbers))
    offset = 0.0 if block.offset is None else weights @ block.offset
    if isinstance(effects := chunk.columns.get(GROUP_EFFECTS), Numbers) and not absorbs:  # random ones are set to zero
        offset -= weights @ (effects.values if block.kept is None else effects.values[block.kept])
    return np.array([weights.sum(), offset, *totals])


def on_link_scale(function: MeanFunction) -> MeanFunction | None:
    """The function whose mean is the linear predictor, for a model that is one predictor under a link."""
    if function.runs.shape[1] > 1 or function.family.per_class:
        return None
    return replace(function, family=make_family("gaussian", None, 2))
