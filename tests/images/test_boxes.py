import io
import json

import numpy as np
import pytest
from annotations import SIZE, annotated, blank, coco, voc, yolo
from numpy.testing import assert_allclose
from pictures import add_all, tarred, zipped
from PIL import Image, ImageOps
from project import encoded

import zeromean
from zeromean.readers.boxes import coco as coco_reader

SCENE = {"a.png": [("dog", 10, 20, 110, 30), ("car", 150, 50, 200, 100)], "b.png": [], "c.png": [("ant", 0, 0, 8, 4)]}
LOAD = {"path": "in", "boxes": "notes"}
SKIP = {"on-error": "skip", "max-skipped": 1}
each_format = pytest.mark.parametrize("format", ["coco", "yolo", "voc"])


def add_scene(project, format, scene=SCENE):
    add_all(project, blank(scene))
    return add_all(project, annotated(format, scene), "notes")


def scene_of(project, split="train"):
    rows = zeromean.Dataset(project.out, split)
    return {
        row["id"]: [
            (rows.classes[label], *box.round(3).tolist())
            for label, box in zip(row["box_labels"], row["boxes"], strict=True)
        ]
        for row in rows
    }


def skipped(project):
    return {fault["input"]: fault["reason"] for fault in project.record("manifest")["skipped"]["first"]}


@pytest.mark.parametrize("written", ["npz", "parquet"])
@pytest.mark.parametrize(
    ("format", "classes"),
    [("coco", ("car", "dog", "ant")), ("yolo", ("dog", "car", "ant")), ("voc", ("ant", "car", "dog"))],
)
def test_each_format_gives_the_boxes_and_its_own_order_of_classes(project, format, classes, written):
    add_scene(project, format).build(LOAD, format=written)
    assert scene_of(project) == SCENE
    assert zeromean.Transform.load(project.out).classes == classes
    assert f"3 boxes: {', '.join(f'{name} 1' for name in classes)}" in project.summary


@each_format
@pytest.mark.parametrize(("archive", "pack"), [("all.zip", zipped), ("all.tar", tarred)])
def test_pictures_and_boxes_may_lie_in_one_archive(project, format, archive, pack):
    notes = {f"set/notes/{name}": text.encode() for name, text in annotated(format, SCENE).items()}
    notes = {name.replace("notes/classes", "classes"): text for name, text in notes.items()}
    project.add(archive, pack(notes | {f"set/in/{name}": picture for name, picture in blank(SCENE).items()}))
    assert scene_of(project.build({"path": f"{archive}/set/in", "boxes": f"{archive}/set/notes"})) == SCENE


@each_format
def test_annotations_may_lie_among_the_pictures(project, format):
    add_all(
        project, blank(SCENE) | annotated(format, SCENE) | {"README.txt": "Hello", "._a.txt": b"\0\5", "x.xml": "<a/>"}
    )
    assert scene_of(project.build({"path": "in", "boxes": "in"})) == SCENE


@each_format
@pytest.mark.parametrize("path", ["in", {"train": "in", "val": "in"}])
def test_the_annotations_divide_one_folder_into_splits(project, format, path):
    train, val = {name: SCENE[name] for name in ("a.png", "b.png")}, {"c.png": SCENE["c.png"]}
    add_all(add_all(add_all(project, blank(SCENE)), annotated(format, train), "t"), annotated(format, val), "v")
    project.build({"path": path, "boxes": {"train": "t", "val": "v"}})
    assert (scene_of(project), scene_of(project, "val")) == (train, val)


def test_splits_share_their_classes_by_name_and_one_may_have_no_boxes(project):
    for split in ("train", "val", "test"):
        add_all(project, blank(["a.png"]), f"in/{split}")
    project.add("t.json", coco({"a.png": [("dog", 0, 0, 5, 5)]}, class_ids={"dog": 1, "ant": 3}))
    project.add("v.json", coco({"a.png": [("dog", 1, 1, 5, 5)]}, class_ids={"car": 2, "dog": 7}))
    project.build({"path": "in", "boxes": {"train": "t.json", "val": "v.json"}})
    assert zeromean.Dataset(project.out).classes == ("dog", "car", "ant")
    assert scene_of(project, "val") == {"val/a.png": [("dog", 1, 1, 5, 5)]}
    assert "boxes" not in zeromean.Dataset(project.out, "test")[0]


