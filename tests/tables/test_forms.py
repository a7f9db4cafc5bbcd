"""One table in many forms. Each is read small (in Python), large (by polars) and in chunks."""

import gzip

import pytest

from galton.errors import DataError
from galton.tables import ReadOptions, open_table

HEADER = "dose,site,count\n"
BODY = "0.5,north,1200\n-12.25,south,3\n1500.75,north,\n8.125,east,40\n"
WANTED = {
    "dose": [0.5, -12.25, 1500.75, 8.125],
    "site": ["north", "south", "north", "east"],
    "count": [1200, 3, None, 40],
}
LARGE = 5000  # copies of the body, which no longer fit in the head of a file


def lines(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


def numbered(text, first):
    return "".join(
        f"{n - 1 if n else first}{',' * (n > 0 or first == '')}{line}\n" for n, line in enumerate(text.splitlines())
    )


def european(text):
    return text.replace(",", ";").replace(".", ",")


def spaced(text):
    return lines(text.replace(",\n", ",NA\n"), lambda line: "".join(f"{cell:>9}" for cell in line.split(",")) + " ")


FORMS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "spaces": spaced,
    "spaces, with decimal commas": lambda text: spaced(text).replace(".", ","),
    "spaces, under a title": lambda text: "Trial of 2024 in the north\n" + spaced(text),
    "spaces, with a commented header": lambda text: "# " + spaced(text),
    "padding": lambda text: text.replace(",", " , "),
    "quotes": lambda text: lines(text, lambda line: '"' + line.replace(",", '","') + '"'),
    "padded quotes": lambda text: lines(text, lambda line: '"' + line.replace(",", '" , "') + '"'),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "doubled cr": lambda text: text.replace("\n", "\r\r\n"),
    "no last line end": lambda text: text[:-1],
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
    "title": lambda text: "Trial, final version\n\n" + text,
    "padded title": lambda text: "Trial,,\n,,\n" + text,
    "metadata": lambda text: "Exported,2024-01-05\nRows,4\n\n" + text,
    "padded metadata": lambda text: "Exported,2024-01-05,\nAuthor,Li,\n,,\n" + text,
    "group names": lambda text: "input,,output\n" + text,
    "units": lambda text: text.replace("count\n", "count\nmg,,cells\n"),
    "units and dashes": lambda text: text.replace("count\n", "count\n$,,-\n"),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("3\n", "3\n\n,,\n  \n") + "\n\n,,\n",
    "empty columns": lambda text: lines(text, lambda line: "," + line.replace(",", ",,", 1) + ","),
    "rows that end in a separator": lambda text: HEADER + lines(text[len(HEADER) :], lambda line: line + ","),
    "totals": lambda text: text + "Total,,1243\n\n",
    "totals and a footnote": lambda text: text + ",合计,1243\n\nSource: our lab,,\n",
    "totals in a text column": lambda text: text + "1497.125,合计,1243\n",
    "pandas index": lambda text: numbered(text, ""),
    "R row names": lambda text: HEADER + numbered(text, "").partition("\n")[2],
    "R row names, spaced": lambda text: spaced(HEADER + numbered(text, "").partition("\n")[2]),
    "decimal commas": european,
    "thousands points": lambda text: european(text).replace("1500", "1.500").replace("1200", "1.200"),
    "thousands spaces": lambda text: european(text).replace("1500", "1\u00a0500"),
    "thousands commas": lambda text: text.replace("1500.75", '"1,500.75"').replace("1200", '"1,200"'),
    "currency": lambda text: text.replace("0.5,", "$0.50,").replace("-12.25", "($12.25)").replace(",40", ",¥40"),
    "typographic": lambda text: text.replace("-", "\u2212").replace("8.125", "８．１２５"),
    "missing spelled out": lambda text: text.replace(",\n", ",#N/A\n"),
}


@pytest.mark.parametrize("copies", [1, LARGE])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(form, copies, save, cells):
    table = open_table(save(FORMS[form](HEADER + BODY * copies)))
    assert table.names == tuple(WANTED)
    roles = dict.fromkeys(WANTED, "auto")
    wanted = {name: values * copies for name, values in WANTED.items()}
    assert cells(table.read(roles)) == wanted
    assert cells(*table.chunks(roles, 2_000_000)) == wanted
    assert len(table.notes) == len(set(table.notes))


