"""What a row's weight says of the row itself, and what it says of the rows that it stands for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from galton.linalg.block import Block


class Shares(NamedTuple):
    """A block's weights are `precision` times `share`."""

    precision: np.ndarray  # trials or a prior weight, which shape the row's own distribution
    share: np.ndarray  # in a sum over the population
    copies: np.ndarray  # the independent rows that make up that share


@dataclass(frozen=True)
class Weighing:
    precise: bool  # weights are precisions or trials. On one class they are copies, and in a sample neither
    sampled: bool

    def __call__(self, block: Block) -> Shares:
        ones = np.ones(len(block))
        weights, frequency = block.weighted(ones), ones if block.frequency is None else block.frequency
        precision = (weights if block.repeats is None else weights / block.repeats) if self.precise else ones
        return Shares(precision, weights / precision, frequency if self.sampled else weights / precision)
