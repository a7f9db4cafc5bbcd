"""A Dask DataFrame, as pandas frames that are yet to be computed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from galton.tables.columns import Role
from galton.tables.frames.memory import InMemory, pandas_array
from galton.tables.input import Input, Piece


@dataclass(eq=False)
class Partitioned(Input):
    frame: Any
    names: tuple[str, ...]
    name: str = ""

    def estimated_rows(self) -> int:
        return len(self.frame)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return 16 * len(columns) * self.estimated_rows()

    def partitions(self, columns: Sequence[str]) -> list[Any]:
        """Delayed sources that hold just these columns."""
        from dask import delayed

        names = tuple(columns) or self.names[:1]
        parts = self.frame.iloc[:, [self.names.index(name) for name in names]].to_delayed()
        return [delayed(partial(_partition, names, number))(part) for number, part in enumerate(parts, 1)]

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        for part in self.partitions(self.names if written else list(roles)):
            yield from part.compute().pieces(roles, max_bytes, written)


def _partition(names: tuple[str, ...], number: int, frame: Any) -> Input:
    return InMemory(names, len(frame), lambda at: pandas_array(frame.iloc[:, at]), f"partition {number}")
