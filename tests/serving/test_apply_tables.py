import csv
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import STANDARDIZE, read_column
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from zeromean import Transform, ZeromeanError

SALES = (
    "id,size,rooms,city,price\n007,50.5,2,Oslo,100\n008,,3,Rome,250\n009,120,5,,400\n010,80.25,2,Oslo,180\n"
    "011,64,4,Bern,310\n"
)
LOAD = {"path": "in.csv", "id": "id", "target": "price"}
FULL = [{"impute": {"indicator": True}}, *STANDARDIZE, "encode"]
CHAINS = {
    "gaps stay": STANDARDIZE,
    "full": FULL,
    "stacked": [*FULL, "stack"],
    "ordinal": [{"encode": {"as": "ordinal", "columns": ["city", "rooms"]}}, "to-unit-range"],
    "filled text": [{"impute": {"with": "most-frequent", "columns": ["city", "size"]}}, "encode"],
    "skewed": [{"clip": {"quantiles": [0.1, 0.9]}}, "log1p", {"normalize": {"method": "robust"}}],
    "unit length": [{"normalize": {"method": "unit-length"}}],
    "scaled target": [{"log1p": {"columns": "price"}}],
}


def fit(project, *stages, text=SALES, load=LOAD):
    project.add("in.csv", text)
    return Transform.load(project.build(load, *stages, format="parquet").out)


def frame():
    return pd.read_csv(io.StringIO(SALES), dtype={"id": str})


def plain(value):
    return (
        [plain(each) for each in value] if isinstance(value, list | np.ndarray) else None if value != value else value
    )


@pytest.mark.parametrize("stages", CHAINS.values(), ids=CHAINS)
def test_rows_and_tables_give_the_bits_of_the_build(project, stages):
    transform, built = fit(project, *stages), pq.read_table(project.out / "train")
    table = pa.Table.from_pandas(frame())
    for rows in (table.to_pylist(), frame().to_dict("records"), list(frame().iloc)):
        assert [{name: plain(v) for name, v in transform.apply(row).items()} for row in rows] == built.to_pylist()
    for given in (table, table.to_batches()[0], frame(), pl.from_arrow(table)):
        result = transform.apply_table(given)
        assert type(result) is type(given)
        assert pa.table(result).to_pylist() == built.to_pylist()
        assert pa.table(transform.apply_table(given[:0])).column_names == built.column_names


def test_cells_as_text_are_read_as_the_file_was(project):
    text = "x;city\n1,5; Oslo\nNA;NA\n-9;\n3;Rome\n"
    transform = fit(project, *STANDARDIZE, "encode", text=text, load={"path": "in.csv", "missing": "-9"})
    rows = map(transform.apply, csv.DictReader(io.StringIO(text), delimiter=";"))
    assert [{name: plain(v) for name, v in row.items()} for row in rows] == pq.read_table(
        project.out / "train"
    ).to_pylist()
    assert np.isnan(transform.apply({"x": -9, "city": "Oslo"})["x"])


def test_columns_are_matched_by_name_and_the_target_may_be_absent(project):
    transform = fit(project, {"log1p": {"columns": ["price", "size"]}}, "encode")
    row = transform.apply({"CITY": "Paris", "extra": 1, " Size": 0})
    assert row == {"size": 0, "city=Bern": 0, "city=Oslo": 0, "city=Rome": 0}
    assert "price" not in transform.apply_table(frame().drop(columns="price"))


@pytest.mark.parametrize("kind", [pa.Table.to_reader, pa.Table.to_pandas, pl.from_arrow, pa.table])
def test_no_rows_give_no_rows(project, kind):
    result = fit(project, *FULL).apply_table(kind(pa.table(frame()).slice(0, 0)))
    assert result.shape == (0, pq.read_table(project.out / "train").num_columns)


def test_pandas_keeps_its_index_and_the_types_that_pass_through(project):
    given = frame().set_axis(list("vwxyy")).astype({"city": "category", "price": "Int64"})
    result = fit(project, *STANDARDIZE).apply_table(given)
    pd.testing.assert_frame_equal(result[["id", "city", "price"]], given[["id", "city", "price"]])


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"rooms": 1}, "'size' is missing"),
        ({"size": "12 kg", "rooms": 1}, "'size' takes numbers, not '12 kg'"),
        ({"size": float("inf"), "rooms": 1}, "'size' takes numbers, not inf"),
        ({"size": object(), "rooms": 1}, "'size' cannot take"),
        ({"size": 10**400, "rooms": 1}, "'size' cannot take"),
        ([1, 2], "one row as a dict"),
    ],
)
def test_a_bad_row_is_refused(project, row, said):
    with pytest.raises(ZeromeanError, match=said):
        fit(project, *STANDARDIZE).apply(row)


