"""Whatever type and collation the database gives a column, the SQL equals `predict`, or is NULL."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pytest
from numpy.testing import assert_allclose

import galton

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def fitted(right, values):
    return galton.fit(f"y ~ {right}", {"x": [*values, *values], "y": np.arange(2.0 * len(values)) ** 2})


def held(database, fit, values, kind):
    return database.select(fit.to_sql(database.dialect), {"x": values}, x=kind)


def enum(database, values):
    listed = f"ENUM ({', '.join(map(repr, values))})"
    if database.dialect == "postgres":
        database.run(f"DROP TYPE IF EXISTS choice CASCADE; CREATE TYPE choice AS {listed}")
    return {"postgres": "choice", "sqlite": "TEXT"}.get(database.dialect, listed)


def blind(database):
    if database.dialect == "postgres":
        rule = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        database.run(f"CREATE COLLATION IF NOT EXISTS blind ({rule})")
    names = {"postgres": "blind", "mysql": "utf8mb4_general_ci", "duckdb": "NOCASE.NOACCENT", "sqlite": "NOCASE"}
    return f"TEXT COLLATE {names[database.dialect]}"


@pytest.mark.parametrize("right", ["C(x)", "I(C(x) == 'Aa')", "I(C(x) %in% c('aa', 'yes'))", "lower(x)"])
def test_collations_that_are_blind_to_case(database, right):
    levels = ["AA", "Aa", "aa", "Yes", "b"]
    database.agrees(
        fitted(right, levels), {"x": [*levels, "aA", "áa", "aa ", "YES", "yés", "true", "1"]}, x=blind(database)
    )


def test_a_blind_collation_under_numbers_answers_dates_and_other_columns(database):
    for right, values in [("x", [1, 2]), ("x", ["no", "yes"]), ("C(x)", [date(2024, 1, 1), date(2024, 1, 2)])]:
        fit = fitted(right, values)
        assert_allclose(held(database, fit, list(map(str, values)), blind(database)), fit.predict({"x": values}))
    data = {"x": ["a", "a", "b", "yes"], "z": ["a", "A", "c", "YES"], "y": [1.0, 2, 4, 8]}
    database.agrees(galton.fit("y ~ I(C(x) == C(z))", data), data, x=blind(database), z=blind(database))


@pytest.mark.parametrize("right", ["lower(x)", "I(lower(x) == 'été?')", "I(lower(x) %in% c('москва', 'zürich'))"])
def test_lower_beyond_ascii(database, right):
    database.agrees(fitted(right, ["été?", "Москва", "b"]), {"x": ["ÉTÉ?", "Été!", "МОСКВА", "ZÜRICH", "B", "ete?"]})


def test_lowered_columns_are_never_wrongly_unequal(database):
    data = {"x": ["É", "A", "b", "é"], "z": ["é", "a", "c", "ab"], "y": [1.0, 2, 4, 8]}
    fit = galton.fit("y ~ I(lower(x) == lower(z))", data)
    got, expected = database.select(fit.to_sql(database.dialect), data), fit.predict(data)
    assert_allclose([expected[0] if np.isnan(got[0]) else got[0], *got[1:]], expected)


@pytest.mark.parametrize("right", ["x", "C(x)", "I(x == 2)", "I(C(x) == 2)", "I(C(x) != '2')"])
def test_numbers_in_every_type(database, right):
    fit, values = fitted(right, [0, 2, 1]), [1, 0, 2]
    for kind in ["SMALLINT", "DECIMAL(9, 2)", "REAL", "DOUBLE PRECISION"]:
        assert_allclose(held(database, fit, values, kind), fit.predict({"x": values}), err_msg=kind)
    for kind in ["TEXT", "CHAR(4)", enum(database, ["2", "0", "1"])]:
        assert_allclose(held(database, fit, ["1", "0", "2"], kind), fit.predict({"x": values}), err_msg=kind)
    assert_allclose(held(database, fit, [True, False], "BOOLEAN"), fit.predict({"x": [1, 0]}))


@pytest.mark.parametrize("right", ["x", "C(x)"])
def test_what_is_not_a_number_is_null(database, right):
    fit = fitted(right, [0, 2, 1, 2024, 20240101, 80000])
    assert np.isnan(held(database, fit, ["", "NA", "unknown", "1st", "2,5", "1e999", "2024-01-01", "."], "TEXT")).all()
    assert np.isnan(held(database, fit, ["2024-01-01"], "DATE")).all()
    assert np.isnan(held(database, fit, ["low"], enum(database, ["low"]))).all()


@pytest.mark.parametrize("right", ["x", "C(x)", "I(x == 'yes')"])
def test_answers_in_every_type(database, right):
    fit = fitted(right, ["yes", "no"] if "yes" in right else [True, False])
    expected = fit.predict({"x": ["yes", "no"] if "yes" in right else [True, False]})
    bits = {"mysql": ([1, 0], "BIT(1)"), "sqlite": ([1, 0], "BIT")}.get(database.dialect, (["1", "0"], "BIT"))
    words = ["YES", "no"], enum(database, ["no", "YES"])
    for values, kind in [([True, False], "BOOLEAN"), ([1, 0], "DECIMAL(3, 2)"), bits, words]:
        assert_allclose(held(database, fit, values, kind), expected, err_msg=kind)


def test_text_that_looks_like_a_number(database):
    for right in ["I(x == '6')", "I(x == 6)"]:
        fit = fitted(right, ["6", "a", "b", "c"])
        database.agrees(fit, {"x": ["6", "6.0", "06", "6a", "a", None]})
        database.agrees(fit, {"x": [6.0, 7.0]}, x="DECIMAL(4, 2)")


def test_bad_cells_fail_no_statement_that_stores_the_values(database):
    """There MySQL's warnings about casts are errors."""
    data = {"x": ["1", "NA", "9:99"], "d": ["2024-01-01", "never", "2024-02-30"], "b": ["no", "?", "1st"]}
    train = {"x": [1, 2], "d": [date(2024, 1, 1), date(2024, 1, 2)], "b": [True, False], "y": [1.5, 2.5]}
    sql = galton.fit("y ~ x + C(d) + b", train, alpha=0.1, l1_ratio=0).to_sql(database.dialect)
    assert np.isnan(database.select(sql, data)).tolist() == [False, True, True]
    database.run(f"CREATE TEMPORARY TABLE stored AS SELECT {sql} AS value FROM new_rows")


