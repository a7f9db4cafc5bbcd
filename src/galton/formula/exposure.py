"""How much each row counts: whether it is fitted, how often it occurs, and its exposure."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.formula.encoding import Encoding, complete_rows
from galton.formula.functions import evaluate, evaluate_numbers
from galton.formula.syntax import Call, Name, Node, column_names, label
from galton.formula.terms import Formula
from galton.formula.transforms import Transform
from galton.tables.columns import Chunk

LOGARITHM = re.compile(r"(?<![^\W_])(?i:log|ln)(?:\d|1p)*(?![a-z])|^(?:log|ln)(?=exp|pop|time|year|day|dur|area)")
MOST_COPIES = 1e12  # of one row, so that sums of frequencies stay exact


def counts_of(response: Node) -> tuple[Node, ...]:
    """The two arguments of cbind(successes, failures), or nothing."""
    if isinstance(response, Call) and response.function == "cbind" and len(response.arguments) == 2:
        return response.arguments
    return ()


def frequency_of(formula: Formula, chunk: Chunk) -> np.ndarray | None:
    """A row whose frequency is missing counts once, as an incomplete row."""
    if formula.frequency is None:
        return None
    values = evaluate_numbers(formula.frequency, chunk, {})
    present = complete_rows(chunk, column_names(formula.frequency))
    return whole_counts(np.where(present, values, 1.0), label(formula.frequency), chunk.locate)


def whole_counts(values: np.ndarray, name: str, locate: Callable[[int], str]) -> np.ndarray:
    whole = values.round()
    if (bad := ~((np.abs(values - whole) <= 1e-9) & (whole >= 0) & (whole <= MOST_COPIES))).any():
        row = int(bad.argmax())
        raise DataError(
            f"{name} is {values[row]:.10g} in {locate(row)}, but a frequency is a whole number of rows, from 0 to "
            f"{MOST_COPIES:g}. For a sample's weights, use survey_weights (--survey-weights)."
        )
    return whole


def logarithms(formula: Formula) -> list[Node]:
    """The offsets that are such, by their function or their column's name."""
    return [offset for offset in formula.offsets if LOGARITHM.search(str(offset))]


def has_exposure(formula: Formula) -> bool:
    return formula.weights is not None or bool((formula.of_rates and formula.offsets) or counts_of(formula.response))


def offset_of(formula: Formula, chunk: Chunk, transforms: Mapping[str, Transform]) -> np.ndarray | None:
    """The user's, without any groups' effects."""
    offsets = [evaluate_numbers(node, chunk, transforms) for node in formula.offsets]
    return np.sum(offsets, axis=0) if offsets else None


def exposure(weights: Any, offset: np.ndarray | None, of_rates: bool) -> Any:
    """The weights, which include any trials, times exp(offset) if the family `gives_rates`."""
    return weights * np.exp(offset) if of_rates and offset is not None else weights


def exposure_of(formula: Formula, chunk: Chunk, transforms: Mapping[str, Transform]) -> np.ndarray:
    """Of one copy of each row."""
    weights = np.ones(chunk.n_rows)
    if counts := counts_of(formula.response):
        weights = weights * sum(evaluate_numbers(node, chunk, transforms) for node in counts)
    if formula.weights is not None:
        weights = weights * evaluate_numbers(formula.weights, chunk, transforms)
    return exposure(weights, offset_of(formula, chunk, transforms), formula.of_rates)


def unexposed(formula: Formula, chunk: Chunk, transforms: Mapping[str, Transform]) -> np.ndarray | None:
    """Rows where nothing could happen, and nothing did: a count of 0 beside log(0), or 0 / 0 with a weight of 0."""
    if not formula.offsets and formula.weights is None:
        return None
    never = np.zeros(chunk.n_rows, bool)
    for offset in formula.offsets:
        never |= _is_minus_infinity(offset, chunk, transforms)
    weightless = formula.weights is not None and evaluate_numbers(formula.weights, chunk, transforms) == 0
    if not (never.any() or np.any(weightless)):
        return None
    y = evaluate(next(iter(counts_of(formula.response)), formula.response), chunk, transforms)
    return idle_rows(y, never, weightless) if isinstance(y, np.ndarray) else None


def _is_minus_infinity(offset: Node, chunk: Chunk, transforms: Mapping[str, Transform]) -> np.ndarray:
    match offset:
        case Call(function="log", arguments=(Name() as amount,), keywords=()):  # which spares taking the logarithms
            return evaluate_numbers(amount, chunk, transforms) == 0
    return evaluate_numbers(offset, chunk, transforms) == -np.inf


def idle_rows(y: np.ndarray, never: Any, weightless: Any) -> np.ndarray:
    """`never` marks an offset of -inf."""
    return (never & (y == 0)) | (weightless & np.isnan(y))


def usable_rows(encoding: Encoding, chunk: Chunk) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Those that count, unless the encoding's own inputs are missing; and all rows' weights and frequencies."""
    formula, transforms = encoding.formula, encoding.transforms
    usable = complete_rows(chunk, chunk.columns.keys() - encoding.inputs.keys() - formula.optional)
    if (idle := unexposed(formula, chunk, transforms)) is not None:
        usable &= ~idle
    given = None if formula.weights is None else evaluate_numbers(formula.weights, chunk, transforms)
    frequency = frequency_of(formula, chunk)
    for amounts in (given, frequency):
        usable = usable if amounts is None else usable & (amounts != 0)
    return usable, given, frequency
