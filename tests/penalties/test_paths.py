import json
import pickle

import numpy as np
import pytest
from scipy import sparse

import galton
from galton.data.libsvm import is_libsvm, read_libsvm
from galton.families.choice import make_family
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.objectives.likelihood import Likelihood
from galton.sources.local import in_memory
from galton.validation.folds import seeded_folds


def folds_of(y, family, count=5, seed=0, size=1000, groups=None, X=None, weights=None):
    design = Design.of(np.arange(len(y), dtype=float)[:, None] if X is None else X)
    whole = Block(design, y, weights, clusters=None if groups is None else groups[:, None])
    blocks = [whole[first : first + size] for first in range(0, len(y), size)]
    likelihood = Likelihood.of(in_memory(blocks), make_family(family, n_classes=3), design.layout, False)
    splits = seeded_folds(likelihood, count, seed, groups is not None).splits
    marks = np.array([np.concatenate([test(block) for block in blocks]) for _, test in splits])
    assert (marks.sum(axis=0) == 1).all()
    return marks.argmax(axis=0)


def test_folds_are_stratified_seeded_and_blind_to_blocks():
    y = np.random.default_rng(0).permutation(np.repeat([0.0, 1, 2], [91, 23, 3]))
    folds = folds_of(y, "multinomial")
    for rows in (y == 0, y == 1, y == 2, y >= 0):
        assert np.ptp(np.bincount(folds[rows], minlength=5)) <= 1
    assert (folds == folds_of(y, "multinomial", size=7)).all()
    assert (folds != folds_of(y, "multinomial", seed=1)).any()


def test_groups_stay_together():
    groups = np.arange(200) % 23
    folds = folds_of(np.arange(200.0), "gaussian", groups=groups, size=30)
    assert all(len(set(folds[groups == group])) == 1 for group in range(23))
    assert set(folds) == set(range(5))


def test_cross_validation_refits_each_fold_with_its_own_scaling(simulate):
    X, y = simulate("binomial", 150)
    X[:, 7], X[3, 7] = 0, 1  # as a level that one fold never sees
    alphas, weights = [0.1, 0.02, 0.004], 1.0 + np.arange(150) % 3
    folds = folds_of(y, "binomial", X=X, weights=weights)
    path = galton.path_arrays(X, y, alphas=alphas, folds=5, weights=weights)
    losses = np.empty((150, 3))
    for fold in range(5):
        train, test = folds != fold, folds == fold
        for at, alpha in enumerate(alphas):
            mean = galton.fit_arrays(X[train], y[train], weights=weights[train], alpha=alpha).predict(X[test])
            losses[test, at] = -2 * np.log(np.where(y[test], mean, 1 - mean))
    by_fold = np.array([np.average(losses[folds == k], 0, weights[folds == k]) for k in range(5)])
    mean = np.average(losses, 0, weights)
    np.testing.assert_allclose(path.cv_deviance, mean, rtol=1e-6)
    variance = np.average((by_fold - mean) ** 2, 0, np.bincount(folds, weights))
    np.testing.assert_allclose(path.cv_se, np.sqrt(variance / 4), rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "negative_binomial"])
def test_a_fit_takes_the_alpha_that_its_rule_names(simulate, family, tmp_path):
    X, y = simulate(family, 120, 5)
    fit = galton.fit_arrays(X, y, family=family, alpha="cv-1se", folds=3)
    path = pickle.loads(pickle.dumps(fit)).cv
    best = path.cv_deviance.argmin()
    chosen = np.flatnonzero(path.cv_deviance <= path.cv_deviance[best] + path.cv_se[best])[0]
    assert (fit.alpha, path.alpha_min) == (path.alphas[chosen], path.alphas[best])
    np.testing.assert_allclose(fit.coef, path.coef[chosen], atol=1e-6)
    assert path.names == list(fit.coef)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(galton.load(tmp_path / "model.json").predict(X), fit.predict(X))


def test_rare_levels_may_be_free_and_folds_may_follow_groups(simulate):
    X, y = simulate("binomial", 90)
    level = ["a", "b"] * 44 + ["rare"] * 2
    y[-2:] = 0, 1
    data = {"y": y, "x": X[:, 0], "level": level, "site": [f"s{row % 9}" for row in range(90)]}
    fit = galton.fit("y ~ x + level", data, alpha="cv", folds=3, fold_group="site", penalty_factor={"level": 0})
    assert np.isfinite(fit.cv.cv_deviance).all() and fit.coef["x"] > 0


def test_a_class_with_one_row_is_named():
    with pytest.raises(galton.DataError, match="y is 'c' falls in one fold"):
        galton.fit("y ~ x", {"y": [*"ababababab", "c"], "x": range(11)}, alpha="cv", folds=3)


