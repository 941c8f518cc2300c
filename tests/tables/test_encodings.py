"""`encode` beyond plain one-hot, against scikit-learn and pandas, and through each way in."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import STANDARDIZE, read_column
from sklearn.preprocessing import MultiLabelBinarizer, TargetEncoder

from zeromean import Transform

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"id": range(600), "city": [f"c{number % 40}" for number in RNG.zipf(1.5, 600)]})
ROWS["city"] = ROWS.city.mask(RNG.random(600) < 0.1)
ROWS["zone"] = 10**11 + RNG.integers(9, size=600)
ROWS["price"] = (ROWS.city.str.len().fillna(1) + ROWS.zone % 3 + RNG.normal(size=600)).round(3)
ROWS["sold"] = np.where(ROWS.price > 3, "yes", "no")
ROWS["grade"] = pd.cut(ROWS.price, [-9, 2, 4, 99], labels=["low", "mid", "high"]).astype(str)
ROWS.loc[599, ["city", "zone"]] = "Atlantis", 5
TRAIN, TEST = ROWS[:500], ROWS[500:]


@pytest.fixture
def encoded(project):
    def encoded(*options, target="price", after=()):
        for name, rows in (("train", TRAIN), ("test", TEST)):
            project.add(f"in/{name}.csv", rows[["id", "city", "zone", target]].to_csv(index=False))
        stages = [{"encode": stage} for stage in options]
        return project.build({"path": "in", "id": "id", "target": target}, *stages, *after, dtype="float64")

    return encoded


def matrix(project, names, split="train"):
    return np.column_stack([project.column(name, split) for name in names])


@pytest.mark.parametrize("smooth", ["auto", 0, 7])
@pytest.mark.parametrize("target", ["price", "sold", "grade"])
def test_target_encoding_equals_scikit_learn(encoded, target, smooth):
    project = encoded({"columns": ["city", "zone"], "as": "target", "smooth": smooth}, target=target)
    encoder = TargetEncoder(smooth=smooth).fit(TRAIN[["city", "zone"]], TRAIN[target])
    expected = encoder.transform(TEST[["city", "zone"]])
    assert_allclose(matrix(project, encoder.get_feature_names_out(), "test"), expected, rtol=1e-12, atol=1e-15)


def test_a_train_row_gets_the_means_of_the_other_folds(project, small_blocks):
    small_blocks(1024)
    targets = RNG.normal(size=300).round(6)
    project.add("in.csv", "one,y\n" + "".join(f"same,{y}\n" for y in targets))
    codes = project.build({"path": "in.csv", "target": "y"}, {"encode": {"as": "target"}}, dtype="float64").column(
        "one"
    )
    assert len(set(codes)) == 5
    assert_allclose(codes, [targets[codes != code].mean() for code in codes], atol=1e-12)
    assert set(project.fitted("one", "encode")) == {"categories", "count", "counts", "means"}


def test_a_text_target_becomes_class_numbers_beside_its_means(encoded):
    project = encoded({"as": "target"}, target="sold", after=STANDARDIZE)
    assert_array_equal(project.column("sold"), TRAIN.sold == "yes")
    assert project.column("city").std() == pytest.approx(1)


@pytest.mark.parametrize("missing", ["keep", "category"])
def test_frequency(encoded, missing):
    shares = TRAIN.city.value_counts(normalize=True, dropna=missing == "keep")
    expected = TEST.city.map(shares).mask(TEST.city.notna() & ~TEST.city.isin(TRAIN.city), 0)
    assert_allclose(
        encoded({"as": "frequency", "missing": missing, "max-categories": 2}).column("city", "test"), expected
    )


@pytest.mark.parametrize("pooling", [{"min-count": 15}, {"top": 3}])
def test_rare_unseen_and_missing_values_get_their_own_flags(encoded, pooling):
    counts = TRAIN.city.value_counts()
    kept = counts.index[:3] if "top" in pooling else counts.index[counts >= 15]
    pooled = TEST.city.where(TEST.city.isin(kept), "(other)").mask(TEST.city.isna(), "(missing)")
    expected = pd.get_dummies(pooled, prefix="city", prefix_sep="=")
    project = encoded(pooling | {"missing": "category", "max-categories": 10})
    assert {name for name in project.record("params")["written"] if "=" in name} == set(expected)
    assert_array_equal(matrix(project, expected, "test"), expected)
    back = Transform.load(project.out).invert(expected.astype(float))["city"]
    assert back.fillna("-").tolist() == TEST.city.where(TEST.city.isin(kept), "-").tolist()


def test_a_given_order(project):
    project.add("in.csv", "size,y\nL,bad\nS,good\nNA,bad\n")
    size = {"columns": "size", "as": "ordinal", "order": ["NA", "S", "M", "L"]}
    load = {"path": "in.csv", "target": "y"}
    project.build(load, {"encode": size}, {"encode": {"columns": "y", "order": ["good", "bad"]}})
    assert matrix(project, ["size", "y"]).tolist() == [[3, 1], [1, 0], [0, 1]]
    assert Transform.load(project.out).apply({"size": "M"})["size"] == 2
    assert (
        "holds 'NA', which `order` does not list"
        in project.declare(load, {"encode": size | {"order": ["S", "L"]}}).error()
    )


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_multi_hot(project, format):
    tags = [["haze", "road"], [], ["water", "haze", "haze"], ["road"]]
    if format == "csv":
        project.add("in/a.csv", "x,tags\n" + "".join(f"1,{'; '.join(cell)}\n" for cell in tags))
    else:
        pd.DataFrame({"x": 1, "tags": tags}).to_parquet(project.add("in/a.parquet", b""))
    project.build({"path": "in", "target": "tags"}, {"encode": {"as": "multi-hot", "separator": ";"}})
    names = ["tags=haze", "tags=road", "tags=water"]
    assert_array_equal(matrix(project, names), MultiLabelBinarizer().fit_transform(tags))
    transform = Transform.load(project.out)
    assert transform.apply({"x": 1}) == {"x": 1}
    predicted = transform.invert(pd.DataFrame([[0.9, 0.2, 0.6]], columns=names))["tags"][0]
    assert (predicted.split(";") if format == "csv" else list(predicted)) == ["haze", "water"]


@pytest.mark.parametrize(
    "options",
    [
        {"top": 4, "missing": "category"},
        {"as": "ordinal", "min-count": 9},
        {"as": "frequency", "same-as": {"7": "5"}},
        {"as": "target"},
    ],
    ids=str,
)
def test_apply_transform_and_onnx_agree_on_held_out_rows(encoded, options):
    columns = ["city", "zone"] if options.get("as") in ("frequency", "target") else ["city"]
    project = encoded(options | {"columns": columns}, target="grade")
    project.run("apply", "out", "in/test.csv", "--out", "new")
    project.run("export", "out", "--to", "onnx", "--out", "transform.onnx")
    project.run("check")
    project.run("report", "out")
    session = onnxruntime.InferenceSession(project.root / "transform.onnx")
    feeds = {"city": TEST.city.fillna("").to_numpy(object), "zone": TEST.zone.to_numpy(float)}
    results = session.run(None, {name: feeds[name] for name in columns})
    table = Transform.load(project.out).apply_table(TEST[["city", "zone"]].astype({"zone": float}))
    for output, result in zip(session.get_outputs(), results, strict=True):
        name = output.name.removesuffix("_out")
        for served in (result, np.array(table[name], float), read_column(project.root / "new", name)):
            assert_array_equal(served, project.column(name, "test"), name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as": "multi-hot"}, "needs the `separator`"),
        ({"as": "target", "top": 3}, "not for `as: target`"),
        ({"order": ["a", "a"]}, "each category once"),
        ({"smooth": 3}, "Add `as: target`"),
        ({"as": "target"}, "Set `target` in load"),
    ],
)
def test_mistakes(project, options, message):
    project.add("in.csv", "city\nOslo\n")
    assert message in project.declare("in.csv", {"encode": options}).error("check")


@pytest.mark.parametrize("last", [[], ["shuffle"]])
def test_equal_rows_with_no_id_are_not_told_their_target(project, last):
    """The target is noise. Folds that went by it would give each row the mean of the rows with the other label."""
    random = np.random.default_rng(0)
    rows = zip(random.integers(20, size=4000), random.integers(2, size=4000), strict=True)
    project.add("in.csv", "kind,y\n" + "".join(f"k{kind},{y}\n" for kind, y in rows))
    stages = {"derive": {"name": "kind"}}, {"encode": {"as": "target", "smooth": 0, "columns": "kind"}}, *last
    project.build({"path": "in.csv", "target": "y"}, *stages, dtype="float64", shard_size=1500)
    codes, names, targets = map(project.column, ("kind", "name", "y"))
    assert abs(np.corrcoef(codes, targets)[0, 1]) < 0.1
    for name in ("k0", "k7"):
        codes_of_name, targets_of_name = codes[names == name], targets[names == name]
        assert len(set(codes_of_name)) == 5
        assert_allclose(codes_of_name, [targets_of_name[codes_of_name != code].mean() for code in codes_of_name])
