import gzip
import io
import subprocess
import sys

import polars as pl
import pytest

from galton.errors import DataError
from galton.tables import ReadOptions, open_table

MANY = 70_000
BUDGET = 400_000


@pytest.mark.parametrize(
    ("early", "late", "role", "wanted"),
    [
        ("1", "2.7", "auto", [1, 2.7]),
        ("1", "2,7", "auto", [1, 2.7]),
        ("1.5", "N/A", "auto", [1.5, None]),
        ("1,234", "1,234.5", "auto", [1234, 1234.5]),
        ("", "north", "auto", [None, "north"]),
        ("None", "Mild", "auto", ["None", "Mild"]),
        ("05/01/2024", "31/01/2024", "auto", [19727, 19753]),
        ("yes", "YES", "auto", ["yes", "yes"]),
        ("12", "007", "label", ["12", "007"]),
        ("12", "012", "auto", ["12", "012"]),
        ("250.1", "038.9", "auto", ["250.1", "038.9"]),
        ("250.1", "250.10", "label", ["250.1", "250.10"]),
        ("12", "13", "label", [12, 13]),
    ],
)
def test_the_last_row_can_settle_the_first(early, late, role, wanted, save, cells):
    table = open_table(save("n\tx\n" + f"100\t{early}\n" * MANY + f"100\t{late}\n"))
    chunks = list(table.chunks({"x": role}, BUDGET))
    assert len(chunks) > 2
    assert cells(*chunks) == cells(table.read({"x": role})) == {"x": [wanted[0]] * MANY + [wanted[1]]}
    assert chunks[-1].locate(chunks[-1].n_rows - 1) == f"line {MANY + 2} of data.csv"


def test_numbers_that_turn_out_to_be_text(save, cells):
    table = open_table(save("n,x\n" + "1000,1\n" * MANY + "100,a\n" * (MANY + 1)))
    assert cells(table.read({"x": "auto"}))["x"] == ["1"] * MANY + ["a"] * (MANY + 1)
    assert cells(*table.chunks({"x": "auto"}, BUDGET)) == cells(table.read({"x": "auto"}))


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ipc", "write_ipc_stream"])
def test_several_files_are_matched_by_name(writer, tmp_path, cells):
    first = pl.DataFrame({"x": range(300), "g": "a"})
    parts = [first, first.clear(), pl.DataFrame({"g": ["b", "a"], "x": [0.5, None]})]
    for count, part in enumerate(parts):
        getattr(part, writer)(tmp_path / f"part-{count}")
    table, roles = open_table(tmp_path / "part-*"), {"x": "auto", "g": "auto"}
    chunks, whole = list(table.chunks(roles, 2000)), table.read(roles)
    assert cells(*chunks) == cells(whole) == {"x": [*range(300), 0.5, None], "g": ["a"] * 300 + ["b", "a"]}
    assert {chunk.columns["x"].kind for chunk in [*chunks, whole]} == {"float"}
    assert max(chunk.n_rows for chunk in chunks) < 100
    assert whole.locate(301) == f"{'line 3' if writer == 'write_csv' else 'row 2'} of {tmp_path / 'part-2'}"
    assert sum(chunk.n_rows for chunk in table.chunks({}, 2000)) == table.read({}).n_rows == 302
    assert 302 * 16 < table.estimated_bytes(roles) < 302 * 200
    assert pl.concat([frame for frame, _ in table.batches(roles, 2000)], how="vertical_relaxed").shape == (302, 2)


def test_files_with_other_columns(save):
    with pytest.raises(DataError, match="only one has 'y'"):
        open_table([save("x,y\n1,2\n", "a.csv"), save("x,z\n1,2\n", "b.csv")])


def test_a_file_that_changes(save):
    path = save("n,x\n" + "100,1.5\n" * MANY)
    chunks = open_table(path).chunks({"x": "auto"}, BUDGET)
    next(chunks)
    with path.open("a") as file:
        file.write("1,2\n")
    with pytest.raises(DataError, match="changed while"):
        list(chunks)


@pytest.mark.parametrize("copies", [1, MANY // 2])
def test_batches_keep_cells_as_written(copies, save, cells):
    table = open_table(save(";code;x\n" + "0;007;1,50\n1;NA;\n" * copies))
    frames, chunks = zip(*table.batches({"x": "number"}, BUDGET), strict=True)
    assert [frame.height for frame in frames] == [chunk.n_rows for chunk in chunks]
    assert pl.concat(frames).rows() == [("0", "007", "1,50"), ("1", "NA", None)] * copies
    assert cells(*chunks) == {"x": [1.5, None] * copies}


def test_renaming_matches_by_position(save, cells):
    table = open_table(save("1 2\n3 4\n")).renamed(["y", "x1"])
    [(frame, chunk)] = table.batches({"x1": "number"}, BUDGET)
    assert (frame.columns, cells(chunk), table.has_header) == (["y", "x1"], {"x1": [2, 4]}, False)
    with pytest.raises(DataError, match="has 2 columns"):
        table.renamed(["a"])


def test_standard_input(monkeypatch, cells):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"x;y\n1,5;2\n"))))
    table = open_table("-", ReadOptions())
    assert cells(table.read({"x": "auto"})) == cells(*table.chunks({"x": "auto"}, BUDGET)) == {"x": [1.5]}


FORKING = """
import multiprocessing, sys
import polars as pl
from galton.errors import DataError
from galton.tables import open_table

frame = pl.read_csv(sys.argv[1])
frame.write_parquet(sys.argv[1] + ".parquet")
inputs = [sys.argv[1], sys.argv[1] + ".parquet", pl.concat([frame[:5], frame[5:]]), pl.scan_csv(sys.argv[1])]

def work(at):
    table = open_table(inputs[at])
    try:
        table.read({"g": "number"})
    except DataError:
        return table.read({"x": "auto", "g": "auto"}).columns["x"].values.sum()

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(work, range(4)).get(30))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_reading_after_a_fork(save):
    command = [sys.executable, "-c", FORKING, save("x,g\n" + "1.5,a\n" * MANY)]
    assert subprocess.run(command, capture_output=True, text=True, timeout=90).stdout.split() == [str(1.5 * MANY)] * 4
