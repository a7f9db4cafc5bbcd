import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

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


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_durations_and_times_are_days(epoch, read):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row in [["took", "at"], [timedelta(hours=9), time(6)], [timedelta(days=70.5), time(0)], [None, 1.125]]:
        book.active.append(row)
    book.active["B4"].number_format = "h:mm"
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue()) == {"took": [0.375, 70.5, None], "at": [0.25, 0, 1.125]}


def test_merged_cells(read):
    book = openpyxl.Workbook()
    rows = [["Trial"], ["diet", "cage", "mass"], [None, None, "pre", "post"], ["A", 7, 1, 2], [None, None, 5, 3]]
    for row in [*rows, ["B", 8, 4], [None, 9, 6, 1], [None, 3, 2, 2]]:
        book.active.append(row)
    for cells in ["A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "B4:B5", "A6:A7", "C6:D6"]:
        book.active.merge_cells(cells)
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue()) == {
        "diet": ["A", "A", "B", "B", None],
        "cage": [7, 7, 8, 9, 3],
        "pre": [1, 5, 4, 6, 2],
        "post": [2, 3, 4, 1, 2],
    }


def test_merged_cells_and_durations_in_ods(read):
    def text(words, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{words}</text:p></table:table-cell>'

    def took(hours):
        return f'<table:table-cell office:value-type="time" office:time-value="PT{hours}H00M00S"/>'

    rows = [
        text("diet") + text("took"),
        text("A", 'table:number-rows-spanned="2"') + took("06"),
        "<table:covered-table-cell/>" + took(36),
        text("B") + took(12),
    ]
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<c {spaces}><table:table table:name="s">{table}</table:table></c>')
    assert read(stream.getvalue()) == {"diet": ["A", "A", "B"], "took": [0.25, 1.5, 0.5]}
