"""One build as the input of another."""

import shutil

import numpy as np
import pytest
from annotations import annotated, blank
from numpy.testing import assert_array_equal
from pictures import add_all, npy
from project import ROOT, STANDARDIZE, encoded

import zeromean

each_format = pytest.mark.parametrize("format", ["parquet", "npz"])
HALVES = {"split": {"train": 0.5, "holdout": 0.5}}


def set_aside(project):
    return project.out.rename(project.root / "first")


def assert_same_rows(build, other, split="train"):
    rows, others = zeromean.Dataset(build, split), zeromean.Dataset(other, split)
    assert (len(rows), rows.classes) == (len(others), others.classes)
    for row, other_row in zip(rows, others, strict=True):
        assert row.keys() == other_row.keys()
        for name in row:
            assert_array_equal(row[name], other_row[name], name, strict=not isinstance(row[name], str))


@each_format
@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_images_masks_classes_and_splits_come_back(project, format, layout):
    for path in project.add_photos(8):
        project.add(f"masks/{path.parent.name}/{path.stem}.png", encoded(np.tri(6, 8) * int(path.stem)))
        path.write_bytes(encoded(np.random.default_rng(int(path.stem)).integers(256, size=(6, 8, 3)), "JPEG"))
    project.build({"path": "in", "masks": "masks"}, HALVES, *STANDARDIZE, format=format, layout=layout, shard_size=3)
    first = set_aside(project)
    project.build("first", layout=layout)
    for split in ("train", "holdout"):
        assert_same_rows(project.out, first, split)
    masks = project.column("mask", "holdout")
    assert_array_equal(project.build("first/holdout", {"center-crop": {"size": 4}}).column("mask"), masks[:, 1:5, 2:6])
    project.run("apply", "out", "first", "--out", "new")
    project.run("stats", "first")
    assert len(zeromean.Dataset(project.root / "new")) == 8
    project.build({"path": "first/train/part-00000.*", "drop": "image"})
    assert list(zeromean.Dataset(project.out)[0]) == ["id", "label"]
    assert "holds the splits" in project.declare({"path": {"train": "first"}}).error()


@each_format
def test_boxes_come_back_and_follow_geometry(project, format):
    scene = {"a.png": [("dog", 10, 20, 110, 30), ("car", 150, 50, 200, 100)], "b.png": []}
    add_all(add_all(project, blank(scene)), annotated("coco", scene), "notes")
    project.build({"path": "in", "boxes": "notes"}, format=format)
    first = set_aside(project)
    assert_same_rows(project.build("first").out, first)
    halved = zeromean.Dataset(project.build("first", {"resize": {"shorter": 50}}).out)
    assert halved[0]["boxes"].tolist() == [[5, 10, 55, 15], [75, 25, 100, 50]]


@each_format
def test_a_table_keeps_its_roles(project, format):
    project.add("a.csv", "n,x,city,note,y\n7,1,a,hi,no\n8,3,b,,yes\n")
    project.add("b.csv", "n,x,city,note\n9,5,a,ho\n")
    load = {"path": {"train": "a.csv", "test": "b.csv"}, "id": "n", "target": "y"}
    project.build(load, {"encode": {"columns": ["city", "y"]}}, format=format)
    set_aside(project)
    project.build("first", *STANDARDIZE, format="parquet")
    expected = {"n": [7, 8], "x": [-1, 1], "city=a": [1, 0], "city=b": [0, 1], "note": ["hi", None], "y": [0, 1]}
    assert project.table() == expected
    assert project.table("test") == {"n": [9], "x": [3], "city=a": [1], "city=b": [0], "note": ["ho"]}
    assert zeromean.Dataset(project.out).classes == ("no", "yes")


@each_format
@pytest.mark.parametrize(("layout", "shape"), [("nc", (4, 3)), ("ntc", (4, 5, 3))])
def test_vectors_and_signals_come_back(project, format, layout, shape):
    project.add("a.npy", npy(np.random.default_rng(0).normal(size=shape)))
    project.build({"path": "a.npy", "layout": layout}, *STANDARDIZE, format=format)
    first = set_aside(project)
    assert_same_rows(project.build("first").out, first)


def test_images_with_no_id_are_split_apart(project):
    project.add("in.csv", "a,b\n" + "".join(f"{number},1\n" for number in range(20)))
    project.build("in.csv", {"stack": {"into": "image", "shape": [1, 2]}})
    set_aside(project)
    assert 0 < len(project.build("first", HALVES).column("image")) < 20


@pytest.mark.parametrize("name", ["images-npz", "images-parquet", "table-npz", "table-parquet"])
def test_format_1(project, name):
    first = shutil.copytree(ROOT / "tests/fixtures/format-1" / name, project.root / "first")
    assert_same_rows(project.build("first", format=name.partition("-")[2]).out, first)


def test_a_lost_or_changed_part_is_refused(project):
    project.add("in.csv", "x\n1\n2\n")
    project.build("in.csv", shard_size=1)
    parts = sorted(set_aside(project).glob("train/part-*"))
    parts[1].write_bytes(parts[0].read_bytes())
    assert "part-00001.npz: is damaged" in project.declare("first/train").error()
    parts[1].unlink()
    assert "part-00001.npz: is damaged" in project.error()
