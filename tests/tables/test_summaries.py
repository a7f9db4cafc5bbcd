"""Summary rows are left out whatever their labels, place and file; data is not."""

import gzip
import io

import numpy as np
import openpyxl
import pytest

from galton.errors import DataError
from galton.tables import ReadOptions, open_table
from galton.tables.text import delimited, omitting

LAYOUTS = ["foot", "top", "middle", "below", "above", "nested", "pivot", "mean", "statistics", "group means"]


def report(layout, size=8, label="{group} {word}"):
    """The rows of a report of four groups, and those of its data alone."""
    rng = np.random.default_rng(size)
    groups = [rng.normal([40, 900], [9, 200], (size + at, 2)).round(1) for at in range(4)]
    everything, rows, data = np.vstack(groups), [], []

    def add(layouts, word, values, group=""):
        if layout in layouts:
            rows.append([label.format(group=group, word=word).strip(), *np.round(values, 2).tolist()])

    add(["top"], "Итого", everything.sum(0))
    for at, (name, group) in enumerate(zip(["north", "south", "east", "west"], groups, strict=True)):
        add(["above", "pivot"], "Итого", group.sum(0), name)
        data += (part := [[name, *row] for row in group.tolist()])
        rows += part
        add(["below", "nested"], "Итого", group.sum(0), name)
        add(["nested"] * (at % 2), "Всего", np.vstack(groups[max(at - 1, 0) : at + 1]).sum(0), name)
        add(["middle"] * (at == 1), "Всего", everything.sum(0))
        add(["group means"], "Moyenne", group.mean(0), name)
        add(["group means"], "Écart-type", group.std(0, ddof=1), name)
    add(["foot", "nested", "pivot"], "Всего", everything.sum(0))
    add(["statistics"], "Effectif", [len(everything)] * 2)
    add(["statistics"], "Minimum", everything.min(0))
    add(["statistics"], "Médiane", np.median(everything, 0))
    add(["mean", "statistics"], "Moyenne", everything.mean(0))
    add(["statistics"], "Écart-type", everything.std(0, ddof=1))
    add(["statistics"], "Maximum", everything.max(0))
    return rows, {name: list(column) for name, column in zip("gxy", zip(*data, strict=True), strict=True)}


def csv(rows, header="g,x,y"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1 << 13)


@pytest.mark.parametrize("label", ["{group} {word}", "{word}", ""])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_small_files(layout, label, read):
    rows, data = report(layout, label=label)
    assert read(csv(rows)) == data
    assert read(csv(rows).replace(",", ";").replace(".", ","), {"g": "auto"}) == {"g": data["g"]}
    assert len(read(csv(rows), summary_rows="keep")["x"]) == len(rows)


@pytest.mark.parametrize(("layout", "size"), [*((layout, 1100) for layout in LAYOUTS), ("above", 30), ("below", 30)])
def test_large_files_whole_streamed_and_as_frames(layout, size, save, cells, monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1 << (8 if size < 100 else 13))
    rows, data = report(layout, size)
    path = save(csv(rows))
    assert cells(open_table(path).read({"y": "auto"})) == {"y": data["y"]}
    assert cells(*open_table(path).chunks({"g": "auto", "x": "auto"}, 100_000)) == {"g": data["g"], "x": data["x"]}
    table = open_table(path)
    assert table.frame().to_dict(as_series=False) == data
    assert sum("summary row" in note for note in table.notes) == 1


@pytest.mark.parametrize("layout", ["below", "middle", "statistics"])
def test_compressed_files(layout, save, cells, all_large):
    rows, data = report(layout, 1500)
    path = save(gzip.compress(csv(rows).encode(), 1))
    assert cells(*open_table(path).chunks({"x": "auto"}, 100_000)) == {"x": data["x"]}


def test_summaries_that_show_too_late_for_a_stream_get_a_question(save, cells, all_large):
    rows, data = report("group means", 1500)
    path = save(gzip.compress(csv(rows).encode(), 1))
    assert cells(open_table(path).read({"x": "auto"})) == {"x": data["x"]}
    with pytest.raises(DataError, match=r"Line 1502 .*--summary-rows drop"):
        list(open_table(path).chunks({"x": "auto"}, 100_000))
    table = open_table(path, ReadOptions(summary_rows="drop"))
    assert cells(*table.chunks({"x": "auto"}, 100_000)) == {"x": data["x"]}


