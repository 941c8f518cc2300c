import numpy as np
import pytest
from numpy.testing import assert_array_equal

from zeromean.core.batch import Batch
from zeromean.core.schema import Column
from zeromean.formats import huge_tensors, parquet
from zeromean.system import storage

SHAPE = (2, 3, 100, 1001)


def levels(count):
    """Noise, with flat stretches that the encoding stores as runs."""
    values = np.random.default_rng(0).integers(count, size=SHAPE)
    values[:, :, 10:40], values[..., 500:520] = count - 1, 0
    return values


def outgrows_its_dictionary():
    values = np.random.default_rng(0).random(SHAPE)
    values[:, 0, :50] = 0.5
    return values


TENSORS = {
    "scaled pixels": lambda: (levels(700) / 7).astype("f4"),
    "half": lambda: (levels(256) / 7).astype("f2"),
    "bytes": lambda: levels(256).astype("u1"),
    "signed": lambda: (levels(60_000) - 30_000).astype("i2"),
    "large unsigned": lambda: (levels(5) * 10**9).astype("u4"),
    "two values": lambda: levels(2).astype("i8"),
    "constant": lambda: np.ones(SHAPE, "f4"),
    "no repeats": lambda: np.random.default_rng(0).random(SHAPE, "f4"),
    "outgrows its dictionary": outgrows_its_dictionary,
}


@pytest.fixture(autouse=True)
def all_are_huge(monkeypatch):
    monkeypatch.setattr(huge_tensors, "HUGE", 1)


def opened(path, tensors, compression=None):
    schema = {
        "x": Column(kind="number"),
        "image": Column(kind="number", dtype=tensors.dtype.name, shape=(100, 1001, 3)),
    }
    with storage.create(str(path)) as file:
        parquet.write(file, [Batch({"x": np.zeros(2), "image": tensors})] * 2, 4, schema, compression)
    return parquet.open_part(str(path), schema)


@pytest.mark.parametrize("compression", [None, "zstd", "deflate"])
@pytest.mark.parametrize("make", TENSORS.values(), ids=TENSORS)
def test_it_reads_what_arrow_wrote(tmp_path, make, compression):
    tensors = make()
    block = opened(tmp_path / "part", tensors, compression).read(2, 4)
    assert_array_equal(block["image"], tensors, strict=True)
    assert list(block) == ["x", "image"] and block["image"].flags.writeable  # which Arrow's memory is not


def test_a_changed_byte_is_an_error_or_does_no_harm(tmp_path):
    tensors = TENSORS["bytes"]()
    part, content = opened(tmp_path / "part", tensors), (tmp_path / "part").read_bytes()
    chunk = part._footer.row_group(0).column(1)
    for start in (chunk.dictionary_page_offset, chunk.data_page_offset, chunk.data_page_offset + 9000):
        for place in range(start, start + 30):
            (tmp_path / "part").write_bytes(content[:place] + bytes([content[place] ^ 0x12]) + content[place + 1 :])
            try:
                found = part.read(0, 2)["image"]
            except (ValueError, OSError):
                continue
            assert_array_equal(found, tensors)
