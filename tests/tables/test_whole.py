"""A large file is parsed in one call, which must read what the same lines give in a small one."""

import subprocess
import sys

import polars as pl
import pytest

from galton.errors import DataError
from galton.tables import Labels, open_table
from galton.tables.text import delimited, parser

STARTS = {
    "words last": b"g,x,h\n" + b"a,1.5,u\nb,2.5,v\n" * 200,
    "numbers last": b"g,x,h\r\n" + b"a,1,3\r\nb,NA,4\r\n" * 200,
    "quantities": b"g,x,h\n" + b"".join(b"a,%d.5,%d\n" % (n, n % 30) for n in range(400)),
    "dates": b"g,x,h\n" + b"2024-01-05,1.5,3\n2024-01-06,2.5,4\n" * 200,
    "quotes": b"g,x,h\n" + b'"a",1.5,3\n"b",2.5,4\n' * 200,
    "a mark and no header": b"\xef\xbb\xbf" + b"a,1.5,3\nb,2.5,4\n" * 200,
}
LATE = [
    b"", b'"c",1,2\n', b'"c,1",2\n', b'c,"1",2\n', b'"c\nd",1,2\n', b"c,1\n", b"c,1,2,3\n", b"c,1,2,\n",
    b"c,1\nc,1,2,3\n", b"\n", b" , , \n", b"Total,9,9\n", b"Total,,\nsource: me\n", b"caf\xe9,1,2\n",
    b"caf\xc3\xa9,1,2\n", b"c,1,2\rd,1,2\n", b"c,1,2", b"\x1a", b"c,1,2\x1a", b"c,1,99999999999999999999\n", b",1,2\n",
    b'"",1,2\n', b"NA,nan,inf\n", b" a , 1 , 2 \n", b"c,1,\n", b"c,1,02\n", b'c,1,"02"\n', b"c,1, 02\n", b"c,1e+02,2\n",
    b"c,1,4.245\n" * 2, b"c,1,2%\n", b"#N/A,#NULL!,2\n",
]  # fmt: skip


@pytest.fixture
def outcome(cells, monkeypatch):
    def outcome(path, large):
        monkeypatch.setattr(delimited, "_HEAD_BYTES", 1 << (10 if large else 20))
        try:
            table = open_table(path)
            assert table.source.needs_polars() == large
            chunk, frame = table.read(dict.fromkeys(table.names, "auto")), table.frame()
        except DataError as error:
            return str(error)
        levels = [set(column.levels) for column in chunk.columns.values() if isinstance(column, Labels)]
        return cells(chunk), levels, chunk.locate(chunk.n_rows - 1), frame.schema, frame.rows(), set(table.notes)

    return outcome


@pytest.mark.parametrize("late", LATE)
@pytest.mark.parametrize("start", STARTS)
def test_late_lines_are_read_as_in_a_small_file(start, late, save, outcome):
    more = b"".join(STARTS[start].splitlines(keepends=True)[-20:])
    for content in {STARTS[start] + late, STARTS[start] + late + more * late.endswith(b"\n")}:
        path = save(content)
        assert outcome(path, large=True) == outcome(path, large=False)


@pytest.mark.parametrize("content", [b"g,x\r" + b"a,1.5\r" * 900, b"a,1.5\r" * 900, b"x\n" + b"1.5\n\n2\n" * 900])
def test_other_line_ends_and_a_single_column(content, save, outcome):
    assert outcome(save(content), large=True) == outcome(save(content), large=False)


@pytest.mark.parametrize("foot", ["", "\n\n", "Total,1,\n"])
def test_a_regular_file_is_parsed_in_one_call(foot, save, read, monkeypatch):
    monkeypatch.delattr(parser.Parser, "parse")
    rows = range(60_000)
    content = "g,x,h\n" + "".join(f"g{row % 977},{row}.5,h{row // 7000}\n" for row in rows) + foot
    assert read(content) == {
        "g": [f"g{row % 977}" for row in rows],
        "x": [row + 0.5 for row in rows],
        "h": [f"h{row // 7000}" for row in rows],
    }


FRESH = """
import multiprocessing, sys
import galton

def slope(path):
    return round(galton.fit("y ~ x + g", path).coef["x"], 9)

try:
    slope(sys.argv[1])
except galton.DataError as error:
    print(error)
print(slope(sys.argv[2]))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(slope, sys.argv[2:]).get(60))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_libraries_that_load_during_a_failed_read_serve_later_fits_and_forks(save):
    content = "x,g,y\n" + "1,a,3\n2,a,5\n1,b,5\n3,b,9\n2,a,4\n2,a,6\n" * 40_000
    command = [sys.executable, "-c", FRESH, save(content + "1,a,3,4\n", "bad.csv"), save(content)]
    error, *slopes = subprocess.run(command, capture_output=True, text=True, timeout=90).stdout.splitlines()
    assert error.startswith("Line 240002 of bad.csv has 4 fields")
    assert slopes == ["2.0", "2.0"]


def test_a_whole_number_that_was_rounded_is_not_passed_off_as_exact(save):
    assert open_table(save("n,x\n1,1\n9007199254740993,2\n")).frame().dtypes == [pl.Float64, pl.Int64]


@pytest.mark.parametrize("n_rows", [3, 40_000])
def test_a_table_between_markdown_fences(n_rows, read):
    assert read("```csv\nx,g\n" + "1.5,a\n" * n_rows + "```\n") == {"x": [1.5] * n_rows, "g": ["a"] * n_rows}


def test_an_empty_last_field_without_a_header_is_pointed_out(save):
    table = open_table(save("1.5,2,\n" * 12))
    assert table.names == ("x1", "y")
    assert "the last column is field 2" in table.notes[-1]


def test_text_that_starts_as_zlib_data_does(read):
    assert read("x^2,y\n" + "x^3,1.5\n" * 30_000) == {"x^2": ["x^3"] * 30_000, "y": [1.5] * 30_000}


@pytest.mark.parametrize("shift", range(-3, 2))
def test_a_leading_zero_where_the_scan_cuts_the_file(shift, read):
    rows = "1,2\n" * ((1 << 15) - 3) + "1" * (8 + shift) + ",2\n1,02\n" + "1,2\n" * 40_000
    assert set(read("a,b\n" + rows, {"b": "auto"})["b"]) == {"2", "02"}
