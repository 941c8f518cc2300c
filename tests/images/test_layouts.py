"""A layout is read right, or it is asked about with lines that work. It is never read in another way."""

import gzip
import json
import os
import posixpath
import random
import re
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from pictures import add_all, classes, dot, zipped
from project import encoded, photo, series

SIDE, STRAY = 16, 200


def picture(number, format="PNG"):
    """A photo whose first pixel tells its number."""
    pixels = photo(number, (SIDE, SIDE))
    pixels[0, 0] = number
    return encoded(pixels, format)


def mask(number):
    return encoded(np.tri(SIDE) * number)


def tree(names):
    """Photos, and masks for the names that end in `!`. A mask has the number of the last photo before it."""
    files, number = {}, 0
    for name in names.split():
        number += not name.endswith("!")
        files[name.removesuffix("!")] = mask(number) if name.endswith("!") else picture(number)
    return files


def rows_of(project):
    """Each photo's number, with its split, its class and the number of its mask, or of its box."""
    names = project.record("params")["loaded"].get("label", {}).get("names")
    rows = {}
    for split in project.record("manifest")["splits"]:
        for row in pq.read_table(project.out / split).to_pylist():
            label = names[row["label"]] if names and "label" in row else row.get("label")
            assert row["image"][0] not in rows
            box = round(row["boxes"][0][2] * 8) if row.get("boxes") else None
            rows[row["image"][0]] = split, label, max(row["mask"]) if "mask" in row else box
    return rows


def built(project, load):
    return rows_of(project.build(load, format="parquet"))


def remedies(message):
    """The options under each `For ...` of a question."""
    blocks = re.split(r"\n  For .*, give `load`:", message)[1:]
    return [yaml.safe_load(block) for block in blocks]


SPLITS = [
    (None, None),
    ("train", "test"),
    ("Training", "Testing"),
    ("train2017", "val2017"),
    ("seg_train", "seg_test"),
    ("TrainSet", "DevSet"),
    ("split=train", "split=valid"),
    ("train", "unlabeled"),
    ("lernen", "pruefen"),
]
#: The folders of an image, and the name of its mask.
SHAPES = [
    ("{split}/{label}/{name}.png", None),
    ("{split}/{label}/images/{name}.png", None),
    ("{label}/{split}/{name}.png", None),
    ("{split}/JPEGImages/{name}.png", None),
    ("{split}/images/{name}.png", "{split}/masks/{name}.png"),
    ("{split}/kuvat/{name}.png", "{split}/alueet/{name}.png"),
    ("img/{split}/{name}.png", "ann/{split}/{name}_L.png"),
    ("{split}/{label}/{name}.png", "{split}/{label}/{name}_mask.png"),
    ("{split}/{name}_sat.png", "{split}/{name}_alue.png"),
    ("{split}/{label}/images/{name}.png", "{split}/{label}/gt/{name}.png"),
    ("images/{split}/{label}/{name}.png", "labels/{split}/{label}/{name}.png"),
    ("{split}/images/{name}.png", "{split}/labels/{name}.txt"),
    ("images/{split}/{name}.png", "labels/{split}/{name}.txt"),
    ("{split}/JPEGImages/{name}.png", "{split}/Annotations/{name}.xml"),
    ("{split}/{label}/{name}.png", "{split}/{label}/{name}.xml"),
    ("{split}/{name}.png", "annotations/{split}_instances.json"),
    ("{split}/{name}.png", "{split}/_annotations.coco.json"),
    ("{split}/{name}.png", "{split}_labels.csv"),
    ("{split}/images/{name}.png", "{split}/list.tsv"),
]
NAMES = ["{count}", "{number:04}", "IMG_{number}", "{label} ({count})", "x{number}f{number}", "2024-01-{number:02}"]


def voc(number):
    corners = f"<xmin>0</xmin><ymin>0</ymin><xmax>{number / 8}</xmax><ymax>4</ymax>"
    return f"<annotation><object><name>x</name><bndbox>{corners}</bndbox></object></annotation>"


def yolo(number):
    return f"0 {number / 16 / SIDE} 0.5 {number / 8 / SIDE} 0.5\n"


def coco(numbers):
    """`numbers` has the number of each picture's name."""
    images = [{"id": number, "file_name": name} for name, number in numbers.items()]
    boxes = [{"image_id": number, "category_id": 1, "bbox": [0, 0, number / 8, 4]} for number in numbers.values()]
    return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "x"}]})


def table(numbers):
    return "file,label\n" + "".join(f"{name},{ANIMALS[number % 2]}\n" for name, number in numbers.items())


def headless(numbers):
    return table(numbers).partition("\n")[2].replace(",", "\t")


ANIMALS = ["cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"]
#: What a companion holds, by its suffix. The first kinds have a file for each picture, and the others one a split.
BY_PICTURE, BY_SPLIT = {"png": mask, "xml": voc, "txt": yolo}, {"json": coco, "csv": table, "tsv": headless}


