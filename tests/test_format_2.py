"""Builds of format 2 open, whole, in every later release. The fixtures are never made anew."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from project import ROOT

import zeromean

pytestmark = pytest.mark.parametrize("format", ["parquet", "npz"])


@pytest.fixture
def released(project):
    shutil.copytree(ROOT / "tests/fixtures/format-2", project.root, dirs_exist_ok=True)
    return project


def opened(released, kind, format):
    build = released.root / f"{kind}-{format}"
    return zeromean.Dataset(build), zeromean.Transform.load(build)


def test_pictures_that_are_scaled_on_reading_with_masks_and_cells(released, format):
    rows, transform = opened(released, "scans", format)
    pixels = np.array([np.asarray(Image.open(released.root / f"scans/{scan}.png")) for scan in range(3)])
    expected = ((pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))).transpose(0, 3, 1, 2)
    [batch] = rows.batches(3)
    assert_allclose(batch["image"], expected, atol=1e-6)
    assert batch["mask"][1].tolist() == np.tri(4).tolist()
    assert_allclose(batch["age"], [-(1.5**0.5), 0, 1.5**0.5], atol=1e-6)
    assert batch["grade"].tolist() == [1, 0, 1]
    served = transform.apply({"image": released.root / "scans/2.png", "age": 40})
    assert_allclose(served["image"], expected[2], atol=1e-6)
    assert served["age"] == 0


def test_boxes(released, format):
    """The picture of 8 x 4 is halved, and gets one row of padding above it."""
    rows, transform = opened(released, "street", format)
    assert rows[0]["boxes"].tolist() == [[1, 1, 3, 2]]
    assert rows.classes[rows[0]["box_labels"][0]] == "dog"
    found = transform.invert({"boxes": rows[0]["boxes"]}, source=released.root / "street/a.png")
    assert found["boxes"].tolist() == [[2, 0, 6, 2]]


def test_features_and_a_fit_for_each_group(released, format):
    rows, transform = opened(released, "sales", format)
    [batch] = rows.batches(4)
    assert batch["visits"].tolist() == [-1, 1, -1, 1]
    assert batch["weather"].tolist() == [0.75, 0.25, 0.75, 0.75]
    assert batch["day_weekday"].tolist() == [0, 0, 1, 1]
    served = transform.apply({"day": "2024-01-05", "store": "b", "visits": 40, "weather": "rain"})
    assert (served["visits"], served["weather"], served["day_weekday"]) == (2, 0.25, 1)
    assert_allclose(transform.invert({"sold": batch["sold"]})["sold"], [10, 20, 40, 80], rtol=1e-6)


def test_signals(released, format):
    rows, _ = opened(released, "signals", format)
    signals = np.load(released.root / "signals.npy")
    expected = (signals - signals.mean((0, 2), keepdims=True)) / signals.std((0, 2), keepdims=True)
    [batch] = rows.batches(3)
    assert_allclose(batch["features"], expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["scans", "street", "sales", "signals"])
def test_they_verify_and_their_fit_builds_again(released, kind, format):
    build = f"{kind}-{format}"
    assert "matches its manifest" in released.run("verify", build)
    released.run("build", f"{kind}.yaml", "--set", f"params={build}")
    assert "fitted" not in released.call("diff", build, "out").out
