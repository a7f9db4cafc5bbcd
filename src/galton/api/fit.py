"""A fit, as users hold it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.devices import OnDevice, adopted, as_given
from galton.errors import OptionError, note
from galton.families.links import Link
from galton.fitting.penalty_path import PenaltyPath
from galton.fitting.trained import Trained
from galton.inference import diagnostics
from galton.model.model import Model
from galton.model.prediction import Outcome, class_codes, intervals, means, with_clamp, with_groups
from galton.model.ranges import Clamp
from galton.model.shares import Shares
from galton.options import Options, read_options, unknown_option
from galton.present.captions import covariance_notes, notes_of
from galton.present.entries import outcomes_of
from galton.present.notebook import Text
from galton.present.summary import Summary, summarise
from galton.results import predicting
from galton.results.measuring import measured_early, with_centres, with_ranges
from galton.results.named import ByName
from galton.results.result import Result
from galton.tables import Level, open_table

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from galton.api.bootstrap import Bootstrap
    from galton.present.frames import Table
    from galton.results.effects import Names
    from galton.results.figures import Columns, Figures

Path = str | os.PathLike[str]
At = Mapping[str, Any] | None


class Fit:
    """A fitted model. `print` it for the summary. One that was loaded from a file has no training rows.

    Its figures are `n_obs`, `n_dropped`, `df_resid`, `deviance`, `null_deviance`, `r_squared`, `within_r_squared`,
    `dispersion`, `residual_sd`, `loglik`, `aic`, `bic` and `converged`. What was fitted is in `family`, `link`,
    `event`, `classes`, `theta`, `power` and `alpha`. Tables are polars frames.
    """

    def __init__(self, model: Model, trained: Trained | None = None, path: PenaltyPath | None = None) -> None:
        model = measured_early(model, trained) if trained else model
        self.model, self._result = model, Result(model, trained, trained.path if trained else path)
        self.cv: Any = self._result.path  # the path behind alpha="cv", with its cross-validated deviances
        statistics = model.statistics
        self.family: str = model.family.name
        self.link: str = model.family.link.name
        self.event: Level | None = model.event
        self.classes: tuple[Level, ...] = model.response.classes
        self.theta: float | None = model.family.settings.get("theta")
        self.theta_se: float | None = self.theta and model.settings_se.get("theta", math.nan)
        self.power: float | None = model.family.settings.get("power")
        self.power_se: float | None = self.power and model.settings_se.get("power", math.nan)
        self.settings: dict[str, float] = model.family.settings  # given or estimated, such as power or precision
        self.alpha: float = model.provenance.alpha
        self.n_obs: int = statistics.n_obs
        self.n_dropped: int = statistics.n_dropped
        self.df_resid: float = statistics.df_resid
        self.converged: bool = statistics.converged
        self.deviance: float = statistics.deviance
        self.null_deviance: float = statistics.null_deviance
        self.dispersion: float = statistics.dispersion
        self.residual_sd: float = math.sqrt(statistics.dispersion)
        self.loglik: float = statistics.loglik
        self.aic: float = model.aic
        self.bic: float = model.bic
        self.r_squared: float = model.r_squared
        self.within_r_squared: float = model.within_r_squared

    @cached_property
    def coef(self) -> ByName:
        """The estimates, by name or position; `dict()` and `np.asarray()` work. NaN for an aliased column."""
        return ByName(self.model, self.model.estimates)

    @cached_property
    def se(self) -> ByName:
        """Their standard errors, from the fit's covariance."""
        return ByName(self.model, self.model.se)

    @cached_property
    def statistic(self) -> ByName:
        """Each estimate over its standard error."""
        return ByName(self.model, self.model.statistic)

    @cached_property
    def p_value(self) -> ByName:
        """Two-sided, from t or the normal distribution."""
        return ByName(self.model, self.model.p_value)

    @cached_property
    def trace(self) -> Table | None:
        """The loss (half the deviance) and coefficients at the start, and after each epoch or Newton step."""
        if self._result.rows is None:
            return None
        losses, coefs = self._result.trace()
        names = (f"coef:{name}" if name in ("epoch", "loss") else name for name in self.model.names)
        return _frame({"epoch": np.arange(len(losses)), "loss": losses} | dict(zip(names, coefs, strict=False)))

    @cached_property
    def _ranged(self) -> Model:
        return with_ranges(self.model, self._result.rows)

    @cached_property
    def _whole(self) -> Model:
        """With all that it remembers of its training rows."""
        return with_centres(self._ranged, self._result.rows)

    def __repr__(self) -> str:
        return str(summarise(self.model))

    def _repr_html_(self) -> str:
        return _html(summarise(self.model))

    def __reduce__(self) -> tuple[Any, ...]:
        """Like a saved model, a pickled one holds no training rows."""
        return Fit, (self._whole, None, self.cv)

    def summary(self, full: bool = False) -> str:
        """The summary as text. A long table is shortened unless `full`."""
        summary = summarise(self.model, full)
        return Text.of(str(summary), partial(_html, summary))

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The coefficients, with tests and Wald limits. `exponentiate` makes estimates and limits ratios."""
        from galton.results import analyses

        return self._table(analyses.coefficient_table(self.model, exponentiate, level), level)

    def publish(self, format: str = "text", **options: Any) -> str:
        """A table for a paper, with reference levels, as "text", "markdown", "html" or "latex". See `side_by_side`."""
        return side_by_side(self, format=format, **options)

    def vcov(self, names: bool = False) -> Any:
        """The covariance of the coefficients, NaN for an aliased column: an array, or with `names` a polars frame."""
        aliased = self.model.aliased
        matrix = np.where(aliased | aliased[:, None], np.nan, self.model.require_covariance("vcov()").matrix())
        if not names:
            return matrix
        headings = ("coef:term" if name == "term" else name for name in self.model.names)
        return _frame({"term": self.model.names} | dict(zip(headings, matrix, strict=True)))

    def predict(
        self,
        data: Any = None,
        scale: str = "response",
        unseen: str = "error",
        offset: Any = None,
        groups: bool = True,
        clamp: Clamp = False,
        **reading: Any,
    ) -> Any:
        """The mean for each row (rows x classes if there are several), or the linear predictor with scale="link".

        scale="terms" is a frame of each term's share of that, against the average training row; its rows sum to it.
        With `zero` or `hurdle`, scale="count" is the counts' own mean, and "zero" the zero part's probability.
        NaN where an input is missing or the training data never determined the value. A level that training never saw
        is an error, NaN with unseen="nan", or the base level with "base". A number far outside its training range gets
        a note; `clamp` holds all numbers, or those named, within theirs.

        `offset` is for a fit on arrays. groups=False leaves out random effects.
        It also takes `memory` and the options of `read`. Without data, these are the fitted values.
        """
        model = with_groups(self._predictor(data, scale, clamp), groups)
        values = self._predict(model, outcome := means(model, scale), data, unseen, offset, reading)
        if isinstance(outcome, Shares):
            return _frame(dict(zip(outcome.names, values.T, strict=True)))
        return as_given(values, data)

    def _predictor(self, data: Any, scale: str, clamp: Clamp) -> Model:
        """Measures the training rows only as far as this prediction needs."""
        if scale != "terms" and data is None and clamp is False:
            return self.model
        return with_clamp(self._whole if scale == "terms" else self._ranged, clamp)

    def _predict(
        self, model: Model, outcome: Outcome, data: Any, unseen: str, offset: Any, reading: dict[str, Any]
    ) -> np.ndarray:
        if data is None:
            trained = self._result.trained("Predicting without data")
            return predicting.fitted(
                trained if model.groups is self.model.groups else trained.ungrouped, outcome, offset, reading
            )
        return predicting.predict(model, outcome, data, unseen, offset, reading)

    def predict_interval(
        self,
        data: Any = None,
        level: float = 0.95,
        kind: str = "confidence",
        unseen: str = "error",
        offset: Any = None,
        groups: bool = True,
        clamp: Clamp = False,
        **reading: Any,
    ) -> Table:
        """`prediction`, `lower` and `upper` for the mean; or, with kind="prediction", for a new gaussian response."""
        model = with_groups(self._predictor(data, "response", clamp), groups, None if groups else kind)
        outcome = intervals(model, level, kind)
        if model.groups:
            from galton.results.group_limits import GroupLimits

            purpose = "An interval with absorbed effects" if model.absorbs else "An interval without groups=False"
            outcome = GroupLimits.of(self._result.trained(purpose), outcome, kind)
        values = self._predict(model, outcome, data, unseen, offset, reading)
        prefixes = [""] if values.ndim == 2 else [f"{label}:" for label in self.classes]
        names = [prefix + name for prefix in prefixes for name in ("prediction", "lower", "upper")]
        return _frame(dict(zip(names, values.reshape(len(values), len(names)).T, strict=True)))

    def classify(self, data: Any = None, threshold: float = 0.5, **options: Any) -> np.ndarray:
        """Labels in the response's own values: the event above the threshold, or a multinomial's likeliest class."""
        class_codes(self.model, np.empty(0), threshold)  # refuse before reading
        codes = class_codes(self.model, adopted(self.predict(data, "response", **options)), threshold)
        return as_given(predicting.labels(self.model, codes), data)

    def evaluate(self, data: Any, y: Any = None, **options: Any) -> Any:
        """Scores on data that holds the response: errors, or log loss and AUC; Gini, KS, and actual against expected.

        `by` breaks that down by columns, with numbers in `bands`. `against` is a rival: another fit, or a column.
        It also takes `weights`, `threshold`, `level`, and `unseen`, `clamp` and `memory` as `predict` does.
        """
        from galton.scoring.evaluating import evaluate

        return evaluate(self._ranged, data, y, **options)

    def conf_int(self, level: float = 0.95, method: str = "wald") -> Table:
        """`term`, `lower` and `upper`, by method "wald" or "profile" (the penalised profile for a Firth fit)."""
        from galton.results import analyses

        if method == "wald":
            self.model.require_covariance("An interval")
        lower, upper = analyses.limits(self._result, level, method)
        return self._table({"term": self.model.names, "lower": lower, "upper": upper}, level)

    def anova(self, *others: Fit, test: str | None = None, type: int | str = 2) -> Table:
        """Tests by term, of type 1, 2 or 3; or, given other fits on the same rows, a comparison of nested models.

        `test` is "LR", "F" or "wald". The default is F for least squares, Wald with a robust covariance, and else LR.
        """
        from galton.results.anova.nested import nested_tests
        from galton.results.anova.terms import term_tests

        if not all(isinstance(other, Fit) for other in others):
            raise OptionError("anova() takes other fits to compare with. Name the rest, as in type=3, test='F'.")
        if others and type != 2:
            raise OptionError("type chooses among tests by term, and has no meaning when fits are compared.")
        if others:
            from galton.results.anova.mixed import mixed_tests

            fits = [fit._result.trained("anova()") for fit in (self, *others)]
            return _frame((mixed_tests if any(each.model.is_mixed for each in fits) else nested_tests)(fits, test))
        return self._table(
            term_tests(self._result.trained("anova()"), test, type), title=f"Tests by term, of type {type}"
        )

    def test(self, hypothesis: str | Sequence[str], exponentiate: bool = False, level: float = 0.95) -> Table:
        """A Wald test on coefficients, such as "a = b", "a = 0, 2 * b - c = 1" or "-Intercept / dose".

        One equation also gets an estimate of its left side less its right, and an interval.
        """
        from galton.results import analyses

        columns = analyses.hypothesis_test(self.model, hypothesis, self._result.rows, exponentiate, level)
        return self._table(columns, level)

    def proportional_odds(self) -> Table:
        """For an ordinal model, a score test that one slope suits every threshold: of all the terms, then of each."""
        from galton.results.proportional_odds import proportional_odds

        return self._table(proportional_odds(self._result.trained("proportional_odds()")))

    def bootstrap(self, replicates: int = 1000, seed: int = 0) -> Bootstrap:
        """Refit on resamples of the rows, or of the fit's clusters or survey units, for percentile intervals."""
        from galton.api.bootstrap import Bootstrap, Replicates

        return Bootstrap(Replicates.of(self._result.trained("bootstrap()"), replicates, seed))

    def means(
        self, variable: Names = None, by: Names = None, at: At = None, over: str = "rows", level: float = 0.95
    ) -> Table:
        """Adjusted means or risks: the mean prediction with every row set to each level of the variable.

        `by` averages within groups, and `at` sets columns to chosen values, as in {"age": [40, 60]}.
        over="grid" weighs the other factors' levels equally, with numbers at their means.
        """
        from galton.results import effects

        return self._estimated(
            "means()", partial(effects.means, variable=variable, by=by, at=at, over=over), level, "Adjusted means"
        )

    def contrasts(
        self,
        variable: Names,
        by: Names = None,
        at: At = None,
        over: str = "rows",
        scale: str = "difference",
        against: Level = "reference",
        adjust: str | None = None,
        level: float = 0.95,
    ) -> Table:
        """Comparisons of those `means`, as a "difference", "ratio" or "odds_ratio".

        `against` is "reference", a level, or "all". `adjust` is "tukey" (the default for all pairs), "holm" or "none".
        """
        from galton.results import effects

        where: dict[str, Any] = {"variable": variable, "by": by, "at": at, "over": over}
        plan = partial(effects.contrasts, **where, scale=scale, against=against, adjust=adjust)
        return self._estimated("contrasts()", plan, level, f"{scale}s".replace("_", " ").capitalize())

    def margins(self, level: float = 0.95, by: Names = None, at: At = None) -> Table:
        """Average marginal effects on the mean: a slope for each numeric column, a difference for each level."""
        from galton.results import effects

        return self._estimated("margins()", partial(effects.margins, by=by, at=at), level, "Average marginal effects")

    def _estimated(self, purpose: str, plan: Callable[[Trained], Figures], level: float, title: str) -> Table:
        from galton.results.figures import delta_method

        return self._table(delta_method(self._result.trained(purpose), plan, level), level, title)

    def _table(self, columns: Columns, level: float | None = None, title: str = "") -> Table:
        notes = [*notes_of(columns), *covariance_notes(self.model), *self.model.footnotes]
        return _frame(columns).described(title, notes, level, outcomes_of(self.model), self.model.provenance)

    def check(self) -> Table:
        """Checks of the model's assumptions: `check`, `figure`, `p_value`, `verdict`, `finding` and `remedy`."""
        from galton.present.verdicts import Verdicts
        from galton.results.checks.checklist import check

        return Verdicts(check(self._result.trained("check()")))

    def residuals(self, kind: str = "deviance", seed: int = 0) -> np.ndarray:
        """One for each input row, NaN for rows left out: "response", "pearson", "deviance" or "standardized" ones.

        Or "quantile" ones, which are normal in a right model of any family. Those of counts and classes use the `seed`.
        """
        trained, seed = self._result.trained("residuals()"), Options.parse({"seed": seed}).seed
        with trained.unchanged() as estimate:
            if str(kind).lower() == "quantile":
                return diagnostics.quantile_residuals(estimate, trained.training.weighing, self.dispersion, seed)
            needs_leverage = str(kind).lower().startswith("stand")
            estimate = trained.with_leverage("Standardizing") if needs_leverage else estimate
            return as_given(diagnostics.residuals(estimate, kind, self.dispersion))

    def influence(self) -> Table:
        """`leverage` and `cooks_distance`, one row for each input row; NaN for rows left out."""
        trained = self._result.trained("influence()")
        with trained.unchanged():
            return _frame(dict(diagnostics.influence(trained.with_leverage("Leverage"), self.dispersion)))

    def variances(self, level: float = 0.95) -> Table:
        """Of random effects: `group`, `term`, `sd` or `correlation`, limits, and the intraclass correlation `icc`."""
        from galton.results import groups

        return self._table(groups.variances(self.model, level), level, "Random effects")

    def smooths(self) -> Table:
        """Of each curve: `term`, any `level`, its effective degrees of freedom `edf`, and a test that it is zero."""
        from galton.results.smooths import smooth_table

        return self._table(smooth_table(self.model), title="Smooths")

    def group_effects(self) -> Table:
        """Each group's absorbed or random effects: `group`, `level`, `term`, `estimate`, and `se` for random ones."""
        from galton.results import groups

        return _frame(groups.group_effects(self.model))

    def rating_table(
        self,
        at: At = None,
        base: At = None,
        *,
        data: Any = None,
        path: Path | None = None,
        level: float = 0.95,
        **reading: Any,
    ) -> Table:
        """The tariff: `variable`, `level`, `relativity`, `exposure` and limits. `path` is .xlsx, .csv or .parquet.

        The row `base` times one relativity for each variable is the prediction; for a logistic model, the odds. Under
        the identity link, each is an `addition` instead. `at` chooses the values to list, as in {"age": range(18, 91)},
        and `base` the base levels, as in {"age": 40}. Exposure is that of the training rows, or of `data`.
        """
        from galton.results.rating.tables import tariff

        return tariff(self._ranged, self._result.rows, None, at, base, data, path, level, reading)

    def scorecard(
        self,
        at: At = None,
        base: At = None,
        *,
        points: float = 600,
        odds: float = 50,
        double: float = 20,
        data: Any = None,
        path: Path | None = None,
        level: float = 0.95,
        **reading: Any,
    ) -> Table:
        """A logistic model's `rating_table`, with `points` that add up to a score.

        The score is `points` at `odds` to one against the event, and rises by `double` each time those odds double.
        """
        from galton.results.rating.tables import points_for, tariff

        scale = points_for(self.model, points, odds, double)
        return tariff(self._ranged, self._result.rows, scale, at, base, data, path, level, reading)

    def vif(self) -> Table:
        """The (generalised) variance inflation factor of each term."""
        from galton.results import analyses

        return _frame(analyses.inflation(self.model, self._result.rows))

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """A matplotlib figure: the natural picture of this fit, or the one named. `path` saves it as PNG, SVG or PDF.

        Among the kinds are "curve", "forest", "effects", "interaction", "smooths", "diagnostics" and "calibration".
        `terms` chooses what to draw, `labels` gives words for names, and `size` is a panel's, in inches.
        """
        from galton.reports.pictures import plot

        return plot(self._result, kind, **options)

    def report(self, path: Path, **options: Any) -> None:
        """Write one self-contained HTML page with the model, its tables and its plots.

        It takes `level`, `labels`, and `profile=True` for profile-likelihood intervals. The plots show training rows.
        """
        from galton.reports.reporting import write_report

        write_report(self._result, path, **options)

    def save(self, path: Path) -> None:
        """Write the model as JSON, without training rows or code. `galton.load` opens it."""
        from galton.model.saved.file import save_model

        save_model(self._whole, path)

    def to_sql(
        self, dialect: str = "duckdb", scale: str = "response", unseen: str = "nan", clamp: Clamp = False
    ) -> str:
        """One SQL expression for the mean. The options are those of `predict`, with NULL for NaN.

        `dialect` is "duckdb", "sqlite", "postgres", "mysql", "bigquery" or "spark".
        """
        from galton.model.sql.writing import to_sql

        return to_sql(self._predictor(None, scale, clamp), dialect, scale, unseen)


