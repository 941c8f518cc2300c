"""Fashion-MNIST, as Debian's dataset-fashion-mnist installs it, gives its published mean and std."""

from pathlib import Path

import pytest
from project import PIXELS

FOLDER = Path("/usr/share/datasets/fashion-mnist")
FILES = {"path": f"{FOLDER}/train-images-idx3-ubyte.gz", "labels": f"{FOLDER}/train-labels-idx1-ubyte.gz"}


@pytest.mark.skipif(not FOLDER.is_dir(), reason="needs the package dataset-fashion-mnist")
@pytest.mark.parametrize(
    ("load", "rows_a_class"),
    [(FOLDER, {"train": 6000, "test": 1000}), (FILES, {"train": 6000})],
    ids=["folder", "files"],
)
def test_published_statistics(project, load, rows_a_class):
    fitted = project.build(load, *PIXELS, dtype="float16").fitted("image")
    assert (round(fitted["mean"][0], 4), round(fitted["std"][0], 4)) == (0.2860, 0.3530)
    assert {name: split["classes"] for name, split in project.record("manifest")["splits"].items()} == {
        name: dict.fromkeys("0123456789", rows) for name, rows in rows_a_class.items()
    }
