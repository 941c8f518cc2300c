import shutil

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from project import ROOT, read_column


def test_the_messy_table(project):
    shutil.copytree(
        ROOT / "examples/messy-table", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build", ".*")
    )
    project.run()
    train = pd.read_csv(
        project.root / "flats.csv",
        sep=";",
        decimal=",",
        thousands=".",
        skiprows=2,
        skipinitialspace=True,
        na_values=["?", "-"],
    ).dropna(how="all")[:-1]
    test = pd.read_csv(project.root / "held-out.csv").rename(columns=str.lower)
    names = ["area", "rooms", "rent"]
    filled = train[names].fillna(train[names].median())
    low, high = filled.quantile(0.05), filled.quantile(0.95)
    clipped = filled.clip(low, high, axis=1)
    expected = (test[names].fillna(train[names].median()).clip(low, high, axis=1) - clipped.mean()) / clipped.std(
        ddof=0
    )
    heating = test["heating"].fillna(train["heating"].mode()[0]).to_numpy()[:, None] == np.array(["gas", "oil", "pump"])
    built = project.root / "build/flats/test"
    assert_allclose(read_column(built, "features"), np.hstack([expected, heating]), atol=1e-6)
    assert read_column(built, "flat").tolist() == ["0101", "0102", "0103", "0104", "0105"]
    assert read_column(built, "let").tolist() == [1, 0, 1, 0, 1]
