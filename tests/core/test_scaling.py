"""The main job: statistics from train, and each way to scale by them."""

import statistics

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import PIXELS, STANDARDIZE, encoded, photo, series
from sklearn import preprocessing

from zeromean.core.schema import Column, pixels
from zeromean.pipeline.reader import read_pipeline
from zeromean.plan.planner import plan

MATRIX = np.random.default_rng(0).normal([5, -300, 0], [1, 40, 1e-3], (50, 3))
TABLE = "a,b,c\n" + "".join(",".join(map(repr, row)) + "\n" for row in MATRIX.tolist())


def matrix(project):
    return np.column_stack([project.column(name) for name in "abc"])


@pytest.mark.parametrize(
    ("options", "twin"),
    [
        ({}, preprocessing.scale),
        ({"method": "min-max"}, preprocessing.minmax_scale),
        ({"method": "min-max", "range": [-2, 5]}, lambda x: preprocessing.minmax_scale(x, (-2, 5))),
        ({"method": "max-abs"}, preprocessing.maxabs_scale),
        ({"method": "robust"}, preprocessing.robust_scale),
        ({"method": "mean"}, lambda x: (x - x.mean(0)) / np.ptp(x, 0)),
        ({"method": "unit-length"}, preprocessing.normalize),
        ({"method": "unit-length", "norm": "l1"}, lambda x: preprocessing.normalize(x, "l1")),
        ({"method": "unit-length", "norm": "max"}, lambda x: preprocessing.normalize(x, "max")),
        ({"per": "sample"}, lambda x: preprocessing.scale(x, axis=1)),
        ({"method": "robust", "per": "sample"}, lambda x: preprocessing.robust_scale(x, axis=1)),
        ({"mean": [1, 2, 3], "std": [4, 5, 6]}, lambda x: (x - [1, 2, 3]) / [4, 5, 6]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_each_method_equals_its_twin(project, options, twin):
    project.add("in.csv", TABLE)
    project.build("in.csv", "fit-stats", {"normalize": options}, dtype="float64")
    assert_allclose(matrix(project), twin(MATRIX), atol=1e-10)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1700000000, 1700000001, 1700000002], [-1.2247449, 0, 1.2247449]),
        ([1e-20, 2e-20, 3e-20], [-1.2247449, 0, 1.2247449]),
        ([0.1, 0.1, 0.1], [0, 0, 0]),
    ],
)
def test_hard_numbers(project, values, expected):
    project.add("in.csv", series(values))
    assert_allclose(project.build("in.csv", *STANDARDIZE).column("x"), expected, atol=1e-6)
    assert ("constant      'x'" in project.summary) == (values[0] == 0.1)


def test_a_tiny_spread_on_a_large_offset_keeps_its_digits(project):
    values = [10000000.2, *[10000000.1, 10000000.3] * 500]
    project.add("in.csv", series(values))
    fitted = project.build("in.csv", {"fit-stats": {"ddof": 1}}, "normalize").fitted("x")
    assert_allclose([fitted["mean"], fitted["std"]], [statistics.mean(values), statistics.stdev(values)], 1e-13)


def test_a_spread_that_cannot_be_squared_is_refused(project):
    project.add("in.csv", series([1e200, 3e200]))
    assert "column 'x' has a spread outside 1e-150 to 1e150" in project.declare("in.csv", *STANDARDIZE).error()


def test_only_train_is_fitted(project):
    project.add("a.csv", series([0, 2]))
    project.add("b.csv", series([1000]))
    project.build({"path": {"validation": "b.csv", "train": "a.csv"}}, *STANDARDIZE)
    assert project.column("x", "validation").tolist() == [999]


def test_a_column_with_no_value_in_train_is_named_and_kept(project):
    project.add("in.csv", "x,y\n1,\n3,\n")
    project.build("in.csv", *STANDARDIZE, format="parquet")
    assert project.table() == {"x": [-1, 1], "y": [None, None]}
    assert "'y': missing in all of train" in project.summary


def test_float16_overflow_is_an_error(project):
    project.add("in.csv", series([1, 1e6]))
    project.declare("in.csv", {"normalize": {"mean": 0, "std": 1}}, dtype="float16")
    assert project.error() == (
        "write: column 'x' reaches 1e+06, which float16 cannot hold.\n"
        "  Choose a wider `dtype`, or scale or clip it first."
    )


def test_a_level_that_never_occurs_cannot_overflow(project):
    project.add("in/a.png", encoded([[0, 1]]))
    project.build("in", {"normalize": {"mean": 2, "std": 0.001}}, dtype="float16")
    assert project.column("image").ravel().tolist() == [-2000, -1000]


def test_pixels_are_pooled_not_averaged(project):
    project.add("in/a.png", encoded([[255]]))
    project.add("in/b.png", encoded([[0, 0, 0]]))
    fitted = project.build("in", {"pad": {"size": [1, 3]}}, *PIXELS).fitted("image")
    assert_allclose([fitted["count"], fitted["mean"], fitted["std"]], [[4], [0.25], [0.75**0.5 / 2]])


def test_half_and_half_gives_minus_one_to_one(project):
    project.add("in/a.png", encoded([[0, 51, 255]]))
    project.build("in", "to-unit-range", "to-unit-range", {"normalize": {"preset": "half"}})
    assert_allclose(project.column("image").ravel(), [-1, -0.6, 1], atol=1e-7)


