import gzip

import pytest
from project import SMALL, STANDARDIZE, encoded, photo


def test_formulas_have_their_constants_and_ranges(project):
    project.add_photos(4)
    text = project.declare("in", *SMALL, "to-unit-range", {"normalize": {"preset": "half"}}).run("check")
    assert "x / 255: [0, 255] to [0, 1]" in text
    assert "(x - 0.5) / 0.5: [0, 1] to [-1, 1]" in text
    assert "roughly 12.4 kB for the build" in text  # 4 x 16 x 16 x 3 floats, with ids and labels
    assert {path.name for path in project.root.iterdir()} == {"in", "pipeline.yaml"}


@pytest.mark.parametrize("command", ["check", "build"])
def test_constants_that_cannot_fit_are_an_error(project, command):
    project.add_photos(2)
    message = project.declare("in", *SMALL, {"normalize": {"preset": "imagenet"}}).error(command)
    assert "do not fit values from 0 to 255" in message and "to-unit-range" in message


@pytest.mark.parametrize(
    ("stage", "line"),
    [
        ({"to-unit-range": {"from": [-10, 30]}}, "(x + 10) / 40"),
        ("to-unit-range", "(x - min) / (max - min): any range to [0, 1]"),
        (
            {"normalize": {"method": "min-max", "range": [-1, 1]}},
            "-1 + 2 (x - min) / (max - min): any range to [-1, 1]",
        ),
        ({"clip": {"to": [0, None]}}, "max(x, 0): any range to [0, inf]"),
        ("normalize", "(x - mean) / std: any range to mean 0, std 1"),
    ],
)
def test_formulas_for_columns(project, stage, line):
    project.add("in.csv", "x,y\n1,2\n3,5\n")
    text = project.declare({"path": "in.csv", "target": "y"}, "fit-stats", stage).run("check")
    assert line in text and "on 'x'\n" in text


def test_fits_share_a_pass_unless_one_waits_for_another(project):
    project.add("in.csv", "x,c\n1,a\n,b\n3,a\n")
    text = project.declare("in.csv", "impute", *STANDARDIZE, "encode").run("check")
    for line in ("2. learn from train: impute, encode", "3. learn from train: fit-stats", "4. transform and write"):
        assert line in text


def test_compressed_input_is_counted(project):
    project.add("in.csv.gz", gzip.compress(b"x\n1\n3\n"))
    assert "about 2 rows" in project.declare("in.csv.gz", *STANDARDIZE).run("check")


def test_a_column_that_is_not_there_is_found(project):
    project.add("in.csv", "weight\n1\n3\n")
    assert "Did you mean 'weight'?" in project.declare("in.csv", {"log1p": {"columns": "wieght"}}).error("check")


def test_check_fails_where_no_first_image_can_be_read(project):
    project.add("in/a.png", encoded(photo(0)))
    assert project.declare({"path": "in", "bands": [3]}).error("check").startswith("in/a.png: has 3 bands")
