"""Other tables add their columns: `join`, `labels`, and the columns beside embedded images."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pictures import dot
from project import STANDARDIZE, read_column

import zeromean

STORES = {"path": "stores.csv", "key": "store"}
LABELS = {"path": "labels.csv", "id": "file", "column": "y"}


@pytest.fixture
def sales(project):
    project.add("in.csv", "store,day,x\n2,mon,1\n1,mon,2\n2,tue,3\n")
    project.add("stores.csv", "store;size;region\n1;10,5;north\n2;20;south\n3;30;west\n")
    return project


def test_joins_equal_pandas(sales):
    sales.add("weather.csv", "region,day,rain\nsouth,mon,1\nsouth,tue,2\nnorth,mon,3\nnorth,mon,3\n")
    joins = [STORES, {"path": "weather.csv", "key": ["region", "day"]}]
    sales.build({"path": "in.csv", "join": joins, "target": "rain"}, format="parquet")
    stores, weather = (
        pd.read_csv(sales.root / "stores.csv", sep=";", decimal=","),
        pd.read_csv(sales.root / "weather.csv"),
    )
    expected = pd.read_csv(sales.root / "in.csv").merge(stores, how="left").merge(weather.drop_duplicates(), how="left")
    assert sales.table() == expected.to_dict("list")


def test_a_key_is_not_scaled_and_serving_takes_the_joined_cells(sales):
    sales.build({"path": "in.csv", "join": STORES}, *STANDARDIZE, "encode")
    assert sales.column("store").tolist() == [2, 1, 2]
    row = zeromean.Transform.load(sales.out).apply({"day": "mon", "x": 2, "size": 10.5, "region": "north"})
    assert row["size"] == sales.column("size")[1]
    sales.run("apply", "out", "in.csv", "--out", "new", "--set", "load.join={path: stores.csv, key: store}")
    assert_array_equal(read_column(sales.root / "new", "size"), sales.column("size"))
    assert "has no column 'size', 'region'" in sales.error("apply", "out", "in.csv", "--out", "new")


def test_an_edit_of_the_joined_table_rebuilds(sales):
    sales.build({"path": "in.csv", "join": STORES})
    sales.add("stores.csv", "store,size\n1,5\n2,6\n")
    sales.run()
    assert sales.column("size").tolist() == [6, 5, 6]


def test_a_row_with_no_partner_is_a_bad_row(sales):
    sales.add("stores.csv", "store,size\n2,20\n")
    assert (
        sales.declare({"path": "in.csv", "join": STORES})
        .error()
        .startswith("in.csv:3: stores.csv has no row with the store '1'.")
    )
    sales.build({"path": "in.csv", "join": STORES, "on-error": "skip", "max-skipped": 0.5})
    assert sales.column("x").tolist() == [1, 3]


def test_a_key_that_is_there_twice_is_an_error(sales):
    sales.add("stores.csv", "store,size\n1,10\n2,20\n1,11\n")
    message = sales.declare({"path": "in.csv", "join": STORES, "on-error": "skip"}).error()
    assert message.startswith("stores.csv:4: '1' is there twice, first at stores.csv:2, with another 'size'.")


def test_a_name_that_is_taken_loses_no_column(sales):
    sales.add("stores.csv", "store,x\n1,10\n2,20\n")
    sales.build({"path": "in.csv", "join": STORES})
    assert (sales.column("x").tolist(), sales.column("x_2").tolist()) == ([1, 2, 3], [20, 10, 20])


def test_a_label_table_brings_its_columns_and_numbers_stay_numbers(project):
    for level, name in enumerate("abc"):
        project.add(f"in/{name}.png", dot(level))
    project.add("labels.csv", "file,y,age,patient\nc,100.5,60,q\na,9.5,20,p\nb,10.25,,p\n")
    project.build({"path": "in", "labels": LABELS}, "impute", {"encode": {"as": "ordinal"}})
    assert project.column("label").tolist() == [9.5, 10.25, 100.5]
    assert (project.column("age").tolist(), project.column("patient").tolist()) == ([20, 40, 60], [0, 0, 1])
    assert zeromean.Transform.load(project.out).apply(dot(1)).keys() == {"image"}


def test_a_label_table_may_cover_one_split_and_choose_rows(project):
    for name in ("train/cat/a", "train/dog/b", "val/c", "val/d"):
        project.add(f"in/{name}.png", dot(1))
    project.add("labels.csv", "file,y\nc,dog\n")
    assert "there is no label for 'in/val/d.png'" in project.declare({"path": "in", "labels": LABELS}).error()
    project.build({"path": "in", "labels": LABELS, "on-error": "skip", "max-skipped": 0.5})
    assert (project.column("label").tolist(), project.column("label", "val").tolist()) == ([0, 1], [1])


def embedded(levels):
    return [{"bytes": dot(level), "path": None} for level in levels]


def test_every_column_of_embedded_parquet_comes_along(project):
    columns = {"img": embedded([1, 3]), "truth": embedded([7, 8]), "age": [20, 40], "id": ["x", "y"]}
    pq.write_table(pa.table(columns), project.root / "in.parquet", row_group_size=1)
    project.build({"path": "in.parquet", "masks": "truth", "target": "age", "id": "id"}, *STANDARDIZE)
    written = {name: project.column(name).ravel().tolist() for name in ("image", "mask", "age", "id")}
    assert written == {"image": [-1, 1], "mask": [7, 8], "age": [20, 40], "id": ["x", "y"]}


def test_shards_with_different_class_lists_agree_by_name(project):
    for shard, names in enumerate([["cat", "dog"], ["dog", "eel"]]):
        about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
        table = pa.table({"image": embedded([0, 1]), "label": [0, 1]}, metadata=about)
        pq.write_table(table, project.add(f"in/{shard}.parquet", b""))
    assert project.build("in").column("label").tolist() == [0, 1, 1, 2]
    assert zeromean.Dataset(project.out).classes == ("cat", "dog", "eel")


@pytest.fixture
def scans(project):
    for number, name in enumerate("abcd"):
        project.add(f"in/png/{name}.png", dot(number))
    project.add("in/data.csv", "scan,view,crp,unused\na,pa,1.5,inf\nb,ap,-inf,1\nc,pa,2.5,2\nd,ap,5,3\n")
    return project


@pytest.mark.parametrize(
    "load",
    [
        {"path": "in"},
        {"path": "in/png/{scan}.png", "join": {"path": "in/data.csv", "key": "scan"}},
        {"path": "in/data.csv", "files": {"image": "in/png/{scan}.png"}},
    ],
    ids=["labels", "join", "path"],
)
def test_infinity_is_a_bad_cell_in_any_table(scans, load):
    impute = {"impute": {"with": "median", "columns": "crp"}}
    message = scans.declare(load, impute).error()
    assert "in/data.csv:3: column 'crp' holds numbers, but this cell is '-inf'." in message
    assert "give load `missing: [-inf]`" in message
    assert scans.build(load | {"missing": "-inf"}, impute).column("crp").tolist() == [1.5, 2.5, 2.5, 5]
    assert scans.build(load | {"on-error": "skip", "max-skipped": 0.3}, impute).column("crp").tolist() == [1.5, 2.5, 5]


def test_init_takes_infinity_beside_pictures_for_a_gap(scans):
    scans.run("init", "in")
    assert 'missing: {crp: ["-inf"], unused: ["inf"]}' in (scans.root / "pipeline.yaml").read_text()
    scans.run("build")


def test_apply_takes_the_folder_that_was_built(scans):
    scans.build({"path": "in", "labels": {"path": "in/data.csv", "id": "scan"}, "target": "view", "missing": "-inf"})
    scans.run("apply", "out", "in", "--out", "new")
    for name in ("image", "crp", "view"):
        assert_array_equal(read_column(scans.root / "new", name), scans.column(name))
