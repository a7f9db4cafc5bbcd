"""The panels of each plot of a fit, and which plot suits it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.formula.encoding import Matrix
from galton.formula.syntax import Name, column_names, compact, label
from galton.inference.axes import names_in
from galton.inference.diagnostics import require_leverage
from galton.inference.populations import require_settable
from galton.inference.scores import Ranking
from galton.present.entries import Wording
from galton.present.plots import boundary, classes, coefficients, convergence, curves, discrete, ranking, residuals
from galton.present.plots.caterpillar import caterpillars
from galton.present.plots.composing import (
    EXPERIENCE,
    RANKING,
    panels_of,
)
from galton.present.plots.findings import Findings
from galton.present.plots.forest import Forest
from galton.present.plots.marks import Panel
from galton.present.plots.sample import Sample, Variable
from galton.present.plots.smooths import smooths
from galton.present.plots.surface import surface, tensor_pairs
from galton.present.publication import ratio_name
from galton.present.text import listed
from galton.reports import comparisons
from galton.results.result import Result
from galton.scoring.evaluating import score
from galton.scoring.rows import training_rows
from galton.scoring.scores import Scores

RESIDUAL = {
    "residuals": residuals.against_fitted,
    "qq": residuals.quantiles,
    "scale": residuals.scale,
    "leverage": residuals.leverage,
}
MOST_EFFECTS = MOST_LINES = 12


def _widest_first(variable: Variable) -> float:
    return -(len(variable.levels) or math.inf)


@dataclass(eq=False)
class Gallery:
    """A fit's plots, which share the passes over its rows."""

    result: Result
    level: float = 0.95
    terms: str | Sequence[str] | None = None
    exponentiate: bool = False
    at: Mapping[str, Any] = field(default_factory=dict)
    reference: Any = None
    against: Any = None
    bands: int | None = None
    wording: Wording = field(default_factory=Wording)
    limits: tuple[np.ndarray, np.ndarray] | None = None  # of the coefficients, if not Wald's

    def __post_init__(self) -> None:
        self.model = self.result.model

    @cached_property
    def sample(self) -> Sample:
        trained = self.result.trained("This plot").ungrouped  # net of random effects, rows would hide any misfit
        with trained.unchanged(columns=True):
            return Sample.of(self.model, trained.training.pairs, self.wording)

    @cached_property
    def ranked(self) -> list[Ranking]:
        with self.result.trained("This plot").unchanged() as estimate:
            return ranking.rank_rows(self.model, estimate.likelihood.source)

    def evaluated(self, by: Sequence[str] = ()) -> Scores:
        trained = self.result.trained("This plot")
        with trained.unchanged(columns=bool(by) or self.against is not None):
            rows = training_rows(trained, by, self.against)
            return score(self.model, *rows, self.bands, level=self.level, crossed=False)

    @cached_property
    def scores(self) -> Scores:
        return self.evaluated()

    @cached_property
    def factors(self) -> list[str]:
        """The columns that the terms and the groups read."""
        formula = self.model.predictors.encoding.formula
        nodes = [*formula.variables, *(node for grouping in formula.groupings for node in grouping.by)]
        return list(dict.fromkeys(name for node in nodes for name in column_names(node)))

    def findings(self, kind: str) -> Findings:
        self.model.family.require_mean()
        if kind == "one_way":
            if not (by := names_in(self.terms, "terms") or self.factors[:MOST_EFFECTS]):
                raise DataError("The model has no predictors. For other columns, use evaluate(data, by=…).plot().")
            return self.evaluated(by).findings
        if self.model.response.classes and self.against is None:
            return Findings(self.model, ranked=self.ranked)
        return self.scores.findings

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
        return coefficients.forest(self.model, limits, self.level, self.exponentiate, self.wording, self.terms)

    @cached_property
    def n_columns(self) -> int:
        predictors = self.model.predictors
        if isinstance(predictors, Matrix):
            return predictors.n_columns
        return len({name for variable in predictors.formula.variables for name in column_names(variable)})

    @cached_property
    def natural(self) -> str:
        if not self.model.family.has_mean or self.model.absorbs:
            return "coefficients"
        if self.model.curves:
            if not self.result.rows:
                return "smooths"
            one_surface = len(self.sample.predictors) == 2 and tensor_pairs(self.sample)
            return "curve" if self._curve_axes() else "surface" if one_surface else "effects"
        # A third column may be the constant one that textbooks' files begin with.
        if not self.result.rows or not 0 < self.n_columns <= 2 + bool(
            self.model.aliases or not self.model.predictors.intercept
        ):
            return "coefficients"
        classifier, predictors = self.model.response.classes, self.sample.predictors
        if self._has_boundary():
            return "boundary"
        if not classifier and len(predictors) == 2 and self._curve_axes() and curves.interacting(self.sample):
            return "interaction" if all(variable.levels for variable in predictors) else "curve"
        return "curve" if self._curve_axes() and (classifier or len(predictors) == 1) else "coefficients"

    def panels(self, kind: str) -> list[Panel]:
        model = self.model
        if kind in (*RANKING, *EXPERIENCE):
            return panels_of(self.findings(kind), kind, self.wording)
        if kind in ("diagnostics", "binned", *RESIDUAL):
            return self._diagnostics(kind)
        if kind in ("coefficients", "forest"):
            return [self.forest]
        if kind in ("effects", "curve", "boundary", "surface") and model.absorbs:
            raise DataError(f'The {kind} plot isn\'t drawn with absorbed effects. Try "ratio", or means().')
        if kind == "interaction":
            return self._interactions()
        if kind == "ratio":
            return self._ratios()
        if kind == "probabilities":
            if not model.family.per_class:
                raise DataError('The probabilities plot is for an ordinal or multinomial model. Try "effects".')
            columns = self._columns() or self.sample.predictors[:MOST_EFFECTS]
            return [partial(classes.stacked, self.sample, along) for along in columns]
        if kind == "effects":
            smoothed = {name for node in model.predictors.encoding.formula.smooths for name in column_names(node)}
            curves_first = sorted(self.sample.predictors, key=lambda own: bool(own.levels) or own.name not in smoothed)
            columns = self._columns() or curves_first[:MOST_EFFECTS]
            pairs = [pair for pair in tensor_pairs(self.sample) if set(pair) <= set(columns)][:MOST_EFFECTS]
            return curves.effects(self.sample, columns, self.level) + [partial(surface, self.sample, *x) for x in pairs]
        if kind == "smooths":
            return smooths(model, self.level, self.wording)
        if kind == "surface":
            return self._surfaces()
        if kind == "caterpillar":
            return caterpillars(model, self.level)
        if kind == "trace":
            return self._trace()
        if kind == "boundary" and self.sample and self._has_boundary():
            return [partial(boundary.boundary, self.sample)]
        if kind == "curve" and (axes := self._curve_axes()):
            return [partial(curves.curve, self.sample, *axes, self.level)]
        needed = (
            "a classifier on two numeric columns" if kind == "boundary" else "one column, or one and a small factor"
        )
        raise DataError(f'The {kind} plot needs a model of {needed}. Try the "effects" plot.')

    def _has_boundary(self) -> bool:
        predictors, classifier = self.sample.predictors, self.model.response.classes and self.model.family.has_mean
        return bool(classifier) and len(predictors) == 2 and not any(variable.levels for variable in predictors)

    def _surfaces(self) -> list[Panel]:
        pairs = [tuple(named)] if (named := self._columns()) else tensor_pairs(self.sample)[:MOST_EFFECTS]
        if not pairs or len(pairs[0]) != 2 or any(variable.levels for variable in pairs[0]):
            raise DataError('The surface plot needs a term te(x, z), or two numeric columns: terms=["x", "z"].')
        return [partial(surface, self.sample, across, up) for across, up in pairs]

    def _curve_axes(self) -> tuple[Variable, Variable | None] | None:
        """The column to run along, and the factor to colour by."""
        predictors = sorted(self.sample.predictors, key=_widest_first)
        if len(predictors) == 2 and curves.can_group(self.sample, predictors[1]):
            return predictors[0], predictors[1]
        return (predictors[0], None) if len(predictors) == 1 else None

    def _columns(self) -> list[Variable]:
        """Those that `terms` names, if it was given."""
        known = {variable.name: variable for variable in self.sample.predictors}
        if not known:
            raise DataError("The model has no predictor that varies, so it has no effects to draw.")
        nodes = {compact(label(node)): column_names(node) for node in self.model.predictors.encoding.shapes}
        columns: list[str] = []
        for name in names_in(self.terms, "terms"):
            parts = [name] if name in known or compact(name) in nodes else re.split(r"[:*]", name)
            columns += [column for part in parts for column in nodes.get(compact(part), [part])]
        if unknown := [name for name in columns if name not in known]:
            raise OptionError(f"terms names the model's columns ({listed(list(known))}); got {unknown[0]!r}.")
        return [known[name] for name in dict.fromkeys(columns)]

    def _interactions(self) -> list[Panel]:
        named, sample = self._columns(), self.sample
        if self.terms is not None and len(named) != 2:
            raise OptionError("For the interaction plot, terms names two columns: one to run along, and one for lines.")
        pairs = [named] if named else [sorted(pair, key=_widest_first) for pair in curves.interacting(sample)]
        if not pairs:
            raise DataError('The model has no interaction. Write one as a * b, or name two columns: terms=["a", "b"].')
        outcomes = map(str, self.model.response.classes) if self.model.family.per_class else [""]
        titles, panels = list(outcomes), list[Panel]()
        for along, by in pairs[:MOST_EFFECTS]:
            if len(by.levels) > MOST_LINES and by.name not in self.at:
                raise DataError(
                    f"{by.name} has over {MOST_LINES} levels, too many for a line each. Choose some with at."
                )
            series, held = comparisons.adjusted_means(self.result.trained("This plot"), along, by, self.at, self.level)
            remark = "".join(f", at {name} = {value}" for name, value in held)
            panels += [
                partial(curves.interaction, sample, *own, remark, self.level)
                for own in zip(series, titles, strict=True)
            ]
        return panels

    def _ratios(self) -> list[Panel]:
        sample, encoding = self.sample, self.model.predictors.encoding
        absorbed = encoding.formula.absorbed_among([variable.name for variable in sample.predictors])
        numbers = [variable for variable in sample.predictors if not variable.levels and variable.name not in absorbed]
        curved = {name for node in encoding.shapes if not isinstance(node, Name) for name in column_names(node)}
        columns = self._columns() or [variable for variable in numbers if variable.name in curved] or numbers
        if not columns or (self.reference is not None and len(columns) > 1):
            raise OptionError('Name one column for the ratio plot, as in terms="age" (--terms age).')
        require_settable(encoding, [variable.name for variable in columns])
        measure, trained = ratio_name(self.model) if self.exponentiate else None, self.result.trained("This plot")
        panels: list[Panel] = []
        for along in columns[:MOST_EFFECTS]:
            by, place = curves.partner(sample, along), comparisons.reference_place(along, self.reference)
            for at, part in enumerate(self.model.family.part_titles(sample.model.response_label)):
                series = comparisons.against_reference(trained, sample, along, by, place, self.level, bool(measure), at)
                if not part or (series.values != bool(measure)).any():  # else the part doesn't hold this column
                    panels.append(partial(curves.against_reference, sample, series, place, measure, self.level, part))
        return panels

    @cached_property
    def outcomes(self) -> discrete.Outcomes:
        trained = self.result.trained("This plot")
        with trained.unchanged() as estimate:
            return discrete.Outcomes.of(self.model, estimate, trained.training.weighing)

    def _diagnostics(self, kind: str) -> list[Panel]:
        family = self.model.family
        if kind != "diagnostics":
            return [self._residual_panel(kind)]
        if family.per_class:
            return [self._residual_panel("binned"), self._residual_panel("qq")]
        kinds = ["residuals", "qq", "scale"] if family.continuous else ["residuals"]
        if family.has_mean and not family.continuous:
            kinds += ["binned", "qq" if self.outcomes.have_distribution else "scale"]
        return [self._residual_panel(name) for name in kinds + ["leverage"] * self.has_leverage]

    def _residual_panel(self, kind: str) -> Panel:
        family = self.model.family
        if kind == "qq" and family.has_mean and not family.continuous and self.outcomes.have_distribution:
            return partial(discrete.quantiles, self.outcomes)
        if family.per_class:
            if kind not in ("residuals", "binned"):
                raise DataError(f'The {kind} plot needs one linear predictor. Try "residuals".')
            return partial(ranking.calibration, self.model, self.ranked, as_residuals=True)
        if kind == "binned":
            if not family.has_mean:
                raise DataError('A conditional model has no fitted means to bin by. Try "residuals".')
            return partial(discrete.binned, self.outcomes)
        if kind == "leverage":
            require_leverage(family)
            self.result.trained("Leverage").informed("The leverage plot")
        return partial(RESIDUAL[kind], self.residuals)

    def _trace(self) -> list[Panel]:
        losses, coefs = self.result.trace()
        if len(losses) < 2:
            raise DataError("This fit has no steps to trace. Try solver=galton.GradientDescent().")
        paths: list[Panel] = [partial(convergence.paths, self.model.names, coefs.T)] if len(coefs) else []
        return [partial(convergence.loss, losses), *paths]
