import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import galton
from galton.sklearn import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV

random, N = np.random.default_rng(0), 400
X = pd.DataFrame(
    {
        "age": random.uniform(18, 80, N),
        "region": random.choice(["city", "country", "suburb"], N),
        "post code": random.integers(0, 15, N),
        "years": random.uniform(0.2, 1, N),
        "y": random.normal(size=N),  # a predictor, whatever the response is called
        "fuel": random.choice(np.array(["gas", "diesel", None]), N),
    },
    index=random.permutation(N),
)
ETA = (np.square(X["age"] - 50) / 600 + 0.5 * np.sin(X["post code"]) + 0.3 * (X["region"] == "city")).to_numpy()
CLAIMS, WEIGHTS = random.poisson(np.exp(ETA) * X["years"]), random.uniform(0.5, 2, N)
KINDS = np.array(["none", "NA", "many"])[CLAIMS.clip(max=2)]
DATA = X.assign(
    cost=random.gamma(CLAIMS), claims=CLAIMS, w=WEIGHTS, any=CLAIMS > 0, kind=np.unique(KINDS, return_inverse=True)[1]
)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("region * ns(age, 3) + y + offset(log(years))", {"family": "quasipoisson"}),
        ("0 + region + C(fuel, missing='level')", {"family": "tweedie", "power": 1.3}),
        ("age + (1 | `post code`)", {"family": "gaussian"}),
        ("age + offset(log(years)) | `post code`", {"family": "quasipoisson"}),
        ("region + poly(age, 2)", {"family": "quasipoisson", "alpha": 0.02}),
        ("region + s(age, k=6)", {"family": "quasipoisson"}),
        (
            "y + cut(age, 4)",
            {"family": "quasipoisson", "monotone": {"age": "increasing"}, "bounds": {"y": (0.2, None)}},
        ),
        ("region + age", {"family": "tweedie", "power": "estimate"}),
    ],
)
def test_a_formula_gives_the_fit_of_galton_fit(formula, options):
    model = clone(GLMRegressor(formula=formula, **options)).fit(X, DATA["cost"], WEIGHTS)
    direct, model = galton.fit(f"cost ~ {formula}", DATA, weights="w", **options), pickle.loads(pickle.dumps(model))
    assert model.predict(X[X.columns[::-1]]) == pytest.approx(direct.predict(X))
    slopes = {name: value for name, value in direct.coef.items() if name != "Intercept"}
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(slopes)


def test_classifiers_keep_their_labels_and_take_polars():
    frame = pl.DataFrame({name: X[name].to_list() for name in X if name != "fuel"})
    model = GLMClassifier(formula="~ region + age").fit(frame, KINDS)
    direct = galton.fit("kind ~ region + age", DATA, family="multinomial").predict(X)
    assert model.predict_proba(frame) == pytest.approx(direct)
    assert model.predict(frame).tolist() == model.classes_[direct.argmax(axis=1)].tolist()
    design = np.c_[X["region"] == "country", X["region"] == "suburb", X["age"]]
    assert model.decision_function(frame) == pytest.approx(design @ model.coef_.T + model.intercept_)
    mixed = GLMClassifier(formula="age + (1 | `post code`)").fit(frame, CLAIMS > 0)
    assert mixed.predict_proba(X)[:, 1] == pytest.approx(galton.fit("any ~ age + (1 | `post code`)", DATA).predict(X))


def test_a_search_chooses_the_formula_and_needs_no_routing_for_the_offset():
    formulas = [f"{age} + offset(log(years))" for age in ("age", "ns(age, 3)")]
    search = GridSearchCV(make_pipeline(GLMRegressor("poisson")), {"glmregressor__formula": formulas}, cv=2)
    assert search.fit(X, CLAIMS).best_params_ == {"glmregressor__formula": formulas[1]}
    held_out = galton.fit(f"claims ~ {formulas[1]}", DATA[200:], family="poisson").predict(X[:200])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(
        d2_tweedie_score(CLAIMS[:200], held_out, power=1)
    )


@pytest.mark.parametrize(("kind", "y"), [(GLMRegressorCV, CLAIMS), (GLMClassifierCV, CLAIMS > 0)])
def test_cross_validation_of_a_formula_is_that_of_its_columns(kind, y):
    settings, columns = {"n_alphas": 4, "cv": KFold(3)}, X[["region"]].assign(root=np.sqrt(X["age"]))
    ours, plain = kind(formula="region + sqrt(age)", **settings).fit(X, y), kind(**settings).fit(columns, y)
    assert ours.path_.cv_deviance == pytest.approx(plain.path_.cv_deviance)
    assert ours.coef_ == pytest.approx(plain.coef_)


def test_new_levels_and_missing_values():
    model, new = GLMClassifier(formula="region + age").fit(X, CLAIMS > 0), X[:2].assign(region=["city", "moon"])
    with pytest.raises(galton.DataError, match="never saw"):
        model.predict(new)
    with pytest.raises(galton.DataError, match="age is missing in row 2"):
        model.predict_proba(X[:2].assign(age=[30, None]))
    with pytest.warns(galton.GaltonNote), pytest.raises(galton.DataError, match="Row 2 has no probability"):
        model.set_params(unseen="nan").predict(new)
    with pytest.warns(galton.GaltonNote):
        found = model.set_params(unseen="base", clamp=True).predict_proba(new.assign(age=999))
    assert found == pytest.approx(model.predict_proba(new.assign(region="city", age=X["age"].max())))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GLMRegressor(formula="claims ~ age").fit(X, CLAIMS), "right-hand side"),
        (lambda: GLMRegressor(formula="fuel").fit(X, CLAIMS), "fuel is missing"),
        (lambda: GLMRegressor(formula="age").fit(X, CLAIMS, offset=WEIGHTS), "write the offset in it"),
        (lambda: GLMRegressor(formula="age").partial_fit(X, CLAIMS), "takes no formula"),
        (lambda: GLMRegressor(unseen="nan").fit(X[["age"]], CLAIMS), "goes with a formula"),
        (lambda: GLMRegressor(formula="age", options={"subset": "age > 30"}).fit(X, CLAIMS), "may hold cov"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(galton.GaltonError, match=message):
        call()
