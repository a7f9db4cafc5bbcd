"""Half the deviance of a generalized linear model, over any source of blocks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton.errors import DataError
from galton.families.family import Curvature, Family
from galton.families.multinomial import Multinomial
from galton.linalg.basis import Basis
from galton.linalg.blas import single_threaded_blas
from galton.linalg.block import Block, thin
from galton.linalg.design import Design, Layout
from galton.linalg.gram import Gram
from galton.linalg.rank import FLOAT64_PRECISION, GROWTH_LIMIT, by_precedence, find_basis
from galton.objectives.objective import Point, Scale
from galton.sources.source import Source

MAX_CURVATURE_WIDTH = 10_000
MAX_BORDER_CELLS = 250_000_000
SAMPLE_STRIDE = 10
UNSQUARABLE = "A predictor or weight is too large or too small to square (beyond 1e±140). Rescale it."


@dataclass(frozen=True, slots=True)
class Totals:
    n_rows: int
    weight: float
    response: np.ndarray  # its weighted sum; by class for a multinomial
    absolute: float  # the same for its absolute value
    saturated: float  # the loss of a perfect fit
    has_offset: bool
    n_obs: int  # with each row counted as often as its frequency says

    @staticmethod
    def of(blocks: Source[Block], family: Family) -> Totals:
        def summarise(block: Block) -> tuple[int, float, np.ndarray, float, float, int, int]:
            y, saturated = block.y, family.saturated_loss(block.y)
            weight = len(y) if block.weights is None else block.weights.sum()
            if isinstance(family, Multinomial):
                response = np.bincount(y.astype(np.intp), block.weights, family.n_classes).astype(float)
            else:
                response = np.array([block.total(y)])
            absolute = block.total(np.abs(y)) if family.mean_range[0] < 0 else response[0]
            return (
                len(y),
                weight,
                response,
                absolute,
                0.0 if saturated is None else block.total(saturated),
                block.offset is not None,
                block.n_obs,
            )

        n_rows, weight, response, absolute, saturated, offsets, n_obs = blocks.reduce(summarise)
        return Totals(n_rows, weight, response, absolute, saturated, bool(offsets), n_obs)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Coefficients are those of `basis`, one run after another if the family has several predictors."""

    source: Source[Block]  # in the design's own columns
    family: Family
    totals: Totals
    basis: Basis
    intercept: bool  # whether the design's first column is one
    precision: np.ndarray | float = FLOAT64_PRECISION  # of each column's values
    precedence: np.ndarray | None = None  # of dependent columns, the highest is dropped; by default the last

    @staticmethod
    def of(
        source: Source[Block],
        family: Family,
        layout: Layout,
        intercept: bool,
        precision: np.ndarray | float = FLOAT64_PRECISION,
        precedence: np.ndarray | None = None,
    ) -> Likelihood:
        totals = Totals.of(source, family)
        return Likelihood(source, family, totals, Basis.plain(layout), intercept, precision, precedence)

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
    def width(self) -> int:
        return len(self.basis.kept) * self.family.n_predictors

    @property
    def keeps_intercept(self) -> bool:
        """Only a large factor, which is taken first, can alias it."""
        return self.intercept and bool(self.basis.kept[0] == 0)

    @property
    def is_costly(self) -> bool:
        """Whether a curvature takes as long as ten gradients or more."""
        return self.basis.layout.n_dense > 300

    def fixed_order(self) -> AbstractContextManager[None]:
        """Keeps BLAS from sharing sums among threads, which it doesn't do with small ones anyway."""
        return single_threaded_blas() if self.totals.n_rows * self.width > 10_000 else nullcontext()

    def at(self, coef: np.ndarray, curvature: Curvature = None) -> Point:
        loss, score, gram = self.blocks.reduce(partial(_summarise, self.family, self.family.shaped(coef), curvature))
        return Point(coef, loss - self.totals.saturated, -score.ravel("F"), gram)

    def constant(self) -> float:
        """What the log-likelihood holds besides the deviance. Classes, each from one trial, have none."""
        if self.family.name in ("binomial", "multinomial") and not self.totals.saturated:
            return 0.0
        return self.source.reduce(self.family.likelihood_constant)

    def with_family(self, family: Family) -> Likelihood:
        other = replace(self, family=family)
        vars(other).update(blocks=self.blocks, **{k: v for k, v in vars(self).items() if k == "magnitudes"})
        return other

    def over(self, source: Source[Block]) -> Likelihood:
        """The same model on other rows."""
        return replace(self, source=source, totals=Totals.of(source, self.family))

    def only(self, columns: np.ndarray) -> Likelihood:
        """The model with just these of the design's columns, as a design of its own."""
        layout = self.basis.layout.select(columns)
        source = self.source.map(
            lambda block: block.with_design(Design(layout, block.design.dense, block.design.sparse))
        )
        precision = self.precision[columns] if isinstance(self.precision, np.ndarray) else self.precision
        intercept = self.intercept and 0 in columns[:1]
        return Likelihood(source, self.family, self.totals, Basis.plain(layout), intercept, precision)

    @cached_property
    def sample(self) -> Likelihood | None:
        """A tenth of the rows, if that is enough to steer by."""
        if self.totals.n_rows < SAMPLE_STRIDE * max(1500, 50 * self.width):
            return None
        layout, n_rows = self.basis.layout, self.totals.n_rows // SAMPLE_STRIDE
        rows_per_part = 25_000 if layout.n_sparse else 300_000 // (layout.n_dense + 8) // self.family.n_predictors + 1
        source = self.source.in_at_most(max(n_rows // rows_per_part // 2 * 2, 1 + (n_rows > rows_per_part)))
        sample = self.over(source.transform(partial(thin, stride=SAMPLE_STRIDE)).cache())
        low, high = self.family.mean_range
        means = sample.totals.response / max(sample.totals.weight, 1e-300)
        return sample if sample.totals.n_rows and ((means > low) & (means < high)).all() else None

    @cached_property
    def typical_mean(self) -> float:
        """A valid mean of the response's own size."""
        if isinstance(self.family, Multinomial):
            return 1 / self.family.n_classes
        totals, family = self.totals, self.family
        mean = float(totals.response[0] / totals.weight)
        if 0 < mean < family.mean_range[1] and family.link.built_in and family.name != "gaussian":
            return mean
        candidates = (mean, totals.absolute / totals.weight, 0.5)
        return next((value for value in candidates if value and np.isfinite(family.link.at(value))), 1.0)

    @cached_property
    def units(self) -> tuple[float, float]:
        """The change in the predictor that changes a typical mean by its own size, and `Scale.information`."""
        family, mean = self.family, self.typical_mean
        size = min(max(abs(mean), self.totals.absolute / self.totals.weight), family.mean_range[1] - mean)
        size = mean if isinstance(family, Multinomial) else size or 1.0
        variance = family.variance(np.float64(mean))  # type: ignore[arg-type]
        return size / abs(family.link.slope_at(mean)), self.totals.weight * size * size / variance

    @cached_property
    def rough_magnitudes(self) -> np.ndarray:
        """A sample's, if it holds every column. They may steer, but not decide."""
        if self.sample is not None and self.sample.rough_magnitudes.all():
            return self.sample.rough_magnitudes
        return self.magnitudes

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """Each working column's largest absolute value, or near enough, over all the rows."""
        return self.blocks.reduce(lambda block: block.design.magnitudes(), np.maximum)

    def first_point(self, coef: np.ndarray, curvature: Curvature = None) -> Point:
        """`at`, in a pass that also tests the rough magnitudes on every row, to spare a slow pass for exact ones."""
        rough, summarise = self.rough_magnitudes, partial(_summarise, self.family, self.family.shaped(coef), curvature)
        if "magnitudes" in vars(self) or self.basis.layout.n_sparse:
            return self.at(coef, curvature)
        probe = np.cos(np.arange(len(rough)) * 2.4)  # a far value in any column shows in this combination
        probe = (probe + np.sign(probe)) / rough
        limit = 4 * np.sqrt(len(rough))

        def with_far_rows(block: Block) -> tuple[float, np.ndarray, Gram | None, int]:
            return *summarise(block), int(np.abs(block.design.times(probe)).max(initial=0.0) > limit)

        loss, score, gram, far = self.blocks.reduce(with_far_rows)
        if not far:
            vars(self)["magnitudes"] = rough
        return Point(coef, loss - self.totals.saturated, -score.ravel("F"), gram)

    @cached_property
    def scale(self) -> Scale:
        return self.scale_for(self.magnitudes)

    def scale_for(self, magnitudes: np.ndarray) -> Scale:
        unit, information = self.units
        magnitudes = magnitudes if self.family.n_predictors == 1 else np.tile(magnitudes, self.family.n_predictors)
        levels = magnitudes == 1 if self.basis.layout.n_sparse else None
        return Scale(magnitudes / unit, information, self.totals.n_rows, levels, self.is_costly)

    def conditioned(
        self,
        limit: float = GROWTH_LIMIT,
        weights: Callable[[Block], np.ndarray] | None = None,
        gram: Gram | None = None,
    ) -> Likelihood:
        """In a well-conditioned basis, without aliased columns. Other `weights` than the rows' own drop nothing."""

        def gram_of(basis: Basis) -> Gram:
            return self.source.reduce(
                lambda block: basis.working(block.design).gram(weights(block) if weights else block.weights)
            )

        gram = gram or gram_of(self.basis)
        if weights and not ((gram.diagonal() > 1e-280) & (gram.diagonal() < 1e280)).all():
            return self
        self._require_representable(gram.diagonal())
        basis, _ = find_basis(gram_of, self.basis, gram, 0.0 if weights else self.precision, self.totals.weight, limit)
        if self.precedence is not None and self.basis.is_plain and basis.aliases:
            chosen = by_precedence(basis, self.precedence, np.sqrt(gram.diagonal()))
            if chosen is not basis:
                chosen, _ = find_basis(gram_of, chosen, gram_of(chosen), self.precision, self.totals.weight, limit)
                basis = chosen if len(chosen.kept) == len(basis.kept) else basis
        return self if basis is self.basis else replace(self, basis=basis)

    def _require_representable(self, squares: np.ndarray) -> None:
        if (odd := ~((squares > 1e-280) & (squares < 1e280))).any() and not self.are_empty(odd):
            raise DataError(UNSQUARABLE)

    def are_empty(self, columns: np.ndarray) -> bool:
        """Whether the marked working columns are zero in every row."""
        return not self.blocks.reduce(lambda block: block.total(block.design.apply(np.abs).times(columns * 1.0)))

    def require_manageable(self) -> None:
        absorbed = self.basis.layout.width - self.basis.layout.n_free
        free = self.width - absorbed
        if free > MAX_CURVATURE_WIDTH or free * absorbed > MAX_BORDER_CELLS:
            limit = min(MAX_CURVATURE_WIDTH, MAX_BORDER_CELLS // max(absorbed, 1))
            besides = f" besides those of its largest factor ({absorbed:,})" if absorbed else ""
            raise DataError(
                f"The model has {free:,} coefficients{besides}; without a penalty the limit is {limit:,}. "
                "Use fewer terms or levels, or a penalty (alpha=)."
            )


def _summarise(
    family: Family, coef: np.ndarray, curvature: Curvature, block: Block
) -> tuple[float, np.ndarray, Gram | None]:
    loss, score, weight = family.terms(block.y, block.predictor(coef), curvature)
    if weight is not None and weight.strides == (0,):  # least squares, whose Gram matrix brings the rows into cache
        gram = family.gram(block, weight)
        return block.total(loss), block.design.transposed_times(block.weighted(score)), gram
    gradient = block.design.transposed_times(block.weighted(score))
    return block.total(loss), gradient, None if weight is None else family.gram(block, weight)