def random_tree(seed):
    """The files, what each photo truly is, and whether the names say enough to tell."""
    chance = random.Random(seed)
    splits, (image, partner), style = SPLITS[seed % len(SPLITS)], SHAPES[seed % len(SHAPES)], chance.choice(NAMES)
    wrapper = chance.choice(["", "", "archive/", "Set 1/data/"])
    is_known = splits[1] not in ("unlabeled", "pruefen")
    if splits[0] == "lernen":  # without classes that recur below them, these are two classes as far as anyone can tell
        image, partner = chance.choice([SHAPES[0], SHAPES[7]])
    suffix = partner and partner.rpartition(".")[2]
    files, truth = {"README.md": b"# A set", f"{wrapper}.DS_Store": b"\0"}, {}

    def add(pattern, content, **fields):
        files[wrapper + posixpath.normpath(pattern.format(**fields)).lstrip("/_")] = content

    labels = ANIMALS[: chance.choice([2, 2, 3, 8])]
    for is_train, split in zip((True, False), dict.fromkeys(splits), strict=False):
        numbers = {}
        for label, count in (
            (label, count) for label in labels for count in range(chance.randint(2, 3) + 2 * is_train)
        ):
            number = len(truth) + 1
            name = style.format(count=count if "label" in image else number, number=number, label=label)
            fields = {"split": split or "", "label": label, "name": name}
            add(image, picture(number), **fields)
            numbers[f"{name}.png"] = number
            if suffix in BY_PICTURE:
                add(partner, BY_PICTURE[suffix](number), **fields)
            is_tabled = suffix in ("csv", "tsv")
            known_label = ANIMALS[number % 2] if is_tabled else label if "label" in image else None
            truth[number] = is_train, known_label, number if partner and not is_tabled else None
        if suffix in BY_SPLIT:
            add(partner, BY_SPLIT[suffix](numbers), split=split or "")
    if splits[0] == "train" and chance.random() < 0.5:
        add("docs/teaser.png", picture(STRAY))
        is_known = False
    return files, truth, is_known, chance.random() < 0.3


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAYOUT_SEEDS", 60))))
def test_a_random_tree_gives_the_clean_result_or_remedies_that_work(project, seed):
    files, truth, is_known, is_packed = random_tree(seed)
    project.add("in.zip", zipped(files)) if is_packed else add_all(project, files)
    load = {"path": "in.zip" if is_packed else "in"}
    outcome = project.declare(load, format="parquet").call("build", "--workers", 1)
    if not outcome.status:
        assert {number: (row[0] == "train", *row[1:]) for number, row in rows_of(project).items()} == truth
        return
    assert not is_known, outcome.err
    for options in reversed(remedies(outcome.err)):
        project.declare(load | options, format="parquet").run("build", "--workers", 1)
    # The first remedy is the likeliest: it fits just what is train's, and loses no label, mask or box.
    train = {number: (True, *row[1:]) for number, row in rows_of(project).items() if row[0] == "train"}
    assert train == {number: row for number, row in truth.items() if row[0]}, outcome.err


def trained(label=None, mask=None):
    return "train", label, mask


QUESTIONS = {
    "a folder beside splits": (
        "train/1.png test/2.png extra/3.png",
        {1: trained(), 2: ("test", None, None)},
        {1: trained(), 2: ("test", None, None), 3: ("extra", None, None)},
        {1: trained("train"), 2: trained("test"), 3: trained("extra")},
    ),
    "a split beside classes": (
        "cat/1.png dog/2.png test/3.png",
        {1: trained("cat"), 2: trained("dog"), 3: ("test", None, None)},
        {1: trained("cat"), 2: trained("dog"), 3: trained("test")},
    ),
    "two folders of one split": (
        "trainA/1.png trainB/2.png testA/3.png testB/4.png",
        {1: trained()},
        {1: trained(), 2: ("trainB", None, None), 3: ("testA", None, None), 4: ("testB", None, None)},
        {1: trained("A"), 2: trained("B"), 3: ("test", "A", None), 4: ("test", "B", None)},
        {1: trained("trainA"), 2: trained("trainB"), 3: trained("testA"), 4: trained("testB")},
    ),
    "twin trees": (
        "lernen/a/1.png lernen/b/2.png lernen/b/3.png pruefen/a/4.png pruefen/b/5.png",
        {1: trained("a"), 2: trained("b"), 3: trained("b"), 4: ("pruefen", "a", None), 5: ("pruefen", "b", None)},
        {
            1: trained("lernen"),
            2: trained("lernen"),
            3: trained("lernen"),
            4: trained("pruefen"),
            5: trained("pruefen"),
        },
        {1: trained("a"), 2: trained("b"), 3: trained("b"), 4: trained("a"), 5: trained("b")},
    ),
    "classes within classes": (
        "train/fruit/fig/1.png train/fruit/nut/x/2.png train/dairy/ei/3.png "
        "test/fruit/fig/4.png test/fruit/nut/x/5.png",
        {1: trained("fig"), 2: trained("x"), 3: trained("ei"), 4: ("test", "fig", None), 5: ("test", "x", None)},
        {
            1: trained("fruit"),
            2: trained("fruit"),
            3: trained("dairy"),
            4: ("test", "fruit", None),
            5: ("test", "fruit", None),
        },
    ),
    "a trainer's output beside splits": (
        "train/1.png valid/2.png runs/train/3.png runs/val/4.png",
        {1: trained(), 2: ("valid", None, None)},
        {1: trained(), 2: ("valid", None, None), 3: ("runs", "train", None), 4: ("runs", "val", None)},
    ),
    "parts of a download": (
        "images_1/1.png images_2/2.png",
        {1: trained("images_1"), 2: trained("images_2")},
        {1: trained(), 2: trained()},
    ),
    "held-out folders that train lacks": (
        "train/a/1.png train/b/2.png test/all/3.png",
        {1: trained("a"), 2: trained("b"), 3: ("test", "all", None)},
        {1: trained("a"), 2: trained("b"), 3: ("test", None, None)},
    ),
    "a loose picture": (
        "a/1.png b/2.png preview.png",
        {1: trained("a"), 2: trained("b")},
        {1: trained(), 2: trained(), 3: trained()},
    ),
    "some masks missing": (
        "images/1.png masks/1.png! images/2.png masks/2.png! images/3.png",
        {1: trained(None, 1), 2: trained(None, 2)},
        {1: trained(), 2: trained(), 3: trained()},
    ),
    "two kinds of masks": (
        "img/1.png gt/1_ids.png! gt/1_color.png! img/2.png gt/2_ids.png! gt/2_color.png!",
        {1: trained(None, 1), 2: trained(None, 2)},
        {1: trained(None, 1), 2: trained(None, 2)},
        {1: trained(), 2: trained()},
    ),
    "a split wrapped in its own name": (
        "seg_train/seg_train/a/1.png seg_train/seg_train/b/2.png seg_test/seg_test/a/3.png seg_pred/seg_pred/4.png",
        {1: trained("a"), 2: trained("b"), 3: ("test", "a", None)},
        {1: trained("a"), 2: trained("b"), 3: ("test", "a", None), 4: ("seg_pred", None, None)},
    ),
    "two kinds of masks in cities that number alike": (
        " ".join(
            f"img/{city}/{city}_1.png gt/{city}/{city}_1_a.png! gt/{city}/{city}_1_b.png!" for city in ("ay", "ulm")
        ),
        {1: trained("ay", 1), 2: trained("ulm", 2)},
        {1: trained("ay", 1), 2: trained("ulm", 2)},
        {1: trained("ay"), 2: trained("ulm")},
    ),
    "mirrored photos": (
        "A/oslo.png A/rome.png B/oslo.png B/rome.png",
        {1: trained(), 2: trained()},
        {1: trained(), 2: trained()},
        {1: trained("A"), 2: trained("A"), 3: trained("B"), 4: trained("B")},
    ),
}


