"""Awkward shapes of data."""

from dataclasses import replace

import numpy as np

import galton
from benchmarks import core, peers, truth
from benchmarks.core import accurate, with_errors
from benchmarks.harness import Contest
from benchmarks.surface.fits import on_arrays

SHAPES = ("1,000 columns", "rare events", "sorted rows", "heavy tails", "far from zero", "Fortran order", "float32")


def shape_case(shape: str) -> Contest:
    X = truth.correlated(*((40_000, 1000) if shape == "1,000 columns" else (500_000, 30)), seed=15)
    if shape == "heavy tails":
        X = X / np.sqrt(truth.generator(16).chisquare(2.5, X.shape) / 2.5)
    y = truth.draw("binomial", X @ truth.effects(X.shape[1], 1.0, seed=17) - 7.5 * (shape == "rare events"), seed=18)
    if shape == "sorted rows":
        X, y = X[order := np.lexsort((X[:, 0], y))], y[order]
    if shape == "far from zero":
        judge, contest = truth.standard_errors_off(X, y, "binomial"), on_arrays("binomial", X + 5000, y, judged=False)
        return replace(contest, error=lambda coef: judge(np.append(coef[0] + 5000 * coef[1:].sum(), coef[1:])))
    return on_arrays(
        "binomial",
        np.asfortranarray(X) if shape == "Fortran order" else X.astype(np.float32) if shape == "float32" else X,
        y,
    )


def interaction_case() -> Contest:
    frame, factors, numbers = core.policies(500_000, (30, 10), seed=19, base=0.5)
    y, cells = (
        frame["claims"].to_numpy(),
        frame.assign(cell=frame["f1"].cat.codes.astype(int) * 30 + frame["f0"].cat.codes),
    )
    others = peers.on_frame("poisson", cells, ["cell"], numbers, y)
    judge, head = (
        truth.standard_errors_off(peers.one_hot(cells, ["cell"], numbers), y, "poisson"),
        others["glum"]()[:-5],
    )

    def ours() -> np.ndarray:
        """The peers get the cells ready made, so only the numbers' coefficients are comparable."""
        fit = galton.fit(f"claims ~ {' + '.join(numbers)} + {' * '.join(factors)}", frame, family="poisson")
        return np.append(head, with_errors(fit)[1:6])

    return accurate(ours, others, judge)
