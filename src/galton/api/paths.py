"""galton.path and galton.path_arrays"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from galton.data.loading import load_arrays, load_training
from galton.data.training import Training
from galton.errors import OptionError
from galton.fitting.penalised import trace_path
from galton.fitting.penalty_path import Grid, PenaltyPath
from galton.formula.encoding import Encoding
from galton.linalg.blas import single_threaded_blas
from galton.options import OPTION_NAMES, READING, Options, unknown_option

GRID = tuple(option.name for option in fields(Grid))


def path(formula: str | None, data: object, **options: Any) -> PenaltyPath:
    """The lasso, ridge or elastic net at many strengths: `.alphas`, `.coef` (alphas x coefficients) and `.plot()`.

    Give `alphas`, or let `n_alphas` (100) run from the largest that matters down to `alpha_min_ratio` of it.
    `alpha="cv"`, `folds` or `fold_group` cross-validates them too. Other options are those of `fit`.
    """
    return _path_from(partial(load_training, formula, data), options)


def path_arrays(
    X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Any
) -> PenaltyPath:
    """As `path`, on the arrays that `fit_arrays` takes."""
    return _path_from(partial(load_arrays, X, y, intercept, names), options)


def _path_from(load: Callable[[Options, ExitStack], Training], given: dict[str, Any]) -> PenaltyPath:
    for name in given.keys() - OPTION_NAMES - READING - set(GRID):
        raise unknown_option(name, [*OPTION_NAMES, *READING, *GRID])
    given = {name: value for name, value in given.items() if value is not None}
    grid = Grid(**{name: given.pop(name) for name in GRID if name in given})
    if not isinstance(given.get("alpha", ""), str):
        raise OptionError('A path takes alphas=[...], or alpha="cv" to cross-validate. For one alpha, use fit().')
    options = Options.parse({"alpha": "cv" if {"folds", "fold_group"} & given.keys() else 1.0} | given)
    if options.reml is not None or options.quadrature is not None:
        raise OptionError("reml and quadrature are for random effects, which a path doesn't take.")
    with ExitStack() as resources, np.errstate(all="ignore"):
        training = load(options, resources)
        if isinstance(training.predictors, Encoding) and training.predictors.smooths:
            raise OptionError("A path takes no smooths, which have penalties of their own. Use ns(x, 4).")
        if options.device is not None:
            from galton.data.devices import visit_device

            training = resources.enter_context(visit_device(training, options))
        with single_threaded_blas():
            return trace_path(training, options, grid)
