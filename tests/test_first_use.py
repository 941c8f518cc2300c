"""Slips and needs that come up in a first hour with zeromean."""

import io

import numpy as np
import pytest
from project import PIXELS, STANDARDIZE, encoded, photo, read_column

import zeromean


def test_a_scaled_target_may_be_absent_from_held_out_data(project):
    project.add("a.csv", "price,area\n1,10\n3,30\n")
    project.add("b.csv", "area\n40\n")
    both = {"columns": ["price", "area"]}
    project.build(
        {"path": {"train": "a.csv", "test": "b.csv"}, "target": "price"}, {"fit-stats": both}, {"normalize": both}
    )
    assert np.load(project.out / "test/part-00000.npz").files == ["area"]
    project.run("apply", "out", "b.csv", "--out", "new")
    assert read_column(project.root / "new", "area").tolist() == [2]
    with pytest.raises(zeromean.ZeromeanError, match=r"invert\(\{'price': predictions\}\)"):
        zeromean.Transform.load(project.out).invert(np.zeros(2))


def test_init_leaves_no_gap_in_a_category(project):
    project.add("in.csv", "city,x\n" + "Oslo,1.5\nRome,2\n,3\nOslo,4\n" * 3)
    project.run("init", "in.csv")
    project.run("build", "--set", "write.path=out")
    assert project.table()["city=Oslo"] == [1, 0, 1, 1] * 3
    assert "no id or target was guessed" in (project.root / "pipeline.yaml").read_text()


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


def test_check_fails_where_no_first_image_can_be_read(project):
    project.add("in/a.png", encoded(photo(0)))
    assert project.declare({"path": "in", "bands": [3]}).error("check").startswith("in/a.png: has 3 bands")


def test_a_mask_may_say_so_in_its_name(project):
    for name, level in (("a", 1), ("b", 2)):
        project.add(f"in/{name}.jpg", encoded([[9]], "JPEG"))
        project.add(f"masks/{name}_mask.png", encoded([[level]]))
    assert project.build({"path": "in", "masks": "masks"}).column("mask").ravel().tolist() == [1, 2]


def test_serving_takes_an_open_file_and_refuses_channels_first(project):
    image = photo(0, (8, 9))
    project.add("in/a.png", encoded(image))
    transform = zeromean.Transform.load(project.build("in", *PIXELS).out)
    assert np.array_equal(transform.apply(io.BytesIO(encoded(image)))["image"], project.column("image")[0])
    with pytest.raises(zeromean.ZeromeanError, match="Put the channels last"):
        transform.apply(image.transpose(2, 0, 1))


def test_a_kept_fit_never_learns(project):
    project.add("in.csv", "x,y\n1,2\n3,6\n")
    project.build({"path": "in.csv", "target": "y"}, *STANDARDIZE, path="old")
    message = project.declare("in.csv", *STANDARDIZE, top={"params": "old"}).error()
    assert message == 'pipeline.yaml:3: load: old was fitted with `target: "y"`. Match it, or remove `params`.'


def test_a_damaged_manifest_costs_the_user_no_file(project):
    project.add("in.csv", "x\n1\n")
    project.build("in.csv")
    mine = project.add("out/new/part-00000.npz", "mine")
    project.add("out/manifest.json", (project.out / "manifest.json").read_bytes()[:80])
    project.run()
    project.add("out/manifest.json", '{"name": "zeromean"}')
    assert "is no build" in project.error() and mine.read_text() == "mine"


def test_a_fit_for_each_pixel_refuses_another_size(project):
    project.add("in/a.png", encoded(photo(0, (4, 4))))
    project.add("new/a.png", encoded(photo(0, (1, 4))))
    project.build("in", {"fit-stats": {"per": "pixel"}}, "normalize")
    assert "on 4 x 4, but an image is 1 x 4" in project.error("apply", "out", "new", "--out", "applied")


def test_impute_spares_padding_and_large_integers(project):
    project.add("in/a.png", encoded(photo(0, (4, 4))))
    assert "Put it before pad" in project.declare("in", {"pad": {"size": 6}}, "impute").error()
    assert "Put it before center-crop" in project.declare("in", {"center-crop": {"size": 6}}, "impute").error()
    project.add("in.csv", "t,x\n1700000000000000001,\n1700000000000000003,1\n")
    assert "column 't' holds integers too large" in project.declare("in.csv", "impute").error()


def test_held_out_cells_cannot_turn_trains_numbers_into_text(project):
    project.add("a.csv", "x,z\n1,0\n2,10\n")
    project.add("b.csv", "x,z\n1,low\n2,high\n3,mid\n")
    project.declare({"path": {"train": "a.csv", "test": "b.csv"}}, *STANDARDIZE)
    assert project.error().startswith("b.csv:2: column 'z' holds numbers, but this cell is 'low'.")


def test_a_fill_outside_the_unit_range_is_scaled_again(project):
    project.add("in.csv", "x,y\n0,1\n4,1\n,1\n")
    project.build("in.csv", "to-unit-range", {"impute": {"with": -1}}, "to-unit-range")
    assert project.column("x").tolist() == [0.5, 1, 0]


def test_constants_may_be_for_encoded_columns(project):
    project.add("in.csv", "x,c\n1,a\n3,b\n")
    project.build("in.csv", "encode", {"normalize": {"mean": [1, 0.5], "std": [2, 0.5], "columns": ["x", "c=a"]}})
    assert [project.column(name).tolist() for name in ("x", "c=a")] == [[0, 1], [1, -1]]
