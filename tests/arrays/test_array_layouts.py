"""Vectors, signals and volumes, in stacks or one a file."""

import json

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import add_all, npy, npz, zipped
from project import STANDARDIZE, read_column

import zeromean
from zeromean.readers.arrays import blocks, labels

#: A layout, the lengths of its axes, the order that puts the channels last, and the column.
STACKS = [
    (None, (9, 4), (0, 1), "features"),
    ("nt", (9, 7), (0, 1), "features"),
    ("nct", (9, 2, 7), (0, 2, 1), "features"),
    ("nwh", (9, 5, 7), (0, 2, 1), "image"),
    ("ncdhw", (9, 2, 3, 4, 5), (0, 2, 3, 4, 1), "image"),
    ("nthwc", (9, 3, 4, 5, 2), (0, 1, 2, 3, 4), "image"),
]


def standardized(values):
    axes = tuple(range(values.ndim - 1))
    return (values - np.nanmean(values, axes)) / np.nanstd(values, axes)


@pytest.mark.parametrize(("layout", "shape", "order", "column"), STACKS, ids=[str(stack[0]) for stack in STACKS])
@pytest.mark.parametrize(("one_a_file", "dtype", "format"), [(False, ">i2", "parquet"), (True, "f4", "npz")])
def test_every_door_gives_the_same(project, layout, shape, order, column, one_a_file, dtype, format):
    stored = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    values = stored.transpose(order).astype(float)
    values = values if "c" in (layout or "c") else values[..., None]
    if one_a_file:
        add_all(project, {f"{'ab'[row > 4]}/{row}.npy": npy(stored[row]) for row in range(9)})
        layout = (layout or "nc")[1:]
    else:
        add_all(project, {"x.npy": npy(stored), "y.npy": npy(np.array(list("aaaaabbbb")))})
    options = ["--set", f"load.layout={layout}"] if layout else []

    project.declare({"path": "in", "layout": layout}, *STANDARDIZE, layout="hwc", format=format).run("check")
    project.run()
    built = project.column(column)
    assert_allclose(built, standardized(values), atol=1e-5)
    assert project.column("label").tolist() == [0] * 5 + [1] * 4
    assert "up to date" in project.run()

    project.run("apply", "out", "in", "--out", "new")
    assert_array_equal(read_column(project.root / "new", column), built)
    transform, rows = zeromean.Transform.load(project.out), zeromean.Dataset(project.out)
    assert rows.classes == ("a", "b")
    assert_array_equal(rows[3][column], built[3])
    assert_array_equal(transform.apply({column: values[3].astype(dtype)})[column], built[3])
    assert_allclose(transform.invert({column: built})[column], values, atol=1e-4)
    if one_a_file:
        assert_array_equal(transform.apply(project.root / "in/a/3.npy")[column], built[3])

    project.run("report", "out")
    [figures] = json.loads(project.run("stats", "in", "--json", *options)).values()
    assert_allclose(figures["mean"], values.reshape(-1, values.shape[-1]).mean(0))
    (project.root / "pipeline.yaml").unlink()
    project.run("init", "in", *options)
    assert "normalize" in (project.root / "pipeline.yaml").read_text()
    project.run()


