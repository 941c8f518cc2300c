"""Which files are samples, and their splits, classes and masks."""

import os
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import add_all, classes, dot, images, png, tiff, zipped
from project import encoded, photo

TABLE = {"path": "labels.csv", "id": "file", "column": "kind"}


def dots(names):
    return {name: dot(level) for level, name in enumerate(names.split())}


@pytest.mark.parametrize(
    "expected",
    [
        {"train": {"a.png": None, "b.png": None}},
        {"train": {"cat/1.png": "cat", "dog/deep/2.png": "dog"}},
        {"train": {"bus/1.png": "bus", "train/2.png": "train"}},
        {"train": {"pets/all/cat/1.png": "cat", "pets/all/dog/2.png": "dog"}},
        {"train": {"pets/Train/cat/1.png": "cat"}, "valid": {"pets/valid/dog/2.png": "dog"}},
        {"train": {"train/cat/1.png": "cat", "train/dog/2.png": "dog"}, "test": {"test/3.png": None}},
        {"train": {"train/train/cat/1.png": "cat"}, "test": {"test/test/2.png": None}},
        {"train": {"train/bus/1.png": "bus", "train/train/2.png": "train"}, "val": {"val/train/3.png": "train"}},
        {"train": {"train/cat/x/1.png": "cat", "train/dog/2.png": "dog"}, "val": {"val/cat/x/3.png": "cat"}},
    ],
    ids=lambda expected: "+".join(name for own in expected.values() for name in own),
)
def test_folders_give_splits_and_classes(project, expected):
    files = dots(" ".join(name for own in expected.values() for name in own))
    assert classes(add_all(project, files).build("in")) == expected
    project.add("all.zip", zipped(files))
    assert classes(project.build("all.zip")) == expected


def test_a_class_has_one_number_in_all_splits(project):
    add_all(project, dots("train/a/1.png train/b/1.png train/c/1.png val/a/1.png val/c/1.png")).build("in")
    assert project.column("label", "val").tolist() == [0, 2]
    assert project.record("manifest")["splits"]["val"]["classes"] == {"a": 1, "c": 1}


def test_a_mapping_names_the_splits(project):
    add_all(project, dots("x/cat/1.png x/dog/1.png"))
    project.add("holdout.zip", zipped(dots("holdout/1.png")))
    project.build({"path": {"train": "in/x", "later": "holdout.zip"}})
    assert classes(project) == {"train": {"cat/1.png": "cat", "dog/1.png": "dog"}, "later": {"holdout/1.png": None}}


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("in/*.png", ["a.png"]),
        ("in/*/*.png", ["x/b.png", "y[1]/d.png"]),
        ("in/**/[bc].png", ["x/b.png", "x/deep/c.png"]),
        ("in/x*", ["x/b.png", "x/deep/c.png"]),
        ("in/y[1]/*.png", ["d.png"]),
        ("in/x/b.png", ["b.png"]),
    ],
)
def test_globs(project, pattern, ids):
    add_all(project, dots("a.png x/b.png x/deep/c.png y[1]/d.png"))
    assert project.build(pattern).column("id").tolist() == ids


def test_content_chooses_the_codec_and_clutter_is_counted(project):
    add_all(project, {"a/1.JPEG": dot(1), "a/2.Jpeg": dot(2), "b/3": dot(3), "b/4.download": dot(4)})
    clutter = ["a/._1.JPEG", "__MACOSX/a/._1.JPEG", ".ipynb_checkpoints/1.png"]
    clutter += ["b/Thumbs.db", "LICENSE.txt", "notes/README"]
    add_all(project, dict.fromkeys(clutter, b"\0\5\26\7")).build("in")
    assert (images(project).ravel().tolist(), project.column("label").tolist()) == ([1, 2, 3, 4], [0, 0, 1, 1])
    assert re.search(r"ignored +6 ", project.summary)


def test_ids_are_composed_and_in_code_point_order(project):
    add_all(project, dots("e\u0301.png f.png Z.png a-b.png a.png"))
    assert project.build("in").column("id").tolist() == ["Z.png", "a-b.png", "a.png", "f.png", "\xe9.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_that_is_not_utf8(project):
    for folder in ("in", "masks"):
        project.add(os.fsdecode(folder.encode() + b"/caf\xe9.png"), dot(5))
    assert project.build({"path": "in", "masks": "masks"}).column("mask").ravel().tolist() == [5]


@pytest.mark.parametrize("grey", ["0.png", "z.png"])
def test_grey_among_colour_becomes_colour(project, grey):
    add_all(project, {grey: dot(9), "m.png": encoded([[[1, 2, 3]]])}).build("in", "fit-stats")
    assert sorted(images(project).reshape(2, 3).tolist()) == [[1, 2, 3], [9, 9, 9]]
    assert project.fitted("image")["mean"] == [5, 5.5, 6]


def test_depth_joins_eight_and_sixteen_bits(project):
    add_all(project, {"a.png": dot(1), "b.png": png([[300]])}).build({"path": "in", "depth": 16})
    assert images(project).ravel().tolist() == [257, 300]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.png": dot(1), "b.png": png([[1]])},
            "in/a.png holds uint8, but in/b.png holds uint16.\n  Set `depth: 8` or `depth: 16` in load.",
        ),
        (
            {"a.png": dot(1), "b.tif": tiff(np.zeros((1, 1, 5), "u1"))},
            "in/a.png has 1 channel, but in/b.tif has 5.\n  Choose channels with `bands` in load.",
        ),
        (
            {"a.png": dot(1), "b.png": encoded([[1, 2]])},
            "in/a.png is 1 x 1, but in/b.png is 1 x 2. A build needs one size.\n"
            "  Add `resize: {shorter: 256}` and `center-crop: {size: 224}`, or `pad` or `tile`.",
        ),
        (
            dots("cat/1.png 2.png"),
            "there is no label for 'in/2.png', but other images of train have one.\n"
            "  Put such files in a class folder, list them in `labels`, or move them away. "
            "To take only the pictures that a table lists, load the table and name them with `files`; "
            "or give `path: 'FOLDER/{KEY}.*'` and `join` the table.",
        ),
    ],
)
def test_folders_that_do_not_fit_together(project, files, message):
    assert add_all(project, files).declare("in").error() == message


