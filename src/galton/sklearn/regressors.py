"""Estimators of a mean."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import _check_sample_weight

from galton.data.arrays import row_number
from galton.data.matrices import vector
from galton.devices import OnDevice, adopted, as_given
from galton.errors import DataError, OptionError
from galton.families.links import IDENTITY
from galton.model.response import checked_codes
from galton.sklearn.devices import checked_weights
from galton.sklearn.estimator import Estimator, require_number, require_same_order

_WITH_OFFSET = {"offset": True}


class _Regressor(RegressorMixin, Estimator):
    # An offset is part of the model, so under metadata routing every method asks for it.
    __metadata_request__fit = __metadata_request__partial_fit = _WITH_OFFSET
    __metadata_request__predict = __metadata_request__score = _WITH_OFFSET

    def _model(self) -> dict[str, Any]:
        if (name := str(self.family).lower()) in ("multinomial", "ordinal"):
            raise OptionError(f"The {name} family predicts classes. Use GLMClassifier, or galton.fit.")
        return {"family": self.family or "gaussian", "power": self.power}

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The mean. A model that was fitted with an offset needs one here too."""
        require_same_order(X=X, offset=offset)
        eta = self._offset_predictor(X, offset)
        return as_given(self._family.mean(eta), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of deviance explained, beside predicting the mean of y for every row. R² if gaussian."""
        require_same_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        eta, family = self._offset_predictor(X, offset), self._family
        given = np.asarray(vector(y, "y", len(eta)), like=eta)
        if isinstance(eta, OnDevice):
            weights = checked_weights(adopted(sample_weight), eta)
        else:
            weights = _check_sample_weight(sample_weight, eta, dtype=np.float64, ensure_non_negative=True)
        y = checked_codes(self._response, family, given, counts := weights > 0, row_number)
        counts &= (eta != -np.inf) | (y != 0)  # a row without exposure says nothing
        y, eta, weights = y[counts], eta[counts], weights[counts]
        with np.errstate(all="ignore"):
            deviance = weights @ family.deviances(y, eta)
            if y.min() == y.max():  # scikit-learn's convention, where there is nothing to explain
                return float(deviance == 0)
            null = weights @ family.with_link(IDENTITY).deviances(
                y, np.full(len(y), weights @ y / weights.sum(), like=y)
            )
        return -np.inf if np.isnan(deviance) else float(1 - deviance / null)  # NaN is from an impossible mean

    def _adopt(self, offset: Any, n_rows: int) -> np.ndarray | None:
        if offset is not None and self.formula is not None:
            raise OptionError('With a formula, write the offset in it: "region + offset(log(years))".')
        self._has_offset = offset is not None
        return None if offset is None else vector(offset, "offset", n_rows)

    def _offset_predictor(self, X: Any, offset: Any) -> np.ndarray:
        eta = self._predictor(X)
        if offset is None and self._has_offset:
            raise DataError(
                "The model was fitted with an offset, so give offset= for these rows too. cross_val_score and "
                "GridSearchCV pass it on only after sklearn.set_config(enable_metadata_routing=True)."
            )
        if offset is not None and not self._has_offset:
            raise DataError("The model was fitted without an offset, so it takes none here.")
        return eta if offset is None else eta + vector(offset, "offset", len(eta))


@dataclass(repr=False, eq=False)
class GLMRegressor(_Regressor):
    """A generalized linear model, unpenalised unless `alpha` is given. Parameters are those of `galton.fit`.

    `formula` is a right-hand side on X's columns, such as "region + s(age) + offset(log(years))".
    After `fit`: `coef_`, `intercept_`, and `fit_`, the `galton.Fit` with standard errors, tests and plots.
    """

    family: str = "gaussian"
    _: KW_ONLY
    formula: str | None = None
    link: Any = None
    power: float | str | None = None
    alpha: float = 0.0
    l1_ratio: float = 1.0
    standardize: bool = True
    penalty_factor: Any = None
    monotone: Any = None
    bounds: Any = None
    unseen: str = "error"
    clamp: Any = False
    options: Any = None
    fit_intercept: bool = True
    threads: int | None = None
    random_state: Any = 0

    def _alpha(self, weight: float) -> float:
        return require_number("alpha", self.alpha)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight, offset=offset)
        return self._fit_once(X, y, weights=weights, offset=self._adopt(offset, len(y)), alpha=self._alpha(0.0))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """One pass of SGD over these rows, from the current coefficients."""
        self._require_batches()
        X, y, weights = self._checked(X, y, sample_weight, reset=not hasattr(self, "coef_"), offset=offset)
        return self._learn(X, y, weights, self._adopt(offset, len(y)))


@dataclass(repr=False, eq=False)
class GLMRegressorCV(_Regressor):
    """`GLMRegressor` with alpha chosen by cross-validated deviance: see `alpha_` and `path_`.

    `cv` is a number of shuffled folds, or any of scikit-learn's splitters. `rule` is "min" or "1se".
    """

    family: str = "gaussian"
    _: KW_ONLY
    formula: str | None = None
    link: Any = None
    power: float | str | None = None
    alphas: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None
    cv: Any = 5
    rule: str = "min"
    l1_ratio: float = 1.0
    standardize: bool = True
    penalty_factor: Any = None
    monotone: Any = None
    bounds: Any = None
    unseen: str = "error"
    clamp: Any = False
    options: Any = None
    fit_intercept: bool = True
    threads: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight, offset=offset, groups=groups)
        return self._fit_by_folds(X, y, y, groups, weights=weights, offset=self._adopt(offset, len(y)))
