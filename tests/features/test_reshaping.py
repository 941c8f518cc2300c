"""power, quantile-transform, bin and pca, against scikit-learn and SciPy."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import STANDARDIZE, series
from scipy import stats
from sklearn import decomposition, preprocessing
from threadpoolctl import threadpool_limits

import zeromean
from zeromean import Transform
from zeromean.stages.power import Power
from zeromean.summaries.covariance import Covariance
from zeromean.summaries.rounded_counts import EXACT_UP_TO, RoundedCounts


def table(seed, rows):
    rng = np.random.default_rng(seed)
    columns = {
        "skewed": rng.lognormal(3, 1, rows),
        "tied": rng.poisson(2, rows) + 1.0,
        "signed": rng.gamma(2, 2, rows) - 3,
        "negative": -rng.lognormal(0, 1, rows),
    }
    return pd.DataFrame(columns)


TRAIN, TEST = table(0, 400), table(1, 100) * 1.5
GAPPY = TRAIN.mask(np.arange(TRAIN.size).reshape(TRAIN.shape) % 11 == 0)


def built(project, *stages, train=TRAIN):
    project.add("in/train.csv", train.to_csv(index=False))
    project.add("in/test.csv", TEST[train.columns].to_csv(index=False))
    return project.build("in", *stages, dtype="float64")


def matrix(project, names, split="train"):
    return np.column_stack([project.column(name, split) for name in names])


def restored(project, names):
    return pd.DataFrame(Transform.load(project.out).invert({name: project.column(name) for name in names}))


@pytest.mark.parametrize(("method", "names"), [("yeo-johnson", list(TRAIN)), ("box-cox", ["skewed", "tied"])])
def test_power(project, method, names):
    twin = preprocessing.PowerTransformer(method, standardize=False).fit(GAPPY[names])
    built(project, {"power": {"method": method}}, train=GAPPY[names])
    assert_allclose(matrix(project, names, "test"), twin.transform(TEST[names]), rtol=1e-5)
    assert_allclose(restored(project, names), GAPPY[names])


def test_box_cox_names_the_value_that_it_cannot_take(project):
    project.add("in.csv", "a,b\n1,2\n2,0\n3,5\n")
    message = project.declare("in.csv", {"power": {"method": "box-cox"}}).error()
    assert "pipeline.yaml:4: power: column 'b' holds 0" in message and "yeo-johnson" in message


def test_power_keeps_years_apart(project):
    """Their best exponent is about -90, with which scikit-learn gives one number for all."""
    project.add("in.csv", series([2006] * 30 + [2007] * 33 + [2008] * 30 + [2009] * 20 + [2010] * 7))
    assert len(np.unique(project.build("in.csv", "power").column("x"))) == 5


def test_power_of_many_values_keeps_the_outliers():
    values = np.append(np.random.default_rng(0).normal(50, 10, 150_000), [1e5, -300])
    summary = reduce(RoundedCounts.merge, map(RoundedCounts.of, np.array_split(values[:, None], 7)))
    assert len(summary.channels[0].values) <= EXACT_UP_TO
    assert_allclose(Power().fit(summary)["exponent"], stats.yeojohnson_normmax(values), atol=1e-5)


@pytest.mark.parametrize(("to", "count"), [("uniform", 50), ("normal", 50), ("normal", 1000)])
def test_quantile_transform(project, to, count):
    twin = preprocessing.QuantileTransformer(n_quantiles=min(count, 400), output_distribution=to, subsample=None)
    expected = twin.fit_transform(GAPPY)
    built(project, {"quantile-transform": {"to": to, "count": count}}, train=GAPPY)
    assert_allclose(matrix(project, TRAIN), expected, atol=1e-8)
    assert_allclose(matrix(project, TRAIN, "test"), twin.transform(TEST), atol=1e-8)
    assert_allclose(restored(project, TRAIN), GAPPY, atol=1e-8)


@pytest.mark.parametrize("stage", ["power", "quantile-transform", "bin"])
def test_a_constant_column(project, stage):
    project.add("in.csv", series([4, 4, 4]))
    assert np.ptp(project.build("in.csv", stage).column("x")) == 0


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_bins(project, strategy):
    twin = preprocessing.KBinsDiscretizer(7, encode="ordinal", strategy=strategy, quantile_method="linear").fit(TRAIN)
    built(project, {"bin": {"count": 7, "strategy": strategy}}, "encode")
    assert_array_equal(matrix(project, TRAIN), twin.transform(TRAIN))
    assert_array_equal(matrix(project, TRAIN, "test"), twin.transform(TEST))


@pytest.mark.parametrize(("values", "bins"), [([0] * 20 + [3, 9], [0] * 20 + [1, 1]), ([3] + [9] * 20, [0] + [1] * 20)])
def test_a_column_of_mostly_one_value_keeps_two_bins(project, values, bins):
    project.add("in.csv", series(values))
    assert project.build("in.csv", "bin").column("x").tolist() == bins


def test_a_stray_word_does_not_spare_a_column_its_bins(project):
    project.add("in.csv", series([1, 2, 3, "n/k"]))
    assert "this cell is 'n/k'" in project.declare("in.csv", "bin").error()


def test_given_edges_make_categories_and_keep_gaps(project):
    project.add("in.csv", "age,x\n3,1\n18,1\n,3\n70,3\n")
    project.build("in.csv", {"bin": {"columns": "age", "edges": [18, 65]}}, *STANDARDIZE)
    assert_array_equal(project.column("age"), [0, 1, np.nan, 2])
    project.build("in.csv", {"bin": {"columns": "age", "edges": [18, 65]}}, {"encode": {"columns": "age"}})
    assert_array_equal(project.column("age=1"), [0, 1, np.nan, 0])


@pytest.mark.parametrize("options", [{}, {"components": 2, "whiten": True}, {"components": 0.99}], ids=str)
def test_pca(project, options):
    twin = decomposition.PCA(options.get("components"), whiten=options.get("whiten", False)).fit(TRAIN)
    names = [f"pc{index + 1}" for index in range(twin.n_components_)]
    built(project, {"pca": options})
    assert list(project.record("params")["written"]) == names
    assert_allclose(matrix(project, names, "test"), twin.transform(TEST), atol=1e-9)
    assert_allclose(restored(project, names), twin.inverse_transform(twin.transform(TRAIN)), atol=1e-9)


@pytest.mark.parametrize("components", [2, 0.9])
def test_pca_of_a_vector_is_a_vector(project, components):
    expected = preprocessing.scale(decomposition.PCA(components).fit_transform(preprocessing.scale(TRAIN)))
    built(project, *STANDARDIZE, "stack", {"pca": {"components": components}}, *STANDARDIZE)
    assert_allclose(project.column("features"), expected, atol=1e-9)


@pytest.mark.parametrize("columns", [5, 40])
def test_a_rows_components_do_not_depend_on_its_batch(columns):
    values = np.random.default_rng(0).random((10_000, columns)) * np.arange(1, columns + 1)
    transform = zeromean.fit([{"pca": {"components": 3}}], values, dtype="float64")
    scores = transform.apply_table(values)
    assert_allclose(scores, decomposition.PCA(3, svd_solver="full").fit_transform(values), atol=1e-9)
    assert_array_equal(transform.apply_table(values[-1:]), scores[-1:])


def test_principal_axes_do_not_depend_on_the_cores():
    values, results = np.random.default_rng(0).random((1000, 300)), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(Covariance.of(values).principal_axes()[1])
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"pca": {"components": 2}}, "column 'c' has gaps in train.\n  Put `impute` before `pca`."),
        ({"pca": {"components": 4}}, "has 3 columns, too few for 4"),
        ({"pca": {"components": 1.5}}, "whole number, or a share"),
        ({"pca": {"columns": ["a", "b"], "whiten": True}}, "Set `components: 1`"),
        ({"bin": {"edges": [2, 1]}}, "must be finite and rise"),
        ({"bin": {"edges": [1], "count": 3}}, "either `edges`"),
    ],
    ids=str,
)
def test_refusals(project, stage, words):
    project.add("in.csv", "a,b,c\n1,2,5\n2,4,\n4,8,1\n")
    assert words in project.declare("in.csv", stage).error()
