"""Image files and archives for tests, written with none of zeromean's code."""

import io
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import tifffile
from project import encoded


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(pixels, bits=16, size=None, extra=b""):
    """A PNG of a depth that Pillow cannot write. `size` makes its header lie."""
    pixels = np.atleast_3d(pixels)
    height, width, channels = pixels.shape
    digits = (pixels.reshape(height, -1, 1) >> np.arange(bits)[::-1]) & 1
    rows = b"".join(b"\0" + np.packbits(row.astype(np.uint8)).tobytes() for row in digits)
    header = struct.pack(">IIBB3x", *(size or (width, height)), bits, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    chunks = chunk(b"IHDR", header), extra, chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def dot(level):
    """A grey picture of one pixel."""
    return encoded([[level]])


def tiff(pixels, nodata=None, **options):
    """(height, width) or (height, width, bands), with no band as alpha unless the options say so."""
    defaults = {"photometric": "minisblack"} | ({"planarconfig": "contig"} if np.ndim(pixels) == 3 else {})
    tags = {} if nodata is None else {"extratags": [(42113, "s", 0, str(nodata))]}
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **(defaults | tags | options))
    return buffer.getvalue()


def dicom(pixels, bits=None, photometric="MONOCHROME2", syntax=None, **elements):
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(elements)
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz(save=np.savez, **arrays):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=format) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def add_all(project, files, folder="in"):
    for name, content in files.items():
        project.add(f"{folder}/{name}", content)
    return project


def images(project, split="train"):
    """A build's images with their channels last."""
    return np.moveaxis(project.column("image", split), 1, 3)


def classes(project):
    """Each split's class of each id, by name. A split with no labels gives None for each."""
    names = project.record("params")["loaded"].get("label", {}).get("names")
    found = {}
    for split in project.record("manifest")["splits"]:
        parts = [np.load(part) for part in sorted((project.out / split).glob("part-*"))]
        found[split] = {
            name: names[label] if names and label is not None else label
            for part in parts
            for name, label in zip(
                part["id"].tolist(),
                part["label"].tolist() if "label" in part else [None] * len(part["id"]),
                strict=True,
            )
        }
    return found
