"""What a model remembers of how its data was read, so that new data is read the same way."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from galton.formula.encoding import Encoding
from galton.formula.functions import function_name
from galton.formula.levels import Levels
from galton.formula.syntax import Call, column_names
from galton.model.model import Model, Provenance
from galton.sources.source import Source
from galton.tables import Chunk, Numbers, ReadOptions
from galton.tables.cells.cells import MISSING_TEXT
from galton.tables.cells.dates import FIRST_YEAR
from galton.tables.options import Learnt


def remembered(provenance: Provenance, encoding: Encoding, chunks: Source[Chunk], reading: ReadOptions) -> Provenance:
    """A two-digit year will mean one within fifty years of the middle of its column's dates."""
    dated = _dated(encoding)
    if reading.first_year or not dated:
        years = [reading.first_year or FIRST_YEAR] * len(dated)
    else:
        ends = np.max(chunks.gather(lambda chunk: [_ends(chunk, name) for name in dated]), axis=0)
        years = [(_year(-earliest) + _year(latest) + 1) // 2 - 50 for earliest, latest in ends]
    return replace(provenance, missing=reading.missing, first_years=tuple(zip(dated, years, strict=True)))


def as_learnt(model: Model, reading: ReadOptions) -> ReadOptions:
    encoding, provenance = model.predictors.encoding, model.provenance
    factors = [(node, shape) for node, shape in encoding.shapes.items() if isinstance(shape, Levels)]
    if model.response.classes:
        factors.append((encoding.formula.response, Levels(model.response.classes)))
    levels: dict[str, frozenset[str]] = {}
    for node, known in factors:
        lowered = isinstance(node, Call) and function_name(node) == "lower"
        markers = known.among(MISSING_TEXT)
        if lowered:  # the level na may well be sodium
            markers |= {marker for marker in MISSING_TEXT - {"NA"} if known.among({marker.lower()})}
        levels |= {name: levels.get(name, frozenset()) | markers for name in column_names(node)}
    years = dict.fromkeys(_dated(encoding), FIRST_YEAR) | {
        str(name): int(year) for name, year in provenance.first_years
    }
    if not (levels or years or provenance.missing):
        return reading
    return replace(reading, missing=(*provenance.missing, *reading.missing), learnt=Learnt(levels, years))


def _dated(encoding: Encoding) -> list[str]:
    return [name for name, kind in encoding.inputs.items() if kind == "date"]


def _ends(chunk: Chunk, name: str) -> tuple[float, float]:
    """The earliest is negated, so that both merge by their maximum."""
    column = chunk.columns[name]
    assert isinstance(column, Numbers)
    return -np.fmin.reduce(column.values, initial=np.inf), np.fmax.reduce(column.values, initial=-np.inf)


def _year(day: float) -> int:
    return 1970 + int(np.datetime64(int(day // 1), "D").astype("M8[Y]").astype(int))
