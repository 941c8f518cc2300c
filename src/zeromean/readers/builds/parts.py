"""The parts of a build as tables. Their images, masks and boxes are file columns, whose cells name a part and a row."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells
from zeromean.core.hashing import digest
from zeromean.core.schema import Column, Schema, id_in
from zeromean.formats import Block, Part, format_module, to_numpy
from zeromean.readers.builds.finding import Build
from zeromean.readers.runs import file_and_row, numbered
from zeromean.readers.tables import parquet
from zeromean.readers.tables.columnar import ColumnarFile, Span, stamped
from zeromean.readers.tables.textfile import Opening
from zeromean.record import files
from zeromean.system import storage


def is_file_column(column: Column) -> bool:
    return column.is_dense or column.is_ragged


@contextmanager
def _opened(location: str, schema: Schema) -> Iterator[Part]:
    try:
        yield format_module(location.rpartition(".")[2]).open_part(location, schema)
    except (ValueError, KeyError) as error:
        raise files.damaged(location, error) from None


def open_parts(builds: Mapping[str, Build], task: Opening) -> list[ColumnarFile]:
    build, opened = builds[task.tree.root], []
    for name in task.names:
        location, record = f"{task.tree.root}/{name}", build.parts[name]
        if storage.digest(location) != record.hash:
            raise files.damaged(location, "it is missing, or its hash is not the manifest's")
        names = columns_of(location, build.schema)
        with _opened(location, build.schema) as part:
            edges = part.edges
        values = sum(math.prod(length or 1 for length in build.schema[column].shape) for column in names)
        row_bytes = max(record.bytes // max(edges[-1], 1), 4 * values)
        groups = [(stop - start, (stop - start) * row_bytes) for start, stop in pairwise(edges)]
        if needs_id(build.schema):
            names = ["id", *names]
        opened.append(ColumnarFile(stamped(name, location), tuple(names), groups, [], _PartReader(name, build.schema)))
    return opened


def needs_id(schema: Schema) -> bool:
    """Whether the build has tensors but no id. `split` cannot go by their content, so rows get ids by position."""
    return id_in(schema) is None and "id" not in schema and any(map(is_file_column, schema.values()))


def columns_of(location: str, schema: Schema) -> list[str]:
    """The columns that a part has. A split may lack some of the schema's, such as the target."""
    if location.endswith(".parquet"):
        with parquet.opened(location) as file:
            return list(file.schema_arrow.names)
    with _opened(location, schema) as part:
        return list(part.read(0, 1))


@dataclass(frozen=True)
class _PartReader:
    """Reads a part's plain columns. For a file column or a missing id, it gives each row's position instead."""

    name: str
    schema: Schema

    def __call__(self, span: Span, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        stored = [name for name in names if name in self.schema and not is_file_column(self.schema[name])]
        start = span.first_row
        for rows, columns in self._stored(span, stored):
            if positional := [name for name in names if name not in stored]:
                ids = arrow.strings(numbered(self.name, start, start + rows))
                columns |= {name: ids.cast(pa.binary()) if name in self.schema else ids for name in positional}
            yield columns
            start += rows

    def _stored(self, span: Span, names: list[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        """Each batch's count of rows, and the named columns."""
        with _opened(span.location, self.schema) as whole:
            ranges = [(whole.edges[group], whole.edges[group + 1]) for group in span.groups]
        if not names:
            yield ranges[-1][1] - ranges[0][0], {}
        elif span.location.endswith(".parquet"):
            for columns in parquet.read_row_groups(span, names, needs_rows=True):
                yield len(columns[names[0]]), columns
        else:
            with _opened(span.location, {name: self.schema[name] for name in names}) as part:
                blocks = [part.read(start, stop) for start, stop in ranges]
            columns = {}
            for name in names:
                columns[name] = pa.concat_arrays([_in_arrow(block[name], self.schema[name]) for block in blocks])
            yield len(columns[names[0]]), columns


def _in_arrow(cells: Cells, column: Column) -> pa.Array:
    """Converts a column of npz, where a gap is NaN or empty text, and integers or booleans with gaps are floats."""
    if not isinstance(cells, np.ndarray) or cells.dtype.kind == "U":
        texts = arrow.text(cells)
        return arrow.without(texts, np.diff(np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)) == 0)
    if cells.dtype.kind in "Mm":
        return pa.array(cells)
    values, valid = cells.reshape(-1), None
    if values.dtype.kind == "f" and (gaps := np.isnan(values)).any():
        valid = ~gaps
    if not column.scaled and column.dtype.startswith(("int", "uint", "bool")):
        values = np.nan_to_num(values).astype(column.dtype)
    flat = arrow.from_numpy(values, valid)
    return flat if cells.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, cells.shape[1])


class _PlacedBoxes(NamedTuple):
    """Boxes that are in their image's pixels already."""

    #: The corners, and then the columns that follow them.
    arrays: tuple[Array, ...]

    @property
    def digest(self) -> str:
        return digest(b"".join(array.tobytes() for array in self.arrays))

    def placed_on(self, size: tuple[int, int], orientation: int, drawn_on: str) -> tuple[Array, ...]:
        return self.arrays


@dataclass(frozen=True)
class PartCells:
    """One column of a build's parts, as a file set."""

    root: str
    schema: Schema
    channels_first: bool
    #: The column, and for boxes the columns that follow them.
    columns: tuple[str, ...]

    def only(self, names: Sequence[str]) -> "PartCells":
        return self

    def size(self, name: str) -> int:
        return 0

    def read_each(self, names: Sequence[str]) -> Iterator[Any]:
        for name, pairs in groupby(map(file_and_row, names), itemgetter(0)):
            with _opened(f"{self.root}/{name}", self.schema) as part:
                start = stop = 0
                for _, row in pairs:
                    if not start <= row < stop:
                        block = bisect_right(part.edges, row)
                        start, stop = part.edges[block - 1], part.edges[block]
                        cells = self._cells(part.read(start, stop))
                    yield cells[row - start]

    def _cells(self, block: Block) -> Any:
        column, cells = self.schema[self.columns[0]], block[self.columns[0]]
        if column.is_ragged:
            by_column = [to_numpy.objects(block[name], self.schema[name]) for name in self.columns]
            return [_PlacedBoxes(arrays) for arrays in zip(*by_column, strict=True)]
        if column.kind == "labels":
            return cells[..., None]
        return np.moveaxis(cells, 1, -1) if self.channels_first else cells
