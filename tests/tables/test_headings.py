import pytest

from galton.errors import DataError

BODY = "".join(f"s{row},{row + 20},{row * row % 7}.5\n" for row in range(6))


@pytest.mark.parametrize("copies", [1, 6000])
@pytest.mark.parametrize(
    "extra",
    [
        ",Jahre,Punkte\n",
        ",岁,\n",
        "Einheit,a,kPa\n",
        'Response ID,"How old\nare you?",Why?\n'
        '"{""ImportId"":""_id""}","{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"\n',
    ],
)
def test_rows_that_describe_the_columns_are_left_out(extra, copies, read):
    assert read("id,a,b\n" + extra + BODY * copies) == read("id,a,b\n" + BODY * copies)


@pytest.mark.parametrize(
    "first", ["s9,oops,1\n", "s9,lost,gone\n", "Ann,<5,<1\n", "Ann,absent,absent\n", "Ann,lost,\n"]
)
def test_a_first_row_of_data_with_strays_is_not(first, read):
    with pytest.raises(DataError, match="line 2"):
        read("id,a,b\n" + first + BODY)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,pre,,post,\n,mass,time,mass,time\n", "id pre_mass pre_time post_mass post_time"),
        (",pre,,post,\nid,mass,time,mass,time\n", "id pre_mass pre_time post_mass post_time"),
        ("id,pre,pre,post,post\nid,mass,time,mass,time\n", "id pre_mass pre_time post_mass post_time"),
        ("id,pressure,,age,mass\n,high,low,,kg\n", "id high low age mass"),
        (",input,,output,\nid,a,b,c,d\n", "id a b c d"),
        ("Trial,,,,\nid,a,b,a,d\n", "id a b a_2 d"),
    ],
)
def test_names_in_two_levels(header, names, read):
    table = read(header + "".join(f"s{row},{row},2.5,{row * row},7\n" for row in range(5)))
    assert list(table) == names.split()
    assert table["id"] == ["s0", "s1", "s2", "s3", "s4"]


def test_a_tab_among_spaces(read):
    assert read('18.0   8   307.  \t"a b"\n9.5    4   97.5\t"c"\n') == {
        "x1": [18, 9.5],
        "x2": [8, 4],
        "x3": [307, 97.5],
        "y": ["a b", "c"],
    }
    assert read("phone\tn\n555 12 34\t1\n555 56 78\t2\n")["phone"] == ["555 12 34", "555 56 78"]


def test_names_above_a_sparse_row_of_units_are_not_a_title(read):
    text = "name,a,b,c,d\nUnits,,V,,\n[0],v_a,v_b,v_c,v_d\n" + "".join(f"m{n},{n},2,3,4\n" for n in range(9))
    assert read(text)["a"] == list(range(9))
