"""A value that dwarfs the rest of its column can stop Newton, or pass for separation. Then name it as the cause."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from galton.data.training import Training
from galton.errors import ConvergenceError
from galton.linalg.block import Block
from galton.solvers.separation import RESOLUTION, Separated


@contextmanager
def naming_far_values(training: Training) -> Iterator[None]:
    try:
        yield
    except (ConvergenceError, Separated) as error:
        if isinstance(error, Separated) and not error.separation.doubtful:
            raise
        source = training.likelihood.source
        largest: np.ndarray = source.reduce(lambda block: block.design.magnitudes(), np.maximum)
        logs, counts = source.reduce(_logs_and_counts)
        typical = np.exp(logs / np.maximum(counts, 1) - 1)
        if (largest / typical)[at := int((largest / typical).argmax())] * RESOLUTION < 1:
            raise
        raise ConvergenceError(
            f"No optimum could be found, because {training.predictors.names[at]} has a value of size {largest[at]:.6g} "
            f"where others are near {typical[at]:.1g}, and their differences are lost beside it. If that is a code "
            "for a missing value, mark it as missing. If it is real, use the column's logarithm, or cap it."
        ) from None


def _logs_and_counts(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Of the values that aren't zero. Each log has 1 added, as `apply` needs."""
    logs = block.design.apply(lambda values: np.log(np.abs(values) + (values == 0)) + (values != 0))
    counts, ones = block.design.apply(lambda values: (values != 0) * 1.0), np.ones(len(block), like=block.y)
    return logs.transposed_times(ones), counts.transposed_times(ones)
