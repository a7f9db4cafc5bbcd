"""A table's own columns with a model's predictions beside them, a batch at a time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from galton.api.placing import piece_bytes
from galton.errors import OptionError, note
from galton.model.model import Model
from galton.model.prediction import Gaps, class_codes, intervals, means, open_for, predict_chunk
from galton.present.progress import progress
from galton.sources.budget import budget
from galton.tables import Chunk, ReadOptions


def annotated(
    model: Model,
    data: object,
    reading: ReadOptions,
    scale: str = "response",
    interval: str | None = None,
    level: float = 0.95,
    threshold: float = 0.5,
    unseen: str = "error",
    memory: str | None = None,
    watched: bool = False,
) -> Iterator[pl.DataFrame]:
    """`watched` shows progress, which would garble rows that go to the same terminal."""
    if interval and scale == "link":
        raise OptionError("Intervals are on the response scale, so they don't go with scale='link'.")
    (table, roles), gaps = open_for(model, data, reading), Gaps()
    outcome = intervals(model, level, interval) if interval else means(model, scale)

    def new_columns(chunk: Chunk) -> dict[str, pl.Series]:
        nonlocal gaps
        values, more = predict_chunk(model, outcome, unseen, chunk)
        gaps += more
        mean = values[..., 0] if interval else values
        if scale == "link":
            mean = predict_chunk(model, means(model, "response"), unseen, chunk)[0]
        return _columns(model, values, mean, bool(interval), threshold)

    try:
        with progress("Predicting", unit="rows") as advance:
            for written, chunk in table.batches(roles, piece_bytes(budget(memory))):
                with np.errstate(all="ignore"):
                    columns = new_columns(chunk)
                yield written.with_columns(new.alias(_unused(name, written.columns)) for name, new in columns.items())
                if watched:
                    advance(chunk.n_rows)
    finally:
        for guess in table.notes:
            note(guess)
    gaps.report()


def _columns(
    model: Model, values: np.ndarray, mean: np.ndarray, limits: bool, threshold: float
) -> dict[str, pl.Series]:
    """A multinomial's `prediction` is for its likeliest class, and `prediction:a` is for class a."""
    classes, kinds = model.response.classes, ["prediction", "lower", "upper"][: 3 if limits else 1]
    values = values if limits else values[..., None]
    codes = class_codes(model, mean, threshold) if classes else None
    if values.ndim == 2:
        numbers = dict(zip(kinds, values.T, strict=True))
    else:
        numbers = {"prediction": values[np.arange(len(values)), codes, 0]}
        numbers |= {
            f"{kind}:{label}": values[:, k, at] for k, label in enumerate(classes) for at, kind in enumerate(kinds)
        }
    columns = {name: pl.Series(column, nan_to_null=True) for name, column in numbers.items()}
    if codes is not None:
        columns["class"] = pl.Series([*classes, None], strict=False).gather(codes)
    return columns


def _unused(name: str, taken: list[str]) -> str:
    """The input's own columns are never replaced."""
    candidates = (name, *(f"{name}_{count}" for count in range(2, len(taken) + 2)))
    chosen = next(candidate for candidate in candidates if candidate not in taken)
    if chosen != name:
        note(f"The data already has a column {name!r}, so the new one is {chosen!r}.")
    return chosen
