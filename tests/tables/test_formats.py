"""Archives, JSON, globs, and the files that galton refuses by name."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import galton
from galton import DataError, FormulaError
from galton.cli import main
from galton.tables import compression, open_table

CSV = b"x,g\n1.5,a\n2,b\n"
CELLS = {"x": [1.5, 2], "g": ["a", "b"]}


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zip": lambda data: zipped(**{"in/": b"", "in/a.csv": data, "__MACOSX/in/._a.csv": b"\0\5", ".DS_Store": b"\0"}),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_packed_files(kind, read):
    pack = PACKERS[kind]
    assert read(pack(CSV)) == CELLS
    assert read(pack(CSV + b"3,c\n" * 80_000))["x"] == [1.5, 2] + [3] * 80_000
    for write in (pd.DataFrame(CELLS).to_parquet, lambda to: pd.DataFrame(CELLS).to_stata(to, write_index=False)):
        write(stream := io.BytesIO())
        assert read(pack(stream.getvalue())) == CELLS
    with pytest.raises(DataError, match="damaged"):
        read(pack(CSV * 50)[:-30])


@pytest.mark.parametrize("kind", ["bz2", "xz", "zip"])
def test_a_file_that_unpacks_beyond_the_limit(kind, read, monkeypatch):
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", 100_000)
    with pytest.raises(DataError, match="over 1,000 times its size"):
        read(PACKERS[kind](b"1" * 3_000_000))


def test_a_zip_file_of_several_tables(save, read):
    path = save(zipped(**{"a.csv": CSV, "b.csv": CSV, "read me.txt": b"Hello"}), "all.zip")
    with pytest.raises(DataError, match=r"holds 'a.csv', 'b.csv', 'read me.txt'.*'all.zip/a.csv'"):
        open_table(path)
    assert read(path / "b.csv") == CELLS
    assert read(path / "*.csv")["g"] == ["a", "b", "a", "b"]


def test_globs_pass_over_lock_files_and_take_brackets_as_they_stand(tmp_path, read):
    (folder := tmp_path / "data [2024]").mkdir()
    for name, content in {"a1.csv": CSV, "a2.csv": CSV, "b [old].csv": CSV, "~$a1.csv": b"\4user\0\0\0\0"}.items():
        (folder / name).write_bytes(content)
    for pattern, n_files in {"*.csv": 3, "a[12].csv": 2, "*[old].csv": 1}.items():
        assert read(folder / pattern)["g"] == ["a", "b"] * n_files


@pytest.mark.parametrize("orient", ["records", "lines", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(orient, read):
    frame = pd.DataFrame({"x": [1.5, None], "g": ["a", "北"], "day": pd.to_datetime(["1970-01-03", "1970-01-05"])})
    text = frame.to_json(orient=orient.replace("lines", "records"), lines=orient == "lines", date_format="iso")
    assert read(text, dict.fromkeys(frame, "auto")) == {"x": [1.5, None], "g": ["a", "北"], "day": [2, 4]}


def test_json_records_may_nest_and_lack_keys(read):
    text = '\ufeff{"x": 1, "at": {"town": "Ely"}}\n\n{"ok": true, "x": null}\n{"x": 3, "tags": [1]}'
    expected = {"x": [1, None, 3], "at.town": ["Ely", None, None], "ok": [None, 1, None], "tags": [None, None, "[1]"]}
    assert read(text) == expected
    assert read('{"x": [1.5, 2], "g": ["a", "b"]}') == CELLS
    assert read('{"x": 1.5}') == {"x": [1.5]}


def tarred():
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return stream.getvalue()


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (x)")
        return connection.serialize()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"x": 1}\n{"x": ', "truncated JSON.*line 2"),
        (b"[[1, 2], [3, 4]]", "JSON, but not records"),
        (b"[" * 100_000, "nested too deeply"),
        (tarred(), "a tar archive"),
        (database(), "SQLite"),
        (pickle.dumps(CELLS), "pickle"),
        (gzip.compress(b"X\n\0\0\0\3\0\4\2\2"), "an R data file"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (random.Random(0).randbytes(2000), "unknown format"),
        (np.arange(500.0).tobytes(), "unknown format"),
        (np.arange(500, dtype=np.int16).tobytes(), "unknown format"),
        (CSV.decode().encode("utf-16-be"), "--encoding utf-16-be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_named(content, message, read):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["BZh1", "ORC", "RDX", "[mm]", "{a}", "PAR1", "X", "<5", "FEA1"])
def test_a_header_is_no_signature(name, read):
    assert read(f"{name},g\n1.5,a\n2,b\n")[name] == [1.5, 2]


@pytest.mark.parametrize("above", [0, 70_000])
@pytest.mark.parametrize(
    ("encoding", "word"), [("shift_jis", "東京"), ("cp1251", "Казань"), ("cp1250", "Plzeň"), ("mac_roman", "Zürich")]
)
def test_predict_gives_back_the_bytes_of_a_file_whose_encoding_is_guessed(encoding, word, above, save, tmp_path):
    galton.fit("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 7]}).save(model := tmp_path / "model.json")
    path, out = save(("g,x\n" + "a,1\n" * above + f"{word},2\n").encode(encoding)), tmp_path / "out.csv"
    for flags, written in [([], encoding), (["--encoding", encoding], "utf-8-sig")]:
        assert main(["predict", str(model), str(path), "-o", str(out), *flags]) == 0
        lines = out.read_text(written).splitlines()
        assert (lines[0], lines[-1].split(",")[0]) == ("g,x,prediction", word)


def test_an_error_about_a_column_carries_the_guess(save):
    path = save("возраст,доход\n1,2\n2,4\n3,7\n".encode("cp1251"))
    with pytest.raises(FormulaError, match=r"(?s)no column 'доход'.*Read the text as .*encoding="):
        galton.fit("доход ~ возраст", path)
    with pytest.raises(DataError, match=r"(?s)no column 'возраст'.*encoding="):
        galton.fit("доход ~ возраст", path, encoding="cp1251").predict(path)


def test_files_that_are_guessed_differently(save):
    paths = [save(f"g,x\n{word},1\n".encode("cp1251"), f"{at}.csv") for at, word in enumerate(["Москва", "Тверь"])]
    with pytest.raises(DataError, match="encoding is unclear"):
        open_table(paths)
