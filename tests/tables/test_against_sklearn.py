"""The table stages give scikit-learn's numbers, on hostile values cut into many pieces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline


def hostile(seed, rows=120, gaps=True):
    random = np.random.default_rng(seed)
    normal = random.normal(size=rows)
    columns = [
        1.7e9 + random.integers(100, size=rows),
        normal * 1e-9,
        normal * 1e100,
        random.standard_cauchy(rows),
        -random.lognormal(0, 5, rows),
        random.integers(3, size=rows),
        np.where(np.arange(rows) == 7, 1e6, 0),
        np.full(rows, 0.25),
    ]
    values = np.column_stack(columns)
    if gaps:
        values[random.random(values.shape) < 0.15] = np.nan
        values[: rows // 2, 3] = np.nan  # whole pieces have none of it
    return values


def as_csv(rows):
    lines = [
        [f"c{at}" for at in range(len(rows[0]))],
        *([str(cell).replace("nan", "") for cell in row] for row in rows),
    ]
    return "".join(",".join(line) + "\n" for line in lines)


@pytest.fixture
def built(project, small_blocks):
    """Both splits after the stages, each as one matrix."""
    small_blocks(4096)

    def built(train, test, *stages):
        project.add("a.csv", as_csv(train))
        project.add("b.csv", as_csv(test))
        project.build({"path": {"train": "a.csv", "test": "b.csv"}}, *stages, "stack", dtype="float64")
        return project.column("features"), project.column("features", "test")

    return built


def normalize(method, **options):
    return ["fit-stats", {"normalize": {"method": method, **options}}]


def clipper(train, shares):
    return preprocessing.FunctionTransformer(lambda values: values.clip(*np.nanquantile(train, shares, axis=0)))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("stages", "peer"),
    [
        (normalize("z-score"), preprocessing.StandardScaler()),
        (normalize("min-max", range=[-1, 3]), preprocessing.MinMaxScaler((-1, 3))),
        (normalize("max-abs"), preprocessing.MaxAbsScaler()),
        ([{"normalize": {"method": "robust"}}], preprocessing.RobustScaler()),
    ],
    ids=["z-score", "min-max", "max-abs", "robust"],
)
def test_scalers(built, stages, peer, seed):
    train, test = hostile(seed), hostile(seed + 10)
    for ours, values in zip(built(train, test, *stages), (train, test), strict=True):
        assert_allclose(ours, peer.fit(train).transform(values), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_unit_length(built, norm):
    values = hostile(0, gaps=False)[:, 3:]
    ours, _ = built(values, values, {"normalize": {"method": "unit-length", "norm": norm}})
    assert_allclose(ours, preprocessing.Normalizer(norm).fit_transform(values), rtol=1e-12)


@pytest.mark.parametrize("fill", ["mean", "median", "most-frequent", -1.5])
def test_impute(built, fill):
    train, test = hostile(2), hostile(3)
    peer = SimpleImputer(strategy="constant" if fill == -1.5 else fill.replace("-", "_"), fill_value=-1.5).fit(train)
    assert_allclose(built(train, test, {"impute": {"with": fill}})[1], peer.transform(test), rtol=1e-12)


def test_only_columns_with_gaps_in_train_get_an_indicator(read):
    table = read(
        "a,b,c\n1,1,x\n,2,\n5,6,x\n1,0,y\n", {"impute": {"with": "most-frequent", "columns": "*", "indicator": True}}
    )
    assert table == {"a": [1, 1, 5, 1], "a_missing": [0, 1, 0, 0], "b": [1, 2, 6, 0], "c": ["x", "x", "x", "y"]}


def test_each_fit_sees_the_values_that_the_one_before_made(built):
    train, test = abs(hostile(4)), abs(hostile(5))
    imputer = SimpleImputer(strategy="median")
    clip, log = clipper(imputer.fit_transform(train), [0.05, 0.9]), preprocessing.FunctionTransformer(np.log1p)
    peer = make_pipeline(imputer, clip, log, preprocessing.StandardScaler()).fit(train)
    stages = [{"impute": {"with": "median"}}, {"clip": {"quantiles": [0.05, 0.9]}}, "log1p", *normalize("z-score")]
    assert_allclose(built(train, test, *stages)[1], peer.transform(test), rtol=1e-5, atol=1e-5)


def test_columns_take_different_stages(read):
    stages = [{"clip": {"to": [None, 2], "columns": "a*"}}, {"log1p": {"columns": "b"}}]
    table = read("a1,a2,b,c\n-5,1,0,9\n3,,3,9\n", *stages)
    assert table == {"a1": [-5, 2], "a2": [1, None], "b": [0, pytest.approx(np.log(4))], "c": [9, 9]}


def test_log1p_names_what_it_cannot_take(refusal):
    assert refusal("a,b\n1,-3\n", "log1p").endswith(
        "log1p: column 'b' holds -3, and log(1 + x) needs x above -1. Clip it first, or set `columns`."
    )


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("one-hot", preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
        ("ordinal", preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)),
    ],
)
def test_encoders(built, kind, peer):
    random, words = np.random.default_rng(0), ["NA", "null", "a", "B", "é", "a=b", "10", "9", "漢", "😀", "?"]
    train, test = (
        np.array([[random.choice(known), int(random.choice([2, 10, -1, 100]))] for _ in range(600)], object)
        for known in (words[:-2], words)
    )
    ours = built(train, test, {"encode": {"as": kind, "columns": "*"}})[1]
    assert_array_equal(ours, peer.fit(train).transform(test))


def test_a_missing_category_stays_missing_and_a_text_target_becomes_classes(read):
    table = read("c,y,x\nb,yes,1\n,no,2\na,yes,4\n", "encode", target="y")
    assert table == {"c=a": [0, None, 1], "c=b": [1, None, 0], "y": [1, 0, 1], "x": [1, 2, 4]}


def test_too_many_categories(refusal):
    assert refusal("c,x\na,1\nb,1\nc,1\n", {"encode": {"max-categories": 2}}).endswith(
        "encode: column 'c' has 3 categories, more than 2.\n"
        "  Keep the commonest with `top`, use `as: target`, raise `max-categories`, or `drop` it in load."
    )


def test_stack_takes_features_and_categories_in_file_order(read, project):
    table = read("key,a,c,b,y\nk,1,u,2,7\nl,3,v,4,8\n", "encode", {"stack": {"into": "x"}}, id="key", target="y")
    assert table == {"key": ["k", "l"], "x": [[1, 1, 0, 2], [3, 0, 1, 4]], "y": [7, 8]}
    assert project.record("params")["written"]["x"]["names"] == ["a", "c=u", "c=v", "b"]
