"""A fit, as users hold it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.api.data.training import Training
from galton.api.options import read_options
from galton.api.results import analyses, predicting
from galton.api.results.analyses import Columns
from galton.api.results.fitted import Fitted
from galton.api.results.named import ByName
from galton.api.results.nested import nested_tests
from galton.errors import DataError, OptionError, note
from galton.families.links import Link
from galton.inference import diagnostics
from galton.model.model import Model
from galton.model.prediction import class_codes, intervals, means
from galton.model.saving import load_model, save_model
from galton.present.summary import summarise
from galton.solvers.estimate import Estimate
from galton.tables import Level, open_table

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

Path = str | os.PathLike[str]


class Fit:
    """A fitted model. `print` it for the summary. One that was loaded from a file has no training rows."""

    def __init__(self, model: Model, training: Training | None = None, estimate: Estimate | None = None) -> None:
        self.model = model
        self._fitted = Fitted(model, training, estimate) if training and estimate else None
        self.cv: Any = None  # the path behind alpha="cv", with its cross-validated deviances
        statistics = model.statistics
        self.family: str = model.family.name
        self.link: str = model.family.link.name
        self.event: Level | None = (
            model.response.classes[1] if model.response.classes and self.family != "multinomial" else None
        )
        self.classes: tuple[Level, ...] = model.response.classes
        self.theta: float | None = getattr(model.family, "theta", None)
        self.alpha: float = model.provenance.alpha
        self.n_obs: int = statistics.n_obs
        self.n_dropped: int = statistics.n_dropped
        self.df_resid: int = statistics.df_resid
        self.converged: bool = statistics.converged
        self.deviance: float = statistics.deviance
        self.null_deviance: float = statistics.null_deviance
        self.dispersion: float = statistics.dispersion
        self.residual_sd: float = math.sqrt(statistics.dispersion)
        self.loglik: float = statistics.loglik
        self.aic: float = model.aic
        self.bic: float = model.bic
        self.r_squared: float = model.r_squared

    @cached_property
    def coef(self) -> ByName:
        return ByName(self.model, self.model.estimates)

    @cached_property
    def se(self) -> ByName:
        return ByName(self.model, self.model.se)

    @cached_property
    def statistic(self) -> ByName:
        return ByName(self.model, self.model.statistic)

    @cached_property
    def p_value(self) -> ByName:
        return ByName(self.model, self.model.p_value)

    @cached_property
    def trace(self) -> pl.DataFrame | None:
        """The loss (half the deviance) and coefficients at the start, and after each epoch or Newton step."""
        if self._fitted is None:
            return None
        estimate = self._fitted.estimate
        columns: Columns = {
            "epoch": np.arange(len(estimate.trace)),
            "loss": [float(loss) for loss, _ in estimate.trace],
        }
        if estimate.trace and len(estimate.trace[0][1]):
            coefs = estimate.likelihood.basis.to_original(np.array([coef for _, coef in estimate.trace]).T)
            names = (f"coef:{name}" if name in ("epoch", "loss") else name for name in self.model.names)
            columns |= zip(names, np.where(self.model.aliased[:, None], np.nan, coefs), strict=True)
        return _frame(columns)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from galton.present.report import summary_html

        return summary_html(summarise(self.model))

    def __reduce__(self) -> tuple[Any, ...]:
        """Like a saved model, a pickled one holds no training rows."""
        return Fit, (self.model,), {"cv": self.cv}

    def summary(self, full: bool = False) -> str:
        """The summary as text. A long table is shortened unless `full`."""
        return str(summarise(self.model, full))

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pl.DataFrame:
        """The coefficients, with tests and Wald limits. `exponentiate` makes estimates and limits ratios."""
        return _frame(analyses.coefficient_table(self.model, exponentiate, level))

    def publish(self, format: str = "text", **options: Any) -> str:
        """A table for a paper, with reference levels, as "text", "markdown", "html" or "latex". See `side_by_side`."""
        from galton.api.results.publishing import publish

        return publish(self, format, **options)

    def vcov(self) -> np.ndarray:
        """The covariance of the coefficients, in their order; NaN for an aliased column."""
        aliased = self.model.aliased
        return np.where(aliased | aliased[:, None], np.nan, self.model.require_covariance("vcov()").matrix())

    def predict(
        self, data: Any, scale: str = "response", unseen: str = "error", offset: Any = None, **reading: Any
    ) -> np.ndarray:
        """The mean for each row (rows x classes for a multinomial), or the linear predictor with scale="link".

        NaN where an input is missing or the training data never determined the value. A level that training never saw
        is an error, or NaN with unseen="nan". `offset` is for a fit on arrays.
        It also takes `memory` and the options of `read`.
        """
        return predicting.predict(self.model, means(self.model, scale), data, unseen, offset, reading)

    def predict_interval(
        self,
        data: Any,
        level: float = 0.95,
        kind: str = "confidence",
        unseen: str = "error",
        offset: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """`prediction`, `lower` and `upper` for the mean; or, with kind="prediction", for a new gaussian response."""
        values = predicting.predict(self.model, intervals(self.model, level, kind), data, unseen, offset, reading)
        prefixes = [""] if values.ndim == 2 else [f"{label}:" for label in self.classes]
        names = [prefix + name for prefix in prefixes for name in ("prediction", "lower", "upper")]
        return _frame(dict(zip(names, values.reshape(len(values), len(names)).T, strict=True)))

    def classify(self, data: Any, threshold: float = 0.5, **options: Any) -> np.ndarray:
        """Labels in the response's own values: the event above the threshold, or a multinomial's likeliest class."""
        class_codes(self.model, np.empty(0), threshold)  # refuse before reading
        return predicting.labels(
            self.model, class_codes(self.model, self.predict(data, "response", **options), threshold)
        )

    def evaluate(self, data: Any, y: Any = None, **options: Any) -> Any:
        """Scores on data that holds the response: deviance, RMSE, MAE and R², or log loss, accuracy and AUC."""
        from galton.api.results.evaluating import evaluate

        return evaluate(self.model, data, y, **options)

    def conf_int(self, level: float = 0.95, method: str = "wald") -> pl.DataFrame:
        """`term`, `lower` and `upper`, by method "wald" or "profile" (the penalised profile for a Firth fit)."""
        if method not in ("wald", "profile"):
            raise OptionError(f'method must be "wald" or "profile"; got {method!r}.')
        same = self.model.is_least_squares and self.model.provenance.cov == "classical"
        if method == "wald" or same:
            self.model.require_covariance("An interval")
            lower, upper = self.model.wald_limits(level)
        else:
            lower, upper = analyses.profile_limits(self.fitted("A profile"), level)
        return _frame({"term": self.model.names, "lower": lower, "upper": upper})

    def anova(self, *others: Fit, test: str | None = None) -> pl.DataFrame:
        """Type II tests by term; or, given other fits on the same rows, a comparison of nested models.

        `test` is "LR", "F" or "wald". The default is F for least squares, Wald with a robust covariance, and else LR.
        """
        if not all(isinstance(other, Fit) for other in others):
            raise OptionError("anova() takes other fits to compare with. Name a test as test='F'.")
        if others:
            return _frame(nested_tests([fit.fitted("anova()") for fit in (self, *others)], test))
        return _frame(analyses.term_tests(self.fitted("anova()"), test))

    def test(self, hypothesis: str | Sequence[str]) -> pl.DataFrame:
        """A Wald test of linear hypotheses on coefficients, such as "a = b" or "a = 0, 2 * b - c = 1"."""
        return _frame(analyses.hypothesis_test(self.model, hypothesis, self._fitted))

    def margins(self, level: float = 0.95) -> pl.DataFrame:
        """Average marginal effects on the mean: a slope for each numeric column, a difference for each level."""
        return _frame(analyses.marginal_effects(self.fitted("margins()"), level))

    def residuals(self, kind: str = "deviance") -> np.ndarray:
        """One for each input row, NaN for rows left out: "response", "pearson", "deviance" or "standardized" ones."""
        fitted = self.fitted("residuals()")
        with fitted.unchanged() as estimate:
            needs_leverage = str(kind).lower().startswith("stand")
            return diagnostics.residuals(
                fitted.informed("Standardizing") if needs_leverage else estimate, kind, self.dispersion
            )

    def influence(self) -> pl.DataFrame:
        """`leverage` and `cooks_distance`, one row for each input row; NaN for rows left out."""
        fitted = self.fitted("influence()")
        with fitted.unchanged():
            return _frame(dict(diagnostics.influence(fitted.informed("Leverage"), self.dispersion)))

    def vif(self) -> pl.DataFrame:
        """The (generalised) variance inflation factor of each term."""
        return _frame(analyses.inflation(self.model, self._fitted))

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """A matplotlib figure: the natural picture of this fit, or the one named."""
        from galton.api.results.pictures import plot

        return plot(self, kind, **options)

    def report(self, path: Path, **options: Any) -> None:
        """Write one self-contained HTML page with the model, its tables and its plots."""
        from galton.api.results.pictures import report

        report(self, path, **options)

    def save(self, path: Path) -> None:
        """Write the model as JSON, without training rows or code. `galton.load` opens it."""
        save_model(self.model, path)

    def to_sql(self, dialect: str = "duckdb", scale: str = "response") -> str:
        """One SQL expression for the mean, or for the linear predictor with scale="link"."""
        from galton.model.sql import to_sql

        return to_sql(self.model, dialect, scale)

    def fitted(self, purpose: str) -> Fitted:
        """The model with its training rows."""
        if self._fitted is None:
            raise DataError(
                f"{purpose} needs the training rows, which a saved or pickled model doesn't hold. Fit it again."
            )
        return self._fitted


def _frame(columns: Columns) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(columns)


def load(path: Path, link: Link | None = None) -> Fit:
    """Open a model written by `Fit.save`. One that was fitted with your own `Link` needs that link again."""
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
