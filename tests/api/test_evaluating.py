import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import galton


def rows(seed, n=400):
    random = np.random.default_rng(seed)
    x, group = random.normal(size=n).round(1), random.choice(["a", "b", "c"], n)
    eta, trials = x + (group == "b"), random.integers(1, 6, n)
    hits = random.binomial(trials, 1 / (1 + np.exp(-eta)))
    return pl.DataFrame(
        {
            "x": x,
            "group": group,
            "w": random.uniform(0.2, 3, n),
            "size": 1e6 + eta + random.normal(size=n),
            "count": random.negative_binomial(2, 2 / (2 + np.exp(eta))),
            "sick": np.where(eta + random.logistic(size=n) > 0, "yes", "no"),
            "kind": np.array(["bus", "car", "rail"])[(np.c_[0 * x, x, -eta] + random.gumbel(size=(n, 3))).argmax(1)],
            "hits": hits,
            "misses": trials - hits,
        }
    )


TRAIN, TEST = rows(0), rows(1)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("response", "family", "power"), [("size", "gaussian", 0), ("count", "poisson", 1)])
def test_regression_scores_match_scikit_learn(response, family, power, weights):
    fit = galton.fit(f"{response} ~ x + group", TRAIN, family=family, weights=weights)
    scores, pair = fit.evaluate(TEST), (TEST[response].to_numpy(), fit.predict(TEST))
    w = TEST[weights].to_numpy() if weights else np.ones(len(TEST))
    assert {name: scores[name] for name in list(scores)[:6]} == pytest.approx(
        {
            "n_obs": 400,
            "n_dropped": 0,
            "deviance": w.sum() * metrics.mean_tweedie_deviance(*pair, sample_weight=w, power=power),
            "rmse": metrics.root_mean_squared_error(*pair, sample_weight=w),
            "mae": metrics.mean_absolute_error(*pair, sample_weight=w),
            "r_squared": metrics.r2_score(*pair, sample_weight=w),
        }
    )


@pytest.mark.parametrize("response", ["sick", "kind"])
def test_classifier_scores_match_scikit_learn_with_weights_and_ties(response):
    fit = galton.fit(f"{response} ~ x + group", TRAIN)
    scores, y, p = fit.evaluate(TEST, weights="w"), TEST[response].to_numpy().astype(str), fit.predict(TEST)
    w, labels = {"sample_weight": TEST["w"].to_numpy()}, fit.classify(TEST).astype(str)
    assert scores.log_loss == pytest.approx(metrics.log_loss(y, p, **w))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", **w))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(y, labels, **w))
    assert scores.confusion == pytest.approx(metrics.confusion_matrix(y, labels, **w))


def test_counts_score_like_the_trials_written_out():
    fit = galton.fit("cbind(hits, misses) ~ x", TRAIN)
    scores, p = fit.evaluate(TEST, threshold=0.7), np.tile(fit.predict(TEST), 2)
    repeats = np.r_[TEST["hits"], TEST["misses"]]
    y, p = np.repeat(np.repeat([1, 0], len(TEST)), repeats), np.repeat(p, repeats)
    assert (scores.log_loss, scores.auc) == pytest.approx((metrics.log_loss(y, p), metrics.roc_auc_score(y, p)))
    assert scores.confusion.tolist() == metrics.confusion_matrix(y, p > 0.7).tolist()


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"family": "negative_binomial", "offset": "log(w)"}),
        ("log(size)", {}),
        ("sick", {"event": "no", "link": "cloglog"}),
        ("I(x > 0.3 + w - 1)", {}),
        ("I((x > 0) + (w > 2) + 1)", {"family": "multinomial"}),
        ("sick", {"alpha": 0.01}),
    ],
)
def test_the_training_rows_give_the_fits_deviance(response, options):
    fit = galton.fit(f"{response} ~ misses + group", TRAIN, **options)
    assert pickle.loads(pickle.dumps(fit)).evaluate(TRAIN).deviance == pytest.approx(fit.deviance)


def test_many_blocks_merge_to_the_same_scores():
    many = pl.concat([TEST] * 300)
    for response, names in (("size", ["rmse", "mae", "r_squared"]), ("sick", ["auc", "log_loss", "accuracy"])):
        fit = galton.fit(f"{response} ~ x", TRAIN, weights="w")
        once, often = fit.evaluate(TEST), fit.evaluate(many.sort("size"))
        assert [often[name] for name in names] == pytest.approx([once[name] for name in names])


def test_arrays_score_like_a_table():
    X, y, w = TRAIN.select("x", "size").to_numpy(), TRAIN["sick"].to_numpy(), TRAIN["w"].to_numpy()
    arrays = galton.fit_arrays(X, y, offset=w).evaluate(X, y, weights=w, offset=w)
    table = galton.fit("sick ~ x + size + offset(w)", TRAIN).evaluate(TRAIN, weights="w")
    assert (arrays.deviance, arrays.auc) == pytest.approx((table.deviance, table.auc))


def test_rows_that_are_left_out_are_counted():
    fit = galton.fit("sick ~ x + group", TRAIN, weights="w")
    new = {"x": [1, None, 0, 1], "group": ["a", "a", "z", "b"], "sick": ["yes", "no", "no", None]}
    with pytest.warns(galton.GaltonNote, match="Rows count equally"):
        scores = fit.evaluate(new, unseen="nan")
    assert (scores.n_obs, scores.n_dropped) == (1, 3)
    assert np.isnan(scores.auc)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [1.0]}, {}, "no column 'sick'"),
        ({"x": [1.0], "sick": ["maybe"]}, {}, "'maybe' in row 1"),
        ({"x": [np.nan], "sick": ["no"]}, {}, "nothing to score"),
        ({"x": [1.0], "sick": ["no"], "w": [-1]}, {"weights": "w"}, "negative"),
        ({"x": [1.0]}, {"y": ["no"], "weights": [-1]}, "can't be negative"),
        ({"x": [1.0]}, {"y": ["no", "yes"]}, "one value for each"),
        (np.ones((2, 1)), {}, "give the response"),
        (TEST, {"threshold": 2}, "threshold"),
        (TEST, {"wieghts": "w"}, "no option"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("sick ~ x", TRAIN).evaluate(data, **options)


def test_the_command_scores_a_file_without_a_header(cli, tmp_path):
    for name, frame in (("train", TRAIN), ("test", TEST)):
        frame.select("x", "w", (pl.col("sick") == "yes").cast(int)).write_csv(tmp_path / name, include_header=False)
    cli("fit", tmp_path / "train", "--save", model := tmp_path / "model.json")
    wrong = np.count_nonzero(galton.fit("sick ~ x + w", TRAIN).classify(TEST) != TEST["sick"].to_numpy())
    assert f"{wrong} of 400" in cli("evaluate", model, tmp_path / "test", "--plot", tmp_path / "roc.png").out
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(cli("evaluate", model, tmp_path / "test", "--json").out)["accuracy"] == 1 - wrong / 400


def test_a_budget_streams_the_file_for_the_same_scores(examples):
    fit = galton.fit("height ~ father + sex", examples / "heights.csv")
    whole, streamed = (fit.evaluate(examples / "heights.csv", **budget) for budget in ({}, {"memory": "2kB"}))
    assert dict(streamed) == pytest.approx(dict(whole))
    assert streamed.deviance == pytest.approx(fit.deviance)
