"""Each table option of load."""

import pytest


@pytest.mark.parametrize(
    ("content", "options", "table"),
    [
        ("a,b1,b2\n1,x,y\n", {"drop": "b*"}, {"a": [1]}),
        ("a,b [kg]\n1,2\n", {"drop": ["b [kg]"]}, {"a": [1]}),
        (
            "a,b,c\n007,1.0,1.50\n",
            {"types": {"a": "number", "b": "integer", "c": "text"}},
            {"a": [7.0], "b": [1], "c": ["1.50"]},
        ),
        ("a,b\n-9999,x\n-9999.0,-9999\n1,y\n", {"missing": [-9999]}, {"a": [None, None, 1], "b": ["x", None, "y"]}),
        ("a,b\n0,0\n1,1\n", {"missing": {"a": 0}}, {"a": [None, 1], "b": [0, 1]}),
        ("a\ninf\n1.5\n***\n", {"missing": ["inf", "***"]}, {"a": [None, 1.5, None]}),
        ('a,b\n-9.999,1\n"-9,999",1\n', {"missing": "-9,999"}, {"a": [-9.999, None], "b": [1, 1]}),
        ("a:b\n1:x,y\n", {"delimiter": ":"}, {"a": [1], "b": ["x,y"]}),
        ("a\tb,c\n1\tx,y\n", {"delimiter": "tab"}, {"a": [1], "b,c": ["x,y"]}),
        ('a   b\n 1  "x y"\n', {"delimiter": "space"}, {"a": [1], "b": ["x y"]}),
        ("a;b\n1.234;x\n", {"decimal": "."}, {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;x\n", {"decimal": ","}, {"a": [1234], "b": ["x"]}),
        ("a,b\n1.234,x\n", {"thousands": "."}, {"a": [1234], "b": ["x"]}),
        ("a;b\n1,234;x\n", {"thousands": ","}, {"a": [1234], "b": ["x"]}),
        ("größe\n1\n".encode("cp1252"), {"encoding": "cp1252"}, {"größe": [1]}),
        ("重\tb\r\n1\tä\r\n".encode("utf-16"), {"encoding": "utf-16"}, {"重": [1], "b": ["ä"]}),
        ("\ufeff1,x\n5,y\n", {"names": ["a", "b"]}, {"a": [1, 5], "b": ["x", "y"]}),
        ("|a note\n1,x\n", {"names": ["a", "b"]}, {"a": [1], "b": ["x"]}),
        ("c,10,25\nx,1,5\n", {"names": ["c", "10", "25"]}, {"c": ["x"], "10": [1], "25": [5]}),
        ("a,a\n1,2\n", {"names": ["a", "b"], "skip_rows": 1}, {"a": [1], "b": [2]}),
        ('by,"me\na,b\n1,2\n', {"skip_rows": 1}, {"a": [1], "b": [2]}),
        ("a,b\nkg,cm\n1,2\n", {"skip_rows": [2]}, {"a": [1], "b": [2]}),
        ('a,b\n1,2\nTotal,2\n\n"Source:\nus"\n,\n', {"skip_last": 2}, {"a": [1], "b": [2]}),
        ("a,b\nx,1\ny,2\nTotal,3\n", {"skip_last": 0}, {"a": ["x", "y", "Total"], "b": [1, 2, 3]}),
    ],
)
def test_option(read, content, options, table):
    assert read(content, **options) == table


def test_the_id_and_the_targets_are_not_scaled(read):
    table = read("key,x,y,z\n1,0,5,6\n2,2,7,9\n", "fit-stats", "normalize", id="key", target=["y", "z"])
    assert table == {"key": [1, 2], "x": [-1, 1], "y": [5, 7], "z": [6, 9]}


def test_a_test_file_may_lack_the_target(read, project):
    read({"a.csv": "x,y\n1,5\n", "b.csv": "x\n2\n"}, path={"train": "a.csv", "test": "b.csv"}, target="y")
    assert project.table("test") == {"x": [2]}


@pytest.mark.parametrize("block", [None, 32])
def test_skipped_rows_are_left_out_and_listed(read, project, small_blocks, block):
    if block:
        small_blocks(block)
    rows = [f"r,{at}.5" for at in range(40)]
    rows[3], rows[20], rows[30], rows[39] = "r,12 kg", "r", "r,inf", "r,1,2"
    files = {"in/0.csv": "", "in/a.csv": "\n".join(["name,x", *rows])}
    table = read(files, on_error="skip", max_skipped=0.2)
    assert table["x"] == [at + 0.5 for at in range(40) if at not in (3, 20, 30, 39)]
    assert project.fitted("x")["count"] == 36
    skipped = [each["input"] for each in project.record("manifest")["skipped"]["first"]]
    assert skipped == ["0.csv", "a.csv:5", "a.csv:22", "a.csv:32", "a.csv:41"]


def test_bad_json_lines_are_skipped(read):
    lines = '{"x": 1}\n{"x": 2\n[3]\n{"x": "4 kg"}\n{"x": 5}\n{"x": 6, "y": "\\ud83d"}\n'
    assert read({"in.jsonl": lines}, on_error="skip", max_skipped=1) == {"x": [1, 5]}


def test_too_many_skipped_rows(refusal):
    assert refusal("x\n1\n2\n3\ny\n", on_error="skip").endswith(
        "That is 25.0% of the input, more than `max-skipped: 0.05`. Fix the input, or raise that limit."
    )


def test_skip_last_where_the_last_block_begins_inside_quotes(read, small_blocks):
    for block in range(20, 40):
        small_blocks(block)
        assert read("x,note\n" + '1,"a\n"\n' * 9 + "the end\n", skip_last=1)["note"] == ["a\n"] * 9
