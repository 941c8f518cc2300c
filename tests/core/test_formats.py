"""Each kind of column, through each format and back."""

import errno
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from zeromean.core.batch import Batch
from zeromean.core.schema import Column
from zeromean.formats import format_module, to_numpy
from zeromean.system import storage

BOXES = [[], [[0, 1, 2, 3], [4, 5, 6, 7]], [], [[8, 9, 10, 11]], [], []]
CLASSES = [[], [5, 6], [], [7], [], []]
SCHEMA = {
    "corners": Column(kind="boxes", dtype="float32", shape=(None, 4), axes=("item", "channel")),
    "classes": Column(kind="labels", dtype="int64", shape=(None,), axes=("item",), role="target"),
    "pulse": Column(kind="number", dtype="float32", shape=(5, 2)),
    "before": Column(kind="number", dtype="uint8", shape=(4, 4, 3)),
    "regions": Column(kind="labels", dtype="uint8", shape=(4, 4, 1)),
    "scan": Column(kind="number", dtype="int16", shape=(2, 3, 4, 1)),
    "embedding": Column(kind="number", dtype="float32", shape=(3,), gaps=True),
    "name": Column(kind="text", dtype="string"),
    "città": Column(kind="text", dtype="string"),
}


def numbered(dtype, *shape):
    return np.arange(6 * np.prod(shape)).astype(dtype).reshape(6, *shape)


COLUMNS = {
    "corners": pa.array(BOXES, pa.list_(pa.list_(pa.float32(), 4))),
    "classes": pa.array(CLASSES, pa.list_(pa.int64())),
    "pulse": numbered("f4", 2, 5),
    "before": numbered("u1", 4, 4, 3).transpose(0, 3, 1, 2),
    "regions": numbered("u1", 4, 4),
    "scan": numbered("i2", 1, 2, 3, 4),
    "embedding": np.where(numbered("f4", 3) % 4, numbered("f4", 3), np.nan),
    "name": np.array(["a", "", "ccc", "é", "ee", "f"]),
    "città": pa.array(["Roma", None, "Forlì", "x", "y", "z"]),
}


def written(folder, format, compression=None):
    location = str(folder / f"part.{format}")
    batches = [Batch(COLUMNS).take(slice(*span)) for span in ((0, 1), (1, 4), (4, 6))]
    with storage.create(location) as file:
        format_module(format).write(file, batches, 6, SCHEMA, compression)
    return location


@pytest.mark.parametrize("compression", [None, "deflate"])
@pytest.mark.parametrize("format", ["parquet", "npz"])
def test_every_kind_of_column_comes_back(tmp_path, format, compression):
    part = format_module(format).open_part(written(tmp_path, format, compression), SCHEMA)
    blocks = list(map(part.read, part.edges, part.edges[1:]))
    assert part.has_checksums and list(blocks[0]) == list(SCHEMA)
    for name, expected in (COLUMNS | {"città": np.array(["Roma", "", "Forlì", "x", "y", "z"])}).items():
        if isinstance(expected, np.ndarray):
            assert_array_equal(np.concatenate([block[name] for block in blocks]), expected, strict=True)
    for name, expected, empty in (("corners", BOXES, np.zeros((0, 4), "f4")), ("classes", CLASSES, np.zeros(0, "i8"))):
        rows = [row for block in blocks for row in to_numpy.objects(block[name], SCHEMA[name])]
        assert [row.tolist() for row in rows] == expected
        assert_array_equal(rows[0], empty, strict=True)


@pytest.mark.parametrize("compression", [None, "deflate"])
def test_ragged_columns_open_without_zeromean(tmp_path, compression):
    assert pq.read_table(written(tmp_path, "parquet", compression))["corners"].to_pylist() == BOXES
    location = written(tmp_path, "npz", compression)
    with np.load(location) as arrays, zipfile.ZipFile(location) as archive:
        rows = np.split(arrays["corners.values"], arrays["corners.offsets"][1:-1])
        assert [row.tolist() for row in rows] == BOXES and archive.testzip() is None


class FailingFile:
    def __init__(self, error):
        self.error, self.size = error, 0

    def tell(self):
        return self.size

    def write(self, data):
        self.size += len(data)
        if self.size > 400_000:
            raise self.error
        return len(data)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("format", ["parquet", "npz"])
def test_a_full_disk_or_an_interrupt_comes_through_as_it_is(format, error, capfd):
    images = Batch({"before": np.random.default_rng(0).integers(256, size=(4, 3, 200, 200)).astype("f4")})
    with pytest.raises(type(error)) as raised:
        format_module(format).write(FailingFile(error), [images] * 3, 12, SCHEMA, None)
    assert raised.value is error and capfd.readouterr().err == ""


def test_the_bytes_of_an_npz_are_fixed(tmp_path):
    """No version of Python may change them, since a build is compared by its hashes."""
    assert storage.digest(written(tmp_path, "npz")) == "8590999245e5199e0a569f97b3e033ac"
