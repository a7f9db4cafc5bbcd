"""The training rows as plots need them: all of a small table, and an even sample of a large one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton.formula.encoding import Encoding, Rows, complete_rows
from galton.formula.exposure import exposure
from galton.formula.levels import Levels, as_labels, in_order, missing_as_level
from galton.formula.syntax import Name, column_names
from galton.formula.vocabulary import unwrapped
from galton.linalg.block import Block
from galton.model.model import Model
from galton.model.prediction import intervals, means, predict_design
from galton.present.entries import Part, Wording, level_order
from galton.sources.source import Source
from galton.tables import Chunk, Labels, Level, Numbers
from galton.tables.combining import concatenate

MOST_ROWS, MOST_CELLS = 200_000, 4_000_000
MOST_NUMERIC_LEVELS = 30


def spread_rows(n_rows: int, share: float) -> np.ndarray:
    """About this share of a block's rows, the same on every run, and blind to any period in them."""
    if share >= 1:
        return np.arange(n_rows)
    return np.flatnonzero(np.random.default_rng(n_rows).random(n_rows) < share)


@dataclass(frozen=True, eq=False)
class Variable:
    """One input column. With `levels`, its values are their positions."""

    name: str
    values: np.ndarray
    levels: tuple[Level, ...] = ()
    holds_labels: bool = False  # whether the model reads the levels as labels, or as numbers
    is_date: bool = False
    label: str = ""  # for axes and titles
    names: tuple[str, ...] = ()  # of the levels, likewise

    @cached_property
    def typical(self) -> float:
        """The commonest level, or the median; either way a value that occurs."""
        if self.levels:
            return float(np.bincount(self.values.astype(int)).argmax())
        return float(np.quantile(self.values, 0.5, method="lower"))

    def grid(self, size: int = 200, margin: float = 0.0) -> np.ndarray:
        if self.levels:
            return np.arange(len(self.levels), dtype=float)
        extra = margin * np.ptp(self.values)
        return np.linspace(self.values.min() - extra, self.values.max() + extra, size)

    def quartiles(self) -> np.ndarray:
        return np.unique(np.quantile(self.values, [0.25, 0.5, 0.75], method="nearest"))

    def stated(self, values: np.ndarray) -> list:
        """As a user would give them."""
        if self.levels:
            return [self.levels[int(value)] for value in values]
        return np.unique(values.astype(int)).astype("datetime64[D]").tolist() if self.is_date else values.tolist()

    def column(self, values: np.ndarray) -> Numbers | Labels:
        if self.holds_labels:
            return Labels(values.astype(np.int32), self.levels)
        return Numbers(np.array(self.levels, float)[values.astype(int)] if self.levels else values)


def _variable(encoding: Encoding, name: str, column: Numbers | Labels) -> Variable:
    factors = {node: shape for node, shape in encoding.shapes.items() if isinstance(shape, Levels)}
    if isinstance(column, Numbers):
        values = column.values.astype(float)
        discrete = encoding.inputs[name] == "boolean" or any(name in column_names(node) for node in factors)
        discrete = discrete or (encoding.inputs[name] != "date" and bool(((values == 0) | (values == 1)).all()))
        if not discrete or len(np.unique(values)) > MOST_NUMERIC_LEVELS:
            return Variable(name, values, is_date=encoding.inputs[name] == "date")
    labels = as_labels(column if isinstance(column, Labels) else values)
    present = [labels.levels[code] for code in np.unique(labels.codes)]
    own = next((node for node in factors if unwrapped(node) == Name(name)), None)
    ordered = in_order(present) if own is None else sorted(present, key=factors[own].code)
    levels = tuple(ordered[at] for at in level_order(own or Name(name), ordered))
    codes = Levels(levels).codes(labels).astype(float)
    shown = tuple(map(bool, levels)) if encoding.inputs[name] == "boolean" else levels
    return Variable(name, codes, shown, isinstance(column, Labels))


def _worded(model: Model, variable: Variable, wording: Wording) -> Variable:
    names = tuple(wording.level(Part(Name(variable.name), variable.name, str(level))) for level in variable.levels)
    return replace(variable, label=wording.column(model, variable.name), names=names)