def test_codes_keep_their_spelling(database):
    fit = fitted("C(x)", ["007", "7", "10", "1.10", "1.1"])
    database.agrees(fit, {"x": ["007", "7", "07", "10", "1.10", "1.1", "1.100"]}, x=blind(database))
    for kind in ["DOUBLE PRECISION", "DECIMAL(5, 2)", "INT"]:
        assert np.isfinite(database.agrees(fit, {"x": [7, 10, 1]}, x=kind)).sum() == 2


@pytest.mark.parametrize("right", ["x", "C(x)"])
def test_times_of_day_and_durations_are_days(database, right):
    times = [time(0), time(8, 20), time(23, 59, 58, 123_400)]
    fit = fitted(right, times)
    for kind in ["TIME(6)" if database.dialect == "mysql" else "TIME", "TEXT"]:
        assert np.isfinite(database.agrees(fit, {"x": times}, x=kind)).all()
    assert np.isnan(held(database, fit, ["8:75", "08:20 pm", "day", ":", "2 dogs", "2024-01-01 08:20"], "TEXT")).all()
    spans = {"26:30:00": timedelta(hours=26.5), "00:00:01": timedelta(seconds=1)}
    if database.dialect != "sqlite":
        spans["-01:30:00"] = timedelta(minutes=-90)
    if database.dialect in ("duckdb", "postgres"):
        spans |= {"2 days": timedelta(2), "1 day 06:00:00": timedelta(1.25)}
    fit, kind = fitted(right, list(spans.values())), "TIME" if database.dialect == "mysql" else "INTERVAL"
    assert_allclose(held(database, fit, list(spans), kind), fit.predict({"x": list(spans.values())}))


ZONE = timezone(timedelta(hours=2))
MOMENTS = [datetime(2024, 2, 29), datetime(2024, 1, 1, 8), datetime(1969, 7, 20, 20, 17, 40, 999_999)]


@pytest.mark.parametrize("right", ["x", "C(x)"])
def test_moments_in_every_type_and_time_zone(database, right):
    fit = fitted(right, MOMENTS)
    expected = fit.predict({"x": MOMENTS})
    zoned = [moment.replace(tzinfo=UTC).astimezone(ZONE) for moment in MOMENTS]
    forms = [(MOMENTS, None), (MOMENTS, "TEXT"), ([f"{moment.isoformat()}Z" for moment in MOMENTS], "TEXT")]
    forms += [(zoned, "TEXT"), (zoned, "TIMESTAMPTZ")] * (database.dialect != "mysql")
    if database.dialect in ("duckdb", "postgres"):
        database.run("SET TimeZone = 'America/New_York'")
    for values, kind in forms:
        assert_allclose(held(database, fit, values, kind), expected, rtol=1e-12, err_msg=kind)
    assert_allclose(held(database, fit, [date(2024, 2, 29)], "DATE"), expected[:1])
    for values, kind in [
        (["", "now", "2023-02-29", "01/02/24", "08:00"], "TEXT"),
        ([20240229], "INT"),
        (["08:00"], "TIME"),
    ]:
        assert np.isnan(held(database, fit, values, kind)).all(), kind


@pytest.mark.parametrize("term", ["x %% 0.1", "x %/% 0.1", "x %% z", "x %/% z", "x %% -3", "x %/% 7"])
def test_remainders_at_the_edge_of_a_multiple(database, term):
    rng = np.random.default_rng(0)
    z = rng.choice([0.1, -0.1, 0.3, 0.05, 2.5, 7, 1 / 3], 200)
    x = np.concatenate([(rng.integers(-5000, 5000, 100) * z[:100]).round(2), rng.integers(-9, 99, 100) / 10])
    data = {"x": x.tolist(), "z": z.tolist(), "w": [0.0] * 200}
    fit = galton.fit(f"y ~ 0 + w + offset({term})", {**data, "w": x, "y": z})
    database.agrees(fit, data, rtol=1e-14)


def test_logarithms_are_whole_at_powers_of_their_base(database):
    powers = [10.0**k for k in range(-3, 16)] + [2.0**k for k in range(-3, 50)]
    database.agrees(fitted("floor(log10(x)) + ceiling(log2(x))", powers), {"x": powers})
