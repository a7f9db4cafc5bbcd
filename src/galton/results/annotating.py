"""A table's own columns with a model's predictions beside them, a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from galton import plan
from galton.data.libsvm import is_libsvm, libsvm_rows
from galton.errors import OptionError, note
from galton.formula.encoding import count
from galton.model.model import Model
from galton.model.prediction import (
    Gaps,
    Outcome,
    class_codes,
    intervals,
    means,
    open_for,
    predict_chunk,
    with_clamp,
    with_groups,
)
from galton.model.ranges import Clamp
from galton.model.shares import Shares
from galton.present.progress import progress
from galton.present.text import listed
from galton.results.predicting import Predicted, predict
from galton.sources.budget import budget
from galton.tables import ReadOptions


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
    groups: bool = True,
    clamp: Clamp = False,
) -> tuple[Iterator[pl.DataFrame], str | None]:
    """The batches, and the input's encoding if it was guessed.

    `watched` shows progress, which would garble rows that go to the same terminal.
    """
    if interval and scale != "response":
        raise OptionError(f"Intervals are on the response scale, so they don't go with scale={scale!r}.")
    model = with_groups(with_clamp(model, clamp), groups, interval)
    outcome = intervals(model, level, interval) if interval else means(model, scale)
    gaps = Gaps()

    def beside(written: pl.DataFrame, run: Callable[[Outcome], Predicted]) -> pl.DataFrame:
        nonlocal gaps
        with np.errstate(all="ignore"):
            values, more = run(outcome)
            shares = {}
            if isinstance(outcome, Shares):
                shares = {
                    f"term:{name}": pl.Series(own, nan_to_null=True)
                    for name, own in zip(outcome.names, values.T, strict=True)
                }
                values = run(means(model, "response" if model.family.has_mean else "link"))[0]
            mean = values[..., 0] if interval else values
            if scale == "link" and model.family.has_mean:
                mean = run(means(model, "response"))[0]
            columns = _columns(model, values, mean, bool(interval), threshold) | shares
        gaps += more
        return written.with_columns(new.alias(_unused(name, written.columns)) for name, new in columns.items())

    if is_libsvm(data):
        X, y = libsvm_rows(model, data)
        whole = beside(pl.DataFrame({"y": y}), lambda outcome: (predict(model, outcome, X, unseen, None, {}), Gaps()))
        return iter([whole]), None
    table, roles = open_for(model, data, reading)

    def batches() -> Iterator[pl.DataFrame]:
        missing: Counter[str] = Counter()
        required = [name for name in roles if name not in model.predictors.encoding.formula.optional]
        try:
            with progress("Predicting", unit="rows") as advance:
                for written, chunk in table.batches(roles, plan.piece_bytes(budget(memory))):
                    yield beside(written, partial(predict_chunk, model, unseen=unseen, chunk=chunk))
                    missing.update({name: count(chunk.columns[name].missing) for name in required})
                    if watched:
                        advance(chunk.n_rows)
        finally:
            for guess in table.notes:
                note(guess)
        if gappy := [f"{name} ({n_rows:,})" for name, n_rows in (+missing).most_common()]:
            note(f"Rows have no prediction where a value is missing in {listed(gappy)}.")
        gaps.report()

    return batches(), table.guessed_encoding()


def _columns(
    model: Model, values: np.ndarray, mean: np.ndarray, limits: bool, threshold: float
) -> dict[str, pl.Series]:
    """A multinomial's `prediction` is for its likeliest class, and `prediction:a` is for class a."""
    classes, kinds = model.response.classes, ["prediction", "lower", "upper"][: 3 if limits else 1]
    values = values if limits else values[..., None]
    codes = class_codes(model, mean, threshold) if classes and model.family.has_mean else None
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
    candidates = (name, *(f"{name}_{suffix}" for suffix in range(2, len(taken) + 2)))
    chosen = next(candidate for candidate in candidates if candidate not in taken)
    if chosen != name:
        note(f"The data already has a column {name!r}, so the new one is {chosen!r}.")
    return chosen