@dataclass(frozen=True, eq=False)
class Sample:
    model: Model
    variables: dict[str, Variable]
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None

    @staticmethod
    def of(model: Model, pairs: Source[tuple[Chunk, Block]], wording: Wording) -> Sample:
        encoding, about = model.predictors.encoding, model.provenance
        if response := wording.find(model.response.name):
            model = replace(model, provenance=replace(about, labels=(*about.labels, (model.response.name, response))))
        share = min(MOST_ROWS, MOST_CELLS // max(len(encoding.inputs), 1)) / model.statistics.n_rows
        chunks, *vectors = zip(*pairs.gather(partial(_pick, tuple(encoding.inputs), share)), strict=True)
        y, weights, offset = (None if parts[0] is None else np.concatenate(parts) for parts in vectors)
        assert y is not None
        columns = concatenate(list(chunks), "").columns
        variables = {
            name: _worded(model, _variable(encoding, name, column), wording) for name, column in columns.items()
        }
        return Sample(model, variables, y, np.ones(len(y)) if weights is None else weights, offset)

    @cached_property
    def predictors(self) -> list[Variable]:
        """The columns that the terms read, but for constant ones."""
        formula = self.model.predictors.encoding.formula
        names = dict.fromkeys(name for variable in formula.variables for name in column_names(variable))
        return [self.variables[name] for name in names if np.ptp(self.variables[name].values) > 0]

    @cached_property
    def held_offset(self) -> float:
        """Zero where the response can be put on that footing, as a rate is."""
        plain = self.offset is None or self.model.family.link.name == "identity" or self.model.family.gives_rates
        return 0.0 if plain or self.offset is None else float(np.median(self.offset))

    def response(self) -> tuple[np.ndarray, str]:
        """What the curves are to be compared with, and its name."""
        name, net = self.model.response_label, ", net of groups" * self.model.predictors.encoding.formula.absorbs
        if self.offset is not None and self.model.family.gives_rates:
            exposed = " per unit of exposure" * bool(self.model.predictors.encoding.formula.offsets)
            return self.y / np.exp(self.offset), f"{name}{exposed}{net}"
        if self.offset is not None and self.model.family.link.name == "identity":
            less = " less the offset" * bool(self.model.predictors.encoding.formula.offsets)
            return self.y - self.offset, f"{name}{less}{net}"
        return self.y, name

    @cached_property
    def exposure(self) -> np.ndarray:
        """The weights under which `response` averages to the pooled rate."""
        return exposure(self.weights, self.offset, self.model.family.gives_rates)

    def under(self, model: Model) -> Sample:
        """The same rows, for another fit of the same formula."""
        return replace(self, model=model)

    def rows(self, given: dict[str, np.ndarray]) -> Rows:
        """At these values, other columns being typical."""
        n_rows = len(next(iter(given.values())))
        columns = {
            name: variable.column(given[name] if name in given else np.full(n_rows, variable.typical))
            for name, variable in self.variables.items()
        }
        rows = self.model.predictors.encoding.rows(Chunk(columns, n_rows))
        rows.exclude_unseen(refuse=False)
        return rows

    def predict(self, given: dict[str, np.ndarray], level: float | None = None) -> np.ndarray:
        """The mean of those rows; with a `level`, its limits too along the last axis."""
        model, rows = self.model, self.rows(given)
        design = rows.design()
        outcome = means(model, "response") if level is None else intervals(model, level, "confidence")
        offset = np.full(len(design), self.held_offset) if self.held_offset else None
        values = predict_design(model, outcome, design, offset)[0]
        whole = np.full((len(rows.complete), *values.shape[1:]), np.nan)
        whole[rows.complete] = values
        return whole


def _pick(names: tuple[str, ...], share: float, pair: tuple[Chunk, Block]) -> tuple:
    chunk, block = pair
    picked = spread_rows(len(block), share)
    places = picked if block.kept is None else np.flatnonzero(block.kept)[picked]
    # A missing number, which a band may stand for, has no place on an axis.
    placed = complete_rows(chunk, (name for name in names if isinstance(chunk.columns[name], Numbers)))[places]
    picked, columns = picked[placed], {name: _with_missing(chunk.columns[name][places[placed]]) for name in names}
    vectors = (None if vector is None else vector[picked] for vector in (block.y, block.weights, block.offset))
    return Chunk(columns, len(picked)), *vectors


def _with_missing(column: Numbers | Labels) -> Numbers | Labels:
    return missing_as_level(column, column.missing) if column.missing.any() else column  # type: ignore[arg-type]
