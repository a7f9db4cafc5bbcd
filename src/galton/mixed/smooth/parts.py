"""Which of a design's columns belong to each smooth, and their penalties."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from galton.formula.encoding import Encoding
from galton.formula.smooths.basis import Smooth


class Part(NamedTuple):
    """A smooth, or its part for one level."""

    term: str
    level: str | None
    columns: np.ndarray
    smooth: Smooth


def parts_of(encoding: Encoding) -> Iterator[Part]:
    for term, smooth in encoding.smooths:
        levels: list[str | None] = [*map(str, term.factors[0][1].values)] if term.factors else [None]
        for level, columns in zip(levels, np.reshape(encoding.spans[term.name], (len(levels), -1)), strict=True):
            yield Part(term.name, level, columns, smooth)


def penalties_of(encoding: Encoding) -> np.ndarray:
    """Penalties x the design's columns. Each is a diagonal, and has a multiplier of its own."""
    found = []
    for part in parts_of(encoding):
        found.append(own := np.zeros((len(part.smooth.knots), encoding.layout.width)))
        own[:, part.columns] = part.smooth.penalties
    return np.vstack(found)
