import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import galton
from galton.sklearn import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [GLMRegressor(), GLMClassifier(), GLMRegressorCV(n_alphas=4, cv=3), GLMClassifierCV(n_alphas=4, cv=3)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert not [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_the_classifier_is_logistic_regression(simulate, family, class_weight):
    X, y = simulate(family)
    labels, weights = np.array(["yes", "zebra", "Ant"])[y.astype(int)], 1.0 + np.arange(len(y)) % 3
    ours = GLMClassifier(class_weight=class_weight).fit(X, labels, weights)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, class_weight=class_weight)
    peer.fit(X, labels, weights)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    assert ours.fit_.classes == tuple(peer.classes_)


def test_the_underlying_fit_has_names_and_inference(simulate):
    X, y = simulate("multinomial")
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    model = pickle.loads(pickle.dumps(GLMClassifier(C=np.inf).fit(frame, y)))
    np.testing.assert_allclose(model.predict_proba(frame), model.fit_.predict(frame))
    regressor = GLMRegressor("poisson").fit(frame, y, offset=X[:, 3] / 9)
    direct = galton.fit_arrays(X[:, :2], y, family="poisson", offset=X[:, 3] / 9)
    assert regressor.fit_.p_value["b"] == pytest.approx(direct.p_value["x2"])
    with pytest.raises(galton.DataError, match="offset"):
        regressor.predict(frame)


def test_cross_validation_matches_elastic_net_cv(simulate):
    X, y = simulate("gaussian")
    settings = {"alphas": np.geomspace(0.5, 0.001, 12), "l1_ratio": 0.5, "cv": KFold(4)}
    ours = GLMRegressorCV(standardize=False, **settings).fit(X, y)
    peer = linear_model.ElasticNetCV(tol=1e-12, **settings).fit(X, y)
    np.testing.assert_allclose(ours.path_.cv_deviance, peer.mse_path_.mean(axis=1), rtol=1e-6)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-8)


def test_a_grid_search_in_other_processes(simulate):
    X, y = simulate("binomial")
    grid = {"glmclassifier__C": [1e-3, 1.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), GLMClassifier()), grid, n_jobs=2, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"glmclassifier__C": 1.0}


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_partial_fit_nears_the_exact_fit_in_any_units(simulate, family):
    X, y = simulate(family, 8000)
    X, y = X * 10.0 ** np.arange(-3, 5) + 50, y * 1000
    settings = {"family": family, "link": None if family == "gaussian" else "log"}
    model, exact = GLMRegressor(**settings), GLMRegressor(**settings).fit(X, y)
    for rows in np.split(np.arange(8000), 16):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > exact.score(X, y) - 0.02
    assert exact.partial_fit(X[:1], y[:1]).score(X, y) > model.score(X, y) - 0.02


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_partial_fit_classifies_sparse_batches(simulate, family):
    X, y = simulate(family, 6000, density=0.5)
    model = GLMClassifier()
    for rows in np.split(np.arange(6000), [1, 2, 3, 50, 1000, 3000]):
        model.partial_fit(sparse.csr_array(X[rows]), y[rows], classes=np.unique(y))
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, GLMClassifier().fit(X, y).predict_proba(X)) + 0.01
