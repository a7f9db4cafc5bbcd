"""scikit-learn estimators. They check their input as scikit-learn does, and leave the fitting to galton."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
    from sklearn.utils import check_random_state
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('galton.sklearn needs the sklearn extra: pip install ".[sklearn]" in a clone.') from error

from galton.api.data.loading import load_arrays
from galton.api.data.matrices import design_of, layout_of, vector
from galton.api.fit import Fit
from galton.api.fitting import fit_arrays
from galton.api.options import Options
from galton.api.penalties.folds import given_folds
from galton.api.penalties.penalised import fit_penalised, penalty_factors
from galton.api.penalties.penalty_path import Grid
from galton.errors import DataError, OptionError
from galton.families.choice import make_family
from galton.families.family import Family
from galton.families.multinomial import Multinomial
from galton.formula.encoding import Matrix
from galton.linalg.blas import single_threaded_blas
from galton.linalg.block import Block
from galton.model.response import Response, outside_range, range_error
from galton.solvers.penalised.elastic_net import Shape
from galton.solvers.penalised.online import Learner

__all__ = ["GLMClassifier", "GLMClassifierCV", "GLMRegressor", "GLMRegressorCV"]
_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class _GLM(BaseEstimator):
    """Subclasses name the family (`_model`) and, unless they cross-validate it, the strength (`_alpha`)."""

    coef_: np.ndarray
    intercept_: Any
    _learner: Learner | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> tuple[Any, np.ndarray, Any]:
        X, y = validate_data(self, X, y, reset=reset, y_numeric=not is_classifier(self), **_INPUT)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        return X, y, sample_weight

    def _names(self) -> list[str] | None:
        names = list(getattr(self, "feature_names_in_", ()))
        return names if names and "Intercept" not in names else None

    def _options(self, **more: Any) -> dict[str, Any]:
        shared = ("link", "l1_ratio", "standardize", "penalty_factor", "threads")
        return {name: getattr(self, name) for name in shared} | self._model() | more

    def _keep(self, fit: Fit) -> Self:
        self.fit_, self._learner = fit, None
        return self._expose(fit.model.family, fit.model.coef)

    def _expose(self, family: Family, coef: np.ndarray) -> Self:
        runs = coef.reshape(family.n_predictors, -1).copy()
        if isinstance(family, Multinomial) and not family.symmetric:
            runs = np.vstack([np.zeros(runs.shape[1]), runs])
            runs, family = runs - runs.mean(axis=0), replace(family, symmetric=True)
        intercepts, slopes = (runs[:, 0], runs[:, 1:]) if self.fit_intercept else (np.zeros(len(runs)), runs)
        self.intercept_, self.coef_ = (intercepts, slopes) if is_classifier(self) else (intercepts[0], slopes[0])
        self._family = family
        return self

    def _predictor(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUT) @ self.coef_.T + self.intercept_

    def _fit_once(self, X: Any, y: np.ndarray, **more: Any) -> Self:
        return self._keep(fit_arrays(X, y, intercept=self.fit_intercept, names=self._names(), **self._options(**more)))

    def _fit_by_folds(self, X: Any, y: Any, strata: np.ndarray, groups: Any, **more: Any) -> Self:
        if self.rule not in ("min", "1se"):
            raise OptionError(f'rule must be "min" or "1se"; got {self.rule!r}.')
        splits = list(self._splitter(strata, groups).split(X, strata, groups))
        options = Options.parse(self._options(alpha="cv" if self.rule == "min" else "cv-1se", **more))
        with ExitStack() as resources, np.errstate(all="ignore"), single_threaded_blas():
            training = load_arrays(X, y, self.fit_intercept, self._names(), options, resources)
            grid = Grid(self.alphas, self.n_alphas, self.alpha_min_ratio)
            fit = fit_penalised(training, options, grid, given_folds(training.likelihood, splits))
        self.alpha_, self.alphas_, self.path_ = fit.alpha, fit.cv.alphas, fit.cv
        return self._keep(fit)

    def _splitter(self, y: np.ndarray, groups: Any) -> Any:
        if not isinstance(self.cv, int | np.integer):
            return check_cv(self.cv, y, classifier=is_classifier(self))
        kinds = (StratifiedKFold, StratifiedGroupKFold) if is_classifier(self) else (KFold, GroupKFold)
        return kinds[groups is not None](self.cv, shuffle=True, random_state=self.random_state)

    def _learn(self, X: Any, y: np.ndarray, weights: Any, offset: Any = None) -> Self:
        layout = layout_of(X, bool(self.fit_intercept))
        block = Block(design_of(X, layout, slice(0, len(y))), np.asarray(y, float), weights, offset)
        if weights is not None and not len(block := block.keep(weights > 0)):
            raise DataError("Every sample weight is zero, so there is nothing to learn.")
        learner = self._learner = getattr(self, "_learner", None) or self._new_learner()
        if (bad := outside_range(learner.family, block.y)).any():
            raise range_error(Response("y"), learner.family, float(block.y[bad][0]), "this batch")
        options = Options.parse(self._options(alpha=self._alpha(learner.weight + block.total(np.ones(len(block))))))
        factors = penalty_factors(Matrix(X.shape[1], bool(self.fit_intercept), self._names()), self.penalty_factor)
        with np.errstate(all="ignore"):
            coef = learner.learn(block, Shape(options.l1_ratio, options.standardize, factors), float(options.alpha))
        if hasattr(self, "fit_"):
            del self.fit_  # its inference no longer describes these coefficients
        return self._expose(learner.family, coef)

    def _new_learner(self) -> Learner:
        options = Options.parse(self._options())
        if options.family == "negative_binomial":
            raise OptionError("partial_fit can't estimate a negative binomial's theta. Use fit, or family='poisson'.")
        family = make_family(
            str(options.family), options.link, options.power, n_classes=len(getattr(self, "classes_", ()))
        )
        family = replace(family, symmetric=True) if isinstance(family, Multinomial) else family
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        learner = Learner(family, bool(self.fit_intercept), random)
        if hasattr(self, "coef_"):  # carry on from `fit`, with the small steps that its rows have earned
            runs = np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)])
            learner.resume(runs[:, not self.fit_intercept :].ravel(), self.fit_.n_obs)
        return learner


class _Regressor(RegressorMixin, _GLM):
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


class _Classifier(ClassifierMixin, _GLM):
    def _model(self) -> dict[str, Any]:
        binary = {"family": "binomial", "event": str(self.classes_.tolist()[1])}
        return binary if len(self.classes_) == 2 else {"family": "multinomial"}

    def _coded(self, y: np.ndarray, weights: Any, classes: Any) -> tuple[np.ndarray, Any]:
        """Each row's class by number, and its weight."""
        check_classification_targets(y)
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise DataError(f"y holds only one class, {self.classes_.tolist()[0]!r}. A classifier needs two or more.")
        if classes is not y and not (known := np.isin(y, self.classes_)).all():
            raise DataError(f"y holds {y[~known].tolist()[0]!r}, which is not among the classes {self.classes_}.")
        codes = (y == self.classes_[1]).view(np.int8) if len(self.classes_) == 2 else np.searchsorted(self.classes_, y)
        if classes is y and weights is not None and not (totals := np.bincount(codes, weights)).all():
            raise DataError(f"The class {self.classes_.tolist()[totals.argmin()]!r} has no weight. Leave its rows out.")
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            shares = (totals.sum() / len(totals) / totals)[codes]
        elif self.class_weight is not None:
            shares = compute_sample_weight(self.class_weight, y)
        else:
            return codes, weights
        return codes, shares if weights is None else shares * weights

    def _labelled(self, codes: np.ndarray) -> Any:
        """So that the underlying fit speaks of the user's own classes, in scikit-learn's order."""
        if self.classes_.dtype.kind in "biuf":
            return self.classes_[codes]
        import polars as pl

        labels = list(map(str, self.classes_.tolist()))
        return pl.Series(labels, dtype=pl.Enum(labels))[codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear predictor: of the second class if there are two, and otherwise of each."""
        eta = self._predictor(X)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def predict_proba(self, X: Any) -> np.ndarray:
        eta = self.decision_function(X)
        with np.errstate(over="ignore"):
            mean = self._family.mean(eta)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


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
        return _number("alpha", self.alpha)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        self._has_offset = offset is not None
        return self._fit_once(X, y, weights=weights, offset=offset, alpha=self._alpha(0.0))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """One pass of SGD over these rows, from the current coefficients."""
        X, y, weights = self._checked(X, y, sample_weight, reset=not hasattr(self, "coef_"))
        self._has_offset = offset is not None
        return self._learn(X, y, weights, None if offset is None else vector(offset, "offset", len(y)))


class GLMClassifier(_Classifier):
    """Logistic regression, multinomial for more than two classes, with scikit-learn's mild ridge by default.

    `C` is as in `LogisticRegression`; `C=np.inf` is unpenalised. `alpha`, if given, replaces it with galton's strength.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        link: Any = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.C, self.alpha, self.l1_ratio, self.standardize = C, alpha, l1_ratio, standardize
        self.penalty_factor, self.link, self.class_weight = penalty_factor, link, class_weight
        self.fit_intercept, self.threads, self.random_state = fit_intercept, threads, random_state

    def _alpha(self, weight: float) -> float:
        if self.alpha is not None:
            return _number("alpha", self.alpha)
        if not _number("C", self.C) > 0:
            raise OptionError(f"C must be above 0; got {self.C!r}.")
        return 1 / (self.C * (weight or 1.0))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        codes, weights = self._coded(y, weights, y)
        alpha = self._alpha(len(y) if weights is None else weights.sum())
        return self._fit_once(X, self._labelled(codes), weights=weights, alpha=alpha)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass of SGD over these rows. The first call needs all the `classes`."""
        first = not hasattr(self, "coef_")
        X, y, weights = self._checked(X, y, sample_weight, reset=first)
        if first and classes is None:
            raise OptionError("classes must be passed on the first call to partial_fit.")
        if not first and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise OptionError(f"classes must be the same on every call; they were {self.classes_}.")
        if self.class_weight == "balanced":
            raise OptionError("One batch can't tell how to balance the classes. Give class_weight as a dict.")
        return self._learn(X, *self._coded(y, weights, classes if first else self.classes_))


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
        self.alphas, self.n_alphas, self.alpha_min_ratio, self.cv, self.rule = (
            alphas,
            n_alphas,
            alpha_min_ratio,
            cv,
            rule,
        )
        self.standardize, self.penalty_factor, self.fit_intercept = standardize, penalty_factor, fit_intercept
        self.threads, self.random_state = threads, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        self._has_offset = offset is not None
        return self._fit_by_folds(X, y, y, groups, weights=weights, offset=offset)


class GLMClassifierCV(_Classifier):
    """`GLMClassifier` with the strength chosen by cross-validated log loss: see `alpha_`, `C_` and `path_`."""

    def __init__(
        self,
        *,
        alphas: Any = None,
        n_alphas: int = 100,
        alpha_min_ratio: float | None = None,
        cv: Any = 5,
        rule: str = "min",
        l1_ratio: float = 0.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        link: Any = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alphas, self.n_alphas, self.alpha_min_ratio, self.cv, self.rule = (
            alphas,
            n_alphas,
            alpha_min_ratio,
            cv,
            rule,
        )
        self.l1_ratio, self.standardize, self.penalty_factor, self.link = l1_ratio, standardize, penalty_factor, link
        self.class_weight, self.fit_intercept = class_weight, fit_intercept
        self.threads, self.random_state = threads, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        codes, weights = self._coded(y, weights, y)
        self._fit_by_folds(X, self._labelled(codes), codes, groups, weights=weights)
        self.C_ = 1 / (self.alpha_ * (len(y) if weights is None else weights.sum())) if self.alpha_ else np.inf
        return self


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise OptionError(f"{name} must be a number; got {value!r}. The CV estimators choose it by cross-validation.")
    return float(value)
