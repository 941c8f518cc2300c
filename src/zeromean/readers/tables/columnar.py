"""What the formats share that state their own types and hold their rows in groups: Parquet and Feather."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import unquote

import pyarrow as pa

from zeromean.core.errors import ZeromeanError, listed
from zeromean.readers.tables import naming
from zeromean.readers.tables.naming import kept
from zeromean.readers.tables.piece import Stamped
from zeromean.routing.load import Load
from zeromean.system import storage


class Span(NamedTuple):
    """Neighbouring row groups of one file."""

    location: str
    #: The file's hash. A preview has none, and needs only the first few rows.
    digest: str
    groups: tuple[int, ...]
    #: The number in the file of their first row.
    first_row: int
    #: The most to read at a time, if they are too large to read at once.
    batch_rows: int | None


class GroupReader(Protocol):
    def __call__(self, span: Span, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """Batches with those of the named columns that the file has, or else its first. There is at least one."""


class ColumnarFile(NamedTuple):
    file: Stamped
    names: tuple[str, ...]
    #: The rows and decoded bytes of each row group.
    groups: list[tuple[int, int]]
    #: The columns that are read only if an option names them.
    unread: list[str]
    read: GroupReader


def stamped(name: str, location: str) -> Stamped:
    return Stamped(name, location, storage.at(location).stamp(location))


def names_to_read(file: Stamped, schema: pa.Schema, load: Load) -> tuple[tuple[str, ...], list[str]]:
    """The file's columns, and those that are left out though they may mean something."""
    if twice := naming.repeated(schema.names):
        raise ZeromeanError(f"has the column {listed(twice)} twice.", "Rename one.", place=storage.shown(file.location))
    # pandas saves an index that is not a plain range under such a name.
    indexes = [field for field in schema if field.name.startswith("__index_level_")]
    in_folders = [key for key in partitions(file.name) if key not in schema.names]
    unnamed = {*in_folders, *(field.name for field in indexes)} - {load.id, *load.targets, *(load.types or ())}
    telling = [*in_folders, *(field.name for field in indexes if not pa.types.is_integer(field.type))]
    names = tuple(key for key in (*schema.names, *in_folders) if key not in unnamed)
    return names, [key for key in kept(telling, load) if key in unnamed]


def partitions(name: str) -> dict[str, str | None]:
    """The cells that Hive's folders hold, as in city=Oslo/part-0.parquet."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in name.split("/")[:-1] if "=" in folder)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def stored_names(schema: pa.Schema, names: Sequence[str]) -> list[str]:
    """The columns that a `GroupReader` reads."""
    stored = set(schema.names)
    return [name for name in names if name in stored] or schema.names[:1]
