"""A table names its images, and its other columns come along."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import dot
from project import STANDARDIZE, encoded, photo, read_column

import zeromean

LOAD = {"path": "train.csv", "id": "name", "target": "size", "files": {"image": "jpeg/{name}.png"}}
Z = 1.5**0.5  # the z-score of the largest of three evenly spaced values


@pytest.fixture
def scans(project):
    for name, level in {"007": 10, "008": 30, "009": 50, "unlisted": 255}.items():
        project.add(f"jpeg/{name}.png", dot(level))
    project.add("train.csv", "name,age,sex,size\n009,60,f,9.5\n007,20,m,10.25\n008,40,f,100.5\n")
    return project


@pytest.mark.parametrize("format", ["parquet", "npz"])
def test_every_door_takes_a_row_with_an_image(scans, format):
    scans.build(LOAD, *STANDARDIZE, "encode", format=format)
    assert scans.column("name").tolist() == ["009", "007", "008"]
    assert scans.column("size").tolist() == [9.5, 10.25, 100.5]
    assert_allclose([scans.column("image").ravel(), scans.column("age")], [[Z, -Z, 0]] * 2, 1e-6)
    row, transform = zeromean.Dataset(scans.out)[0], zeromean.Transform.load(scans.out)
    served = transform.apply({"age": 60, "sex": "f", "image": scans.root / "jpeg/009.png"})
    assert served.keys() == {"age", "sex=f", "sex=m", "image"}
    for name, value in served.items():
        assert_array_equal(value, row[name])
    assert transform.apply(scans.root / "jpeg/009.png").keys() == {"image"}
    scans.run("apply", "out", "train.csv", "--out", "new", "--set", "load.files.image=jpeg/{name}.png")
    assert_array_equal(read_column(scans.root / "new", "image"), scans.column("image"))
    assert "files: {image:" in scans.error("apply", "out", "train.csv", "--out", "new")
    assert "uint8 pixels: 'image'" in scans.run("check")
    scans.run("report", "out")


def test_pictures_alone_are_transformed_without_their_cells(scans):
    scans.build(LOAD, *STANDARDIZE, "encode", "stack")
    assert "only the pictures" in scans.run("apply", "out", "jpeg", "--out", "new")
    assert_allclose(read_column(scans.root / "new", "image").ravel()[:3], [-Z, 0, Z], 1e-6)
    assert "features" not in np.load(scans.root / "new/rows/part-00000.npz")


def test_an_edited_cell_decodes_no_picture_again(scans):
    scans.build(LOAD, *STANDARDIZE)
    assert "is up to date" in scans.run()
    scans.add("train.csv", "name,age,sex,size\n008,41,f,1\n009,60,f,2\n")
    assert "reused 2 images, decoded 0" in scans.run()
    assert "reused 2 images, decoded 0" in scans.run("build", "--set", "load.drop=sex")
    assert scans.column("image").ravel().tolist() == [-1, 1]
    scans.run()
    scans.run("verify", "out", "--rebuild", "pipeline.yaml")


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("gone", "its image 'gone.png' cannot be read"),
        ("../secret", "leads out of the pattern's fixed folder"),
        ("a/../../secret", "leads out"),
        ("..\\secret", "leads out"),
        ("/secret", "leads out"),
        ("http://127.0.0.1/a", "leads out"),
        ("", "a cell of name is empty"),
    ],
)
def test_a_row_with_no_file_is_a_bad_row(scans, cell, said):
    scans.add("secret.png", dot(1))
    scans.add("train.csv", f"name,size\n007,1\n\n{cell},2\n008,3\n")
    message = scans.declare(LOAD).error()
    assert message.startswith("train.csv:4: ") and said in message
    scans.build(LOAD | {"on-error": "skip", "max-skipped": 0.5})
    assert scans.column("size").tolist() == [1, 3]
    assert [each["input"] for each in scans.record("manifest")["skipped"]["first"]] == ["train.csv:4"]


@pytest.mark.parametrize("names", [("1.50", "1.5"), ("12", "7"), ("NA", "null"), ("größe", "a b")])
def test_cells_go_into_the_name_as_typed(project, names):
    for level, name in enumerate(names):
        project.add(f"in/{name}.png", dot(level))
    project.add("in.csv", "name,x\n" + "".join(f"{name},1\n" for name in names))
    project.build({"path": "in.csv", "files": {"image": "in/{name}.png"}}, "fit-stats")
    assert project.column("image").ravel().tolist() == [0, 1]
    assert "name" not in project.record("params")["stages"][1]["fitted"]


def test_the_split_and_an_archive_in_a_pattern(project):
    with zipfile.ZipFile(project.root / "all.zip", "w") as archive:
        archive.writestr("train/a.png", dot(1))
        archive.writestr("test/a.png", dot(2))
    project.add("train.csv", "name,y\na,1\n")
    project.add("test.csv", "name\na\n")
    paths = {"train": "train.csv", "test": "test.csv"}
    project.build({"path": paths, "target": "y", "files": {"image": "all.zip/{split}/{name}.png"}})
    assert (project.column("image").item(), project.column("image", "test").item()) == (1, 2)
    project.add("test.csv", "name\nb\n")
    assert project.error().startswith("test.csv:2: its image 'b.png' is not in the archive.")


def test_a_column_of_names_may_become_the_image(project):
    project.add("in/a/1.png", dot(5))
    project.add("in.csv", "image,y\na/1.png,1\n")
    assert project.build({"path": "in.csv", "files": {"image": "in/{image}"}}).column("image").item() == 5


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"image": "jpeg/{nmae}.png"}, "`files` uses 'nmae', which is not a column.\n  Did you mean 'name'?"),
        ({"image": "jpg/{name}.png"}, "jpg: there is no such folder."),
        ({"age": "jpeg/{name}.png"}, "there is a column 'age' already."),
        ({"image": "jpeg/007.png"}, "names no column."),
    ],
)
def test_mistakes_in_a_pattern_show_before_the_build(scans, files, said):
    assert said in scans.declare(LOAD | {"files": files}).error("check")


def test_a_pair_shares_its_tiles_and_has_two_fits(project):
    before, after = photo(0, (8, 8)), photo(1, (8, 8)) // 2
    project.add("in/x_a.png", encoded(before))
    project.add("in/x_b.png", encoded(after))
    load = {"path": "in/{name}_a.png", "files": {"after": "in/{name}_b.png"}}
    project.build(load, {"tile": {"size": 4}}, *STANDARDIZE, layout="hwc")
    for name, pixels in {"image": before, "after": after}.items():
        expected = (pixels - pixels.mean((0, 1))) / pixels.std((0, 1))
        assert_allclose(project.column(name)[1], expected[:4, 4:], atol=1e-5)
    assert project.column("id")[1] == "x_a.png#y00000-x00004" and project.column("name").tolist() == ["x"] * 4
    served = zeromean.Transform.load(project.out).apply({"image": before, "after": after})
    assert_array_equal(served["after"], project.column("after"))
    project.add("in/x_b.png", encoded(after[:6]))
    assert "whose tiles would not match" in project.error()


def test_geometry_may_take_some_images(project):
    project.add("a/1.png", encoded(photo(0, (8, 8))))
    project.add("b/1.png", encoded(photo(1, (6, 6))))
    project.build({"path": "a/{n}.png", "files": {"b": "b/{n}.png"}}, {"center-crop": {"size": 2, "columns": "b"}})
    assert (project.column("image").shape, project.column("b").shape) == ((1, 3, 8, 8), (1, 3, 2, 2))


def test_constants_for_pixels_leave_the_cells_beside_them(scans):
    scans.build(LOAD | {"color": "rgb"}, {"to-unit-range": {"from": [0, 255]}}, {"normalize": {"preset": "imagenet"}})
    assert scans.column("age").tolist() == [60, 20, 40]
    assert_allclose(scans.column("image")[0, 0].item(), (50 / 255 - 0.485) / 0.229, 1e-6)