def side_by_side(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit], format: str = "text", path: Path | None = None, **options: Any
) -> str:
    """Models in columns, with their reference levels, as "text", "markdown", "html" or "latex".

    Give fits, a list of them, or a dict from names to fits. The options are:

    - `exponentiate`: odds or rate ratios in place of coefficients
    - `level` and `method`, "wald" or "profile": the intervals
    - `names`: a heading for each model; `labels`: a dict from columns, terms and levels to the words to print
    - `crude`, `counts`: also unadjusted estimates; cases and rows by level
    - `keep`: the columns or terms to show; `se`, `stars`, `title`
    - `path`: also write it, as .docx, .xlsx, .html, .md, .tex or .txt
    - `digits`: significant digits (3); `p_values`: by default for one model, and not for several
    """
    from galton.present.formats.rendering import published, renderer, table_suffix
    from galton.reports.publishing import sheet

    known = list(signature(sheet).parameters)[1:]
    renderer(format)  # refuse before any model is refitted
    if path is not None:
        table_suffix(path)
    for name in options.keys() - known:
        raise unknown_option(name, ["format", "path", *known])
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple | Mapping) else fits
    if isinstance(given, Mapping):
        given, options = given.values(), {"names": list(given)} | options
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise OptionError("side_by_side() takes fits, then options by name: side_by_side(a, b, format='latex').")
    return published(sheet([fit._result for fit in given], **options), format, path)


def _html(summary: Summary) -> str:
    from galton.present.report import summary_html

    return summary_html(summary)


def _frame(columns: Columns) -> Table:
    from galton.present.frames import Table

    for column in columns.values():
        if isinstance(column, OnDevice):
            raise column.refusal()
    return Table(columns)


def load(path: Path, link: Link | None = None) -> Fit:
    """Open a model written by `Fit.save`. One that was fitted with your own `Link` needs that link again."""
    from galton.model.saved.file import load_model

    return Fit(load_model(path, link))


def read(path: Any, **options: Any) -> pl.DataFrame:
    """The table that a fit would see. Each guess that mattered is a GaltonNote.

    Options settle what a file leaves ambiguous: `encoding`, `separator`, `decimal`, `header`, `skip`, `date_order`,
    `first_year`, `dash`, `percent`, `missing`, `sheet` and `summary_rows`.
    """
    table = open_table(path, read_options(options))
    frame = table.frame()
    for guess in table.notes:
        note(guess)
    return frame
