import numpy as np
import pytest
from oracles import plain_fit, simulate, with_ones
from scipy import sparse

import galton
from galton import plan
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.solvers.gradient.stochastic import deal
from galton.sources.local import in_memory


def sigmoid(eta):
    return 1 / (1 + np.exp(-eta))


@pytest.fixture(scope="module")
def points():
    random = np.random.default_rng(0)
    X = random.normal([0, 6], [1, 4], (100, 2))
    return X, simulate("binomial", 3 + X @ [0.8, -0.5], random)


def test_batch_is_the_textbook_update(points):
    X, y = with_ones(points[0]), points[1]
    coef = np.ones(3)
    for _ in range(50):
        coef += 0.001 * X.T @ (y - sigmoid(X @ coef))
    fit = galton.fit_arrays(*points, solver=galton.GradientDescent(0.001, 50, 1))
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-12)
    assert not fit.converged
    assert np.isnan(fit.se).all()
    gap = fit.deviance - galton.fit_arrays(*points).deviance
    assert f"deviance is {gap:.4g}" in " ".join(fit.summary().split())
    assert fit.trace.columns == ["epoch", "loss", "Intercept", "x1", "x2"]
    assert fit.trace.row(0)[2:] == (1, 1, 1)
    assert fit.trace.row(50) == pytest.approx((50, fit.deviance / 2, *coef))


@pytest.mark.parametrize(
    ("schedule", "step", "rate"),
    [
        ("constant", 0.01, lambda epoch, i: 0.01),
        ("textbook", None, lambda epoch, i: 4 / (1 + epoch + i) + 0.0001),
        ("decay", 0.02, lambda epoch, i: 0.02 / (1 + epoch + i / 100)),
    ],
)
def test_sgd_is_the_textbook_update(points, schedule, step, rate):
    coef = np.ones(3)
    for epoch in range(3):
        for i, (x, y) in enumerate(zip(with_ones(points[0]), points[1], strict=True)):
            coef += rate(epoch, i) * x * (y - sigmoid(x @ coef))
    fit = galton.fit_arrays(*points, solver=galton.SGD(step, 3, 1, schedule, shuffle=False))
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-8)


