"""A table that rows are looked up in, for `join` and `labels`. It is read whole, and each key is in it once."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells, concatenate
from zeromean.core.conform import conformed, keeping_lists
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.source import Context, Findings, Input
from zeromean.readers.infinity import InfiniteColumn, infinite_cells
from zeromean.readers.listing import list_path
from zeromean.readers.tables.source import TableSource
from zeromean.routing.load import Load


def key_texts(batch: Batch, keys: Sequence[str]) -> Cells:
    """One text for each row, which is null if a cell of the key is."""
    texts = [arrow.text(batch.columns.get(key, pa.nulls(len(batch)))) for key in keys]
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, arrow.strings([", "])[0])


class LookupTable:
    """`load` has the table's own options. Rows with no key are left out, and so are exact repeats of a row."""

    def __init__(
        self, load: Load, path: str, keys: Sequence[str], context: Context, as_numbers: Collection[str] = ()
    ) -> None:
        self.path, self.notes = path, list[str]()
        self._read_again = partial(LookupTable, load, path, keys, context)
        saved = {name: column for name, column in (context.expected or {}).items() if not column.shape}
        pins = {name: "text" for name, column in saved.items() if column.kind == "text" and name not in keys}
        fitted_numbers = [name for name in saved.keys() & context.required if saved[name].kind == "number"]
        load = structs.replace(load, id=None, types=pins | (load.types or {}))
        context = replace(context, expected=None, required=frozenset(), found={}, one_split=True, keys=frozenset(keys))
        source = TableSource(load, [list_path(path, "train", context, (), "table")], context, check_names=False)
        for key in keys:
            if key not in source.schema:
                raise ZeromeanError(f"has no column {key!r}.", suggestion(key, source.schema), place=path)
        source.cut()
        self._read(source, load, {*as_numbers, *fitted_numbers})
        self.schema, self.types = source.schema, source.types
        self.inputs: list[Input] = list(source.inputs())
        self.notes += source.notes
        self._keep_each_key_once(keys)

    def infinite_columns(self, names: dict[str, str]) -> list[InfiniteColumn]:
        """`names` has the name in the build of each column that is added."""
        found = {old: infinite_cells(self.rows.columns[old]) for old in names if old in self.rows.columns}
        return [
            InfiniteColumn(names[old], old, tuple(sorted(set(cells.values()))), self._read_again)
            for old, cells in found.items()
            if cells
        ]

    def _read(self, source: TableSource, load: Load, as_numbers: set[str]) -> None:
        findings = [Findings() for _ in source.pieces]
        read = [list(piece.read(found)) for piece, found in zip(source.pieces, findings, strict=True)]
        source.propose(findings)
        for number in source.settle(findings, as_numbers):
            findings[number] = Findings()
            read[number] = list(source.pieces[number].read(findings[number]))
        self._folder, faults = source.pieces[0].folder, [fault for found in findings for fault in found.faults]
        if faults and load.on_error == "fail":
            raise ZeromeanError(
                faults[0].fact, faults[0].remedy, place=self._folder + faults[0].place(), names_option=True
            )
        if faults:  # a row that loses its partner this way is an error of its own
            self.notes.append(f"bad rows of the table were skipped: {listed(fault.place() for fault in faults)}")
        if not (located := [pair for pairs in read for pair in pairs]):
            raise ZeromeanError("has no rows.", "Name a table with data.", place=self.path)
        types = keeping_lists(source.types)
        self.rows = concatenate([conformed(batch, len(batch), types, source.schema) for batch, _ in located])
        self._locators = [locate for _, locate in located]
        self._starts = [0, *accumulate(len(batch) for batch, _ in located)]

    def _place(self, row: int) -> str:
        number = bisect_right(self._starts, row) - 1
        name, line = self._locators[number](row - self._starts[number])
        return f"{self._folder}{name}:{line}"

    def _keep_each_key_once(self, keys: Sequence[str]) -> None:
        texts = key_texts(self.rows, keys)
        first_rows, has_key = arrow.numbers(pc.index_in(texts, texts, skip_nulls=True))
        has_key = np.ones(len(texts), bool) if has_key is None else has_key
        is_first = first_rows == np.arange(len(texts))
        for row in np.flatnonzero(has_key & ~is_first).tolist():
            first = int(first_rows[row])
            differing = [name for name, cells in self.rows.columns.items() if not cells[row].equals(cells[first])]
            if differing:
                key = texts[row].as_py()
                fact = f"{key!r} is there twice, first at {self._place(first)}, with another {listed(differing)}."
                raise ZeromeanError(
                    fact, "Keep one row for each, or `drop` what differs.", place=self._place(row), names_option=True
                )
        kept = np.flatnonzero(has_key & is_first)
        self.rows, self.keys = self.rows.take(kept), texts.take(arrow.from_numpy(kept))
        self._locators.clear()  # they hold the files' text
