"""Summary rows are left out whatever their labels, place and file; data is not."""

import gzip
import io
import itertools

import numpy as np
import openpyxl
import pytest

import galton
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


@pytest.mark.parametrize("responses", [[91.7], [79.3], [91.7, 90.2, 78.9]])
def test_the_centre_points_of_a_design_are_data(responses, read):
    corners = itertools.product([150, 175], [30, 45], [5.5, 7.2])
    rows = [[*corner, y] for corner, y in zip(corners, [76.5, 78.1, 77, 79.5, 81.2, 74.3, 83, 80.4], strict=True)]
    rows += [[162.5, 37.5, 6.35, y] for y in responses]
    assert len(read(csv(rows, "a,b,c,y"))["y"]) == len(rows)


def test_a_record_filled_with_means_is_kept_or_asked_about(read):
    rows, data = report("mean")
    assert read(csv([*rows[:-1], ["west", *rows[-1][1:]]]))["x"] == [*data["x"], rows[-1][1]]
    with pytest.raises(DataError, match=r"Line 40 .*has the mean"):
        read(csv([row[1:] for row in rows], "x,y"))


def test_means_and_sds_of_groups_among_rows_that_each_have_a_name(read):
    rows, data = report("group means")
    names = map("".join, itertools.product("abcdefg", repeat=2))
    rows = [[label if " " in label else next(names), *values] for label, *values in rows]
    assert read(csv(rows))["x"] == data["x"]


def test_a_repeated_coincidence_counts_once(read):
    block = {"ldl": 0.002, "hdl": 0.001, "total protein": 1, "total fat": 1, "total sugar": 1, "total salt": 0.001}
    assert len(read(csv([f"s{site}", *pair] for site in range(6) for pair in block.items()))["y"]) == 36


def test_a_total_of_a_table_at_the_side_costs_no_row(read):
    rows, data = report("none")
    side = [["a", 101.5, 7.25], ["b", 330.1, 9.5], ["c", 250.7, 4.75], ["d", 88.8, 1.5], ["Total", 771.1, 23.0]]
    rows = [[*row, "", *(side[at] if at < 5 else [""] * 3)] for at, row in enumerate(rows)]
    assert read(csv(rows, "g,x,y,,,,"), {"x": "auto"}) == {"x": data["x"]}


def test_prose_below_the_table_gets_a_question(read):
    rows, data = report("none")
    text = csv([*rows, ["Some notes", "", ""], ["", "run on here", ""]])
    with pytest.raises(DataError, match=r"Line 40 .*--summary-rows drop"):
        read(text)
    assert read(text, summary_rows="drop") == data


@pytest.mark.parametrize("form", ["{:.1f}", '"${:,.1f}"'])
def test_a_lone_total_amid_a_large_file_shows_in_any_column_used(form, read, all_large):
    rng = np.random.default_rng(0)
    amounts = rng.uniform(10, 900, 3000).round(1)
    rows = [["a", *rng.uniform(size=5).round(4), form.format(amount)] for amount in amounts]
    rows.insert(1700, ["Итого", *[0.5] * 5, form.format(amounts.sum())])
    assert read(csv(rows, "g,a,b,c,d,e,y"))["y"] == amounts.tolist()


def test_tiny_numbers_do_not_all_match(save):
    rates = 10 ** np.random.default_rng(0).uniform(-16, -11, (200, 4))
    table = open_table(save("a,b,c,d\n" + "".join(",".join(f"{v:.2e}" for v in row) + "\n" for row in rates)))
    assert (table.read({"a": "auto"}).n_rows, table.notes) == (200, [])


def priced(tmp_path, n_rows, total_at, summed):
    """Sorted by price, with a rare colour, which the total has too."""
    random = np.random.default_rng(0)
    carats, prices = np.round(random.gamma(3, 0.3, n_rows), 2), np.sort(random.integers(300, 19_000, n_rows))
    colours = random.choice(list("DEFGHI"), n_rows, p=[0.4, 0.01, 0.3, 0.1, 0.1, 0.09])
    lines = [
        ",".join(map(str, row))
        for row in zip(random.choice(["Good", "Ideal"], n_rows), colours, carats, prices, strict=True)
    ]
    lines.insert(total_at, f"Total,E,{carats[summed].sum():.2f},{prices[summed].sum()}")
    (path := tmp_path / "priced.csv").write_text("\n".join(["cut,colour,carat,price", *lines, ""]))
    return path


@pytest.mark.parametrize("n_rows", [900, 90_000])
def test_a_named_total_of_any_run_of_rows_is_not_taken_for_data(tmp_path, n_rows):
    path = priced(tmp_path, n_rows, 500, slice(37, 500))
    with pytest.raises(galton.DataError, match=r"Line 502 .* is labelled as a total, and dwarfs the other rows"):
        galton.fit("price ~ carat", path)
    assert galton.fit("price ~ carat", path, summary_rows="drop").n_obs == n_rows


@pytest.mark.parametrize("choice", [None, "drop"])
def test_a_level_that_the_total_shares_marks_no_other_row(tmp_path, choice):
    assert galton.fit("price ~ carat", priced(tmp_path, 3000, 3000, slice(None)), summary_rows=choice).n_obs == 3000
