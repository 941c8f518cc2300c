"""A table is read rightly or refused, never read otherwise, and each option that a refusal prints can be pasted."""

import io
import json
import pickle
import random
import re
import sqlite3
import string
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pytest
import yaml
from project import STANDARDIZE
from pyarrow import feather, parquet

from zeromean.readers.tables import delimited, jsonl, piece

WORDS = ["Oslo", "Rome", "New York", "Total", "income, net", "a;b", '5" nail', "x|y", "Lima", "St. Paul", "#1 fan"]
NAMES = ["name", "size", "weight, kg", "net sales", "x", "rate", "day", "kind"]
TITLES = [
    ["Weights in May"],
    ["Weights, May 2024", ""],
    ["# made by a sensor, outdoors", "#", "# units: kg; cm"],
    ["Source:{0}a survey", "", "Updated:{0}2024-01-01", ""],
    ["Place:{0}Oslo", "Height:{0}23"],
    ["Weights{1}", "in kg{1}", "{1}"],
]
FOOTNOTES = [
    ["", "Source: a survey"],
    ["{1}", "Source: a survey{1}", "* not yet final{1}"],
    ["Note: in kg{1}"],
    ["__________", "© a bank"],
    ["# end"],
]


def random_table(dice):
    count = dice.choice([3, 5, 12, 40])
    makers = {
        "word": lambda row: dice.choice(WORDS),
        "key": lambda row: f"k{row}",
        "day": lambda row: f"2024-02-{dice.randint(10, 28)}",
        "whole": lambda row: dice.randint(-50, 3000),
        "real": lambda row: round(dice.uniform(-9, 2000), 2),
        "sparse": lambda row: dice.randint(1, 99) if row == 1 or dice.random() < 0.5 else None,
    }
    kinds = [dice.choice(["key", "day", "whole"]), dice.choice(["whole", "real"])]
    kinds += dice.choices(list(makers), k=dice.randrange(4))
    names = dice.sample(NAMES, len(kinds))
    return {name: [makers[kind](row) for row in range(count)] for name, kind in zip(names, kinds, strict=True)}


def spelled(table, dice):
    """The text of a table in one of the ways in which programs and people save it."""
    mark = dice.choice(",,;\t| ")
    decimal, quotes_all, gap = dice.choice("..,"), dice.random() < 0.2, dice.choice(["", "NA", "?"])

    def cell(value):
        if value is None:
            return gap or "NA" * (mark == " ")
        text = f"{value:.2f}".replace(".", decimal) if isinstance(value, float) else str(value)
        return '"' + text.replace('"', '""') + '"' if quotes_all or mark in text or '"' in text else text

    between = dice.choice([mark, mark, mark + " " * dice.randint(1, 3)])
    end = mark if dice.random() < 0.15 else ""
    header, *rows = (between.join(map(cell, row)) + end for row in [table, *zip(*table.values(), strict=True)])
    for extra in (header, "", mark * (len(table) - 1)):
        if dice.random() < 0.15:
            rows.insert(dice.randint(1, len(rows) - 1), extra)
    above, below = (dice.choice(lines) if dice.random() < 0.4 else [] for lines in (TITLES, FOOTNOTES))
    above, below = ([line.format(mark, mark * (len(table) - 1)) for line in lines] for lines in (above, below))
    newline = dice.choice(["\n", "\r\n"])
    text = newline.join([*above, header, *rows, *below]) + dice.choice(["", newline])
    return text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_a_random_table_is_read_rightly_or_refused(declare, seeds=range(100)):
    refused = 0
    for seed in seeds:
        dice = random.Random(seed)
        table = random_table(dice)
        project = declare(text := spelled(table, dice))
        if project.call("build", "--workers", 1).status:
            refused += 1
        else:
            assert project.table() == table, (seed, text)
    assert refused < len(seeds) / 5


def test_a_random_table_without_its_header_loses_no_row(declare, seeds=range(40)):
    for seed in seeds:
        rows = list(zip(*random_table(dice := random.Random(seed)).values(), strict=True))
        mark = dice.choice(";\t")
        text = "".join(mark.join(str(cell or "").replace(mark, "") for cell in row) + "\n" for row in rows)
        project = declare(text)
        assert project.call("build", "--workers", 1).status == 1, (seed, text)


