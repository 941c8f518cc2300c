"""Feather: Arrow's IPC files, its streams as Hugging Face datasets saves them, and the old Feather V1."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from zeromean.core.errors import ZeromeanError
from zeromean.readers.listing import FEATHER, suffix_of
from zeromean.readers.tables.columnar import ColumnarFile, Span, names_to_read, stamped, stored_names
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import seekable
from zeromean.routing.load import Load
from zeromean.system import storage

_HUGGING_FACE_CACHE = re.compile(r"(.*/)?cache-[0-9a-f]{16}[^/]*\.arrow")
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_READING = pa.ipc.IpcReadOptions(use_threads=False)


def is_feather(name: str) -> bool:
    return suffix_of(name) in FEATHER


@contextmanager
def _opened(location: str, groups: Sequence[int] | None = None) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The schema, and some neighbouring record batches, or all. Those that are not compressed cost no copy."""
    content = storage.at(location).mapped(location)
    source = pa.BufferReader(pa.py_buffer(content))
    span = slice(None) if groups is None else slice(min(groups, default=0), max(groups, default=-1) + 1)
    try:
        if bytes(content[:6]) == b"ARROW1":
            file = pa.ipc.open_file(source, options=_READING)
            yield file.schema, map(file.get_batch, range(file.num_record_batches)[span])
        elif bytes(content[:4]) == b"FEA1":
            from pyarrow import feather

            table = feather.read_table(source, use_threads=False)
            yield table.schema, iter(table.to_batches()[span])
        else:
            stream = pa.ipc.open_stream(source, options=_READING)
            if bytes(content[-8:]) != _END_OF_STREAM:
                raise pa.ArrowInvalid("its end marker is missing")
            yield stream.schema, islice(stream, span.start, span.stop)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        fact = f"is not Feather, or is damaged or cut short ({str(error).strip()})."
        raise ZeromeanError(fact, "Write or download it again.", place=storage.shown(location)) from None


def open_feather(tree: Tree, name: str, scratch: str, load: Load) -> ColumnarFile:
    if _HUGGING_FACE_CACHE.fullmatch(name):
        fact = "is a cache file of Hugging Face datasets, which may repeat the rows of the others."
        raise ZeromeanError(
            fact, "Name the data alone, as in `**/data-*.arrow`.", place=storage.shown(f"{tree.root}/{name}")
        )
    file = stamped(name, seekable(tree, name, scratch))
    with _opened(file.location) as (schema, batches):
        groups = [(len(batch), batch.get_total_buffer_size()) for batch in batches]
    names, unread = names_to_read(file, schema, load)
    return ColumnarFile(file, names, groups, unread, _read_batches)


def _read_batches(span: Span, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
    with _opened(span.location, span.groups) as (schema, batches):
        keys = stored_names(schema, names)
        table = pa.Table.from_batches(batches, schema).select(keys)
        table.validate(full=True)  # nothing else checks an offset, and a damaged one would crash
        step = span.batch_rows or len(table) or 1
        for start in range(0, len(table) or 1, step):
            yield {key: table[key].slice(start, step).combine_chunks() for key in keys}
