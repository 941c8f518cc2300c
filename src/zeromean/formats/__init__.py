"""The output formats. Each is written and read in the module of its name."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, BinaryIO, Protocol, TypeAlias, cast

from zeromean.core.batch import Batch, Cells
from zeromean.core.schema import Schema
from zeromean.system import storage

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
    #: If it is not `direct`: the columns of which `read_in_place` can still read single rows.
    in_place: Collection[str]
    #: Whether `read` verifies checksums. Parts that were written before 0.3.0 have none.
    has_checksums: bool

    def read(self, start: int, stop: int) -> Block:
        """The rows between two neighbouring edges, or any rows if the part is `direct`."""

    def read_in_place(self, start: int, stop: int) -> Block:
        """Any rows within one block, of the `in_place` columns only. No checksum is verified."""


class Format(Protocol):
    """What the module of each format defines."""

    #: The best size for the batches that `write` gets.
    BATCH_BYTES: int

    def write(self, file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
        """Streams one part of `rows` rows to a file that cannot seek."""

    def open_part(self, location: str, schema: Schema) -> Part:
        """Reads a part's index, but no rows yet."""


def format_module(format: str) -> Format:
    """The module of a format, imported on demand since pyarrow is slow to load."""
    return cast(Format, import_module(f"{__name__}.{format}"))


@contextmanager
def open_file(location: str, damage_errors: tuple[type[Exception], ...]) -> Iterator[BinaryIO]:
    """Opens a part for reading. The errors that its format's library raises for damage become ValueError."""
    try:
        with storage.at(location).open(location) as file:
            yield file
    except damage_errors as error:
        raise ValueError(error) from None
