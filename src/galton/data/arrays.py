"""Arrays as training data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from galton import plan
from galton.data.matrices import (
    as_matrix,
    complete_rows_of,
    design_of,
    device_labels,
    labels_of,
    layout_of,
    matrix_names,
    named_columns,
    real_array,
    row_slices,
    vector,
)
from galton.data.training import Training, checked, choose_family
from galton.data.vectors import CLUSTERS, cluster_ways
from galton.data.weighing import weights_of
from galton.devices import OnDevice, looked_up
from galton.errors import DataError
from galton.formula.encoding import Matrix
from galton.formula.exposure import idle_rows, whole_counts
from galton.formula.learning.discovery import few_values, label_kind
from galton.formula.levels import Levels, in_order
from galton.inference.survey import Sampled, SurveyDesign
from galton.linalg.block import Block, Cut, combined_weights
from galton.linalg.design import Design
from galton.linalg.rank import FLOAT32_PRECISION, FLOAT64_PRECISION
from galton.model.model import Provenance
from galton.model.response import Response, checked_codes, empty_classes, proportions, require_amounts
from galton.objectives.likelihood import Likelihood
from galton.objectives.on_device import DeviceKernel
from galton.options import Options
from galton.present.text import counted
from galton.sources.local import Local
from galton.sources.source import Source
from galton.tables import Labels, Level
from galton.tables.columns import plain_level


def array_training(
    X: Any, y: Any, intercept: bool, names: Sequence[str] | None, options: Options, check: bool = True
) -> Training:
    """Without `check`, X is taken to be complete; if it isn't, fitting will fail."""
    matrix, intercept = as_matrix(X), bool(intercept)
    n_rows, n_columns = matrix.shape
    if not n_rows:
        raise DataError("X has no rows.")
    predictors = Matrix(n_columns, intercept, matrix_names(X, names, n_columns, intercept), options.offset is not None)
    layout = layout_of(matrix, intercept)
    if on_device := isinstance(matrix, OnDevice):
        from galton.data.devices import require_device

        require_device(matrix.device, options)
    small = plan.is_small(n_rows, n_columns) and not (layout.n_sparse or on_device)
    slices = Local([[slice(0, n_rows)]]) if small else Local(row_slices(matrix, layout), options.n_threads)
    complete = None
    if check and not (small and math.isfinite(np.add.reduce(matrix, None, float))):
        complete = np.concatenate(
            slices.gather(lambda rows: complete_rows_of(design_of(matrix, layout, rows), predictors, rows.start))
        )
    vectors = _Vectors(y, options, n_rows, complete, matrix if on_device else None)
    if on_device:
        slices = Local(row_slices(matrix, layout, vectors.family.n_rivals))

    def block(rows: slice) -> Block:
        design = design_of(matrix, layout, rows)
        return vectors.block(design.with_explicit_ones() if small else design, rows)

    source: Source[Block]
    if small:  # a copy, with its column of ones, takes the fewest calls
        source, stored = Local([[whole := block(slice(0, n_rows))]]), whole.design.layout
    else:
        source, stored = slices.map(block), layout
        if layout.n_sparse:
            source = source.cache()
        elif vectors.used is None and _is_view(source, matrix):  # else each pass copies its blocks, to spare memory
            per_part = plan.device_part_blocks(n_columns, vectors.family.n_rivals) if on_device else n_rows
            parts = [
                part[at : at + per_part] for part in map(list, slices.parts) for at in range(0, len(part), per_part)
            ]
            cuts = [Cut(block(slice(part[0].start, part[-1].stop)), part[0].stop - part[0].start) for part in parts]
            source = Local(cuts, slices.threads)
    precision = FLOAT32_PRECISION if matrix.dtype == np.float32 else FLOAT64_PRECISION
    response = vectors.response
    likelihood = checked(Likelihood.of(source, vectors.family, stored, intercept, precision), response)
    likelihood = replace(likelihood, kernel_type=DeviceKernel) if on_device else likelihood
    pairs = slices.map(lambda rows: (named_columns(matrix, predictors, vectors.offset, rows), block(rows)))
    provenance = Provenance(family_inferred=options.family is None, notes=vectors.notes)
    weights = weights_of(options, likelihood, response)
    names = tuple(vectors.groupings)
    return Training(
        predictors, response, likelihood, pairs, vectors.n_dropped, names, provenance, weights, vectors.survey
    )