@pytest.mark.parametrize("case", QUESTIONS)
def test_each_printed_remedy_works_when_pasted(project, case):
    names, *results = QUESTIONS[case]
    asked = add_all(project, tree(names)).error("init", "in")
    message = project.declare("in").error()
    assert asked.startswith(message)
    assert len(remedies(message)) == len(results), message
    for options, expected in zip(remedies(message), results, strict=True):
        assert built(project, {"path": "in"} | options) == expected, options


def test_predictions_and_augmented_copies_stay_out_of_a_remedy(project):
    names = "train/image/1.png train/label/1.png! train/image/2.png train/label/2.png! test/1.png test/1_predict.png! "
    names += "test/2.png test/2_predict.png! train/aug/image_1_7.png train/aug/mask_1_7.png! volume.png"
    options = remedies(add_all(project, tree(names)).declare("in").error())
    results = [built(project, load) for load in options]
    assert {1: trained(None, 1), 2: trained(None, 2), 3: ("test", None, None), 4: ("test", None, None)} in results


def test_masks_of_some_test_pictures_are_not_offered_for_train(project):
    names = "train/good/0.png train/good/1.png test/good/0.png "
    names += "test/cut/0.png ground_truth/cut/0_mask.png! test/bent/0.png ground_truth/bent/0_mask.png!"
    masked, alone = remedies(add_all(project, tree(names)).declare("in").error())
    good = {1: trained("good"), 2: trained("good")}
    assert built(project, masked) == good | {4: ("test", "cut", 4), 5: ("test", "bent", 5)}
    assert built(project, alone) == good | {
        3: ("test", "good", None),
        4: ("test", "cut", None),
        5: ("test", "bent", None),
    }


def test_a_text_file_labels_the_split_that_has_no_class_folders(project):
    add_all(
        project, tree("train/n1/images/n1_0.png train/n2/images/n2_0.png val/images/val_0.png val/images/val_1.png")
    )
    notes = {"train/n1/n1_boxes.txt": "n1_0.png\t0\t1\t9\t9\n", "words.txt": "n1\tcat\n", "wnids.txt": "n1\nn2\n"}
    add_all(project, notes | {"val/val_annotations.txt": "val_0.png\tn2\t0\t3\t8\t9\nval_1.png\tn1\t5\t2\t7\t8\n"})
    assert built(project, "in") == {1: trained("n1"), 2: trained("n2"), 3: ("val", "n2", None), 4: ("val", "n1", None)}
    (project.root / "pipeline.yaml").unlink()
    project.run("init", "in")
    project.run("build")


@pytest.mark.parametrize(
    ("annotations", "results"),
    [
        ({"a.xml": voc(1), "b.xml": voc(2), "a.txt": yolo(3), "b.txt": yolo(4)}, [(1, 2), (3, 4), (None, None)]),
        ({"a.xml": voc(1)}, [(1, None), (None, None)]),
        (
            {"v1.json": coco({"a.png": 1, "b.png": 2}), "v2.json": coco({"a.png": 3, "b.png": 4})},
            [(1, 2), (3, 4), (None, None)],
        ),
    ],
    ids=["two-formats", "some-pictures", "two-files"],
)
def test_boxes_that_leave_a_choice_are_asked_about_by_every_command(project, annotations, results):
    asked = add_all(project, tree("a.png b.png") | annotations).error("init", "in")
    message = project.declare("in").error()
    assert asked == project.error("stats", "in") and asked.startswith(message)
    found = [built(project, {"path": "in"} | options) for options in remedies(message)]
    assert found == [{1: trained(None, first), 2: trained(None, second)} for first, second in results]


def test_folders_of_labels_divide_one_folder_of_pictures(project):
    add_all(project, tree("images/a.png images/b.png") | {"labels/train/a.txt": yolo(1), "labels/val/b.txt": yolo(2)})
    assert built(project, "in") == {1: trained(None, 1), 2: ("val", None, 2)}


def test_pictures_outside_the_folders_of_data_yaml_are_no_data(project):
    add_all(project, tree("train/images/a.png valid/images/b.png runs/detect/train/plot.png"))
    add_all(project, {"train/labels/a.txt": yolo(1), "valid/labels/b.txt": yolo(2)})
    assert remedies(project.declare("in").error())
    project.add("in/data.yaml", "train: ../train/images\nval: ./valid/images\ntest: ../test/images\nnames: [x]\n")
    assert built(project, "in") == {1: trained(None, 1), 2: ("valid", None, 2)}
    assert "left out 'runs/detect/train/plot.png', outside the folders that data.yaml names" in project.summary
    add_all(project, {"more/images/c.png": picture(4), "more/labels/c.txt": yolo(4)})
    assert remedies(project.error())


def test_the_set_as_it_was_before_its_split_never_joins_train(project):
    files = tree("split/train/images/a.png split/valid/images/b.png")
    files |= {"split/train/labels/a.txt": yolo(1), "split/valid/labels/b.txt": yolo(2)}
    add_all(project, files | {re.sub(r"split/\w+", "train", name): content for name, content in files.items()})
    expected = {1: trained(None, 1), 2: ("valid", None, 2)}
    with_boxes, without = remedies(project.declare("in").error())
    assert built(project, with_boxes) == expected
    assert built(project, without) == {1: trained(), 2: ("valid", None, None)}
    project.add("in/data.yaml", "train: ./split/train/images\nval: ./split/valid/images\n")
    assert built(project, "in") == expected
    project.add("in/train/images/a.png", picture(1)[:-1] + b"!")  # of the same name and size, but no copy
    assert remedies(project.error())


