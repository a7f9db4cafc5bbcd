import io
from datetime import date, datetime

import openpyxl
import pytest

from galton.errors import DataError
from galton.tables import open_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_an_untidy_sheet_keeps_its_precision(read):
    rows = [
        [],
        [None, "Trial"],
        [None, "site", "x", None, "day", "ill"],
        [None, "a", 0.1234567890123456, None, date(2024, 1, 5), True],
        [],
        [None, "b", -1e-20, None, datetime(2024, 1, 5, 6), False],
        [None, "c", "N/A", None, None, True],
        [None, "d", 1.2345678901234e25, None, "2024年1月5日", True],
        [None, "合计", 5],
    ]
    assert read(workbook(data=rows)) == {
        "site": ["a", "b", "c", "d"],
        "x": [0.1234567890123456, -1e-20, None, 1.2345678901234e25],
        "day": [19727, 19727.25, None, 19727],
        "ill": ["true", "false", "true", "true"],
    }


def test_only_text_has_a_decimal_mark(read):
    book = workbook(data=[["x", "code"], [1.234, "007"], ["1.234", 12], ["2,5", 1.5], [-1e15 - 0.5, 1]])
    assert read(book, {"x": "auto", "code": "text"}) == {
        "x": [1.234, 1234, 2.5, pytest.approx(-1e15 - 0.5, rel=1e-15)],
        "code": ["007", "12", "1.5", "1"],
    }


def test_a_stray_is_named_by_its_row(read):
    with pytest.raises(DataError, match="'x' has 'oops' at line 6"):
        read(workbook(data=[[], ["x", "y"], [1, 2], [], [3, 4], ["oops", 5], [6, 7]]))


def test_sheets(read, save):
    book = workbook(cover=[["Read me"]], Data=[["x", "y"], [1, 2]], other=[["z"], [3]], blank=[])
    assert read(book) == read(book, sheet="data") == {"x": [1], "y": [2]}
    assert read(book, sheet=3) == read(book, sheet="3") == {"z": [3]}
    assert "Read sheet 'Data'" in open_table(save(book)).notes[0]
    with pytest.raises(DataError, match=r"no sheet 'absent'.*'cover', 'Data'"):
        read(book, sheet="absent")
    with pytest.raises(DataError, match="no rows"):
        read(book, sheet="blank")
    with pytest.raises(DataError, match="truncated"):
        read(book[:-100])
