"""What the estimators share: scikit-learn's checks on the way in, and its attributes on the way out."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from galton.api.data.loading import load_arrays
from galton.api.data.matrices import design_of, layout_of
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

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Estimator(BaseEstimator):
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


def require_number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise OptionError(f"{name} must be a number; got {value!r}. The CV estimators choose it by cross-validation.")
    return float(value)
