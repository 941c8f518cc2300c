"""Any input, stages, format and cache state, against NumPy and scikit-learn. The engine is the caller's."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from crossing_inputs import IMAGES, NUMBERS, ROWS, TABLES, WRITERS
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from project import read_column
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, QuantileTransformer, RobustScaler, StandardScaler


class Step(NamedTuple):
    stages: list
    #: The same without zeromean. Each table of steps says what it takes.
    reference: Callable


def by_twin(twin):
    """Fits a transformer of scikit-learn on the train rows, with each channel as a column."""
    return lambda x, train: twin.fit(x[train].reshape(-1, 3)).transform(x.reshape(-1, 3)).reshape(x.shape)


def quantiles(x, train, shares):
    return np.nanquantile(x[train].reshape(-1, 3), shares, axis=0)


#: From the values and the flags of train to new values.
VALUE_STEPS = {
    "z-score": Step(["fit-stats", "normalize"], by_twin(StandardScaler())),
    "min-max": Step(
        ["fit-stats", {"normalize": {"method": "min-max", "range": [0, 2]}}], by_twin(MinMaxScaler((0, 2)))
    ),
    "robust": Step([{"normalize": {"method": "robust"}}], by_twin(RobustScaler())),
    "clip": Step([{"clip": {"quantiles": [0.1, 0.8]}}], lambda x, train: x.clip(*quantiles(x, train, [0.1, 0.8]))),
    "impute": Step(
        [{"impute": {"with": "median"}}], lambda x, train: np.where(np.isnan(x), quantiles(x, train, 0.5), x)
    ),
    "log1p": Step([{"clip": {"to": [-0.9, None]}}, "log1p"], lambda x, train: np.log1p(np.maximum(x, -0.9))),
    "to-unit-range": Step([{"to-unit-range": {"from": [-1, 1]}}], lambda x, train: (x + 1) / 2),
    "power": Step(["power"], by_twin(PowerTransformer(standardize=False))),
    "quantile-transform": Step([{"quantile-transform": {"count": 5}}], by_twin(QuantileTransformer(n_quantiles=5))),
}


def padded(x):
    return np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=np.nan)


def tiled(x):
    return x.reshape(len(x), 2, 3, 2, 3, -1).swapaxes(2, 3).reshape(4 * len(x), 3, 3, -1)


#: From images of 6 x 6 pixels to new images.
GEOMETRY = {
    "center-crop": Step([{"center-crop": {"size": 4}}], lambda x: x[:, 1:5, 1:5]),
    "pad": Step([{"pad": {"size": 8}}], padded),
    "resize": Step([{"resize": {"size": [12, 18], "filter": "nearest"}}], lambda x: x.repeat(2, 1).repeat(3, 2)),
    "tile": Step([{"tile": {"size": 3}}], tiled),
}


def without(columns, *names):
    return {name: cells for name, cells in columns.items() if name not in names}


def binned(columns, train):
    a = columns["a"]
    edges = np.linspace(np.nanmin(a[train]), np.nanmax(a[train]), 8)[1:-1]
    return columns | {"a": np.where(np.isnan(a), np.nan, np.digitize(a, edges))}


def one_hot(columns, train):
    return without(columns, "city") | {f"city={city}": columns["city"] == city for city in columns["city"][train]}


def matrix(columns):
    return np.stack([columns[name] for name in NUMBERS], 1)


def components(columns, train):
    x = np.nan_to_num(matrix(columns))
    first, second = PCA(2).fit(x[train]).transform(x).T
    return without(columns, *NUMBERS) | {"pc1": first, "pc2": second}


#: From a table's columns and the flags of train to new columns.
TABLE_STEPS = {
    "derive": Step([{"derive": {"d": "2 * a - b"}}], lambda c, train: c | {"d": 2 * c["a"] - c["b"]}),
    "dates": Step(
        [{"dates": {"columns": "day", "parts": ["weekday"]}}],
        lambda c, train: c | {"day_weekday": pd.to_datetime(c["day"]).day_of_week.to_numpy()},
    ),
    "drop": Step([{"drop": {"columns": "c"}}], lambda c, train: without(c, "c")),
    "bin": Step([{"bin": {"columns": "a", "count": 7, "strategy": "uniform"}}], binned),
    "encode": Step([{"encode": {"columns": "city"}}], one_hot),
    "pca": Step([{"impute": {"with": 0}}, {"pca": {"components": 2}}], components),
    "stack": Step(["stack"], lambda c, train: without(c, *NUMBERS) | {"features": matrix(c)}),
}

#: From the values as loaded to the flags of the rows that stay. For `sample` any subset will do.
ROW_STEPS = {
    "filter cells": Step([{"filter": {"keep": "a > 0.5"}}], lambda x: x[:, 0] > 0.5),
    "filter pixels": Step([{"filter": {"keep": "mean(image) > 124"}}], lambda x: np.nanmean(x, (1, 2, 3)) > 124),
    "dedupe": Step(["dedupe"], lambda x: np.arange(ROWS) < ROWS - 1),
    "sample": Step([{"sample": {"share": 0.7}}], None),
}


@dataclass(frozen=True)
class Case:
    input: str
    rows: str | None
    values: tuple[str, ...]
    geometry: str | None
    geometry_first: bool
    table: str | None
    split: bool
    shuffle: bool
    format: str
    cache: str
    seed: int

    @property
    def stages(self):
        rows = [ROW_STEPS[self.rows]] if self.rows else []
        values = [VALUE_STEPS[name] for name in self.values]
        geometry = [GEOMETRY[self.geometry]] if self.geometry else []
        table = [TABLE_STEPS[self.table]] if self.table else []
        steps = rows + (geometry + values if self.geometry_first else values + geometry) + table
        routing = [{"split": {"train": 0.75, "test": 0.25}}] * self.split + ["shuffle"] * self.shuffle
        return [stage for step in steps for stage in step.stages] + routing


def deal(seed):
    """A case for each input. Choices are dealt like cards, so that all are used before any comes again."""
    random = np.random.default_rng(seed)

    def deck(*cards):
        return (cards[place] for _ in count() for place in random.permutation(len(cards)))

    value_steps, geometry, table_steps = deck(*VALUE_STEPS), deck(None, *GEOMETRY), deck(*TABLE_STEPS)
    table_rows = deck(None, "filter cells", "dedupe", "sample")
    image_rows = deck(None, "filter pixels", "dedupe", "sample")
    array_rows = deck(None, "sample")  # dedupe refuses stacks of signals and volumes
    formats, caches = deck("parquet", "npz"), deck("cold", "warm", "off")
    for name in WRITERS:
        values = tuple(next(value_steps) for _ in range(random.integers(1, 4)))
        geometry_first, split, shuffle = (random.random(3) < 0.5).tolist()
        yield Case(
            input=name,
            rows=next(table_rows if name in TABLES else image_rows if name in IMAGES else array_rows),
            values=values,
            geometry=next(geometry) if name in IMAGES else None,
            geometry_first=geometry_first and "impute" not in values,  # impute after a stage that may pad is refused
            table=next(table_steps) if name in TABLES else None,
            split=split,
            shuffle=shuffle,
            format=next(formats),
            cache=next(caches),
            seed=int(random.integers(100)),
        )


CASES = list(deal(0))
cases = st.sampled_from(CASES)


def box_around(plane):
    rows, columns = np.nonzero(plane == 1)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if rows.size else []


def expected_columns(case, given, train):
    """What every row of the input should become. `train` has a flag for each of them."""
    moved = GEOMETRY[case.geometry].reference if case.geometry else lambda x: x
    values = given.values.astype(float)
    if case.geometry_first:
        values = moved(values)
    for name in case.values:
        values = VALUE_STEPS[name].reference(values, train.repeat(len(values) // ROWS))
    if not case.geometry_first:
        values = moved(values)
    if case.table:
        return TABLE_STEPS[case.table].reference(dict(zip(NUMBERS, values.T, strict=True)) | given.others, train)

    columns = {"features" if values.ndim < 4 else "image": values if values.ndim == 2 else np.nan_to_num(values)}
    for name, cells in given.others.items():
        if name == "mask":
            columns[name] = np.nan_to_num(moved(cells[..., None])[..., 0], nan=255)
        elif name == "boxes":
            columns[name] = [box_around(plane[..., 0]) for plane in moved(cells[..., None])]
        else:
            columns[name] = cells.repeat(len(values) // ROWS)
    return columns


def read_boxes(part):
    if part.suffix == ".parquet":
        return [np.ravel(boxes) for boxes in pq.read_table(part)["boxes"].to_pylist()]
    arrays = np.load(part)
    return [boxes.ravel() for boxes in np.split(arrays["boxes.values"], arrays["boxes.offsets"][1:-1])]


def read_rows(folder):
    """Each row by its id. The classes and marks of boxes are left out."""
    parts = sorted(folder.rglob("part-*"))
    names = pq.read_schema(parts[0]).names if parts[0].suffix == ".parquet" else np.load(parts[0]).files
    columns = {name: read_column(folder, name) for name in names if not name.startswith("box")}
    if any(name.startswith("boxes") for name in names):
        columns["boxes"] = [boxes for part in parts for boxes in read_boxes(part)]
    ids = columns.pop("id").tolist()
    return {id: {name: cells[row] for name, cells in columns.items()} for row, id in enumerate(ids)}


def write_options(case):
    return {"format": case.format, "dtype": "float64", "layout": "hwc", "shard-size": 7}


def check(project, case, *engine):
    """`engine` is the arguments of a build that must give the bytes of a plain local one."""
    given = WRITERS[case.input](project, case.input, np.random.default_rng(case.seed))
    project.build(given.load, *case.stages, **write_options(case))
    splits = {name: read_rows(project.out / name) for name in project.record("manifest")["splits"]}
    built = {id: row for rows in splits.values() for id, row in rows.items()}

    # `apply` drops no row and keeps their order, so its rows line up with the input's.
    paths = [name for name in ("files", "join", "labels", "masks", "boxes") if name in given.load]
    settings = [f"--set=load.{name}={json.dumps(given.load[name])}" for name in paths]
    project.run("apply", "out", given.load["path"], "--out", "applied", *settings, *engine)
    applied = read_rows(project.root / "applied")
    first_tiles = list(applied)[:: len(applied) // ROWS]

    kept = np.array([id in built for id in first_tiles])
    if case.rows == "sample":
        assert 0 < kept.sum() < ROWS
    else:
        assert_array_equal(kept, ROW_STEPS[case.rows].reference(given.values) if case.rows else True)
    assert sum(map(len, splits.values())) == kept.sum() * len(applied) // ROWS

    expected = expected_columns(case, given, np.array([id in splits["train"] for id in first_tiles]))
    tolerance = 1e-4 if "power" in case.values else 1e-9  # two searches for the best exponent stop a little apart
    assert {len(cells) for cells in expected.values()} == {len(applied)}
    for number, (id, row) in enumerate(applied.items()):
        assert row.keys() == expected.keys()
        for name, cell in row.items():
            if isinstance(cell, str):
                assert cell == expected[name][number]
            else:  # boxes are float32
                margin = 1e-5 if name == "boxes" else tolerance
                assert_allclose(cell, expected[name][number], margin, margin, err_msg=f"{name} of {id}")
            if id in built:
                assert_array_equal(built[id][name], cell)

    first = project.digests()
    shutil.rmtree(project.out)
    if case.cache != "warm":
        shutil.rmtree(project.root / ".zeromean")
    project.run("build", "--set", f"cache={case.cache != 'off'}", *engine)
    assert project.digests() == first
