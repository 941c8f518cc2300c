"""Dataset and Transform in PyTorch's worker processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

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


def test_two_ranks_build_and_train_together(project):
    project.add_photos(40)
    project.declare("in", *SMALL, *PIXELS, format="parquet", shard_size=5)
    (temporary := project.root / "tmp").mkdir()
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "TMPDIR": str(temporary)}
    script = Path(__file__).with_name("train_in_ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, rank], cwd=project.root, env=environment) for rank in "01"]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    first, second = (json.loads((project.root / f"{rank}.json").read_text()) for rank in "01")
    assert first["weights"] == second["weights"]
    for one, other in zip(first["epochs"], second["epochs"], strict=True):
        assert sorted(one["ids"] + other["ids"]) == project.column("id").tolist()
    assert first["epochs"][1]["loss"] < first["epochs"][0]["loss"]
    assert not list(temporary.glob("zeromean-*/*"))


def test_windows_collate(project):
    project.add("in.csv", "station,x\n" + "".join(f"{station},{day}\n" for station in "ab" for day in range(5)))
    windows = Dataset(project.build("in.csv", format="parquet").out).windows(3, by="station")
    [batch] = DataLoader(windows, 4, num_workers=1, multiprocessing_context="spawn")
    assert batch["past"][:, :, 0].tolist() == [[0, 1, 2], [1, 2, 3]] * 2 and batch["station"] == list("aabb")
