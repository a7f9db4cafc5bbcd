"""The range of a family's responses, and its ends, from which range checks, edges and separation follow."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from galton.families.links import Link


@dataclass(frozen=True)
class Edge:
    """An end of the link's domain at which some rows' loss stays finite, so that a maximum can lie on it."""

    eta: float
    response: float | None = None  # of those rows; None for all

    def reachable(self, y: np.ndarray) -> np.ndarray | bool:
        return True if self.response is None else y == self.response


class Support:
    link: Link
    mean_range = (0.0, np.inf)
    attainable_ends: ClassVar[tuple[float, ...]] = ()  # those of `mean_range` that a response may equal

    def outside_range(self, y: np.ndarray) -> np.ndarray:
        (low, high), ends = self.mean_range, self.attainable_ends
        return ~((y >= low if low in ends else y > low) & (y <= high if high in ends else y < high))

    def requirement(self, value: object) -> str:
        """Ends the sentence "A response must ...", on meeting `value`."""
        advice = ' For costs that can be zero, use family="tweedie".' if value == 0 else ""
        return "be zero or more." if self.attainable_ends else f"be above zero.{advice}"

    def strata(self, y: np.ndarray) -> np.ndarray:
        """What each fold should hold its share of."""
        return sum(
            ((y == end) * np.int8(at) for at, end in enumerate(self.attainable_ends, 1)), np.zeros(len(y), "i1", like=y)
        )

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(eta, end) for end in self.attainable_ends if np.isfinite(eta := self.link.at(end)))

    @cached_property
    def escapes(self) -> tuple[tuple[float, float], ...]:
        """(response, direction) wherever a row is fitted perfectly only as the predictor goes to infinity."""
        ends = ((end, self.link.at(end)) for end in self.attainable_ends)
        return tuple((end, float(np.sign(eta))) for end, eta in ends if np.isinf(eta))

    @property
    def n_rivals(self) -> int:
        """The ways in which one row can be separated."""
        return 1

    def gains(self, y: np.ndarray, moves: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows x rivals: how far `moves` favour the outcome, and the sizes of what makes that up.

        `moves` has a column for each predictor, and then for each threshold but the first; and so has `pulls`.
        """
        signs = self.pulls(y, np.ones((len(y), 1), like=y))
        return np.where(signs == 0, -np.abs(moves), signs * moves), sizes

    def pulls(self, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Rows x predictors: the slopes of the marked gains, summed. Zero for a row that may not move at all."""
        return sum((sign * (y == end) for end, sign in self.escapes), np.zeros(len(y), like=y))[:, None] * rivals
