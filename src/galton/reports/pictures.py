"""Choose and draw a fit's plots."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from galton.errors import DataError, OptionError
from galton.formula.encoding import Matrix
from galton.formula.syntax import column_names
from galton.inference.bands import Bands
from galton.inference.diagnostics import require_leverage
from galton.inference.scores import Ranking
from galton.inference.tails import require_level
from galton.linalg.block import Block
from galton.options import unknown_option
from galton.present.entries import Wording
from galton.present.plots import boundary, coefficients, convergence, curves, ranking, residuals
from galton.present.plots.composing import RANKING, compose, kind_named, ranking_panel, saved
from galton.present.plots.forest import Forest
from galton.present.plots.marks import Panel
from galton.present.plots.sample import Sample, Variable
from galton.present.style import image_format
from galton.present.text import listed
from galton.results.result import Result

RESIDUAL = {
    "residuals": residuals.against_fitted,
    "qq": residuals.quantiles,
    "scale": residuals.scale,
    "leverage": residuals.leverage,
}
KINDS = ("fit", "curve", "boundary", "coefficients", "effects", "diagnostics", *RESIDUAL, *RANKING,
          "trace", "cv", "path")  # fmt: skip
OPTIONS = ("path", "size", "level", "terms", "exponentiate")
MOST_EFFECTS = 12


def plot(result: Result, kind: str | None = None, **options: Any) -> Figure:
    for name in options.keys() - OPTIONS:
        raise unknown_option(name, OPTIONS)
    kind, path, size = kind_named(kind, KINDS), options.pop("path", None), options.pop("size", None)
    if path is not None:
        image_format(path)
    if size is not None and not (
        np.shape(size) == (2,) and all(isinstance(x, Real) and 1 <= float(x) <= 50 for x in size)
    ):
        raise OptionError(f"size is a panel's width and height in inches, such as (6, 4); got {size!r}.")
    if kind in ("cv", "path"):
        if result.path is None:
            raise DataError(f'The {kind} plot is for a fit with alpha="cv". For a path alone, see galton.path.')
        figure = result.path.plot(kind)
        if size:
            figure.set_size_inches(size)
        return saved(figure, path)
    gallery = Gallery(result, **options)
    kind = gallery.natural if kind == "fit" else kind
    size = size or (gallery.forest.size if kind == "coefficients" else None)
    return saved(compose(gallery.panels(kind), size), path)


@dataclass(eq=False)
class Gallery:
    """A fit's plots, which share the passes over its rows."""

    result: Result
    level: float = 0.95
    terms: str | Sequence[str] | None = None
    exponentiate: bool = False
    limits: tuple[np.ndarray, np.ndarray] | None = None  # of the coefficients, if not Wald's

    def __post_init__(self) -> None:
        self.model = self.result.model
        require_level(self.level)

    @cached_property
    def sample(self) -> Sample:
        trained = self.result.trained("This plot")
        with trained.unchanged(columns=True):
            return Sample.of(self.model, trained.training.pairs)

    @cached_property
    def ranked(self) -> list[Ranking]:
        with self.result.trained("This plot").unchanged() as estimate:
            return ranking.rank_rows(self.model, estimate.likelihood.source)

    @cached_property
    def bands(self) -> Bands:
        family, coef = self.model.family, self.model.coef

        def summarise(block: Block) -> Bands:
            eta, weights = block.predictor(coef), block.weighted(np.ones(len(block)))
            return Bands.of(family, block.y, eta, weights, block.offset)

        with self.result.trained("This plot").unchanged() as estimate:
            return estimate.likelihood.source.reduce(summarise)

    @cached_property
    def has_leverage(self) -> bool:
        try:
            require_leverage(self.model.family)
            return bool(self.result.trained("Leverage").informed("Leverage"))
        except DataError:
            return False

    @cached_property
    def residuals(self) -> residuals.Residuals:
        with self.result.trained("This plot").unchanged() as estimate:
            return residuals.Residuals.of(self.model, estimate, self.has_leverage)

    @cached_property
    def forest(self) -> Forest:
        limits = self.limits or self.model.wald_limits(self.level)
        return coefficients.forest(self.model, limits, self.level, self.exponentiate, Wording(), self.terms)

    @cached_property
    def n_columns(self) -> int:
        predictors = self.model.predictors
        if isinstance(predictors, Matrix):
            return predictors.n_columns
        return len({name for variable in predictors.formula.variables for name in column_names(variable)})

    @cached_property
    def natural(self) -> str:
        if not self.model.family.has_mean:
            return "coefficients"
        # A third column may be the constant one that textbooks' files begin with.
        if not self.result.rows or not 0 < self.n_columns <= 2 + bool(
            self.model.aliases or not self.model.predictors.intercept
        ):
            return "coefficients"
        classifier, predictors = self.model.response.classes, self.sample.predictors
        if classifier and len(predictors) == 2 and not any(variable.levels for variable in predictors):
            return "boundary"
        return "curve" if self._curve_axes() and (classifier or len(predictors) == 1) else "coefficients"

    def panels(self, kind: str) -> list[Panel]:
        model = self.model
        if kind in RANKING:
            return [ranking_panel(model, self.ranked if model.response.classes else self.bands, kind)]
        if kind == "diagnostics" or kind in RESIDUAL:
            return self._diagnostics(kind)
        if kind == "coefficients":
            return [self.forest]
        if kind == "effects":
            return [partial(curves.effect, self.sample, along, self.level) for along in self._effect_columns()]
        if kind == "trace":
            return self._trace()
        if kind == "boundary" and self.sample and self.natural == kind:
            return [partial(boundary.boundary, self.sample)]
        if kind == "curve" and (axes := self._curve_axes()):
            return [partial(curves.curve, self.sample, *axes, self.level)]
        needed = (
            "a classifier on two numeric columns" if kind == "boundary" else "one column, or one and a small factor"
        )
        raise DataError(f'The {kind} plot needs a model of {needed}. Try the "effects" plot.')

    def _curve_axes(self) -> tuple[Variable, Variable | None] | None:
        """The column to run along, and the factor to colour by."""
        predictors = sorted(self.sample.predictors, key=lambda variable: -(len(variable.levels) or math.inf))
        if len(predictors) == 2 and curves.can_group(self.sample, predictors[1]):
            return predictors[0], predictors[1]
        return (predictors[0], None) if len(predictors) == 1 else None

    def _effect_columns(self) -> list[Variable]:
        known = {variable.name: variable for variable in self.sample.predictors}
        if not known:
            raise DataError("The model has no predictor that varies, so it has no effects to draw.")
        names = [self.terms] if isinstance(self.terms, str) else self.terms or list(known)[:MOST_EFFECTS]
        if unknown := [name for name in names if name not in known]:
            raise OptionError(f"terms names the model's columns ({listed(list(known))}); got {unknown[0]!r}.")
        return [known[name] for name in names]

    def _diagnostics(self, kind: str) -> list[Panel]:
        if self.model.family.per_class:
            if kind not in ("diagnostics", "residuals"):
                raise DataError(f'The {kind} plot needs one linear predictor. Try "residuals".')
            binned: Panel = partial(ranking.calibration, self.model, self.ranked, as_residuals=True)
            return [binned, *(self.panels("roc") if kind == "diagnostics" else ())]
        if kind == "leverage":
            require_leverage(self.model.family)
            self.result.trained("Leverage").informed("Leverage")
        names = [kind] if kind in RESIDUAL else [name for name in RESIDUAL if name != "leverage" or self.has_leverage]
        return [partial(RESIDUAL[name], self.residuals) for name in names]

    def _trace(self) -> list[Panel]:
        losses, coefs = self.result.trace()
        if len(losses) < 2:
            raise DataError("This fit took no steps, so it has no trace. Try solver=galton.GradientDescent().")
        paths: list[Panel] = [partial(convergence.paths, self.model.names, coefs.T)] if len(coefs) else []
        return [partial(convergence.loss, losses), *paths]
