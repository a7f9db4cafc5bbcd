"""Columns that are given apart, such as X and y, must describe the same rows in the same order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from galton.errors import DataError


def paired(given: Mapping[Any, Any], client: Any = None) -> dict[Any, Any]:
    """Row for row, in the order of the first. Whatever has no index is paired by position."""
    values = dict(given)
    if any(hasattr(type(value), "__dask_graph__") for value in values.values()):
        return _paired_on_dask(values, client)
    indexes = indexes_of(values)
    first = next(iter(indexes), None)
    for name, index in indexes.items():
        if len(index) != len(indexes[first]) or index.equals(indexes[first]):
            continue  # a difference in length is for the caller to report
        order = reordering(indexes[first], index)
        # 0, 1, 2, … may be a reset index, which says nothing; and an array could be in either order.
        doubtful = _counts_rows(index) or _counts_rows(indexes[first])
        if order is None or doubtful or any(np.ndim(values[other]) for other in values.keys() - indexes.keys()):
            raise index_error(first, name)
        values[name] = values[name].iloc[order]
    return values


def indexes_of(values: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: value.index for name, value in values.items() if hasattr(type(value), "iloc")}


def reordering(wanted: Any, index: Any) -> np.ndarray | None:
    """Where each wanted label lies in the index; None unless the two hold the same labels, once each."""
    if len(wanted) != len(index) or wanted.nlevels != index.nlevels or not (wanted.is_unique and index.is_unique):
        return None
    order = index.get_indexer(wanted)
    return order if (order >= 0).all() else None


def index_error(first: object, other: object) -> DataError:
    return DataError(
        f"{first} and {other} have different indexes, so it is not clear which rows go together. To pair them by "
        f"index, reorder {other} with .loc[] and the index of {first}. To pair them by position, use .to_numpy()."
    )


def _counts_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and bool((np.diff(index.to_numpy()) == 1).all())


def _paired_on_dask(values: dict[Any, Any], client: Any) -> dict[Any, Any]:
    """A shuffle orders its rows differently each time it runs, so frames are computed together, once."""
    import dask

    lazy = {name: value for name, value in values.items() if dask.is_dask_collection(value)}
    if len(lazy) > 1:
        _require_one_shuffle(lazy)
    frames = [name for name, value in lazy.items() if hasattr(value, "to_dask_array")]
    if len(frames) > 1:
        together = [values[name] for name in frames]
        values |= zip(frames, client.persist(together) if client else dask.persist(*together), strict=True)
    indexed = [name for name, value in values.items() if name in frames or hasattr(type(value), "iloc")]
    for name in indexed[1:]:
        if not _same_rows(values[indexed[0]], values[name], client):
            raise index_error(indexed[0], name)
    return values


def _require_one_shuffle(lazy: dict[Any, Any]) -> None:
    """An array's graph is already fixed, with its own run of any shuffle behind it."""
    from dask.utils import key_split

    shuffles = {
        name: frozenset(key for key in value.__dask_graph__() if "barrier" in key_split(key))
        for name, value in lazy.items()
        if not hasattr(value, "to_dask_array")
    }
    shuffled = [name for name, keys in shuffles.items() if keys]
    for other in lazy if shuffled else ():
        if shuffles.get(other) != shuffles[shuffled[0]]:
            raise DataError(
                f"{shuffled[0]} is a Dask array made by a merge or shuffle that {other} doesn't share, so their rows "
                "may come in different orders. Give the frame's own columns, or persist() it before taking arrays."
            )


def _same_rows(left: Any, right: Any, client: Any) -> bool:
    """Row numbers restart in each partition of a file, so two sets of them need not agree."""
    import dask

    def holds(test: Any, *sides: list[Any]) -> bool:
        tasks = list(map(dask.delayed(test), *sides))
        return all(client.compute(tasks, sync=True) if client else dask.compute(*tasks))

    ours, theirs = (
        side.index.to_delayed() if dask.is_dask_collection(side) else [side.index] for side in (left, right)
    )
    if len(ours) == len(theirs) and holds(lambda one, other: one.equals(other), ours, theirs):
        return True
    return holds(_counts_rows, [*ours, *theirs]) or holds(_agree, [ours], [theirs])


def _agree(ours: list[Any], theirs: list[Any]) -> bool:
    """Two indexes that are cut at different rows."""
    one, other = ours[0].append(ours[1:]), theirs[0].append(theirs[1:])
    return len(one) != len(other) or one.equals(other)
