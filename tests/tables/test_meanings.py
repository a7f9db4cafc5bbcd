"""What cells mean under each role."""

import pytest

from galton.errors import DataError
from galton.tables import open_table


def column(*cells, separator="\t"):
    return f"id{separator}x\n" + "".join(f"{n}{separator}{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "0,125"], [1234.5, 1234, 0.125]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1'234.5", "1 234.5"], [1234.5, 1234.5]),
        (["5%", "12.3 %", "-1e1%"], [0.05, 0.123, -0.1]),
        (["$5", "-$5", "$-5", "(5)", "5-", "5 €", "5元", "EUR 5"], [5, -5, -5, -5, -5, 5, 5, 5]),
        (["1E+3", ".5", "5.", "+2", "-Inf", "$1"], [1000, 0.5, 5, 2, float("-inf"), 1]),
        (["1", "", "NA", "N/A", "NaN", "null", "None", "#N/A", ".", "?"], [1, *[None] * 9]),
        (["None", "Mild", "NA", "", "null", "-"], ["None", "Mild", None, None, "null", "-"]),
        (["yes", "YES", "yes", "No", "no", "No"], ["yes", "yes", "yes", "No", "No", "No"]),
        (["cafe\u0301", " café ", "a\u00a0b", "ａ b"], ["café", "café", "a b", "a b"]),
        (["No", "#N/A", "#DIV/0!", "N/A", "Yes"], ["No", None, None, None, "Yes"]),
        (["1.5", "#NULL!", "#NULL!", "#DIV/0!"], [1.5, None, None, None]),
        (["02139", "10027", "NA"], ["02139", "10027", None]),
        (["038.9", "250.1"], ["038.9", "250.1"]),
        (["0", "0.5", "-05"], [0, 0.5, -5]),
        (["07", *map(str, range(30))], [7, *range(30)]),
        (["007", "12", "3"], ["007", "12", "3"]),
        (["0", "5%"], [0, 0.05]),
        (["12", "9", "10.251"] * 9, [12, 9, 10.251] * 9),
        (["7", "41B", "41C", "51B", "51D"], ["7", "41B", "41C", "51B", "51D"]),
        (["0", "4.245"], [0, 4.245]),
        (["987", "4.245", "4.2"], [987, 4.245, 4.2]),
        (["5 mg", "10 mg", "20 mg"] * 2, ["5 mg", "10 mg", "20 mg"] * 2),
        (["2024-01", "2024/01", "2024M1", "Jan 2024", "JAN2024", "Jan-24", "01/2024", "2024年1月"], [19723] * 8),
        (["05JAN2024", "05JAN24", "05JAN2024:06:00:00"], [19727, 19727, 19727.25]),
        (["2009-10", "2010-11"], ["2009-10", "2010-11"]),
        (["2019-01", "2019-36", "2019-37"], ["2019-01", "2019-36", "2019-37"]),
        (["06:00", "6:00 PM", "36:00:00", "1 days 12:00:00"], [0.25, 0.75, 1.5, 1.5]),
        (["1:10", "1:20", "1:40"], ["1:10", "1:20", "1:40"]),
        (["1", "2", "a", "b"], ["1", "2", "a", "b"]),
        (["2024-01-05", "2024/1/5", "2024年1月5日", "5 Jan 2024", "Jan 5, 2024", "5-Jan-24"], [19727] * 6),
        (["05.01.2024", "31.01.2024", "NA"], [19727, 19753, None]),
        (["1/5/24", "1/31/24"], [19727, 19753]),
        (["2024-01-05 06:00", "2024-01-05T20:00:00+08:00", "2024/1/5 6:00 PM"], [19727.25, 19727.5, 19727.75]),
    ],
)
def test_auto(written, wanted, read):
    assert read(column(*written))["x"] == wanted


@pytest.mark.parametrize(
    ("written", "message", "option", "wanted"),
    [
        (["1,234", "5"], r"'1,234' at line 2.*--decimal ,", {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], "--decimal", {"decimal": ","}, [1.234, 5]),
        (["5", "-", "$ -"], r"'-' at line 3.*--dash zero", {"dash": "zero"}, [5, 0, 0]),
        (["5", "-"], "--dash missing", {"dash": "missing"}, [5, None]),
        (["05/01/2024"], "'05/01/2024'.*--date-order dmy", {"date_order": "dmy"}, [19727]),
        (["4.245", "987"], r"'4.245' at line 2.* beside '987'.*--decimal", {"decimal": ","}, [4245, 987]),
        (["4.245", "987"], "--decimal", {"decimal": "."}, [4.245, 987]),
        (["12%", "50"], r"'12%' at line 2.*'50'.*--percent all", {"percent": "all"}, [0.12, 0.5]),
        (["12%", "0.5"], "--percent marked", {"percent": "marked"}, [0.12, 0.5]),
        (["NA", "EU"], "'NA' among codes such as 'EU'", {"missing": ""}, ["NA", "EU"]),
        (["NA", "EU"], "--missing NA", {"missing": "NA"}, [None, "EU"]),
        ([*"12345", *["nd"] * 9], "'nd' at line 7.*--missing nd", {"missing": "nd"}, [1, 2, 3, 4, 5, *[None] * 9]),
        (["01.05.2024"], "--date-order mdy", {"date_order": "mdy"}, [19727]),
    ],
)
def test_ambiguity_asks_for_a_flag(written, message, option, wanted, read):
    with pytest.raises(DataError, match=message):
        read(column(*written))
    assert read(column(*written), **option)["x"] == wanted


