"""Rows beside their predictions: what every score is a sum over."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from galton.formula.exposure import exposure, offset_of
from galton.inference.experience import Totals
from galton.linalg.block import Block
from galton.model.model import Model
from galton.model.prediction import Gaps
from galton.tables import Chunk, Labels, Numbers


@dataclass(frozen=True, eq=False)
class Scored:
    """Use it under np.errstate, as a pass does."""

    model: Model
    y: np.ndarray
    eta: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None  # the user's, without the groups' effects
    frequency: np.ndarray | None
    n_read: int  # with those that were left out
    by: tuple[Numbers | Labels, ...] = ()
    rival: np.ndarray | None = None  # its prediction of each row's total
    gaps: Gaps = field(default_factory=Gaps)

    @staticmethod
    def of(model: Model, block: Block, eta: np.ndarray, chunk: Chunk | None = None) -> Scored:
        """`chunk` holds the block's columns, which tell exposure from the groups' effects."""
        offset = block.offset
        if model.groups and chunk is not None:
            offset = own_offset(model, chunk)
            offset = offset if offset is None or block.kept is None else offset[block.kept]
        return Scored(model, block.y, eta, block.weighted(np.ones(len(block))), offset, block.frequency, block.n_obs)

    def __len__(self) -> int:
        return len(self.y)

    def predicted(self) -> Scored:
        """Without the rows that have no prediction."""
        if (known := ~np.isnan(self.eta if self.eta.ndim == 1 else self.eta[:, 0])).all():
            return self
        given = {name: getattr(self, name) for name in ("y", "eta", "weights", "offset", "frequency", "rival")}
        kept = {name: values[known] for name, values in given.items() if values is not None}
        return replace(self, **kept, by=tuple(column[known] for column in self.by))

    @property
    def n_obs(self) -> int:
        return len(self) if self.frequency is None else int(self.frequency.sum())

    @cached_property
    def mean(self) -> np.ndarray:
        return self.model.family.mean(self.eta)

    @cached_property
    def span(self) -> np.ndarray | float:
        return span_of(self.model, self.offset)

    @cached_property
    def exposure(self) -> np.ndarray:
        return self.weights * self.span

    @property
    def rate(self) -> np.ndarray:
        return self.mean / self.span

    @cached_property
    def totals(self) -> list[Totals]:
        """Each row's, for the response or for each of its classes."""
        model, weights, mean = self.model, self.weights, self.mean
        if model.response.classes:
            unit = mean * (1 - mean)
        else:
            step = 1 + np.abs(mean)  # a Pearson residual is an error over its sd, in every family
            unit = np.square(step / model.family.pearson(mean + step, self.eta))
        counts = (
            np.where(np.abs(weights - weights.round()) < 1e-9, weights, np.nan) if model.response.classes else weights
        )
        precision = counts * (model.statistics.dispersion if has_independent_rows(model) else np.nan)
        robust = model.provenance.cov.startswith("HC") * weights**2 / (1 if self.frequency is None else self.frequency)
        columns = zip(*(np.atleast_2d(part.T) for part in (model.family.outcomes(self.y), mean, unit)), strict=True)
        return [
            Totals(self.exposure, weights * y, weights * mu, precision * variance, robust * np.square(y - mu))
            for y, mu, variance in columns
        ]


def has_independent_rows(model: Model) -> bool:
    return model.provenance.cov not in ("cluster", "CR2", "survey")


def own_offset(model: Model, chunk: Chunk) -> np.ndarray | None:
    encoding = model.predictors.encoding
    return offset_of(encoding.formula, chunk, encoding.transforms)


def span_of(model: Model, offset: np.ndarray | None) -> np.ndarray | float:
    """Each row's exposure for a weight of one."""
    return exposure(1.0, offset, model.family.gives_rates)
