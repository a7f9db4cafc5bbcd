"""Whole fits by the compiled pass, beside plain Newton steps and the same fits by arrays."""

import numpy as np
import pandas as pd
import pytest
from oracles import simulate, with_ones
from scipy.special import expit

import galton
from galton import plan
from galton.fused import passes


@pytest.fixture
def swept(monkeypatch):
    """The rows of each block that the compiled loop is given."""
    lengths, sweep = [], passes.sweep
    monkeypatch.setattr(plan, "fuses", lambda *_: True)
    monkeypatch.setattr(passes, "sweep", lambda *given: lengths.append(len(given[2].y)) or sweep(*given))
    return lengths


@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_are_swept_a_whole_part_at_a_time_on_any_number_of_threads(swept, order):
    random = np.random.default_rng(0)
    X = np.asarray(random.normal(size=(50_003, 40)), order=order)
    y = simulate("binomial", X[:, 0] - X[:, 39], random)
    fit, alone = (galton.fit_arrays(X, y, threads=threads) for threads in (2, 1))
    assert max(swept) == 12_501
    assert np.array_equal([fit.coef, fit.se], [alone.coef, alone.se])
    mean = expit((X := with_ones(X)) @ fit.coef)
    covariance = np.linalg.inv((X.T * (mean * (1 - mean))) @ X)
    np.testing.assert_allclose(covariance @ (X.T @ (y - mean)), 0, atol=1e-11)
    np.testing.assert_allclose(fit.se, np.sqrt(covariance.diagonal()), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "link": "log"},
        {"family": "inverse_gaussian", "link": "log"},
        {"family": "tweedie", "power": 1.3},
        {"family": "quasipoisson"},
        {"family": "gamma", "link": "inverse"},
        {"family": "gaussian"},
    ],
)
def test_the_route_doesnt_change_the_answer(request, options):
    random = np.random.default_rng(1)
    x, g = random.normal(size=30_000), random.integers(0, 20, 30_000)
    frame = pd.DataFrame({"y": random.gamma(3, np.exp(x / 9 + g / 50)), "x": x, "time": 1.7e9 + g**2 * x, "g": g})
    frame["w"] = random.uniform(0.5, 2, len(frame))
    plain = galton.fit("y ~ x * C(g) + I(time + w)", frame, weights="w", **options)
    lengths = request.getfixturevalue("swept")
    fused = galton.fit("y ~ x * C(g) + I(time + w)", frame, weights="w", **options)
    assert bool(lengths) == (options.get("link") != "inverse")
    np.testing.assert_allclose((np.asarray(fused.coef) - plain.coef) / plain.se, 0, atol=1e-4)
    assert fused.deviance == pytest.approx(plain.deviance, rel=1e-11)
    np.testing.assert_allclose(np.asarray(fused.se), plain.se, rtol=1e-6)


def test_a_far_value_outside_the_sample_is_measured(swept):
    random = np.random.default_rng(2)
    X = random.normal(size=(40_000, 3))
    y = simulate("poisson", X[:, 0] / 2, random)
    X[1, 2], y[1] = -1e6, 1.0
    mean = np.exp(with_ones(X) @ galton.fit_arrays(X, y, family="poisson").coef)
    np.testing.assert_allclose(with_ones(X).T @ (y - mean), 0, atol=1e-4)


@pytest.mark.parametrize("n_rows", [600, 60_000])
def test_separated_cells_are_named_alike_however_the_factors_are_stored(n_rows):
    rows = np.arange(n_rows)
    frame = pd.DataFrame({"a": rows % 3, "b": rows // 3 % 4, "c": rows % 5, "x": np.sin(rows)})
    frame["y"] = (1 + rows % 7) * ~((frame["a"] == 2) & (frame["b"] == 1))
    with pytest.raises(galton.SeparationError, match=rf"C\(a\) = 2 and C\(b\) = 1 \({n_rows // 12:,} rows, y always 0"):
        galton.fit("y ~ C(c):x + C(a) * C(b)", frame, family="poisson")
