"""However a table was saved, it reads as the clean file."""

import gzip
import io
import json
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CLEAN = {"name": ["a", "b", "c"], "x": [1234.5, -2.25, 7]}
FORMS = {
    "clean": "name,x\na,1234.5\nb,-2.25\nc,7\n",
    "no-last-newline": "name,x\na,1234.5\nb,-2.25\nc,7",
    "semicolons": "name;x\na;1234.5\nb;-2.25\nc;7\n",
    "tabs": "name\tx\na\t1234.5\nb\t-2.25\nc\t7\n",
    "bars": "name|x\na|1234.5\nb|-2.25\nc|7\n",
    "bom-crlf": '\ufeff"name",x\r\na,1234.5\r\nb,-2.25\r\nc,7\r\n',
    "old-mac": "name,x\ra,1234.5\rb,-2.25\rc,7\r",
    "two-returns": "name,x\r\r\na,1234.5\r\r\nb,-2.25\r\r\nc,7\r\r\n",
    "padding": ' name , x\n a ,\t1234.5 \n "b", -2.25\nc , +7\n',
    "padding-in-quotes": 'name,x\na," 1234.5"\nb,"-2.25 "\nc,7\u00a0\n',
    "all-quoted": '"name","x"\n"a","1234.5"\n"b","-2.25"\n"c","7"\n',
    "empty-rows": "\nname,x\n\na,1234.5\n,\nb,-2.25\n  \nc,7\n,\n,\n",
    "trailing-separator": "name;x;\na;1234.5;\nb;-2.25;\nc;7;\n",
    "trailing-separator-in-rows": "name,x\na,1234.5,\nb,-2.25,,\nc,7\n",
    "doubled-tab": "name\tx\na\t\t1234.5\nb\t-2.25\nc\t7\n",
    "blank-first-column": ",name,x\n,a,1234.5\n,b,-2.25\n,c,7\n",
    "title": "Weights, May\n\nname,x\na,1234.5\nb,-2.25\nc,7\n",
    "padded-titles": "Weights;\nin kg;\n;\nname;x\na;1234.5\nb;-2.25\nc;7\n",
    "excel-hint": "sep=;\nname;x\na;1234.5\nb;-2.25\nc;7\n",
    "decimal-commas": "name;x\na;1234,5\nb;-2,25\nc;7\n",
    "quoted-decimal-commas": 'name,x\na,"1234,5"\nb,"-2,25"\nc,7\n',
    "thousands-commas": 'name,x\na,"1,234.5"\nb,-2.25\nc,7\n',
    "thousands-points": "name;x\na;1.234,5\nb;-2,25\nc;7\n",
    "thousands-spaces": "name;x\na;1\u202f234,5\nb;\u22122,25\nc;7\n",
    "thousands-apostrophes": "name;x\na;1'234.5\nb;-2.25\nc;7\n",
    "exponents": "name,x\na,1.2345E+3\nb,-225e-2\nc,7.\n",
}


def sheets(**by_name):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in by_name.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("block", [None, 12])
@pytest.mark.parametrize("form", FORMS)
def test_csv(read, small_blocks, form, block):
    if block:
        small_blocks(block)
    assert read(FORMS[form]) == CLEAN


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv.gz", gzip.compress(FORMS["thousands-points"].encode(), mtime=0)),
        ("in.tsv.zst", pa.compress(FORMS["tabs"].encode(), "zstd", asbytes=True)),
        ("in.data", FORMS["title"]),
        ("in.jsonl", '\ufeff{"name":"a","x":1234.5}\r\n\r\n{"x":-2.25,"name":"b"}\n{"name":"c","x":7}'),
        ("in.jsonl", '{"name":"a","x":"1234.5"}\n{"name":"b","x":-2.25}\n{"name":"c","x":7}\n'),
        ("in.parquet", parquet(name=pa.array(CLEAN["name"]).dictionary_encode(), x=CLEAN["x"])),
        ("in.xlsx", sheets(data=[["Weights"], [], ["name", "x"], ["a", 1234.5], ["b", -2.25], ["c", 7]], blank=[])),
        ("in.xlsx", sheets(data=[["name", "x"], ["a", "1.234,5"], ["b", -2.25], ["c", "7"]])),
    ],
    ids=["gzip", "zstd", "other-suffix", "json", "json-mixed", "parquet", "xlsx", "xlsx-typed-as-text"],
)
def test_other_formats(read, name, content):
    assert read({name: content}) == CLEAN


