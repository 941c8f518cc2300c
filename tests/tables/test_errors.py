"""Whole messages: the place, the fact and the remedy."""

import re

import pytest
from project import STANDARDIZE

SKIP = "\nTo leave bad input out, set `on-error: skip` in load."
CELL = "\n  Add it to `missing`, or set `types: {x: text}`."
STRIP = "\n  If these leave a number's value as it is, give load `strip: [kg]`."
GAPS = "\n  If these mark gaps, give load `missing: [-inf]`."
AS_TEXT = "\n  Otherwise set `types: {x: text}`."
MEND = "\n  Mend the row, or set `on-error: skip`. For notes at the end of the file, set `skip-last`."
APART = (
    "\n  The files may be different tables."
    "\n  For 'a.csv' alone, give `load`:\n    path: in/a.csv"
    "\n  For 'b.csv' alone, give `load`:\n    path: in/b.csv"
    "\n  Or they are parts of one. "
)
QUOTE = 'a quote opens here and never closes.\n  Close it. Inside a quoted cell, a quote is written twice: "".'
ENCODING = "\n  Set `encoding` in load to the file's own, such as cp1252, gbk or utf-16."
GARBLED = "\n  If that is garbled, set the file's own encoding, such as gbk or cp1251."
NAMES = "\n  To name the columns yourself, list their `names`."
NO_HEADER = "\n  With `header: false` in load, line 1 is the first row, and the columns are 'c1', 'c2', 'c3'."
PLAIN_TOTALS = "is a row of totals.\n  Set `skip-last: {}` in load." + SKIP
SUMS = (
    "holds the sums of other rows.\n  With `{}` in load, it is left out, as a total.\n"
    "  With `skip-last: 0` in load, it is a row." + SKIP
)

#: Rows that are bad wherever they stand.
ROWS = {
    "unit": (b"r,12 kg", "column 'x' holds numbers, but this cell is '12 kg'." + STRIP + AS_TEXT + SKIP),
    "infinity": (b"r,-inf", "column 'x' holds numbers, but this cell is '-inf'." + GAPS + AS_TEXT + SKIP),
    "other-mark": (
        b'r,"1,5"',
        "column 'x' holds numbers, but this cell is '1,5'."
        + CELL.replace("Add", "Check `decimal` and `thousands`. Add")
        + SKIP,
    ),
    "short": (b"r", "has 1 cell, but there are 2 columns." + MEND + SKIP),
    "long": (b"r,1,2", "has 3 cells, but there are 2 columns." + MEND + SKIP),
    "lone-return": (b"r\rr,1", "has 1 cell, but there are 2 columns." + MEND + SKIP),
    "quote": (b'"r,1', QUOTE),
    "latin-1": (b"\xe4,1", "is not UTF-8.\n  With `encoding: cp1252` in load, it has 'ä'." + GARBLED),
}


def without_limit(message):
    """In a short file, one bad row is more than `max-skipped` allows."""
    return re.sub(r" and `max-skipped: [\d.]+`", "", message)


def test_the_options_that_skip_can_be_pasted(read, refusal):
    text = "name,x\n" + "a,1.5\n" * 71 + "b,1,2\n" * 29
    assert refusal(text).endswith("set `on-error: skip` and `max-skipped: 0.29` in load.")
    assert read(text, on_error="skip", max_skipped=0.29)["x"] == [1.5] * 71


def test_a_long_list_shows_each_kind_of_fault(refusal):
    message = refusal("name,x\n" + "a,1.5\n" * 300 + "b,1,2\n" * 60 + "c,inf\n")
    assert "in.csv:302: has 3 cells" in message and "in.csv:362: column 'x'" in message


@pytest.mark.parametrize(("before", "after"), [(2, 0), (2, 30), (30, 0), (30, 30)])
@pytest.mark.parametrize("kind", ROWS)
def test_a_bad_row_anywhere(refusal, small_blocks, kind, before, after):
    small_blocks(100)
    row, message = ROWS[kind]
    text = b"name,x\n" + b'"a\nb",1.5\n' * before + row + b"\n" + b'"c",2.5\n' * after
    assert without_limit(refusal(text)) == f"in.csv:{2 + 2 * before}: {message}"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "in.csv: is empty.\n  Remove it, or name a file with rows."),
        ("x\n1\n", {"skip_rows": 5}, "in.csv: has no header and no rows.\n  Lower `skip-rows`."),
        ('n,"x\na,1\n', {}, f"in.csv:1: {QUOTE}"),
        (
            "x,y,x\n1,2,3\n",
            {},
            "in.csv:1: the header has 'x' twice.\n"
            "  For a column of each, give `load`:\n    header: true\n    names: [x, y, x_2]",
        ),
        (
            "39,a,7\n50,b,8\n",
            {},
            "in.csv:1: can be read in more than one way: '39', 'a', '7'."
            + NO_HEADER
            + "\n  With `header: true` in load, line 1 is the header, and the columns are '39', 'a', '7'."
            + NAMES,
        ),
        (
            "1,2,a\n5,3,b\n4,4,a\n",
            {},
            "in.csv:1: is a row, so the file has no header: '1', '2', 'a'." + NO_HEADER + NAMES,
        ),
        ("1,5,3\n", {"names": ["x", "y"]}, "in.csv:1: has 3 cells, but `names` has 2.\n  Name every column."),
        (
            "1,5\n",
            {"names": ["x", "x"]},
            "in.csv:1: `names` has 'x' twice.\n  Rename one.",
        ),
        (
            "x;n\n1.234;a\n",
            {},
            "in.csv: in column 'x', '1.234' could have decimals or thousands.\n"
            "  With `decimal: '.'` in load, it is 1.234.\n  With `decimal: ','` in load, it is 1234.",
        ),
        (
            "x\n1\n".encode("utf-16-le"),
            {},
            "in.csv: is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do." + ENCODING,
        ),
        (
            "x\n1\n2\n3\n",
            {"skip_rows": [3]},
            "in.csv:3: lies among the data.\n  `skip-rows` takes lines above it; use `on-error: skip`.",
        ),
        (
            "x\n1\n1.5\n",
            {"types": {"x": "integer"}},
            "in.csv:3: column 'x' holds integers, but this cell is '1.5'.\n"
            "  Add it to `missing`, or set `types: {x: number}`." + SKIP,
        ),
        (
            {"in/a.csv": "x,y\n1,2\n", "in/b.csv": "x,z\n1,2\n"},
            {},
            f"in/b.csv: has no column 'y'.{APART}It has 'z': rename, or add what is missing.",
        ),
        (
            {"in/a.csv": "x\n1\n", "in/b.csv": "x,z\n1,2\n"},
            {},
            f"in/b.csv: has 'z', unlike in/a.csv.{APART}Leave that out with `drop` in load.",
        ),
        (
            {"in.json": '[{"x": 1}]'},
            {},
            "in.json:1: is not a JSON object (it is another kind of value).\n"
            "  Write an array of objects as JSON Lines, one object a line: `jq -c '.[]'` does.",
        ),
    ],
)
def test_a_bad_file(refusal, content, options, message):
    assert without_limit(refusal(content, **options)) == message


