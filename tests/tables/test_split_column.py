"""A column that marks rows as held out keeps them from every fit, however it is spelled."""

import gzip
import json
import re

import pandas as pd
import pytest
import yaml
from project import STANDARDIZE, encoded

import zeromean

#: A column's name, and its cells for x = 0, 100, 2 and 300. The first and the third are train's.
MARKED = [
    ("split", "train test train test"),
    ("Usage", "Training PublicTest Training PrivateTest"),
    ("the set", "TRAIN valid train_set valid"),
    ("is_valid", "False True False True"),
    ("is_valid", "0 1 0 1"),
    ("isTrain", "1 0 1 0"),
]


def add_table(project, name, cells):
    rows = "".join(f"{x},{cell}\n" for x, cell in zip([0, 100, 2, 300], cells.split(), strict=True))
    return project.add("in.csv", f"x,{name}\n{rows}")


def printed_stages(message):
    return yaml.safe_load("\n".join(re.findall(r"^ +- .*", message, re.M)))


def mean_by_stats(project, *settings):
    return json.loads(project.run("stats", "in.csv", "--json", *settings))["x"]["mean"]


@pytest.mark.parametrize(("name", "cells"), MARKED)
def test_build_stops_and_both_remedies_work(project, name, cells):
    add_table(project, name, cells)
    stages = printed_stages(project.declare("in.csv", *STANDARDIZE).error())
    assert project.build("in.csv", *stages, *STANDARDIZE).fitted("x")["mean"] == 1
    assert project.build({"path": {"train": "in.csv"}}, *STANDARDIZE).fitted("x")["mean"] == 100.5


@pytest.mark.parametrize(("name", "cells"), MARKED)
def test_stats_and_init_take_only_train(project, name, cells):
    add_table(project, name, cells)
    assert mean_by_stats(project) == 1 and "2 rows in the split train, without" in project.run("stats", "in.csv")
    [setting] = re.findall(r"--set '(.*)'", project.run("stats", "in.csv"))
    assert mean_by_stats(project, "--set", setting) == 100.5
    project.run("init", "in.csv")
    project.run("build", "--set", "write.path=out")
    assert project.fitted("x")["mean"] == 1 and not project.record("params")["stages"][0]["options"]["target"]


@pytest.mark.parametrize(("name", "cells"), MARKED)
def test_fit_stops_too(project, name, cells):
    frame = pd.read_csv(add_table(project, name, cells))
    with pytest.raises(zeromean.ZeromeanError, match="would be fitted") as stop:
        zeromean.fit(["fit-stats"], frame)
    assert zeromean.fit([*printed_stages(str(stop.value)), "fit-stats"], frame).fitted["fit-stats"]["x"]["mean"] == 1
    [as_feature] = re.findall(r"`(types: .*)`", str(stop.value))
    assert zeromean.fit(["fit-stats"], frame, **yaml.safe_load(as_feature)).fitted["fit-stats"]["x"]["mean"] == 100.5


@pytest.mark.parametrize(
    ("name", "cells"),
    [("by", "train bus car train"), ("valid", "0 1 0 1"), ("tool", "test_tube bullet_train test_tube bullet_train")],
)
def test_other_columns_are_features(project, name, cells):
    add_table(project, name, cells)
    assert project.build("in.csv", *STANDARDIZE).fitted("x")["mean"] == mean_by_stats(project) == 100.5


def test_a_value_that_names_no_split_is_asked_about_everywhere(project):
    add_table(project, "part", "train test train other")
    assert "marks rows as 'other', 'test'" in project.error("stats", "in.csv") == project.error("init", "in.csv")


def test_stats_finds_it_in_a_compressed_table(project):
    project.add("in.csv.gz", gzip.compress(b"x,set\n0,train\n100,test\n2,train\n"))
    assert json.loads(project.run("stats", "in.csv.gz", "--json"))["x"]["mean"] == 1


def test_a_test_file_beside_the_table_settles_nothing(project):
    project.add("in/train.csv", "x,is_valid\n0,0\n9,1\n")
    project.add("in/test.csv", "x,is_valid\n5,0\n")
    assert "marks rows as '1'" in project.declare("in", *STANDARDIZE).error()


def test_beside_class_folders_it_is_no_target(project):
    for name, level in {"cat/a": 51, "dog/b": 51, "cat/c": 255}.items():
        project.add(f"in/{name}.png", encoded([[level]]))
    project.add("in/meta.csv", "file,split\na.png,Training\nb.png,Training\nc.png,Testing\n")
    assert json.loads(project.run("stats", "in", "--json"))["image"]["mean"] == [0.2]
    project.run("init", "in")
    project.run("build", "--set", "write.path=out")
    assert (project.table()["label"], project.table("testing")["label"]) == ([0, 1], [0])
