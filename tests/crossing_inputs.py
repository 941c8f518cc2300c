"""The same few rows, in every kind of input. Each writer returns the options of `load` and what they should give."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
from dataclasses import dataclass, field

import annotations
import h5py
import numpy as np
import pandas as pd
import pillow_heif
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
import zarr
from pictures import dicom
from PIL import Image
from project import encoded
from pyarrow import feather

ROWS, SIDE, NUMBERS = 24, 6, ["a", "b", "c"]
STEMS = [f"r{row:02}" for row in range(ROWS)]


@dataclass
class Input:
    load: dict
    #: The features, with rows first, channels last and NaN for what is missing.
    values: np.ndarray
    #: The other columns. `mask` is a plane of classes, and `boxes` a plane that is 1 within the row's one box.
    others: dict = field(default_factory=dict)


def with_a_copy(values):
    """The last row repeats the fourth, which gives `dedupe` something to find."""
    values[-1] = values[3]
    return values


def numbers(random, *shape):
    values = random.lognormal(size=(ROWS, *shape)).round(3)
    values[random.random(values.shape) < 0.1] = np.nan
    return with_a_copy(values)


def pixels(random):
    return with_a_copy(random.integers(256, size=(ROWS, SIDE, SIDE, 3), dtype=np.uint8))


def add_files(project, folder, files):
    for name, content in files.items():
        project.add(f"{folder}/{name}", content)


def add_tar(path, files):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def pngs(images):
    return {f"{stem}.png": encoded(image) for stem, image in zip(STEMS, images, strict=True)}


def as_build(project, original, random):
    format = str(random.choice(["parquet", "npz"]))
    project.build(original.load, format=format, dtype="float64", shard_size=10).out.rename(project.root / "earlier")
    return Input({"path": "earlier"}, original.values, original.others)


def table(project, name, random):
    values = numbers(random, 3)
    others = {
        "city": with_a_copy(random.choice(["Bern", "Oslo", "Rome"], ROWS)),
        "day": with_a_copy(np.datetime64("2024-01-01") + random.integers(366, size=ROWS)).astype(str),
    }
    frame = pd.DataFrame({"id": STEMS, **dict(zip(NUMBERS, values.T, strict=True)), **others})
    arrow, path = pa.Table.from_pandas(frame), project.root / name
    load = {"path": name, "id": "id"}
    match name:
        case "in.csv" | "in.csv.gz":
            frame.to_csv(path, index=False)
        case "german.csv":
            frame.to_csv(path, index=False, sep=";", decimal=",", na_rep="n/a")
        case "in.jsonl":
            project.add(name, "".join(json.dumps(row) + "\n" for row in arrow.to_pylist()))
        case "in.parquet":
            pq.write_table(arrow, path, row_group_size=10)
        case "in.feather":
            feather.write_feather(arrow, path, chunksize=10)
        case "in.xlsx":
            frame.to_excel(path, index=False)
        case "joined.csv":
            frame[["id", "a", "b"]].to_csv(path, index=False)
            frame.drop(columns=["a", "b"])[::-1].to_csv(project.root / "more.csv", index=False)
            load["join"] = {"path": "more.csv", "key": "id"}
        case "table-build":
            return as_build(project, table(project, "in.parquet", random), random)
    return Input(load, values, others)


def codec(project, name, random):
    """A folder of pictures in one format. What a lossy one holds is what another decoder finds in it."""
    images = pixels(random)
    if name == "tif":
        images = np.where(images < 20, 0, images * np.uint16(200))
        for stem, image in zip(STEMS, images, strict=True):
            tifffile.imwrite(project.add(f"tif/{stem}.tif", b""), image)
        return Input({"path": name, "nodata": 0}, np.where(images == 0, np.nan, images))
    for row, stem in enumerate(STEMS):
        if name == "dcm":
            content = dicom(images[row], photometric="RGB")
        elif name == "heic":
            pillow_heif.from_pillow(Image.fromarray(images[row])).save(buffer := io.BytesIO())
            content, images[row] = buffer.getvalue(), pillow_heif.open_heif(buffer)
        else:
            content = encoded(images[row], Image.registered_extensions()[f".{name}"])
            images[row] = Image.open(io.BytesIO(content)).convert("RGB")
        project.add(f"{name}/{stem}.{name}", content)
    return Input({"path": name}, images)


def container(project, name, random):
    """Pictures in one file."""
    images, path = pixels(random), project.root / name
    files = pngs(images)
    labels = {"label": with_a_copy(random.integers(2, size=ROWS))}
    match name:
        case "in.zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member in reversed(files):
                    archive.writestr(member, files[member])
        case "in.tar.gz":
            add_tar(path, dict(reversed(files.items())))
        case "in.npy":
            np.save(path, images)
        case "images-idx4-ubyte.gz":
            path.write_bytes(gzip.compress(struct.pack(">HBB4I", 0, 8, 4, *images.shape) + images.tobytes()))
        case "in.npz":
            np.savez_compressed(path, x=images, y=labels["label"])
            return Input({"path": name}, images, labels)
        case "webdataset.tar":
            files |= {f"{stem}.cls": b"%d" % label for stem, label in zip(STEMS, labels["label"], strict=True)}
            add_tar(path, dict(sorted(files.items())))
            return Input({"path": name}, images, labels)
        case "embedded.parquet":
            cells = [{"bytes": content, "path": member} for member, content in files.items()]
            pq.write_table(pa.table({"image": cells, **labels}), path, row_group_size=10)
            return Input({"path": name}, images, labels)
        case "image-build":
            return as_build(project, described(project, "masks", random), random)
    return Input({"path": name}, images)


def described(project, name, random):
    """Pictures with more columns."""
    images = pixels(random)
    add_files(project, "png", pngs(images))
    labels = with_a_copy(np.arange(ROWS) % 2)
    rows = pd.DataFrame({"stem": STEMS, "kind": np.array(["cat", "dog"])[labels]})
    match name:
        case "labels":
            rows.to_csv(project.root / "rows.csv", index=False)
            load = {"path": "png", "labels": {"path": "rows.csv", "id": "stem", "column": "kind"}}
            return Input(load, images, {"label": labels})
        case "files":
            rows.rename(columns={"stem": "id"}).to_csv(project.root / "rows.csv", index=False)
            load = {"path": "rows.csv", "id": "id", "files": {"image": "png/{id}.png"}}
            return Input(load, images, {"kind": rows.kind.to_numpy(str)})
        case "pattern":
            return Input({"path": "png/{stem}.png"}, images, {"stem": np.array(STEMS)})
        case "masks":
            masks = with_a_copy(random.integers(3, size=(ROWS, SIDE, SIDE), dtype=np.uint8))
            add_files(project, "masks", pngs(masks))
            return Input({"path": "png", "masks": "masks"}, images, {"mask": masks})


def detection(project, name, random):
    images = pixels(random)
    add_files(project, "png", pngs(images))
    corners = with_a_copy(np.hstack([random.integers(3, size=(ROWS, 2)), random.integers(3, 7, size=(ROWS, 2))]))
    scene = {f"{stem}.png": [("dog", *box)] for stem, box in zip(STEMS, corners.tolist(), strict=True)}
    add_files(project, name, annotations.annotated(name, scene, (SIDE, SIDE)))
    planes = np.zeros((ROWS, SIDE, SIDE))
    for plane, (left, top, right, bottom) in zip(planes, corners, strict=True):
        plane[top:bottom, left:right] = 1
    return Input({"path": "png", "boxes": "coco/coco.json" if name == "coco" else name}, images, {"boxes": planes})


def array(project, name, random):
    path = project.root / name
    match name:
        case "vectors.npy":
            np.save(path, values := numbers(random, 3))
            return Input({"path": name}, values)
        case "lists.parquet":
            values = numbers(random, 3)
            pq.write_table(pa.table({"id": STEMS, "features": values.tolist()}), path, row_group_size=10)
            return Input({"path": name, "id": "id"}, values)
        case "in.h5":
            values = numbers(random, 5, 3)
            with h5py.File(path, "w") as file:
                file["x"] = values.swapaxes(1, 2)
            return Input({"path": "in.h5/x", "layout": "nct"}, values)
        case "in.zarr":
            zarr.save_array(path, values := numbers(random, 2, 2, 2, 3))
            return Input({"path": name, "layout": "ndhwc"}, values)
        case "samples":
            values = numbers(random, 5, 3)
            for stem, sample in zip(STEMS, values, strict=True):
                np.save(project.add(f"samples/{stem}.npy", b""), sample)
            return Input({"path": name, "layout": "tc"}, values)


def written_by(writer, names):
    return dict.fromkeys(names.split(), writer)


TABLES = written_by(table, "in.csv in.csv.gz german.csv in.jsonl in.parquet in.feather in.xlsx joined.csv table-build")
IMAGES = (
    written_by(codec, "png jpg tif webp gif bmp avif jp2 ppm heic dcm")
    | written_by(container, "in.zip in.tar.gz webdataset.tar embedded.parquet")
    | written_by(container, "in.npy in.npz images-idx4-ubyte.gz image-build")
    | written_by(described, "labels files pattern masks")
    | written_by(detection, "coco yolo voc")
)
ARRAYS = written_by(array, "vectors.npy lists.parquet in.h5 in.zarr samples")
WRITERS = TABLES | IMAGES | ARRAYS