@pytest.mark.parametrize(
    ("figure", "readme"),
    [("logo.png", "![A logo](./logo.png)"), ("assets/logo.png", '<img width=9 src="assets/logo.png">')],
)
def test_the_figures_of_a_readme_are_no_data(project, figure, readme):
    add_all(project, tree(f"cat/1.png cat/2.png dog/3.png {figure}") | {"README.md": f"![](cat/1.png) {readme}"})
    assert built(project, "in") == {1: trained("cat"), 2: trained("cat"), 3: trained("dog")}
    assert f"left out {figure!r}, shown in the README" in project.summary


def test_a_folder_that_the_readme_shows_is_no_class_if_the_classes_lie_deeper(project):
    readme = ".. image:: https://raw.githubusercontent.com/a/b/main/Some%20Examples/d.png\n"
    add_all(project, tree("Dataset/cat/a.png Dataset/cat/b.png Dataset/dog/c.png") | {"README.rst": readme})
    add_all(project, {"Some Examples/d.png": picture(4)})
    assert built(project, "in") == {1: trained("cat"), 2: trained("cat"), 3: trained("dog")}


def test_annotations_in_another_format_are_not_ignored_unasked(project):
    add_all(project, tree("image/a.png image/b.png") | {"groundTruth/a.mat": "MATLAB", "image/b.xmp": "<x/>"})
    message = project.declare("in").error()
    assert "'groundTruth/a.mat' seem to annotate the pictures" in message
    assert [built(project, load) for load in remedies(message)] == [{1: trained(None), 2: trained(None)}]


def test_the_data_may_lie_beside_the_test_folder_of_some_code(project):
    add_all(project, tree(" ".join(f"set/{number}.png" for number in range(11)) + " tool/test/a.png"))
    assert sorted(built(project, remedies(project.declare("in").error())[0])) == list(range(1, 12))


def test_a_folder_that_is_shown_whole_may_be_a_small_class_or_none(project):
    add_all(project, tree("cat/a.png cat/b.png dog/c.png img/banner.png") | {"README.md": "![](img/banner.png)"})
    message = project.declare("in").error()
    assert "'in/img/banner.png' may be no data" in message
    assert built(project, remedies(message)[-1])[4] == trained("img")


def test_the_classes_may_lie_within_one_of_two_folders(project):
    add_all(project, tree("Dataset/cat/a.png Dataset/dog/b.png Examples/c.png"))
    assert built(project, remedies(project.declare("in").error())[0]) == {1: trained("cat"), 2: trained("dog")}


def test_a_remedy_brings_back_no_file_that_was_left_out(project):
    add_all(project, tree("set1/a.png set2/b.png set2/c.png top.png") | {"README.md": "![](top.png)"})
    for load in remedies(project.declare("in").error()):
        assert list(built(project, load)) == [1, 2, 3]
    for load in remedies(project.declare("in/*/[ab]*.png").error()):
        assert list(built(project, load)) == [1, 2]


@pytest.mark.parametrize("others", ["", "robin.png wren.png", "9e107d9d372bb682.png e4d909c290d0fb1c.png"])
def test_a_figure_is_asked_about_where_no_picture_is_numbered(project, others):
    add_all(project, tree(f"{others} overview.png") | {"README.md": "![](overview.png)"})
    message = project.declare("in").error()
    assert "'in/overview.png' may be no data" in message
    assert len(built(project, remedies(message)[-1])) == len(others.split()) + 1


@pytest.mark.parametrize(
    ("readme", "link"),
    [("cat/README.md", "all.png"), ("README.md", "cat/all.png"), ("doc/readme.md", "../cat/all.png")],
)
def test_a_montage_among_numbered_samples_is_asked_about(project, readme, link):
    add_all(project, tree("cat/c1.png cat/c2.PNG dog/d1.png cat/all.png") | {readme: f"![]({link})"})
    without, whole = remedies(project.declare("in").error())
    samples = {1: trained("cat"), 2: trained("cat"), 3: trained("dog")}
    assert built(project, without) == samples
    assert built(project, whole) == samples | {4: trained("cat")}


def test_leaving_out_a_montage_keeps_the_splits(project):
    files = tree("train/cat/1.png train/cat/2.png train/dog/3.png test/cat/4.png train/cat/all.png")
    add_all(project, files | {"README.md": "![](train/cat/all.png)"})
    expected = {1: trained("cat"), 2: trained("cat"), 3: trained("dog"), 4: ("test", "cat", None)}
    assert built(project, remedies(project.declare("in").error())[0]) == expected


def test_no_glob_leaves_out_a_montage_by_bringing_back_a_figure(project):
    files = tree("cat/1.png cat/2.png dog/3.png cat/all.png assets/fig1.png")
    add_all(project, files | {"README.md": "![](cat/all.png) ![](assets/fig1.png)"})
    message = project.declare("in").error()
    assert "move each out of the folder" in message and len(remedies(message)) == 1


@pytest.mark.parametrize(
    ("shown", "other"),
    [
        ("10.png", "2.png"),
        ("9e107d9d372bb682.png", "e4d909c290d0fb1c.png"),
        ("6F1C2A9E-B7D3-4C55-8A0E-3D9F71B2C4E8.png", "0b8e54d1-2fa6-49c7-b31d-e6a70c5f9d42.png"),
    ],
)
def test_a_readme_may_show_one_of_a_series(project, shown, other):
    add_all(project, tree(f"{shown} {other}") | {"README.md": f"![]({shown})"})
    assert len(built(project, "in")) == 2


def test_a_loose_picture_can_be_left_out_with_its_mask(project):
    add_all(project, tree("cat/a.png cat/a_mask.png! dog/b.png dog/b_mask.png! c.png c_mask.png!"))
    classes, _ = remedies(project.declare("in").error())
    assert built(project, classes) == {1: trained("cat", 1), 2: trained("dog", 2)}