@pytest.mark.parametrize("names", ["names: [dog, car, no]", "names:\n  1: car\n  0: dog\n  2: no"])
def test_yolo_takes_its_names_from_a_data_yaml_above_the_splits(project, names):
    add_all(project, blank(SCENE), "set/train/images").add("set/data.yaml", names)
    project.add("set/train/labels/c.txt", yolo(SCENE["c.png"]))
    project.build({"path": "set/train/images", "boxes": "set/train/labels"})
    assert scene_of(project) == {"a.png": [], "b.png": [], "c.png": [("no", 0, 0, 8, 4)]}
    assert "have no boxes: 2" in project.summary


@pytest.mark.parametrize(("train", "classes"), [("./split/train/images", ("dog", "car")), ("other/train", ())])
def test_a_data_yaml_further_up_counts_only_if_it_names_the_folder(project, train, classes):
    add_all(project, blank(SCENE), "set/split/train/images").add("set/data.yaml", f"train: {train}\nnames: [dog, car]")
    project.add("set/split/train/labels/c.txt", "1 .5 .5 .2 .2")
    project.build({"path": "set/split/train/images", "boxes": "set/split/train/labels"})
    assert tuple(project.record("params")["loaded"]["box_labels"].get("names", ())) == classes


def test_yolo_says_when_it_finds_no_names(project):
    add_all(project, blank(SCENE), "set/images").add("set/labels/c.txt", "1 .5 .5 .2 .2")
    assert "put a classes.txt" in project.build("set").summary
    project.add("set/_darknet.labels", "dog\ncar")
    assert zeromean.Dataset(project.build("set").out).classes == ("dog", "car")


def test_a_class_keeps_the_name_that_roboflow_gives_the_whole_set_too(project):
    document = json.loads(coco({"a.png": [("dog", 0, 0, 5, 5)]}, class_ids={"dog": 1}))
    whole, dog = {"id": 0, "name": "dog", "supercategory": "none"}, {"id": 1, "name": "dog", "supercategory": "dog"}
    add_all(project, blank(["a.png"])).add("t.json", json.dumps(document | {"categories": [whole, dog]}))
    assert scene_of(project.build({"path": "in", "boxes": "t.json"})) == {"a.png": [("dog", 0, 0, 5, 5)]}


def test_a_split_with_the_boxes_of_other_pictures_can_go_without(project):
    add_all(project, blank(["train/a.png", "test/b.png"]))
    for split in ("train", "test"):
        project.add(f"in/{split}/boxes.json", coco({"a.png": [("dog", 0, 0, 5, 5)]}))
    assert "give load `boxes: {train: in/train/boxes.json}`" in project.declare("in").error()
    project.build({"path": "in", "boxes": {"train": "in/train/boxes.json"}})
    assert "boxes" not in zeromean.Dataset(project.out, "test")[0]


def test_a_polygon_among_yolo_boxes_gives_the_box_around_it(project):
    project.add("in/a.png", encoded(np.zeros((8, 16), np.uint8)))
    project.add("notes/a.txt", "0 .25 .5 .75 .25 .5 1\n")
    load = {"path": "in", "boxes": "notes"}
    assert "does not have five numbers a line" in project.declare(load).error()  # alone, it could be keypoints
    project.add("notes/a.txt", "0 .25 .5 .75 .25 .5 1\n0 .5 .5 .5 .5\n")
    assert project.build(load, format="parquet").table()["boxes"] == [[[4, 2, 12, 8], [4, 2, 12, 6]]]


def test_marks_follow_their_boxes_into_tiles(project):
    document = json.loads(coco(SCENE))
    document["annotations"][1]["iscrowd"] = 1
    add_all(project, blank(SCENE)).add("coco.json", json.dumps(document))
    project.build({"path": "in", "boxes": "coco.json"}, {"tile": {"size": 100}})
    assert [row["box_crowd"].tolist() for row in zeromean.Dataset(project.out)][:2] == [[0], [0, 1]]
    part = "<part><name>tail</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    project.add("notes/c.xml", voc(SCENE["c.png"], more=f"<difficult>1</difficult>{part}"))
    project.build(LOAD)
    assert [row["box_difficult"].tolist() for row in zeromean.Dataset(project.out)] == [[], [], [1]]
    assert scene_of(project)["c.png"] == SCENE["c.png"]


