import numpy as np
import pytest
from annotations import SIZE, blank, coco
from numpy.testing import assert_allclose
from pictures import add_all
from PIL import Image
from project import encoded

import zeromean

BOX = [110, 30, 140, 45]


def built(project, *stages, **load):
    add_all(project, blank(["a.png"])).add("coco.json", coco({"a.png": [("dog", *BOX)]}))
    project.build({"path": "in", "boxes": "coco.json", **load}, *stages)
    return zeromean.Transform.load(project.out), zeromean.Dataset(project.out), project.root / "in/a.png"


@pytest.mark.parametrize(
    "stages",
    [
        [],
        [{"resize": {"longer": 75}}, {"pad": {"size": 80}}],
        [{"resize": {"shorter": 64}}, {"center-crop": {"size": 61, "round": "down"}}, "to-unit-range"],
        [{"pad": {"size": 201}}, "to-unit-range", {"resize": {"size": [30, 70]}}],
    ],
)
def test_written_boxes_come_back_to_where_they_were_drawn(project, stages):
    transform, rows, photo = built(project, *stages)
    found = transform.invert({"boxes": rows[0]["boxes"], "scores": [0.9]}, source=photo)
    assert_allclose(found["boxes"], np.float32([BOX]), atol=1e-3, strict=True)
    assert found["scores"] == [0.9]


def test_the_way_back_goes_by_the_new_photo_and_drops_no_box(project):
    transform, *_ = built(project, {"resize": {"longer": 50}}, {"pad": {"size": 50}})
    tall = np.zeros((500, 100), np.uint8)  # becomes 50 x 10, from column 20 on
    found = transform.invert({"boxes": [[21, 5, 35, 10], [0, 0, 9, 9]]}, source=tall)["boxes"]
    assert found.tolist() == [[10, 50, 100, 100], [0, 0, 0, 90]]
    assert transform.invert({"boxes": []}, source=tall)["boxes"].shape == (0, 4)


def test_boxes_come_back_from_tiles(project):
    transform, rows, photo = built(project, {"resize": {"shorter": 50}}, {"tile": {"size": 40, "stride": 30}})
    by_tile = transform.invert({"boxes": [row["boxes"] for row in rows]}, source=photo)["boxes"]
    assert [found.tolist() for found in by_tile] == [[], [BOX], [[120, 30, 140, 45]], [], [], []]
    assert transform.invert(rows[1], source=photo)["boxes"].tolist() == [BOX]
    places = transform.apply(photo)["place"]
    assert transform.invert({"boxes": [[0, 0, 1, 1]], "place": places[5]}, source=photo)["boxes"].tolist() == [
        [120, 60, 122, 62]
    ]
    some = transform.invert({"boxes": [[[0, 0, 1, 1]]] * 2, "place": places[[3, 0]]}, source=photo)["boxes"]
    assert np.concatenate(some).tolist() == [[0, 60, 2, 62], [0, 0, 2, 2]]


@pytest.mark.parametrize(("boxes_on", "expected"), [("upright", [90, 0, 100, 20]), ("stored", [0, 0, 20, 10])])
def test_a_turned_photo_gets_its_boxes_as_its_annotations_lie(project, boxes_on, expected):
    transform, *_ = built(project, {"resize": {"size": [10, 10]}}, **{"boxes-on": boxes_on})
    exif = Image.Exif()
    exif[274] = 6
    found = transform.invert({"boxes": [[9, 0, 10, 1]]}, source=encoded(np.zeros(SIZE), exif=exif))
    assert found["boxes"].tolist() == [expected]


@pytest.mark.parametrize(
    ("values", "source", "message"),
    [
        ({"boxes": [BOX]}, None, "needs the photo"),
        ({"boxes": [BOX]}, "in/a.png", "there are 2 tiles, but boxes for 1"),
        ({"boxes": [BOX, BOX]}, "in/a.png", "got single boxes"),
        ({"boxes": [BOX], "place": "#y1-x1"}, "in/a.png", "has no tile '#y1-x1'"),
        ({"boxes": [[[1, 2, 3]], []]}, "in/a.png", r"\(count, 4\)"),
        ({"boxes": [BOX]}, "gone.png", "gone.png: cannot be read"),
        ({"box_labels": [1]}, "in/a.png", "`source` is for boxes"),
    ],
)
def test_what_cannot_come_back_is_refused(project, values, source, message):
    transform, *_ = built(project, {"tile": {"size": 100}})
    with pytest.raises(zeromean.ZeromeanError, match=message):
        transform.invert(values, source=source and project.root / source)


def test_a_source_with_its_channels_first_and_a_row_in_place_of_a_mask_are_refused(project):
    transform, _, photo = built(project, {"resize": {"longer": 75}})
    channels = transform.plan.loaded["image"].shape[2]
    with pytest.raises(zeromean.ZeromeanError, match="Put the channels last"):
        transform.invert({"boxes": [BOX]}, source=np.zeros((channels, 100, 200), np.uint8))
    with pytest.raises(zeromean.ZeromeanError, match="as one dict"):
        transform.apply(photo, {"age": 61})


@pytest.mark.parametrize(
    "stages", [[{"resize": {"longer": 75}}, "to-unit-range", {"pad": {"size": 80}}], [{"tile": {"size": 100}}]]
)
def test_apply_moves_boxes_as_the_build_does(project, stages):
    transform, rows, photo = built(project, *stages)
    row = transform.apply({"image": photo, "boxes": [BOX], "box_labels": [1]})
    assert "box_crowd" not in row and "boxes" not in transform.apply(photo)
    for name in ("boxes", "box_labels"):
        for moved, written in zip(row[name] if "place" in row else [row[name]], rows[:][name], strict=True):
            assert_allclose(moved, written, strict=True)
    with pytest.raises(zeromean.ZeromeanError, match="a number for each box"):
        transform.apply({"image": photo, "boxes": [BOX], "box_labels": [1, 2]})
    assert len(transform.apply({"image": photo, "boxes": []})["boxes"]) == (2 if "place" in row else 0)