def test_a_random_table_of_text_keeps_its_first_row_and_mostly_its_header(declare, seeds=range(60)):
    asked = 0
    for seed in seeds:
        dice = random.Random(seed)

        def word(dice=dice):
            return "".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 8)))

        makers = [
            word,
            lambda: word().title(),
            lambda dice=dice: " ".join(word().title() for _ in range(dice.randint(1, 2))),
            lambda: f"{word()}@{word()}.org",
            lambda dice=dice: dice.choice(["red", "green", "dark blue"]),
        ]
        columns = dice.choices(makers, k=dice.randint(1, 4))
        rows = [[make() for make in columns] for _ in range(dice.choice([6, 30, 100]))]
        text = "".join(",".join(row) + "\n" for row in rows)
        assert declare(text).call("build", "--workers", 1).status == 1, (seed, text)
        names = ["owner", "town", "contact", "shade"][: len(columns)]
        project = declare(",".join(names) + "\n" + text)
        if project.call("build", "--workers", 1).status:
            asked += 1
        else:
            assert project.table() == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), seed
    assert asked < len(seeds) / 5


XY = {"x": [1, 3], "y": [2, 5]}


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("# a note, with a comma\n" * 60 + "x,y\n1,2\n3,5\n", XY),
        ('# 5,"a quote\nx,y\n1,2\n3,5\n# the end\n', XY),
        ("# x y\n1 2\n3 5\n", XY),
        ("x\t y\n1  2\n 3\t5 \n", XY),
        ('"Source","a bank","b",\n\n"Updated","2024-01-01","c",\n\nx,y,\n1,2,\n3,5,\n', XY),
        ("x,y\n1,2\n\ufeffx,y\n3,5\nx,y\n", XY),
        ("x,y\n1,2\n3,5\nSource: a bank,\n", XY),
        ("x,y,z\nkg,m,s\nmean,max,min\n1,2,0\n3,5,0\n", XY | {"z": [0, 0]}),
        ("Place:,Oslo,\nHeight:,23,\nx,y,z\n1,2,0\n3,5,0\n", XY | {"z": [0, 0]}),
        ('"x" "y"\n"a" 1 2\n"b" 3 5\n', {"unnamed-1": ["a", "b"]} | XY),
        ("x\ty\na\t1\t2\nb\t3\t5\n", {"unnamed-1": ["a", "b"]} | XY),
        ("n x\nann 1\nbob ?\n", {"n": ["ann", "bob"], "x": [1, None]}),
        ('x y\tn\n1 2\t"a b"\n3 5\t"c"\n', XY | {"n": ["a b", "c"]}),
        ("query,x,y,z\n[],,,\n,1,2,0\n,3,5,0\n", {"query": [None] * 2} | XY | {"z": [0, 0]}),
        ("x  y\n-- --\n1  2\n3  5\n3  5\n", {"x": [1, 3, 3], "y": [2, 5, 5]}),
        ("Oslo\nyear x y\n    kg m\n7 1 2\n8 3 5\n", {"year": [7, 8]} | XY),
        ("x;y\n1;2\n3;5\n______\nSource: a bank\n", XY),
        ("x\ty\n1\t2\n3\t5\n".encode("utf-16"), XY),
        ('x\ttext\n1\t"Go" he said\n3\t"so\n5\t"ok"\n', {"x": [1, 3, 5], "text": ['"Go" he said', '"so', '"ok"']}),
        ('x\ttext\n1\t"a\n""Go"" he said"\n3\t"ok"\n', {"x": [1, 3], "text": ['a\n"Go" he said', "ok"]}),
        ("#,n\n1,a\n2,b\n", {"#": [1, 2], "n": ["a", "b"]}),
        ("n\t2015\na, b\t1\nc, d\t3\n", {"n": ["a, b", "c, d"], "2015": [1, 3]}),
        ("u,g\t2012\t2011\nP,A\t1\t2\nP,B\t3\t5\n", {"u,g": ["P,A", "P,B"], "2012": [1, 3], "2011": [2, 5]}),
        ("x,tags\n1,a;b\n2,c;d\n", {"x": [1, 2], "tags": ["a;b", "c;d"]}),
        ("model\nPixel 7\nNokia 3\n", {"model": ["Pixel 7", "Nokia 3"]}),
        ("Sentence,Mood\nFine.,glad\nOh no.,sad\n", {"Sentence": ["Fine.", "Oh no."], "Mood": ["glad", "sad"]}),
        ("x\n1\n2,5\n", {"x": [1, 2.5]}),
        ("Sales,\nstate,share\nNY,47%\nNJ,28%\n", {"state": ["NY", "NJ"], "share": ["47%", "28%"]}),
        ("photo,label\na.png,cat\nb.png,dog\n", {"photo": ["a.png", "b.png"], "label": ["cat", "dog"]}),
        ("n,c,x\nA,a,1\nB,b,2\n,,\nSource: a bank,,\n", {"n": ["A", "B"], "c": ["a", "b"], "x": [1, 2]}),
        ("n,x\nPeru,1\n\nNew Zealand,\n", {"n": ["Peru", "New Zealand"], "x": [1, None]}),
        ('n,x\n"a\nn,x\nb",1\n', {"n": ["a\nn,x\nb"], "x": [1]}),
    ],
)
def test_one_reading(declare, project, text, table):
    declare(text).run("build", "--workers", 1)
    assert project.table() == table


