"""Logistic regression with standard errors, against PyTorch's L-BFGS in float64. Without a GPU there is no case."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import galton
from benchmarks import truth
from benchmarks.harness import Contest

ROWS, COLUMNS, PIECE = int(20_000_000 * truth.SCALE), 100, 500_000


def has_gpu() -> bool:
    return find_spec("torch") is not None and __import__("torch").cuda.is_available()


def simulated(device: str) -> tuple[Any, Any]:
    import torch

    torch.manual_seed(truth.SEED)
    X = torch.randn(ROWS, COLUMNS, dtype=torch.float64, device=device)
    for column in range(1, COLUMNS):  # each is correlated 0.3 with the one before
        X[:, column] = 0.3 * X[:, column - 1] + 0.91**0.5 * X[:, column]
    return X, torch.bernoulli(torch.sigmoid(X @ torch.asarray(truth.effects(COLUMNS), device=device)))


def optimum(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """With its standard errors, by a plain Newton iteration."""
    import torch

    coef = X.new_zeros(COLUMNS + 1)
    for _ in range(10):
        score, information = 0, 0
        for rows, events in zip(X.split(PIECE), y.split(PIECE), strict=True):
            mean = torch.sigmoid((rows := torch.column_stack([torch.ones_like(events), rows])) @ coef)
            score, information = score + (events - mean) @ rows, information + rows.T * (mean * (1 - mean)) @ rows
        coef += torch.linalg.solve(information, score)
    return coef.cpu().numpy(), torch.linalg.inv(information).diagonal().sqrt().cpu().numpy()


def lbfgs(X: Any, y: Any, tolerance: float) -> np.ndarray:
    import torch

    coef = X.new_zeros(COLUMNS + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([coef], 1, 500, None, tolerance, 0.0, line_search_fn="strong_wolfe")

    def closure() -> Any:
        optimiser.zero_grad()
        (loss := torch.nn.functional.binary_cross_entropy_with_logits(X @ coef[1:] + coef[0], y)).backward()
        return loss

    optimiser.step(closure)
    return coef.detach().cpu().numpy()


def logistic(device: str = "cuda") -> Contest:
    X, y = simulated(device)
    expected, se = optimum(X, y)
    return Contest(
        lambda: np.asarray(galton.fit_arrays(X, y).coef),
        {f"PyTorch L-BFGS {tolerance:g}": partial(lbfgs, X, y, tolerance) for tolerance in (1e-5, 1e-6, 1e-7, 1e-8)},
        lambda answer: np.abs((answer - expected) / se).max(),
        tolerance=0.01,
        error_unit="standard errors",
        target=3,
    )


CASES = {"logistic 20M x 100 on a GPU": logistic} if has_gpu() else {}
