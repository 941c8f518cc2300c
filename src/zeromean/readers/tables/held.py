"""Tables that the caller holds in memory, cut into pieces. Their columns are typed as those of Parquet are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import OptionError
from zeromean.core.frames import columns_of, library_of
from zeromean.core.hashing import digest, digest_of
from zeromean.core.source import Context, Fault, Input
from zeromean.readers.tables import digits, numbers
from zeromean.readers.tables.piece import Parsed, Reading, TablePiece
from zeromean.readers.tables.requests import with_lost_category
from zeromean.routing.load import Load

_PIECE_BYTES, _LEAST_ROWS = 16 << 20, 1024
#: So many cells rule out most columns of words.
_FIRST_CELLS = 16


class HeldTable(NamedTuple):
    #: What messages call it.
    name: str
    names: tuple[str, ...]
    rows: pa.RecordBatch
    #: The columns of text that are typed as those of a CSV are.
    unparsed: frozenset[str]


class _Slice:
    """Some rows of a table. A worker is sent only these, where Arrow would pickle the buffers of all."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (_serialized(self.rows).to_pybytes(),)


def _serialized(rows: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return sink.getvalue()


def _received(stream: bytes) -> _Slice:
    return _Slice(pa.ipc.open_stream(stream).read_next_batch())


@dataclass(frozen=True)
class HeldPiece(TablePiece):
    name: str
    cells: _Slice
    #: How many rows come before it.
    before: int
    unparsed: frozenset[str]

    def __str__(self) -> str:
        return self.name

    def file(self) -> str:
        return self.name

    def content(self) -> object:
        return digest(memoryview(_serialized(self.cells.rows)))

    def key(self) -> None:
        """Its rows are at hand, so a cache would save nothing."""

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        stored = dict(zip(self.cells.rows.schema.names, self.cells.rows.columns, strict=True))
        columns = {name: stored[key] for key, name in self.names.items() if name is not None}
        declared = frozenset(columns) - {self.names[key] for key in self.unparsed}
        yield Parsed(columns, partial(_place, self.name, self.before), declared)


def _place(name: str, before: int, row: int) -> tuple[str, int]:
    return name, before + row  # from 0, as `iloc` counts


class HeldCutter:
    """What `Cutter` is for files."""

    def __init__(self, load: Load, context: Context) -> None:
        self._load, frames = load, context.frames
        splits = sorted(frames, key=lambda split: (split != "train", split))
        names = {split: "the frame" if len(splits) == 1 else f"the frame {split}" for split in splits}
        self._tables = {split: _held(names[split], frames[split], load, context) for split in splits}
        self._pieces: list[HeldPiece] = []
        self.first = self._tables[splits[0]]
        self.notes: list[str] = []

    def shown(self, table: HeldTable) -> str:
        return table.name

    def names_in_any_file(self) -> set[str]:
        return {name for table in self._tables.values() for name in table.names}

    def preview(self, table: HeldTable, reading: Reading) -> TablePiece:
        return self._piece(next(iter(self._tables)), table, reading, 0, _LEAST_ROWS)

    def previews_all(self, table: HeldTable) -> bool:
        return False

    def rows_like(self, previewed_rows: int) -> int:
        return sum(len(table.rows) for table in self._tables.values())

    def cut(self, reading_of: Callable[[HeldTable, str], Reading]) -> list[HeldPiece]:
        for split, table in self._tables.items():
            reading, count = reading_of(table, split), len(table.rows)
            # By the number of columns alone, so that the cuts are the same whichever library holds the rows.
            step = max(_PIECE_BYTES // (8 * len(table.names)), _LEAST_ROWS)
            self._pieces += [self._piece(split, table, reading, start, step) for start in range(0, count or 1, step)]
        return self._pieces

    def _piece(self, split: str, table: HeldTable, reading: Reading, start: int, length: int) -> HeldPiece:
        cells = _Slice(table.rows.slice(start, length))
        return HeldPiece(
            split, "", self._load, reading.names, reading.requests, table.name, cells, start, table.unparsed
        )

    @property
    def inputs(self) -> list[Input]:
        return [
            (split, "frame", digest_of([piece.content() for piece in self._pieces if piece.split == split]))
            for split in self._tables
        ]


def _held(name: str, frame: Any, load: Load, context: Context) -> HeldTable:
    columns = columns_of(frame)
    if not columns:
        raise OptionError(f"{name} has no columns.", "Give it some.")
    if context.expected and "delimiter" in context.found and library_of(frame) == "pandas":
        for key in columns.keys() & context.categories.keys():
            column, had_gaps = context.expected[key], key not in context.without_gaps
            columns[key] = with_lost_category(key, columns[key], column, context.categories[key], had_gaps)
    arrays = [cells if key in load.targets else _categories_as_text(cells) for key, cells in columns.items()]
    unparsed = frozenset(key for key, cells in columns.items() if _is_numbers_with_markers(cells))
    return HeldTable(name, tuple(columns), pa.RecordBatch.from_arrays(arrays, list(columns)), unparsed)


def _is_numbers_with_markers(cells: Cells) -> bool:
    """pandas leaves a column of numbers as text for one `?` or blank. With none, the caller has made it text."""
    if cells.type not in (pa.string(), pa.large_string()):
        return False
    start = (text.strip().lower() for text in cells[:_FIRST_CELLS].to_pylist() if text)
    if not all(text in numbers.MARKERS or numbers.is_number(text) for text in start):
        return False
    parsed = digits.plain(digits.unpadded(cells.cast(pa.string())), point_is_decimal=True)
    return parsed is not None and parsed[0].null_count > cells.null_count


def _categories_as_text(cells: Cells) -> Cells:
    """A categorical column of numbers, such as of postcodes, is to be encoded and not scaled."""
    return arrow.text(cells.dictionary_decode()) if pa.types.is_dictionary(cells.type) else cells