def test_alphas_keep_their_order_and_may_hold_zero(simulate):
    X, y = simulate("poisson")
    path = galton.path_arrays(X, y, family="poisson", alphas=[0.01, 0, 0.3, 0.01])
    for alpha, coef, deviance in zip([0.01, 0, 0.3, 0.01], path.coef, path.deviance, strict=True):
        fit = galton.fit_arrays(X, y, family="poisson", alpha=alpha)
        np.testing.assert_allclose([*coef, deviance], [*fit.coef.values(), fit.deviance], atol=1e-7)


def test_threads_do_not_change_the_answer(simulate):
    X, y = simulate("binomial", 30_000, 10)
    one, two = (galton.path_arrays(X, y, n_alphas=4, folds=2, threads=threads) for threads in (1, 2))
    assert (one.coef == two.coef).all() and (one.cv_deviance == two.cv_deviance).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0.1}, "takes alphas"),
        ({"alphas": [-1]}, "alphas must"),
        ({"alphas": []}, "alphas must"),
        ({"n_alpha": 3}, "Did you mean n_alphas"),
        ({"alpha_min_ratio": 2}, "between 0 and 1"),
        ({"alphas": [1, 0.1], "alpha_min_ratio": 0.5}, "not both"),
        ({"alphas": [1, 0.1], "n_alphas": 5}, "not both"),
        ({"penalty_factor": {"x11": 0}}, "Did you mean x1"),
        ({"penalty_factor": {"x1": -1}}, "0 or more"),
        ({"penalty_factor": [1, 2]}, "lists 8"),
        ({"folds": 500}, "fewer folds"),
    ],
)
def test_mistakes_are_explained(simulate, options, message):
    with pytest.raises(galton.GaltonError, match=message):
        galton.path_arrays(*simulate("gaussian"), **options)


def test_the_command_line(cli, examples, tmp_path):
    arguments = ["path", examples / "heights.csv", "height ~ father + mother + sex", "--n-alphas", 12, "--folds", 3]
    status, out, _ = cli(*arguments, "--json", "-o", tmp_path / "path.csv", "--plot", tmp_path / "path.svg")
    path = galton.path(arguments[2], arguments[1], n_alphas=12, folds=3)
    assert status == 0 and json.loads(out)["coef"]["father"] == path.coef[:, 1].tolist()
    np.testing.assert_allclose(galton.read(tmp_path / "path.csv")["cv_deviance"], path.cv_deviance)
    assert "sex[T.male]" in (tmp_path / "path.svg").read_text()
    assert "cv-1se" in cli(*arguments).out


def test_libsvm_files(cli, simulate, tmp_path):
    from sklearn.datasets import dump_svmlight_file

    X, y = simulate("binomial", density=0.5)
    for zero_based in (False, True):
        dump_svmlight_file(sparse.csr_matrix(X), 2 * y - 1, file := str(tmp_path / "rows.txt"), zero_based=zero_based)
        coef = json.loads(cli("fit", file, "--alpha", 0.01, "--json").out)["coef"]
        fit = galton.fit_arrays(X, y, alpha=0.01)
        np.testing.assert_allclose(list(coef.values()), fit.coef, atol=1e-9)
        assert list(coef)[1] == ("x0" if zero_based else "x1")
        (tmp_path / "new.svm").write_text(f"1 {2 - zero_based}:3 99:1\n")
        with pytest.warns(galton.GaltonNote, match="ignored"):
            found = galton.fit(None, file, alpha=0.01).predict(tmp_path / "new.svm")
        np.testing.assert_allclose(found, fit.predict(3 * np.eye(8)[1:2]))


@pytest.mark.parametrize("text", ["1 12:30\n2 13:45\n", "1 2\n3 4\n", "y,x\n1,2\n", ""])
def test_tables_are_not_taken_for_libsvm(tmp_path, text):
    (tmp_path / "rows.txt").write_text(text)
    assert not is_libsvm(tmp_path / "rows.txt")


def test_a_broken_libsvm_file_is_named(tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:x\n")
    with pytest.raises(galton.DataError, match=r"rows\.svm as LIBSVM"):
        read_libsvm(tmp_path / "rows.svm")


def test_one_split_has_no_standard_error(simulate):
    from galton.sklearn import GLMRegressorCV

    X, y = simulate("gaussian")
    rows = np.arange(len(y))
    path = GLMRegressorCV(alphas=4, cv=[(rows[::2], rows[1::2])]).fit(X, y).path_
    assert np.isnan(path.cv_se).all() and path.alpha_1se == path.alpha_min
    assert "cv" in path.summary() and path.plot("cv").axes
