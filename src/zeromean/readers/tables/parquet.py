"""Opens a Parquet file, finds its columns and the sizes of its row groups, and reads them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import BLOCK, Hasher
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.tables.cells import is_numeric
from zeromean.readers.tables.columnar import ColumnarFile, Span, names_to_read, stamped, stored_names
from zeromean.readers.tables.naming import kept
from zeromean.readers.tables.piece import Stamped
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import seekable
from zeromean.routing.load import Load
from zeromean.system import storage
from zeromean.system.filenames import native

_SAMPLE_ROWS = 256
_SLAB = 1 << 18
#: Writers give up on a dictionary at about 1 MiB.
_DICTIONARY_BYTES = 2 << 20
BUFFER = 1 << 16  # without one, Arrow reads each column of a row group whole

#: Spark's timestamps would wrap around in nanoseconds, as 9999-12-31 does.
_READING = {"pre_buffer": False, "page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}


@contextmanager
def opened(location: str, **options: Any) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        source: Any = stack.enter_context(storage.at(location).open(location))
        if not storage.is_url(location):
            source = stack.enter_context(pa.OSFile(os.fsencode(native(location))))  # so that Arrow reads without Python
        try:
            yield stack.enter_context(pq.ParquetFile(source, **_READING, **options))
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            fact = f"is not Parquet, or is damaged or cut short ({str(error).strip()})."
            raise ZeromeanError(fact, "Write or download it again.", place=storage.shown(location)) from None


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
        return any(child.name == "bytes" and child.type in binary for child in field.type)
    return field.type in binary and field.name.lower() in ("image", "img", "jpg", "png", "mask")


def open_parquet(tree: Tree, name: str, scratch: str, load: Load) -> ColumnarFile:
    found = stamped(name, seekable(tree, name, scratch))
    with opened(found.location, buffer_size=BUFFER) as file:
        names, unread = names_to_read(found, file.schema_arrow, load)
        row_bytes = _row_bytes(file)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        sizes = [(group.num_rows, max(group.total_byte_size, group.num_rows * row_bytes)) for group in groups]
    return ColumnarFile(found, names, sizes, unread, read_row_groups)


def read_row_groups(span: Span, names: Sequence[str], needs_rows: bool = False) -> Iterator[dict[str, pa.Array]]:
    footer, groups = _footer(span.location, span.digest) if span.digest else None, list(span.groups)
    options = {"buffer_size": BUFFER if span.batch_rows else 0, "read_dictionary": _repeated_texts(footer, groups)}
    with opened(span.location, metadata=footer, **options) as file:
        schema = file.schema_arrow
        keys = stored_names(schema, names)
        has_rows = any(file.metadata.row_group(group).num_rows for group in groups)
        # The file states the types of numbers, so a preview has only text and lists to look at.
        is_preview = not (span.digest or needs_rows)
        if not has_rows or (is_preview and all(is_numeric(schema.field(key).type) for key in keys)):
            yield {key: pa.nulls(0, schema.field(key).type) for key in keys}
        elif span.batch_rows:
            for batch in file.iter_batches(span.batch_rows, groups, keys, use_threads=False):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        else:  # one column at a time, since Arrow's buffers for a column are twice its size
            yield {key: arrow.whole(file.read_row_groups(groups, [key], use_threads=False)[key]) for key in keys}


@lru_cache(1)
def _footer(location: str, digest: str) -> pq.FileMetaData:
    """It grows with the file, so parsing it for each piece would take quadratic time."""
    with opened(location) as file:
        return file.metadata


def _repeated_texts(footer: pq.FileMetaData | None, groups: list[int]) -> list[str]:
    """The text columns that are stored through a dictionary. They are read with it, since they may be of any size."""
    if footer is None:
        return []
    names = []
    for number, leaf in enumerate(footer.schema):
        if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "STRING" and leaf.path == leaf.name:
            chunks = [footer.row_group(group).column(number) for group in groups]
            # A larger chunk gave up on its dictionary, and so states its true size.
            is_small = any(chunk.total_uncompressed_size < _DICTIONARY_BYTES + 4 * chunk.num_values for chunk in chunks)
            if is_small and all(chunk.has_dictionary_page for chunk in chunks):
                names.append(leaf.name)
    return names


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
    """The hash of each block from `start` to `stop`. It is read in slabs that stay in the processor's cache."""
    file, start, stop = task
    digests = []
    with storage.at(file.location).open(file.location) as stream:
        stream.seek(start)
        for _ in range(start, stop, BLOCK):
            hasher = Hasher()
            for _ in range(BLOCK // _SLAB):
                hasher.update(stream.read(_SLAB))
            digests.append(hasher.hexdigest())
    return digests
