"""Files of one folder that may be versions of a table, or different tables."""

import io
import re
import zipfile

import pytest
import yaml


def paths_offered(message):
    return [yaml.safe_load(line) for line in re.findall(r"^    path: (.*)$", message, re.M)]


def rows(*values):
    return "x\n" + "".join(f"{value}\n" for value in values)


@pytest.mark.parametrize("longer", ["bank-full.csv", "bank (1).csv", "bank2.csv", "bank.old.csv"])
def test_a_name_that_continues_another_is_asked_about(refusal, read, longer):
    files = {"in/bank.csv": rows(1), f"in/{longer}": rows(1, 2)}
    message = refusal(files)
    assert f"{longer!r} may be another version of 'bank.csv'." in message
    assert [sorted(read(files, path=path)["x"]) for path in paths_offered(message)] == [[1], [1, 2], [1, 1, 2]]


def test_versions_in_an_archive_are_asked_about(refusal, read):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("bank.csv", rows(1))
        archive.writestr("bank-full.csv", rows(1, 2))
    files = {"in.zip": packed.getvalue()}
    offered = paths_offered(refusal(files))
    assert [sorted(read(files, path=path)["x"]) for path in offered] == [[1], [1, 2], [1, 1, 2]]


def test_every_choice_of_versions_keeps_test_out_of_train(project, refusal, read):
    files = {"in/train.csv": rows(1), "in/train_clean.csv": rows(2), "in/test.csv": rows(3)}
    results = [(read(files, path=path)["x"], project.table("test")["x"]) for path in paths_offered(refusal(files))]
    assert results == [([1], [3]), ([2], [3]), ([1, 2], [3])]


@pytest.mark.parametrize(
    "names", ["1.csv 10.csv", "part-1.csv part-12.csv", "jan.csv janet.csv", "a/day.csv b/day-2.csv"]
)
def test_parts_need_no_question(read, names):
    first, second = names.split()
    assert read({f"in/{first}": rows(1), f"in/{second}": rows(2)}) == {"x": [1, 2]}


def test_files_with_other_columns_are_offered_one_by_one(refusal, read):
    files = {"in/day.csv": "x\n1\n", "in/hour.csv": "hour,x\n7,2\n"}
    assert [read(files, path=path) for path in paths_offered(refusal(files))] == [{"x": [1]}, {"hour": [7], "x": [2]}]


def test_no_file_is_offered_alone_where_that_would_lose_a_split(refusal):
    message = refusal({"in/train.csv": "x\n1\n", "in/test.csv": "hour,x\n7,2\n"})
    assert "has 'hour'" in message and not paths_offered(message)