def test_every_wrong_name_in_one_run(refusal):
    message = refusal("key,price\n1,2\n", id="Key", types={"prize": "text"})
    assert "load: `id` names 'Key', which is not a column.\n  Did you mean 'key'?" in message
    assert "load: `types` names 'prize', which is not a column.\n  Did you mean 'price'?" in message


@pytest.mark.parametrize(
    ("rows", "options", "line", "message"),
    [
        ("a,10\nb,20\nc,15\nTotal,45", {}, 5, PLAIN_TOTALS.format(1)),
        ("a,10\nb,20\nc,15\nSumme:,44", {}, 5, SUMS.format("skip-last: 1")),
        ("a,10\nb,20\nc,15\n,45", {}, 5, SUMS.format("skip-last: 1")),
        ("a,10\nb,20\nc,15\nTotal 2024,45\n\nSource: us,", {}, 5, PLAIN_TOTALS.format(2)),
        ("a,10\nb,20\nc,15\nTotal,45\nSource: us", {"skip_last": 1}, 5, PLAIN_TOTALS.format(2)),
        ("Total,45\na,10\nb,20\nc,15", {}, 2, SUMS.format("on-error: skip")),
        ("a,10\nb,20\nSubtotal,30" + "\nc,15" * 6, {}, 4, SUMS.format("on-error: skip")),
    ],
)
def test_totals(refusal, rows, options, line, message):
    assert without_limit(refusal(f"name,x\n{rows}\n", **options)) == f"in.csv:{line}: {message}"


def test_totals_under_a_large_file(refusal, small_blocks):
    small_blocks(1000)
    assert refusal("name,x\n" + "a,10\n" * 500 + ",5000\n") == "in.csv:502: " + SUMS.format("skip-last: 1")


@pytest.mark.parametrize(
    "rows",
    [
        "a,1\nb,2\n,3",
        "a,0\nb,1\nc,2\n,3",
        "Total,7\nShell,3\nBP,9\nTotal,5",
        "a,4\nTotal Recall,3\nb,9",
        "BP,5.1\nEni,14.2\nShell,28.5\nTotal,55.0",
    ],
)
def test_rows_that_only_resemble_totals(read, rows):
    assert len(read(f"name,x\n{rows}\n")["x"]) == rows.count("\n") + 1


def test_a_census_file_builds_by_its_messages(declare, project):
    files = {
        "census.data": "39, clerk, 77516, <=50K\n50, ?, 83311, >50K\n\n",
        "census.test": "|a note\n25, cook, 2268, >50K.\n",
    }
    load = {"path": {"train": "census.data", "test": "census.test"}}
    assert "list their `names`" in declare(files, "encode", "fit-stats", **load).error()
    load |= {"names": ["c1", "c2", "c3", "c4"], "target": "c4"}
    assert declare(files, "encode", "fit-stats", **load).error().endswith('add `same-as: {">50K.": ">50K"}`.')
    declare(files, {"encode": {"same-as": {">50K.": ">50K"}}}, "fit-stats", **load).run()
    assert project.table("test") == {"c1": [25], "c2=?": [0], "c2=clerk": [0], "c3": [2268], "c4": [1]}


@pytest.mark.parametrize(
    ("load", "stages", "words"),
    [
        ({}, [*STANDARDIZE, {"encode": {"columns": "x"}}], "'x', which has been scaled. Put this stage before"),
        ({}, [{"impute": {"columns": "city"}}], "`with: most-frequent`"),
        ({"decimal": "."}, STANDARDIZE, "Check `decimal` and `thousands`."),
    ],
)
def test_a_slip_with_a_table_gets_its_own_remedy(project, load, stages, words):
    project.add("in.csv", "city;x\nOslo;1,5\nRome;2,5\n")
    assert words in project.declare({"path": "in.csv", **load}, *stages).error()
