"""Types follow all the data, and nothing that only looks like a number is changed."""

import numpy as np
import pytest
from project import STANDARDIZE, read_column, series


def long(first, last, delimiter=";"):
    return f"n{delimiter}x\n" + "".join(f"7{delimiter}{cell}\n" for cell in [*[first] * 40, *last])


@pytest.mark.parametrize(
    ("first", "last", "values", "dtype"),
    [
        ("3", ["1.5"], [3, 1.5], "float64"),
        ("3", ["1,5"], [3, 1.5], "float64"),
        ("3", ["", "N/A"], [3, None], "int64"),
        ("", ["4"], [None, 4], "int64"),
        ("", ["word"], [None, "word"], "string"),
        ("NA", ["DE"], ["NA", "DE"], "string"),
        ("NA", ["1.5"], [None, 1.5], "float64"),
        ("3", ["007"], ["3", "007"], "string"),
        ("3", ["9223372036854775807"], [3, 2**63 - 1], "int64"),
        ("3", ["9223372036854775808"], ["3", str(2**63)], "string"),
        ("", ["9007199254740993"], [None, 9007199254740993], "int64"),
        ("1.234", ["1,5"], [1234, 1.5], "float64"),
        ("1.234", ["1.5"], [1.234, 1.5], "float64"),
        ("1.50", ["word"] * 41, ["1.50", "word"], "string"),
        ("3", ["0x10"] * 41, ["3", "0x10"], "string"),
    ],
)
def test_the_last_rows_decide_too(read, project, small_blocks, first, last, values, dtype):
    small_blocks(64)
    cells = read(long(first, last))["x"]
    assert [cells[0], cells[-1]] == values
    assert len(cells) == 40 + len(last)
    assert project.record("params")["loaded"]["x"].get("dtype", "float64") == dtype


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_one_file_has_one_decimal_mark(read, refusal, small_blocks, block):
    small_blocks(block)
    text = "x,y\n998,1\n" + "1.012,2\n" * 30 + '1.030,"0,5"\n'
    assert read(text)["x"] == [998, *[1012] * 30, 1030]
    assert read(text.replace("998", "9.5"))["x"] == [9.5, *[1.012] * 30, 1.03]
    assert "could have decimals or thousands" in refusal(text.replace('1.030,"0,5"', '"0,5",1'))


def test_apply_keeps_the_decimal_comma_of_a_file_with_commas(project):
    project.add("in.csv", 'x,y\n1.012,"0,5"\n998,"1,5"\n')
    project.build("in.csv", "fit-stats").run("apply", "out", project.add("new.csv", "x,y\n1.030,1\n"), "--out", "new")
    assert read_column(project.root / "new", "x").tolist() == [1030]


def test_codes_with_a_point_stay_text_and_padded_numbers_do_not(read):
    table = read("code,x\n038.9,038.9\n250.10,250.1\n250.1,008.4\n")
    assert table == {"code": ["038.9", "250.10", "250.1"], "x": [38.9, 250.1, 8.4]}


def test_a_given_type_takes_late_decimal_commas(read, small_blocks):
    small_blocks(4096)
    assert read(long("1000000" * 20, ["1,5"] * 2000), types={"x": "number"})["x"][-1] == 1.5


@pytest.mark.parametrize("marker", ["", "NA", "na", "n/a", "N/A", "NaN", "nAn", "NULL", "null", "?"])
def test_markers_are_missing_only_among_numbers(read, marker):
    table = read(f"whole,real,text,n\n1,1.5,DE,1\n{marker},{marker},{marker},1\n")
    assert table == {"whole": [1, None], "real": [1.5, None], "text": ["DE", marker or None], "n": [1, 1]}


def test_an_id_is_kept_as_typed(read):
    assert read("key,x\n1.10,1\n1.1,5\n", id="key")["key"] == ["1.10", "1.1"]


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (
            ["007", "12"],
            "'y' has codes such as 007, and is kept as text. To read it as numbers, set `types: {y: number}`",
        ),
        (["$5", "$1.50"], "'y' is kept as text: its numbers have a unit, as in '$5'"),
        (["1", "2", "3 kg"], "'y' is mostly numbers, and is kept as text."),
    ],
)
def test_numbers_kept_as_text_are_named(read, project, cells, note):
    assert read("x,y\n" + "".join(f"1,{cell}\n" for cell in cells), target="y")["y"] == cells
    assert note in project.summary


def test_a_stray_cell_does_not_turn_an_amount_into_classes(refusal):
    message = refusal("c,y\na,1.5\nb,2.5\na,3 kg\n", "encode", target="y")
    assert message.startswith("in.csv:4: column 'y' holds numbers, but this cell is '3 kg'.")


def test_json_numbers_in_quotes_are_named(read, project):
    assert read({"in.jsonl": '{"x": 1, "y": "1.5"}\n'})["y"] == ["1.5"]
    assert "'y' is stored as text, and is kept as text." in project.summary


def test_apply_matches_columns_by_name_and_keeps_the_saved_types(project):
    project.add("in.csv", "zip;x;y\n007;0,5;a\n010;2,5;b\n")
    project.build({"path": "in.csv", "target": "y"}, *STANDARDIZE)
    project.add("new.csv", "extra;X;ZIP\nq;1.000;12\n")
    project.run("apply", "out", "new.csv", "--out", "new")
    assert read_column(project.root / "new", "x").tolist() == [998.5]
    assert read_column(project.root / "new", "zip").tolist() == ["12"]
    project.add("new.csv", "zip,y\n1,a\n")
    assert project.error("apply", "out", "new.csv", "--out", "other").endswith("new.csv: has no column 'x'.\n  Add it.")


def test_any_name_goes_into_npz_without_pickle(project):
    project.add("in.csv", "file,allow_pickle,x\na,b,1\n,c,3\n")
    project.build("in.csv", *STANDARDIZE)
    assert [project.column(name).tolist() for name in ("file", "allow_pickle")] == [["a", ""], ["b", "c"]]


def test_a_wide_table(project):
    values = np.random.default_rng(0).normal(size=(6, 700)).round(4)
    rows = [[f"c{at}" for at in range(700)], *values.astype(str)]
    project.add("in.csv", "\n".join(map(",".join, rows)))
    project.build("in.csv", "stack", dtype="float64")
    assert (project.column("features") == values).all()


def test_a_single_column_has_no_gaps_for_blank_lines(read):
    assert read(series([1, "", "NA", 2])) == {"x": [1, None, 2]}


def test_held_out_cells_cannot_turn_trains_numbers_into_text(project):
    project.add("a.csv", "x,z\n1,0\n2,10\n")
    project.add("b.csv", "x,z\n1,low\n2,high\n3,mid\n")
    project.declare({"path": {"train": "a.csv", "test": "b.csv"}}, *STANDARDIZE)
    assert project.error().startswith("b.csv:2: column 'z' holds numbers, but this cell is 'low'.")


def test_markers_among_many_integers_are_missing_and_a_word_is_not(read):
    cells = ["7", "NA", "-3", "", "n/A"] * 1000
    assert read("k,x\n" + "".join(f"1,{cell}\n" for cell in cells))["x"] == [7, None, -3, None, None] * 1000
    unscaled = read("k,x\n" + "".join(f"1,{cell}\n" for cell in [*cells, "many"]), {"fit-stats": {"columns": "k"}})
    assert unscaled["x"] == [cell or None for cell in [*cells, "many"]]