def test_images_can_use_their_own_statistics(project):
    images = np.array([photo(seed, (6, 7)) for seed in range(3)])
    for index, image in enumerate(images):
        project.add(f"in/{index}.png", encoded(image))
    project.build("in", {"normalize": {"per": "sample"}}, layout="hwc")
    centred = images - images.mean((1, 2, 3), keepdims=True)
    assert_allclose(project.column("image"), centred / images.std((1, 2, 3), keepdims=True), atol=1e-6)


def test_the_lookup_table_changes_no_bit(project):
    image = photo(0, (9, 9))
    project.add("in/a.png", encoded(image))
    fitted = project.build("in", "to-unit-range", "log1p", *STANDARDIZE, layout="hwc").fitted("image")
    assert_allclose(fitted["std"], np.log1p(image / 255).std((0, 1)), 1e-13)
    assert_array_equal(
        project.column("image")[0], ((np.log1p(image / 255) - fitted["mean"]) / fitted["std"]).astype("f4")
    )


def passes(schema, *stages):
    planned = plan(read_pipeline([{"load": {"path": "in"}}, *stages, {"write": {"path": "out"}}]), schema)
    return max(step.sweep for step in planned.steps)


def test_independent_fits_share_a_pass():
    table = {"a": Column(kind="number"), "b": Column(kind="number"), "c": Column(kind="text")}
    clip = {"clip": {"quantiles": [0.1, 0.9]}}
    assert passes(table, "encode", *STANDARDIZE) == 1
    assert passes(table, {"impute": {"columns": "a"}}, {"normalize": {"method": "robust", "columns": "b"}}) == 1
    assert passes(table, "impute", clip, *STANDARDIZE) == 3
    assert passes(table, {"impute": {"with": "median"}}, clip, {"normalize": {"method": "robust"}}) == 1
    assert passes({"image": pixels("uint16", (None, None, 4))}, "impute", clip, "log1p", *STANDARDIZE) == 1


def test_chained_quantiles_of_a_long_column_stay_within_their_rank(project):
    random = np.random.default_rng(0)
    values = np.where(random.random(300_000) < 0.4, np.nan, random.lognormal(size=300_000))
    pq.write_table(pa.table({"x": values}), project.root / "in.parquet")
    project.build("in.parquet", {"impute": {"with": "median"}}, {"clip": {"quantiles": [0.1, 0.8]}})
    filled, bounds = np.nan_to_num(values, nan=np.nanmedian(values)), project.fitted("x", "clip")
    assert_allclose([(filled < bounds[end]).mean() for end in ("low", "high")], [0.1, 0.8], atol=1e-4)
    assert 0 < bounds["rank-error"] < 1e-4


@pytest.mark.parametrize("drops_rows", [False, True])
def test_the_stages_after_exact_quantiles_are_fitted_on_what_reaches_them(project, drops_rows):
    random = np.random.default_rng(0)
    counts, gaps = random.poisson(50, (2, 9000)), random.random((2, 9000)) < 0.2
    table = {name: pa.array(counts[number], mask=gaps[number]) for number, name in enumerate("ab")}
    pq.write_table(pa.table(table), project.root / "in.parquet")
    between = [{"filter": {"keep": "a > 45"}}] * drops_rows
    stages = {"impute": {"with": "median"}}, {"clip": {"quantiles": [0.1, 0.8]}}, *between, "log1p", *STANDARDIZE
    project.build("in.parquet", *stages)
    values = np.where(gaps, np.nan, counts).T
    values = np.where(gaps.T, np.nanmedian(values, 0), values)
    values = values.clip(*np.quantile(values, [0.1, 0.8], 0))
    values = np.log1p(values[values[:, 0] > 45] if drops_rows else values)
    assert_allclose([project.fitted(name)["std"] for name in "ab"], values.std(0), 1e-12)
    assert_allclose(project.column("b"), preprocessing.scale(values)[:, 1], atol=1e-6)


def test_impute_spares_padding_and_large_integers(project):
    project.add("in/a.png", encoded(photo(0, (4, 4))))
    assert "Put it before pad" in project.declare("in", {"pad": {"size": 6}}, "impute").error()
    assert "Put it before center-crop" in project.declare("in", {"center-crop": {"size": 6}}, "impute").error()
    project.add("in.csv", "t,x\n1700000000000000001,\n1700000000000000003,1\n")
    assert "column 't' holds integers too large" in project.declare("in.csv", "impute").error()


def test_a_fill_outside_the_unit_range_is_scaled_again(project):
    project.add("in.csv", "x,y\n0,1\n4,1\n,1\n")
    project.build("in.csv", "to-unit-range", {"impute": {"with": -1}}, "to-unit-range")
    assert project.column("x").tolist() == [0.5, 1, 0]


def test_constants_may_be_for_encoded_columns(project):
    project.add("in.csv", "x,c\n1,a\n3,b\n")
    project.build("in.csv", "encode", {"normalize": {"mean": [1, 0.5], "std": [2, 0.5], "columns": ["x", "c=a"]}})
    assert [project.column(name).tolist() for name in ("x", "c=a")] == [[0, 1], [1, -1]]
