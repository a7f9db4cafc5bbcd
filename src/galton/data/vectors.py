"""What comes beside X with a value for each row: y, weights, an offset and clusters."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from galton.devices import OnDevice, adopted, is_foreign
from galton.errors import DataError, OptionError
from galton.options import Options
from galton.sources.cluster import is_dask
from galton.tables import Labels
from galton.tables.frames.pairing import paired

# The options, besides cluster, that hold one value for each row.
BY_ROW = ("weights", "frequency", "survey_weights", "survey_strata", "offset")
CLUSTERS = ("cluster", "the second cluster")


def row_for_row(X: Any, y: Any, options: Options, client: Any = None) -> tuple[Any, Any, Options]:
    ways = _listed(options.cluster)
    given = {"X": X, "y": y} | _by_row(options) | dict(zip(CLUSTERS, ways, strict=False))
    if {*map(type, given.values())} == {np.ndarray}:
        return X, y, options
    if not any(hasattr(type(value), "iloc") or is_dask(value) or is_foreign(value) for value in given.values()):
        return X, y, options
    given = paired(together(given), client)
    if not is_dask(X):
        given = {name: at_hand(values) for name, values in given.items()}
    ways[: len(CLUSTERS)] = [given[name] for name in CLUSTERS if name in given]
    changes = {name: given[name] for name in BY_ROW if name in given}
    return given["X"], given["y"], replace(options, cluster=ways[0] if len(ways) == 1 else ways or None, **changes)


def together(given: Mapping[str, Any]) -> dict[str, Any]:
    """Other libraries' arrays, adopted. What comes with X may be on the host, or on X's device."""
    given = {name: adopted(values) for name, values in given.items()}
    device = given["X"].device if isinstance(given["X"], OnDevice) else None
    for name, values in given.items():
        if isinstance(values, OnDevice) and values.device != device:
            raise DataError(f"{name} is on {values.device}, but X is on {device or 'the host'}. Move one of them.")
    return given


def at_hand(values: Any) -> Any:
    return values.compute() if is_dask(values) else values


def named_vectors(y: Any, options: Options) -> dict[str, Any]:
    """As the columns of a table."""
    counts = _columns(y)
    vectors = dict(zip(("successes", "failures"), counts, strict=True)) if len(counts) == 2 else {"y": y}
    return vectors | dict(zip(CLUSTERS, cluster_ways(options.cluster), strict=False)) | _by_row(options)


def column_names(vectors: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """For each vector, a name that no column of X has."""
    names = {name: name for name in vectors}
    for name in names:
        while names[name] in taken:
            names[name] += "_"
    return names


def as_columns(options: Options, names: Mapping[str, str]) -> tuple[str, Options]:
    """The formula and options of a fit without predictors, on a table of the vectors under these names."""
    response = names["y"] if "y" in names else f"cbind({names['successes']}, {names['failures']})"
    changes: dict[str, Any] = {name: names.get(name) for name in BY_ROW}
    clusters = [names[name] for name in CLUSTERS if name in names]
    return f"{response} ~ 1", replace(options, cluster=clusters or None, **changes)


def cluster_ways(given: Any) -> list[Any]:
    ways = [column for way in _listed(given) for column in _columns(way)]
    if len(ways) > 2 or any(isinstance(way, str) for way in ways):
        raise OptionError("With arrays, cluster is an array with a label for each row, or a list of two such arrays.")
    return ways


def sized(values: Any) -> Any:
    """A Dask collection as an array of known shape."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _by_row(options: Options) -> dict[str, Any]:
    return {name: values for name in BY_ROW if (values := getattr(options, name)) is not None}


def _listed(cluster: Any) -> list[Any]:
    if isinstance(cluster, list | tuple) and len(cluster) and np.ndim(cluster[0]) == 1:
        return list(cluster)
    return [] if cluster is None else [cluster]


def _columns(values: Any) -> list[Any]:
    if isinstance(values, Labels) or np.ndim(values) != 2:
        return [values]
    array: Any = sized(values) if is_dask(values) else values if isinstance(values, OnDevice) else np.asarray(values)
    return [array[:, at] for at in range(array.shape[1])]
