"""ONNX in its runtime, and what every export refuses. The other runtimes are in tests/integration."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from project import PIXELS, SMALL, STANDARDIZE, encoded, photo

ODD = 'v0"); import os #'
COLUMNS = {
    "a": [1e-20, 0.5, np.nan, 7, 3],
    ODD: [1700000000, 1700000001, 1700000002, 1700000001, 1700000009],
    "v1": [2, 2, 1, np.nan, 4],
    "c": ["x", "", "y", "x", "é"],
}
PER_SAMPLE = [
    [{"normalize": {"method": method, "per": "sample"}}] for method in ("z-score", "min-max", "mean", "max-abs")
]
VALUE_CHAINS = [
    PIXELS,
    ["log1p"],
    [{"clip": {"quantiles": [0.2, 0.8]}}, "fit-stats", {"normalize": {"method": "min-max", "range": [-1, 1]}}],
    [{"normalize": {"method": "robust"}}],
    *([{"normalize": {"method": "unit-length", "norm": norm}}] for norm in ("l1", "l2")),
    *PER_SAMPLE,
]
TABLE_CHAINS = [
    [{"impute": {"indicator": True}}, *STANDARDIZE, "encode", "stack"],
    [{"encode": {"as": "ordinal", "columns": ["c", "v1"], "same-as": {"é": "y"}}}],
    [{"impute": {"with": "most-frequent", "columns": ["c", "v1"]}}, "encode"],
]


def exported(project):
    said = project.run("export", "out", "--to", "onnx", "--out", "model.onnx")
    assert float(said.split()[-1].rstrip(".")) < 1e-6
    onnx.checker.check_model(project.root / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(project.root / "model.onnx")


@pytest.mark.parametrize("stages", VALUE_CHAINS + TABLE_CHAINS)
def test_onnx_gives_the_table_of_the_build(project, stages):
    pd.DataFrame(COLUMNS | {"y": list("nynny")}).to_csv(project.root / "in.csv", index=False)
    session = exported(project.build({"path": "in.csv", "target": "y"}, *stages, dtype="float64"))
    feeds = {
        each.name: np.array(COLUMNS[each.name], object if each.name == "c" else float) for each in session.get_inputs()
    }
    for output, values in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        assert_allclose(values, project.column(output.name.removesuffix("_out")), rtol=1e-12)


@pytest.mark.parametrize("stages", [*VALUE_CHAINS[::2], [{"fit-stats": {"per": "pixel"}}, "normalize"]])
def test_onnx_gives_the_images_of_the_build(project, stages):
    pixels = np.array([photo(at, (6, 8)) for at in range(3)])
    for at, each in enumerate(pixels):
        project.add(f"in/{at}.png", encoded(each))
    [images] = exported(project.build("in", *stages)).run(None, {"image": pixels})
    assert_allclose(images, project.column("image"), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("target", "stages", "word"),
    [
        ("torchvision", [{"tile": {"size": 16}}], "tile"),
        ("torchvision", [*SMALL, "log1p"], "log1p"),
        ("torchvision", [*SMALL, {"normalize": {"per": "sample"}}], "normalize"),
        ("torchvision", [SMALL[0], {"center-crop": {"size": 24}}], "center-crop"),
        ("huggingface", [{"pad": {"size": 50}}], "pad"),
        ("huggingface", [{"center-crop": {"size": 22}}, SMALL[0]], "resize"),
        ("huggingface", [*SMALL, {"fit-stats": {"per": "pixel"}}, "normalize"], "normalize"),
        ("onnx", [*PIXELS, *SMALL], "resize"),
    ],
)
def test_a_stage_that_the_target_lacks_is_refused_by_name(project, target, stages, word):
    project.add_photos(2)
    said = project.build("in", *stages).error("export", "out", "--to", target, "--out", "made")
    assert said.startswith(f"{word}: cannot be exported to {target}") and not (project.root / "made").exists()


def test_the_measured_difference_shows_a_shifted_crop(project):
    project.add_photos(2)
    project.build("in", {"resize": {"shorter": 36, "exact": True}}, {"center-crop": {"size": 32}}, *PIXELS)
    said = {to: project.run("export", "out", "--to", to, "--out", to) for to in ("torchvision", "huggingface")}
    levels = {to: float(text.partition("at most ")[2].split()[0]) for to, text in said.items()}
    assert levels["torchvision"] == 0 and levels["huggingface"] > 20


@pytest.mark.parametrize("target", ["torchvision", "huggingface", "onnx"])
def test_only_an_export_is_overwritten(project, target):
    project.add_photos(2)
    project.build("in", *SMALL, *PIXELS)
    for _ in range(2):
        assert "Measured" in project.run("export", "out", "--to", target, "--out", "made/")
    [made] = (project.root / "made").iterdir()
    made.write_text(mine := json.dumps({"mine": "zeromean"}))
    for out in ("made", made):
        assert "is not an export" in project.error("export", "out", "--to", target, "--out", out)
    assert made.read_text() == mine
