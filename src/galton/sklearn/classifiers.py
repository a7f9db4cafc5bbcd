"""Estimators of a class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from galton.data.vectors import together
from galton.devices import OnDevice, adopted, as_given, looked_up, on_host
from galton.errors import DataError, OptionError
from galton.sklearn.devices import accuracy
from galton.sklearn.estimator import Estimator, require_number
from galton.tables import Labels, Level


class _Classifier(ClassifierMixin, Estimator):
    def _model(self) -> dict[str, Any]:
        binary = {"family": "binomial", "event": self._levels()[1]}
        return binary if len(self.classes_) == 2 else {"family": "multinomial"}

    def _coded(self, y: np.ndarray, weights: Any, classes: Any) -> tuple[np.ndarray, Any]:
        """Each row's class by number, and its weight."""
        if y.dtype.kind not in "biu" or y.min() < 0 or y.max() > 1:  # the check costs a tenth of a small fit
            check_classification_targets(np.unique(y).repeat(3) if isinstance(y, OnDevice) else y)
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise DataError(f"y holds only one class, {self.classes_.tolist()[0]!r}. A classifier needs two or more.")
        if classes is not y and not (known := np.isin(y, self.classes_)).all():
            raise DataError(f"y holds {y[~known].tolist()[0]!r}, which is not among the classes {self.classes_}.")
        codes = (
            (y == self.classes_[1]).astype(np.int8) if len(self.classes_) == 2 else np.searchsorted(self.classes_, y)
        )
        if classes is y and weights is not None and not (totals := np.bincount(codes, weights)).all():
            raise DataError(f"The class {self.classes_.tolist()[totals.argmin()]!r} has no weight. Leave its rows out.")
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            shares = looked_up(totals.sum() / len(totals) / totals, codes)
        elif self.class_weight is not None:
            shares = looked_up(self._class_weights(), codes)
        else:
            return codes, weights
        return codes, shares if weights is None else shares * weights

    def _class_weights(self) -> np.ndarray:
        classes, given = self.classes_.tolist(), self.class_weight
        if not isinstance(given, Mapping):
            raise OptionError(f'class_weight must be "balanced" or a dict from class to weight; got {given!r}.')
        if (unknown := given.keys() - classes) and set(classes) - given.keys():
            raise OptionError(f"class_weight names {unknown.pop()!r}, which is not among the classes {classes}.")
        weights = np.array([given.get(label, 1.0) for label in classes], float)
        if not ((weights >= 0) & (weights < np.inf)).all():
            raise OptionError(f"class_weight must hold finite numbers, 0 or more; got {given!r}.")
        return weights

    def _levels(self) -> tuple[Level, ...]:
        return tuple(label if isinstance(label, Level) else str(label) for label in self.classes_.tolist())

    def _labelled(self, codes: np.ndarray) -> Labels:
        """So that the underlying fit speaks of the user's own classes, in scikit-learn's order, and parses none."""
        return Labels(codes, self._levels(), declared=True)

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear predictor: of the second class if there are two, and otherwise of each."""
        eta = self._predictor(X)
        return as_given(eta[:, 0] if eta.shape[1:] == (1,) else eta, X)

    def _probabilities(self, X: Any) -> np.ndarray:
        eta = self._predictor(X)
        with np.errstate(over="ignore"):
            mean = self._family.mean(eta[:, 0] if eta.shape[1:] == (1,) else eta)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])

    def predict_proba(self, X: Any) -> np.ndarray:
        return as_given(self._probabilities(X), X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """From the linear predictor, so it is finite where a probability rounds to 0 or 1."""
        eta = self._predictor(X)
        with np.errstate(divide="ignore", over="ignore"):
            if len(self.classes_) > 2:
                eta = eta - eta.max(axis=1, keepdims=True)
                return as_given(eta - np.log(np.exp(eta).sum(axis=1, keepdims=True)), X)
            tails = self._family.link.log_tails
            logs = np.column_stack(tails(eta.reshape(-1))[1::-1]) if tails else np.log(self._probabilities(X))
        return as_given(logs, X)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self._probabilities(X)
        if (unknown := np.isnan(probabilities[:, 0])).any():
            raise DataError(f"Row {unknown.argmax() + 1} has no probability, and so no class. predict_proba gives NaN.")
        return as_given(looked_up(self.classes_, probabilities.argmax(axis=1)), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        if isinstance(X := adopted(X), OnDevice):
            return accuracy(self.classes_, self._probabilities(X).argmax(axis=1), y, sample_weight)
        return super().score(*together({"X": X, "y": y, "sample_weight": sample_weight}).values())


@dataclass(repr=False, eq=False)
class GLMClassifier(_Classifier):
    """Logistic regression, multinomial for more than two classes, with scikit-learn's mild ridge by default.

    `C` is as in `LogisticRegression`; `C=np.inf` is unpenalised. By default it is 1, and with a `formula` there is no
    penalty, as in `galton.fit`. Or give `alpha`, galton's strength, in its place.
    """

    C: float | None = None
    _: KW_ONLY
    formula: str | None = None
    alpha: float | None = None
    l1_ratio: float = 0.0
    standardize: bool = False
    penalty_factor: Any = None
    link: Any = None
    class_weight: Any = None
    monotone: Any = None
    bounds: Any = None
    unseen: str = "error"
    clamp: Any = False
    options: Any = None
    fit_intercept: bool = True
    threads: int | None = None
    random_state: Any = 0

    def _alpha(self, weight: float) -> float:
        if self.alpha is not None:
            if self.C is not None:
                raise OptionError("C and alpha both set the penalty's strength. Leave one of them as None.")
            return require_number("alpha", self.alpha)
        if self.C is None:
            if self.formula is not None and (self.l1_ratio or self.standardize or self.penalty_factor is not None):
                raise OptionError(
                    "A formula has no penalty by default, so l1_ratio, standardize and penalty_factor need C or alpha."
                )
            return 1 / (weight or 1.0) if self.formula is None else 0.0
        if not require_number("C", self.C) > 0:
            raise OptionError(f"C must be above 0; got {self.C!r}.")
        return 1 / (self.C * (weight or 1.0))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        codes, weights = self._coded(y, weights, y)
        alpha = self._alpha(len(y) if weights is None else weights.sum())
        return self._fit_once(X, self._labelled(codes), weights=weights, alpha=alpha)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass of SGD over these rows. The first call needs all the `classes`."""
        self._require_batches()
        first, classes = not hasattr(self, "coef_"), on_host(adopted(classes))
        X, y, weights = self._checked(X, y, sample_weight, reset=first)
        if first and classes is None:
            raise OptionError("classes must be passed on the first call to partial_fit.")
        if not first and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise OptionError(f"classes must be the same on every call; they were {self.classes_}.")
        if self.class_weight == "balanced":
            raise OptionError("One batch can't tell how to balance the classes. Give class_weight as a dict.")
        return self._learn(X, *self._coded(y, weights, classes if first else self.classes_))


@dataclass(repr=False, eq=False)
class GLMClassifierCV(_Classifier):
    """`GLMClassifier` with the strength chosen by cross-validated log loss: see `alpha_`, `C_` and `path_`."""

    _: KW_ONLY
    formula: str | None = None
    alphas: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None
    cv: Any = 5
    rule: str = "min"
    l1_ratio: float = 0.0
    standardize: bool = False
    penalty_factor: Any = None
    link: Any = None
    class_weight: Any = None
    monotone: Any = None
    bounds: Any = None
    unseen: str = "error"
    clamp: Any = False
    options: Any = None
    fit_intercept: bool = True
    threads: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight, groups=groups)
        codes, weights = self._coded(y, weights, y)
        self._fit_by_folds(X, self._labelled(codes), codes, groups, weights=weights)
        self.C_ = 1 / (self.alpha_ * (len(y) if weights is None else weights.sum())) if self.alpha_ else np.inf
        return self
