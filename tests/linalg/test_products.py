"""A design's products, against sums over the plain matrix."""

import numpy as np
import pytest
from scipy import sparse

from galton import plan
from galton.linalg import dense, scatter
from galton.linalg.design import Design
from galton.linalg.layout import Layout


def forms(X):
    padded = np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)
    taller = np.asfortranarray(np.vstack([X, X]))
    return X, np.asfortranarray(X), padded[::2, ::2], taller[: len(X)], X[::-1, ::-1].copy()[::-1, ::-1]


def weightings(n_rows, random):
    positive = random.integers(0, 4, n_rows) ** 2.0
    return None, positive, positive - 2, np.zeros(n_rows), np.repeat(positive, 2)[::2]


@pytest.mark.parametrize("small_kernel", [False, True])
@pytest.mark.parametrize("width", [0, 1, 2, 15, 16, 17, 20, 21, 36, 37, 96, 97, 128, 129])
def test_dense_gram_matrices_are_exact_on_whole_numbers(width, small_kernel, monkeypatch):
    monkeypatch.setattr(dense, "has_small_kernel", lambda: small_kernel)
    random = np.random.default_rng(width)
    for n_rows in (0, 1, 2047, 2048, 2048 + 641):
        X = random.integers(-9, 10, (n_rows, width)) * 1.0
        plain = np.column_stack([np.ones(n_rows), X])
        for weights in weightings(n_rows, random):
            expected = (plain.T * (1.0 if weights is None else weights)) @ plain
            for form in forms(X):
                assert np.array_equal(dense.dense_gram(form, weights, ones=True), expected)
            assert np.array_equal(dense.dense_gram(X, weights, ones=False), expected[1:, 1:])


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("row", [0, -1])
def test_a_missing_weight_spoils_its_gram_matrix_and_no_later_one(width, row, monkeypatch):
    monkeypatch.setattr(dense, "has_small_kernel", lambda: True)
    X, weights = np.ones((6001, width)), np.ones(6001)
    earlier = dense.dense_gram(X, weights, ones=False)
    weights[row] = np.nan
    assert np.isnan(dense.dense_gram(X, weights, ones=False)).all()
    assert (earlier == 6001).all()
    assert (dense.dense_gram(X[1:-1], weights[1:-1], ones=False) == 5999).all()


@pytest.mark.parametrize("width", [0, 5, 129])
@pytest.mark.parametrize("runs", [(), (1,), (16,), (17,)])
def test_dense_products_with_vectors_and_matrices(width, runs):
    random = np.random.default_rng(1)
    X, coef, rows = (random.integers(-9, 10, shape) for shape in ((50, width), (width, *runs), (50, *runs)))
    for form in forms(X * 1.0):
        assert np.array_equal(dense.row_sums(form, coef * 1.0), X @ coef)
        assert np.array_equal(dense.column_sums(form, rows * 1.0), X.T @ rows)


@pytest.mark.parametrize("indicators", [False, True])
@pytest.mark.parametrize("absorbed", [0, 30])
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("n_dense", [0, 1, 7, 8, 20])
def test_sparse_gram_matrices_are_exact_on_whole_numbers(n_dense, ones, absorbed, indicators, monkeypatch):
    monkeypatch.setattr(plan, "SPARSE_BORDER_ABOVE", 10**9 if n_dense else 0)
    random = np.random.default_rng(n_dense)
    for n_rows in (0, 1, 128, 301):
        coded = np.hstack([random.random((n_rows, 6)) < 0.3, np.eye(30)[random.integers(30, size=n_rows)]])
        coded[1::7] = 0
        coded *= 1 if indicators else random.integers(-5, 6, coded.shape)
        X = random.integers(-9, 10, (n_rows, n_dense)) * 1.0
        stored = np.hstack([np.ones((n_rows, int(ones))), X, coded])
        for take in (None, random.permutation(stored.shape[1])[4:]):
            plain = stored if take is None else stored[:, take]
            layout = Layout(ones, n_dense, 36, absorbed, take, indicators)
            for weights in weightings(n_rows, random):
                gram = Design(layout, X, sparse.csr_array(coded)).gram(weights)
                expected, free = (plain.T * (1.0 if weights is None else weights)) @ plain, ~layout.absorbed
                assert np.array_equal(gram @ np.eye(len(expected)), expected)
                assert np.array_equal(gram.free, np.flatnonzero(free))


def test_a_sparse_gram_matrix_too_large_for_the_cache():
    random = np.random.default_rng(2)
    coded = random.integers(-5, 6, (400, 520)) * (random.random((400, 520)) < 0.003) * 1.0
    coded[-20::2] = 0
    X, weights = random.integers(-9, 10, (400, 9)) * 1.0, random.integers(-2, 5, 400) * 1.0
    gram = Design(Layout(False, 9, 520), X, sparse.csr_array(coded)).gram(weights)
    plain = np.hstack([X, coded])
    assert gram.matrix.size > scatter.CACHED_CELLS
    assert np.array_equal(gram.matrix, (plain.T * weights) @ plain)


@pytest.mark.parametrize("order", "CF")
def test_a_long_narrow_gram_matrix_is_summed_in_pieces(order):
    random = np.random.default_rng(9)
    X, weights = np.array(random.integers(-9, 9, (210_001, 5)), float, order=order), random.integers(5, size=210_001)
    whole = np.column_stack([np.ones(len(X)), X])
    assert np.array_equal(dense.dense_gram(X, weights * 1.0, True), (whole.T * weights) @ whole)
    assert np.array_equal(dense.dense_gram(X, None, False), X.T @ X)


@pytest.mark.parametrize("indicators", [False, True])
@pytest.mark.parametrize("n_columns", [4, 8, 9, 21])
def test_sparse_products_in_strips_are_exact_on_whole_numbers(n_columns, indicators, monkeypatch):
    monkeypatch.setattr(plan, "COMPILE_ABOVE", 0)
    random = np.random.default_rng(3)
    coded = (random.random((90, 30)) < random.random((90, 1)) ** 2) * (1.0 if indicators else random.integers(1, 9, 30))
    design = Design(Layout(False, 0, 30, indicators=indicators), np.empty((90, 0)), sparse.csr_array(coded * 1.0))
    assert plan.multiplies_in_strips(design.sparse.nnz, n_columns, 30)
    for coef, rows in zip(*(forms(random.integers(-9, 10, (n, n_columns)) * 1.0) for n in (30, 90)), strict=True):
        assert np.array_equal(design.times(coef), coded @ coef)
        assert np.array_equal(design.transposed_times(rows), coded.T @ rows)
