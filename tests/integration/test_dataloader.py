"""Dataset and Transform in PyTorch's worker processes."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from zeromean import Dataset, Transform

pytestmark = pytest.mark.filterwarnings("error:The given NumPy array is not writable")


@pytest.mark.parametrize(
    ("format", "compression", "start"),
    [("npz", "none", "fork"), ("npz", "deflate", "fork"), ("parquet", "none", "fork"), ("parquet", "zstd", "spawn")],
)
def test_workers_give_every_picture_once(project, format, compression, start):
    project.add_photos(30)
    project.build("in", *SMALL, *PIXELS, format=format, compression=compression, shard_size=4)
    rows, ids = Dataset(project.out), project.column("id").tolist()
    assert [rows[at]["id"] for at in (29, 9, 0)] == [ids[29], ids[9], ids[0]]  # the workers inherit what this opens
    batches = list(DataLoader(rows, 8, shuffle=True, num_workers=2, multiprocessing_context=start))
    order = [ids.index(name) for batch in batches for name in batch["id"]]
    assert sorted(order) == list(range(30)) != order
    for name in ("image", "label"):
        assert_array_equal(torch.cat([batch[name] for batch in batches]), project.column(name)[order], strict=True)


@pytest.mark.parametrize("format", ["npz", "parquet"])
def test_a_table_with_gaps_collates_and_predictions_invert(project, format):
    project.add("in.csv", "a,note,n,y\n0,x,1,10\n,,,20\n2,z,3,30\n")
    scaled = [{word: {"columns": ["a", "y"]}} for word in STANDARDIZE]
    project.build({"path": "in.csv", "target": "y"}, *scaled, format=format)
    [batch] = DataLoader(Dataset(project.out), 3, num_workers=1, multiprocessing_context="fork")
    assert_array_equal([batch["a"], batch["n"]], [[-1, np.nan, 1], [1, np.nan, 3]])
    assert batch["note"] == ["x", "", "z"]
    assert_allclose(Transform.load(project.out).invert({"y": batch["y"].requires_grad_()})["y"], [10, 20, 30])


def test_a_transform_serves_image_folder(project):
    project.add_photos(4)
    built = project.build("in", *SMALL, *PIXELS).column("image")
    folder = ImageFolder(project.root / "in", Transform.load(project.out))
    [(rows, _)] = DataLoader(folder, 4, num_workers=1, multiprocessing_context="fork")
    assert_array_equal(rows["image"], built)
