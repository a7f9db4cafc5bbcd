"""The fitted model."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.formula.encoding import InputKind, Predictors
from galton.inference.blind_spots import BlindSpots, Variances
from galton.inference.mean_function import MeanFunction
from galton.inference.tails import critical_value, hotelling_test, joint_test, two_sided
from galton.linalg.basis import Alias
from galton.linalg.covariance import Covariance
from galton.model.base_levels import groups_or_base, or_base
from galton.model.groups import GroupEffects
from galton.model.ranges import Ranges
from galton.model.response import Response
from galton.model.smooths import Curve
from galton.model.weights import Weights, remarks_on
from galton.tables import Level

LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}


@dataclass(frozen=True)
class Statistics:
    """NaN where a fit has no such figure."""

    n_obs: int  # with each row counted as often as its frequency says
    n_dropped: int  # incomplete rows
    df_resid: int | float  # this, `n_parameters` and `rank` are effective numbers if there are smooths
    deviance: float
    null_deviance: float
    dispersion: float
    loglik: float
    n_parameters: int | float  # as AIC counts them, with the dispersion or theta
    converged: bool
    n_rows: int  # as the data holds them
    rank: int | float
    n_separated: int = 0  # rows left out because they are predicted perfectly
    settings_se: tuple[float, ...] = ()  # of the family's `logged` settings, such as theta, where they have one
    log_sd_se: float = math.nan  # of a mixed model's residual standard deviation
    restricted: bool = False  # whether `loglik` is REML's
    within_deviance: float = math.nan  # of a least squares model's absorbed effects alone


@dataclass(frozen=True)
class Testing:
    """How an estimate over its standard error is judged."""

    df: float  # of t; infinite for the normal, and 0 where nothing can be tested
    own_df: tuple[float, ...] = ()  # each coefficient's, where they differ; `df` is then the least
    untestable: tuple[int, ...] = ()  # coefficients whose variance is zero by construction
    pinned: tuple[int, ...] = ()  # coefficients that binding constraints leave no freedom


@dataclass(frozen=True)
class Provenance:
    """How the model came about."""

    data: str = ""  # the file's name
    columns: tuple[str, ...] = ()  # all of the table's, in order, for matching a file without a header
    has_header: bool = True
    family_inferred: bool = False
    method: str = "maximum likelihood"
    firth: bool = False
    descended: bool = False  # by a gradient solver
    alpha: float = 0.0
    cov: str = "classical"
    cov_details: str = ""
    notes: tuple[str, ...] = ()  # on the fit: what was dropped, and what to be careful of
    cautions: tuple[str, ...] = ()  # those notes that put every standard error in doubt
    reading_notes: tuple[str, ...] = ()  # on the file
    missing: tuple[str, ...] = ()  # the user's markers, which hold for new data too
    first_years: tuple[tuple[Level, ...], ...] = ()  # each date column, and the earliest year that two digits may mean
    labels: tuple[tuple[str, ...], ...] = ()  # each of the model's columns that the file describes, and its label
    subset: str = ""  # the condition that chose the rows
    n_outside: int = 0  # rows that don't meet it
    selection: str = ""  # how the data chose the terms, and what that does to the tests
    constraints: str = ""  # monotone and bounds, in words
    binding: str = ""  # which of them bind, and what that does to the errors

    def label(self, name: str) -> str:
        """What a table or a plot calls a column."""
        return self._labels.get(name, name)

    @cached_property
    def _labels(self) -> dict[str, str]:
        counts = Counter(pair[-1] for pair in self.labels)
        return {name: text if counts[text] == 1 else f"{text} ({name})" for name, text in self.labels}


@dataclass(frozen=True, eq=False)
class Model:
    predictors: Predictors
    response: Response
    family: Family
    coef: np.ndarray  # zero for an aliased column; a multinomial's run class by class; thresholds first
    covariance: Covariance | None
    aliases: tuple[Alias, ...]
    statistics: Statistics
    provenance: Provenance
    testing: Testing
    weights: tuple[Weights, ...] = ()
    blind_spots: BlindSpots | None = None  # of a robust covariance that may have some
    groups: tuple[GroupEffects, ...] = ()
    freedom: np.ndarray | None = None  # a change in the coefficients that, with the groups' own, moves no training row
    ranges: Ranges | None = None  # of the training rows, once they have been measured
    centres: np.ndarray | None = None  # likewise, the mean of each column of the design
    curves: tuple[Curve, ...] = ()  # of its smooths

    @cached_property
    def or_base(self) -> Model:
        """The model that takes a level which it never saw for the base level."""
        return replace(
            self, predictors=or_base(self.predictors.encoding), groups=tuple(map(groups_or_base, self.groups))
        )

    @property
    def absorbs(self) -> bool:
        return bool(self.groups) and not self.is_mixed

    @property
    def has_constant(self) -> bool:
        """An intercept, or absorbed effects in its place."""
        return self.predictors.intercept or self.absorbs

    @property
    def shrunk_df(self) -> float:
        """The degrees of freedom that the smooths' penalties take away."""
        return sum(curve.most_edf - curve.edf for curve in self.curves)

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what the absorbed effects leave."""
        within = self.statistics.within_deviance
        share = max(1 - self.statistics.deviance / within, 0.0) if within else math.nan
        return share if within > 1e-24 * self.statistics.null_deviance else math.nan

    @property
    def inputs(self) -> dict[str, InputKind]:
        """The columns that a prediction reads."""
        own = self.predictors.encoding.inputs
        return {name: kind for each in self.groups for name, kind in each.groups.inputs.items()} | own

    @property
    def is_mixed(self) -> bool:
        return any(each.spread for each in self.groups)

    @property
    def intraclass_correlations(self) -> list[float]:
        """Each grouping's share of the variance, where all are intercepts; for classes, of a latent response's."""
        variances = [each.spread.covariance[0, 0] for each in self.groups if each.spread]
        family, plain = self.family, all(each.groups.names == ["Intercept"] for each in self.groups)
        residual = LATENT_VARIANCES.get(family.link.name, math.nan) if family.classifies else math.nan
        residual = (
            self.statistics.dispersion
            if family.least_squares and not any(each.kind == "prior" for each in self.weights)
            else residual
        )
        return [float(own / (sum(variances) + residual)) if plain else math.nan for own in variances]

    @cached_property
    def names(self) -> list[str]:
        labels, names = self.family.predictor_names(self.response.classes), self.predictors.names
        if thresholds := self.family.threshold_names(self.response.classes):
            return thresholds + names[1:]
        return [f"{label}:{name}" for label in labels for name in names] or names

    @cached_property
    def spans(self) -> dict[str, range]:
        """Each term's coefficients, in the first run."""
        lead = self.family.lead
        return {name: range(span.start + lead, span.stop + lead) for name, span in self.predictors.spans.items()}

    @property
    def event(self) -> Level | None:
        return self.response.classes[1] if self.response.classes and not self.family.per_class else None

    @property
    def response_label(self) -> str:
        return self.provenance.label(self.response.name)

    @property
    def subset_label(self) -> str:
        about, surveyed = self.provenance, self.provenance.cov == "survey"
        fate = "kept in the survey's design with weight 0" if surveyed else "left out"
        return about.subset and f"{about.subset} (other rows, {fate}: {about.n_outside:,})"

    @property
    def footnotes(self) -> list[str]:
        """What the reader of any of its tables must be told."""
        subset = self.subset_label and f"Subset: {self.subset_label}."
        about = self.provenance
        constraints = about.constraints and f"Constraints: {about.constraints}. {about.binding}"
        others = filter(None, (subset, self.provenance.selection, constraints, self.carrying_remark))
        return [*remarks_on(self.weights), *self.provenance.cautions, *others]

    @property
    def shaped_coef(self) -> np.ndarray:
        """For the design's columns. Thresholds leave an intercept of zero."""
        return self.mean_function.runs[:, 0] if self.family.n_thresholds else self.family.shaped(self.coef)

    @property
    def places(self) -> np.ndarray:
        """Of the coefficients, as `MeanFunction` describes them."""
        if count := self.family.n_thresholds:
            return np.roll(np.arange(1, len(self.coef) + 1), count)
        feeds = self.predictors.encoding.layout.feeds if self.family.n_submodels else None
        return np.arange(len(self.coef)) + (0 if feeds is None else len(feeds) * feeds.argmax(axis=1))

    @cached_property
    def mean_function(self) -> MeanFunction:
        return MeanFunction(self.family, self.coef, self.places, len(self.predictors.names))

    @cached_property
    def aliased(self) -> np.ndarray:
        mask = np.zeros((self.family.n_predictors, len(self.coef) // self.family.n_predictors), bool)
        mask[:, [alias.column + self.family.lead for alias in self.aliases]] = True
        return mask.ravel()

    @cached_property
    def carried(self) -> dict[int, str]:
        """For each coefficient that is kept but not identified, the dropped columns whose effects are in it."""
        names, lead = self.predictors.names, self.family.lead
        first, counts = np.zeros((2, len(names)), int)
        for alias in reversed(self.aliases):
            partners = alias.columns[np.abs(alias.weights) > 1e-12]
            first[partners], counts[partners] = alias.column, counts[partners] + 1
        columns = np.tile(np.pad(np.arange(len(names)), (lead, 0)), self.family.n_predictors)
        return {
            at: names[first[column]] + f" and {counts[column] - 1:,} more" * bool(counts[column] > 1)
            for at in np.flatnonzero((counts[columns] > 0) & ~self.aliased).tolist()
            for column in [columns[at]]
        }

    @property
    def carrying_remark(self) -> str:
        if not (self.aliases and self.carried):
            return ""
        terms = [name for name, span in self.spans.items() if not self.carried.keys().isdisjoint(span)]
        shown = ", ".join(terms[:8] + ["…"] * (len(terms) > 8)) or "the intercept"
        return (
            f"Not identified: {shown}. Such an estimate carries the effect of a column that was dropped as aliased, "
            "and its test and interval hold only if that column has none."
        )

    @property
    def binding_aliases(self) -> tuple[Alias, ...]:
        """Those that a new row must satisfy. What is constant within matched sets cancels when they compare."""
        if self.absorbs:  # its `freedom` decides
            return ()
        return self.aliases if self.family.has_mean or self.statistics.n_separated else ()

    @property
    def estimates(self) -> np.ndarray:
        return np.where(self.aliased, np.nan, self.coef) if self.aliases else self.coef

    @cached_property
    def se(self) -> np.ndarray:
        if self.covariance is None:
            return np.full(len(self.coef), np.nan)
        variances = self.covariance.variances()
        if self.aliases or self.covariance.signs is not None or self.covariance.extra is not None:
            variances = np.where(self.aliased | (variances < 0), np.nan, variances)
        if self.testing.untestable:
            variances[list(self.testing.untestable)] = np.nan
        return np.sqrt(variances)

    @property
    def statistic(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.estimates / self.se

    @property
    def p_value(self) -> np.ndarray:
        return self.se if self.covariance is None else two_sided(self.statistic, self.coefficient_df)

    @property
    def test_df(self) -> float:
        """Of the t distribution behind tests and intervals; infinite for the normal."""
        return self.testing.df

    @property
    def coefficient_df(self) -> float | np.ndarray:
        return np.array(self.testing.own_df) if self.testing.own_df else self.testing.df

    def own_df_test(self, chi_squared: float, count: int, df: float) -> tuple[float, float, float]:
        """F, its p-value and its second degrees of freedom, where each hypothesis has its own `df`."""
        if self.is_mixed:
            return *joint_test(chi_squared, count, df), df
        return *hotelling_test(chi_squared, count, df), df - count + 1

    def wald_limits(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        margin = critical_value(level, self.coefficient_df) * self.se
        return self.estimates - margin, self.estimates + margin

    @property
    def settings_se(self) -> dict[str, float]:
        return dict(zip(self.family.settings, self.statistics.settings_se, strict=False))

    @property
    def aic(self) -> float:
        return -2 * self.statistics.loglik + 2 * self.statistics.n_parameters

    @property
    def bic(self) -> float:
        return -2 * self.statistics.loglik + math.log(self.statistics.n_obs) * self.statistics.n_parameters

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that the model explains: for least squares, the usual R²."""
        null = self.statistics.null_deviance
        return 1 - self.statistics.deviance / null if null > 0 else math.nan

    @property
    def is_least_squares(self) -> bool:
        return self.family.least_squares and self.family.has_likelihood and not self.is_mixed

    def require_covariance(self, purpose: str) -> Covariance:
        if self.covariance is None:
            raise DataError(f"{purpose} needs standard errors, and this fit has none: {self.provenance.cov_details}.")
        return self.covariance

    def variances(self, of: Variances) -> np.ndarray:
        """Under the fit's covariance; NaN for those that are zero by construction."""
        found = of(self.require_covariance("A standard error"))
        lost = self.blind_spots is not None and (found < 0) | self.blind_spots.hide(found, of)
        return np.where(lost, np.nan, found)

    def variances_of(self, combinations: np.ndarray) -> np.ndarray:
        return self.variances(lambda covariance: covariance.of(combinations).variances())

    def determined(self, combinations: np.ndarray) -> np.ndarray:
        """Which rows' combinations of coefficients are the same whichever aliased column is dropped."""
        determined = np.ones(len(combinations), bool)
        if not self.aliases:
            return determined
        runs, thresholds = self.mean_function.split(combinations.T)
        runs, sizes = runs.transpose(2, 0, 1), np.abs(runs).transpose(2, 0, 1)
        runs[:, 0, 0] -= thresholds.sum(axis=0)  # an alias that involves the intercept moves them all
        sizes[:, 0, 0] += np.abs(thresholds).sum(axis=0)
        for alias in self.aliases:
            total, size = runs[:, :, alias.columns] @ alias.weights, sizes[:, :, alias.columns] @ np.abs(alias.weights)
            determined &= (np.abs(total) <= 1e-6 * size + 1e-12).all(axis=1)
        return determined