@pytest.mark.parametrize(
    ("text", "options", "tables"),
    [
        (
            "n,450,570\na,1,2\n",
            {},
            [{"c1": ["n", "a"], "c2": [450, 1], "c3": [570, 2]}, {"n": ["a"], "450": [1], "570": [2]}],
        ),
        ("1,2\n3,5\n", {}, [{"c1": [1, 3], "c2": [2, 5]}, {"1": [3], "2": [5]}]),
        ("Sizes, May\n1,1,a\n3,2,a\n", {}, [{"c1": [1, 3], "c2": [1, 2], "c3": ["a", "a"]}]),
        ("5,9,2\n4,8,1\n6,9,3\n", {}, [{"c1": [5, 4, 6], "c2": [9, 8, 9], "c3": [2, 1, 3]}]),
        (
            "50,90,2\n4,8,1\n6,9,3\n",
            {},
            [{"c1": [50, 4, 6], "c2": [90, 8, 9], "c3": [2, 1, 3]}, {"50": [4, 6], "90": [8, 9], "2": [1, 3]}],
        ),
        (
            "x,y\nit's,m\n1,2\n3,5\n",
            {},
            [XY, {"x": [None, 1, 3], "y": [None, 2, 5]}, {"it's": [1, 3], "m": [2, 5]}],
        ),
        ("1,a\n3,a\n", {}, [{"c1": [1, 3], "c2": ["a", "a"]}]),
        ("e,x\np,x\n", {}, [{"c1": ["e", "p"], "c2": ["x", "x"]}]),
        (
            "name,male\nAnn,male\n",
            {},
            [{"c1": ["name", "Ann"], "c2": ["male"] * 2}, {"name": ["Ann"], "male": ["male"]}],
        ),
        (
            "Lima,Peru\n" + "Oslo,Norway\n" * 40,
            {},
            [
                {"c1": ["Lima"] + ["Oslo"] * 40, "c2": ["Peru"] + ["Norway"] * 40},
                {"Lima": ["Oslo"] * 40, "Peru": ["Norway"] * 40},
            ],
        ),
        ("Ann,Oslo\nBo,Rome\n", {}, [{"c1": ["Ann", "Bo"], "c2": ["Oslo", "Rome"]}, {"Ann": ["Bo"], "Oslo": ["Rome"]}]),
        (
            "a;\nb;c\nb;d\ne;c\n",
            {},
            [
                {"c1": [*"abbe"], "c2": [None, *"cdc"]},
                {"c1": [*"bbe"], "c2": [*"cdc"]},
                {"a": [*"bbe"], "unnamed-2": [*"cdc"]},
            ],
        ),
        ("id,b;id\ndo,e;fa\n", {}, [{"id": ["do"], "b;id": ["e;fa"]}, {"id,b": ["do,e"], "id": ["fa"]}]),
        (
            "full name\nAnn Lee\nBo Ek\n",
            {},
            [{"full": ["Ann", "Bo"], "name": ["Lee", "Ek"]}, {"full name": ["Ann Lee", "Bo Ek"]}],
        ),
        (
            "Oslo\n1.5 7 2\n2.5 3 4\n",
            {},
            [
                {"c1": [1.5, 2.5], "c2": [7, 3], "c3": [2, 4]},
                {"c1": ["Oslo", "1.5 7 2", "2.5 3 4"]},
                {"Oslo": ["1.5 7 2", "2.5 3 4"]},
            ],
        ),
        ("x,y\nkg,m\n1,2\n3,5\n", {}, [XY, {"x": [None, 1, 3], "y": [None, 2, 5]}, {"kg": [1, 3], "m": [2, 5]}]),
        (
            "id,q\n,Answer\n1,yes\n2,no\n",
            {},
            [
                {"id": [1, 2], "q": ["yes", "no"]},
                {"id": [None, 1, 2], "q": ["Answer", "yes", "no"]},
                {"unnamed-1": [1, 2], "Answer": ["yes", "no"]},
            ],
        ),
        ("x,y\na,1,2\nb,3,5\n", {}, [{"unnamed-1": ["a", "b"]} | XY]),
        ("n,x\na,1\nNote: in kg,\n", {}, [{"n": ["a"], "x": [1]}, {"n": ["a", "Note: in kg"], "x": [1, None]}]),
        ("n,x\na,1\nNote: in kg\n", {}, [{"n": ["a"], "x": [1]}]),
        ("n,x\na,4\nb,2\nc,3\n,9\n", {}, [{"n": [*"abc"], "x": [4, 2, 3]}, {"n": [*"abc", None], "x": [4, 2, 3, 9]}]),
        ("n,x\na,4\nb,2\nTotal,6\n\nNote: in kg\n", {}, [{"n": ["a", "b"], "x": [4, 2]}]),
        ("a,b\n1,2\n3,5\n", {"names": ["x", "y"]}, [XY, {"x": ["a", "1", "3"], "y": ["b", "2", "5"]}]),
    ],
)
def test_each_printed_option_gives_its_reading(declare, text, options, tables):
    message = declare(text, **options).error()
    pasted = []
    for lines in re.findall(r"^  (?:With|Set) `(.+?)` in load", message, re.MULTILINE):
        project = declare(text, **options | yaml.safe_load(lines.replace("` and `", "\n")))
        project.run("build", "--workers", 1)
        pasted.append(project.table())
    assert pasted == tables, message


