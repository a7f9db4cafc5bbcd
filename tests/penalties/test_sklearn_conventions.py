import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import special
from sklearn.exceptions import NotFittedError
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_score

import galton
from galton.sklearn import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV

N = 400
random = np.random.default_rng(3)
X, offset, weights = random.normal(size=(N, 2)), random.normal(size=N) / 2, random.integers(0, 4, N)
zone, colour = random.integers(1, 5, N), random.choice(["red", "blue", "green"], N)
counts = random.poisson(np.exp(0.4 * X[:, 0] + offset + zone % 2))
frame = pd.DataFrame({"x": X[:, 0], "zone": pd.Categorical(zone, range(1, 6)), "colour": colour})


@pytest.mark.parametrize(("family", "power"), [("gaussian", 0), ("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_score_is_deviance_explained(family, power):
    y = counts + (family == "gamma")
    model = GLMRegressor(family, link="log", power=power if family == "tweedie" else None).fit(X, y, offset=offset)
    expected = d2_tweedie_score(y, model.predict(X, offset), sample_weight=weights, power=power)
    assert model.score(X, y, weights, offset) == pytest.approx(expected)


def test_scores_at_the_edges():
    model = GLMRegressor().fit(X, counts)
    assert model.score(X, np.ones(N)) == r2_score(np.ones(N), model.predict(X))
    with pytest.raises(galton.DataError, match="row 1, but a poisson"):
        GLMRegressor("poisson").fit(X, counts).score(X, -1.0 - counts)
    model = GLMRegressor("binomial").fit(X, 1 + (counts > 1))
    assert model.score(X, 1 + (counts > 1)) == pytest.approx(model.fit_.r_squared)


def test_an_offset_is_routed_to_each_fold():
    expected = []
    for train, test in KFold(3).split(X):
        model = GLMRegressor("poisson").fit(X[train], counts[train], offset=offset[train])
        expected.append(d2_tweedie_score(counts[test], model.predict(X[test], offset[test]), power=1))
    with pytest.raises(galton.DataError, match="enable_metadata_routing"):
        cross_val_score(model, X, counts, params={"offset": offset}, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(cross_val_score(model, X, counts, cv=3, params={"offset": offset}), expected)
        search = GridSearchCV(model, {"alpha": [0, 9]}, cv=3).fit(X, counts, offset=offset)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_a_whole_number_of_alphas_is_a_count():
    assert len(GLMRegressorCV(alphas=7, cv=2).fit(X, counts).alphas_) == 7
    assert GLMRegressorCV(alphas=[7], cv=2).fit(X, counts).alpha_ == 7
    with pytest.raises(galton.OptionError, match="alphas is a count"):
        GLMRegressorCV(alphas=0).fit(X, counts)


@pytest.mark.parametrize(
    "labels",
    [("0.5", "1"), ("1", "1.0"), ("", "NA"), ("5%", "x"), ("YES", "yes"), (" a", "a"), ("01", "1", "None"),
     (False, True), (2**60, 2**60 + 1), (-1.0, 3.0)],
)  # fmt: skip
@pytest.mark.parametrize("given", [X, frame], ids=["array", "frame"])
def test_labels_are_never_parsed(labels, given):
    codes = np.minimum(counts, len(labels) - 1)
    model = GLMClassifier(class_weight={labels[0]: 2}).fit(given, np.array(labels)[codes])
    assert model.fit_.classes == labels
    assert_allclose(
        model.predict_proba(given), GLMClassifier(class_weight={0: 2}).fit(given, codes).predict_proba(given)
    )


def test_a_batch_may_lack_a_weighted_class():
    y, settings = np.minimum(counts, 1), {"classes": [0, 1, 2]}
    weighted = GLMClassifier(class_weight={0: 2, 2: 3}).partial_fit(X, y, **settings)
    assert_allclose(weighted.coef_, GLMClassifier().partial_fit(X, y, sample_weight=2 - y, **settings).coef_)
    with pytest.raises(galton.OptionError, match="names 7"):
        GLMClassifier(class_weight={7: 2}).fit(X, y)


@pytest.mark.parametrize("intercept", [True, False])
def test_factors_are_dummies(intercept):
    dummies = np.column_stack([X[:, 0], zone[:, None] == range(1 + intercept, 5), colour[:, None] == ["green", "red"]])
    expected = GLMRegressor("poisson", fit_intercept=intercept).fit(dummies, counts, weights, offset)
    model = GLMRegressor("poisson", fit_intercept=intercept).fit(frame, counts, weights, offset)
    model = pickle.loads(pickle.dumps(model))
    assert model.coef_names_[-3:] == ["zone[T.4]" if intercept else "zone[4]", "colour[T.green]", "colour[T.red]"]
    assert_allclose(model.coef_, expected.coef_)
    for rows in (frame, pl.DataFrame({"x": X[:, 0], "zone": zone, "colour": colour})):
        assert_allclose(model.predict(rows, offset), expected.predict(dummies, offset))
    with pytest.warns(UserWarning, match="feature names"):
        assert_allclose(model.predict(frame.to_numpy(), offset), expected.predict(dummies, offset))


def test_cross_validation_with_factors():
    model = GLMClassifierCV(alphas=3, cv=2).fit(frame, np.minimum(counts, 2))
    assert_allclose(model.predict_proba(frame), model.fit_.predict(frame))
    assert model.coef_.shape == (3, len(model.coef_names_))


@pytest.mark.parametrize("intercept", [True, False])
def test_under_a_penalty_an_empty_category_adds_nothing(intercept):
    X, new = frame[["zone"]], pd.DataFrame({"zone": [5]})
    model = GLMRegressor(alpha=0.1, l1_ratio=0, fit_intercept=intercept).fit(X, counts)
    assert model.predict(new) == pytest.approx(model.intercept_)
    for attempt in (lambda: model.predict(new + 1), lambda: GLMRegressor().fit(X, counts).predict(new)):
        with pytest.raises(galton.DataError, match=r"never saw \(it knows 1, 2, 3, 4\)\.$"):
            attempt()


def test_batches_with_factors():
    model, exact = GLMRegressor("poisson"), GLMRegressor("poisson").fit(frame[["x", "zone"]], counts)
    for rows in [np.flatnonzero(zone == 1)[:5], *[np.arange(N)] * 3]:
        model.partial_fit(frame[["x", "zone"]].iloc[rows], counts[rows])
    best = exact.score(frame[["x", "zone"]], counts)
    assert model.score(frame[["x", "zone"]], counts) > best - 0.02
    assert exact.partial_fit(frame[["x", "zone"]], counts).score(frame[["x", "zone"]], counts) > best - 0.02


def test_penalised_batches_keep_every_level():
    names = GLMRegressor(alpha=0.1).partial_fit(frame[["colour"]], counts).coef_names_
    assert names == ["colour[blue]", "colour[green]", "colour[red]"]


def test_a_missing_level_is_refused():
    holed = frame.assign(colour=frame.colour.where(frame.index != 2))
    for attempt in (
        lambda: GLMRegressor().fit(holed, counts),
        lambda: GLMRegressor().fit(frame, counts).predict(holed),
    ):
        with pytest.raises(ValueError, match="colour is missing in row 3"):
            attempt()


def test_doubtful_text_is_settled_by_its_type():
    text = frame[["x"]].astype(str)
    for attempt in (GLMRegressor().fit, galton.fit_arrays):
        with pytest.raises(galton.DataError, match=r"looks like measurements.*Convert it to numbers"):
            attempt(text, counts)
    assert len(GLMRegressor(alpha=0.1).fit(text.astype("category"), counts).coef_) == N


def test_a_series_is_not_a_frame():
    with pytest.raises(ValueError, match="2-dimensional"):
        GLMRegressor().fit(frame["zone"], counts)


def test_series_go_by_position_unless_reordered():
    y = pd.Series(counts)
    expected = GLMRegressor().fit(frame, counts).coef_
    assert_allclose(GLMRegressor().fit(frame, y.set_axis(2 * y.index)).coef_, expected)
    with pytest.raises(galton.DataError, match="X and y have different indexes"):
        GLMRegressor().fit(frame.sort_values("x"), y)


def test_errors_offer_only_the_estimators_options():
    with pytest.raises(galton.SeparationError) as caught:
        GLMClassifier(C=np.inf).fit(X, X[:, 0] > 0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert [remedy.options for remedy in error.remedies] == [("alpha", "l1_ratio"), ()]
    assert "alpha=0.01, l1_ratio=0, suits" in str(error)
    assert not any(word in str(error) for word in ("firth", "solver=", "separation=", "--"))
    with pytest.raises(galton.DataError, match=r"single row or group\.$"):
        GLMClassifierCV(cv=KFold(2), alphas=2).fit(X, np.arange(N) == 0)


def test_log_probabilities_stay_finite_far_out():
    far = X[:20] * 5000
    binary, many = GLMClassifier().fit(X, counts > 0), GLMClassifier().fit(X, colour)
    eta = binary.decision_function(far)
    assert_allclose(binary.predict_log_proba(far), special.log_expit(np.column_stack([-eta, eta])), atol=1e-300)
    assert_allclose(many.predict_log_proba(10 * far), special.log_softmax(many.decision_function(10 * far), axis=1))
    probit = GLMClassifier(link="probit").fit(X, counts > 0)
    assert_allclose(probit.predict_log_proba(far)[:, 0], special.log_ndtr(-probit.decision_function(far)), atol=1e-300)


def test_a_refit_that_fails_leaves_no_old_coefficients_under_new_labels():
    model = GLMClassifier().fit(X, counts > 0)
    with pytest.raises(galton.SeparationError):
        model.set_params(C=np.inf).fit(X, np.where(X[:, 0] > 0, "up", "down"))
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GLMClassifier(C=10, alpha=0.1), "C and alpha both"),
        (GLMClassifier(formula="x1 + x2", l1_ratio=1), "need C or alpha"),
        (GLMClassifierCV(cv=ShuffleSplit(1), rule="1se"), "two or more splits"),
    ],
)
def test_a_parameter_that_would_do_nothing_is_refused(model, message):
    with pytest.raises(galton.OptionError, match=message):
        model.fit(X, counts > 0)


def test_the_default_splitter_keeps_groups_together():
    groups = np.arange(N) % 10
    unset, five = (GLMRegressorCV(cv=cv, n_alphas=3).fit(X, counts, groups=groups) for cv in (None, 5))
    assert_allclose(unset.path_.cv_deviance, five.path_.cv_deviance)
