"""What the main cases hold fixed, varied: correlation, columns, classes, levels, sparsity and a penalty's strength."""

from collections.abc import Callable
from functools import partial

import numpy as np

import galton
from benchmarks import core, inference, penalties, truth
from benchmarks.core import accurate, with_errors
from benchmarks.harness import Contest
from benchmarks.surface.fits import on_arrays


def correlated(family: str, rows: int, columns: int, rho: float) -> Contest:
    X = truth.correlated(rows, columns, seed=21, rho=rho)
    return on_arrays(family, X, truth.draw(family, X @ truth.effects(columns, 0.5, seed=22), seed=23))


def levels(sizes: tuple[int, ...]) -> Contest:
    """fereg absorbs the factors, so only the numbers' coefficients are compared."""
    frame, factors, numbers = core.policies(700_000, sizes, seed=24, base=1.0)
    fit = partial(galton.fit, "claims ~ " + " + ".join(factors + numbers), frame, family="poisson", separation="drop")
    best, se = (np.asarray(figures)[-5:] for figures in (fit().coef, fit().se))
    others = {"fereg": partial(core.fepois, "fereg", frame, factors, numbers)}
    return accurate(lambda: with_errors(fit())[-5:], others, lambda coef: np.abs((coef - best) / se).max())


CASES: dict[str, Callable[[], Contest]] = {
    **{f"logistic 700k x 35, correlated {rho}": partial(correlated, "binomial", 700_000, 35, rho) for rho in (0, 0.99)},
    "logistic 3M x 4": partial(correlated, "binomial", 3_000_000, 4, 0.5),
    "logistic 250k x 200": partial(correlated, "binomial", 250_000, 200, 0.5),
    "gamma 700k x 35": partial(correlated, "gamma", 700_000, 35, 0.5),
    "least squares 250k x 200": partial(correlated, "gaussian", 250_000, 200, 0.5),
    "logistic 45k x 700, correlated 0.9, no errors": partial(core.wide_logistic, 45_000, 700, 0.9),
    "multinomial 100k x 20, 20 classes": partial(inference.multinomial, 100_000, 20, 20),
    **{
        f"poisson 700k, {' x '.join(map('{:,}'.format, sizes))} levels": partial(levels, sizes)
        for sizes in ((12, 5), (900, 30), (5_000, 500), (70_000, 10))
    },
    **{f"text lasso, C = {C}": partial(penalties.logistic_on_text, 1.0, C) for C in (1, 100)},
    "text lasso, 50k x 20,000": partial(penalties.logistic_on_text, 1.0, 10, 50_000, 20_000),
    **{f"text ridge, C = {C}": partial(penalties.logistic_on_text, 0.0, C) for C in (0.1, 300)},
}
