"""Dask arrays as a source of blocks. X, y and the rest are cut at the same rows, and stay on the workers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from galton.data.blocks import BlockMaker
from galton.data.matrices import as_matrix, complete_rows_of, design_of, matrix_names, named_columns, real_array
from galton.data.training import Training, checked, choose_family, formula_for
from galton.data.vectors import CLUSTERS, as_columns, column_names, named_vectors, sized
from galton.data.weighing import survey_design, weights_of
from galton.errors import DataError, OptionError
from galton.formula.encoding import Matrix
from galton.formula.learning.discovery import discover, training_roles
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.linalg.rank import FLOAT32_PRECISION, FLOAT64_PRECISION
from galton.model.model import Provenance
from galton.objectives.likelihood import Likelihood
from galton.options import Options
from galton.sources.cluster import Cluster, is_dask
from galton.tables import Chunk, Numbers, Role, open_table

Part = tuple[int, Any, dict[str, Any]]  # its first row, its rows of X, and the same rows of each vector


def as_dask_matrix(X: Any) -> Any:
    """Two-dimensional, of known shape, and cut only between rows."""
    array = sized(X)
    if array.ndim not in (1, 2):
        raise DataError(f"X must be rows x columns of real numbers; it has shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def aligned(matrix: Any, vectors: Mapping[str, Any], client: Any) -> Cluster[Part]:
    return _parts(matrix.to_delayed().ravel(), matrix.chunks[0], vectors, client)


def aligned_frame(frame: Any, vectors: Mapping[str, Any], client: Any) -> Cluster[Part]:
    return _parts(frame.to_delayed(), tuple(frame.map_partitions(len).compute().tolist()), vectors, client)


def _parts(pieces_of_x: Any, sizes: tuple[int, ...], vectors: Mapping[str, Any], client: Any) -> Cluster[Part]:
    from dask import delayed

    cut = {name: _cut(values, name, sizes) for name, values in vectors.items()}
    parts = [
        delayed([(start, rows, {name: pieces[at] for name, pieces in cut.items()})])
        for at, (start, rows) in enumerate(zip(accumulate(sizes, initial=0), pieces_of_x, strict=False))
    ]
    return Cluster(parts, client)


def _cut(values: Any, name: str, sizes: tuple[int, ...]) -> list[Any]:
    from dask import delayed

    if isinstance(values, str):
        raise OptionError(f"With arrays, {name} is an array with a value for each row.")
    array: Any = values if hasattr(values, "shape") else np.asarray(values, object)
    array = sized(array) if is_dask(array) else array
    if array.shape not in ((sum(sizes),), (sum(sizes), 1)):
        raise DataError(
            f"{name} must have one value for each of the {sum(sizes):,} rows of X; it has shape {array.shape}."
        )
    if not is_dask(values):
        rows = getattr(array, "iloc", array)
        return [delayed(rows[start:end], traverse=False) for start, end in pairwise(accumulate(sizes, initial=0))]
    pieces = list(array.rechunk({0: sizes}).to_delayed().ravel())
    if str(getattr(values, "dtype", "")) == "category":  # an array would forget the order of the levels
        import pandas as pd

        restore = partial(pd.Categorical, dtype=values.cat.as_known().dtype)
        return [delayed(restore)(piece) for piece in pieces]
    return pieces


def local_matrix(rows: Any) -> Any:
    """An array that came over the network may be misaligned, which keeps it from BLAS."""
    return as_matrix(rows.tocsr() if hasattr(rows, "tocsr") else np.require(rows, requirements="A"))


def dask_training(
    X: Any, y: Any, intercept: bool, names: Sequence[str] | None, options: Options, client: Any
) -> Training:
    """Everything but X is a small table with a formula of its own, so that it is checked and coded as any table is."""
    matrix, vectors = as_dask_matrix(X), named_vectors(y, options)
    n_columns, clusters = matrix.shape[1], tuple(name for name in (*CLUSTERS, "survey_strata") if name in vectors)
    predictors = Matrix(n_columns, intercept, matrix_names(X, names, n_columns, intercept), "offset" in vectors)
    layout = Layout(intercept, 0, n_columns) if hasattr(matrix._meta, "tocsr") else Layout(intercept, n_columns)
    text, named = as_columns(options, column_names(vectors))
    formula = formula_for(text, list(vectors), named)
    pieces = aligned(matrix, vectors, client).transform(partial(_pieces, training_roles(formula), layout, predictors))
    pieces = pieces.cache()
    chunks = pieces.map(lambda piece: piece[0])
    encoding, survey = discover(formula, chunks, options.names_classes)
    described, family = choose_family("y", survey.response_kind, survey.response, options)
    design = survey_design(options, formula, chunks, survey.clusters)
    maker = BlockMaker(encoding, described, family, survey.clusters, unit=design.mean_weight if design else 1.0)
    precision = FLOAT32_PRECISION if matrix.dtype == np.float32 else FLOAT64_PRECISION
    likelihood = Likelihood.of(pieces.map(partial(_block, maker)).cache(), family, layout, intercept, precision)
    pairs = pieces.map(lambda piece: (_named_columns(predictors, *piece), _block(maker, piece)))
    provenance = Provenance(family_inferred=options.family is None)
    kinds = weights_of(options, checked(likelihood, described), described)
    return Training(predictors, described, likelihood, pairs, survey.n_dropped, clusters, provenance, kinds, design)


def _pieces(
    roles: dict[str, Role], layout: Layout, predictors: Matrix, parts: Sequence[Part]
) -> Iterator[tuple[Chunk, Design]]:
    [(start, rows, vectors)] = parts
    matrix = local_matrix(rows)
    vectors = {name: real_array(v, name) if roles[name] == "number" else v for name, v in vectors.items()}
    for chunk in replace(open_table(vectors).read(roles), start=start).split(layout.block_rows):
        design = design_of(matrix, layout, slice(chunk.start - start, chunk.start - start + chunk.n_rows))
        complete = complete_rows_of(design, predictors, chunk.start)
        yield replace(chunk, columns=chunk.columns | {"X": Numbers(np.where(complete, 0.0, np.nan))}), design


def _block(maker: BlockMaker, piece: tuple[Chunk, Design]) -> Block:
    block, design = maker(piece[0]), piece[1]
    return block.with_design(design if block.kept is None else design[np.flatnonzero(block.kept)])


def _named_columns(predictors: Matrix, chunk: Chunk, design: Design) -> Chunk:
    offset = chunk.columns.get("offset")
    matrix, rows = design.dense if design.sparse is None else design.sparse, slice(0, len(design))
    named = named_columns(matrix, predictors, offset.values if isinstance(offset, Numbers) else None, rows)
    return replace(named, start=chunk.start)
