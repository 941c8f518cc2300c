"""Held-out rows change no fit, and new rows move no old one: on random tables and pipelines."""

import numpy as np
import pandas as pd
import pytest
from project import STANDARDIZE, series

SHARES = {"train": 0.7, "test": 0.3}
SPLITS = [SHARES, SHARES | {"group": "store"}, {"folds": 3, "fold": 1}, {"order": "row", "from": {"test": 120}}]
STAGES = [
    [{"impute": {"with": "median", "indicator": True}}, {"clip": {"quantiles": [0.1, 0.9]}}],
    [{"encode": {"columns": "city", "as": "target"}}, *STANDARDIZE],
    [{"encode": {"columns": "city", "min-count": 12, "missing": "category"}}],
    [{"encode": {"columns": "city", "as": "frequency"}}, {"normalize": {"method": "robust"}}],
    [{"fit-stats": {"by": "city"}}, "normalize"],
    [{"derive": {"ratio": "x / count"}}, "impute", "power", "encode"],
]


def table(random, rows, gaps=0.0):
    frame = pd.DataFrame({"row": rows, "store": [row % 23 for row in rows]})
    frame["city"] = random.choice([f"c{number}" for number in random.integers(50, size=9)], len(rows))
    frame["x"] = random.lognormal(random.uniform(0, 9), 1, len(rows)).round(2)
    frame["count"] = pd.array(random.integers(1, 99, len(rows)), "Int64")
    frame["y"] = random.normal(size=len(rows)).round(3)
    for name in ("city", "x", "count", "y"):
        frame[name] = frame[name].mask(random.random(len(rows)) < gaps)
    return frame


def held_out(project):
    [name] = project.record("manifest")["splits"].keys() - {"train"}
    return set(project.column("row", name).tolist())


@pytest.mark.parametrize("seed", range(12))
def test_editing_held_out_rows_leaves_the_fit_and_train_as_they_are(project, seed):
    random = np.random.default_rng(seed)
    rows, edits = table(random, range(200), gaps=0.1 * (seed % 2)), table(random, range(200), gaps=0.3)
    stages = [{"split": SPLITS[random.integers(len(SPLITS))]}, *STAGES[seed // 2]]

    def built(frame):
        project.add("in.csv", frame.to_csv(index=False))
        return project.build({"path": "in.csv", "id": "row", "target": "y"}, *stages).digests()

    before = built(rows)
    is_held = rows.row.isin(held_out(project))
    after = built(pd.concat([rows[~is_held], edits[is_held]]).sort_values("row"))
    assert {name.partition("/")[0] for name in before if before[name] != after[name]} - {"test", "validation"} == {
        "inputs.tsv",
        "manifest.json",
    }


@pytest.mark.parametrize("seed", range(16))
def test_new_rows_move_none_whatever_types_they_bring(project, seed):
    random = np.random.default_rng(seed)
    rows = table(random, range(150), gaps=0.1).assign(store=lambda frame: frame.store / random.choice([1, 4]))
    added = table(random, range(150, 160)).astype(object)
    for name in ("store", "x", "count", "y"):
        added.loc[random.integers(10), name] = random.choice(["007", "unknown", "2.5", "<5"])
    style = [{}, {"sep": ";", "decimal": ","}][seed // 4 % 2]
    style |= {"index": False, "na_rep": random.choice(["", "NA", "?"]), "float_format": "%.3f" if seed % 3 else None}
    if "decimal" in style:
        added = added.map(lambda cell: str(cell).replace(".", ","))
    load = {"path": "in.csv"} | ({"id": "row"} if seed >= 12 else {})

    project.add("in.csv", rows.to_csv(**style))
    before = held_out(project.build(load, {"split": SPLITS[seed % 4]}))
    project.add("in.csv", added.to_csv(**style) + rows[::-1].to_csv(header=False, **style))
    assert held_out(project.build(load, {"split": SPLITS[seed % 4]})) - set(range(150, 160)) == before


def test_rows_of_numbers_and_words_stay_where_earlier_releases_put_them(project):
    project.add(
        "in.csv", "row,x,alley\n" + "".join(f"{row},{row / 4},{['NA', 'Pave', ''][row % 3]}\n" for row in range(30))
    )
    assert held_out(project.build("in.csv", {"split": SHARES})) == {5, 7, 9, 12, 13, 15, 16, 20, 21, 23, 26}


@pytest.mark.parametrize(
    ("values", "stages", "message"),
    [
        ([0, 1.7e308, 1.7e308, "NA"], ["impute"], "cannot add them up"),
        ([-1.7e308, -1.7e308, 1.7e308, 1.7e308], [{"normalize": {"method": "robust"}}], "its scale is infinite"),
        ([2**62, 2**62 + 1, 2**62 + 2], STANDARDIZE, "too large for float64"),
        ([-(2**62), 5000 - 2**62], STANDARDIZE, "too large for float64"),
    ],
)
def test_extremes_are_errors(project, values, stages, message):
    project.add("in.csv", series(values))
    error = project.declare("in.csv", *stages, dtype="float64").error()
    assert "column 'x'" in error and message in error


@pytest.mark.parametrize(
    ("values", "stages", "expected"),
    [
        ([-1.7e308, 1.7e308, "NA"], [{"impute": {"with": "median"}}], [-1.7e308, 1.7e308, 0]),
        ([2**62, 2**62], STANDARDIZE, [0, 0]),
        ([2**62, 2**62 + 2**40], STANDARDIZE, [-1, 1]),
    ],
)
def test_extremes_that_float64_can_take(project, values, stages, expected):
    project.add("in.csv", series(values))
    assert project.build("in.csv", *stages, dtype="float64").column("x").tolist() == expected