def test_a_held_out_split_keeps_the_labels_that_lie_beside_its_folder(project):
    add_all(project, tree("images/a.png val_images/b.png") | {"labels/a.txt": yolo(1), "val_labels/b.txt": yolo(2)})
    [load] = remedies(project.declare("in").error())
    assert built(project, load) == {1: trained(None, 1), 2: ("val", None, 2)}


def test_two_folders_of_train_can_be_joined_with_their_classes(project):
    add_all(project, tree("TrainData/cat/a.png TrainData/dog/b.png ExtraTrain/dog/c.png ValData/cat/d.png"))
    add_all(project, {"ExtraVal/dog/e.png": picture(5)})
    together = remedies(project.declare("in").error())[-1]
    train = {1: trained("cat"), 2: trained("dog"), 3: trained("dog")}
    assert built(project, together) == train | {4: ("val", "cat", None), 5: ("val", "dog", None)}


def test_a_coco_file_counts_though_its_name_is_hidden(project):
    boxes = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1 / 8, 1]}]
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": "x"}]
    document = json.dumps({"images": images, "categories": categories, "annotations": boxes})
    add_all(project, tree("a.png") | {".annotations.coco.json": document})
    assert built(project, "in") == {1: trained(None, 1)}


def test_plots_among_the_labels_hide_none_of_them(project):
    add_all(project, tree("images/train/a.png images/val/b.png labels/plots/all.png"))
    add_all(project, {"labels/train/a.txt": yolo(1), "labels/val/b.txt": yolo(2)})
    expected = {1: trained(None, 1), 2: ("val", None, 2)}
    assert built(project, remedies(project.declare("in").error())[0]) == expected
    project.add("in/data.yaml", "train: images/train\nval: images/val\n")
    assert built(project, "in") == expected


def test_the_plots_of_several_runs_do_not_outrank_the_data(project):
    data = " ".join(f"train/cat/{name}.png" for name in "abcdef") + " valid/cat/g.png"
    add_all(project, tree(f"{data} runs/train/x.png runs/val/y.png runs/test/z.png"))
    assert remedies(project.declare("in").error())[0] == {"path": {"train": "in/train", "valid": "in/valid"}}


def test_a_class_that_is_named_like_a_split_keeps_its_boxes(project):
    add_all(project, tree("train/flask/a.png train/test_tube/b.png test/flask/c.png"))
    add_all(project, {"train/flask/a.txt": yolo(1), "train/test_tube/b.txt": yolo(2), "test/flask/c.txt": yolo(3)})
    found = built(project, {"path": {"train": "in/train", "test": "in/test"}})
    assert found == {1: trained("flask", 1), 2: trained("test_tube", 2), 3: ("test", "flask", 3)}


def test_numbers_that_only_resemble_yolo_are_ignored(project):
    assert built(add_all(project, tree("a.png") | {"a.txt": "1 40 30 200 100"}), "in") == {1: trained()}


def test_json_that_only_resembles_coco_is_ignored(project):
    captions = json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"caption": "A cat."}]})
    assert built(add_all(project, tree("a.png") | {"texts.json": captions}), "in") == {1: trained()}