def test_a_late_row_of_spaces_is_empty(read):
    assert len(read(HEADER + "1,a,2\n" * 60_000 + " , , \n1,a,2\n", {"site": "auto"})["site"]) == 60_001


def test_a_clean_file_has_no_notes(save):
    table = open_table(save(HEADER + BODY.replace("north", "北方")))
    table.frame()
    assert (table.notes, table.name, table.has_header) == ([], "data.csv", True)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("semicolons", "semicolon"),
        ("utf-16", "UTF-16"),
        ("title", "above line 3"),
        ("units", "line 2"),
        ("totals", "'Total'"),
        ("pandas index", "first column"),
        ("decimal commas", "decimal mark"),
        ("thousands commas", "thousands mark"),
    ],
)
@pytest.mark.parametrize("copies", [1, LARGE])
def test_guesses_are_noted(form, said, copies, save):
    table = open_table(save(FORMS[form](HEADER + BODY * copies)))
    table.read({"dose": "auto"})
    assert sum(said in note for note in table.notes) == 1


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("gbk", word) for word in ("北京", "王堃", "李玥", "朱镕基", "臺灣大學")]
    + [("cp1252", word) for word in ("Müller", "café €", "São Conceição", "Hämeenlinnassa pääsy")],
)
@pytest.mark.parametrize("above", [1, 60_000])
def test_legacy_encodings_even_if_they_show_late(encoding, word, above, save, cells):
    table = open_table(save(("x,site\n" + "1,abc\n" * above + f"2,{word}\n").encode(encoding)))
    assert cells(table.read({"site": "auto"}))["site"][-1] == word
    assert word in table.notes[0]


def test_the_encoding_can_be_named(read):
    assert read("x,site\n1,Москва\n".encode("cp1251"), encoding="cp1251")["site"] == ["Москва"]
    with pytest.raises(DataError, match=r"not valid utf-8 at line 2.*--encoding"):
        read("x,site\n1,北京\n".encode("gbk"), encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("1.5\t2\t0\n3\t4\t1\n", {"x1": [1.5, 3], "x2": [2, 4], "y": [0, 1]}),
        ("My data\n\n1.5  2\n 3\t4\n", {"x1": [1.5, 3], "y": [2, 4]}),
        ("Title\n12 2\n30 4\n", {"x1": [12, 30], "y": [2, 4]}),
        ('"x"\n"12" 2\n"3" 4\n', {"x": [2, 4]}),
        ("north,1\nsouth,2\n", {"x1": ["north", "south"], "y": [1, 2]}),
        ("a,u\nb,u\na,v\n", {"x1": ["a", "b", "a"], "y": ["u", "u", "v"]}),
        ("NA,NA\n1,2\n3,4\n", {"x1": [None, 1, 3], "y": [None, 2, 4]}),
        ("1,2\n", {"x1": [1], "y": [2]}),
        ("x,y\n1,2\n", {"x": [1], "y": [2]}),
        ("x,y\n", {"x": [], "y": []}),
        ("sex,ill\nf,no\nm,no\n", {"sex": ["f", "m"], "ill": ["no", "no"]}),
        ("x\n1\n\n3\n\n", {"x": [1, None, 3]}),
        ('x\n1\n""\n', {"x": [1, None]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("city\nNew York\nRome\nLos Angeles\n", {"city": ["New York", "Rome", "Los Angeles"]}),
        ("unit price   city\n1.5   New York\n2   Rome\n", {"unit price": [1.5, 2], "city": ["New York", "Rome"]}),
        ("x,x,x_2\n1,2,3\n", {"x": [1], "x_3": [2], "x_2": [3]}),
        ("x,,y\n1,2,3\n", {"x": [1], "column_2": [2], "y": [3]}),
        (",y\n0,1.5\n1,2.5\n", {"y": [1.5, 2.5]}),
        (",y\na,1\na,2\n", {"column_1": ["a", "a"], "y": [1, 2]}),
        ("site,2019,2020\na,1,2\nb,3,4\n", {"site": ["a", "b"], "2019": [1, 3], "2020": [2, 4]}),
        ("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n", {"0": [0.5, 3.5], "1": [1.5, 4.5], "2": [2.5, 5.5]}),
        ('"unit\nprice",size\n1,"a\nb"\n2,5" disk\n', {"unit price": [1, 2], "size": ["a\nb", '5" disk']}),
        ("kind,y\nTotal,1\nPart,2\nTotal,3\n", {"kind": ["Total", "Part", "Total"], "y": [1, 2, 3]}),
        ("x,y\n1,a;b\n2,c;d\n", {"x": [1, 2], "y": ["a;b", "c;d"]}),
    ],
)
def test_layouts(text, wanted, read):
    assert read(text) == wanted


def test_flags_overrule_guesses(read):
    assert read("1,2\n3,4\n", header=True) == {"1": [3], "2": [4]}
    assert read("a,b\nc,d\n", header=False) == {"x1": ["a", "c"], "y": ["b", "d"]}
    assert read("1,2\n3,4\n", separator="semicolon") == {"y": [1.2, 3.4]}
    assert read("7,8\nx,y\n3,4\n", skip=1) == {"x": [3], "y": [4]}


@pytest.mark.parametrize(
    ("text", "known", "wanted"),
    [
        ("north\n", ["site"], {"y": ["north"]}),
        ("north\nsouth\n", ["x1"], {"y": ["north", "south"]}),
        ("site\nnorth\n", ["site"], {"site": ["north"]}),
        ("home town\nNew York\n", ["home town"], {"home town": ["New York"]}),
        ("2019,5\n1,2\n", ["2019", "5"], {"2019": [1], "5": [2]}),
        ("x,z\nNA,NA\n", ["x", "z"], {"x": [None], "z": [None]}),
        ("1,,3\n", ["x1", "x2", "x3"], {"x1": [1], "x2": [None], "y": [3]}),
        ("1,,3,0\n", ["x1", "x2", "x3"], {"x1": [1], "x2": [None], "x3": [3], "y": [0]}),
    ],
)
def test_a_model_settles_tiny_files(text, known, wanted, read):
    assert read(text, known=known) == wanted


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"header": "yes"}, {"date_order": "ymd"}, {"dash": "0"}, {"encoding": "klingon"}, {"skip": -1}],
)
def test_bad_options(options):
    with pytest.raises(DataError, match=next(iter(options))):
        ReadOptions(**options)


