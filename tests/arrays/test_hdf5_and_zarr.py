"""Files of several arrays, which are named like folders."""

import json
import pickle

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

PIXELS = np.random.default_rng(0).integers(256, size=(6, 5, 7, 3), dtype=np.uint8)
NAMES = np.array(["b", "ä", "b", "b", "ä", "b"])


def save(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for key, values in arrays.items():
                data = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
                file.create_dataset(key, data=data, compression="gzip")
    else:
        group = zarr.open_group(path, mode="w", zarr_format=2 if "v2" in path.name else 3)
        for key, values in arrays.items():
            dtype = str if values.dtype.kind == "U" else values.dtype
            group.create_array(key, shape=values.shape, dtype=dtype, chunks=(4, *values.shape[1:]))[:] = values


@pytest.fixture(params=["in.h5", "in.zarr", "v2.zarr"])
def name(request):
    return request.param


def test_groups_tell_splits_and_labels(project, name):
    arrays = {"train/images": PIXELS, "train/labels": NAMES, "test/images": PIXELS[:2], "test/labels": NAMES[:2]}
    save(project.root / name, arrays)
    for path in (name, {"train": f"{name}/train", "test": f"{name}/test/images"}):
        assert_array_equal(project.build({"path": path}, layout="hwc").column("image"), PIXELS)
        assert project.column("label", "test").tolist() == [0, 1]
        assert project.record("params")["loaded"]["label"]["names"] == ["b", "ä"]
    assert "Did you mean 'train/images'?" in project.declare(f"{name}/train/image").error()


def test_files_tell_splits_and_what_is_held_out_is_not_fitted(project, name):
    suffix = name.partition(".")[2]
    save(project.root / f"in/train-{name}", {"x": np.ones((5, 2)), "z": np.zeros((5, 2)), "age": np.arange(5) / 2})
    save(project.root / f"in/test-{name}", {"x": np.full((2, 2), 9.0), "age": np.ones(2)})
    for path in (f"in/*.{suffix}/x", {"train": f"in/*.{suffix}/x", "test": f"in/test-{name}/x"}):
        project.build({"path": path, "labels": "age"}, "fit-stats")
        assert project.fitted("features")["mean"] == [1, 1]
        assert project.column("label").tolist() == [0, 0.5, 1, 1.5, 2]


def test_one_file_is_one_sample(project, name):
    for number, folder in enumerate("ab"):
        save(project.root / "in" / folder / name, {"scan": PIXELS[number], "other": PIXELS[2]})
    project.build({"path": f"in/{{label}}/{name}/scan", "layout": "hwc"}, layout="hwc")
    assert_array_equal(project.column("image"), PIXELS[:2])
    assert project.column("label").tolist() == [0, 1]


@pytest.mark.parametrize("way", ["link", "linked group", "soft link", "virtual", "storage"])
def test_hdf5_leads_to_no_other_file(project, way):
    private = project.root / "private.h5"
    save(private, {"group/x": np.ones((2, 2))})
    with h5py.File(project.root / "in.h5", "w") as file:
        file["plain"] = np.zeros((2, 2))
        if way == "virtual":
            layout = h5py.VirtualLayout((2, 2), float)
            layout[:] = h5py.VirtualSource(private, "group/x", (2, 2))
            file.create_virtual_dataset("data/x", layout)
        elif way == "storage":
            file.create_dataset("data/x", (2, 2), float, external=[(str(private), 0, 32)])
        elif way == "link":
            file["data/x"] = h5py.ExternalLink(private, "group/x")
        else:
            file["data" if way == "linked group" else "far"] = h5py.ExternalLink(private, "group")
            if way == "soft link":
                file["data/x"] = h5py.SoftLink("/far/x")
    assert "leads to other files" in project.declare("in.h5").error()
    assert ("is a link" if way == "soft link" else "leads to other files") in project.declare("in.h5/data/x").error()
    assert not project.build("in.h5/plain").column("features").any()


def test_damaged_and_hollow_hdf5(project):
    save(path := project.root / "in.h5", {"x": PIXELS})
    path.write_bytes(path.read_bytes()[:-9])
    assert project.declare("in.h5").error().startswith("in.h5: cannot be read as HDF5")
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (10**9, 28, 28), "u1", chunks=True)
    assert "unpacks from 0 bytes" in project.error()


def test_zarr_loads_no_pickle(project):
    about = {"zarr_format": 2, "shape": [1, 2], "chunks": [1, 2], "dtype": "<f8", "fill_value": 0, "order": "C"}
    project.add("in.zarr/.zarray", json.dumps(about | {"filters": None, "compressor": {"id": "pickle"}}))
    project.add("in.zarr/0.0", pickle.dumps(np.ones(2)))
    assert "cannot be read as Zarr" in project.declare("in.zarr").error()
