"""What the estimators share: scikit-learn's checks on the way in, and its attributes on the way out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    _check_sample_weight,
    _check_y,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from galton.api.fit import Fit
from galton.api.fitting import _fit_from, fit_arrays
from galton.data.loading import load_arrays
from galton.data.matrices import design_of, layout_of
from galton.data.training import Training, under_penalty
from galton.data.vectors import together
from galton.devices import OnDevice, adopted, is_foreign
from galton.errors import DataError, GaltonError, OptionError
from galton.families.choice import make_family
from galton.families.family import Family
from galton.fitting.penalised import penalty_factors, train_penalised
from galton.fitting.penalty_path import Grid
from galton.formula.encoding import Encoding, Matrix, Predictors
from galton.linalg.blas import single_threaded_blas
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.model.prediction import require_unseen, with_clamp
from galton.model.response import Response, checked_codes
from galton.options import Options
from galton.sklearn.devices import checked_matrix, checked_target, checked_weights, for_splitter, times
from galton.sklearn.factors import Factors, has_factors, require_complete
from galton.sklearn.formulas import FormulaRows, formula_predictor
from galton.sklearn.plain import plain_matrix, plain_pair
from galton.solvers.penalised.elastic_net import Shape
from galton.solvers.penalised.online import Learner
from galton.tables.frames.pairing import index_error, indexes_of, reordering
from galton.validation.folds import given_folds

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_NATIVE = {np.ndarray, type(None)}
_SHARED = ("link", "l1_ratio", "standardize", "penalty_factor", "monotone", "bounds", "threads")
_OTHERS = ("cov", "cluster", "firth", "separation", "reml", "quadrature")  # that `options` may hold


class Estimator(BaseEstimator):
    """Subclasses name the family (`_model`) and, unless they cross-validate it, the strength (`_alpha`)."""

    coef_: np.ndarray
    intercept_: Any
    _learner: Learner | None
    _factors: Factors | None  # None if X holds only numbers
    _by_formula = False  # whether it was fitted with one

    @property
    def _classifies(self) -> bool:
        return isinstance(self, ClassifierMixin)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = self.formula is None, self.formula is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @property
    def coef_names_(self) -> list[str]:
        """The name of each of `coef_`'s columns."""
        check_is_fitted(self)
        return (predictors := self._predictors()).names[predictors.intercept :]

    def _predictors(self) -> Predictors:
        if self._by_formula:
            return self.fit_.model.predictors
        if self._factors is not None:
            return self._factors.encoding
        return Matrix(self.n_features_in_, bool(self.fit_intercept), self._names())

    @contextmanager
    def _own_options(self) -> Iterator[None]:
        """Errors from within suggest only what this estimator takes."""
        try:
            yield
        except GaltonError as error:
            error.offer_only(self.get_params().keys() - ["unseen", "clamp"] * (self.formula is None))
            raise

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool = True, **more: Any) -> tuple[Any, Any, Any]:
        for name in ("coef_", "fit_", "_learner") * reset:  # if this fit fails, old coefficients mustn't get its labels
            self.__dict__.pop(name, None)
        require_same_order(X=X, y=y, sample_weight=sample_weight, **more)
        require_unseen(self.unseen)
        if (self.unseen != "error" or self.clamp is not False) and self.formula is None:
            raise OptionError('unseen or clamp goes with a formula. For a term for every column, give formula=".".')
        if {type(X), type(y), type(sample_weight)} - _NATIVE and any(map(is_foreign, (X, y, sample_weight))):
            X, y, sample_weight = together({"X": X, "y": y, "sample_weight": sample_weight}).values()
            if isinstance(X, OnDevice):
                if self.formula is not None:
                    raise OptionError(f"A formula is encoded on the host, and X is on {X.device}. Give it a frame.")
                X, y = checked_matrix(self, X, reset), checked_target(y, len(X), not self._classifies)
                return X, y, None if sample_weight is None else checked_weights(sample_weight, X)
        if reset and self.formula is None and (plain := plain_pair(X, y)):
            X, y, names = plain
            self.n_features_in_, self.feature_names_in_ = X.shape[1], np.array(names, object)
            if not names:
                del self.feature_names_in_
        elif self.formula is not None or (has_factors(X) if reset else self._factors is not None):
            validate_data(self, X, y, reset=reset, skip_check_array=True)
            y = _check_y(y, y_numeric=not self._classifies, estimator=self)
            check_consistent_length(X, y)
            if self.formula is None:
                require_complete(X)
        else:
            X, y = validate_data(self, X, y, reset=reset, y_numeric=not self._classifies, **_INPUT)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        return X, y, sample_weight

    def _names(self) -> list[str] | None:
        names = list(getattr(self, "feature_names_in_", ()))
        return names if names and "Intercept" not in names else None

    def _options(self, **more: Any) -> dict[str, Any]:
        if not isinstance(others := self.options or {}, Mapping) or others.keys() - _OTHERS:
            raise OptionError(f"options is a dict that may hold {', '.join(_OTHERS)}; got {self.options!r}.")
        return {name: getattr(self, name) for name in _SHARED} | self._model() | {**others, **more}

    def _keep(self, fit: Fit, X: Any) -> Self:
        predictors, self._by_formula, self._factors = fit.model.predictors, self.formula is not None, None
        if isinstance(predictors, Encoding) and not self._by_formula:
            self._factors = Factors.fitted(predictors, X, fit.alpha > 0)
        self.fit_, self._learner, self._response = fit, None, fit.model.response
        return self._expose(fit.model.family, fit.model.coef)

    def _expose(self, family: Family, coef: np.ndarray) -> Self:
        runs = coef.reshape(family.n_predictors, -1).copy()
        if (symmetric := family.under_penalty()).n_predictors > len(runs):
            runs, family = family.link_scale(runs.T).T, symmetric
            family.centre(runs, np.ones(runs.shape[1], bool))
        has_intercept = self._predictors().intercept if self._by_formula else self.fit_intercept
        intercepts, slopes = (runs[:, 0], runs[:, 1:]) if has_intercept else (np.zeros(len(runs)), runs)
        self.intercept_, self.coef_ = (intercepts, slopes) if self._classifies else (intercepts[0], slopes[0])
        self._family = family
        return self

    def _predictor(self, X: Any) -> np.ndarray:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        if self._by_formula:
            return self._formula_predictor(X)
        if isinstance(X := adopted(X), OnDevice) and self._factors is None:
            return times(checked_matrix(self, X, False), self.coef_.T) + self.intercept_
        if self._factors is None:
            return self._matrix(X) @ self.coef_.T + self.intercept_
        validate_data(self, X, reset=False, skip_check_array=True)
        with self._own_options():
            return self._factors.times(X, self.coef_.T) + self.intercept_

    def _matrix(self, X: Any) -> Any:
        values, names = plain_matrix(X)
        known = list(getattr(self, "feature_names_in_", ()))
        matches = values is not None and values.shape[1] == self.n_features_in_ and names == known
        return values if matches else validate_data(self, X, reset=False, **_INPUT)

    def _formula_predictor(self, X: Any) -> np.ndarray:
        """A frame's columns are found by name, so it needs only those that the formula reads."""
        if not hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        with self._own_options():
            model = with_clamp(self.fit_._ranged, self.clamp)
            eta, family = formula_predictor(model, X, self.unseen), model.family
        if family.n_predictors == self._family.n_predictors:
            return eta
        return (eta := family.link_scale(eta)) - eta.mean(axis=1, keepdims=True)  # as `coef_` is centred

    def _loader(self, X: Any, y: Any) -> Callable[[Options, ExitStack], Training]:
        if self.formula is None:
            return partial(load_arrays, X, y, self.fit_intercept, self._names())
        return FormulaRows(self.formula, X, y, bool(self.fit_intercept)).load

    def _fit_once(self, X: Any, y: Any, **more: Any) -> Self:
        with self._own_options():
            if self.formula is None:
                fit = fit_arrays(X, y, intercept=self.fit_intercept, names=self._names(), **self._options(**more))
            else:
                fit = _fit_from(self._loader(X, y), Options.parse(self._options(**more)))
        return self._keep(fit, X)

    def _fit_by_folds(self, X: Any, y: Any, strata: np.ndarray, groups: Any, **more: Any) -> Self:
        if self.rule not in ("min", "1se"):
            raise OptionError(f'rule must be "min" or "1se"; got {self.rule!r}.')
        if isinstance(rows := X, OnDevice):
            by_place = isinstance(self.cv, Integral) and not self._classifies
            strata, groups = for_splitter(None if by_place else strata, "y"), for_splitter(adopted(groups), "groups")
            rows = np.empty((len(X), 0))
        splits = list(self._splitter(strata, groups).split(rows, strata, groups))
        if self.rule == "1se" and len(splits) < 2:
            raise OptionError('rule="1se" needs two or more splits, from which to take a standard error.')
        options = Options.parse(self._options(alpha="cv" if self.rule == "min" else "cv-1se", **more))
        with self._own_options(), ExitStack() as resources, np.errstate(all="ignore"), single_threaded_blas():
            training = self._loader(X, y)(options, resources)
            smooths = isinstance(training.predictors, Encoding) and training.predictors.smooths
            if smooths or options.reml is not None or options.quadrature is not None:
                raise OptionError(
                    f"{type(self).__name__} takes no smooths, reml or quadrature. Use the one without CV."
                )
            trained = train_penalised(training, options, self._grid(), given_folds(training.likelihood, splits))
        fit = Fit(trained.model, trained)
        self.alpha_, self.alphas_, self.path_ = fit.alpha, fit.cv.alphas, fit.cv
        return self._keep(fit, X)

    def _grid(self) -> Grid:
        if not isinstance(self.alphas, Integral):
            return Grid(self.alphas, self.n_alphas, self.alpha_min_ratio)
        if int(self.alphas) < 1:
            raise OptionError(f"alphas is a count, 1 or more, or a list of strengths; got {self.alphas!r}.")
        return Grid(None, int(self.alphas), self.alpha_min_ratio)

    def _splitter(self, y: np.ndarray, groups: Any) -> Any:
        cv = 5 if self.cv is None and groups is not None else self.cv
        if not isinstance(cv, int | np.integer):
            return check_cv(cv, y, classifier=self._classifies)
        kinds = (StratifiedKFold, StratifiedGroupKFold) if self._classifies else (KFold, GroupKFold)
        return kinds[groups is not None](cv, shuffle=True, random_state=self.random_state)

    def _require_batches(self) -> None:
        for name in ("formula", "monotone", "bounds", "options"):
            if getattr(self, name) is not None:
                raise OptionError(f"partial_fit takes no {name}. Use fit.")
        if self._by_formula:
            raise OptionError("partial_fit can't carry on from a formula's fit. Start from a clone.")

    def _learn(self, X: Any, y: np.ndarray, weights: Any, offset: Any = None) -> Self:
        if isinstance(X, OnDevice):
            raise OptionError(
                "partial_fit works row by row, so it runs only on the CPU. Give it NumPy arrays, or use fit."
            )
        block = Block(self._design(X), np.asarray(y, float), weights, offset)
        if weights is not None and not len(block := block.keep(weights > 0)):
            raise DataError("Every sample weight is zero, so there is nothing to learn.")
        learner = self._learner = getattr(self, "_learner", None) or self._new_learner()
        checked_codes(Response("y"), learner.family, block.y, None, lambda _: "this batch")
        options = Options.parse(self._options(alpha=self._alpha(learner.weight + block.total(np.ones(len(block))))))
        factors = penalty_factors(self._predictors(), self.penalty_factor)
        with self._own_options(), np.errstate(all="ignore"):
            coef = learner.learn(block, Shape(options.l1_ratio, options.standardize, factors), float(options.alpha))
        if hasattr(self, "fit_"):
            del self.fit_  # its inference no longer describes these coefficients
        return self._expose(learner.family, coef)

    def _design(self, X: Any) -> Design:
        """Of a batch. The first one fixes the levels."""
        if not hasattr(self, "coef_"):
            self._factors = Factors.declared(X, bool(self.fit_intercept)) if has_factors(X) else None
            self._response = Response("y")
            if self._factors is not None and self._alpha(1.0):
                self._factors = Factors(under_penalty(self._factors.encoding, self.penalty_factor))
        if self._factors is None:
            return design_of(X, layout_of(X, bool(self.fit_intercept)), slice(0, X.shape[0]))
        with self._own_options():
            return self._factors.design(X)

    def _new_learner(self) -> Learner:
        options = Options.parse(self._options(alpha=0))
        n_classes = len(getattr(self, "classes_", ()))
        family = make_family(str(options.family), options.link, n_classes, power=options.power).under_penalty()
        if family.ancillary:
            raise OptionError(
                f"partial_fit can't estimate the {' or '.join(family.settings)} of {family.name}. Use fit."
            )
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        learner = Learner(family, bool(self.fit_intercept), random)
        if hasattr(self, "coef_"):  # carry on from `fit`, with the small steps that its rows have earned
            runs = np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)])
            learner.resume(runs[:, not self.fit_intercept :].ravel(), self.fit_.n_obs)
        return learner


def require_same_order(**given: Any) -> None:
    """scikit-learn pairs by position, and indexes often part ways. But the same labels, reordered, are a mistake."""
    if sum(hasattr(value, "index") for value in given.values()) < 2:
        return
    indexes = indexes_of(given)
    first = next(iter(indexes), None)
    for name, index in indexes.items():
        if not index.equals(indexes[first]) and reordering(indexes[first], index) is not None:
            raise index_error(first, name)


def require_number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise OptionError(f"{name} must be a number; got {value!r}. The CV estimators choose it by cross-validation.")
    return float(value)
