"""Parses the header of a Parquet page, which pyarrow does not expose. It is a struct in Thrift's compact protocol."""

from typing import Any, NamedTuple, Self

from isal import isal_zlib

# Field numbers from parquet.thrift: those of PageHeader, and those of the DataPageHeader inside it.
_RAW_BYTES, _STORED_BYTES, _CRC, _DATA_PAGE, _DICTIONARY_PAGE = 2, 3, 4, 5, 7
_VALUE_COUNT, _ENCODING = 1, 2
_PLAIN_ENCODING = 0
# Thrift's type codes.
_TRUE, _FALSE, _STRUCT = 1, 2, 12


class PageHeader(NamedTuple):
    header_bytes: int
    #: The size of the content that follows, before and after compression.
    raw_bytes: int
    stored_bytes: int
    crc: int
    is_dictionary: bool
    #: False for a data page that holds indices into the dictionary.
    is_plain: bool
    value_count: int

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Reads the header that `data` starts with. Damage raises ValueError."""
        try:
            fields, length = _read_struct(data, 0)
            is_dictionary = _DICTIONARY_PAGE in fields
            details = fields[_DICTIONARY_PAGE if is_dictionary else _DATA_PAGE]
            return cls(
                header_bytes=length,
                raw_bytes=int(fields[_RAW_BYTES]),
                stored_bytes=int(fields[_STORED_BYTES]),
                crc=fields[_CRC] & 0xFFFFFFFF,
                is_dictionary=is_dictionary,
                is_plain=details[_ENCODING] == _PLAIN_ENCODING,
                value_count=int(details[_VALUE_COUNT]),
            )
        except (IndexError, KeyError, TypeError, RecursionError):
            raise ValueError("a page's header is damaged") from None

    def verify(self, content: bytes | memoryview) -> None:
        if isal_zlib.crc32(content) != self.crc:
            raise ValueError("a page fails its checksum")


def _read_struct(data: bytes, position: int) -> tuple[dict[int, Any], int]:
    """A struct's integers and inner structs by field number, and the position after it."""
    fields: dict[int, Any] = {}
    number = 0
    while data[position]:
        number_step, type = divmod(data[position], 16)
        number += number_step
        position += 1
        if type == _STRUCT:
            fields[number], position = _read_struct(data, position)
        elif type not in (_TRUE, _FALSE):  # these have no further bytes
            zigzag, position = read_varint(data, position)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
    return fields, position + 1


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """An unsigned integer stored as seven bits per byte, and the position after it.

    >>> read_varint(bytes([0xAC, 0x02]), 0)
    (300, 2)
    """
    number = shift = 0
    while data[position] & 0x80:
        number |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return number | data[position] << shift, position + 1