def _is_view(source: Source[Block], matrix: Any) -> bool:
    if isinstance(matrix, OnDevice):
        return bool(matrix.dtype == np.float64)  # type: ignore[attr-defined]
    return type(matrix) is np.ndarray and np.may_share_memory(next(iter(source)).design.dense, matrix)


class _Vectors:
    """All but X, checked and coded. A mask of None means every row. If X is on a `device`, so are these."""

    def __init__(self, y: Any, options: Options, n_rows: int, complete: np.ndarray | None, device: Any = None) -> None:
        values, kind, trials = _response(y, n_rows, options)
        given, frequency, self.offset = (
            None if value is None else vector(value, name, n_rows)
            for name, value in (
                ("weights", options.row_weights),
                ("frequency", options.frequency),
                ("offset", options.offset),
            )
        )
        if given is not None:
            require_amounts(given, "weights", "A weight", None, row_number)
        self.groupings = _groupings(options, n_rows)
        if device is not None:
            moved = (_beside(device, part) for part in (values, trials, given, frequency, self.offset))
            values, trials, given, frequency, self.offset = moved
            self.groupings = {name: _beside(device, way) for name, way in self.groupings.items()}
        self.clusters = np.column_stack([way.codes for way in self.groupings.values()]) if self.groupings else None
        if self.clusters is not None:
            complete = _both(complete, self.clusters.min(axis=1) >= 0)
        idle = _unexposed(values, given, self.offset)
        if idle is not None and not isinstance(values, Labels):  # made complete, to be counted apart
            values = np.where(idle, 0.0, values)
            self.offset = None if self.offset is None else np.where(self.offset == -np.inf, 0.0, self.offset)
        named = ("y", values), ("y", trials), ("weights", given), ("frequency", frequency), ("offset", self.offset)
        for name, column in named:
            complete = complete if column is None else _both(complete, _present(column, name))
        if complete is not None and not complete.any():
            raise DataError("No row is complete: each has a NaN in X, y, the weights or the offset.")
        self.n_dropped = 0 if complete is None else n_rows - int(complete.sum())
        if frequency is not None:
            frequency = whole_counts(np.nan_to_num(frequency, nan=1.0), "frequency", row_number)
            self.n_dropped = 0 if complete is None else int(frequency @ ~complete)
            if not np.any(complete := _both(complete, frequency > 0)):
                raise DataError("Every complete row has a frequency of zero, so there is nothing to fit.")
        n_idle = 0
        if idle is not None:
            idle = idle if complete is None else idle & complete
            n_idle = int(idle.sum() if frequency is None else frequency[idle].sum())
            if not np.any(complete := _both(complete, ~idle)):
                raise DataError("No complete row has any exposure, so there is nothing to fit.")
        seen = _distinct(values if complete is None or complete.all() else values[complete])
        self.response, self.family = choose_family("y", kind, seen, options)
        declared = values.levels if isinstance(values, Labels) and values.declared else ()
        self.notes = empty_classes(self.response, self.family, declared) + (
            f"Left out {counted(n_idle, 'row')} with no exposure and a response of 0.",
        ) * bool(n_idle)
        self.survey = _survey(options, given, list(self.groupings.values()), n_rows)
        if self.survey is not None and given is not None:
            given = given / self.survey.mean_weight
        self.weights, self.repeats = combined_weights(given, trials, frequency)
        self.frequency, self.y = (
            frequency,
            self.response.coded(values) if device is None else _coded(self.response, values),
        )
        used = _both(complete, None if self.weights is None else self.weights != 0)
        self.used = None if used is None or used.all() else used
        if not self.response.classes and self.family.outside_range(np.array(seen)).any():
            checked_codes(self.response, self.family, values, self.used, row_number)

    def block(self, design: Design, rows: slice) -> Block:
        extras = [
            None if part is None else part[rows]
            for part in (self.weights, self.offset, self.clusters, self.repeats, self.frequency)
        ]
        block = Block(design, self.y[rows], *extras)
        return block if self.used is None else block.keep(self.used[rows])


