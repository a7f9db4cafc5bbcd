import gzip
import io

import polars as pl
import pytest

from galton.errors import DataError
from galton.tables import open_table

ROW = "1.5,abc,2\n"


@pytest.mark.parametrize("above", [3, 40_000])
@pytest.mark.parametrize("roles", ["auto", {"x": "auto"}])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("1.5,abc\n" + ROW, "Line {} of data.csv has 2 fields where 3 .* 'abc', before column 'y'"),
        ("1.5,abc,2,7\n" + ROW, "Line {} of data.csv has 4 fields where 3 .* '7' comes after the last column, 'y'"),
        ("1.5,abc,2,7\n1.5,abc\n" + ROW, "Line {} of data.csv has 4 fields"),
        ("1.5,ab", "Line {} .* truncated"),
        ('1.5,abc,"2', "Line {} of data.csv has a quote that never closes"),
        ('1.5,"abc,2\n' + ROW + '1.5,"abc,2\n', "Line {} of data.csv has a misplaced quote"),
        ("oops,abc,2\n" + ROW, "Column 'x' has 'oops' at line {} of data.csv"),
    ],
)
def test_a_bad_row_is_named_by_its_line(above, roles, bad, message, read):
    with pytest.raises(DataError, match=message.format(above + 2)):
        read("x,g,y\n" + ROW * above + bad, roles)


@pytest.mark.parametrize("copies", [1, 20_000])
def test_lines_count_titles_empty_rows_and_line_breaks_in_cells(copies, save):
    table = open_table(save("Title\n\nx,g,y\n" + (ROW + '\n1,"a\nb",2\n') * copies + "oops,abc,2\n"))
    line = f"line {4 + 4 * copies} of data.csv"
    assert table.read({}).locate(2 * copies) == line
    with pytest.raises(DataError, match=line):
        list(table.chunks({"x": "auto"}, 500_000))


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize(
    ("first", "message"),
    [
        ("oops,2,3", "'x1' has 'oops' at line 1.*--header"),
        ("1,2,oops", "'y' has 'oops' at line 1"),
        ("1,2", "Line 1 of data.csv has 2 fields"),
        ("1", "Line 1 of data.csv has 1 field"),
        ("1,2,3,4", "Line 1 of data.csv has 4 fields"),
    ],
)
def test_a_bad_first_row_is_no_header_and_no_title(separator, first, message, read):
    with pytest.raises(DataError, match=message):
        read((first + "\n" + "4,5,6\n7,8,9\n" * 2).replace(",", separator))


def test_rows_that_disagree_with_the_header(read):
    with pytest.raises(DataError, match=r"Line 2 .* before column 'c'"):
        read("a,b,c\n1,2\n3,4\n")
    with pytest.raises(DataError, match=r"Line 2 .* after the last column"):
        read("a,b\n1,5,2\n1,4,6\n")
    with pytest.raises(DataError, match=r"Line 1 of data\.csv has 2 fields"):
        read("north,1\nsouth,2,3\neast,4,5\n")
    with pytest.raises(DataError, match=r"Line 80001 .* '9' in field 2"):
        read("1,,2\n" * 80_000 + "1,9,2\n")


def parquet():
    pl.DataFrame({"x": range(100)}).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n\n", "is empty"),
        (b",,\n,,\n", "has no rows"),
        (bytes(range(256)) * 4, "unknown format"),
        ("x,y\n1,2\n".encode("utf-16-le"), "utf-16-le"),
        ("x,y\n1,2\n".encode("utf-16")[:-1], "not valid utf-16"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 100, mtime=0)[:-12], "truncated gzip"),
        (parquet()[:-20], "truncated Parquet"),
        (b"ARROW1\0\0abc", "truncated Arrow"),
        (b"PK\x03\x04abc", "workbook: it is damaged"),
    ],
)
def test_files_that_hold_no_table(content, message, read):
    with pytest.raises(DataError, match=message):
        read(content)


def test_paths_that_lead_to_no_file(tmp_path):
    for path, message in [("absent.csv", "File not found"), (".", "is a folder"), ("*.csv", "No file matches")]:
        with pytest.raises(DataError, match=message):
            open_table(tmp_path / path)


@pytest.mark.parametrize("data", [None, 3, [], [[1, 2]], {}])
def test_things_that_are_no_table(data):
    with pytest.raises(DataError):
        open_table(data)