BAD = {"b.jpg": b"", "c.psd": b"8BPS", "d.NEF": tiff(np.zeros((1, 1), "u1")), "e.jpg": b"<html>"}


def test_one_run_lists_every_bad_file(project):
    assert add_all(project, {"a.png": dot(1), **BAD}).declare("in").error() == (
        "in/b.jpg: is empty.\n  Replace or remove it.\n"
        "in/c.psd: is in a picture format that zeromean does not read.\n  Convert it to PNG or TIFF.\n"
        "in/d.NEF: is in a picture format that zeromean does not read.\n"
        "in/e.jpg: is not a picture in any format that zeromean reads.\n  Convert it to PNG or TIFF, or remove it.\n"
        "There are 4 bad files. To leave bad input out, set `on-error: skip` and `max-skipped: 0.8` in load."
    )


def test_skipped_files_are_listed_and_bounded(project):
    bad = BAD | {"f.jpg": encoded(photo(1), "JPEG")[:700]}
    add_all(project, {"z.png": dot(1), **bad})
    assert "more than `max-skipped: 0.05`" in project.declare({"path": "in", "on-error": "skip"}).error()
    project.build({"path": "in", "on-error": "skip", "max-skipped": 0.9})
    assert project.column("id").tolist() == ["z.png"]
    assert all(name in str(project.record("manifest")["skipped"]) for name in bad)


def test_the_same_file_in_two_splits_is_reported(project):
    add_all(project, {"train/a.png": dot(1), "train/b.png": dot(2), "train/c.png": dot(2), "test/z.png": dot(1)})
    duplicates = project.build("in").record("manifest")["duplicates"]
    assert duplicates == {"count": 1, "first": [{"train": "train/a.png", "test": "test/z.png"}]}
    assert "test/z.png" in project.summary


@pytest.mark.parametrize("form", ["train/{}.png", "{}.png", "{}", "./train/{}.png", "C:\\data\\train\\{}.png"])
def test_a_table_gives_labels_by_any_form_of_the_name(project, form):
    add_all(project, dots("train/007.png train/7.png test/9.png"))
    project.add("labels.csv", f"file,kind\n{form.format('7')},NA\n{form.format('007')},dog\n{form.format('8')},dog\n")
    assert classes(project.build({"path": "in", "labels": TABLE})) == {
        "train": {"train/007.png": "dog", "train/7.png": "NA"},
        "test": {"test/9.png": None},
    }
    assert project.record("manifest")["notes"] == ["rows of the label table that name no image: 1"]


def test_a_bad_row_of_the_table_follows_on_error(project):
    add_all(project, dots("a.png")).add("labels.csv", "file,kind\na.png,x\nb.png\n")
    assert project.declare({"path": "in", "labels": TABLE}).error().startswith("labels.csv:3: has 1 cell")
    project.build({"path": "in", "labels": TABLE, "on-error": "skip"})
    assert project.record("manifest")["notes"] == ["bad rows of the table were skipped: 'labels.csv:3'"]


def test_whole_numbers_in_a_table_are_class_numbers(project):
    add_all(project, dots("a.png b.png")).add("labels.csv", "\ufefffile;kind\r\nb.png; 2\r\na.png;10.0\r\n")
    assert project.build({"path": "in", "labels": TABLE}).column("label").tolist() == [10, 2]
    project.add("labels.csv", "file,kind\nb.png,3\na.png,10\n")
    assert project.build({"path": "in", "labels": TABLE}).column("label").tolist() == [10, 3]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,kinds\na.png,x\n", "labels.csv: has no column 'kind'.\n  Did you mean 'kinds'?"),
        (
            "file,kind\na.png,x\na.png,y\n",
            "labels.csv:3: 'a.png' is there twice, first at labels.csv:2, with another 'kind'.\n"
            "  Keep one row for each, or `drop` what differs.",
        ),
        (
            "file,kind\nq.png,x\n",
            "labels.csv: column 'file' names no image: 'q.png' fits none, or several, of names like 'a.png'.\n  "
            "Check `id` in `labels`.",
        ),
        (
            "file,kind\na.png,x\nb.png,\n",
            "there is no label for 'in/b.png', but other images of train have one.\n"
            "  Put such files in a class folder, list them in `labels`, or move them away. "
            "To take only the pictures that a table lists, load the table and name them with `files`; "
            "or give `path: 'FOLDER/{KEY}.*'` and `join` the table.",
        ),
    ],
)
def test_bad_label_tables(project, table, message):
    add_all(project, dots("a.png b.png")).add("labels.csv", table)
    assert project.declare({"path": "in", "labels": TABLE}).error() == message