def test_pictures_that_show_the_same_are_asked_about_though_numbered(project):
    for number in range(5):
        project.add(f"in/day/{number}.png", encoded(photo(number, (SIDE, SIDE))))
        project.add(f"in/night/{number}.png", encoded(photo(number, (SIDE, SIDE)) // 3))
    pair, *_ = remedies(project.error("stats", "in").partition("\nHere")[0])
    project.build(pair)
    assert (project.column("image2") == project.column("image") // 3).all()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("mask/1.png mask/2.png nomask/3.png", {1: trained("mask"), 2: trained("mask"), 3: trained("nomask")}),
        ("ab1x1.png ab2x1.png cd1x1.png cd2x1.png", dict.fromkeys(range(1, 5), trained())),
        ("with_mask/1.png without_mask/1.png", {1: trained("with_mask"), 2: trained("without_mask")}),
        (
            "bullet_train/1.png test_tube/2.png cup/3.png",
            {1: trained("bullet_train"), 2: trained("test_tube"), 3: trained("cup")},
        ),
        ("train_1.png train_2.png test_1.png", {1: trained(), 2: trained(), 3: ("test", None, None)}),
        (
            "train/n1/images/1.png train/n2/images/2.png val/images/3.png",
            {1: trained("n1"), 2: trained("n2"), 3: ("val", None, None)},
        ),
        (
            "train/train/a/1.png train/val/a/2.png test/3.png",
            {1: trained("a"), 2: ("val", "a", None), 3: ("test", None, None)},
        ),
        ("train/1.png trainannot/1.png! val/2.png valannot/2.png!", {1: trained(None, 1), 2: ("val", None, 2)}),
        ("train/image/1.png train/label/1.png! test/1.png", {1: trained(None, 1), 2: ("test", None, None)}),
        ("x/img_1.png x/mask_1.png! x/img_2.png x/mask_2.png!", {1: trained("x", 1), 2: trained("x", 2)}),
        ("a/1.png a_GT/1.png! b/1.png b_GT/1.png!", {1: trained("a", 1), 2: trained("b", 2)}),
        (
            "u/u_1_7.png u/u_2_7.png v/v_1_7.png v/v_2_7.png",
            {1: trained("u"), 2: trained("u"), 3: trained("v"), 4: trained("v")},
        ),
        ("p1/scan.png p1/mask.png! p2/scan.png p2/mask.png!", {1: trained(None, 1), 2: trained(None, 2)}),
        ("A/1.png label/1.png! A/2.png label/2.png! B/1.png B/2.png", {1: trained(None, 1), 2: trained(None, 2)}),
    ],
)
def test_layouts_that_need_no_question(project, names, expected):
    rows = built(add_all(project, tree(names)), "in")
    assert rows == ({number: trained(None, row[2]) for number, row in expected.items()} if "x/" in names else expected)


def test_one_picture_in_two_encodings_is_two_samples_if_only_letters_of_the_name_differ(project):
    add_all(project, {f"{kind}{number}.png": picture(number) for kind in ("basi", "basn") for number in range(4)})
    assert len(project.build("in").column("id")) == 8


def test_lists_of_names_give_the_splits(project):
    add_all(project, tree("images/a/1.png images/a/2.png images/b/3.png"))
    add_all(project, {"meta/train.txt": "a/1\nb/3\n", "meta/test.txt": "a/2\n"})
    assert built(project, "in") == {1: trained("a"), 2: ("test", "a", None), 3: trained("b")}
    project.add("in/meta/train.txt", "a/1\n")
    [lists] = remedies(project.error())
    assert built(project, {"path": "in"} | lists) == {1: trained("a"), 2: ("test", "a", None)}
    assert "pictures on no split list are left out: 1" in project.summary
    assert "in/images: holds no split lists." in project.declare({"path": "in", "lists": "in/images"}).error()


def boxes_and_their_tables(project, **numbers_by_table):
    add_all(project, {f"images/p{number}.png": picture(number) for number in range(1, 5)})
    add_all(project, {f"annotations/p{number}.xml": voc(number) for number in range(1, 5)})
    for name, numbers in numbers_by_table.items():
        lines = "".join(f"x,p{number}.png,0\n" for number in numbers)
        project.add(f"in/data/{name}_labels.csv", f"class,filename,xmin\n{lines}")


def test_tables_of_boxes_give_the_splits(project):
    boxes_and_their_tables(project, train=[1, 1, 2, 4], test=[3], all=[1, 1, 2, 3, 4])
    assert built(project, "in") == {1: trained(mask=1), 2: trained(mask=2), 3: ("test", None, 3), 4: trained(mask=4)}


@pytest.mark.parametrize(("train", "fitted"), [([1, 1, 2], [1, 2]), ([1, 1, 2, 3, 4], [1, 2, 4])])
def test_tables_of_boxes_that_do_not_name_each_picture_once_are_asked_about(project, train, fitted):
    boxes_and_their_tables(project, train=train, test=[3])
    by_tables, undivided = (built(project, {"path": "in"} | load) for load in remedies(project.declare("in").error()))
    assert by_tables == {number: trained(mask=number) for number in fitted} | {3: ("test", None, 3)}
    assert undivided == {number: trained(mask=number) for number in range(1, 5)}


def test_a_file_of_splits_that_is_not_read_is_asked_about(project):
    add_all(project, tree("images/a.png masks/a.png! images/b.png masks/b.png!") | {"splits.json": '{"test": ["b"]}'})
    message = project.declare("in").error()
    assert "'splits.json' may give splits, but is not read" in message
    [whole] = remedies(message)
    assert built(project, whole) == {1: trained(mask=1), 2: trained(mask=2)}


def test_classes_in_file_names_get_a_pattern_that_works(project):
    add_all(project, tree("cat.1.png cat.2.png dog.3.png dog.4.png"))
    assert built(project, "in") == dict.fromkeys(range(1, 5), trained())
    load = yaml.safe_load(re.search(r"If those are classes, give load `(.*)`", project.summary)[1])
    assert built(project, load) == {1: trained("cat"), 2: trained("cat"), 3: trained("dog"), 4: trained("dog")}


def test_each_split_may_have_a_list_of_any_name(project):
    add_all(project, tree("a.png b.png c.png"))
    project.add("fold1.txt", "b\n")
    assert built(project, {"path": "in", "lists": {"val": "fold1.txt"}}) == {
        1: trained(),
        2: ("val", None, None),
        3: trained(),
    }
    project.add("fold1.txt", "d\n")
    assert "fold1.txt: names none of the pictures." in project.error()


def test_a_line_that_names_a_sample_holds_out_each_of_its_pictures(project):
    add_all(project, tree("p/7_left.png p/7_right.png p/8_left.png p/8_right.png"))
    add_all(project, {"trainval.txt": "p/7.png\n", "test.txt": "p/8.png\n"})
    assert built(project, "in") == {1: trained("p"), 2: trained("p"), 3: ("test", "p", None), 4: ("test", "p", None)}
    assert built(project, {"path": "in/p/*_left.png", "lists": "in"}) == {1: trained(), 3: ("test", None, None)}


@pytest.mark.parametrize("path", ["in", "in.zip"])
@pytest.mark.parametrize("count", [8, 9], ids=["all-listed", "one-on-no-list"])
def test_each_remedy_for_a_whole_voc_download_keeps_its_splits(project, path, count):
    main = {"train": [1, 2, 3, 7], "val": [4, 5, 6, 8]}
    segmentation = {"train": [1, 4], "val": [2, 5]}
    files = {}
    for number in range(1, count + 1):
        files[f"JPEGImages/2007_{number:06}.png"] = picture(number)
        files[f"Annotations/2007_{number:06}.xml"] = voc(number)
    for number in (1, 2, 4, 5):
        files[f"SegmentationClass/2007_{number:06}.png"] = mask(number)
        files[f"SegmentationObject/2007_{number:06}.png"] = mask(number + 10)
    for task, lists in {"Main": main, "Segmentation": segmentation, "Layout": {"train": [1], "val": [4]}}.items():
        for split, numbers in (lists | {"trainval": lists["train"] + lists["val"]}).items():
            files[f"ImageSets/{task}/{split}.txt"] = "".join(f"2007_{number:06}\n" for number in numbers)
    add_all(project, files).add("in.zip", zipped(files))

    def rows(lists, detail):
        return {number: (split, None, detail(number)) for split in lists for number in lists[split]}

    options = remedies(project.declare(path).error())
    assert not any("on-error" in load for load in options)
    assert [built(project, load) for load in options] == [
        rows(segmentation, lambda number: number),
        rows(segmentation, lambda number: number + 10),
        rows(main, lambda number: number),
        rows(main, lambda number: None),
    ]


@pytest.mark.parametrize(
    ("names", "others"),
    [
        ("images/a.png images/b.png images/c.png", {"notes/a.xml": voc(1)}),
        ("images/a.png images/b.png images/c.png", {"t.csv": "f,x\na.png,1\na.png,2\nb.png,3\nc.png,3\n"}),
        ("images_1/a.png images_1/b.png images_2/c.png", {}),
        ("images/a.png masks/a.png! images/b.png masks/b.png! images/c.png", {}),
    ],
    ids=["boxes", "table", "classes", "masks"],
)
def test_no_remedy_loses_the_split_lists(project, names, others):
    add_all(project, tree(names) | others | {"train.txt": "a\nc\n", "val.txt": "b\n"})
    options = remedies(project.declare("in").error())
    assert options
    for load in options:
        rows = built(project, {"path": "in"} | load)
        assert (rows[1][0], rows[2][0]) == ("train", "val"), load


@pytest.mark.parametrize(
    ("names", "tables", "expected"),
    [
        (
            "train/7.png train/8.png test/9.png",
            {"train.csv": "id,breed\n7,pug\n8,fox\n", "sample_submission.csv": "id,breed\n9,pug\n"},
            {1: trained("pug"), 2: trained("fox"), 3: ("test", None, None)},
        ),
        (
            "train_images/a.png train_images/b.png test_images/c.png",
            {"train.csv": "code,age,grade\na,30,4\nb,50,0\n", "test.csv": "code,age\nc,40.5\n"},
            {1: trained(4), 2: trained(0), 3: ("test", None, None)},
        ),
        (
            "train/1.png train/2.png test/1.png",
            {
                "train/metadata.csv": "file_name,label\n1.png,x\n2.png,y\n",
                "test/metadata.csv": "file_name,label\n1.png,y\n",
            },
            {1: trained("x"), 2: trained("y"), 3: ("test", "y", None)},
        ),
        (
            "a.png b.png",
            {"metadata.jsonl": '{"f": "a.png", "label": 3}\n{"f": "b.png", "label": 1}\n'},
            {1: trained(3), 2: trained(1)},
        ),
        ("cat/0.png dog/1.png", {"classes.csv": "name,legs\ncat,4\ndog,4\n"}, {1: trained("cat"), 2: trained("dog")}),
        (
            "cat/a.png dog/b.png",
            {"list.csv": "path,class\ncat/a.png,0\ndog/b.png,1\n"},
            {1: trained("cat"), 2: trained("dog")},
        ),
        (
            "images/a.png images/b.png images/c.png",
            {"train.csv": "name,label\nc,5\na,6\n", "test.csv": "name\nb\n"},
            {1: trained(6), 2: ("test", None, None), 3: trained(5)},
        ),
    ],
)
def test_a_table_that_names_the_pictures_beside_it(project, names, tables, expected):
    assert built(add_all(project, tree(names) | tables), "in") == expected


@pytest.mark.parametrize(
    ("table", "rows"),
    [("f,x\na.png,1\n", [1, 1, 2]), ("f,x\na.png,1\na.png,2\nb.png,3\n", [3, 2]), ("city,x\nOslo,1\n", [1, 2])],
    ids=["some-pictures", "several-rows-each", "no-pictures"],
)
def test_a_table_that_does_not_fit_the_pictures_is_asked_about(project, table, rows):
    message = add_all(project, tree("a.png b.png") | {"t.csv": table}).declare("in").error()
    for options, count in zip(remedies(message), rows, strict=True):
        assert project.build({"path": "in"} | options).record("manifest")["splits"]["train"]["rows"] == count


def test_a_table_among_loose_pictures_that_cannot_be_read_says_why(project):
    files = tree("a.png b.png") | {"t.csv": "f,who\na.png,José\nb.png,Zoë\n".encode("cp1252")}
    assert "t.csv:2: is not UTF-8" in add_all(project, files).declare("in").error()


def test_a_second_column_of_parquet_is_a_mask_if_it_looks_like_one(project):
    def column(make):
        return [{"bytes": make(number), "path": None} for number in (1, 2)]

    pq.write_table(pa.table({"alue": column(mask), "kuva": column(picture)}), project.root / "a.parquet")
    assert built(project, "a.parquet") == {1: trained(None, 1), 2: trained(None, 2)}
    pq.write_table(pa.table({"image": column(picture), "label": column(picture)}), project.root / "a.parquet")
    assert "mask" not in project.build("a.parquet", format="parquet").table()


def test_tables_beside_train_are_asked_about(project):
    add_all(project, {"train.csv": series([0, 2]), "other.csv": series([10]), "sample_submission.csv": "id\n1\n"})
    means = [project.build(load, "fit-stats").fitted("x")["mean"] for load in remedies(project.declare("in").error())]
    assert means == [1, 1, 4]
    (project.root / "in/other.csv").rename(project.root / "in/dev.csv")
    assert project.build("in").column("x", "dev").tolist() == [10]


@pytest.mark.parametrize(
    ("format", "log"), [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/x"), ("Iceberg", "metadata/v1.metadata.json")]
)
def test_tables_with_versions_are_refused_by_name(project, format, log):
    pq.write_table(pa.table({"x": [1]}), project.add("in/t/data/0.parquet", b""))
    project.add(f"in/t/{log}", "{}")
    assert f"is a table of {format}" in project.declare("in").error()


def test_torchvisions_mnist_has_each_file_twice(project):
    for split, level in (("train", 1), ("t10k", 2)):
        images = struct.pack(">4I", 0x803, 1, 5, 5) + bytes([level] * 25)
        for name, content in {"images-idx3": images, "labels-idx1": struct.pack(">2I", 0x801, 1) + b"\7"}.items():
            project.add(f"in/MNIST/raw/{split}-{name}-ubyte", content)
            project.add(f"in/MNIST/raw/{split}-{name}-ubyte.gz", gzip.compress(content))
    project.build("in")
    assert [project.column(name, "test").ravel()[-1:].tolist() for name in ("image", "label")] == [[2], [7]]
    assert len(project.column("id")) == 1


def test_archives_that_wrap_their_classes(project):
    project.add("in/p1.zip", zipped({"p1/cat/1.png": dot(1), "p1/dog/2.png": dot(2)}))
    project.add("in/p2.zip", zipped({"p2/cat/3.png": dot(3)}))
    assert list(classes(project.build("in"))["train"].values()) == ["cat", "dog", "cat"]


@pytest.mark.parametrize(("name", "content"), [("preview.png", dot(9)), ("notes.csv", "a,b\n1,2\n")])
def test_a_lone_file_does_not_win_over_an_archive(project, name, content):
    add_all(project, {"all.zip": zipped(tree("a/1.png b/2.png")), name: content})
    assert built(project, "in") == {1: trained("a"), 2: trained("b")}


def test_a_split_that_is_still_packed_is_asked_about(project):
    add_all(project, tree("train/a/1.png train/b/2.png") | {"test.zip": zipped({"a/3.png": picture(3)})})
    both, train = remedies(project.declare("in").error())
    assert built(project, both) == built(project, train) | {3: ("test", "a", None)}


def test_one_table_in_two_formats_is_asked_about(project):
    add_all(project, {"a.csv": series([1, 2]), "a.tsv": series([1, 2])})
    columns = [project.build(load).column("x").tolist() for load in remedies(project.declare("in").error())]
    assert columns == [[1, 2], [1, 2]]


def test_a_table_labels_the_archives_beside_it(project):
    files = {"train.zip": zipped(tree("a.png b.png")), "labels.csv": "id,kind\na,x\nb,y\n"}
    assert built(add_all(project, files), "in") == {1: trained("x"), 2: trained("y")}


def test_a_cache_among_the_input_drops_no_class(project):
    add_all(project, tree("a/1.png b/2.png")).declare("in", top={"cache": "in/b"}, format="parquet")
    for _ in range(2):
        project.run()
        assert rows_of(project) == {1: trained("a"), 2: trained("b")}


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
@pytest.mark.parametrize(
    ("link", "target", "train", "test"),
    [
        ("data", "real", "data", "real/held/b.csv"),
        ("data", "real", "real", "data/h*/*.csv"),
        ("data", "real/held", "real", "data"),
        ("b.csv", "real/held/b.csv", "real", "b.csv"),
        ("real/c.csv", "held/b.csv", "real/*.csv", "real/held"),
        ("real/more", "held", "real", "real/held"),
    ],
)
def test_a_held_out_file_stays_out_through_any_link(project, link, target, train, test):
    add_all(project, {"a.csv": series([1, 3]), "held/b.csv": series([1000])}, "real")
    (project.root / link).symlink_to(target)
    assert project.build({"path": {"train": train, "test": test}}, "fit-stats").fitted("x")["mean"] == 2


def test_a_held_out_folder_stays_out_within_an_archive(project):
    project.add("a.zip", zipped(tree("a/1.png b/2.png later/a/3.png")))
    assert built(project, {"path": {"train": "a.zip", "test": "a.zip/later"}})[3] == ("test", "a", None)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
@pytest.mark.parametrize("command", ["stats", "init"])
def test_latin_1_names(project, command):
    for name, content in tree("caf#/images/th#.png caf#/masks/th#.png! tea/images/2.png tea/masks/2.png!").items():
        project.add(os.fsdecode(f"in/{name}".encode().replace(b"#", b"\xe9")), content)
    project.run(command, "in")
    assert built(project, "in") == {1: trained("caf\\xe9", 1), 2: trained("tea", 2)}


def test_the_masks_of_two_observers_are_offered_in_turn(project):
    for number in (1, 2, 3):
        masks = {f"eye{number}_1stHO.png": mask(number), f"eye{number}_2ndHO.png": mask(number + 3)}
        add_all(project, {f"eye{number}.bmp": picture(number, "BMP")} | masks)
    first, second, *_ = remedies(project.declare("in").error())
    assert built(project, first) == {number: trained(None, number) for number in (1, 2, 3)}
    assert built(project, second) == {number: trained(None, number + 3) for number in (1, 2, 3)}


@pytest.mark.parametrize(
    "forms", ["{}.png {}_1.png!", "{}_0.png {}_1.png! {}_2.png!", "s{}.png s{}A1.png! s{}A2.png! s{}A3.png!"]
)
def test_masks_are_noticed_whatever_their_names(project, forms):
    add_all(project, tree(" ".join(forms.replace("{}", str(number)) for number in range(1, 13))))
    message = project.declare("in").error()
    assert "looks like a mask of" in message
    pairs, every_picture = remedies(message)
    assert built(project, pairs) == {number: trained(None, number) for number in range(1, 13)}
    assert len(project.build(every_picture).column("id")) == 12 * len(forms.split())


def test_masks_that_their_suffix_gives_away_are_offered_with_patterns(project):
    for number in range(1, 13):
        add_all(project, {f"{number}.bmp": picture(number, "BMP"), f"{number}_1.png": mask(number)})
    pairs, *_ = remedies(project.declare("in").error())
    assert built(project, pairs) == {number: trained(None, number) for number in range(1, 13)}


def test_nameless_masks_are_noticed_though_most_are_blank(project):
    for number in range(100, 140):
        add_all(project, {f"{number}.png": picture(number), f"{number}_1.png": mask(number if number % 7 == 0 else 0)})
    assert "looks like a mask of" in project.declare("in").error()


def test_a_placeholder_among_photos_is_no_mask(project):
    add_all(project, {f"{number:02}.png": picture(number) if number % 2 else mask(9) for number in range(24)})
    assert len(project.build("in").column("id")) == 24


def test_blank_tiles_among_photos_are_no_masks(project):
    blank = encoded(np.zeros((SIDE, SIDE, 3)))
    add_all(project, {f"{number:02}.png": picture(number) if number % 2 else blank for number in range(24)})
    assert len(project.build("in").column("id")) == 24


def test_a_folder_is_not_offered_without_the_annotations_beside_it(project):
    add_all(project, tree(" ".join(f"images/{number}.png" for number in range(11)) + " val_images/a.png"))
    add_all(project, {"labels/0.txt": yolo(1)})
    assert {"path": "in/images"} not in remedies(project.declare("in").error())


def test_a_folder_of_images_within_a_split_of_boxes_is_no_class(project):
    add_all(project, tree("train/a.png val/b.png val/images/c.png"))
    add_all(project, {"train/a.txt": yolo(1), "val/b.txt": yolo(2), "val/images/c.txt": yolo(3)})
    assert built(project, "in") == {1: trained(None, 1), 2: ("val", None, 2), 3: ("val", None, 3)}