@each_format
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
def test_a_box_stays_on_its_object_under_the_exif_turn(project, format, orientation, drawn_on):
    stored, exif = np.zeros(SIZE), Image.Exif()
    stored[10:30, 20:70], exif[274] = 255, orientation
    photo = Image.open(project.add("in/a.png", encoded(stored, exif=exif)))
    upright = ImageOps.exif_transpose(photo)
    seen = upright if drawn_on == "upright" else photo
    add_all(project, annotated(format, {"a.png": [("dog", *seen.getbbox())]}, seen.size[::-1]), "notes")
    size_tells = format != "yolo" and orientation > 4
    opposite = {"stored": "upright", "upright": "stored"}[drawn_on]
    project.build(LOAD | {"boxes-on": opposite if size_tells else drawn_on})
    assert scene_of(project) == {"a.png": [("dog", *upright.getbbox())]}


def test_a_letterbox_scales_and_shifts_and_a_crop_drops(project):
    add_scene(project, "coco").build(LOAD, {"resize": {"longer": 50}}, {"pad": {"size": [45, 50]}})
    assert scene_of(project)["a.png"] == [("dog", 2.5, 15, 27.5, 17.5), ("car", 37.5, 22.5, 50, 35)]
    project.build(LOAD, {"center-crop": {"size": [97, 97], "round": "down"}})
    assert scene_of(project) == {"a.png": [("dog", 0, 19, 59, 29)], "b.png": [], "c.png": []}


@each_format
@pytest.mark.parametrize("box", [(5, 5, 5, 9), (9, 5, 5, 9), (210, 5, 220, 9)])
def test_a_box_with_no_area_is_a_bad_row(project, format, box):
    add_scene(project, format, SCENE | {"b.png": [("car", 1, 1, 2, 2), ("dog", *box)]})
    file = {"coco": "coco.json", "voc": "notes/b.xml", "yolo": "notes/b.txt"}[format]
    x1, y1, x2, y2 = np.divide(box, [200, 100, 200, 100]) if format == "yolo" else box
    fact = f"has a box with no area within it: number 2 of 2 in {file}, from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g})"
    assert f"in/b.png: {fact}" in project.declare(LOAD).error()
    assert list(scene_of(project.build(LOAD | SKIP))) == ["a.png", "c.png"]


@each_format
def test_an_annotation_for_a_missing_picture_is_a_bad_row(project, format):
    (add_scene(project, format).root / "in/c.png").unlink()
    assert "is annotated in notes, but there is no such picture." in project.declare(LOAD).error()
    assert "33.3%" in project.declare(LOAD | {"on-error": "skip"}).error()
    assert list(scene_of(project.build(LOAD | SKIP))) == ["a.png", "b.png"]
    assert list(skipped(project)) == ["c.png" if format == "coco" else "c.*"]


@pytest.mark.parametrize("format", ["coco", "voc"])
def test_boxes_for_another_size_are_a_bad_row(project, format):
    add_all(add_scene(project, format), blank(["a.png"], (200, 100)))
    assert "in/a.png: is 200 x 100, but its boxes are for 100 x 200" in project.declare(LOAD).error()


def test_what_a_coco_file_leaves_open_is_a_bad_row(project):
    document = json.loads(coco(SCENE))
    document["annotations"][0]["category_id"] = 5
    document["annotations"].append({"image_id": 99, "category_id": 3, "bbox": [0, 0, 1, 1]})
    add_all(project, blank([*SCENE, "d.png"])).add("coco.json", json.dumps(document))
    project.build({"path": "in", "boxes": "coco.json"} | SKIP)
    assert list(scene_of(project)) == ["b.png", "c.png"]
    assert skipped(project) == {
        "(image_id 99)": "has boxes in coco.json, but is not among its `images`.",
        "d.png": "is not listed in coco.json.",
        "a.png": "has a box whose `category_id` is not among the `categories`.",
    }