def test_blocks_share_their_classes_and_types(project, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_ROWS", 2)
    vectors = np.arange(10.0).reshape(5, 2)
    names = np.array([b"dog", b"dog", b"cat", b"eel", b"cat"])
    project.add("a.npz", npz(x_train=vectors, y_train=names[:, None], x_test=vectors[:1].astype("u1")))
    assert project.build("a.npz").column("label").tolist() == [1, 1, 0, 2, 0]
    assert project.column("id").tolist() == [f"a.npz:x_train#00000000{row}" for row in range(5)]
    assert project.column("features", "test").dtype == float
    assert "label" not in zeromean.Dataset(project.out, "test")[0]
    project.add("a.npz", npz(x=vectors, y=[1, 2, 3, 4.5, np.nan]))
    assert_array_equal(project.build("a.npz").column("label"), [1, 2, 3, 4.5, np.nan])


def test_a_changed_value_or_label_is_built_again(project):
    for x, y in [(1.0, 0), (2.0, 0), (2.0, 1)]:
        add_all(project, {"x.npy": npy([[x]]), "y.npy": npy([y])}).build("in")
        assert (project.column("features").item(), project.column("label").item()) == (x, y)


def test_nan_is_missing(project):
    project.add("a.npy", npy([[1, np.nan], [3, 4], [np.nan, 8]]))
    assert project.build("a.npy", {"impute": {"with": "mean"}}).column("features").tolist() == [[1, 6], [3, 4], [2, 8]]


def test_labels_are_found_in_linear_time(project, monkeypatch):
    compared, is_label_of = [], labels._is_label_of
    monkeypatch.setattr(labels, "_is_label_of", lambda *pair: compared.append(pair) or is_label_of(*pair))
    add_all(project, {f"{name}_{row}.npy": npy([[row]]) for name in "xy" for row in range(40)}).build("in")
    assert_array_equal(project.column("label"), project.column("features")[:, 0])
    assert len(compared) < 4 * 40


def test_a_pattern_names_the_samples(project):
    files = {
        "train/p1_sick.npy": npy([[1.0, 2]]),
        "train/p2_well.npy": npy([[3.0, 4]]),
        "val/p3_well.npy": npy([[5.0, 6]]),
    }
    project.add("in.zip", zipped(files))
    project.build({"path": "in.zip/{split}/{patient}_{label}.npy", "layout": "ct"})
    assert project.column("patient").tolist() == ["p1", "p2"]
    assert project.column("label", "val").tolist() == [1]
    assert project.column("features", "val").tolist() == [[[5, 6]]]


def test_a_table_labels_the_samples(project):
    add_all(project, {"a.npy": npy([1.0, 2]), "b.npy": npy([3.0, 4]), "l.csv": b"name,age\nb,7.5\na,1.5\n"})
    project.build({"path": "in", "layout": "c", "labels": {"path": "in/l.csv", "id": "name", "column": "age"}})
    assert project.column("label").tolist() == [1.5, 7.5]


def test_a_bad_sample_is_a_bad_file(project):
    good = npy(np.ones((4, 2)))
    add_all(project, {"a/1.npy": good[:-1], "a/2.npy": good, "b/3.npy": npy(np.ones(4)), "b/4.npy": good})
    message = project.declare({"path": "in", "layout": "tc"}).error()
    assert "a/1.npy: claims the shape" in message
    assert "b/3.npy: has no array that fits `layout: tc`" in message
    project.build({"path": "in", "layout": "tc", "on-error": "skip", "max-skipped": 0.5})
    assert project.column("id").tolist() == ["a/2.npy", "b/4.npy"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a/1.npy": (6, 7), "b/1.npy": (6, 7)}, {}, "could be one sample or many"),
        ({"a/1.npy": (6, 2), "b/1.npy": (7, 2)}, {"layout": "tc"}, "in/a/1.npy is 6, but in/b/1.npy is 7"),
        (
            {"train.npy": (6, 2), "test.npy": (6, 1)},
            {},
            "its rows have the shape (1,), but those of train.npy have (2,)",
        ),
        ({"a.npy": (6, 2)}, {"layout": "ntc"}, "`layout: ntc` fits no array: a.npy is (6, 2)"),
        ({"a.npy": (6, 2)}, {"layout": "cn"}, "the rows come first"),
        ({"a.npy": (6, 2)}, {"layout": "nx"}, "`layout` cannot be 'nx'"),
        ({"a.npy": (6, 2)}, {"nodata": 0}, "take no 'nodata'"),
    ],
)
def test_what_is_unclear_is_refused(project, files, options, message):
    add_all(project, {name: npy(np.ones(shape)) for name, shape in files.items()})
    assert message in project.declare({"path": "in"} | options).error()


def test_new_vectors_need_the_length_of_the_fit(project):
    add_all(project, {"a.npy": npy(np.eye(3)), "b.npy": npy(np.ones((3, 1)))}).build("in/a.npy", *STANDARDIZE)
    assert "the saved fit is for (3,)" in project.error("apply", "out", "in/b.npy", "--out", "new")


@pytest.mark.parametrize(("layout", "shape"), [("nc", (9, 4)), ("ntc", (9, 5, 2))])
def test_onnx(project, layout, shape):
    values = np.random.default_rng(0).normal(7, 2, shape).astype("f4")
    project.add("a.npy", npy(values))
    project.build({"path": "a.npy", "layout": layout}, *STANDARDIZE)
    project.run("export", "out", "--to", "onnx", "--out", "model.onnx")
    session = onnxruntime.InferenceSession(project.root / "model.onnx")
    [given] = session.get_inputs()
    [result] = session.run(None, {"features": values.astype("f8" if "double" in given.type else "f4")})
    assert_allclose(result, project.column("features"), atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 3), (4, 5, 6)], ids=["vectors", "images"])
def test_several_labels_a_row_are_a_vector(project, shape):
    flags = np.eye(4, 2, dtype=bool)
    project.add("a.npz", npz(x_train=np.ones(shape), y_train=flags, x_test=np.ones(shape)))
    assert_array_equal(project.build("a.npz", *STANDARDIZE).column("label"), flags)
    assert "label" not in zeromean.Dataset(project.out, "test")[0]
    project.run("apply", "out", "a.npz/x_test", "--out", "new")


@pytest.mark.parametrize(("layout", "shape"), [("c", (3,)), ("tc", (4, 3)), ("hwc", (4, 5, 3))])
def test_a_table_names_the_samples(project, layout, shape):
    values = np.random.default_rng(0).normal(size=(2, *shape))
    project.add("in.zip", zipped({"a.npy": npy(values[0]), "b.npy": npy(values[1])}))
    project.add("in.csv", "name,y\na,1\nb,2\nc,3\n")
    load = {"path": "in.csv", "target": "y", "files": {"x": "in.zip/{name}.npy"}, "layout": layout}
    assert "in.csv:4: its x 'c.npy'" in project.declare(load).error()
    project.build(load | {"on-error": "skip", "max-skipped": 0.5}, *STANDARDIZE, layout="hwc")
    assert_allclose(project.column("x"), standardized(values), atol=1e-5)


def test_weights_and_copies_beside_a_table_are_no_input(project):
    add_all(project, {"a.csv": b"x\n1\n", "a.feather": b"", "model.h5": b""})
    assert project.build("in").column("x").tolist() == [1]
