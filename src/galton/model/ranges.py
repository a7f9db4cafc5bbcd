"""Where each number lay in training, and which new values are far from there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.devices import on_host
from galton.errors import OptionError
from galton.formula import dates
from galton.formula.syntax import Node, column_names
from galton.linalg.design import Design
from galton.tables import Chunk, Numbers

Clamp = bool | str | Sequence[str]
SHOWN = 3  # of the rows in a note, and of the columns


@dataclass(frozen=True, eq=False)
class Ranges:
    """Of the rows that were fitted. Each array has a value for each name."""

    names: Sequence[str]
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    whole: np.ndarray  # whether it holds only whole numbers
    n_rows: int
    clamped: np.ndarray | None = None  # those that a prediction holds within their range; never saved

    @cached_property
    def far(self) -> tuple[np.ndarray, np.ndarray]:
        """Beyond each end by half the width or more: long tails and few rows both let the next record be far out."""
        width = self.high - self.low
        with np.errstate(all="ignore"):
            reach = np.array([self.mean - self.low, self.high - self.mean]) / self.sd
            margins = np.where(width > 0, width * np.fmax(reach / 4, 0.5) * (1 + 20 / self.n_rows), np.inf)
        return self.low - margins[0], self.high + margins[1]

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Of the columns that are clamped."""
        places = () if self.clamped is None else np.flatnonzero(self.clamped).tolist()
        return {self.names[at]: (float(self.low[at]), float(self.high[at])) for at in places}

    def clamping(self, clamp: Clamp, offsets: Sequence[Node] = ()) -> Ranges:
        """A column that an offset reads is spared, even if a term reads it too."""
        spared = {name for offset in offsets for name in column_names(offset)}
        names = [name for name in self.names if name not in spared]
        chosen = names if clamp is True else [clamp] if isinstance(clamp, str) else clamp
        if not isinstance(chosen, list | tuple) or not all(isinstance(name, str) for name in chosen):
            raise OptionError(f"clamp is True, or names the columns to clamp; got {clamp!r}.")
        for name in sorted(set(chosen).difference(names)):
            listed = ", ".join(names[:12]) or "none"
            raise OptionError(f"Can't clamp {name!r}. The model's numbers, besides any offset, are {listed}.")
        return replace(self, clamped=np.isin(self.names, chosen))

    def screen(self, chunk: Chunk) -> tuple[Chunk, Strays]:
        """The chunk with its columns clamped, and the values that are still far out."""
        strays, columns = Strays(), dict(chunk.columns)
        for at, name in enumerate(self.names):
            if not isinstance(column := columns.get(name), Numbers):
                continue
            if name in self.bounds:
                columns[name] = replace(column, values=_clipped(column.values.astype(float), *self.bounds[name]))
            else:
                strays += self._strays(at, column.values, chunk.locate, column.kind == "date")
        return replace(chunk, columns=columns) if self.bounds else chunk, strays

    def screen_matrix(self, design: Design, start: int) -> tuple[Design, Strays]:
        """Likewise for rows of X. A zero that a sparse matrix doesn't store is never far out."""
        if self.clamped is not None:
            design = _clipped_design(design, *np.where(self.clamped, [self.low, self.high], [[-np.inf], [np.inf]]))
        (low, high), sparse, strays = self.far, design.sparse, Strays()
        if sparse is None:
            least, most = column_ends(design.dense)
            suspects = np.flatnonzero((least < low) | (most > high))
        else:
            outside = (sparse.data < low[sparse.indices]) | (sparse.data > high[sparse.indices])
            suspects = np.unique(sparse.indices[outside])
        for at in suspects[:100].tolist():
            values = design.dense[:, at] if sparse is None else sparse[:, [at]].toarray()[:, 0]
            strays += self._strays(at, values, lambda row: f"row {start + row + 1}")
        return design, strays

    def _strays(self, at: int, values: np.ndarray, locate: Callable[[int], str], dated: bool = False) -> Strays:
        rows = np.flatnonzero((values < self.far[0][at]) | (values > self.far[1][at]))
        if not len(rows) or not len(rows := rows[np.isfinite(values[rows])]):  # infinity is refused elsewhere
            return Strays()
        spell = dates.spelled if dated else "{:,.6g}".format
        known = f"{self.names[at]} is far outside its training range, {spell(self.low[at])} to {spell(self.high[at])}"
        return Strays({known: (len(rows), [f"{spell(values[row])} in {locate(row)}" for row in rows[:SHOWN].tolist()])})


class Strays(dict[str, tuple[int, list[str]]]):
    """For each column, in words: how many rows are far outside its range, and the first few."""

    def __add__(self, other: Strays) -> Strays:
        merged = Strays(self)
        for known, (n_rows, examples) in other.items():
            n_earlier, earlier = self.get(known, (0, []))
            merged[known] = n_earlier + n_rows, (earlier + examples)[:SHOWN]
        return merged

    def __str__(self) -> str:
        sentences = [
            f"{known}, in {n_rows:,} {'row' if n_rows == 1 else 'rows'}: {'; '.join(examples)}"
            + ("; …" if n_rows > SHOWN else ".")
            for known, (n_rows, examples) in list(self.items())[:SHOWN]
        ]
        sentences += ["So are other columns."] * (len(self) > SHOWN)
        advice = "Those predictions are extrapolated. To hold numbers within their range, pass clamp=True (--clamp)."
        return " ".join([*sentences, advice])


def column_ends(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest of each column, NaN aside. NumPy is slow across short rows, so they are joined first."""
    n_rows, width = matrix.shape
    if matrix.flags.c_contiguous and 1 < width < 256 and (n_joined := n_rows - n_rows % 64) > 256:
        ends = column_ends(matrix[:n_joined].reshape(-1, 64 * width))
        matrix = np.asfortranarray(np.vstack([*(end.reshape(64, width) for end in ends), matrix[n_joined:]]))
    return on_host(np.fmin.reduce(matrix, initial=np.nan)), on_host(np.fmax.reduce(matrix, initial=np.nan))


def _clipped(values: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
    """Infinity stays, to be refused."""
    return np.where(np.isinf(values), values, values.clip(low, high))


def _clipped_design(design: Design, low: np.ndarray, high: np.ndarray) -> Design:
    if design.sparse is None:
        return replace(design, dense=_clipped(design.dense, low, high))
    from scipy.sparse import csr_array

    sparse, for_zero = design.sparse.copy(), np.clip(0.0, low, high)  # what a zero that isn't stored becomes
    sparse.data = _clipped(sparse.data, low[sparse.indices], high[sparse.indices]) - for_zero[sparse.indices]
    return replace(design, sparse=sparse + csr_array(np.ones((len(design), 1))) @ csr_array(for_zero[None]))
