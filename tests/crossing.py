"""Any source, stages, format and cache state, against plain NumPy. The engine is the caller's."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
import zarr
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from project import encoded, read_column
from pyarrow import feather

ROWS, NAMES = 24, ["a", "b", "c"]


def over_train(statistic, values, train, *arguments):
    return statistic(values[train].reshape(-1, 3), *arguments, axis=0)


def z_score(x, train):
    return (x - over_train(np.nanmean, x, train)) / over_train(np.nanstd, x, train)


def min_max(x, train):
    low, high = over_train(np.nanmin, x, train), over_train(np.nanmax, x, train)
    return 2 * (x - low) / (high - low)


def robust(x, train):
    low, median, high = over_train(np.nanquantile, x, train, [0.25, 0.5, 0.75])
    return (x - median) / (high - low)


#: Each with its stages, and the same in NumPy.
STEPS = {
    "z-score": (["fit-stats", "normalize"], z_score),
    "min-max": (["fit-stats", {"normalize": {"method": "min-max", "range": [0, 2]}}], min_max),
    "robust": ([{"normalize": {"method": "robust"}}], robust),
    "clip": ([{"clip": {"quantiles": [0.1, 0.8]}}], lambda x, t: x.clip(*over_train(np.nanquantile, x, t, [0.1, 0.8]))),
    "impute": ([{"impute": {"with": "median"}}], lambda x, t: np.where(np.isnan(x), over_train(np.nanmedian, x, t), x)),
    "log1p": ([{"clip": {"to": [-0.9, None]}}, "log1p"], lambda x, t: np.log1p(np.maximum(x, -0.9))),
}
TABLES = ["in.csv", "in.csv.gz", "in.jsonl", "in.parquet", "in.feather"]
IMAGES = ["png", "in.zip", "in.tar.gz", "in.npy", "tif"]
#: Each with the shape of a row.
ARRAYS = {"vectors.npy": (3,), "lists.parquet": (3,), "in.h5/x": (5, 3), "in.zarr": (2, 2, 2, 3), "samples": (5, 3)}

cases = st.fixed_dictionaries(
    {
        "source": st.sampled_from([*TABLES, *IMAGES, *ARRAYS, "build"]),
        "steps": st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=3),
        "crop": st.sampled_from([None, "early", "late"]),
        "split": st.booleans(),
        "shuffle": st.booleans(),
        "format": st.sampled_from(["parquet", "npz"]),
        "cache": st.sampled_from(["cold", "warm", "off"]),
        "seed": st.integers(0, 99),
    }
)


def add_table(project, source, random):
    values = random.lognormal(size=(ROWS, 3)).round(3)
    values[random.random(values.shape) < 0.1] = np.nan
    rows = [
        {"id": f"r{at:02}"} | {n: None if np.isnan(x) else x for n, x in zip(NAMES, row, strict=True)}
        for at, row in enumerate(values.tolist())
    ]
    if source == "in.parquet":
        pq.write_table(pa.Table.from_pylist(rows), project.root / source, row_group_size=10)
    elif source == "in.feather":
        feather.write_feather(pa.Table.from_pylist(rows), project.root / source, chunksize=10)
    elif source == "in.jsonl":
        project.add(source, "".join(json.dumps(row) + "\n" for row in rows))
    else:
        text = "id,a,b,c\n" + "".join(
            ",".join("" if x is None else str(x) for x in row.values()) + "\n" for row in rows
        )
        project.add(source, gzip.compress(text.encode()) if source.endswith("gz") else text)
    return values, {"path": source, "id": "id"}


def add_images(project, source, random):
    pixels = random.integers(256, size=(ROWS, 6, 6, 3), dtype=np.uint8)
    files = {f"{at:02}.png": encoded(image) for at, image in enumerate(pixels)}
    if source == "tif":
        pixels = np.where(pixels < 20, 0, pixels * np.uint16(200))
        for at, image in enumerate(pixels):
            tifffile.imwrite(project.add(f"tif/{at:02}.tif", b""), image)
        return np.where(pixels == 0, np.nan, pixels), {"path": source, "nodata": 0}
    if source == "in.npy":
        np.save(project.root / source, pixels)
    elif source == "in.zip":
        with zipfile.ZipFile(project.root / source, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in reversed(files):
                archive.writestr(name, files[name])
    elif source == "in.tar.gz":
        with tarfile.open(project.root / source, "w:gz") as archive:
            for name in reversed(files):
                member = tarfile.TarInfo(name)
                member.size = len(files[name])
                archive.addfile(member, io.BytesIO(files[name]))
    else:
        for name, content in files.items():
            project.add(f"png/{name}", content)
    return pixels.astype(float), {"path": source}


def add_arrays(project, source, random):
    values = random.lognormal(size=(ROWS, *ARRAYS[source]))
    values[random.random(values.shape) < 0.1] = np.nan
    if source == "lists.parquet":
        table = pa.table({"id": [f"r{row:02}" for row in range(ROWS)], "features": values.tolist()})
        pq.write_table(table, project.root / source, row_group_size=10)
        return values, {"path": source, "id": "id"}
    if source == "in.h5/x":
        with h5py.File(project.root / "in.h5", "w") as file:
            file["x"] = values.swapaxes(1, 2)
    elif source == "in.zarr":
        zarr.save_array(project.root / source, values)
    elif source == "samples":
        for row, sample in enumerate(values):
            np.save(project.add(f"samples/{row:02}.npy", b""), sample)
    else:
        np.save(project.root / source, values)
    return values, {"path": source, "layout": {"in.h5/x": "nct", "in.zarr": "ndhwc", "samples": "tc"}.get(source)}


def add_build(project, source, random):
    values, load = add_images(project, "png", random)
    project.build(load, format=str(random.choice(["parquet", "npz"])), shard_size=10).out.rename(project.root / source)
    return values, {"path": source}


def check(project, case, *engine):
    """`engine` is the arguments of a build that must give the bytes of a plain local one."""
    is_table = case["source"] in TABLES
    is_array = case["source"] in ARRAYS
    add = add_table if is_table else add_arrays if is_array else add_build if case["source"] == "build" else add_images
    values, load = add(project, case["source"], np.random.default_rng(case["seed"]))
    tensor = "features" if is_array and values.ndim < 4 else "image"
    crop = None if is_table or is_array else case["crop"]
    crop = "late" if crop and "impute" in case["steps"] else crop  # impute after a stage that may pad is refused
    stages = [stage for name in case["steps"] for stage in STEPS[name][0]]
    stages = (
        [{"center-crop": {"size": 4}}] * (crop == "early") + stages + [{"center-crop": {"size": 4}}] * (crop == "late")
    )
    stages += [{"split": {"train": 0.75, "test": 0.25}}] * case["split"] + ["shuffle"] * case["shuffle"]
    write = {"format": case["format"], "dtype": "float64", "layout": "hwc", "shard_size": 7}
    project.build(load, *stages, **write)

    def read(folder):
        columns = (
            np.stack([read_column(folder, name) for name in NAMES], 1) if is_table else read_column(folder, tensor)
        )
        return dict(zip(read_column(folder, "id").tolist(), columns, strict=True))

    splits = {name: read(project.out / name) for name in project.record("manifest")["splits"]}
    rows = {key: row for split in splits.values() for key, row in split.items()}
    train = np.array([key in splits["train"] for key in sorted(rows)])
    expected = values[:, 1:5, 1:5] if crop == "early" else values
    for name in case["steps"]:
        expected = STEPS[name][1](expected, train)
    expected = expected[:, 1:5, 1:5] if crop == "late" else expected
    built = np.array([rows[key] for key in sorted(rows)])
    assert_allclose(built, expected if values.ndim == 2 else np.nan_to_num(expected), 1e-9, 1e-9)

    project.run("apply", "out", load["path"], "--out", "applied", *engine)
    assert_array_equal(list(read(project.root / "applied").values()), built)

    first = project.digests()
    shutil.rmtree(project.out)
    if case["cache"] != "warm":
        shutil.rmtree(project.root / ".zeromean")
    project.run("build", "--set", f"cache={case['cache'] != 'off'}", *engine)
    assert project.digests() == first
