"""Images in npy, npz, IDX and Parquet."""

import gzip
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pictures import add_all, classes, dot, images, npy, npz, zipped
from project import read_column

GREY = np.random.default_rng(0).integers(256, size=(12, 5, 6), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(12, 5, 6, 3), dtype=np.uint8)
LABELS = np.arange(12, dtype=np.uint8) % 3


def idx(array):
    return gzip.compress(struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes())


@pytest.mark.parametrize(
    "stored",
    [COLOUR, np.moveaxis(COLOUR, 3, 1), np.asfortranarray(COLOUR), COLOUR.astype(">u2"), COLOUR.astype("f2")],
    ids=["last", "first", "fortran", "big-endian", "half"],
)
def test_npy_in_any_arrangement(project, stored):
    project.add("a.npy", npy(stored))
    assert_array_equal(images(project.build("a.npy")), COLOUR)


@pytest.mark.parametrize(
    "files",
    [
        {"a.npz": npz(x_train=GREY, y_train=LABELS, x_test=GREY[:2], y_test=LABELS[1:3])},
        {
            "train.npz": npz(np.savez_compressed, images=GREY, labels=LABELS[:, None], classes=np.array(["a", "b"])),
            "test.npz": npz(images=GREY[:2], labels=LABELS[1:3]),
        },
        {
            "train/x.npy": npy(GREY),
            "train/y.npy": npy(LABELS),
            "test/x.npy": npy(GREY[:2]),
            "test/y.npy": npy([1.0, 2]),
        },
        {"a.zip": zipped({"train.npz": npz(x=GREY, y=LABELS), "test.npz": npz(x=GREY[:2], y=LABELS[1:3])})},
        {
            "train-images-idx3-ubyte.gz": idx(GREY),
            "train-labels-idx1-ubyte.gz": idx(LABELS),
            "t10k-images-idx3-ubyte.gz": idx(GREY[:2]),
            "t10k-labels-idx1-ubyte.gz": idx(LABELS[1:3]),
        },
    ],
    ids=["keys", "files", "folders", "zipped", "idx"],
)
def test_names_tell_splits_and_labels(project, files):
    add_all(project, files).build("in")
    assert_array_equal(images(project)[..., 0], GREY)
    assert_array_equal(project.column("label"), LABELS)
    assert project.column("label", "test").tolist() == [1, 2]


def test_an_array_that_could_be_the_labels_is_mentioned(project):
    project.add("a.npz", npz(x=GREY, kind=LABELS))
    notes = project.build("a.npz").record("manifest")["notes"]
    assert notes == ["a.npz:x has no labels; to use 'a.npz:kind', name it in `labels`"]


def test_labels_may_be_named(project):
    add_all(project, {"a.npz": npz(x=GREY[:2], kind=np.array(["b", "a"])), "a.npy": npy(GREY), "b.idx.gz": idx(LABELS)})
    assert classes(project.build({"path": "in/a.npz", "labels": "kind"})) == {
        "train": {"a.npz:x#000000000": "b", "a.npz:x#000000001": "a"}
    }
    assert_array_equal(project.build({"path": "in/a.npy", "labels": "in/b.idx.gz"}).column("label"), LABELS)


def test_unclear_channels_need_a_layout(project):
    project.add("a.npy", npy(stored := COLOUR[:, :3, :5]))
    assert project.declare("a.npy").error() == (
        "a.npy: in the shape (12, 3, 5, 3) the channels could be first or last.\n"
        "  Set `layout` in load: `nchw`, `nhwc`, or `ndhw` for volumes."
    )
    assert_array_equal(images(project.build({"path": "a.npy", "layout": "hwc"})), stored)
    assert_array_equal(project.build({"path": "a.npy", "layout": "chw"}).column("image"), stored)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", npy(GREY)[:-1], "a.npy: claims the shape (12, 5, 6), but has only 487 bytes."),
        ("a.npy", npy([{}]), "a.npy: holds pickled objects, which are never loaded."),
        (
            "a.npz",
            npz(x=GREY, z=GREY),
            "a.npz: 'a.npz:x', 'a.npz:z' could all be the rows.\n  Name one, as in `path: a.npz/x`.",
        ),
        ("a.npz", npz(x=GREY, y=LABELS[1:]), "a.npz:y: is (11,), but a.npz:x has 12 rows."),
        (
            "a.npy",
            npy(np.zeros((32, 32, 3))),
            "a.npy: the shape (32, 32, 3) does not look like (count, height, width).",
        ),
        ("a.npy", npy(np.zeros(9)), "a.npy: has no stack of images or vectors: a.npy is (9,)."),
        ("a.npy", npy(np.zeros((9, 2), complex)), "a.npy: holds complex128."),
    ],
    ids=["cut", "pickle", "two", "count", "single", "flat", "complex"],
)
def test_bad_arrays(project, name, content, message):
    project.add(name, content)
    assert project.declare(name).error().startswith(message)


def test_measurements_stay_numbers(project):
    project.add("a.npz", npz(x=GREY, y=LABELS / 2 - 1))
    assert_array_equal(project.build("a.npz").column("label"), LABELS / 2 - 1)


@pytest.mark.parametrize("files", [{"x.npy": npy(GREY)}, {"x0.npy": npy(GREY), "x1.npy": npy(GREY)}], ids=len)
def test_a_grey_stack_is_never_taken_for_one_image(project, files):
    assert "`layout: nhw`" in add_all(project, files).declare({"path": "in", "layout": "chw"}).error()
    assert len(images(project.build({"path": "in", "layout": "nhw"}))) == 12 * len(files)
    assert project.build({"path": "in/{name}.npy", "layout": "chw"}).column("image").shape == (len(files), 12, 5, 6)


def test_a_fit_of_grey_images_takes_a_stack_under_any_layout(project):
    add_all(project, {"a.npy": npy(GREY[..., None]), "new.npy": npy(GREY)}).build({"path": "in/a.npy", "layout": "hwc"})
    project.run("apply", "out", "in/new.npy", "--out", "new")
    assert_array_equal(read_column(project.root / "new", "image")[:, 0], GREY)


def hugging_face(project, name, contents, labels):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["dog", "cat"]}}
    table = pa.table(
        {"image": [{"bytes": content, "path": "x.png"} for content in contents], "label": labels},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pq.write_table(table, project.add(f"in/data/{name}-00000-of-00001.parquet", b""), row_group_size=2)


def test_parquet_as_hugging_face_stores_it(project):
    hugging_face(project, "train", map(dot, [5, 6, 7]), [1, 0, 1])
    hugging_face(project, "test", [dot(8)], [-1])
    found = classes(project.build("in"))
    assert {split: list(own.values()) for split, own in found.items()} == {
        "train": ["cat", "dog", "cat"],
        "test": [None],
    }
    assert images(project).ravel().tolist() == [5, 6, 7]


def test_a_parquet_row_with_no_bytes_is_a_bad_file(project):
    hugging_face(project, "train", [dot(1), None], [0, 1])
    message = project.declare("in").error()
    assert message.startswith("in/data/train-00000-of-00001.parquet#000000001: holds no image bytes.")
