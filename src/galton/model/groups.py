"""The fitted effects of a grouping, and their part in a prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from galton.errors import DataError, Remedy
from galton.formula.encoding import GROUP_EFFECTS
from galton.formula.groups import Groups
from galton.formula.levels import MISSING
from galton.inference.random_sums import RandomSums
from galton.tables import Chunk, Numbers

MOST_DRIFT = 1e-7  # of a row whose value is determined. Any other drifts by about one


@dataclass(frozen=True, eq=False)
class Spread:
    """How random effects vary."""

    covariance: np.ndarray  # effects x effects
    errors: np.ndarray  # standard errors: of each log sd on the diagonal, and of atanh of each correlation off it
    se: np.ndarray  # of each group's effects, given the data and all the other estimates

    @property
    def sds(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlations(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.covariance / self.sds / self.sds[:, None]
        return np.where(np.abs(values) > 1 - 1e-12, np.sign(values), values)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    groups: Groups
    effects: np.ndarray  # levels x effects; NaN for a group that was left out
    spread: Spread | None = None  # if they are random
    freedom: np.ndarray | None = None  # each level's part of the model's `freedom`

    @property
    def name(self) -> str:
        return self.groups.grouping.name

    @property
    def n_fitted(self) -> int:
        return int(np.isfinite(self.effects[:, 0]).sum())

    @property
    def base(self) -> int:
        """The first level that has an effect."""
        return int(np.isfinite(self.effects[:, 0]).argmax())

    @property
    def correlations(self) -> list[tuple[str, str, float]]:
        """Those that were estimated, after their effects' names."""
        if self.spread is None:
            return []
        names, values = self.groups.names, self.spread.correlations
        pairs = np.argwhere(np.triu(self.groups.correlated, 1) & np.isfinite(values))
        return [(names[a], names[b], float(values[a, b])) for a, b in pairs]

    def of_rows(self, chunk: Chunk, usable: np.ndarray | None, refuse_unseen: bool) -> np.ndarray:
        """A new group's random effects are zero, and its absorbed one is unknown."""
        codes = self.groups.codes(chunk)
        if refuse_unseen and not self.spread and (unseen := codes < MISSING).any():
            raise DataError(
                f"The {self.name} in {chunk.locate(int(unseen.argmax()))} is one that the model never saw, so its "
                "effect is unknown.",
                Remedy('To get NaN for such rows, pass unseen="nan"{flags}.', ("unseen",), "--unseen nan"),
            )
        pairs = zip(self._by_code, self.groups.values(chunk, usable, refuse_unseen), strict=True)
        return reduce(np.add, (effects.take(codes) * values for effects, values in pairs))

    @cached_property
    def _by_code(self) -> np.ndarray:
        """Effects x levels, then UNSEEN and MISSING."""
        ends = np.tile([0.0 if self.spread else np.nan, np.nan], (self.effects.shape[1], 1))
        return np.hstack([self.effects.T, ends])


def drift(fitted: Sequence[GroupEffects], chunk: Chunk, kept: np.ndarray | None) -> np.ndarray | float:
    """The groups' part in how far a model's `freedom` moves each of the kept rows."""
    parts = [each.freedom.take(each.groups.codes(chunk), mode="clip") for each in fitted if each.freedom is not None]
    return sum((part if kept is None else part[kept] for part in parts), 0.0)


def n_in_new_groups(fitted: Sequence[GroupEffects], chunk: Chunk) -> int:
    """Of rows that get a random effect of zero."""
    return int(np.count_nonzero(sum(each.groups.codes(chunk) < MISSING for each in fitted if each.spread)))


def n_without_effects(fitted: Sequence[GroupEffects], chunk: Chunk) -> tuple[int, int]:
    """Of the rows that name their groups but got NaN from `with_effects`: those in a new level, and the others."""
    totals = chunk.columns[GROUP_EFFECTS]
    assert isinstance(totals, Numbers)
    if not (lost := np.isnan(totals.values)).any():
        return 0, 0
    codes = np.array([each.groups.codes(chunk)[lost] for each in fitted])
    return int((codes < MISSING).any(axis=0).sum()), int((codes >= 0).all(axis=0).sum())


def with_effects(
    fitted: Sequence[GroupEffects], chunk: Chunk, usable: np.ndarray | None = None, refuse_unseen: bool = False
) -> Chunk:
    """With the column that an encoding adds to the offset. It is NaN where a row has no value."""
    if not fitted:
        return chunk
    totals = reduce(np.add, (each.of_rows(chunk, usable, refuse_unseen) for each in fitted))
    random = tuple((each.groups, each.effects) for each in largest_first(fitted) if each.spread)
    column = RandomSums(totals, fitted=random) if random else Numbers(totals)
    return replace(chunk, columns=chunk.columns | {GROUP_EFFECTS: column})


def largest_first(fitted: Sequence[GroupEffects]) -> list[GroupEffects]:
    return sorted(fitted, key=lambda each: -each.effects.size)