def test_the_decimal_mark_is_one_for_the_whole_file(read):
    assert read("a;b\n1.234;2,5\n", {"a": "auto"}) == {"a": [1234]}
    assert read("a\tb\n" + "1.234\t2\n" * 50_000 + "1\t2,5\n", {"a": "auto"})["a"][0] == 1234
    with pytest.raises(DataError, match="nothing settles"):
        read("a;b\n1.234;2\n")
    with pytest.raises(DataError, match=r"'2,5' at line 4.*decimal mark is taken to be '\.'"):
        read(column("1.5", "3.5", "2,5"))


@pytest.mark.parametrize("stray", ["abc", "1.2.3", "<5", "10²", "1_000", "--5", "2024-01-05"])
def test_a_stray_among_numbers(stray, read):
    with pytest.raises(DataError, match=f"Column 'x' has '{stray}' at line 4 of data.csv"):
        read(column("1", "2", stray))
    assert read(column("1", "2", stray), {"id": "auto"}) == {"id": [0, 1, 2]}
    assert read(column("1", "2", stray), {"x": "label"}) == {"x": ["1", "2", stray]}


@pytest.mark.parametrize("stray", ["2024-02-30", "soon", "45296"])
def test_a_stray_among_dates(stray, read):
    with pytest.raises(DataError, match=f"'{stray}' at line 4 of data.csv, which is not a date"):
        read(column("2024-01-05", "2024-01-06", stray))


def test_levels_that_differ_by_case(read):
    with pytest.raises(DataError, match=r"'North' and 'north'.*lower\(x\).*C\(x\)"):
        read(column("north", "North", "south"))
    assert read(column("north", "North"), "label")["x"] == ["north", "North"]


def test_levels_that_differ_by_a_full_stop(read):
    with pytest.raises(DataError, match=r"'East\.' and 'East'.*C\(x\)"):
        read(column("East", "East.", "West"))


def test_measurements_that_are_no_plain_numbers(read):
    for form, said in (
        ("{}.3 kg", "with a unit, such as '20.3 kg'"),
        ("{}:30", "hours and minutes"),
        ("0{}.5", "zeros"),
    ):
        with pytest.raises(DataError, match=rf"'x' .*{said}.*C\(x\)"):
            read(column(*map(form.format, range(20, 50))))
    assert read(column("36:00", "1:30"), "number")["x"] == [1.5, 0.0625]


@pytest.mark.parametrize("order", [1, -1])
def test_a_thousands_point_is_doubted_at_any_size_and_order(order, read):
    with pytest.raises(DataError, match=r"beside '\d{3}'.*--decimal"):
        read(column(*[f"{n // 4:,}".replace(",", ".") for n in range(3200, 36_000)][::order]))


def test_labels_are_numbers_only_if_nothing_is_lost(read):
    levels = read(column("6", "6.0", "2", "N/A", "9007199254740993"), "label")["x"]
    assert levels == [6, 6, 2, None, 9007199254740993]
    assert type(levels[1]) is int
    assert read(column("0.50", "1.00", "10"), "label")["x"] == [0.5, 1, 10]
    for codes in (["007", "12"], ["250.1", "250.10"], ["250", "250.0", "250.1"]):
        assert read(column(*codes), "label")["x"] == codes


def test_roles_of_a_fitted_model(read):
    assert read(column("007", "1.50", "None", "NA"), "text")["x"] == ["007", "1.50", "None", None]
    assert read(column("TRUE", "false", ""), "number")["x"] == [1, 0, None]
    assert read(column("2024-01-05", ""), {"x": "date"})["x"] == [19727, None]
    with pytest.raises(DataError, match="'tall' at line 2"):
        read(column("tall"), "number")
    with pytest.raises(DataError, match="not a date"):
        read(column("45296"), {"x": "date"})


def test_frame_keeps_what_a_fit_would_refuse_as_text(save):
    table = open_table(save("n,x,day,stray,case,mass\n1,0.5,2024-01-05,1,a,5 kg\n2,,NA,2,A,6 kg\n3,1,,oops,b,7 kg\n"))
    frame = table.frame()
    assert frame.row(0) == (1, 0.5, 19727, "1", "a", "5 kg")
    assert frame.row(1) == (2, None, None, "2", "A", "6 kg")
    assert frame["n"].dtype.is_integer()
    assert len(table.notes) == 3
    assert all(said in " ".join(table.notes) for said in ("'oops' at line 4", "only by case", "'5 kg'"))


@pytest.mark.parametrize("form", ["{month}/1/{year}", "01.{month:02}.{year}"])
def test_the_first_of_every_month_settles_the_order(form, read):
    cells = [form.format(month=month, year=year) for year in (1970, 1971) for month in range(1, 13)]
    assert read("day\n" + "\n".join(cells))["day"][:3] == [0, 31, 59]
