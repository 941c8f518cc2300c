"""Fits a linear model to the build, and writes its predictions for the test rows to build/submission.csv."""

import csv
from pathlib import Path

import numpy as np

import zeromean

BUILD = Path(__file__).parent / "build"

train, validation, test = (
    zeromean.Dataset(BUILD / "features", split=name)[:] for name in ("train", "validation", "test")
)


def with_intercept(rows):
    return np.column_stack([rows["features"], np.ones(len(rows["features"]))])


weights = np.linalg.lstsq(with_intercept(train), train["sales"], rcond=1e-6)[0]
errors = with_intercept(validation) @ weights - validation["sales"]
print(f"Root mean squared error of log(sales) in validation: {np.sqrt(np.mean(errors**2)):.3f}")

sales = zeromean.Transform.load(BUILD / "features").invert({"sales": with_intercept(test) @ weights})["sales"]
with open(BUILD / "submission.csv", "w", newline="", encoding="utf-8") as file:
    csv.writer(file).writerows([("id", "sales"), *zip(test["id"], sales.round(2), strict=True)])