def test_a_clean_large_file_is_not_searched(read, all_large, monkeypatch):
    monkeypatch.delattr(omitting.Omissions, "search")
    rng = np.random.default_rng(0)
    for _ in range(10):
        columns = [rng.choice(["poor", "average", ""], 3000), rng.lognormal(0, 2, 3000).round(2), rng.poisson(1, 3000)]
        assert len(read(csv(zip(*columns, strict=True)))["x"]) == 3000


@pytest.mark.parametrize("layout", ["nested", "statistics"])
def test_workbooks(layout, read):
    rows, data = report(layout)
    book = openpyxl.Workbook()
    for row in [list("gxy"), *rows]:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue()) == data


def test_a_total_of_rounded_parts_with_a_rate_beside_it(read):
    cases, people = np.random.default_rng(1).uniform([[10], [500]], [[90], [900]], (2, 20))
    rows = [
        [f"{a:.1f}", f'"{b:,.0f}"', f"{a / b:.1%}"]
        for a, b in zip([*cases, cases.sum()], [*people, people.sum()], strict=True)
    ]
    assert len(read(csv(rows))["g"]) == 20


def test_the_note_names_lines_and_labels_and_later_rows_keep_their_lines(save):
    table = open_table(save(csv(report("below")[0])))
    chunk = table.read({"x": "auto"})
    assert table.notes[0].startswith("Left out 4 summary rows, at lines 10, 20, 31, 43 of data.csv: 'north Итого'")
    assert chunk.locate(8) == "line 11 of data.csv"


def test_notes_and_other_statistics_below_the_means_go_too(read):
    rows, data = report("mean")
    assert read(csv([*rows, ["Asymétrie", 0.123, -0.456], [], ["Source: our lab"]])) == data


def test_a_subtotal_that_no_longer_adds_up_gets_a_question(read):
    rows, data = report("below")
    rows[-1][1:] = 1, 2
    with pytest.raises(DataError, match=r"Line 43 .*'west Итого'.*doesn't add up.*--summary-rows drop"):
        read(csv(rows))
    assert read(csv(rows), summary_rows="drop") == data


def test_a_group_of_one_row(read):
    rows, data = report("below")
    assert read(csv([["solo", 41.5, 880.5], ["solo Итого", 41.5, 880.5], *rows]))["x"] == [41.5, *data["x"]]


def test_a_subtotal_of_the_last_group_alone(read):
    rows, data = report("below")
    assert read(csv([*zip(*data.values(), strict=True), rows[-1]])) == data


def test_a_firm_called_total_gets_a_question(read):
    text = csv([["Shell", 30, 7], ["Eni", 12, 3], ["BP", 25, 9], ["Total", 22, 5]])
    with pytest.raises(DataError, match=r"'Total'.*--summary-rows keep"):
        read(text)
    assert read(text, summary_rows="keep")["g"][-1] == "Total"


@pytest.mark.parametrize(
    "rows",
    [
        [["a", 1, 2], ["b", 2, 1], ["c", 3, 3]],
        [["a", 2, 1], ["b", 0, 3], ["c", 1, 1], ["d", 4, 0], ["e", 7, 5]],
        [[name, 2**at // 2 or 1, 3 * at] for at, name in enumerate("abcdefgh")],
        [[f"s{at // 2}", at // 2 * 7.31, at // 2 * 11.7] for at in range(40)],
        [["a", -1, 10], ["b", 1, 30], ["c", -1, 30], ["d", 1, 10], ["e", 0, 20]],
    ],
    ids=["sum", "longer sum", "doubling", "duplicates", "centre point"],
)
def test_a_coincidence_is_data(rows, read):
    assert len(read(csv(rows))["x"]) == len(rows)


def test_small_files_of_counts_lose_nothing(read):
    rng = np.random.default_rng(0)
    for _ in range(200):
        n = rng.integers(3, 15)
        labels = [range(1, n + 1), np.sort(rng.choice(list("abcd"), n)), [f"s{at}" for at in range(n)]][rng.integers(3)]
        counts = rng.poisson(rng.choice([0.5, 2, 10], 2), (n, 2)).T
        assert len(read(csv(zip(labels, *counts, strict=True)))["x"]) == n


def test_tiny_numbers_do_not_all_match(save):
    rates = 10 ** np.random.default_rng(0).uniform(-16, -11, (200, 4))
    table = open_table(save("a,b,c,d\n" + "".join(",".join(f"{v:.2e}" for v in row) + "\n" for row in rates)))
    assert (table.read({"a": "auto"}).n_rows, table.notes) == (200, [])
