"""What must not change a fit. Large sizes go through sampling, blocks and threads."""

import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles import plain_fit, simulate, with_ones
from scipy import sparse
from threadpoolctl import threadpool_info

import galton
from galton import plan

MODELS = [
    ("gaussian", None), ("gaussian", "log"), ("binomial", None), ("binomial", "probit"), ("binomial", "cauchit"),
    ("poisson", None), ("quasipoisson", "sqrt"), ("gamma", None), ("gamma", "log"), ("inverse_gaussian", None),
    ("tweedie", None), ("negative_binomial", None), ("multinomial", None), ("beta", None),
]  # fmt: skip


def problem(family, rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, 3))
    eta = X @ [0.3, -0.2, 0.1] + 1
    if family == "multinomial":
        return X, np.digitize(eta + random.logistic(size=rows), [0.5, 1.5]) * 1.0
    if family == "beta":
        return X, random.beta(np.exp(eta), 3)
    if family == "negative_binomial":
        return X, random.negative_binomial(2, 2 / (2 + np.exp(eta))) * 1.0
    drawn = {"binomial": "binomial", "poisson": "poisson", "quasipoisson": "poisson", "tweedie": "poisson"}
    return X, simulate(drawn.get(family, "gamma"), eta, random)


def figures(fit):
    return np.concatenate([fit.coef, fit.se, [fit.deviance, fit.null_deviance]])