def _beside(X: Any, values: Any) -> Any:
    if isinstance(values, Labels):
        return replace(values, codes=np.asarray(values.codes, np.int64, like=X))
    return None if values is None else np.asarray(values, like=X)


def _coded(response: Response, values: Any) -> np.ndarray:
    """On a device. Each distinct label is coded on the host."""
    if not response.recoded:
        return response.coded(values)
    labels = values if isinstance(values, Labels) else device_labels(values)
    return looked_up(response.coded(replace(labels, codes=np.arange(-1, len(labels.levels)))), labels.codes + 1)


def _both(left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray | None:
    return right if left is None else left if right is None else left & right


def _unexposed(y: np.ndarray | Labels, weights: np.ndarray | None, offset: np.ndarray | None) -> np.ndarray | None:
    """As a formula finds them, or None if there are none."""
    if isinstance(y, Labels) or (weights is None and offset is None):
        return None
    never, weightless = offset is not None and offset == -np.inf, weights is not None and weights == 0
    if not (np.any(never) or np.any(weightless)):
        return None
    for row in np.flatnonzero(never & (np.abs(y) > 0))[:1]:
        raise DataError(f"offset is -inf in {row_number(int(row))}: the row has no exposure, yet its y is not 0.")
    idle = idle_rows(y, never, weightless)
    return idle if idle.any() else None


def _present(values: np.ndarray | Labels, name: str) -> np.ndarray | None:
    if isinstance(values, Labels):
        return ~values.missing
    if math.isfinite(np.add.reduce(values)):
        return None
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise DataError(f"{name} is {values[row]:g} in row {row + 1}, but must be finite.")
    return ~np.isnan(values)


def row_number(row: int) -> str:
    return f"row {row + 1}"


def counted_response(y: Any) -> tuple[np.ndarray, np.ndarray]:
    return proportions([("y", column) for column in real_array(y, "y").astype(float).T], None, row_number)


def _response(y: Any, n_rows: int, options: Options) -> tuple[np.ndarray | Labels, str, np.ndarray | None]:
    """Its values, their kind as in `Survey`, and the number of trials if it is successes and failures."""
    if not isinstance(y, Labels) and np.shape(y) == (n_rows, 2):
        shares, trials = counted_response(y)
        return shares, "counts", trials
    if isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in "biuf" and not options.names_classes:
        return vector(y, "y", n_rows), "boolean" if y.dtype.kind == "b" else "numbers", None
    column = labels_of(y, "y", n_rows, "label" if options.names_classes else "auto")
    if isinstance(column, Labels):
        return column, label_kind(column), None
    return np.array(column.values, float), "boolean" if column.kind == "boolean" else "numbers", None


def _distinct(values: np.ndarray | Labels) -> tuple[Level, ...]:
    if not isinstance(values, Labels):
        return tuple(few_values(values))
    used = [plain_level(values.levels[code]) for code in np.flatnonzero(np.bincount(values.codes))]
    return tuple(used if values.declared else in_order(used))


def _groupings(options: Options, n_rows: int) -> dict[str, Labels]:
    if options.cluster is None and options.survey_strata is None:
        return {}
    options.require_ways(len(ways := cluster_ways(options.cluster)))
    named = [*zip(CLUSTERS, ways, strict=False), ("survey_strata", options.survey_strata)]
    columns = {name: labels_of(way, name, n_rows, "label") for name, way in named if way is not None}
    return {name: column for name, column in columns.items() if isinstance(column, Labels)}


def _survey(options: Options, weights: np.ndarray | None, groupings: list[Labels], n_rows: int) -> SurveyDesign | None:
    if not options.is_survey:
        return None
    stratified = options.survey_strata is not None
    sampled = Sampled.of(
        np.ones(n_rows, like=groupings[0].codes) if weights is None else weights, groupings, stratified
    )
    return sampled.design(Levels(tuple(groupings[-1].levels)) if stratified else None)