@pytest.mark.parametrize(
    ("name", "text", "fact"),
    [
        ("a.txt", "0 .1 .1 .2 .1 .9", "in 'a.txt', which does not have five numbers a line."),
        ("a.txt", "0 .5 .5 .2 .2 .45 .45 2 .55 .55 2", "does not have five numbers a line."),
        ("a.txt", "3 .5 .5 .1 .1", "has the class 3."),
        ("a.txt", "0.5 .5 .5 .1 .1", "has the class 0.5."),
        ("a.txt", "0 50 50 10 10", "seems to measure in pixels."),
        ("a.txt", "0 nan .5 .1 .1", "no area"),
        ("a.xml", "<annotation><object>", "in 'a.xml', which is not XML"),
        ("a.xml", "<annotation><object><name>dog</name></object></annotation>", "lacks a name or a number."),
        ("coco.json", coco(SCENE)[:-9], "notes/coco.json: is not valid JSON."),
        ("coco.json", coco(SCENE).replace("bbox", "caption"), "is not a COCO file of boxes"),
        ("coco.json", coco(SCENE).replace("b.png", "a.png"), "several images have the `file_name` 'a.png'."),
        ("coco.json", coco({"x.png": []}), "has boxes for none of the pictures"),
    ],
)
def test_a_bad_annotation_is_named(project, name, text, fact):
    add_scene(project, {"txt": "yolo", "xml": "voc", "json": "coco"}[name.partition(".")[2]]).add(f"notes/{name}", text)
    assert fact in project.declare(LOAD).error()


@each_format
def test_an_edit_decodes_only_its_picture_again(project, format):
    add_scene(project, format).build(LOAD)
    assert "up to date" in project.run()
    edited = SCENE | {"b.png": [("car", 2, 4, 6, 8)]}
    assert "reused 2 images, decoded 1" in add_scene(project, format, edited).run()
    assert scene_of(project) == edited


def test_apply_numbers_new_boxes_by_the_saved_classes(project):
    add_scene(project, "voc").build(LOAD)
    add_all(project, blank(["n.png"]), "new").add("new/n.xml", voc([("dog", 1, 2, 3, 4)]))
    project.run("apply", "out", "new", "--out", "applied", "--set", "load.boxes=new")
    assert zeromean.Dataset(project.root / "applied")[0]["box_labels"].tolist() == [2]
    project.run("apply", "out", "new", "--out", "applied")
    assert list(zeromean.Dataset(project.root / "applied")[0]) == ["id", "image"]


def test_a_table_that_names_the_pictures_takes_no_boxes(project):
    add_scene(project, "coco").add("t.csv", "name,x\na,1\nb,2\n")
    load = {"path": "t.csv", "files": {"image": "in/{name}.png"}, "boxes": "notes"}
    assert "add the table with `join` or `labels`" in project.declare(load).error()


def test_the_format_of_a_path_is_told(project):
    for format in ("coco", "yolo", "voc"):
        add_all(project, annotated(format, SCENE), format)
    add_all(project, blank(SCENE) | {"README.txt": "Hello", "meta.json": "{}"})
    assert "holds no boxes that zeromean reads" in project.declare({"path": "in", "boxes": "in"}).error()
    assert "holds boxes as COCO and VOC and YOLO" in project.declare({"path": "in", "boxes": "."}).error()


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "outline", [[[1.5, 2, 3, 4], [5, 6]], {"counts": "a\\]0[\\", "size": [1, 2]}, [[1], {"x": [2]}]]
)
def test_outlines_are_cut_out_wherever_a_block_ends(monkeypatch, indent, outline):
    document = json.loads(coco(SCENE, segmentation=outline, note='"segmentation": [1], "x":'))
    text = json.dumps(document, indent=indent).encode()
    for block in range(20, 200, 7):
        monkeypatch.setattr(coco_reader, "_BLOCK", block)
        files = coco_reader.Coco(io.BytesIO(text), "x").file_set(("dog", "car", "ant"))
        for boxes, expected in zip(files.read_each(list(SCENE)), SCENE.values(), strict=True):
            assert_allclose(boxes.corners, np.reshape([box[1:] for box in expected], (-1, 4)))


def test_outlines_are_not_kept_in_memory():
    text = coco(SCENE, segmentation=[[1.25] * 10_000]).encode()
    assert len(coco_reader._without_outlines(io.BytesIO(text))) < 1000
