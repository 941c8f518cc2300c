"""Builds that a release wrote open, whole, in every later one. The fixtures are never made anew."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from project import ROOT

import zeromean

FORMATS = pytest.mark.parametrize("format", ["parquet", "npz"])


@pytest.fixture
def released(project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project.root, dirs_exist_ok=True)
    return project


@FORMATS
def test_images_read_serve_and_invert(released, format):
    build, paths = released.root / f"images-{format}", sorted(released.root.glob("pictures/*/*.png"))
    pixels = np.array([np.asarray(Image.open(path))[1:3, 1:3] for path in paths])
    expected = ((pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))).transpose(0, 3, 1, 2)
    rows, transform = zeromean.Dataset(build), zeromean.Transform.load(build)
    assert [transform.classes[rows[at]["label"]] for at in range(len(rows))] == ["cat", "cat", "dog"]
    assert_allclose([rows[at]["image"] for at in range(3)], expected, atol=1e-6)
    assert_allclose(transform.apply(paths[2])["image"], expected[2], atol=1e-6)
    assert_allclose(transform.invert(rows[2])["image"], pixels[2].transpose(2, 0, 1), atol=1e-3)


@FORMATS
def test_tables_read_and_serve(released, format):
    """size is 1, missing and 3 in train, so 1, 2, 3 once it is filled in."""
    build = released.root / f"table-{format}"
    [batch] = zeromean.Dataset(build).batches(3)
    assert_allclose(batch["features"], [[-(1.5**0.5), 0, 1], [0, 1, 0], [1.5**0.5, 0, 1]], atol=1e-6)
    assert (batch["key"].tolist(), batch["fits"].tolist()) == (["007", "008", "009"], [1, 0, 1])
    row = zeromean.Transform.load(build).apply({"size": None, "colour": "green"})
    assert row["features"].tolist() == [0, 0, 0]


@FORMATS
@pytest.mark.parametrize(("kind", "source"), [("images", "pictures"), ("table", "table.csv")])
def test_every_command_opens_them(released, kind, source, format):
    build = f"{kind}-{format}"
    assert "matches its manifest" in released.run("verify", build)
    assert "write.format" in released.error("diff", f"{kind}-parquet", f"{kind}-npz")
    assert "Wrote 3 rows" in released.run("apply", build, source, "--out", "applied")
    released.run("build", f"{kind}.yaml", "--set", f"params={build}")
    assert "fitted" not in released.call("diff", build, "out").out


@pytest.mark.parametrize(
    ("old", "new"),
    [('"layout": "chw", ', ""), ('"method": "z-score"', '"method": "min-max"'), ('"count": [12', '"count": [13')],
)
def test_damage_is_still_noticed(released, old, new):
    path = released.root / "images-npz/params.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(zeromean.ZeromeanError, match="is damaged"):
        zeromean.Transform.load(path)
