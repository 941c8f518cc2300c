"""Reads single tensors from an uncompressed binary column of Parquet, where Arrow decodes a whole row group.

A plain page is a header and then its cells, each a 4-byte length and its bytes. With one page a row group, and cells of
one length, a row's offset follows from the footer.
"""

from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from zeromean.core.batch import Array
from zeromean.formats.page_header import PageHeader

#: With cells of at least this size, a page's header has 22 to 36 bytes. So a column chunk that is at most 40 bytes
#: longer than its cells has one page.
_LARGE_CELL, _LONGEST_HEADER = 4096, 40


class _Page(NamedTuple):
    offset: int
    header_bytes: int
    rows: int


class PlainPages:
    """The pages of one column, one for each row group."""

    def __init__(self, cell: np.dtype[Any], pages: list[_Page]) -> None:
        self._cell, self._pages = cell, pages

    @classmethod
    def find(cls, footer: Any, name: str, tensor: np.dtype[Any]) -> Self | None:
        """None unless every row group of the column is one plain page of large cells."""
        cell = np.dtype([("length", "<u4"), ("tensor", tensor)])
        leaf = [footer.schema.column(number).path for number in range(footer.num_columns)].index(name)
        pages = []
        for number in range(footer.num_row_groups):
            chunk = footer.row_group(number).column(leaf)
            header_bytes = chunk.total_compressed_size - chunk.num_values * cell.itemsize
            is_plain = chunk.compression == "UNCOMPRESSED" and not chunk.has_dictionary_page
            if not (is_plain and tensor.itemsize >= _LARGE_CELL and 0 < header_bytes <= _LONGEST_HEADER):
                return None
            pages.append(_Page(chunk.data_page_offset, header_bytes, chunk.num_values))
        return cls(cell, pages)

    def read(self, file: BinaryIO, group: int, first: int, count: int) -> Array:
        """Some rows of a row group, without verifying the page's checksum."""
        return self._cells(file, self._pages[group], first, count)["tensor"]

    def read_checked(self, file: BinaryIO, group: int) -> Array:
        """All rows of a row group."""
        page = self._pages[group]
        file.seek(page.offset)
        header = PageHeader.parse(file.read(page.header_bytes))
        cells = self._cells(file, page, 0, page.rows)
        header.verify(cells.view(np.uint8).data)
        return cells["tensor"]

    def _cells(self, file: BinaryIO, page: _Page, first: int, count: int) -> Array:
        cells = np.empty(count, self._cell)
        file.seek(page.offset + page.header_bytes + first * self._cell.itemsize)
        size = file.readinto(cells.view(np.uint8).data)  # type: ignore[attr-defined]
        if size != cells.nbytes or (cells["length"] != self._cell["tensor"].itemsize).any():
            raise ValueError("a cell has the wrong length")
        return cells
