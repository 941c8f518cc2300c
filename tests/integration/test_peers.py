"""A build equals torchvision's result, and other libraries open it with no help."""

import datasets
import duckdb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, encoded, photo
from torchvision import transforms
from torchvision.datasets import ImageFolder

SIZES = [(300, 451), (333, 257), (256, 259), (97, 130), (700, 263)]


@pytest.mark.parametrize(("exact", "levels"), [(True, 0), (False, 2)])
def test_a_build_equals_image_folder(project, exact, levels):
    for at, size in enumerate(SIZES):
        pixels = photo(at, size)
        project.add(f"in/{'ab'[at % 2]}/{at}.jpg", encoded(pixels[..., 0] if at == 2 else pixels, "JPEG"))
    geometry = [{"resize": {"shorter": 256, "exact": exact}}, {"center-crop": {"size": 224}}]
    project.build("in", *geometry, "to-unit-range", {"normalize": {"mean": 0.5, "std": 0.5}})
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    images, labels = zip(*ImageFolder(project.root / "in", transforms.Compose(steps)), strict=True)
    assert project.column("label").tolist() == list(labels)
    assert_allclose(project.column("image"), np.stack(images), rtol=0, atol=levels * 2 / 255 + 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_duckdb_and_hugging_face_open_images(project, dtype):
    project.add_photos(9)
    expected = project.build("in", *SMALL, *PIXELS, dtype=dtype).column("image").reshape(9, -1)
    project.build("in", *SMALL, *PIXELS, format="parquet", dtype=dtype, shard_size=4)
    parts = str(project.out / "train/*.parquet")
    assert_array_equal(np.stack(duckdb.read_parquet(parts).fetchnumpy()["image"]), expected)
    rows = datasets.load_dataset("parquet", data_files=parts, split="train", cache_dir=str(project.root / "hf"))
    assert_array_equal(np.array(list(rows["image"])), expected)


def test_hugging_face_finds_the_splits_of_a_build_folder(project):
    project.add("a.csv", "x,kind\n0,a\n2,\n,b\n")
    project.add("b.csv", "x,kind\n3,c\n")
    project.build({"path": {"train": "a.csv", "test": "b.csv"}}, *STANDARDIZE, format="parquet")
    splits = datasets.load_dataset(str(project.out), cache_dir=str(project.root / "hf"))
    assert splits["train"].to_dict() == {"x": [-1, 1, None], "kind": ["a", None, "b"]}
    assert splits["test"].to_dict() == {"x": [2], "kind": ["c"]}
    assert duckdb.read_parquet(str(project.out / "train/*")).fetchall() == [(-1, "a"), (1, None), (None, "b")]
