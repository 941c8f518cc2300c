import json
import shutil

import numpy as np
import pandas as pd
import pytest
from project import PIXELS, ROOT, SMALL, STANDARDIZE, encoded, photo

STAGES = ["impute", *STANDARDIZE, "encode"]


def sample(random, rows):
    """Columns of the kinds that raise false alarms: skewed, mostly zero, with rare gaps and rare categories."""
    return pd.DataFrame(
        {
            "height": random.normal(170, 10, rows).round(2),
            "fare": random.lognormal(2, 1.5, rows).round(2),
            "claim": (random.lognormal(size=rows) * (random.random(rows) < 0.05)).round(2),
            "term": random.choice([120, 360, 480], rows, p=[0.08, 0.9, 0.02]),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "city": [f"c{number}" for number in np.minimum(random.zipf(1.7, rows), 90)],
        }
    )


def drift(project, table, *options):
    project.add("new.csv", table.to_csv(index=False))
    outcome = project.call("drift", "out", "new.csv", "--json", *options)
    result = json.loads(outcome.out)
    assert outcome.status == (not result["passed"]) == bool(result["drifted"])
    return result


@pytest.fixture
def train(project):
    table = sample(np.random.default_rng(0), 2000)
    project.add("in.csv", table.to_csv(index=False))
    project.build("in.csv", *STAGES)
    return table


def test_fresh_samples_of_any_size_pass(project):
    random, failures = np.random.default_rng(1), 0
    for train_rows in (30, 300, 3000):
        project.add("in.csv", sample(random, train_rows).to_csv(index=False))
        project.build("in.csv", *STAGES)
        failures += sum(not drift(project, sample(random, rows))["passed"] for rows in (1, 3, 10, 30, 100, 2000) * 4)
    assert failures <= 1  # of 72


@pytest.mark.parametrize(
    ("column", "change", "figure"),
    [
        ("height", lambda cells: 170.0, "spread"),
        ("fare", lambda cells: 10.0, "spread"),
        ("city", lambda cells: "c1", "spread"),
        ("height", lambda cells: cells + 8, "shift"),
        ("height", lambda cells: 170 + (cells - 170) * 2.5, "spread"),
        ("fare", lambda cells: -cells, "out-of-range"),
        ("age", lambda cells: cells.mask(cells > 50), "missing"),
        ("age", lambda cells: np.nan, "missing"),
        ("city", lambda cells: cells.str.upper(), "unseen"),
        ("city", lambda cells: cells.replace({"c1": "c3"}), "shift"),
    ],
)
def test_a_change_fails_in_its_column_alone(project, train, column, change, figure):
    new = sample(np.random.default_rng(2), 200)
    drifted = drift(project, new.assign(**{column: change(new[column])}))["drifted"]
    assert list(drifted) == [column] and figure in drifted[column]


def test_the_figures_and_the_thresholds(project, train):
    new = sample(np.random.default_rng(2), 1000)
    new["height"] = (new.height * 1.03).round(2)
    figures = drift(project, new)["columns"]
    std = train.height.std(ddof=0)
    assert figures["height"]["shift"] == pytest.approx((new.height.mean() - train.height.mean()) / std, 1e-5)
    assert figures["height"]["spread"] == pytest.approx(new.height.std(ddof=0) / std, 1e-5)
    assert figures["age"]["missing"] == pytest.approx(new.age.isna().mean())
    assert figures["city"]["unseen"] == pytest.approx(1 - new.city.isin(train.city).mean())
    assert "<- shift" in project.error("drift", "out", "new.csv").splitlines()[2]
    assert drift(project, new, "--max-shift", 1)["passed"] and drift(project, new, "--except", "h*")["passed"]
    assert drift(project, new[:3])["passed"] and not drift(project, new[:3], "--false-alarms", 1)["passed"]
    assert "Did you mean 'height'?" in project.error("drift", "out", "new.csv", "--except", "hieght")
    assert project.call("drift", "out", "new.csv", "--max-shift", "nan").status == 2

    said = project.run("apply", "out", "new.csv", "--out", "applied")
    saved = json.loads((project.root / "applied/drift.json").read_text())
    assert saved == {"rows": 3, "columns": drift(project, new[:3])["columns"]}
    assert project.run("apply", "out", "new.csv", "--out", "applied") == said  # up to date
    project.run("verify", "applied")


@pytest.mark.parametrize(
    "stages",
    [
        [{"filter": {"keep": "fare < 20 and not missing(age)"}}, *STAGES],
        [{"derive": {"city": "upper(city)"}}, *STAGES],
        [{"bin": {"columns": "height", "count": 4}}, {"encode": {"columns": ["height", "term", "city"], "top": 3}}],
        [{"encode": {"as": "frequency"}}, {"filter": {"keep": "height > 170"}}],
    ],
)
def test_stages_that_change_what_is_counted_raise_no_alarm(project, train, stages):
    project.build("in.csv", *stages)
    new = sample(np.random.default_rng(3), 2000)
    assert drift(project, new)["passed"]
    assert "spread" in drift(project, new.assign(city="c1"))["drifted"]["city"]


def test_a_filter_hides_no_gaps(project, train):
    project.build("in.csv", {"filter": {"keep": "not missing(age)"}}, *STAGES)
    new = sample(np.random.default_rng(3), 500)
    assert drift(project, new.assign(age=new.age.mask(new.index % 2 == 0)))["drifted"] == {
        "(filtered rows)": ["missing"]
    }
    assert drift(project, new.assign(age=np.nan))["drifted"] == {"age": ["missing"]}


def test_a_check_that_cannot_fail_is_an_error(project, train):
    assert "no column to compare" in project.build("in.csv").error("drift", "out", "in.csv")


def test_images(project):
    project.add_photos(60)
    project.build("in", *SMALL, *PIXELS)
    for folder, change in (("fresh", lambda x: x), ("dark", lambda x: x // 3), ("black", lambda x: x * 0)):
        for seed in range(100, 140):
            project.add(f"{folder}/{seed}.png", encoded(change(photo(seed))))
    assert project.run("drift", "out", "fresh").startswith("No drift in 1 column, over 40 rows")
    assert "<- shift" in project.error("drift", "out", "dark")
    assert "stuck" in project.error("drift", "out", "black")


def test_builds_of_format_1(project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project.root, dirs_exist_ok=True)
    project.run("drift", "images-npz", "pictures")
    project.run("drift", "table-parquet", "table.csv")
    project.add("new.csv", "size,colour\n" + "500,red\n600,blue\n" * 30)
    assert "size" in project.error("drift", "table-parquet", "new.csv").splitlines()[2]
