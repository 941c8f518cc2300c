"""A pipeline with every feature stage gives the same values from a build, `apply`, `Transform` and ONNX."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, read_column

from zeromean import Transform

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "when": pd.date_range("2024-01-01", periods=200, freq="7h").strftime("%d.%m.%Y %H:%M"),
        "plan": RNG.choice(["basic", "pro", "trial", None], 200),
        "a": np.where(RNG.random(200) < 0.1, np.nan, RNG.lognormal(0, 1, 200).round(1)),
        "b": RNG.normal(0, 3, 200).round(),
        "c": RNG.lognormal(2, 1, 200).round(3),
    }
)
NUMERIC = [
    {"filter": {"keep": "plan != 'trial'"}},
    {"derive": {"ratio": "a / b", "size": "c if plan in ['pro'] else -c"}},
    {"drop": {"columns": "plan"}},
    {"bin": {"columns": "ratio", "count": 9}},
    {"power": {"columns": ["size", "b"]}},
    {"power": {"columns": "c", "method": "box-cox"}},
    {"quantile-transform": {"columns": "a", "to": "normal", "count": 40}},
    {"pca": {"columns": ["b", "c"], "whiten": True}},
]
FEATURES = ["a", "ratio", "size", "pc1", "pc2"]


def exported(project, feeds):
    project.run("export", "out", "--to", "onnx", "--out", "transform.onnx")
    session = onnxruntime.InferenceSession(project.root / "transform.onnx")
    results = session.run(None, {given.name: feeds[given.name] for given in session.get_inputs()})
    return {out.name.removesuffix("_out"): result for out, result in zip(session.get_outputs(), results, strict=True)}


def as_feeds(frame):
    return {name: frame[name].to_numpy(float) for name in "abc"} | {"plan": frame.plan.fillna("").to_numpy(object)}


@pytest.fixture
def rows(project):
    project.add("in.csv", ROWS.to_csv(index=False))
    return project


def test_build_apply_and_transform_give_the_same_bits(rows):
    stages = [{"dates": {"columns": "when", "parts": "day", "cyclic": "hour"}}, *NUMERIC, *STANDARDIZE]
    rows.build("in.csv", *stages, dtype="float64").run("apply", "out", "in.csv", "--out", "new")
    transform, kept = Transform.load(rows.out), ROWS.plan.isin(["basic", "pro"])
    table, singles = transform.apply_table(ROWS), [transform.apply(row) for row in ROWS.to_dict("records")]
    for name in [*FEATURES, "when_day", "when_hour_cos"]:
        applied = read_column(rows.root / "new", name)
        assert_array_equal(applied[kept], rows.column(name), name)
        assert_array_equal(np.array(table[name], float), applied, name)
        assert_array_equal(np.array([row[name] for row in singles], float), applied, name)
    explained = rows.run("check")
    assert all(formula in explained for formula in ("ratio = a / b", "(x^exponent - 1) / exponent", "principal axes"))
    rows.run("report", "out")
    assert "dates" in rows.error("export", "out", "--to", "onnx", "--out", "refused.onnx")


def test_onnx(rows):
    rows.build("in.csv", *NUMERIC, dtype="float64")
    new = ROWS.assign(a=ROWS.a * RNG.choice([1, 0.1, 3], 200))
    ours, theirs = Transform.load(rows.out).apply_table(new), exported(rows, as_feeds(new))
    for name in FEATURES:
        assert_allclose(theirs[name], np.array(ours[name], float), atol=1e-9, err_msg=name)


def test_expressions_in_onnx(rows):
    texts = [
        "a % b + a // b + (a - 1) ** b",
        "min(a, b) + max(a, b, 1) + abs(b) + floor(a) + ceil(a) + round(c, 1) + round(c, -1) + round(a)",
        "log(b) + log2(c) + log10(c) + log1p(a) + sqrt(a) + exp(b)",
        "sin(a) + cos(b) + tan(radians(c))",
        "a > 1 and b <= 0 or not c in [1, 2] and 0 <= a < 2",
        "coalesce(a, None if missing(plan) else b)",
        "coalesce('high' if a > 1 else None, plan) != 'high'",
    ]
    rows.build("in.csv", {"derive": {f"e{index}": text for index, text in enumerate(texts)}}, dtype="float64")
    theirs = exported(rows, as_feeds(ROWS))
    for index, text in enumerate(texts):
        assert_allclose(theirs[f"e{index}"], rows.column(f"e{index}"), rtol=1e-12, err_msg=text)
    message = rows.build("in.csv", {"derive": {"e": "length(plan)"}}).error(
        "export", "out", "--to", "onnx", "--out", "refused.onnx"
    )
    assert "derive" in message and "length(plan)" in message


def test_pixels_in_onnx(project):
    project.add_photos(4)
    pixels = project.build("in", *SMALL, layout="hwc").column("image")
    project.build("in", *SMALL, "power", {"quantile-transform": {"count": 30}}, *PIXELS[1:])
    assert_allclose(exported(project, {"image": pixels})["image"], project.column("image"), atol=1e-5)