def test_shuffling_is_seeded(points):
    first, again, other = (
        np.asarray(galton.fit_arrays(*points, solver=galton.SGD(0.01, 2, seed=seed)).coef) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("sizes", [[700], [900, 3, 0, 1500]])
def test_an_epoch_visits_each_row_once(sizes):
    ids = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    source = in_memory([Block(Design.of(np.zeros((len(part), 1))), part) for part in ids])
    visited = np.concatenate([block.y[rows] for block, rows in deal(list(source), np.random.default_rng(0))])
    assert sorted(visited) == list(range(sum(sizes))) != list(visited)


OWN = galton.Link("own", np.log, np.exp, np.exp)
MODELS = [
    ("gaussian", None), ("gaussian", "log"), ("binomial", None), ("binomial", "probit"), ("binomial", "cloglog"),
    ("binomial", "cauchit"), ("poisson", None), ("poisson", "sqrt"), ("poisson", "identity"), ("gamma", None),
    ("gamma", "log"), ("inverse_gaussian", None), ("tweedie", None), ("negative_binomial", None), ("poisson", OWN),
]  # fmt: skip


@pytest.mark.parametrize("solver", [galton.GradientDescent(), galton.SGD()], ids=["gd", "sgd"])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_automatic_solvers_reach_the_exact_fit(solver, family, link):
    random = np.random.default_rng(1)
    u, g = random.uniform(-1, 1, 90), random.choice(list("abc"), 90)
    eta = 0.4 * u + 0.2 * (g == "b") + 1.5 * (family != "binomial")
    y = simulate(family if family in ("binomial", "poisson") else "gamma", eta, random)
    data = {
        "y": np.round(y) if family == "negative_binomial" else y,
        "income": 5e4 + 1e4 * u,
        "g": g,
        "w": random.uniform(1, 3, 90),
        "one": np.ones(90),
    }
    exact, fit = (
        galton.fit("y ~ income + g + one", data, family=family, link=link, weights="w", solver=s)
        for s in (None, solver)
    )
    assert fit.converged
    np.testing.assert_allclose([fit.coef, fit.se], [exact.coef, exact.se], rtol=1e-4)
    assert np.diff(fit.trace["loss"]).max() < 1e-9


@pytest.mark.parametrize("coded", [False, True])
def test_sgd_on_many_sorted_rows_gets_within_a_thousandth(coded):
    random = np.random.default_rng(2)
    X = random.standard_normal((210_000, 6)) @ np.triu(np.ones((6, 6)))
    y = simulate("binomial", X @ random.normal(0, 0.3, 6), random)
    order = np.argsort(y, kind="stable")
    data = {"y": y[order], **dict(zip("abcdef", X[order].T, strict=True)), "g": np.arange(len(y)) % 20}
    formula = "y ~ . - g + C(g)" if coded else "y ~ . - g"
    fit = galton.fit(formula, data, solver=galton.SGD())
    assert 1 < fit.deviance / galton.fit(formula, data).deviance < 1.001
    assert len(fit.trace) <= 5


@pytest.fixture(scope="module")
def long_table():
    random = np.random.default_rng(3)
    X = random.standard_normal((240_000, 2))
    return X, simulate("gaussian", X @ [0.5, -0.3], random)


def excess(fit, X, y):
    return fit.deviance / np.linalg.lstsq(with_ones(X), y)[1][0] - 1


@pytest.mark.parametrize("form", ["dense", "sparse", "streamed"])
def test_a_shared_epoch_depends_on_the_seed_and_not_on_threads(long_table, form, monkeypatch):
    monkeypatch.setattr(plan, "WINDOW_CELLS", 100_000)
    order = np.argsort(long_table[1])
    X, y = (part if form == "streamed" else part[order] for part in long_table)

    def fit(seed, threads):
        options = {"solver": galton.SGD(seed=seed), "threads": threads}
        if form == "streamed":
            return galton.fit("y ~ a + b", {"a": X[:, 0], "b": X[:, 1], "y": y}, memory="2MB", **options)
        return galton.fit_arrays(sparse.csr_array(X) if form == "sparse" else X, y, **options)

    one, three, other = fit(1, 1), fit(1, 3), fit(2, 3)
    assert np.array_equal(one.coef, three.coef)
    assert not np.array_equal(one.coef, other.coef)
    assert 0 < excess(one, X, y) < 1e-3


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_long_epoch_with_blocks_that_are_left_empty(long_table, shuffle):
    X, y = (np.concatenate([part, part]) for part in long_table)
    kept = np.ones(len(y), bool)
    kept[130_000:240_000] = kept[360_000:] = False
    fit = galton.fit_arrays(X, y, weights=kept * 1.0, solver=galton.SGD(shuffle=shuffle))
    assert 0 < excess(fit, X[kept], y[kept]) < 1e-3


@pytest.mark.parametrize("solver", [galton.GradientDescent(), galton.SGD(), galton.GradientDescent(0.05, 3000)])
def test_separable_data_gets_a_separating_boundary(points, solver):
    X = points[0]
    y = X[:, 0] > X[:, 1] / 4 - 1
    fit = galton.fit_arrays(X, y, solver=solver)
    assert np.array_equal(fit.classify(X), y)
    assert not fit.converged
    assert "no optimum exists" in " ".join(fit.summary().split())


@pytest.mark.parametrize("recipe", [galton.GradientDescent, galton.SGD])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_divergence_suggests_a_step_that_works(points, recipe, family):
    with pytest.raises(galton.ConvergenceError, match="diverged") as raised:
        galton.fit_arrays(*points, family=family, solver=recipe(1.0, 20))
    step = float(str(raised.value).split("step=")[1].split()[0])
    loss = galton.fit_arrays(*points, family=family, solver=recipe(step, 20)).trace["loss"]
    assert loss[-1] < loss[0]


def test_a_fixed_step_without_epochs_runs_to_the_optimum(points):
    X = points[0] - [0, 6]
    fit = galton.fit_arrays(X, points[1], solver=galton.GradientDescent(0.005))
    np.testing.assert_allclose([fit.coef, fit.se], plain_fit(with_ones(X), points[1], "binomial"), rtol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"step": 0}, {"epochs": 1.5}, {"schedule": "fast"}, {"start": "one"}, {"seed": -1}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(galton.OptionError, match=next(iter(settings))):
        galton.SGD(**settings)