@pytest.mark.parametrize(
    ("image", "mask", "load"),
    [
        ("in/{}/1.jpg", "masks/{}/1.png", {"path": "in", "masks": "masks"}),
        ("in/{}/1.jpg", "in/masks/{}/1.jpg.png", {"path": "in", "masks": "in/masks"}),
        ("in/{}/images/1.jpg", "in/{}/masks/1.png", {"path": "in/*/images", "masks": "in/*/masks"}),
        ("{}/1.jpg", "masks/{}/1.png", {"path": {"train": "train", "val": "val"}, "masks": "masks"}),
        ("in/{}/1.jpg", "{}-m/1.png", {"path": "in", "masks": {"train": "train-m", "val": "val-m"}}),
    ],
)
def test_masks_are_paired_by_name(project, image, mask, load):
    for level, split in enumerate(["train", "val"]):
        project.add(image.format(split), dot(level))
        project.add(mask.format(split), dot(level + 10))
    project.build(load)
    assert_array_equal([project.column("mask", split).item() for split in ("train", "val")], [10, 11])
    assert not any(label for own in classes(project).values() for label in own.values())


def test_a_split_may_have_no_masks(project):
    add_all(project, dots("train/1.png test/2.png")).add("masks/1.png", dot(7))
    project.build({"path": "in", "masks": {"train": "masks"}})
    assert (project.column("mask").item(), "mask" in np.load(project.out / "test/part-00000.npz")) == (7, False)


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ("a.png", "masks: has no mask for 'b.png'.\n  Give each mask its image's name."),
        ("a.png b.png c.png", "masks: there is no image for 'c.png'.\n  Add the image or remove the mask."),
    ],
)
def test_a_missing_partner(project, masks, message):
    add_all(add_all(project, dots("a.png b.png")), dots(masks), "masks")
    assert project.declare({"path": "in", "masks": "masks"}).error() == message


def test_a_mask_may_say_so_in_its_name(project):
    for name, level in (("a", 1), ("b", 2)):
        project.add(f"in/{name}.jpg", encoded([[9]], "JPEG"))
        project.add(f"masks/{name}_mask.png", encoded([[level]]))
    assert project.build({"path": "in", "masks": "masks"}).column("mask").ravel().tolist() == [1, 2]


def test_ids_are_in_order_by_code_point_across_folders_and_slabs(project, monkeypatch):
    monkeypatch.setattr("zeromean.readers.names._SLAB", 2)
    names = ["a/b.png", "a/b/c.PNG", "a/b-c.png", "a/b0.png", "a-b/z.png", "a0/é.png", "a0/z.png", "B/a.png"]
    for level, name in enumerate(names):
        project.add(f"in/{name}", encoded([[level]]))
        project.add(f"in/{name}.txt", "a note")
    project.build("in")
    assert project.column("id").tolist() == sorted(names)
    assert project.column("image").ravel().tolist() == [names.index(name) for name in sorted(names)]


def test_a_folder_with_records_of_its_own_is_no_build(project):
    add_all(project, {"a/1.png": dot(1), "a/manifest.json": "{}", "a/params.json": "{}", "b/1.png": dot(2)})
    assert project.build("in").column("id").tolist() == ["a/1.png", "b/1.png"]


def test_masks_may_lie_among_the_images(project):
    add_all(project, {"a.png": dot(9), "a_mask.png": dot(1)})
    project.build({"path": "in", "masks": "in/*_mask.png"})
    assert (project.column("id").tolist(), project.column("mask").ravel().tolist()) == (["a.png"], [1])


def test_a_question_mark_stays_within_a_name(project):
    add_all(project, {"a/1.png": dot(1), "a-1.png": dot(2)})
    assert project.build("in/**/a?1.png").column("id").tolist() == ["a-1.png"]


def test_classes_are_counted_after_a_late_tile(project):
    add_all(project, {"a/1.png": encoded(photo(0, (2, 4))), "b/1.png": encoded(photo(1, (2, 4)))})
    project.build("in", "to-unit-range", {"tile": {"size": 2}})
    assert project.record("manifest")["splits"]["train"] == {"rows": 4, "classes": {"a": 2, "b": 2}}


def test_a_split_field_takes_the_usual_spellings(project):
    add_all(project, dots("Training/a.png Testing/b.png later/c.png"))
    assert list(classes(project.build("in/{split}/*.png"))) == ["train", "later", "test"]