def test_each_file_of_a_folder_has_its_own_form(read):
    files = {
        "in/1.csv": "name,x\n",
        "in/2.csv": "X;Name\n1.234,5;a\n",
        "in/3.jsonl": json_lines({"NAME": "b", "x": -2.25}),
        "in/4.parquet": parquet(x=[7], name=["c"]),
    }
    assert read(files) == CLEAN


def test_many_small_files_keep_their_order_and_their_line_numbers(read, refusal):
    files = {f"in/{at:03}.csv": f'note,x\n"a\nb",{at}\nc,{at}' for at in range(150)}
    assert read(files)["x"] == [at for at in range(150) for _ in "ab"]
    assert refusal(files | {"in/077.csv": "note,x\na,1\n\nb,2 kg\n"}).startswith("in/077.csv:4: column 'x' holds")
    assert refusal(files | {"in/077.csv": 'note,x\n"a,1\n'}).startswith("in/077.csv:2: a quote opens here")


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("x\n1,5\n2,5\n7\n3,5\n", {"x": [1.5, 2.5, 7, 3.5]}),
        ("a  b\n 1  2.5\n10 25\n", {"a": [1, 10], "b": [2.5, 25]}),
        ("net sales\n1 234\n2 500\n", {"net sales": [1234, 2500]}),
        ("size, cm;weight, kg\n1,5;2,5\n3,5;4,5\n", {"size, cm": [1.5, 3.5], "weight, kg": [2.5, 4.5]}),
        ("a;b\n1.234;1,5\n12;2\n", {"a": [1234, 12], "b": [1.5, 2]}),
        ('a,b\n1.234,"1,234"\n', {"a": [1.234], "b": [1234]}),
        ("land,2019,2020\na,1,2\nb,5,3\n", {"land": ["a", "b"], "2019": [1, 5], "2020": [2, 3]}),
        (",0,1\n0,1.5,2\n1,5,3\n", {"unnamed-1": [0, 1], "0": [1.5, 5], "1": [2, 3]}),
        ("a,A\n1,2\n", {"a": [1], "A": [2]}),
        ('x,size\n1,5" nail\n2,a\0\n', {"x": [1, 2], "size": ['5" nail', "a\0"]}),
    ],
)
def test_what_the_other_cells_decide(read, text, table):
    assert read(text) == table


def test_the_dialect_and_the_title_are_recorded(read, project):
    read("Weights\n" + FORMS["decimal-commas"])
    assert project.record("params")["stages"][0]["found"] == {"delimiter": ";", "decimal": ",", "header-lines": 2}
    assert "in.csv: left out above the rows: 'Weights'" in project.summary


def test_the_decimal_option_leaves_true_numbers_alone(read):
    assert read({"in.xlsx": sheets(data=[["x"], [1.234], ["2,5"]])}, decimal=",") == {"x": [1.234, 2.5]}
    assert read({"in.jsonl": json_lines({"x": 1.234}, {"x": "n/a"})}, decimal=",") == {"x": [1.234, None]}


def test_an_error_in_a_sheet_is_no_gap(refusal, read):
    book = {"in.xlsx": sheets(data=[["x"], [1], ["#DIV/0!"], [4], ["#N/A"]])}
    assert refusal(book).startswith("in.xlsx:3: column 'x' holds numbers, but this cell is '#DIV/0!'.")
    assert read(book, missing="#DIV/0!") == {"x": [1, None, 4, None]}


def test_sheet(refusal, read):
    book = {"in.xlsx": sheets(notes=[["Read me"]], data=[["x"], [1]])}
    assert refusal(book).startswith(
        "in.xlsx: has the sheets 'notes', 'data'.\n  With `sheet: data` in load, there are 2 lines."
    )
    assert refusal(book, sheet="dta") == "in.xlsx: has no sheet 'dta'.\n  Did you mean 'data'?"
    assert read(book, sheet="data") == read(book, sheet=1) == {"x": [1]}


