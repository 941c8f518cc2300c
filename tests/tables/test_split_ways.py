"""`split` by time, by a column, into folds, and by the quantiles of a measurement."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from project import STANDARDIZE, encoded, photo, read_column, series

from zeromean import Transform
from zeromean.summaries import quantiles

SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}
HOURS = pd.DataFrame({"when": pd.date_range("2023-12-01", periods=1000, freq="3h"), "x": range(1000)})
MIXED = HOURS.sample(frac=1, random_state=0)


def members(project, column="x"):
    return {name: sorted(project.column(column, name).tolist()) for name in project.record("manifest")["splits"]}


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M", "%b %d %Y %I:%M %p", "number", "timestamp"])
def test_order_takes_the_shares_earliest_first(project, small_blocks, spelling):
    small_blocks(2048)
    if spelling == "timestamp":
        MIXED.to_parquet(project.add("in/a.parquet", b""), index=False)
    else:
        when = MIXED.x / 8 - 50 if spelling == "number" else MIXED.when.dt.strftime(spelling)
        project.add("in/a.csv", MIXED.assign(when=when).to_csv(index=False))
    project.build("in", "fit-stats", {"split": SHARES | {"order": "when"}}, format="parquet")
    assert list(members(project).values()) == [
        list(range(1000))[slice(*ends)] for ends in ((700,), (800, 1000), (700, 800))
    ]
    assert project.fitted("x")["max"] == 699
    assert project.record("params")["written"]["when"]["role"] == "key"


def test_order_is_exact_where_the_sketch_is_not(project, small_blocks, monkeypatch):
    monkeypatch.setattr(quantiles, "EXACT_UP_TO", 64)
    monkeypatch.setattr(quantiles._Sketch, "of", classmethod(lambda cls, values: cls((np.sort(values),))))
    small_blocks(1024)
    project.add("in.csv", series(np.random.default_rng(0).permutation(5000)))
    project.build("in.csv", {"split": {"old": 0.123, "train": 0.877, "order": "x"}})
    assert members(project)["old"] == list(range(615))


@pytest.mark.parametrize(("share", "rows"), [(0.52, 50), (0.56, 60), (0.01, 10), (0.99, 90)])
def test_equal_values_stay_together_on_the_nearer_side(project, share, rows):
    project.add("in.csv", series(np.arange(100) % 10))
    project.build("in.csv", {"split": {"train": share, "test": 1 - share, "order": "x"}})
    assert len(project.column("x")) == rows


@pytest.mark.parametrize(
    ("spelling", "starts"),
    [
        ("%d.%m.%Y %H:%M", {"test": "2024-03-01", "validation": "01.02.2024"}),
        ("%Y-%m-%d %H:%M+09:00", {"validation": "2024-02-01", "test": "2024-03-01"}),
        ("%Y-%m-%d %H:%M+09:00", {"validation": "2024-01-31 15:00Z", "test": "2024-03-01 00:00+09:00"}),
        ("%Y%m%d", {"validation": "2024-02-01", "test": "2024-03-01"}),
        ("%Y%m", {"validation": 202402, "test": 202403}),
    ],
)
def test_from_gives_each_split_its_start(project, spelling, starts):
    project.add("in.csv", MIXED.assign(when=MIXED.when.dt.strftime(spelling)).to_csv(index=False))
    found = members(project.build("in.csv", {"split": {"order": "when", "from": starts}}))
    assert found["validation"] == HOURS.x[HOURS.when.dt.month == 2].tolist()
    assert found["test"] == HOURS.x[HOURS.when >= "2024-03-01"].tolist()


@pytest.mark.parametrize("options", [{}, {"format": "%d %b %y"}])
def test_years_of_either_century_ask_for_the_first(project, options):
    project.add("in.csv", "when,x\n1 Jan 70,3\n1 Jan 60,1\n1 Jan 75,4\n1 Jan 65,2\n")
    split = {"train": 0.5, "test": 0.5, "order": "when"} | options
    assert "`first-year: 1930`" in project.declare("in.csv", {"split": split}).error()
    assert members(project.build("in.csv", {"split": split | {"first-year": 1930}})) == {
        "train": [1, 2],
        "test": [3, 4],
    }


def test_years_of_four_digits_may_lie_far_ahead(project):
    project.add("in.csv", "when,x\n2065-01-01,2\n1970-01-01,1\n")
    split = {"train": 0.5, "test": 0.5, "order": "when"}
    assert members(project.build("in.csv", {"split": split})) == {"train": [1], "test": [2]}


def test_dates_that_could_be_either_ask_for_their_format(project):
    project.add("in.csv", "when,x\n01/02/2024,1\n02/01/2024,2\n")
    split = {"train": 0.5, "test": 0.5, "order": "when"}
    assert "`format: '%d/%m/%Y'`" in project.declare("in.csv", {"split": split}).error()
    assert members(project.build("in.csv", {"split": split | {"format": "%d/%m/%Y"}})) == {"train": [2], "test": [1]}


def test_a_derived_key_is_not_scaled_and_is_served(project):
    project.add("in.csv", "year,month,x\n2024,1,9\n2023,11,0\n2023,12,2\n")
    split = {"split": {"order": "time", "from": {"test": 24289}}}
    project.build("in.csv", {"derive": {"time": "12 * year + month"}}, split, *STANDARDIZE)
    project.run("apply", "out", "in.csv", "--out", "new")
    assert read_column(project.root / "new", "x").tolist() == [8, -1, 1]
    assert read_column(project.root / "new", "time").tolist() == [24289, 24287, 24288]
    assert Transform.load(project.out).apply({"year": 2024, "month": 2, "x": 1})["time"] == 24290


def test_a_column_names_the_splits_and_is_not_encoded(project):
    project.add("in.csv", "usage,kind,x\nTraining,a,0\nPublic,a,9\nTraining,b,2\nPrivate,b,4\n")
    assert "but not 'train'" in project.declare("in.csv", {"split": {"column": "usage"}}).error()
    named = {"derive": {"usage": "'train' if usage == 'Training' else lower(usage)"}}
    project.build("in.csv", named, {"split": {"column": "usage"}}, *STANDARDIZE, "encode")
    assert members(project) == {"train": [-1, 1], "private": [3], "public": [8]}
    assert project.column("usage").tolist() == ["train", "train"]


def test_rows_that_a_column_holds_out_are_not_fitted_unasked(project):
    project.add("in.csv", "split,x\ntrain,0\ntest,100\ntrain,2\n")
    assert "- split: {column: split}" in project.declare("in.csv", *STANDARDIZE).error()
    assert members(project.build("in.csv", {"split": {"column": "split"}}, *STANDARDIZE))["train"] == [-1, 1]
    assert members(project.build("in.csv", {"filter": {"keep": "split == 'train'"}}, *STANDARDIZE))["train"] == [-1, 1]
    assert len(project.build({"path": {"train": "in.csv"}}, *STANDARDIZE).column("x")) == 3
    assert len(project.build("in.csv").column("x")) == 3


def test_nor_are_pictures_that_the_table_beside_them_holds_out(project):
    for number in range(3):
        project.add(f"in/p{number}.png", encoded(photo(number)))
    project.add("in/metadata.csv", "file,label,split\np0.png,a,train\np1.png,b,train\np2.png,a,val\n")
    assert "marks rows as 'val'" in project.declare("in", {"resize": {"size": [4, 4]}}, *STANDARDIZE).error()


@pytest.mark.parametrize("options", [{}, {"stratify": True}, {"group": "g"}, {"group": "g", "stratify": True}], ids=str)
def test_every_row_is_held_out_in_one_fold_and_parsed_once(project, options):
    project.add("in.csv", "x,y\n" + "".join(f"{x},{'ab'[x // 4 % 5 == 0]}\n" for x in range(400)))
    held = []
    for fold in range(4):
        split = {"split": {"folds": 4, "fold": fold} | options}
        project.build({"path": "in.csv", "target": "y"}, {"derive": {"g": "x // 4"}}, split)
        held += members(project)["validation"]
        assert len(project.column("x")) + len(project.column("x", "validation")) == 400
        assert not fold or "decoded 0" in project.summary
        if "stratify" in options:
            assert Counter(project.column("y", "validation").tolist()) == {"a": 80, "b": 20}
        if "group" in options:
            assert not set(project.column("g")) & set(project.column("g", "validation"))
    assert sorted(held) == list(range(400))


@pytest.mark.parametrize("digits", [-3, 2])
def test_stratify_on_a_measurement_goes_by_quantiles(project, small_blocks, digits):
    small_blocks(2048)
    prices = np.random.default_rng(0).lognormal(12, 0.6, 2000).round(digits)
    project.add("in.csv", "id,x\n" + "".join(f"{row},{price}\n" for row, price in enumerate(prices)))
    project.build({"path": "in.csv", "id": "id"}, {"split": {"train": 0.8, "test": 0.2, "stratify": "x"}})
    for share in (0.05, 0.5, 0.9, 0.98):
        edge = np.quantile(prices, share)
        assert (project.column("x", "test") > edge).sum() == pytest.approx((prices > edge).sum() * 0.2, abs=1.5)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"split": {}}], "needs shares"),
        ([{"split": SHARES | {"folds": 3}}], "both shares and `folds`"),
        ([{"split": {"folds": 3, "fold": 3}}], "from 0 to 2"),
        ([{"split": {"from": {"test": 1}}}], "belong to `order`"),
        ([{"split": SHARES | {"order": "x", "stratify": True}}], "leaves nothing"),
        ([{"split": SHARES | {"order": "gapy"}}], "Did you mean 'gappy'?"),
        ([{"split": SHARES | {"order": "gappy"}}], "some rows have no 'gappy'"),
        ([{"split": SHARES | {"order": "word"}}], "'train', which is in no known format"),
        ([{"split": {"order": "x", "from": {"a": 1, "b": 1}}}], "a different start"),
        ([{"split": {"order": "day", "from": {"test": "soon"}}}], "takes dates"),
        ([{"split": {"column": "word"}}], "'../up' cannot name"),
        (["impute", {"derive": {"g": "gappy // 2"}}, {"split": SHARES | {"group": "g"}}], "depends on what a stage"),
    ],
)
def test_mistakes(project, stages, message):
    project.add("in.csv", "x,gappy,word,day\n1,1,train,2024-01-01\n2,,../up,2024-01-02\n")
    error = project.declare("in.csv", *stages).error()
    assert message in error and "pipeline.yaml:" in error
