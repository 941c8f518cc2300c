"""Lists of numbers in Parquet, Feather and JSON Lines."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import STANDARDIZE, read_column
from pyarrow import feather

import zeromean


@pytest.fixture(params=["parquet", "feather", "jsonl"])
def save(project, request):
    def save(stem, **columns):
        path, table = project.add(f"{stem}.{request.param}", b""), pa.table(columns)
        if request.param == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        else:
            (pq.write_table if request.param == "parquet" else feather.write_feather)(table, path)
        return f"{stem}.{request.param}"

    return save


def test_floats_are_scaled_and_integers_and_ragged_lists_are_not(project, save):
    path = save("in", e=[[1.0, 10], [3.0, 30]], tokens=[[5, 7], [6, 9]], ragged=[[1.5], [1.5, 2]], age=[1, 3])
    assert project.build(path, *STANDARDIZE, format="parquet").table() == {
        "e": [[-1, -1], [1, 1]],
        "tokens": [[5, 7], [6, 9]],
        "ragged": [[1.5], [1.5, 2]],
        "age": [-1, 1],
    }
    assert project.column("tokens").dtype == np.int64
    transform = zeromean.Transform.load(project.out)
    assert transform.apply({"e": [5, 0], "age": 2})["e"].tolist() == [3, -2]
    assert transform.apply_table(pa.table({"e": [[5, 0]], "age": [2]}))["e"].to_pylist() == [[3, -2]]
    assert transform.invert({"e": [3, -2]})["e"].tolist() == [5, 0]
    assert json.loads(project.run("stats", path, "--json"))["e"]["mean"] == [2, 20]
    project.run("report", "out")
    (project.root / "pipeline.yaml").unlink()
    project.run("init", path)
    project.run()


def test_null_lists_and_entries_are_missing(project, save):
    path = save("in", e=[[1.0, None], None, [3.0, 8]], tokens=[[1, 2], None, [3, None]], y=[1, 2, 3])
    project.build(path, {"impute": {"with": "mean", "columns": "e"}})
    assert project.column("e").tolist() == [[1, 8], [2, 8], [3, 8]]
    assert_array_equal(project.column("tokens"), [[1, 2], [np.nan, np.nan], [3, np.nan]])
    project.run("apply", "out", save("new", e=[None, None], y=[1, 2]), "--out", "new")
    assert read_column(project.root / "new", "e").tolist() == [[2, 8], [2, 8]]


def test_a_held_out_list_of_another_length_is_a_bad_row(project, save):
    paths = {"train": save("a", e=[[1.0, 2], [3.0, 4]]), "test": save("b", e=[[1.0, 2], [1.0, 2, 3]])}
    message = f"{paths['test']}:2: column 'e' has 3 numbers here, but 2 in every row of train."
    assert project.declare({"path": paths}).error().startswith(message)
    project.build({"path": paths, "on-error": "skip", "max-skipped": 0.5}, *STANDARDIZE)
    assert project.column("e", "test").tolist() == [[-1, -1]]
    assert project.error("apply", "out", paths["test"], "--out", "new").startswith(message)


def test_infinity_is_a_bad_row(project):
    pq.write_table(pa.table({"e": [[1.0, 2], None, [3, np.inf]]}), project.root / "in.parquet")
    assert project.declare("in.parquet", *STANDARDIZE).error().startswith("in.parquet:3: column 'e' holds infinity.")


def test_a_vector_may_be_the_target(project, save):
    paths = {"train": save("a", x=[1, 3], y=[[0, 1], [1, 1]]), "test": save("b", x=[5])}
    project.build({"path": paths, "target": "y"}, *STANDARDIZE)
    assert project.column("y").tolist() == [[0, 1], [1, 1]]
    assert project.column("y").dtype == np.int64
    assert list(zeromean.Dataset(project.out, "test")[0]) == ["x"]


def test_a_saved_fit_keeps_lists_that_passed_through(project, save):
    project.build(save("in", e=[[1.0], [2.0, 3]], x=[1, 3]), *STANDARDIZE, format="parquet")
    project.run("apply", "out", save("new", e=[[4.0], [5.0]], x=[1, 3]), "--out", "new")
    assert [row["e"] for row in zeromean.Dataset(project.root / "new")] == [[4], [5]]
    assert json.loads((project.root / "new/params.json").read_text())["loaded"]["e"]["kind"] == "other"


def test_a_joined_table_brings_its_vectors(project, save):
    project.add("rows.csv", "item,x\nb,1\na,2\n")
    join = {"path": save("items", item=["a", "b", "a"], e=[[1.0, 2], [3.0, 6], [1.0, 2]]), "key": "item"}
    built = project.build({"path": "rows.csv", "join": join}, *STANDARDIZE).column("e")
    assert built.tolist() == [[1, 1], [-1, -1]]
    project.run("apply", "out", "rows.csv", "--out", "new", "--set", f"load.join={json.dumps(join)}")
    assert_allclose(read_column(project.root / "new", "e"), built)


def test_rows_stay_in_the_splits_that_release_0_2_gave_them(project):
    vectors = pa.array([[number / 3, 1.0] for number in range(20)], pa.list_(pa.float32()))
    pq.write_table(pa.table({"e": vectors, "y": [number % 2 for number in range(20)]}), project.root / "in.parquet")
    project.build("in.parquet", {"split": {"train": 0.7, "test": 0.3}})
    assert (project.column("e", "test")[:, 0] * 3).round().tolist() == [1, 4, 19]
