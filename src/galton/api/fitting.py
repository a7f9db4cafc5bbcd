"""galton.fit and galton.fit_arrays"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from galton import plan
from galton.api.fit import Fit
from galton.data.loading import load_arrays, load_training
from galton.data.training import Training
from galton.errors import GaltonError
from galton.fitting.dispatch import train
from galton.options import Options


def fit(formula: str | None, data: object, **options: Any) -> Fit:
    """Fit a regression, such as `fit("height ~ father + sex", "heights.csv")`.

    `data` is a path, a glob or list of paths, a pandas, polars, pyarrow or Dask frame, or a dict of columns. With None
    for the formula, the last column is the response and the rest are predictors. The options are `family`, `link`,
    `power`, `zero`, `hurdle`, `event`, `weights`, `frequency`, `survey_weights`, `survey_strata`, `offset`, `subset`,
    `cov`, `cluster`, `firth`, `separation`, `reml`, `quadrature`, `alpha`, `l1_ratio`, `standardize`,
    `penalty_factor`, `folds`, `fold_group`, `seed`, `solver`, `threads` and `memory`, and those of `read`.
    """
    return _fit_from(partial(load_training, formula, data), Options.parse(options))


def fit_arrays(X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Any) -> Fit:
    """Fit a regression of y on the columns of X: NumPy, SciPy sparse, Dask or a frame. The intercept comes first.

    The options are those of `fit`, with arrays in place of the names of columns. Rows with a NaN are dropped.
    A frame's text and categorical columns are factors. Series are paired with X by their index, or refused.
    """
    parsed = Options.parse(options)
    if isinstance(X, np.ndarray) and X.size > plan.BLOCK_CELLS and not (parsed.penalised or parsed.firth):
        # Looking for NaN would cost a whole pass. The solver's first pass meets any that there are.
        try:
            return _fit_from(partial(load_arrays, X, y, intercept, names, check=False), parsed)
        except GaltonError:
            if X.dtype.kind == "f" and not isinstance(X, np.ma.MaskedArray) and np.isfinite(X.sum(dtype=float)):
                raise
    return _fit_from(partial(load_arrays, X, y, intercept, names), parsed)


def _fit_from(load: Callable[[Options, ExitStack], Training], options: Options) -> Fit:
    with ExitStack() as resources, np.errstate(all="ignore"):
        trained = train(load(options, resources), options)
        weakref.finalize(trained, resources.pop_all().close)
        return Fit(trained.model, trained)
