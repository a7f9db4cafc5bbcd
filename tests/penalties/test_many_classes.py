import numpy as np
import pytest
from scipy import sparse

import galton
from galton import plan
from galton.linalg import pairs
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.objectives.kernel import Kernel


@pytest.mark.parametrize(("l1_ratio", "most"), [(0.0, 130), (1.0, 700)])
def test_many_classes_on_correlated_columns_take_few_products(kkt, monkeypatch, l1_ratio, most):
    random = np.random.default_rng(0)
    X = 3 + random.standard_normal((800, 45)).cumsum(axis=1)
    eta = (X - 3) @ random.normal(0, 0.05, (45, 40))
    y = np.append(np.arange(40), (eta + random.gumbel(size=eta.shape)).argmax(axis=1)[40:])
    products, product = [], Kernel.curvature_times
    monkeypatch.setattr(Kernel, "curvature_times", lambda *arguments: products.append(None) or product(*arguments))
    options = {"family": "multinomial", "l1_ratio": l1_ratio, "weights": random.uniform(0.5, 2, len(y))}
    fit = galton.fit_arrays(X, y, alpha=1e-3, **options)
    assert kkt(X, y, fit.coef, 1e-3, link="logit", **options) < 1e-10
    assert 0 < len(products) < most


def test_packed_pairs_are_each_pairs_gram_matrix(monkeypatch):
    monkeypatch.setattr(plan, "TILE_CELLS", 200)
    random = np.random.default_rng(0)
    X, shares, weights = random.standard_normal((50, 3)), random.random((5, 50)), random.random(50)
    found = pairs.pair_grams(Block(Design(Layout(True, 3), X), np.zeros(50), weights), shares)
    X = np.column_stack([np.ones(50), X])
    np.testing.assert_allclose(found, np.einsum("n,an,bn,ni,nj,ab->aibj", weights, shares, shares, X, X, 1 - np.eye(5)))


@pytest.mark.parametrize("by_columns", [False, True])
def test_a_lasso_on_an_even_number_of_classes_is_the_elastic_nets_limit(simulate, monkeypatch, by_columns):
    monkeypatch.setattr(plan, "sweeps_columns", lambda *_: by_columns)
    X, y = simulate("gaussian", density=0.5)
    y, X = np.digitize(y, [4.5, 5, 5.5]), sparse.csr_array(X)
    lasso = galton.fit_arrays(X, 3 - y, family="multinomial", alpha=0.005).coef
    limit = galton.fit_arrays(X, y, family="multinomial", alpha=0.005, l1_ratio=1 - 1e-5).coef
    np.testing.assert_allclose(np.reshape(lasso, (4, -1))[::-1].ravel(), limit, atol=1e-3)