def test_quotes_are_text_also_where_the_first_row_has_some(read):
    rows = read('1\tHe said "no".\n2\t"Go" he said\n3\t"so\n', header=False)
    assert rows["c2"] == ['He said "no".', '"Go" he said', '"so']


def test_notes_between_the_header_and_the_rows_can_be_left_out(refusal, read):
    text = "Label;Index;Code\nid;010537;\nUpdated;05/04/2023;\nMonth;;\n" + "2023-01;9.5;A\n2023-02;8.5;A\n" * 3
    assert "With `skip-rows: [2, 3, 4]` in load, line 1 is the header" in refusal(text)
    assert read(text, skip_rows=[2, 3, 4])["Index"] == [9.5, 8.5] * 3


def test_a_lone_unit_and_more_footnotes_than_rows(read):
    top = '"Prices"\n\nGeography,Canada,,,\nProduct,Jan,Feb,Mar,Apr\n,2002=100,,,\n'
    notes = "".join(f'{number},"This is what it means."\n' for number in range(1, 9))
    table = read(f"{top}Food,1.5,2,3,4\nRent,5.5,6,7,8\n\nFootnotes:\n{notes}\nHow to cite: by its number\n")
    assert table == {"Product": ["Food", "Rent"], "Jan": [1.5, 5.5], "Feb": [2, 6], "Mar": [3, 7], "Apr": [4, 8]}


