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
from galton.devices import ARRAYS, adopted
from galton.errors import GaltonError
from galton.fitting.dispatch import train
from galton.options import Options


def fit(formula: str | None, data: object, **options: Any) -> Fit:
    """Fit a regression, such as `fit("height ~ father + sex", "heights.csv")`.

    `data` is a path, a glob or list of paths, a pandas, polars, pyarrow or Dask frame, or a dict of columns. With None
    for the formula, the last column is the response and the rest are predictors.

    The formula is in R's notation, with `(1 | g)` for random effects, `s(x)` for a smooth, `y ~ x | firm` for absorbed
    effects and `strata(set)` for matched sets. The options are:

    - `family`: "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "tweedie",
      "quasibinomial", "quasipoisson", "multinomial", "ordinal" or "beta". By default it is inferred from the response
    - `link`; `event`, the response's value that counts as 1; `power`, a tweedie's, or "estimate"
    - `zero`, `hurdle`: a formula such as "~ x" for the zeros of counts
    - `offset`, `weights`, `frequency`: columns or expressions; `subset`: a condition on the rows
    - `cov`: "classical", "HC0" to "HC3", "CR2" or "none"; `cluster`: one or two columns
    - `survey_weights`, `survey_strata`: a survey's design, with `cluster` for its sampling units
    - `firth`, `separation="drop"`: ways past outcomes that are predicted perfectly
    - `reml`, `quadrature`: how random effects are fitted
    - `alpha`, a penalty's strength or "cv", with `l1_ratio`, `standardize`, `penalty_factor`, `folds`, `fold_group` and
      `seed`
    - `monotone`, as in {"age": "increasing"}; `bounds`, as in {"x": (0, None)}
    - `solver`: a `GradientDescent` or `SGD`, in place of the exact one
    - `threads`, `memory`, `scheduler`, `device`: what the fit may use
    - Those of `read`
    """
    return _fit_from(partial(load_training, formula, data), Options.parse(options))


def fit_arrays(X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Any) -> Fit:
    """Fit a regression of y on the columns of X: NumPy, SciPy sparse, Dask, CuPy, PyTorch or a frame.

    The intercept comes first, and the columns are `x1`, `x2`, … unless `names` or a frame names them.
    The options are those of `fit`, with arrays in place of the names of columns. Rows with a NaN are dropped.
    A frame's text and categorical columns are factors. Series are paired with X by their index, or refused.
    """
    parsed = Options.parse(options)
    X = adopted(X)
    if isinstance(X, ARRAYS) and X.size > plan.BLOCK_CELLS and not (parsed.penalised or parsed.firth):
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
