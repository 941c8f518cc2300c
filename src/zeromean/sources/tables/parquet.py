"""Reads Parquet by row groups."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.hashing import BLOCK, digest
from zeromean.core.source import Fault
from zeromean.routing.load import Load
from zeromean.sources.listing import Listing, suffix_of
from zeromean.sources.tables import header
from zeromean.sources.tables.cells import is_numeric
from zeromean.sources.tables.naming import kept
from zeromean.sources.tables.piece import Parsed, Stamped, TablePiece
from zeromean.sources.trees import Tree
from zeromean.sources.unpacking import seekable
from zeromean.system import storage

#: Row groups up to the first size are read at once, and larger ones in batches of the second.
_WHOLE_BYTES, _BATCH_BYTES = 40 << 20, 24 << 20
_SAMPLE_ROWS = 256
_BUFFER = 1 << 16  # without one, Arrow reads each column of a row group whole

#: Spark's timestamps would wrap around in nanoseconds, as 9999-12-31 does.
_READING = {"pre_buffer": False, "page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}


class ParquetFile(NamedTuple):
    file: Stamped
    names: tuple[str, ...]
    #: The rows and decoded bytes of each row group.
    groups: list[tuple[int, int]]
    #: The columns that are read only if an option names them.
    unread: list[str]


@contextmanager
def opened(location: str, **options: Any) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        remote = storage.is_url(location)
        source = stack.enter_context(storage.at(location).open(location)) if remote else location
        try:
            yield stack.enter_context(pq.ParquetFile(source, **_READING, **options))
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            fact = f"is not Parquet, or is damaged or cut short ({str(error).strip()})."
            raise ZeromeanError(f"{storage.shown(location)}: {fact}\n  Write or download it again.") from None


def is_parquet(tree: Tree, name: str) -> bool:
    if suffix_of(name) in ("parquet", "pq", "csv", "tsv", "jsonl"):
        return suffix_of(name) in ("parquet", "pq")
    with tree.open(name) as file:
        return file.read(4) == b"PAR1"


def image_column(listing: Listing, load: Load) -> str | None:
    """The column of encoded images, if the first file has one and the options do not ask for a table."""
    location = listing.tree.location(listing.names[0])
    if not location or load.id or load.target or load.drop or not is_parquet(listing.tree, listing.names[0]):
        return None
    with opened(location) as file:
        fields = [field for field in file.schema_arrow if _holds_pictures(field)]
    if len(fields) > 1 and "image" not in (names := [field.name for field in fields]):
        raise ZeromeanError(f"{listing.shown}: has the image columns {listed(names)}. Name the one to read 'image'.")
    return next((field.name for field in fields if len(fields) == 1 or field.name == "image"), None)


def _holds_pictures(field: pa.Field) -> bool:
    binary = (pa.binary(), pa.large_binary(), pa.binary_view())
    if pa.types.is_struct(field.type):
        return any(each.name == "bytes" and each.type in binary for each in field.type)
    return field.type in binary and field.name.lower() in ("image", "img", "jpg", "png")


def open_parquet(tree: Tree, name: str, scratch: str, load: Load) -> ParquetFile:
    location = seekable(tree, name, scratch)
    stamped = Stamped(name, location, storage.at(location).stamp(location))
    with opened(location, buffer_size=_BUFFER) as file:
        schema, groups = file.schema_arrow, [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        if twice := header.twice(tuple(schema.names)):
            raise ZeromeanError(f"{storage.shown(location)}: has the column {listed(twice)} twice. Rename one.")
        # pandas saves an index that is not a plain range under such a name.
        indexes = [field for field in schema if field.name.startswith("__index_level_")]
        in_folders = [key for key in _partitions(name) if key not in schema.names]
        unnamed = {*in_folders, *(field.name for field in indexes)} - {load.id, *load.targets, *(load.types or ())}
        telling = [*in_folders, *(field.name for field in indexes if not pa.types.is_integer(field.type))]
        row_bytes = _row_bytes(file)
        return ParquetFile(
            stamped,
            tuple(key for key in (*schema.names, *in_folders) if key not in unnamed),
            [(each.num_rows, max(each.total_byte_size, each.num_rows * row_bytes)) for each in groups],
            [key for key in kept(telling, load) if key in unnamed],
        )


def _partitions(name: str) -> dict[str, str | None]:
    """The cells that Hive's folders hold, as in city=Oslo/part-0.parquet."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in name.split("/")[:-1] if "=" in folder)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _row_bytes(file: pq.ParquetFile) -> int:
    """The file states only encoded sizes, and through a dictionary long text takes a few bits a row."""
    varying = [field.name for field in file.schema_arrow if not pa.types.is_primitive(field.type)]
    size: int = 8 * file.metadata.num_columns
    if varying and file.metadata.num_rows > _SAMPLE_ROWS:
        sample = next(file.iter_batches(_SAMPLE_ROWS, columns=varying, use_threads=False))
        for cells in sample.columns:
            size += (cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells).nbytes // len(sample)
    return size


def hash_blocks(task: tuple[Stamped, int, int]) -> list[str]:
    file, start, stop = task
    with storage.at(file.location).open(file.location) as stream:
        stream.seek(start)
        return [digest(stream.read(BLOCK)) for _ in range(start, stop, BLOCK)]


@dataclass(frozen=True)
class ParquetPiece(TablePiece):
    stamped: Stamped
    digest: str
    groups: tuple[int, ...]
    #: The rows before it, and the most to read at a time if it is too large to read at once.
    before: int
    batch_rows: int | None
    glance: bool = False

    def __str__(self) -> str:
        return repr(self.folder + self.stamped.name)

    def file(self) -> str:
        return self.stamped.name

    def content(self) -> object:
        return self.stamped.name, self.digest, self.groups

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        names, before = {key: name for key, name in self.names.items() if name is not None}, self.before
        location = self.stamped.location
        footer = None if self.glance else _footer(location, self.digest)
        with opened(location, metadata=footer, buffer_size=_BUFFER if self.batch_rows else 0) as file:
            stored = set(file.schema_arrow.names)
            in_folders = {key: cell for key, cell in _partitions(self.stamped.name).items() if key not in stored}
            keys = [key for key in names if key in stored]
            for found in self._batches(file, keys or file.schema_arrow.names[:1]):
                rows = len(Batch(found))
                found |= {key: pa.array([cell] * rows, pa.string()) for key, cell in in_folders.items() if key in names}
                columns = {name: found[key] for key, name in names.items()}
                yield Parsed(
                    columns, partial(_place, self.stamped.name, before), frozenset(map(names.__getitem__, keys))
                )
                before += rows
                if self.glance:
                    break
        self.stamped.check_unchanged()

    def _batches(self, file: pq.ParquetFile, keys: list[str]) -> Iterator[dict[str, pa.Array]]:
        schema, groups = file.schema_arrow, list(self.groups)
        # The file states the types of numbers, so a glance has only text to look at.
        if not any(file.metadata.row_group(at).num_rows for at in groups) or (
            self.glance and all(is_numeric(schema.field(key).type) for key in keys)
        ):
            yield {key: pa.nulls(0, schema.field(key).type) for key in keys}
        elif self.batch_rows:
            for batch in file.iter_batches(self.batch_rows, groups, keys, use_threads=False):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        else:  # Arrow holds twice a column's size besides for each one that it is reading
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
