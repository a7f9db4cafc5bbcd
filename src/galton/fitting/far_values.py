"""A value that dwarfs the rest of its column can stop Newton, or pass for separation or aliasing. Name the cause."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from galton.data.training import Training
from galton.errors import ConvergenceError
from galton.linalg.basis import Alias, breaks_alias
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.solvers.ancillary import maximise_fully
from galton.solvers.estimate import Estimate
from galton.solvers.separation import RESOLUTION, Separated

CLEAR = 1e-3  # of an ordinary row's values, which is more than any rounding


def maximise_or_name_far_value(training: Training, information: bool, likelihood: Likelihood) -> Estimate:
    try:
        return maximise_fully(likelihood, information)
    except (ConvergenceError, Separated) as error:
        if isinstance(error, Separated) and not error.separation.doubtful:
            raise
        ratio, named = farthest(training)
        if not ratio > 1 / RESOLUTION:
            raise
        raise named from None


def require_true_aliases(training: Training, aliases: Sequence[Alias]) -> None:
    """Columns that share a far value are alike to within its rounding, however the other rows differ."""
    if not (inexact := [alias for alias in aliases if alias.slack]):
        return
    for alias, typical in zip(inexact, _typical(training, np.array([alias.column for alias in inexact])), strict=True):
        strict = partial(_count_breaks, replace(alias, precision=CLEAR, slack=0.0))
        if alias.slack > 100 * CLEAR * typical and training.likelihood.source.reduce(strict):
            raise farthest(training, alias.columns)[1]


def _count_breaks(alias: Alias, block: Block) -> int:
    return int(breaks_alias(block.design, [alias]).sum())


def farthest(training: Training, columns: np.ndarray | None = None) -> tuple[float, ConvergenceError]:
    """How many times its column's typical size the value is, and the error that names it."""
    largest: np.ndarray = training.likelihood.source.reduce(lambda block: block.design.magnitudes(), np.maximum)
    columns = np.arange(len(largest)) if columns is None else columns
    largest, typical = largest[columns], _typical(training, columns)
    at = int((largest / typical).argmax())
    return largest[at] / typical[at], ConvergenceError(
        f"No optimum could be found, because {training.predictors.names[columns[at]]} has a value of size "
        f"{largest[at]:.6g} where others are near {typical[at]:.1g}, and their differences are lost beside it. If that "
        "is a code for a missing value, mark it as missing. If it is real, use the column's logarithm, or cap it."
    )


def _typical(training: Training, columns: np.ndarray) -> np.ndarray:
    """The geometric mean of each one's sizes, leaving out zeros."""

    def logs_and_counts(block: Block) -> tuple[np.ndarray, np.ndarray]:
        design, ones = block.design.compact(columns), np.ones(len(block), like=block.y)
        logs = design.apply(lambda values: np.log(np.abs(values) + (values == 0)) + (values != 0))  # which keeps a 1
        return logs.transposed_times(ones), design.apply(lambda values: (values != 0) * 1.0).transposed_times(ones)

    logs, counts = training.likelihood.source.reduce(logs_and_counts)
    return np.exp(logs / np.maximum(counts, 1) - 1)