def test_many_notes_right_below_the_rows_have_no_say_in_the_delimiter(read, refusal):
    rows = '"People"\n"State";"2019";"2020";"2021"\n"Acre";"79";"80";"81"\n"Bahia";"14";"15";"17"\n'
    text = rows + '"Source: a census"\n' + '"One town, as of May, is new."\n' * 9
    assert "With `skip-last: 10` in load" in refusal(text)
    assert read(text, skip_last=10)["2021"] == [81, 17]


def test_a_late_row_may_fill_the_unnamed_columns_that_an_early_one_began_to(read):
    table = read("n,text,,\n1,a,b,\n" + "2,c,,\n" * 300 + "3,d,e,f\n")
    assert [cells[-1] for cells in table.values()] == [3, "d", "e", "f"]


def test_years_are_the_header_also_above_a_row_of_four_digits(read):
    rows = (
        "land\t2000 \t2001 \t2002 \t2003 \t2004 \nAL\t1700 \t1850 \t1940 \t2060 \t2180 \nAT\t31 \t19 \t32 \t25 \t33 \n"
    )
    assert read(rows)["2001"] == [1850, 19]


@pytest.mark.parametrize(
    ("text", "lands"),
    [
        ('"land","x"\n"DE",1\nNA,NA\n"NA",3\n', ["DE", None, "NA"]),
        ('"land" "x" "y"\n"DE" 1 2\nNA 2 3\n"NA" 3 1\n', ["DE", None, "NA"]),
        ('"land","x"\nDE,1\nNA,2\n"A, B",3\n', ["DE", "NA", "A, B"]),
        ('"land"\n' + '"DE"\n' * 300 + "NA\nnull\n", ["DE"] * 300 + [None, "null"]),
        ('land,x\n"A, B",1\nNA,2\n', ["A, B", "NA"]),
    ],
)
def test_a_bare_na_is_a_gap_only_where_all_text_is_quoted(declare, project, text, lands):
    declare(text).run("build", "--workers", 1)
    assert project.table()["land"] == lands


@pytest.mark.parametrize(
    ("fitted", "flags"), [("land,x\nDE,1\nNA,2\n", [0, 1]), ('"land","x"\n"DE",1\n"NA",2\nNA,3\n', [0, None])]
)
def test_apply_reads_a_bare_na_as_the_fit_did(declare, fitted, flags):
    project = declare(fitted, "encode")
    project.run("build", "--workers", 1)
    project.add("new.csv", '"land","x"\n"DE",1\nNA,2\n')
    project.run("apply", "out", "new.csv", "--out", "applied")
    assert parquet.read_table(project.root / "applied/rows")["land=NA"].to_pylist() == flags


def test_a_sentence_that_ends_in_a_usual_name_is_no_header(refusal):
    assert "header: false" in refusal("What is the answer,Paris\nWho is he,Bo\nWhere is it,Rome\n")


def test_what_is_left_out_is_shown(read, project):
    read("# by a sensor\nx,y,z\nkg,m,s\n1,2,3\n4,5,6\n\nSource: us\n")
    assert "above the rows: '# by a sensor / kg,m,s'" in project.summary
    assert "below the table: 'Source: us'" in project.summary


def test_a_file_of_another_format_is_named(project, refusal):
    with sqlite3.connect(project.root / "made.db") as database:
        database.execute("create table t (x)")
    feather.write_feather(pa.table({"x": [1]}), arrow := io.BytesIO())
    files = {
        "an SQLite database": (project.root / "made.db").read_bytes(),
        "a Feather or Arrow file": arrow.getvalue(),
        "a Python pickle": pickle.dumps([1, 2]),
        "a NetCDF file": b"CDF\1" + bytes(28),
        "an ARFF file": "% iris\n@RELATION iris\n@attribute x numeric\n@data\n1\n",
        "a web page": "\n<!DOCTYPE html>\n<html>\n",
    }
    for name, content in files.items():
        assert refusal({"in.data": content}).startswith(f"in.data: is {name}, not a table of text.")


