"""Reads a list column of Parquet whose rows are huge, in little more memory than its values take.

Arrow decodes a list's levels along with its values, and grows its buffers as it goes, so a picture of 20 megapixels
takes four times its size. A dense tensor has no gaps and a known length, so its levels are skipped here. Only what
zeromean writes is read: data pages of version 1, plain or with a dictionary.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from zeromean.core.batch import Array

#: Arrow reads rows with fewer values than this, since it is faster.
HUGE = 1 << 24
_STORED = {"FLOAT": "<f4", "DOUBLE": "<f8", "INT32": "<i4", "INT64": "<i8", "FIXED_LEN_BYTE_ARRAY": "<f2"}
# The numbers that parquet.thrift gives to the fields of a page's header, to those of its inner one, and to an encoding.
_RAW_BYTES, _STORED_BYTES, _CHECKSUM, _DATA_PAGE, _DICTIONARY_PAGE = 2, 3, 4, 5, 7
_COUNT, _ENCODING = 1, 2
_PLAIN = 0
_LONGEST_HEADER, _NUMBERS_AT_ONCE = 256, 1 << 18


def read_tensors(file: BinaryIO, chunk: Any, dtype: np.dtype[Any]) -> Array:
    """The values of a column chunk, end to end. `chunk` is its metadata. Damage raises ValueError."""
    stored, dictionary = np.dtype(_STORED[chunk.physical_type]), np.empty(0, dtype)
    values, filled = np.empty(chunk.num_values, dtype), 0
    file.seek(chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset)
    try:
        while filled < len(values):
            header, page = _page(file, chunk.compression)
            if _DICTIONARY_PAGE in header:
                dictionary = np.frombuffer(page, stored).astype(dtype)
                continue
            for _ in ("repetition levels", "definition levels"):
                page = page[4 + int.from_bytes(page[:4], "little") :]
            target = values[filled : filled + header[_DATA_PAGE][_COUNT]]
            if header[_DATA_PAGE][_ENCODING] == _PLAIN:
                target[:] = np.frombuffer(page, stored)
            else:
                _look_up(page, dictionary, target)
            filled += len(target)
    except (IndexError, KeyError, TypeError, RecursionError):
        raise ValueError("a page's header is damaged") from None
    return values


def _page(file: BinaryIO, compression: str) -> tuple[dict[int, Any], memoryview]:
    start = file.tell()
    header, length = _thrift_struct(file.read(_LONGEST_HEADER), 0)
    file.seek(start + length)
    content = file.read(header[_STORED_BYTES])
    if isal_zlib.crc32(content) != header[_CHECKSUM] & 0xFFFFFFFF:
        raise ValueError("a page fails its checksum")
    if compression != "UNCOMPRESSED":
        content = pa.decompress(content, header[_RAW_BYTES], compression.lower(), asbytes=True)
    return header, memoryview(content)


def _thrift_struct(data: bytes, position: int) -> tuple[dict[int, Any], int]:
    """A struct of integers, flags and structs in Thrift's compact protocol, by field number, and where it ends."""
    fields: dict[int, Any] = {}
    number = 0
    while data[position]:
        number, type = number + (data[position] >> 4), data[position] & 15
        position += 1
        if type == 12:
            fields[number], position = _thrift_struct(data, position)
        elif type > 2:  # the types 1 and 2 are true and false, and have no more bytes
            zigzag, position = _varint(data, position)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
    return fields, position + 1


def _varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """A number of seven bits a byte, and where it ends.

    >>> _varint(bytes([0xAC, 0x02]), 0)
    (300, 2)
    """
    number = shift = 0
    while data[position] & 0x80:
        number |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return number | data[position] << shift, position + 1


def _look_up(page: memoryview, dictionary: Array, target: Array) -> None:
    filled = 0
    for indices in _indices(page):
        indices = indices[: len(target) - filled]  # the last group of eight is padded
        dictionary.take(indices, out=target[filled : filled + len(indices)])
        filled += len(indices)
    if filled < len(target):
        raise ValueError("a page lacks values")


def _indices(page: memoryview) -> Iterator[Array]:
    """Parquet's hybrid encoding: a width in bits, and then runs of one number or of packed groups of eight.

    Runs are short, so many are gathered and unpacked at once.
    """
    width, position = page[0], 1
    number_bytes = -(-width // 8)
    while position < len(page):
        packed, total = bytearray(), 0
        #: For each run of one number: how many packed numbers precede it, the number, and its count.
        repeats: list[tuple[int, int, int]] = []
        while position < len(page) and total < _NUMBERS_AT_ONCE:
            header, position = _varint(page, position)
            count, is_packed = divmod(header, 2)
            end = position + (count * width if is_packed else number_bytes)
            if is_packed:
                packed += page[position:end]
            else:
                repeats.append((len(packed) * 8 // max(width, 1), int.from_bytes(page[position:end], "little"), count))
            position, total = end, total + (8 * count if is_packed else count)
        numbers = _unpacked(packed, width)
        if repeats:
            places, repeated, counts = np.array(repeats).T
            numbers = np.insert(numbers, places.repeat(counts), repeated.repeat(counts))
        yield numbers


def _unpacked(packed: bytearray, width: int) -> Array:
    """Each number lies within the eight bytes from its first one on."""
    if not packed:
        return np.empty(0, np.int64)
    words = np.ndarray(len(packed), "<i8", packed + bytes(8), strides=(1,))
    bits = np.arange(0, len(packed) * 8, width)
    return np.asarray(words[bits >> 3] >> (bits & 7) & (1 << width) - 1)
