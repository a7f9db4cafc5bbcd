import json

import numpy as np
import pytest

import galton

random = np.random.default_rng(0)
X = np.c_[np.ones(80), random.normal(size=(80, 2))]
Y = X @ [0.5, 2, -1] + random.logistic(size=80) > 0
DATA = {"a": X[:, 1], "b": X[:, 2], "y": Y}


def test_each_run_is_its_recipe():
    batch, plain = np.ones(3), np.ones(3)
    for _ in range(500):
        batch += 0.001 * X.T @ (Y - 1 / (1 + np.exp(-X @ batch)))
    for row, y in zip(X, Y, strict=True):
        plain += 0.01 * row * (y - 1 / (1 + np.exp(-row @ plain)))
    comparison = galton.compare(None, DATA)
    table, exact = comparison.table(), np.asarray(galton.fit(None, DATA).coef)
    coefs = table.select("^coef:.*$").to_numpy()
    assert coefs[[0, 1, 2, 4, 5, 6]] == pytest.approx(np.array([exact, batch, plain, exact, exact, exact]), abs=1e-4)
    assert table["passes"][1:4].to_list() == [500, 1, 2]
    eta = X @ coefs.T
    assert table["loss"].to_numpy() == pytest.approx((np.logaddexp(0, eta) - Y[:, None] * eta).sum(axis=0))
    assert table["accuracy"].to_numpy() == pytest.approx(((eta > 0) == Y[:, None]).mean(axis=0))
    assert len(comparison.plot().axes[0].lines) == 7


def test_separable_data_has_no_exact_fit():
    comparison = galton.compare("y ~ a", DATA | {"y": X[:, 1] > 0.2})
    assert list(comparison.failures) == ["exact"]
    assert "no optimum exists" in str(comparison)
    assert comparison.table()["accuracy"][4] == 1
    assert len(comparison.plot().axes[0].lines) == 6


def test_the_command_goes_on_past_a_run_that_diverges(cli, examples, tmp_path):
    arguments = ("compare", examples / "heights.csv", "height ~ father + mother")
    outcome = cli(*arguments, "--plot", tmp_path / "solvers.svg")
    assert outcome.status == 0
    assert "batch, textbook: the run diverged" in outcome.out
    assert "plain SGD, automatic" in (tmp_path / "solvers.svg").read_text(encoding="utf-8")
    runs = json.loads(cli(*arguments, "--json").out)["runs"]
    assert runs[1]["loss"] is None
    assert runs[4]["rmse"] == pytest.approx(runs[0]["rmse"])


def test_what_it_cannot_compare_is_refused():
    with pytest.raises(galton.OptionError, match="takes no alpha"):
        galton.compare(None, DATA, alpha=0.1)
    with pytest.raises(galton.OptionError, match="multinomial"):
        galton.compare(None, DATA, family="multinomial")