@pytest.mark.parametrize("rows", [150, 45_000])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_order_units_blocks_and_threads(family, link, rows, monkeypatch):
    X, y = problem(family, rows)
    options = {"family": family, "link": link}
    base = galton.fit_arrays(X, y, **options)
    order = np.lexsort((X[:, 0], y))
    np.testing.assert_allclose(figures(galton.fit_arrays(X[order], y[order], **options)), figures(base), rtol=2e-6)

    scales = np.array([1e8, 1e-8, 3.0])
    moved = galton.fit_arrays((X + [0, 50, 1e6]) * scales, y, **options)  # noqa: RUF005
    for name in ("coef", "se"):
        got, expected = (np.reshape(getattr(fit, name), (-1, 4))[:, 1:] for fit in (moved, base))
        np.testing.assert_allclose(got * scales, expected, rtol=2e-6)

    for unit in (1e-12, 1e12):
        np.testing.assert_allclose(
            galton.fit_arrays(X, y, weights=np.full(rows, unit), **options).coef, base.coef, rtol=1e-6
        )
        if family not in ("binomial", "multinomial", "negative_binomial", "beta"):
            np.testing.assert_allclose(
                galton.fit_arrays(X, y * unit, **options).predict(X[:9]), base.predict(X[:9]) * unit, rtol=1e-7
            )

    monkeypatch.setattr(plan, "BLOCK_CELLS", rows // 3)
    one, three = (galton.fit_arrays(X, y, threads=threads, **options) for threads in (1, 3))
    assert len(one._result.trained("A test").estimate.likelihood.source.parts) > 3
    assert np.array_equal(figures(one), figures(three))
    np.testing.assert_allclose(figures(one), figures(base), rtol=2e-6)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_whole_weights_give_the_coefficients_of_repeated_rows(family, link):
    X, y = problem(family, 120, seed=1)
    times = np.random.default_rng(2).integers(0, 4, 120)
    weighted = galton.fit_arrays(X, y, family=family, link=link, weights=times)
    repeated = galton.fit_arrays(X.repeat(times, axis=0), y.repeat(times), family=family, link=link)
    np.testing.assert_allclose(
        [*weighted.coef.values(), weighted.deviance], [*repeated.coef.values(), repeated.deviance], rtol=1e-8
    )
    assert weighted.n_obs == np.count_nonzero(times)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("rows", [300, 160_000])
def test_every_form_of_array_gives_the_plain_answer(family, rows):
    random = np.random.default_rng(3)
    X = random.integers(-3, 4, (rows, 4)) * (random.random((rows, 4)) < 0.6)
    offset, weights = random.normal(0, 0.2, rows), random.uniform(0.5, 2, rows)
    y = simulate(family, X @ [0.2, -0.1, 0.3, 0] + offset, random)
    expected = plain_fit(with_ones(X), y, family, weights, offset)
    padded = np.repeat(X * 1.0, 2, axis=1)
    for form in (
        X * 1.0,
        np.asfortranarray(X * 1.0),
        X.astype(np.float32),
        X.astype(np.int8),
        padded[:, ::2],
        sparse.csc_matrix(X),
    ):
        fit = galton.fit_arrays(form, y, family=family, weights=weights, offset=offset, cov="classical")
        np.testing.assert_allclose([fit.coef, fit.se], expected, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("rows", [300, 160_000])
@pytest.mark.parametrize("solver", [None, galton.GradientDescent(epochs=3)])
def test_rows_with_nan_are_dropped_and_infinity_is_refused(family, rows, solver):
    X, y = problem(family, rows)
    complete = ~np.isin(np.arange(rows), [5, 77, rows - 1])
    clean = galton.fit_arrays(X[complete], y[complete], family=family, solver=solver)
    X[5, 1], X[-1, 0], y[77] = np.nan, np.nan, np.nan
    fit = galton.fit_arrays(X, y, family=family, solver=solver)
    assert (fit.n_obs, fit.n_dropped) == (rows - 3, 3)
    np.testing.assert_allclose(fit.coef, clean.coef, rtol=0.05 if solver else 1e-7)
    X[200, 2] = np.inf
    with pytest.raises(galton.DataError, match="x3 is infinite in row 201"):
        galton.fit_arrays(X, y, family=family, solver=solver)


def factor_frame(rows, levels, family, seed=4):
    random = np.random.default_rng(seed)
    big, small, x = np.arange(rows) % levels, random.integers(0, 4, rows), random.standard_normal(rows)
    frame = pd.DataFrame({"x": x, "big": big, "small": np.array(list("abcd"))[small]})
    frame["y"] = simulate(family, 1.5 + 0.3 * np.sin(big) + 0.2 * x * (small == 2), random)
    dummies = np.eye(4)[small][:, 1:]
    return frame, with_ones(np.column_stack([np.eye(levels)[big][:, 1:], x, dummies, dummies * x[:, None]]))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(("rows", "levels"), [(200, 5), (70_000, 30), (4_400, 1_100)])
def test_coded_and_absorbed_factors_match_dummies(family, rows, levels):
    frame, X = factor_frame(rows, levels, family)
    fit = galton.fit("y ~ C(big) + x * small", frame, family=family)
    np.testing.assert_allclose([fit.coef, fit.se], plain_fit(X, frame["y"].to_numpy(), family), rtol=1e-6, atol=1e-9)


def test_what_a_large_factor_determines_is_aliased():
    frame, _ = factor_frame(6_000, 1_500, "poisson")
    base = galton.fit("y ~ C(big) + x", frame, family="poisson")
    fit = galton.fit("y ~ C(big) + I(x + 1e9) + sin(big) + C(big %% 3)", frame, family="poisson")
    assert np.isnan(fit.coef[-3:]).all()
    np.testing.assert_allclose([fit.coef[1:-3], fit.se[1:-3]], [base.coef[1:], base.se[1:]], rtol=1e-5, atol=1e-6)


def test_a_factor_with_very_many_levels_needs_no_dense_matrix(tmp_path):
    random = np.random.default_rng(5)
    x, y = random.standard_normal((2, 60_000, 2))
    frame = pd.DataFrame({"pair": np.arange(120_000) // 2, "x": x.ravel(), "y": (x + y).ravel()})
    fit = galton.fit("y ~ x + C(pair)", frame)
    coef, se = plain_fit(np.diff(x), np.diff(x + y)[:, 0], "gaussian")  # differences within pairs
    assert (fit.coef["x"], fit.se["x"]) == pytest.approx((coef[0], se[0]), rel=1e-9)
    assert len(fit.summary().splitlines()) < 40
    fit.save(tmp_path / "model.json")
    assert np.array_equal(galton.load(tmp_path / "model.json").predict(frame), fit.predict(frame))


def test_too_many_coefficients_are_refused_before_memory_is_spent():
    with pytest.raises(galton.DataError, match="limit is 10,000"):
        galton.fit_arrays(sparse.eye(30_000, format="csr"), np.sin(np.arange(30_000)))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_dense_fit_neither_copies_nor_changes_its_input(family):
    random = np.random.default_rng(6)
    X = random.standard_normal((300_000, 40))
    y = simulate(family, X[:, 0], random)
    X.flags.writeable = y.flags.writeable = False
    galton.fit_arrays(X[:100], y[:100] if family == "gaussian" else np.arange(100) % 2, firth=family == "binomial")
    tracemalloc.start()
    galton.fit_arrays(X, y, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("rows", [2_000, 140_000])
@pytest.mark.parametrize("changed", ["y", "weights", "offset"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_later_change_to_a_vector_is_harmless_or_refused(family, changed, rows):
    X, y = problem(family, rows)
    given = {"y": y, "weights": 1.5 + X[:, 0], "offset": X[:, 1] ** 2}
    copies = {name: values.copy() for name, values in given.items()}
    fit = galton.fit_arrays(X, family=family, **given)
    expected = galton.fit_arrays(X, family=family, **copies).residuals()
    assert all(np.array_equal(given[name], copies[name]) for name in given)
    given[changed][5] += 1
    if rows < plan.PART_ROWS:
        assert np.array_equal(fit.residuals(), expected)
    else:
        with pytest.raises(galton.DataError, match="data has changed"):
            fit.residuals()


def large_fit(_=None):
    frame, _ = factor_frame(70_000, 30, "poisson")
    return figures(galton.fit("y ~ C(big) + x * small", frame, family="poisson", threads=2))


def test_fits_from_several_threads_agree_and_restore_blas():
    expected, before = large_fit(), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(got, expected) for got in pool.map(large_fit, range(3)))
    assert [pool["num_threads"] for pool in threadpool_info()] == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_works_after_a_fork():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(large_fit).get(60), expected)


@pytest.mark.parametrize(("rows", "levels"), [(300, 5), (70_000, 30), (6_000, 1_100)])
@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_levels_without_claims_leave_the_fit_of_the_other_rows(rows, levels):
    frame, _ = factor_frame(rows, levels, "poisson")
    frame.loc[frame["big"] == 3, "y"] = 0.0
    others = frame[frame.groupby("big")["y"].transform("sum") > 0]
    fit, expected = (
        galton.fit("y ~ C(big) + x * small", data, family="poisson", separation="drop") for data in (frame, others)
    )
    assert np.isnan([fit.coef["C(big)[T.3]"], *fit.predict(frame[frame["big"] == 3])]).all()
    for name in ("coef", "se"):
        found = [getattr(fit, name)[term] for term in expected.coef]
        np.testing.assert_allclose(found, getattr(expected, name), rtol=1e-5, atol=1e-8)