@pytest.mark.parametrize(
    ("fitted", "options", "new", "values"),
    [
        ("x,y\n1,2\n3,5\n", {}, "x,y\n,\n1,2\n,\n\n3,5\n", [None, 1, None, 3]),
        ("x,y\n1,2\n3,5\n", {}, "x; y\n1; 2\n ; \n3; 5\n", [1, None, 3]),
        ("x,y\n1,2\n3,5\n", {}, "x,y\n1,2\n3,\n,\nSource: a bank,\n", [1, 3]),
        ("x\n1\n3\n", {}, "x\r\n1\r\n\r\n3\r\n\r\n", [1, None, 3]),
        ("450,570\n1,2\n3,5\n", {"names": ["x", "y"], "skip_rows": 1}, "450,570\n1,2\n", [1]),
        ("450,570\n1,2\n3,5\n", {"names": ["x", "y"], "header": True}, "7,4\n1,2\n", [7, 1]),
        ("x,570\n1,2\n3,5\n", {"header": True}, "x,570\n1,2\n", [1]),
    ],
)
def test_apply_gives_one_row_for_each_row(declare, fitted, options, new, values):
    project = declare(fitted, "fit-stats", **options)
    project.run()
    project.run("apply", "out", project.add("new.csv", new), "--out", "new")
    [part] = (project.root / "new").rglob("part-*")
    assert parquet.read_table(part)["x"].to_pylist() == values


def test_apply_asks_about_other_years_than_it_was_fitted_on(declare):
    project = declare("2019,2020\n1,2\n3,5\n", *STANDARDIZE, names=["x", "y"], skip_rows=1)
    project.run()
    assert "`header: true`" in project.error("apply", "out", project.add("new.csv", "2021,2022\n1,2\n"), "--out", "new")


def test_drop_takes_an_exact_name_exactly(read, refusal):
    assert read("paid?,paid2,x\n1,2,3\n", drop="paid?") == {"paid2": [2], "x": [3]}
    assert read("paid1,paid2,x\n1,2,3\n", drop="paid?") == {"x": [3]}
    for file in ("a,b\n1,2\n", {"in.jsonl": '{"a": 1}\n'}):
        assert "`drop` removes every column" in refusal(file, drop="*")


def test_deeply_nested_json_is_kept_as_text(read):
    nested = "[" * 100 + "1" + "]" * 100
    assert read({"in.jsonl": f'{{"x": 1, "deep": {nested}}}\n'}) == {"x": [1], "deep": [nested]}


def test_an_object_of_ever_new_keys_is_dropped_or_refused(read, refusal, monkeypatch):
    monkeypatch.setattr(jsonl, "_MOST_SLOTS", 10_000)
    rows = ({"x": row, "seen": {f"k{row}-{key}": 1 for key in range(30)}} for row in range(300))
    file = {"in.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}
    assert "bring ever new keys" in refusal(file)
    assert read(file, drop="seen") == {"x": list(range(300))}


def test_a_flood_of_bad_rows_is_refused_at_once(refusal, monkeypatch):
    for module in (piece, delimited):
        monkeypatch.setattr(module, "MOST_FAULTS", 10)
    message = refusal("a,b\n" + "1,2\n" * 30 + "x\n" * 11, on_error="skip", max_skipped=1)
    assert message.startswith("in.csv:32: has 1 cell, but there are 2 columns. Over 10 rows near it are bad too")


def test_a_stray_cell_far_from_the_table_is_named(refusal):
    book = openpyxl.Workbook()
    book.active.append(["x"])
    book.active["XFD1048576"] = " "
    book.save(file := io.BytesIO())
    assert "reach to column XFD and row 1048576" in refusal({"in.xlsx": file.getvalue()})


def test_a_huge_skip_is_refused(refusal):
    assert "Lower `skip-rows`" in refusal("x\n1\n", skip_rows=10**10)


def test_the_csv_module_is_left_as_it_was():
    check = "import csv, zeromean.readers.tables.source; assert csv.field_size_limit() == 131072"
    subprocess.run([sys.executable, "-c", check], check=True)
