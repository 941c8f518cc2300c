"""A stage that chooses rows acts where it stands."""

import numpy as np
import pytest
from pictures import dot
from project import STANDARDIZE, encoded, photo, read_column, series

SMALL = {"filter": {"keep": "x < 10"}}


def test_fits_after_it_see_fewer_rows_and_fits_before_it_see_all(project):
    project.add("in.csv", series([1, 3, 50]))
    assert project.build("in.csv", SMALL, "fit-stats").fitted("x")["mean"] == 2
    assert "filter dropped 1" in project.summary
    assert project.build("in.csv", "fit-stats", SMALL).fitted("x")["mean"] == 18
    project.build("in.csv", *STANDARDIZE, {"filter": {"keep": "x < 0"}}, "fit-stats")
    assert project.fitted("x")["count"] == 2
    project.run("apply", "out", "in.csv", "--out", "new")
    assert len(read_column(project.root / "new", "x")) == 3


def test_it_moves_no_row_to_another_split(project):
    project.add("in.csv", series(range(40)))
    split = {"split": {"train": 0.5, "test": 0.5}}
    test = project.build("in.csv", split).column("x", "test")
    for stages in ([SMALL, split], [split, SMALL], [{"filter": {"keep": "x < 20"}}, split, SMALL, "shuffle"]):
        assert sorted(project.build("in.csv", *stages).column("x", "test")) == test[test < 10].tolist()


def test_a_file_whose_row_is_dropped_first_is_never_read(project):
    project.add("in/a.png", dot(1))
    project.add("in.csv", "name,x\na,1\ngone,99\n")
    load = {"path": "in.csv", "files": {"image": "in/{name}.png"}}
    assert project.build(load, SMALL).column("name").tolist() == ["a"]
    assert "is up to date" in project.run()


@pytest.mark.parametrize("before", [[], ["log1p"]], ids=["while-decoding", "late"])
def test_pictures_are_judged_at_the_size_that_they_have_there(project, before):
    for name, size in {"a": (20, 20), "b": (4, 4), "c": (20, 20)}.items():
        project.add(f"in/{name}.png", encoded(photo(0, size)))
    wide = {"filter": {"keep": "width(image) > 10"}}
    assert project.build("in", *before, wide).column("id").tolist() == ["a.png", "c.png"]
    project.build("in", *before, wide, {"resize": {"size": [2, 2]}})
    assert project.column("image").shape == (2, 3, 2, 2)


def test_blank_tiles_go_and_a_scene_is_judged_whole_before_it_is_tiled(project):
    project.add("in/a.png", encoded(np.array([[0, 0, 0, 9]] * 2)))
    blank, tile = {"filter": {"keep": "std(image) > 0"}}, {"tile": {"size": 2}}
    assert project.build("in", tile, blank).column("id").tolist() == ["a.png#y00000-x00002"]
    assert len(project.build("in", blank, tile).column("id")) == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [({"keep": "x > 9"}, "filter: leaves no rows."), ({"keep": "x > 0", "splits": "tset"}, "there is no split 'tset'")],
)
def test_mistakes(project, options, said):
    project.add("in.csv", series([1, 2]))
    assert said in project.declare("in.csv", {"filter": options}).error()