PLAIN_ROWS = [f"{row % 7}.5,{row},w{'abc'[row % 3]},{row % 2}" for row in range(20_000)]


@pytest.mark.parametrize(
    "late",
    [
        "1.5,2,wa,1",
        "NaN,2,wa,1",
        ",,,1",
        "1.5,2,wa,",
        "1.5,2.5,wa,1",
        "1.5,2, wa ,1",
        "1.5,2,NA,1",
        "1.5,2,WA,1",
        '1.5,2,"wa",1',
        '1.5,2,"w\na",1',
        "1.5,2,收入,1",
        "1.5,2,wa",
        "1.5,2,wa,1,9",
        "1.5,2,wa,1,",
        '1.5,2,5" nail,1',
        '1.5,2,"w,a",1',
        "",
        "99.5,100,Total,7",
    ],
)
@pytest.mark.parametrize(
    ("columns", "place", "end"),
    [(None, 15_000, "\r\n"), (None, 20_000, "\n"), ("xngy", 15_000, "\n"), ("xg", 20_000, "\r\n")],
    ids=["frame", "frame at the end", "all", "some"],
)
def test_parsing_a_file_whole_changes_nothing(tmp_path, monkeypatch, cells, late, place, end, columns):
    path = tmp_path / "large.csv"
    path.write_bytes(end.join(["x,n,g,y", *PLAIN_ROWS[:place], late, *PLAIN_ROWS[place:], ""]).encode())

    def outcome():
        table = open_table(path)
        try:
            if columns:
                return cells(table.read(dict.fromkeys(columns, "auto"))), table.notes
            frame = table.frame()
        except DataError as error:
            return str(error)
        return frame.schema, frame.rows()[14_990:], table.notes

    with_shortcut = outcome()
    monkeypatch.setattr("galton.tables.text.large.parse_whole", lambda *_: None)
    assert with_shortcut == outcome()
