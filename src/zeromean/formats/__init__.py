"""The output formats. Each is written and read in the module of its name."""

from collections.abc import Collection, Iterable
from importlib import import_module
from typing import Any, Protocol, TypeAlias, cast

from zeromean.core.batch import Batch, Cells
from zeromean.core.schema import Schema

#: Rows by column. A column is a NumPy array, or an Arrow array if its cells differ in length.
Block: TypeAlias = dict[str, Cells]
#: The `dtype` of a tensor column that Parquet is to store as one binary cell a row.
BYTES = "bytes"


class Part(Protocol):
    """One written file, read a block of rows at a time. No file stays open, so a fork shares none.

    Damage raises ValueError or OSError.
    """

    location: str
    #: The first row of each block, and then the number of rows.
    edges: list[int]
    #: Whether a few rows can be read without the rest of their block.
    direct: bool
    #: Otherwise, the columns that `read_in_place` gives.
    in_place: Collection[str]
    #: Whether `read` checks what it returns. Parts that were written before 0.3.0 have nothing to check against.
    has_checksums: bool

    def read(self, start: int, stop: int) -> Block:
        """The rows between two neighbouring edges, or any rows if the part is `direct`."""

    def read_in_place(self, start: int, stop: int) -> Block:
        """Any rows of one block, unchecked, of the columns that lie in the file as they do in memory."""


class Format(Protocol):
    #: The bytes of rows that `write` likes to get at a time.
    BATCH_BYTES: int

    def write(self, file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
        """Streams one part of `rows` rows to a file that cannot seek."""

    def open_part(self, location: str, schema: Schema) -> Part:
        """Reads where a part's rows lie, and none of them yet."""


def format_module(format: str) -> Format:
    """The module of a format, imported on demand since pyarrow is slow to load."""
    return cast(Format, import_module(f"{__name__}.{format}"))
