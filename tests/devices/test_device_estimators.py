import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import galton
from galton.sklearn import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV

random = np.random.default_rng(3)
X, WEIGHTS = random.normal(size=(120, 3)).astype(np.float32), random.uniform(0.5, 2, 120)
COUNTS, CLASSES = random.poisson(np.exp(X[:, 0] / 2)), np.digitize(X[:, 1] + random.logistic(size=120), [-1, 1]) + 5


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (GLMRegressor("poisson"), COUNTS),
        (GLMRegressorCV(alphas=[0.1, 0.01], cv=2), COUNTS),
        (GLMClassifier(class_weight="balanced"), CLASSES),
        (GLMClassifier(), CLASSES > 5),
    ],
)
def test_estimators_agree_with_the_host(rig, estimator, y):
    expected = clone(estimator).fit(X, y, WEIGHTS)
    found = clone(estimator).fit(*(there := [rig.put(values) for values in (X, y, WEIGHTS)]))
    assert_allclose(found.coef_, expected.coef_, atol=1e-8)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(found, method):
            assert_allclose(rig.get(getattr(found, method)(there[0])), getattr(expected, method)(X), atol=1e-7)
    assert found.score(*there) == pytest.approx(expected.score(X, y, WEIGHTS))
    assert max(max(shape) for shape in rig.fetched) < 20


def test_a_splitter_gets_the_classes_with_a_note(rig):
    estimator = GLMClassifierCV(alphas=[0.1, 0.01], cv=2)
    with pytest.warns(galton.GaltonNote, match="y was copied to the host"):
        found = clone(estimator).fit(rig.put(X), rig.put(CLASSES > 5))
    assert_allclose(found.path_.cv_deviance, estimator.fit(X, CLASSES > 5).path_.cv_deviance)


def test_mistakes_are_refused(rig):
    fitted, y = GLMRegressor().fit(rig.put(X), COUNTS), rig.put(COUNTS)
    for call, message in (
        (lambda: fitted.predict(rig.put(X[:, :2])), "has 2 features"),
        (lambda: GLMRegressor().fit(rig.put(np.where(X > 2, np.nan, X)), y), "X contains NaN"),
        (lambda: GLMRegressor().fit(rig.put(X), y, rig.put(-WEIGHTS)), "can't be negative"),
        (lambda: GLMClassifier().fit(rig.put(X), rig.put(WEIGHTS)), "continuous"),
        (lambda: GLMRegressor().partial_fit(rig.put(X), y), "only on the CPU"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_what_needs_the_host_is_refused_in_a_sentence(rig):
    rows, y = rig.put(X), rig.put(CLASSES)
    for call, message in (
        (lambda: GLMClassifier().fit(X, y), "y is on .* but X is on the host"),
        (lambda: GLMRegressor().fit(X, COUNTS, rig.put(WEIGHTS)), "sample_weight is on"),
        (lambda: GLMClassifier().fit(X, CLASSES).score(X, y), "y is on"),
        (lambda: GLMClassifier(formula="x1").fit(rows, y), "A formula is encoded on the host"),
        (lambda: GLMClassifier(formula="x1").fit(X, CLASSES).predict(rows), "needs the rows on the host"),
        (lambda: GLMClassifier().partial_fit(rows, y, rig.put(np.unique(CLASSES))), "only on the CPU"),
    ):
        with pytest.raises(galton.GaltonError, match=message):
            call()


def test_cpu_tensors_of_any_kind_are_read_on_the_host():
    torch = pytest.importorskip("torch")
    rows, y = torch.asarray(X).requires_grad_(), torch.asarray(COUNTS).bfloat16()
    found = GLMRegressor("poisson", formula="x1 + x2 + x3").fit(rows, y)
    assert_allclose(found.predict(rows), GLMRegressor("poisson").fit(X, COUNTS).predict(X), rtol=1e-6)
