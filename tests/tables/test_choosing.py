"""`dedupe` and `sample`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from project import STANDARDIZE, encoded, read_column

from zeromean import Transform
from zeromean.stages.dedupe import fingerprints

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "id": range(3000),
        "code": RNG.choice(["7", "007", "a", "", "ab"], 3000),
        "big": 2**62 + RNG.integers(6, size=3000),
        "x": RNG.choice([0.0, -0.0, 1.5, np.nan, *range(20)], 3000),
        "y": RNG.choice(["cat", "dog", "emu"], 3000, p=[0.9, 0.097, 0.003]),
    }
)
LOAD = {"path": "in.csv", "id": "id", "target": "y"}


@pytest.fixture
def rows(project, small_blocks):
    small_blocks(4096)
    project.add("in.csv", ROWS.to_csv(index=False))
    return project


@pytest.mark.parametrize("by", [None, ["code", "x"], ["big"]], ids=str)
def test_dedupe_equals_pandas(rows, monkeypatch, by):
    monkeypatch.setattr(fingerprints, "_LARGEST_MERGE", 200)
    expected = ROWS.drop_duplicates(by or ["code", "big", "x", "y"]).id.tolist()
    assert rows.build(LOAD, {"dedupe": {"by": by} if by else {}}).column("id").tolist() == expected
    assert f"dedupe dropped {3000 - len(expected):,}" in rows.summary


def test_dedupe_tells_lists_dates_and_flags_apart(project):
    cells = {"tags": [["a"], ["a"], ["a", "b"], ["a"], ["a"]], "flag": [True, True, True, False, True]}
    frame = pd.DataFrame({"id": range(5), "day": pd.to_datetime(["2024-01-01"] * 4 + [None])} | cells)
    frame.to_parquet(project.add("in.parquet", b""))
    assert project.build({"path": "in.parquet", "id": "id"}, "dedupe", format="parquet").table()["id"] == [0, 2, 3, 4]


def test_the_held_out_row_stays_and_serving_drops_none(project):
    project.add("in/train.csv", "id,user,x\n1,5,0\n2,5,50\n3,7,2\n4,9,50\n")
    project.add("in/test.csv", "id,user,x\n5,9,4\n")
    project.build({"path": "in", "id": "id"}, {"dedupe": {"by": "user"}}, *STANDARDIZE)
    assert [project.column(name).tolist() for name in ("id", "user", "x")] == [[1, 3], [5, 7], [-1, 1]]
    assert project.column("x", "test").tolist() == [3]
    project.run("apply", "out", "in/train.csv", "--out", "new")
    assert read_column(project.root / "new", "x").tolist() == [-1, 49, 1, 49]
    assert Transform.load(project.out).apply({"x": 3}) == {"x": 2}
    assert "by 'user'" in project.run("check")


def test_dedupe_compares_pictures_by_their_files(project):
    for name, level in {"train/a/1": 1, "train/a/2": 2, "train/b/3": 1, "train/b/4": 4, "test/a/5": 2}.items():
        project.add(f"in/{name}.png", encoded([[level, 0]]))
    assert project.build("in", "dedupe").column("id").tolist() == ["train/a/1.png", "train/b/4.png"]
    assert project.build("in", {"dedupe": {"by": ["image", "label"]}}).column("id").tolist() == [
        "train/a/1.png",
        "train/b/3.png",
        "train/b/4.png",
    ]
    assert len(project.build("in", {"tile": {"size": 1}}, "dedupe").column("id")) == 4


def test_a_share_is_stable_nested_and_apart_from_the_split(rows):
    def kept(share, *stages, **options):
        return set(rows.build(LOAD, {"sample": {"share": share} | options}, *stages).column("id").tolist())

    small, large = kept(0.1), kept(0.4)
    assert small < large != kept(0.4, seed=1)
    assert (len(small), len(large)) == pytest.approx((300, 1200), abs=70)
    rows.add("in.csv", ROWS[:1500][::-1].to_csv(index=False))
    assert kept(0.4) == {id for id in large if id < 1500}
    rows.build({"path": "in.csv"}, {"sample": {"share": 0.4}}, {"split": {"train": 0.5, "test": 0.5}})
    assert len(rows.column("id", "test")) == pytest.approx(300, abs=50)


def test_per_class_counts_in_each_split_and_ignores_the_order_of_rows(rows):
    split = {"split": {"train": 0.5, "test": 0.5}}
    whole = {name: Counter(rows.build(LOAD, split).column("y", name).tolist()) for name in ("train", "test")}
    chosen = set(rows.build(LOAD, split, {"sample": {"per-class": 50}}).column("id").tolist())
    for name, counts in whole.items():
        assert Counter(rows.column("y", name).tolist()) == {label: min(count, 50) for label, count in counts.items()}
    rows.add("in.csv", ROWS[::-1].to_csv(index=False))
    assert (
        set(rows.build(LOAD, split, {"sample": {"per-class": 50, "splits": "train"}}).column("id").tolist()) == chosen
    )
    assert len(rows.column("id", "test")) == whole["test"].total()


def test_rows_with_no_class_stay(project):
    project.add("in.csv", "id,y\n1,a\n2,a\n3,\n4,\n")
    assert project.build(LOAD, {"sample": {"per-class": 1}}).column("id").tolist()[1:] == [3, 4]


@pytest.mark.parametrize("options", [{"share": 0.3}, {"per-class": 2}], ids=str)
def test_the_files_that_a_sample_leaves_out_are_never_read(project, options):
    paths = [project.add(f"in/{'ab'[level % 2]}/{level:02}.png", encoded([[level]])) for level in range(30)]
    kept = project.build("in", {"sample": options}).column("id").tolist()
    for path in paths:
        if path.relative_to(project.root / "in").as_posix() not in kept:
            path.write_bytes(b"damaged")
    assert "up to date" in project.run()
    assert project.build("in", {"sample": options}, "to-unit-range", top={"cache": False}).column("id").tolist() == kept


@pytest.mark.parametrize(
    ("load", "stage", "message"),
    [
        (LOAD, {"dedupe": {"by": "cod"}}, "Did you mean 'code'?"),
        (LOAD, {"sample": {}}, "either `share` or `per-class`"),
        ({"path": "in.csv"}, {"sample": {"per-class": 2}}, "there is none"),
        (LOAD | {"target": "x"}, {"sample": {"per-class": 2}}, "'x' holds measurements"),
    ],
)
def test_mistakes(rows, load, stage, message):
    assert message in rows.declare(load, stage).error()
