"""Many tiny fits and predictions through the scikit-learn estimators, where the fixed cost of a call is all."""

from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

from benchmarks import truth
from benchmarks.harness import Contest
from galton.sklearn import GLMRegressor


def tiny_ridges(rows: int, columns: int, count: int = 500) -> Contest:
    X = truth.correlated(count * rows, columns)
    y = X @ truth.effects(columns, 1.0) + truth.generator(1).normal(size=len(X))
    sets = list(zip(np.split(X, count), np.split(y, count), strict=True))

    def predictions(kind: type, **settings: object) -> np.ndarray:
        return np.concatenate([kind(**settings).fit(X, y).predict(X) for X, y in sets])

    peer = partial(predictions, Ridge, alpha=1.0)
    expected = peer()
    return Contest(
        partial(predictions, GLMRegressor, alpha=1.0 / rows, l1_ratio=0.0, standardize=False),
        {"scikit-learn": peer},
        lambda answer: np.abs(answer - expected).max(),
        tolerance=1e-6,
        error_unit="from scikit-learn's predictions",
        target=1,
    )


CASES = {
    "500 ridge estimators 100 x 5": partial(tiny_ridges, 100, 5),
    "500 ridge estimators 500 x 30": partial(tiny_ridges, 500, 30),
}
