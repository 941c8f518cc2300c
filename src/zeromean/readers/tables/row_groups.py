"""Reads Parquet by row groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.hashing import BLOCK
from zeromean.core.source import Fault
from zeromean.readers.tables.cells import is_numeric
from zeromean.readers.tables.parquet import BUFFER, ParquetFile, opened, partitions
from zeromean.readers.tables.piece import Parsed, Stamped, TablePiece

#: Row groups up to the first size are read at once, and larger ones in batches of the second.
_WHOLE_BYTES, _BATCH_BYTES = 40 << 20, 24 << 20


@dataclass(frozen=True)
class ParquetPiece(TablePiece):
    stamped: Stamped
    digest: str
    groups: tuple[int, ...]
    #: The rows before it, and the most to read at a time if it is too large to read at once.
    before: int
    batch_rows: int | None
    preview: bool = False

    def __str__(self) -> str:
        return repr(self.folder + self.stamped.name)

    def file(self) -> str:
        return self.stamped.name

    def content(self) -> object:
        return self.stamped.name, self.digest, self.groups

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        names, before = {key: name for key, name in self.names.items() if name is not None}, self.before
        location = self.stamped.location
        footer = None if self.preview else _footer(location, self.digest)
        with opened(location, metadata=footer, buffer_size=BUFFER if self.batch_rows else 0) as file:
            stored = set(file.schema_arrow.names)
            in_folders = {key: cell for key, cell in partitions(self.stamped.name).items() if key not in stored}
            keys = [key for key in names if key in stored]
            declared = frozenset(names[key] for key in keys)
            for found in self._batches(file, keys or file.schema_arrow.names[:1]):
                rows = len(Batch(found))
                found |= {key: pa.array([cell] * rows, pa.string()) for key, cell in in_folders.items() if key in names}
                columns = {name: found[key] for key, name in names.items()}
                yield Parsed(columns, partial(_place, self.stamped.name, before), declared)
                before += rows
                if self.preview:
                    break
        self.stamped.check_unchanged()

    def _batches(self, file: pq.ParquetFile, keys: list[str]) -> Iterator[dict[str, pa.Array]]:
        schema, groups = file.schema_arrow, list(self.groups)
        has_rows = any(file.metadata.row_group(at).num_rows for at in groups)
        # The file states the types of numbers, so a preview has only text to look at.
        if not has_rows or (self.preview and all(is_numeric(schema.field(key).type) for key in keys)):
            yield {key: pa.nulls(0, schema.field(key).type) for key in keys}
        elif self.batch_rows:
            for batch in file.iter_batches(self.batch_rows, groups, keys, use_threads=False):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        else:  # one column at a time, since Arrow's buffers for a column are twice its size
            yield {key: arrow.whole(file.read_row_groups(groups, [key], use_threads=False)[key]) for key in keys}


@lru_cache(1)
def _footer(location: str, digest: str) -> pq.FileMetaData:
    """It grows with the file, so parsing it for each piece would take quadratic time."""
    with opened(location) as file:
        return file.metadata


def _place(name: str, before: int, row: int) -> tuple[str, int]:
    return name, before + row + 1


def row_group_runs(file: ParquetFile) -> Iterator[tuple[tuple[int, ...], int, int | None]]:
    """Neighbouring row groups of a useful size: their numbers, the rows before them, and the rows in a batch."""
    run: list[int] = []
    before = rows = size = 0
    for at, (own_rows, own_size) in enumerate(file.groups):
        run, rows, size = [*run, at], rows + own_rows, size + own_size
        if size >= BLOCK or at == len(file.groups) - 1:
            yield tuple(run), before, max(rows * _BATCH_BYTES // size, 1) if size > _WHOLE_BYTES else None
            run, before, rows, size = [], before + rows, 0, 0
    if not file.groups:
        yield (), 0, None
