"""Estimators of a mean."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from galton.api.data.matrices import vector
from galton.errors import DataError, OptionError
from galton.sklearn.estimator import Estimator, require_number


class _Regressor(RegressorMixin, Estimator):
    def _model(self) -> dict[str, Any]:
        if str(self.family).lower() == "multinomial":
            raise OptionError("A multinomial model predicts classes. Use GLMClassifier.")
        return {"family": self.family or "gaussian", "power": self.power}

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The mean. A model that was fitted with an offset needs one here too."""
        eta = self._predictor(X)
        if (offset is not None) != self._has_offset:
            raise DataError("Give offset= both to fit and to predict, or to neither.")
        return self._family.mean(eta if offset is None else eta + vector(offset, "offset", len(eta)))


class GLMRegressor(_Regressor):
    """A generalized linear model, unpenalised unless `alpha` is given. Parameters are those of `galton.fit`.

    After `fit`: `coef_`, `intercept_`, and `fit_`, the `galton.Fit` with standard errors, tests and plots.
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        link: Any = None,
        power: float | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        standardize: bool = True,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.family, self.link, self.power, self.alpha, self.l1_ratio = family, link, power, alpha, l1_ratio
        self.standardize, self.penalty_factor, self.fit_intercept = standardize, penalty_factor, fit_intercept
        self.threads, self.random_state = threads, random_state

    def _alpha(self, weight: float) -> float:
        return require_number("alpha", self.alpha)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        self._has_offset = offset is not None
        return self._fit_once(X, y, weights=weights, offset=offset, alpha=self._alpha(0.0))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """One pass of SGD over these rows, from the current coefficients."""
        X, y, weights = self._checked(X, y, sample_weight, reset=not hasattr(self, "coef_"))
        self._has_offset = offset is not None
        return self._learn(X, y, weights, None if offset is None else vector(offset, "offset", len(y)))


class GLMRegressorCV(_Regressor):
    """`GLMRegressor` with alpha chosen by cross-validated deviance: see `alpha_` and `path_`.

    `cv` is a number of shuffled folds, or any of scikit-learn's splitters. `rule` is "min" or "1se".
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        link: Any = None,
        power: float | None = None,
        alphas: Any = None,
        n_alphas: int = 100,
        alpha_min_ratio: float | None = None,
        cv: Any = 5,
        rule: str = "min",
        l1_ratio: float = 1.0,
        standardize: bool = True,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.family, self.link, self.power, self.l1_ratio = family, link, power, l1_ratio
        self.alphas, self.n_alphas, self.alpha_min_ratio = alphas, n_alphas, alpha_min_ratio
        self.cv, self.rule = cv, rule
        self.standardize, self.penalty_factor, self.fit_intercept = standardize, penalty_factor, fit_intercept
        self.threads, self.random_state = threads, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        self._has_offset = offset is not None
        return self._fit_by_folds(X, y, y, groups, weights=weights, offset=offset)
