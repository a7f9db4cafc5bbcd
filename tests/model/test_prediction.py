"""Prediction that can't go quietly wrong. Each response is an exact function, so the right answers are known."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, GaltonNote
from galton.model import prediction

NAN = np.nan
TRAIN = {"x": [1.0, 2, 4, 7, 3, 5], "a": ["p", "q", "r"] * 2, "y": [3.0, 15, 29, 15, 17, 31]}  # 1 + 2x + (0, 10, 20)


@pytest.fixture(params=["dict", "records", "pandas", "polars", "lazy", "pyarrow", "csv", "parquet"])
def held(request, tmp_path):
    """Puts columns into one kind of table."""

    def in_file(data):
        path = tmp_path / f"new.{request.param}"
        getattr(pl.DataFrame(data), f"write_{request.param}")(path)
        return path

    def records(data):
        return pl.DataFrame(data).to_dicts() or data

    makers = {"dict": dict, "records": records, "pandas": pd.DataFrame, "polars": pl.DataFrame, "lazy": pl.LazyFrame}
    return (makers | {"pyarrow": pa.table}).get(request.param, in_file)


@pytest.fixture(scope="module")
def fit():
    return galton.fit("y ~ x + a", TRAIN)


def test_columns_are_found_by_name_and_missing_inputs_give_nan(fit, held):
    new = {"other": [None, 1, 2, 3], "A": ["r", None, "q", "q"], "x": [1, 2, None, 0]}
    assert_allclose(fit.predict(held(new)), [23, NAN, NAN, 11])


@pytest.mark.parametrize("empty", ["x", "a"])
def test_a_column_that_is_missing_in_every_row(fit, held, empty):
    new = held({"x": [1.5, 2.5], "a": ["p", "q"], empty: [None, None]})
    assert_allclose(fit.predict(new), [NAN, NAN])
    assert np.isnan(fit.predict_interval(new).to_numpy()).all()


def test_no_rows(fit, held):
    new = held({"x": [], "a": []})
    assert fit.predict(new).shape == (0,)
    assert fit.predict_interval(new).shape == (0, 3)


def test_no_rows_for_classifiers_and_splines():
    data = {"x": np.arange(12.0), "k": list("abcbcacabbac"), "b": [0, 1, 1] * 4}
    none, multinomial = {"x": []}, galton.fit("k ~ ns(x, 2)", data)
    assert multinomial.predict(none).shape == (0, 3)
    assert multinomial.predict_interval(none).shape == (0, 9)
    assert len(multinomial.classify(none)) == len(galton.fit("b ~ poly(x, 2)", data).classify(none)) == 0
    assert multinomial.classify({"x": [None, 1]})[0] is None


def test_unseen_levels(fit, held):
    new = held({"x": [1, None, 1], "a": ["p", "never", "s"]})
    with pytest.raises(DataError, match=r"a is 's' in (row 3|line 4)"):
        fit.predict(new)
    with pytest.warns(GaltonNote, match="1 row got NaN"):
        assert_allclose(fit.predict(new, unseen="nan"), [3, NAN, NAN])


def test_a_level_seen_only_in_incomplete_rows_is_unseen():
    fit = galton.fit("y ~ x + a", {name: [*TRAIN[name], last] for name, last in zip(TRAIN, (1, "A", NAN), strict=True)})
    with pytest.raises(DataError, match="never saw"):
        fit.predict({"x": 1, "a": "A"})


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([4, 6], [6.0, 4.0]), ([4, 6], ["6", "4"]), ([4.0, 6.0], [6, 4]), (["4", "6"], [6, 4]),
        (["4", "6"], [6.0, 4.0]), (["4.0", "6.0"], [6, 4]),
        ([4, 6], ["6.0", "4.0"]), ([0.1, 2.5], ["2.5", "0.1"]), (["007", "7"], ["7", "007"]), ([7, 8], ["008", "007"]),
        ([False, True], ["TRUE", "FALSE"]), (["FALSE", "TRUE"], [True, False]), ([False, True], [1, 0]),
        (["no", "yes"], ["YES", "No"]), ([2**60, 2**60 + 1], [2**60 + 1, 2**60]),
        ([date(2024, 1, 5), date(2024, 2, 1)], ["2024-02-01", "2024-01-05"]),
    ],
)  # fmt: skip
def test_retyped_levels(held, trained, given):
    fit = galton.fit("y ~ C(g)", {"g": trained * 2, "y": [0.5, 10.5] * 2})
    assert_allclose(fit.predict(held({"g": given, "other": [1, 2]})), [10.5, 0.5])


def test_levels_that_only_look_alike_stay_apart(tmp_path):
    fit = galton.fit("y ~ C(g)", {"g": ["007", "B2", "Yes", "yes"], "y": [1.5, 2, 3, 4]})
    (tmp_path / "new.csv").write_text("g\n007\n007\n")
    assert_allclose(fit.predict(tmp_path / "new.csv"), [1.5, 1.5])
    with pytest.warns(GaltonNote, match="3 rows"):
        assert_allclose(fit.predict({"g": ["7", "b2", "YES", "yes"]}, unseen="nan"), [NAN, NAN, NAN, 4])


def test_categoricals_in_another_order():
    fit = galton.fit("y ~ x + a", {**TRAIN, "a": pd.Categorical(TRAIN["a"], categories=["r", "unused", "q", "p"])})
    assert fit.model.names == ["Intercept", "x", "a[T.q]", "a[T.p]"]
    for new in (
        pd.DataFrame({"x": 0, "a": pd.Categorical(["q", "p"], categories=["never", "q", "p"])}),
        pl.DataFrame({"x": [0, 0], "a": pl.Series(["q", "p"], dtype=pl.Enum(["r", "q", "p", "never"]))}),
        pa.table({"x": [0, 0], "a": pa.array(["q", "p"]).dictionary_encode()}),
    ):
        assert_allclose(fit.predict(new), [11, 1])


def test_numbers_that_arrive_as_text_categories_or_booleans(fit, held):
    assert_allclose(fit.predict(held({"x": ["6", "0.5"], "a": ["p", "p"]})), [13, 2])
    assert_allclose(fit.predict({"x": pd.Categorical([6, 3], categories=[6, 3]), "a": "p"}), [13, 7])
    flagged = galton.fit("y ~ b", {"b": [True, False] * 2, "y": [5.5, 1] * 2})
    for given in (["TRUE", "false", None], [True, False, None], [1, 0, None]):
        assert_allclose(flagged.predict(held({"b": given, "other": [1, 2, 3]})), [5.5, 1, NAN])
    with pytest.raises(DataError, match="'six'"):
        fit.predict(held({"x": ["6", "six"], "a": ["p", "p"]}))


def test_dates(fit, held):
    trend = galton.fit("y ~ day", {"day": [date(2024, 1, day) for day in (1, 2, 4)], "y": [1.5, 2.5, 4.5]})
    for given in ([date(2024, 1, 9), None], ["2024-01-09", None], ["2024/1/9", None]):
        assert_allclose(trend.predict(held({"day": given, "other": [1, 2]})), [9.5, NAN])
    with pytest.raises(DataError, match="date"):
        trend.predict(held({"day": [20240109], "other": [1]}))
    with pytest.raises(DataError, match="date"):
        fit.predict(held({"x": [date(2024, 1, 9)], "a": ["p"]}))


def test_the_offset_is_part_of_the_model(held):
    fit = galton.fit("k ~ 1", {"k": [2, 4, 6], "years": [1, 2, 3]}, family="poisson", offset="log(years)")
    assert_allclose(fit.predict(held({"years": [5, None], "other": [1, 2]})), [10, NAN])
    with pytest.raises(DataError, match="'years', which the model needs for its offset"):
        fit.predict(held({"k": [1], "other": [1]}))


def test_weights_and_clusters_are_not_needed_to_predict():
    fit = galton.fit("y ~ x", {**TRAIN, "w": [1, 2, 3] * 2}, weights="w", cluster="a")
    assert np.isfinite(fit.predict({"x": 1})).all()
    with pytest.warns(GaltonNote, match="weight 1"):
        fit.predict_interval({"x": 1}, kind="prediction")


@pytest.mark.filterwarnings("ignore:x is far outside")
def test_rows_that_break_an_alias():
    fit = galton.fit("y ~ x + a + twice", {**TRAIN, "twice": np.multiply(TRAIN["x"], 2) + 0.1})
    with pytest.warns(GaltonNote, match="2 rows got NaN because the training data never determined"):
        got = fit.predict({"x": [100, 100, 0], "twice": [200.1, 200.2, 0], "a": "p"})
    assert_allclose(got, [201, NAN, NAN])


@pytest.mark.parametrize("empty", range(4))
def test_an_empty_cell_wherever_it_is(empty):
    cells = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "y": [1.5, 2, 4, 8]})
    fit = galton.fit("y ~ a * b", pd.concat([cells.drop(empty)] * 2))
    with pytest.warns(GaltonNote, match="1 row got NaN"):
        assert_allclose(fit.predict(cells), cells.y.where(cells.index != empty))


@pytest.mark.parametrize("pure", ["a", "c"])
def test_a_separated_level_is_not_predicted_as_the_reference(tmp_path, pure):
    data = {"g": list("abbbbadddd"), "y": [1, 0, 1, 1, 1, 1, 0, 0, 1, 1]}
    data["g"] = [pure if level == "a" else level for level in data["g"]]
    galton.fit("y ~ g", data, separation="drop").save(tmp_path / "model.json")
    with pytest.warns(GaltonNote, match="1 row got NaN"):
        assert_allclose(galton.load(tmp_path / "model.json").predict({"g": [pure, "b", "d"]}), [NAN, 0.75, 0.5])


def test_values_outside_the_breaks_of_cut():
    fit = galton.fit("y ~ cut(x, c(0, 3, 6))", TRAIN)
    assert fit.n_dropped == 1
    with pytest.warns(GaltonNote, match="2 rows got NaN for lying outside"):
        assert_allclose(fit.predict({"x": [0, 3, 6, 6.1]}), [NAN, 35 / 3, 30, NAN])


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_files_without_a_header_are_matched_by_position(tmp_path):
    def written(text):
        (tmp_path / "rows.txt").write_text(text)
        return tmp_path / "rows.txt"

    bare = galton.fit(None, written("1 0 3\n2 1 15\n4 0 9\n0 1 11\n"))
    named = galton.fit("y ~ v + u", {"y": [3, 15, 9, 11], "u": [1, 2, 4, 0], "v": [0, 1, 0, 1]})
    assert_allclose(bare.predict(written("3 1 99\n")), [17])
    with pytest.warns(GaltonNote, match="by position with y, u, v"):
        assert_allclose(named.predict(written("99 3 1\n")), [17])
    assert_allclose(bare.predict(np.array([[3, 1]])), [17])
    for fit in (bare, named):
        assert_allclose(fit.predict(written("3 1\n5 0\n")), [17, 11])
        with pytest.raises(DataError, match="by position"):
            fit.predict(written("3\n5\n"))


def test_arrays():
    X = np.array([[1.0, 0], [2, 1], [4, 0], [0, 1]])
    fit = galton.fit_arrays(X, [3, 15, 9, 11], names=["u", "v"])
    assert_allclose(fit.predict([[3, 1], [NAN, 0]]), [17, NAN])
    assert_allclose(fit.predict(pd.DataFrame({"v": [1], "u": [3]})), [17])
    assert fit.predict(np.empty((0, 2))).shape == (0,)
    with pytest.raises(DataError, match="2 columns"):
        fit.predict(np.ones((2, 3)))


@pytest.mark.filterwarnings("ignore:x is far outside")
def test_a_wide_model_predicts_in_pieces(monkeypatch, fit):
    monkeypatch.setattr(prediction, "PIECE_CELLS", 1)
    x = np.r_[np.arange(999.0), NAN]
    assert_allclose(fit.predict({"x": x, "a": "q"}), 11 + 2 * x)
    with pytest.raises(DataError, match="row 1000"):
        fit.predict({"x": 1, "a": ["p"] * 999 + ["s"]})
