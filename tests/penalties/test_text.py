"""Wide sparse data, where no Gram matrix is formed."""

import numpy as np
import pytest
from scipy import sparse

import galton
from galton import plan
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised import columns, coordinate
from galton.solvers.penalised.descent import Descent, Tolerance

MODELS = [
    ("gaussian", "identity"),
    ("binomial", "logit"),
    ("binomial", "cauchit"),
    ("poisson", "sqrt"),
    ("gamma", "inverse"),
    ("negative_binomial", "log"),
    ("multinomial", "logit"),
]


def documents(n_rows, n_words, n_classes=2):
    """Words by Zipf's law in rows of unit length. Some rows come twice, and some words nearly always come together."""
    random, shares = np.random.default_rng(0), 1 / np.arange(3, n_words + 3)
    counts = random.poisson(20 * shares / shares.sum(), (n_rows, n_words)) / np.sqrt(shares)
    counts[:, -20:] = counts[:, 10:30] * random.uniform(0.999, 1.001, (n_rows, 20))
    counts[-20:] = counts[:20]
    X = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    eta = X @ random.normal(0, 4, (n_words, n_classes))
    return sparse.csr_array(X), (eta + random.gumbel(size=eta.shape)).argmax(axis=1).astype(float)


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(None) or function(*arguments))
    return calls


@pytest.fixture
def by_columns(monkeypatch):
    """With no Gram matrix to fall back on."""
    monkeypatch.setattr(plan, "sweeps_columns", lambda n_rows, n_dense, n_sparse, *_: n_sparse > 0)
    monkeypatch.setattr(plan, "WIDEST_LASSO_GRAM", 0)
    steps = counted(monkeypatch, columns.Columns, "step")
    yield
    assert steps


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_coordinate_descent_reaches_the_optimum_of_any_family(kkt, simulate, by_columns, family, link, l1_ratio):
    X, y = simulate(family, density=0.5)
    X[:, 4], X[:, 5], X[:, 6] = np.arange(len(y)) + 1e5, 0.0, -2 * X[:, 0]
    random = np.random.default_rng(1)
    options = {"family": family, "link": link, "l1_ratio": l1_ratio, "weights": random.uniform(0.5, 2, len(y))}
    options |= {"standardize": l1_ratio == 1, "penalty_factor": [1, 1, 0, 2, 1, 1, 1, 0.5]}
    if family != "multinomial":
        options["offset"] = random.uniform(0, 0.05, len(y))
    fit = galton.fit_arrays(sparse.csr_array(X), y, alpha=0.01, **options)
    assert kkt(X, y, fit.coef, 0.01, theta=fit.theta, **options) < 1e-8


def test_coordinate_descent_takes_factors_beside_numbers(monkeypatch, request):
    random, n_rows = np.random.default_rng(0), 8000
    data = {"a": random.integers(90, size=n_rows), "b": random.integers(5, size=n_rows), "x": 3 + random.random(n_rows)}
    data["y"] = random.poisson(np.exp(0.5 * (data["a"] == 3) + 0.2 * data["b"] + data["x"] - 3))
    options = {"family": "poisson", "alpha": 0.002, "l1_ratio": 0.9, "penalty_factor": {"C(b)": 0}}
    expected = galton.fit("y ~ C(a) + x + C(b)", data, **options).coef
    request.getfixturevalue("by_columns")
    np.testing.assert_allclose(galton.fit("y ~ C(a) + x + C(b)", data, **options).coef, expected, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("family", "n_classes"), [("binomial", 2), ("multinomial", 4)])
def test_a_weak_lasso_on_text_takes_few_sweeps(kkt, monkeypatch, family, n_classes, intercept):
    X, y = documents(500, 3200, n_classes)
    sweeps, passes = counted(monkeypatch, coordinate, "sweep"), counted(monkeypatch, Standardised, "at")
    options = {"family": family, "standardize": False, "intercept": intercept}
    fit = galton.fit_arrays(X, y, alpha=1e-4, **options)
    assert kkt(X, y, fit.coef, 1e-4, link="logit", **options) < 1e-10
    assert np.count_nonzero(fit.coef) > 200
    assert 0 < len(sweeps) < 250
    assert len(passes) < 25


def test_a_gram_matrix_takes_over_from_sweeps_that_stall(kkt, monkeypatch):
    X, y = documents(300, 900)
    monkeypatch.setattr(coordinate, "MOST_SWEEPS", 2)
    sweeps, grams = counted(monkeypatch, coordinate, "sweep"), counted(monkeypatch, Standardised, "curvature")
    fit = galton.fit_arrays(X, y, alpha=0.01)
    assert kkt(X, y, fit.coef, 0.01, "binomial", "logit") < 1e-10
    assert sweeps
    assert grams


def test_a_wide_ridge_path_is_mostly_guessed(kkt, monkeypatch):
    X, y = documents(200, 1500)
    monkeypatch.setattr(plan, "kkt_tolerance", lambda promised, *_: promised)
    passes, options = counted(monkeypatch, Standardised, "at"), {"l1_ratio": 0, "standardize": False}
    path = galton.path_arrays(X, y, **options)
    assert max(kkt(X, y, path.coef[at], path.alphas[at], "binomial", "logit", **options) for at in (20, 60, 99)) < 1e-5
    assert len(passes) < 180


def test_folds_on_threads_give_the_same_bits(monkeypatch):
    X, y = documents(300, 900)
    monkeypatch.setattr(plan, "folds_at_once", lambda *_: 3)
    one, three = (galton.path_arrays(X, y, n_alphas=6, folds=4, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal([one.cv_deviance, one.cv_se], [three.cv_deviance, three.cv_se])


def test_a_wide_fit_stops_at_the_promised_precision(kkt):
    X, y = documents(200, 1500)
    wide, options = sparse.hstack([X, sparse.csr_array((200, 100_000))]), {"l1_ratio": 0, "standardize": False}
    narrow, broad = (galton.path_arrays(each, y, alphas=[1e-3], **options).coef[0, :1501] for each in (X, wide))
    errors = [kkt(X, y, coef, 1e-3, "binomial", "logit", **options) for coef in (narrow, broad)]
    assert errors[0] < 1e-9 < errors[1] < 1e-5


@pytest.mark.parametrize(("loss", "is_floor"), [(1.0, True), (2.0, False), (np.nan, False)])
def test_only_steps_that_are_taken_can_show_a_rounding_floor(loss, is_floor):
    point = Point(np.ones(1), 1.0, np.array([1e-7]))
    descent = Descent(Penalty(np.zeros(1), np.zeros(1)), point, point, Tolerance(1e-8, 1.0, 1e-13))
    for _ in range(8):
        descent.receive(Point(point.coef + 1e-3, loss, point.gradient))
    assert descent.done == is_floor


def test_any_form_of_sparse_matrix_gives_the_same_lasso(kkt):
    X, y = documents(200, 900)
    X = sparse.csr_array(sparse.diags_array(np.arange(200) % 7 > 0, dtype=float) @ (X > 0))  # with empty rows
    halves = sparse.csr_array(
        (np.repeat(X.data / 2, 2), np.repeat(X.indices, 2).astype(np.int64), 2 * X.indptr), X.shape
    )
    for form in (halves, X.tocsc(), X.tocoo().astype(np.float32), X.astype(bool)):
        fit = galton.fit_arrays(form, y, alpha=0.01, l1_ratio=0.9)
        assert kkt(X, y, fit.coef, 0.01, "binomial", "logit", l1_ratio=0.9) < 1e-10
    assert halves.nnz == 2 * X.nnz
