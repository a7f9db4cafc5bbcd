"""Half the deviance of a model, over any source of blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from galton import plan
from galton.families.family import Family, Information
from galton.linalg.basis import Basis
from galton.linalg.block import Block, uncut
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.linalg.rank import FLOAT64_PRECISION
from galton.objectives.fused import FusedKernel
from galton.objectives.kernel import Kernel
from galton.objectives.objective import Point, Units
from galton.sources.source import Source


class Totals(NamedTuple):
    n_rows: int
    n_obs: int  # with each row counted as often as its frequency says
    weight: float
    response: np.ndarray  # its weighted sum, for each outcome
    absolute: float  # the same for its absolute value
    saturated: float  # the loss of a perfect fit
    has_offset: int

    @staticmethod
    def of(blocks: Source[Block], family: Family) -> Totals:
        def summarise(block: Block) -> tuple[Any, ...]:
            y, saturated, response = block.y, family.saturated_loss(block.y), family.response_totals(block)
            weight = len(y) if block.weights is None else block.weights.sum()
            absolute = block.total(np.abs(y)) if family.mean_range[0] < 0 else response[0]
            least = 0.0 if saturated is None else block.total(saturated)
            return len(y), block.n_obs, weight, response, absolute, least, block.offset is not None

        return Totals(*blocks.transform(uncut).reduce(summarise))

    @property
    def means(self) -> np.ndarray:
        return self.response / max(self.weight, 1e-300)


class Typical(NamedTuple):
    mean: float  # a valid one, of the response's own size
    step: float  # the change in the predictor that changes it by that size
    information: float  # as in `Units`


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Coefficients are those of `basis`, one run after another if the family has several predictors."""

    source: Source[Block]  # in the design's own columns
    family: Family
    totals: Totals
    basis: Basis
    intercept: bool  # whether the design's first column is one
    precision: np.ndarray | float = FLOAT64_PRECISION  # of each column's values
    precedence: Callable[[], np.ndarray | None] | None = None  # of dependent columns, the highest or last is dropped
    memory: float = np.inf  # that its curvature may take
    n_effects: int = 0  # degrees of freedom spent on absorbed effects
    n_nested: int = 0  # those of them that lie within clusters
    kernel_type: type[Kernel] = field(default=Kernel, kw_only=True)  # which its samples and parts keep

    @staticmethod
    def of(source: Source[Block], family: Family, layout: Layout, intercept: bool, *columns: Any) -> Likelihood:
        totals = Totals.of(source, family)
        kind = FusedKernel if plan.fuses(totals.n_rows, layout.n_dense, layout.n_sparse) else Kernel
        return Likelihood(source, family, totals, Basis.plain(layout), intercept, *columns, kernel_type=kind)

    @cached_property
    def blocks(self) -> Source[Block]:
        """In the working basis."""
        basis = self.basis
        if basis.is_plain:
            return self.source
        if not len(basis.mixed):
            return self.source.map(lambda block: block.with_design(basis.working(block.design)))
        mixed = self.source.transform(lambda blocks: ((block, basis.mixed_columns(block.design)) for block in blocks))
        return mixed.cache().map(lambda pair: pair[0].with_design(basis.working(pair[0].design, pair[1])))

    @property
    def kernel(self) -> Kernel:
        return self.kernel_type(self.family, self.family.least_squares)

    @property
    def width(self) -> int:
        return len(self.basis.kept) * self.family.n_predictors

    @property
    def keeps_intercept(self) -> bool:
        """Only a large factor, which is taken first, can alias it."""
        return self.intercept and bool(self.basis.kept[0] == 0)

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        return self._point(coef, *self.kernel.summed(self.blocks, self.family.shaped(coef), information))

    def _point(self, coef: np.ndarray, loss: float, score: np.ndarray, curvature: Any) -> Point:
        return Point(coef, loss - self.totals.saturated, -score.ravel("F"), curvature)

    def loglik(self, loss: float) -> float:
        family, totals = self.family, self.totals
        single_trials = family.classifies and not totals.saturated
        constant = 0.0 if single_trials else self.source.reduce(family.likelihood_constant)
        return float(family.loglik(loss + totals.saturated, constant, totals.n_obs, totals.weight))

    # The same problem, changed in one way

    def with_family(self, family: Family, same_totals: bool = False) -> Likelihood:
        """`same_totals` spares a pass, where the loss of a perfect fit won't be used."""
        if family is self.family:
            return self
        differ = (family.ancillary or self.family.ancillary) and not same_totals
        totals = Totals.of(self.source, family) if differ else self.totals
        other = replace(self, family=family, totals=totals)
        vars(other).update(blocks=self.blocks, **{k: v for k, v in vars(self).items() if k == "magnitudes"})
        return other

    def over(self, source: Source[Block]) -> Likelihood:
        """On other rows."""
        return replace(self, source=source, totals=Totals.of(source, self.family))

    def on_columns(self, source: Source[Block], layout: Layout) -> Likelihood:
        """The same rows, with another design."""
        return replace(self, source=source, basis=Basis.plain(layout), precision=FLOAT64_PRECISION, precedence=None)

    def only(self, columns: np.ndarray) -> Likelihood:
        """With just these of the design's columns, as a design of its own."""
        if plan.copies_sparse_columns(len(columns), (whole := self.basis.layout).n_sparse - whole.n_absorbed):
            layout = whole.compact(columns)[0]
            source = self.source.map(lambda old: old.with_design(old.design.compact(columns))).cache()
        else:
            layout = whole.select(columns)
            source = self.source.map(lambda old: old.with_design(Design(layout, old.design.dense, old.design.sparse)))
        precision = self.precision[columns] if isinstance(self.precision, np.ndarray) else self.precision
        intercept = self.intercept and 0 in columns[:1]
        return Likelihood(
            source, self.family, self.totals, Basis.plain(layout), intercept, precision, kernel_type=self.kernel_type
        )

    @cached_property
    def sample(self) -> Likelihood | None:
        """On a tenth of the rows, if that is enough to steer by."""
        layout, (low, high) = self.basis.layout, self.family.mean_range
        row_cells = 32 if layout.n_sparse else (layout.n_dense + 8) * self.family.n_predictors
        if not (n_parts := plan.sample_parts(self.totals.n_rows, self.width, row_cells)):
            return None
        thin = partial(self.family.thinned, stride=plan.SAMPLE_STRIDE)
        sample = self.over(self.source.transform(uncut).in_at_most(n_parts).transform(thin).cache())
        inside = not self.family.attainable_ends or ((low < sample.totals.means) & (sample.totals.means < high)).all()
        return sample if sample.totals.n_rows and inside else None

    # Its own units

    @cached_property
    def typical(self) -> Typical:
        family, totals = self.family, self.totals
        mean, size = family.typical(totals.means, totals.absolute / totals.weight)
        information = totals.weight * size * size / family.variance(np.float64(mean))
        return Typical(mean, size / abs(family.link.slope_at(mean)), information)

    @cached_property
    def units(self) -> Units:
        return self.units_for(self.magnitudes)

    def units_for(self, magnitudes: np.ndarray) -> Units:
        typical, layout, runs = self.typical, self.basis.layout, self.family.n_predictors
        magnitudes = magnitudes if runs == 1 else np.tile(magnitudes, runs)
        levels = magnitudes == 1 if layout.n_sparse else None
        return Units(magnitudes / typical.step, typical.information, self.totals.n_rows, levels, layout.n_dense * runs)

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """Each working column's largest absolute value, or near enough, over all the rows."""
        return self.blocks.reduce(lambda block: block.design.magnitudes(), np.maximum)

    @cached_property
    def rough_magnitudes(self) -> np.ndarray:
        """A sample's, if it holds every column. They may steer, but not decide."""
        if self.sample is not None and self.sample.rough_magnitudes.all():
            return self.sample.rough_magnitudes
        return self.magnitudes

    def first_point(self, coef: np.ndarray, information: Information = None) -> Point:
        """`at`, in a pass that may find the magnitudes too."""
        if "magnitudes" in vars(self):
            return self.at(coef, information)
        rough = None if self.basis.layout.n_sparse or self.sample is None else self.rough_magnitudes
        summary, magnitudes = self.kernel.measuring(self.blocks, self.family.shaped(coef), information, rough)
        if magnitudes is not None:
            vars(self)["magnitudes"] = magnitudes
        return self._point(coef, *summary)
