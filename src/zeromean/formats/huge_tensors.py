"""Reads a list column of Parquet whose rows are huge, in little more memory than its values take.

Arrow decodes a list's levels along with its values, and grows its buffers as it goes, so a picture of 20 megapixels
takes four times its size. A dense tensor has no gaps and a known length, so its levels are skipped here. Only what
zeromean writes is read: data pages of version 1, plain or with a dictionary.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Array
from zeromean.formats.page_header import PageHeader, read_varint

#: Arrow reads rows with fewer values than this, since it is faster.
HUGE = 1 << 24
_STORED = {"FLOAT": "<f4", "DOUBLE": "<f8", "INT32": "<i4", "INT64": "<i8", "FIXED_LEN_BYTE_ARRAY": "<f2"}
_LONGEST_HEADER = 256
_INDICES_AT_ONCE = 1 << 18


def read_tensors(file: BinaryIO, chunk: Any, dtype: np.dtype[Any]) -> Array:
    """The values of a column chunk, end to end. `chunk` is its metadata. Damage raises ValueError."""
    stored, dictionary = np.dtype(_STORED[chunk.physical_type]), np.empty(0, dtype)
    values, filled = np.empty(chunk.num_values, dtype), 0
    file.seek(chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset)
    try:
        while filled < len(values):
            header, page = _read_page(file, chunk.compression)
            if header.is_dictionary:
                dictionary = np.frombuffer(page, stored).astype(dtype)
                continue
            for _ in ("repetition levels", "definition levels"):  # each is a 4-byte length and that many bytes
                page = page[4 + int.from_bytes(page[:4], "little") :]
            target = values[filled : filled + header.value_count]
            if header.is_plain:
                target[:] = np.frombuffer(page, stored)
            else:
                _look_up(page, dictionary, target)
            filled += len(target)
    except IndexError:  # a damaged header can pass a plain page off as indices
        raise ValueError("a page's header is damaged") from None
    return values


def _read_page(file: BinaryIO, compression: str) -> tuple[PageHeader, memoryview]:
    """The next page's header, and its verified and decompressed content."""
    start = file.tell()
    header = PageHeader.parse(file.read(_LONGEST_HEADER))
    file.seek(start + header.header_bytes)
    content = file.read(header.stored_bytes)
    header.verify(content)
    if compression != "UNCOMPRESSED":
        content = pa.decompress(content, header.raw_bytes, compression.lower(), asbytes=True)
    return header, memoryview(content)


def _look_up(page: memoryview, dictionary: Array, target: Array) -> None:
    filled = 0
    for indices in _indices(page):
        indices = indices[: len(target) - filled]  # the last group of eight is padded
        dictionary.take(indices, out=target[filled : filled + len(indices)])
        filled += len(indices)
    if filled < len(target):
        raise ValueError("a page lacks values")


def _indices(page: memoryview) -> Iterator[Array]:
    """Decodes Parquet's RLE/bit-packing hybrid.

    The first byte is the width in bits. Then come runs: one repeated index, or bit-packed groups of eight indices.
    Runs are short, so many are gathered and unpacked at once.
    """
    width, position = page[0], 1
    index_bytes = ceil(width / 8)
    while position < len(page):
        packed, total = bytearray(), 0
        #: For each repeated index: how many packed indices precede it, the index, and its count.
        repeats: list[tuple[int, int, int]] = []
        while position < len(page) and total < _INDICES_AT_ONCE:
            run_header, position = read_varint(page, position)
            count, is_packed = divmod(run_header, 2)
            if is_packed:
                end = position + count * width
                packed += page[position:end]
                total += 8 * count
            else:
                end = position + index_bytes
                packed_before = len(packed) * 8 // max(width, 1)
                repeats.append((packed_before, int.from_bytes(page[position:end], "little"), count))
                total += count
            position = end
        indices = _unpacked(packed, width)
        if repeats:
            positions, repeated, counts = np.array(repeats).T
            indices = np.insert(indices, positions.repeat(counts), repeated.repeat(counts))
        yield indices


def _unpacked(packed: bytearray, width: int) -> Array:
    """Bit-packed integers. Each is shifted and masked out of the 64-bit word that starts at its first byte."""
    if not packed:
        return np.empty(0, np.int64)
    words = np.ndarray(len(packed), "<i8", packed + bytes(8), strides=(1,))
    first_bits = np.arange(0, len(packed) * 8, width)
    mask = (1 << width) - 1
    return np.asarray((words[first_bits >> 3] >> (first_bits & 7)) & mask)
