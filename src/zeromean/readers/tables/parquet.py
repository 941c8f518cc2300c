"""Opens a Parquet file, and finds its columns and the sizes of its row groups."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.hashing import BLOCK, digest
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.tables import header
from zeromean.readers.tables.naming import kept
from zeromean.readers.tables.piece import Stamped
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import seekable
from zeromean.routing.load import Load
from zeromean.system import storage

_SAMPLE_ROWS = 256
BUFFER = 1 << 16  # without one, Arrow reads each column of a row group whole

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
        source: Any = stack.enter_context(storage.at(location).open(location))
        if not storage.is_url(location):
            source = stack.enter_context(pa.OSFile(os.dup(source.fileno())))  # so that Arrow reads without Python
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


def picture_columns(listing: Listing, load: Load) -> list[str]:
    """The first file's columns of encoded images, without those that are dropped."""
    location = listing.tree.location(listing.names[0])
    if not location or not is_parquet(listing.tree, listing.names[0]):
        return []
    with opened(location) as file:
        return kept([field.name for field in file.schema_arrow if _holds_pictures(field)], load)


def _holds_pictures(field: pa.Field) -> bool:
    binary = (pa.binary(), pa.large_binary(), pa.binary_view())
    if pa.types.is_struct(field.type):
        return any(each.name == "bytes" and each.type in binary for each in field.type)
    return field.type in binary and field.name.lower() in ("image", "img", "jpg", "png", "mask")


def open_parquet(tree: Tree, name: str, scratch: str, load: Load) -> ParquetFile:
    location = seekable(tree, name, scratch)
    stamped = Stamped(name, location, storage.at(location).stamp(location))
    with opened(location, buffer_size=BUFFER) as file:
        schema, groups = file.schema_arrow, [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        if twice := header.twice(tuple(schema.names)):
            raise ZeromeanError(f"{storage.shown(location)}: has the column {listed(twice)} twice. Rename one.")
        # pandas saves an index that is not a plain range under such a name.
        indexes = [field for field in schema if field.name.startswith("__index_level_")]
        in_folders = [key for key in partitions(name) if key not in schema.names]
        unnamed = {*in_folders, *(field.name for field in indexes)} - {load.id, *load.targets, *(load.types or ())}
        telling = [*in_folders, *(field.name for field in indexes if not pa.types.is_integer(field.type))]
        row_bytes = _row_bytes(file)
        return ParquetFile(
            stamped,
            tuple(key for key in (*schema.names, *in_folders) if key not in unnamed),
            [(each.num_rows, max(each.total_byte_size, each.num_rows * row_bytes)) for each in groups],
            [key for key in kept(telling, load) if key in unnamed],
        )


def partitions(name: str) -> dict[str, str | None]:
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
