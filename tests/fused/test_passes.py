"""The compiled pass, beside the same sums written plainly in extended precision."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from galton import plan
from galton.families.choice import make_family
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.objectives.fused import FusedKernel
from galton.sources.local import in_memory

# For each family: y from a uniform number, and the loss, score, observed and expected information of a mean.
FAMILIES = {
    "binomial": (
        lambda u: (u > 0.6) * 1.0,
        lambda y, m: (np.log1p(m) - y * np.log(m), y - m / (1 + m), m / (1 + m) ** 2, m / (1 + m) ** 2),
    ),
    "poisson": (lambda u: np.floor(4 * u), lambda y, m: (y * np.log(y / m + (y == 0)) - y + m, y - m, m, m)),
    "gaussian": (lambda u: 3 * u - 1, lambda y, m: ((y - np.log(m)) ** 2 / 2, y - np.log(m), m**0, m**0)),
}


def tweedie(power):
    def derivatives(y, m):
        a, b = 1 - power, 2 - power
        loss = y / m - 1 - np.log(y / m) if power == 2 else y**b / (a * b) - y * m**a / a + m**b / b
        return loss, (y - m) * m**a, b * m**b - a * y * m**a, m**b

    return (lambda u: 3 * u * (u > 0.4) if power < 2 else 3 * u + 0.1), derivatives


FAMILIES |= {power: tweedie(power) for power in (1.2, 1.5, 2, 2.5, 3)}
ORDERS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "some of each row": lambda x: np.hstack([x, x + np.nan, x[:, :1]])[:, : x.shape[1]],
    "some of each column": lambda x: np.asfortranarray(np.vstack([x, x + np.nan]))[: len(x)],
    "every other value": lambda x: np.repeat(np.repeat(x, 2, 0), 2, 1)[::2, ::2],
}


def factors(random, n_rows, sizes):
    codes = [np.eye(size)[random.integers(0, size, n_rows)] for size in sizes]
    return sparse.csr_array(np.hstack(codes))


def check(layout, dense, coded=None, name="binomial", information="observed", extras=True):
    random, (draw, derivatives) = np.random.default_rng(1), FAMILIES[name]
    family = make_family(name, None) if isinstance(name, str) else make_family("tweedie", "log", power=name)
    n_rows, coef = len(dense), random.normal(0, 0.5 / np.sqrt(1 + layout.n_dense), layout.width)
    y, weights, offset = draw(random.random(n_rows)), random.uniform(0.5, 2, n_rows), random.normal(0, 0.3, n_rows)
    whole = Block(Design(layout, dense, coded), y, *([weights, offset] if extras else []))
    cuts = [0, n_rows // 7, n_rows // 7, n_rows // 2, n_rows]
    blocks = in_memory([whole[a:b] for a, b in pairwise(cuts)], threads=2, per_part=2)

    stored = [np.ones((n_rows, int(layout.ones))), dense, np.empty((n_rows, 0)) if coded is None else coded.toarray()]
    X, weights = np.hstack(stored).astype(np.longdouble)[:, layout.stored], weights if extras else 1
    loss, score, observed, expected = (weights * part for part in derivatives(y, np.exp(X @ coef + offset * extras)))
    hessian = observed if information == "observed" else expected

    kernel = FusedKernel(family, family.least_squares)
    measured, magnitudes = kernel.measuring(blocks, coef, information, None)
    for found in (measured, kernel.summed(blocks, coef, None)):
        assert found[0] == pytest.approx(float(loss.sum()), rel=1e-13)
        np.testing.assert_allclose(found[1], (score @ X).astype(float), rtol=0, atol=3e-15 * (n_rows + 10))
    gram = (X.T * hessian).astype(float) @ X.astype(float)
    np.testing.assert_allclose(measured[2] @ np.eye(layout.width), gram, rtol=1e-13, atol=3e-15 * (n_rows + 10))
    largest = np.abs(X).max(axis=0).astype(float)
    magnitudes = magnitudes if plan.packs(layout.n_dense) else kernel.measuring(blocks, coef, None, None)[1]
    np.testing.assert_array_equal(magnitudes, np.where(largest == 0, layout.indicators, largest))


@pytest.mark.parametrize("information", ["observed", "expected"])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family(name, information):
    check(Layout(True, 3), np.random.default_rng(0).normal(size=(301, 3)), None, name, information)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("width", [0, 1, 3, 4, 7, 8, 9, 16, 17, 50, 161])
@pytest.mark.parametrize("n_rows", [1, 13, 4501])
def test_any_shape_however_it_lies(n_rows, width, order):
    dense = ORDERS[order](np.random.default_rng(0).normal(size=(n_rows, width)))
    dense.flags.writeable = False
    check(Layout(width != 7, width), dense, extras=width % 2 == 0)


def test_columns_left_out_and_reordered():
    check(Layout(True, 9, take=np.array([7, 0, 2, 9])), np.random.default_rng(0).normal(size=(99, 9)))


@pytest.mark.parametrize("width", [0, 5, 11])
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("sizes", [(4,), (2, 30, 7), (400, 700)])
@pytest.mark.parametrize("absorbed", [False, True])
def test_factors(sizes, ones, width, absorbed):
    random, front = np.random.default_rng(0), ones + width
    take = np.delete(np.arange(front + sum(sizes)), front + np.cumsum([0, *sizes[:-1]]))
    layout = Layout(ones, width, sum(sizes), sizes[-1] * absorbed, take, indicators=True)
    check(layout, np.asfortranarray(random.normal(size=(333, width))), factors(random, 333, sizes), "poisson")


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_values_in_rows_of_any_length(index):
    random = np.random.default_rng(0)
    coded = sparse.csr_array(random.normal(size=(700, 25)) * (random.random((700, 25)) < random.random((700, 1)) ** 3))
    coded.indices, coded.indptr = coded.indices.astype(index), coded.indptr.astype(index)
    check(Layout(True, 2, 25), random.normal(size=(700, 2)), coded)


@pytest.mark.parametrize("name", ["binomial", "poisson", "gaussian"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_shows(name, bad):
    dense = np.ones((20, 2))
    dense[19, 1] = bad
    blocks = in_memory([Block(Design(Layout(True, 2), dense), np.zeros(20))])
    loss, score, _ = FusedKernel(make_family(name, None)).summed(blocks, np.ones(3), None)
    assert not np.isfinite([loss, *score]).all()


@pytest.mark.parametrize("order", ["rows", "columns"])
@pytest.mark.parametrize("n_rows", [8, 21])
def test_a_pass_that_met_nan_leaves_none_for_the_next(order, n_rows):
    layout, kernel = Layout(True, 5), FusedKernel(make_family("gaussian", None))
    dense = ORDERS[order](np.random.default_rng(0).normal(size=(n_rows, 5)))
    spoilt = Block(Design(layout, ORDERS[order](np.full((600, 5), np.nan))), np.ones(600))
    assert np.isnan(kernel.summed(in_memory([spoilt]), np.ones(6), "observed")[0])
    _, score, gram = kernel.summed(in_memory([Block(Design(layout, dense), np.ones(n_rows))]), np.zeros(6), "observed")
    X = np.column_stack([np.ones(n_rows), dense])
    np.testing.assert_allclose(score, X.sum(axis=0))
    np.testing.assert_allclose(gram.matrix, X.T @ X)
