"""scale="terms": each term's share of the linear predictor, measured from the average training row's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.errors import DataError
from galton.formula.encoding import Matrix
from galton.linalg.design import Design
from galton.model.groups import GroupEffects
from galton.model.model import Model
from galton.tables import Chunk

MOST_SHARES = 10_000


@dataclass(frozen=True, eq=False)
class Shares:
    """An outcome of rows x `names`. For each linear predictor: the constant, the terms, the groupings, the offset."""

    model: Model
    effects: tuple[np.ndarray, ...] = ()  # each grouping's, in the rows at hand

    def __post_init__(self) -> None:
        if len(self.model.predictors.spans) > MOST_SHARES:
            raise DataError(f'scale="terms" gives a column for each term, and at most {MOST_SHARES:,}.')

    @cached_property
    def runs(self) -> np.ndarray:
        """The link scale's predictors x the design's columns."""
        return np.atleast_2d(self.model.family.link_scale(self.model.mean_function.runs).T)

    @cached_property
    def spans(self) -> dict[str, range]:
        """Without a second formula's terms, which are no part of the link scale."""
        predictors = self.model.predictors
        if isinstance(predictors, Matrix):
            return dict(predictors.spans)
        return {term.name: predictors.spans[term.name] for term in predictors.terms if not term.predictor}

    @cached_property
    def averages(self) -> np.ndarray:
        """Predictors x terms: what each term gives the average training row."""
        parts = self.runs * (0.0 if self.model.centres is None else self.model.centres)
        sums = [parts[:, span.start : span.stop].sum(axis=1) for span in self.spans.values()]
        return np.reshape(sums, (len(sums), len(parts))).T

    @cached_property
    def constants(self) -> np.ndarray:
        intercepts = self.runs[:, 0] if self.model.predictors.intercept else 0.0
        return intercepts + self.averages.sum(axis=1) + sum(map(average_effect, self.model.groups))

    @property
    def has_offset(self) -> bool:
        predictors = self.model.predictors
        return predictors.has_offset if isinstance(predictors, Matrix) else bool(predictors.formula.offsets)

    @cached_property
    def names(self) -> list[str]:
        own = list(self.spans)
        for each in self.model.groups:
            own.append(str(each.groups.grouping) if each.name in own else each.name)
        constant, offset = (f"({name})" if name in own else name for name in ("constant", "offset"))
        own = [constant, *own, *[offset] * self.has_offset]
        return (
            [f"{label}:{name}" for label in self.model.response.classes for name in own] if len(self.runs) > 1 else own
        )

    def within(self, groups: tuple[GroupEffects, ...], chunk: Chunk, kept: np.ndarray | None) -> Shares:
        """For a design of the chunk's kept rows."""
        if not groups:
            return self
        effects = (each.of_rows(chunk, kept, False) - average_effect(each) for each in groups)
        return replace(self, effects=tuple(values if kept is None else values[kept] for values in effects))

    def __call__(self, design: Design, eta: np.ndarray) -> np.ndarray:
        link, blocks = self.model.family.link_scale(eta).reshape(len(eta), len(self.runs)), []
        for run, averages, constant, whole in zip(self.runs, self.averages, self.constants, link.T, strict=True):
            shares = np.column_stack([np.full(len(eta), constant), self._terms(design, run) - averages, *self.effects])
            blocks += [shares, *[(whole - shares.sum(axis=1)).round(14)] * self.has_offset]
        return np.where(np.isnan(link[:, -1:]), np.nan, np.column_stack(blocks))

    def _terms(self, design: Design, run: np.ndarray) -> np.ndarray:
        if isinstance(predictors := self.model.predictors, Matrix):
            return (design.to_array() * run)[:, int(predictors.intercept) :]
        by_term = np.zeros((len(run), len(self.spans)))
        for at, span in enumerate(self.spans.values()):
            by_term[span.start : span.stop, at] = run[span.start : span.stop]
        return design.times(by_term) if self.spans else np.empty((len(design), 0))


def average_effect(fitted: GroupEffects) -> float:
    """Absorbed effects carry the model's constant. Random ones are measured from zero."""
    return 0.0 if fitted.spread else float(np.nanmean(fitted.effects))
