"""Absurd claims are refused within a cap on memory and time, and large images wait for room."""

import gzip
import os
import struct
import subprocess
import sys
import tarfile
import threading
import tracemalloc
import zlib

import numpy as np
import pytest
from geometry import IMAGE, chain_of
from pictures import add_all, dot, npy, png, tiff, zipped
from project import COMMAND, encoded

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.source import Findings
from zeromean.readers.decoding.file_rows import FileRows
from zeromean.readers.decoding.row_decoder import RowDecoder
from zeromean.readers.trees import Tree
from zeromean.routing.load import Load
from zeromean.stages.tile import Tile
from zeromean.system import limits, memory

capped_only = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
HUGE = 100_000


def capped_error(project):
    """What a build says within 1 GB of data, 50 MB a file and 10 CPU seconds."""
    script = 'ulimit -d 1000000 && ulimit -f 100000 && ulimit -t 10 && exec "$0" build --workers 1'
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        ["sh", "-c", script, COMMAND], cwd=project.root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    return done.stderr.rstrip()


def patched(data, offset, layout, *numbers):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *numbers)
    return bytes(data)


def tiff_claiming(claims, **options):
    data = tiff(np.zeros((16, 16), "u2"), **options)
    for tag, number in claims.items():
        kind = "H" if tag == 277 else "I"
        data = patched(data, data.index(struct.pack("<HHI", tag, 3 + (kind == "I"), 1)) + 8, f"<{kind}", number)
    return data


@capped_only
def test_absurd_headers(project):
    jpeg = encoded([[1]], "JPEG")
    files = {
        "bands.tif": tiff_claiming({256: 9000, 257: 9000, 277: 60_000}),
        "size.bmp": patched(encoded([[1]], "BMP"), 18, "<II", HUGE, HUGE),
        "size.gif": patched(encoded([[1]], "GIF"), 6, "<HH", 65535, 65535),
        "size.jpg": patched(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", 65000, 65000),
        "size.png": png([[1]], size=(HUGE, HUGE)),
        "size.tif": tiff_claiming({256: HUGE, 257: HUGE}),
        "tile.tif": tiff_claiming({322: HUGE, 323: HUGE}, tile=(16, 16), compression="zlib"),
    }
    message = capped_error(add_all(project, files).declare("in"))
    assert [line.partition(": claims")[0] for line in message.splitlines() if ": claims" in line] == [
        f"in/{name}" for name in files
    ]
    assert "in/size.png: claims 100,000 x 100,000 pixels.\n" in message
    assert "If it is really that large, raise `max-pixels`." in message


def tar_header(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("a.png")
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_claiming(size, content):
    """One deflated member. Past the first megabyte, blocks of zeros repeat, so it is quick to make."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    data = zipped({"a.png": block * (content >> 20) + packer.flush()}, method=0)
    entry = data.rindex(b"PK\1\2")
    return patched(patched(data, entry + 10, "<H", 8), entry + 24, "<I", size)


@capped_only
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zip_claiming(3 << 30, 3 << 30), "a.zip/a.png: claims to unpack to 3,221,225,472 bytes."),
        ("a.zip", zip_claiming(100, 3 << 30), "a.zip/a.png: is damaged in its archive."),
        ("a.tar", tar_header(1 << 70) + dot(1), "a.tar: is damaged or cut short (unexpected end of data)."),
        (
            "a.tar",
            tar_header(1 << 32, tarfile.XHDTYPE),
            "a.tar: is damaged or cut short (a header claims 4,294,967,296",
        ),
        (
            "a.tar.gz",
            gzip.compress(tar_header(3 << 30)) + gzip.compress(bytes(1 << 20)) * 3072,
            "a.tar.gz: 'a.png' claims to unpack to 3,221,225,472 bytes.\n  If it does, unpack the archive first.",
        ),
        (
            "a.npy",
            npy(np.zeros((1, 8, 8))).replace(b"(1, 8, 8), }         ", b"(9999999999, 8, 8), }"),
            "a.npy: claims the shape (9999999999, 8, 8), but has only 640 bytes.",
        ),
    ],
    ids=["zip-bomb", "zip-that-lies", "tar", "tar-note", "tar-bomb", "npy"],
)
def test_absurd_members(project, name, content, message):
    project.add(name, content)
    assert capped_error(project.declare(name)).startswith(message)


@pytest.mark.parametrize(
    "options",
    [{"nodata": 0}, {"nodata": 0, "compression": "zstd", "tile": (256, 256)}, {"photometric": "rgb"}],
    ids=["plain", "compressed", "alpha"],
)
def test_scenes_are_tiled_one_at_a_time_in_under_three_times_their_size(project, monkeypatch, options):
    monkeypatch.setattr(memory, "LARGE", 1 << 20)
    pixels = np.random.default_rng(0).integers(256, size=(2600, 2600, 4), dtype=np.uint16)
    project.add("a.tif", tiff(pixels, **options))
    rows = FileRows(Batch({"image": arrow.binaries([b"a.tif"] * 2)}), {"image": Tree(str(project.root))})
    decoder = RowDecoder(Load(path=""), IMAGE, chain_of(Tile(size=256)))
    tracemalloc.start()
    try:
        tiles = sum(map(len, rows.decode(decoder, Findings(), lambda digest: None)))
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < pixels.nbytes / 10
    assert tiles == 2 * 11 * 11
    assert pixels.nbytes < peak < 3 * pixels.nbytes


def test_a_large_image_waits_until_there_is_room(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "memory", lambda: 6 << 30)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with memory.Reservation("test") as first, memory.Reservation("test") as second, memory.Reservation("test") as third:
        first.wait_for(1 << 30)
        second.wait_for(1 << 30)
        waiter = threading.Thread(target=third.wait_for, args=[1 << 30])
        waiter.start()
        waiter.join(0.2)
        assert not third.is_held
        first.release()
        waiter.join(10)
        assert third.is_held


@pytest.mark.parametrize("name", ["a.zip", "a.csv.gz", "a.npz", "a.xlsx"])
def test_a_bomb_of_tables_or_arrays_is_refused(project, name):
    if name.endswith(".gz"):
        content = gzip.compress(b"x\n") + gzip.compress(b"0\n" * (1 << 19)) * 300
    else:
        content = zip_claiming(3 << 30, 1 << 20).replace(b"a.png", b"a.csv" if name == "a.zip" else b"x.npy")
    project.add(name, content)
    assert "unpack" in project.declare(name).error().partition("\n")[0]


def test_a_thousand_bands_of_sixteen_bits_take_no_table_of_levels(project):
    pixels = np.random.default_rng(0).integers(65536, size=(16, 16, 1000), dtype=np.uint16)
    project.add("in/a.tif", tiff(pixels))
    tracemalloc.start()
    project.declare("in", "fit-stats", "normalize").run("build", "--workers", "1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert np.allclose(project.fitted("image")["mean"], pixels.mean((0, 1)))