@pytest.mark.parametrize("method", ["z-score", "min-max", "mean", "max-abs", "robust"])
def test_invert_restores_a_stacked_table(project, method):
    transform = fit(project, "log1p", "fit-stats", {"normalize": {"method": method}}, "encode", "stack")
    assert transform.irreversible == []
    pd.testing.assert_frame_equal(
        transform.invert(transform.apply_table(frame())), frame(), check_dtype=False, rtol=1e-5
    )
    row = frame().to_dict("records")[0]
    assert transform.invert(transform.apply(row)) == row | {"size": pytest.approx(50.5), "rooms": pytest.approx(2)}


@pytest.mark.parametrize("shape", [(), (4,), (4, 1)])
def test_invert_takes_predictions_of_one_column(project, shape):
    both = {"columns": ["rooms", "price"]}
    transform = fit(project, {"log1p": both}, {"fit-stats": both}, {"normalize": both})
    logs, predictions = np.log1p(frame()["price"].to_numpy()), np.random.default_rng(0).normal(size=shape)
    expected = np.expm1(predictions * logs.std() + logs.mean())
    assert_allclose(transform.invert({"price": predictions})["price"], expected, strict=True)
    with pytest.raises(ZeromeanError, match="Did you mean 'price'"):
        transform.invert({"prices": predictions})


def test_invert_names_the_classes_of_a_target(project):
    transform = fit(project, "encode", text="x,y\n1,no\n2,yes\n", load={"path": "in.csv", "target": "y"})
    assert transform.invert({"y": [1, 0, 1]})["y"].tolist() == ["yes", "no", "yes"]
    assert transform.classes == ("no", "yes")


def test_what_cannot_be_undone_is_named(project):
    transform = fit(project, "impute", {"clip": {"to": [0, 60]}}, {"normalize": {"method": "unit-length"}})
    assert transform.irreversible == ["impute", "clip", "normalize"]
    with pytest.raises(ZeromeanError, match="normalize cannot be undone"):
        transform.invert({"size": 0.5})


@pytest.mark.parametrize("last", [[], ["stack"]])
def test_scikit_learn_takes_it_as_a_fitted_step(project, last):
    step, table = fit(project, "impute", *STANDARDIZE, "encode", *last).to_sklearn(), frame().dropna(subset="city")
    numbers = frame()[["size", "rooms"]]
    expected = StandardScaler().fit_transform(numbers.fillna(numbers.mean()))[table.index]
    matrix = clone(step).fit_transform(table[:2].iloc[:, ::-1], None)
    assert_allclose(matrix[:, :2], expected[:2], atol=1e-6)
    assert_array_equal(step.transform(table[["size", "rooms", "city"]].to_numpy()), step.transform(table))
    model = pickle.loads(pickle.dumps(make_pipeline(step, LinearRegression()).fit(table, table["price"])))
    assert_allclose(model.predict(table.drop(columns="price")), table["price"], rtol=1e-4)
    assert step.inverse_transform(matrix)[0].tolist() == [pytest.approx(50.5), pytest.approx(2), "Oslo"]
    named = step.set_output(transform="pandas").transform(table)
    assert list(named) == ["size", "rooms", "city=Bern", "city=Oslo", "city=Rome"]
    assert named.index.equals(table.index)
    with pytest.raises(ZeromeanError, match="takes rows of 'size', 'rooms', 'city'"):
        step.transform(np.zeros((1, 2)))


def test_categories_that_pandas_reads_as_booleans_or_numbers(project):
    path = project.add("in.csv", "b,code\nTrue,007\nFalse,010\n")
    transform = Transform.load(project.build("in.csv", "encode").out)
    expected = {"b=False": [0, 1], "b=True": [1, 0], "code=007": [1, 0], "code=010": [0, 1]}
    assert transform.apply_table(pd.read_csv(path)).to_dict("list") == expected
    assert transform.apply({"b": True, "code": 7}) == {name: cells[0] for name, cells in expected.items()}
    assert transform.apply({"b": "true", "code": "7"}) == {"b=False": 0, "b=True": 1, "code=007": 0, "code=010": 0}


def test_a_csv_may_bring_as_text_what_no_stage_took_from_parquet(project):
    pq.write_table(pa.table({"c": ["x", "y"], "b": [True, False]}), project.add("in.parquet", b""))
    project.add("new.csv", "c,b\ny,true\n")
    project.build("in.parquet", "encode").run("apply", "out", "new.csv", "--out", "new")
    assert read_column(project.root / "new", "c=y").tolist() == [1]