@pytest.mark.parametrize("test_sheets", [{"Sheet1": [["x"], [3]]}, {"notes": [["Read me"]], "data": [["x"], [3]]}])
def test_the_sheet_that_is_offered_for_train_serves_any_test_workbook(project, refusal, read, test_sheets):
    books = {"in/train.xlsx": sheets(notes=[["Read me"]], data=[["x"], [1]]), "in/test.xlsx": sheets(**test_sheets)}
    assert "With `sheet: {train: data}` in load" in refusal(books)
    assert read(books, sheet={"train": "data"}) == {"x": [1]}
    assert project.table("test") == {"x": [3]}
    assert "`sheet` names 'tset', but the table's splits are 'train', 'test'." in refusal(books, sheet={"tset": 0})


def test_one_workbook_may_hold_a_sheet_for_each_split(project):
    project.add("in.xlsx", sheets(a=[["x"], [1], [2]], b=[["x"], [3]]))
    load = {"path": {"train": "in.xlsx", "test": "in.xlsx"}, "sheet": {"train": "a", "test": "b"}}
    project.build(load, "fit-stats", format="parquet")
    assert (project.table(), project.table("test")) == ({"x": [1, 2]}, {"x": [3]})
    assert "Give `sheet` one for test too." in project.declare(load | {"sheet": {"train": "a"}}).error()


@pytest.mark.parametrize("name", ["row", "weight [kg]"])
def test_drop_may_name_a_column_that_only_a_later_file_has(project, refusal, read, name):
    files = {"in/train.csv": "x\n1\n", "in/test.csv": f"{name},x\n7,2\n"}
    assert f"has {name!r}, unlike" in refusal(files)
    assert (read(files, drop=name), project.table("test")) == ({"x": [1]}, {"x": [2]})
    assert "`drop` names 'rwo', which is not a column." in refusal(files, drop=[name, "rwo"])


def test_text_files_named_like_splits_are_offered_together(refusal):
    message = refusal({"in/test_1.txt": "1 2\n", "in/train_1.txt": "3 4\n", "in/answers.txt": "5\n"})
    assert "without 'answers.txt', give `load`:\n    path: {train: in/train_1.txt, test: in/test_1.txt}" in message


def test_parquet_columns_pass_through(read):
    columns = {
        "x": [1.0, 2.0],
        "day": [date(2024, 2, 29), None],
        "ok": [True, None],
        "tags": [[1], []],
        "zip": ["1", "2"],
    }
    assert read({"in.parquet": parquet(**columns)}) == columns


def test_integers_that_no_type_holds_together_become_text(read):
    files = {
        "in/a.parquet": parquet(x=[1], n=pa.array([2**64 - 1], pa.uint64())),
        "in/b.parquet": parquet(x=[1], n=[-1]),
    }
    assert read(files)["n"] == [str(2**64 - 1), "-1"]


def test_json_values_pass_through(read):
    row = {"x": 1, "day": "2024-02-29", "inner": {"days": ["2024-02-29"]}}
    assert read({"in.jsonl": json_lines(row)}) == {key: [value] for key, value in row.items()}
    assert read({"in.jsonl": json_lines({"x": 1, "id": 2**70, "none": {}})}) == {
        "x": [1],
        "id": [str(2**70)],
        "none": ["{}"],
    }


def test_a_json_list_may_start_with_null(read):
    rows = [{"x": 1, "l": [None, 1]}, {"x": 2, "l": [2, 3, 4]}]
    assert read({"in.jsonl": json_lines(*rows)}) == {"x": [1, 2], "l": [[None, 1], [2, 3, 4]]}


def test_a_late_json_key_can_be_the_target(read, refusal, small_blocks):
    small_blocks(40)
    file = {"in.jsonl": json_lines(*[{"x": 1}] * 20, {"x": 1, "y": 2})}
    assert read(file, target="y")["y"] == [None] * 20 + [2]
    assert refusal(file, target="yy").endswith("`target` names 'yy', which is not a column.\n  Did you mean 'y'?")


@pytest.mark.parametrize("late_file", ["in/a.jsonl", "in/b.jsonl"])
def test_a_stage_may_name_a_key_that_only_later_lines_have(project, read, refusal, small_blocks, late_file):
    small_blocks(64)
    files = {"in/a.jsonl": '{"x": 1}\n' * 20}
    files[late_file] = files.get(late_file, "") + '{"x": 2, "late": 3}\n'
    assert read(files, {"impute": {"columns": "late", "with": "mean"}})["late"] == [3] * 21
    assert project.record("manifest")["inputs"]["count"] == len(files)
    assert "Did you mean 'late'?" in refusal(files, {"impute": {"columns": "lat", "with": "mean"}})
