"""Times a build from each kind of input, beside the script that a user would write with the usual library.

    .venv/bin/python benchmarks/readers.py [--scale 1] [KIND ...]

Both sides read, standardize and write float32. The script holds all of the data in memory. Times are of whole
processes, the best of two.
"""

import argparse
import io
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pydicom
import yaml
import zarr
from compare import SCALE, measure
from PIL import Image

COMMAND = str(Path(sys.executable).with_name("zeromean"))
RANDOM = np.random.default_rng(2)

TABLE_SCRIPT = """
import pandas as pd
table = pd.{read}
((table - table.mean()) / table.std(ddof=0)).astype("f4").to_parquet("peer.parquet", use_dictionary=False)
"""
ARRAY_SCRIPT = """
import glob, io, numpy as np
import {library}
x = np.asarray({read}, "f4")
axes = tuple(range(x.ndim - 1))
x -= x.mean(axes, "f8")
x /= x.std(axes, "f8")
np.save("peer.npy", x)
"""


def table(rows):
    return pd.DataFrame(RANDOM.normal(size=(int(rows), 16)).round(4)).add_prefix("x")


def signals(count):
    return RANDOM.normal(size=(int(count), 256, 6)).astype("f4")


def pngs(count):
    """Smooth pictures of 64 x 64, by name."""
    for number in range(int(count)):
        picture = Image.fromarray(RANDOM.integers(256, size=(8, 8, 3), dtype="u1")).resize((64, 64))
        picture.save(file := io.BytesIO(), "png", compress_level=1)
        yield f"{number:07}.png", file.getvalue()


def save_hdf5(path, scale):
    with h5py.File(path, "w") as file:
        file["x"] = signals(40_000 * scale)


def save_zip(path, scale):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in pngs(20_000 * scale):
            archive.writestr(name, data)


def save_tar(path, scale):
    with tarfile.open(path, "w") as archive:
        for name, data in pngs(20_000 * scale):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def save_embedded(path, scale):
    pd.DataFrame({"image": [data for _, data in pngs(20_000 * scale)]}).to_parquet(path, row_group_size=1000)


def save_dicom(path, scale):
    path.mkdir()
    for number in range(int(1000 * scale)):
        scan = pydicom.Dataset()
        scan.SOPClassUID = pydicom.uid.CTImageStorage
        scan.set_pixel_data(RANDOM.integers(4096, size=(256, 256), dtype="u2"), "MONOCHROME2", 16)
        scan.save_as(path / f"{number:06}.dcm", enforce_file_format=True)


def of_table(save, rows, read):
    return lambda path, scale: save(table(rows * scale), path), {}, TABLE_SCRIPT.format(read=read)


def of_arrays(save, library, read, **load):
    return save, load, ARRAY_SCRIPT.format(library=library, read=read)


DECODE = "np.asarray(PIL.Image.open(io.BytesIO({})))"
#: For each input's name: what saves it, the options of `load`, and the peer's script.
KINDS = {
    "in.csv.gz": of_table(
        lambda rows, path: rows.to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 1}),
        500_000,
        "read_csv('in.csv.gz', engine='pyarrow')",
    ),
    "in.jsonl": of_table(
        lambda rows, path: rows.to_json(path, orient="records", lines=True),
        500_000,
        "read_json('in.jsonl', lines=True, engine='pyarrow')",
    ),
    "in.feather": of_table(pd.DataFrame.to_feather, 2_000_000, "read_feather('in.feather')"),
    "in.xlsx": of_table(
        lambda rows, path: rows.to_excel(path, index=False), 30_000, "read_excel('in.xlsx', engine='calamine')"
    ),
    "in.npy": of_arrays(
        lambda path, scale: np.save(path, signals(40_000 * scale)), "numpy", "np.load('in.npy')", layout="ntc"
    ),
    "in.h5": of_arrays(save_hdf5, "h5py", "h5py.File('in.h5')['x']", layout="ntc"),
    "in.zarr": of_arrays(
        lambda path, scale: zarr.create_array(path, data=signals(40_000 * scale), chunks=(500, 256, 6)),
        "zarr",
        "zarr.open('in.zarr')[:]",
        layout="ntc",
    ),
    "in.zip": of_arrays(
        save_zip,
        "zipfile, PIL.Image",
        f"[{DECODE.format('zip.read(name)')} for zip in [zipfile.ZipFile('in.zip')] for name in zip.namelist()]",
    ),
    "in.tar": of_arrays(
        save_tar,
        "tarfile, PIL.Image",
        f"[{DECODE.format('tar.extractfile(file).read()')} for tar in [tarfile.open('in.tar')] for file in tar]",
    ),
    "in.parquet": of_arrays(
        save_embedded,
        "pandas, PIL.Image",
        f"[{DECODE.format('data')} for data in pandas.read_parquet('in.parquet').image]",
    ),
    "dicom": of_arrays(
        save_dicom, "pydicom", "[pydicom.dcmread(name).pixel_array[..., None] for name in glob.glob('dicom/*')]"
    ),
}


def compare(name, scale, folder):
    save, load, script = KINDS[name]
    save(folder / name, scale)
    write = {"path": "out", "format": "parquet" if "to_parquet" in script else "npz"}
    stages = [{"load": {"path": name, **load}}, *SCALE, {"write": write}]
    (folder / "pipeline.yaml").write_text(yaml.safe_dump({"stages": stages}))
    ours, theirs = [], []
    for _ in range(2):
        for made in ("out", ".zeromean"):
            shutil.rmtree(folder / made, ignore_errors=True)
        ours.append(measure([COMMAND, "build"], folder))
        theirs.append(measure([sys.executable, "-c", script], folder))
    sides = "  ".join("{:6.2f} s {:5.0f} MB".format(*min(runs)) for runs in (ours, theirs))
    print(f"{name:12}{sides} {min(theirs)[0] / min(ours)[0]:6.2f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every input's size")
    arguments = parser.parse_args()
    print(f"{'':12}{'zeromean':>17}{'the script':>19}")
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as work:
            compare(kind, arguments.scale, Path(work))
