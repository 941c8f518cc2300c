"""The output formats. Each module has `write(file, batches, rows, schema, compression)`."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Protocol

from zeromean.core.batch import Batch
from zeromean.core.schema import Schema


class Sink(Protocol):
    #: The bytes of rows that it likes to get at a time.
    BATCH_BYTES: int

    def write(self, file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
        """Streams one part of `rows` rows to a file that cannot seek."""


def sink(format: str) -> Sink:
    module: Any = import_module(f"{__name__}.{format}")
    return module  # type: ignore[no-any-return]
