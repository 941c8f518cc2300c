"""The pieces of a Parquet or Feather file: runs of row groups, read in batches of a bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.hashing import BLOCK
from zeromean.core.source import Fault
from zeromean.readers.tables.columnar import ColumnarFile, GroupReader, Span, partitions
from zeromean.readers.tables.piece import Parsed, Stamped, TablePiece

#: Row groups up to the first size are read at once, and larger ones in batches of the second.
_WHOLE_BYTES, _BATCH_BYTES = 40 << 20, 24 << 20
_PREVIEW_ROWS = 256


@dataclass(frozen=True)
class ColumnarPiece(TablePiece):
    stamped: Stamped
    read_groups: GroupReader
    span: Span

    def __str__(self) -> str:
        return repr(self.folder + self.stamped.name)

    def file(self) -> str:
        return self.stamped.name

    def content(self) -> object:
        return self.stamped.name, self.span.digest, self.span.groups

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        names = {key: name for key, name in self.names.items() if name is not None}
        first_row = self.span.first_row
        for stored in (part for batch in self.read_groups(self.span, list(names)) for part in _bounded(batch)):
            rows = len(Batch(stored))
            declared = frozenset(name for key, name in names.items() if key in stored)
            in_folders = {key: cell for key, cell in partitions(self.stamped.name).items() if key in names}
            found = {key: pa.array([cell] * rows, pa.string()) for key, cell in in_folders.items()} | stored
            columns = {name: _without_views(found[key]) for key, name in names.items()}
            yield Parsed(columns, partial(_place, self.stamped.name, first_row), declared)
            first_row += rows
            if not self.span.digest:
                break
        self.stamped.check_unchanged()


def _bounded(columns: dict[str, pa.Array]) -> Iterator[dict[str, pa.Array]]:
    """The same rows, cut where their text would take too much room once it is out of its dictionaries."""
    sizes = np.zeros(len(Batch(columns)), np.int64)
    for cells in columns.values():
        if pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.large_string()):
            lengths, valid = arrow.numbers(pc.binary_length(cells.dictionary).take(cells.indices))
            sizes += lengths if valid is None else lengths * valid
    if sizes.sum() <= _WHOLE_BYTES:
        yield columns
        return
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_BYTES)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(sizes)]):
        yield {name: cells[start:stop] for name, cells in columns.items()}


def _without_views(cells: pa.Array) -> pa.Array:
    """Arrow cannot pick rows out of views, which Polars and DuckDB write."""
    return cells.cast(_plain_type(cells.type)) if "_view" in str(cells.type) else cells


def _plain_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct(field.with_type(_plain_type(field.type)) for field in type)
    if pa.types.is_dictionary(type):
        return pa.dictionary(type.index_type, _plain_type(type.value_type))
    if pa.types.is_map(type):
        return pa.map_(_plain_type(type.key_type), _plain_type(type.item_type))
    if hasattr(type, "value_field"):
        return pa.large_list(_plain_type(type.value_type))
    return pa.string() if pa.types.is_string_view(type) else pa.binary() if pa.types.is_binary_view(type) else type


def _place(name: str, first_row: int, row: int) -> tuple[str, int]:
    return name, first_row + row + 1


def first_rows(file: ColumnarFile) -> Span:
    """For a preview."""
    with_rows = [number for number, (rows, _) in enumerate(file.groups) if rows]
    return Span(file.file.location, "", tuple(with_rows[:1]), 0, _PREVIEW_ROWS)


def spans(file: ColumnarFile, digest: str) -> Iterator[Span]:
    """Neighbouring row groups of a useful size."""
    first_group = first_row = rows = size = 0
    for stop, (group_rows, group_size) in enumerate(file.groups, 1):
        rows, size = rows + group_rows, size + group_size
        if size >= BLOCK or stop == len(file.groups):
            batch_rows = max(rows * _BATCH_BYTES // size, 1) if size > _WHOLE_BYTES else None
            yield Span(file.file.location, digest, tuple(range(first_group, stop)), first_row, batch_rows)
            first_group, first_row, rows, size = stop, first_row + rows, 0, 0
    if not file.groups:
        yield Span(file.file.location, digest, (), 0, None)
