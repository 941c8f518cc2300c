"""New table rows, matched and typed as a build would."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.plan.planner import Plan
from zeromean.plan.step import without
from zeromean.readers.tables.cells import Typer
from zeromean.readers.tables.requests import requests_for
from zeromean.routing.load import Load
from zeromean.serve.frames import to_floats

_NUMBERS = (float, int, np.floating, np.integer)


class RowReader:
    def __init__(self, load: Load, plan: Plan, found: Mapping[str, Any]) -> None:
        self._load, self._written = load, plan.written
        self._schema = {
            name: column for name, column in plan.loaded.items() if not (column.is_dense or column.is_ragged)
        }
        reads = plan.reads()
        self.read = [name for name in self._schema if name in reads]
        self._steps, self._lacking = plan.steps, dict[tuple[str, ...], set[str]]()
        self._by_plain = {name.casefold(): name for name in self._schema}
        self._decimal = load.decimal or found.get("decimal") or "."
        # Empty text is a value where the fit came from Parquet, and a gap where it came from CSV.
        self._declared = "delimiter" not in found
        computed = plan.reads(as_numbers=True)
        categories = {name: coverage.known for name, coverage in plan.coverage.items()}
        requests = requests_for(self._schema, reads, categories)
        self._requests = {name: request._replace(decimal=self._decimal) for name, request in requests.items()}
        plain = [name for name in self.read if name in computed and not self._schema[name].shape]
        self._plain_numbers = [name for name in plain if self._schema[name].kind == "number" and not load.markers(name)]

    def _matched(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The values under the build's names, and the targets that are absent."""
        matched = {name: value for name, value in given.items() if name in self._schema}
        if len(matched) < len(self._schema):
            for key, value in given.items():
                if key not in self._schema and (name := self._by_plain.get(str(key).strip().casefold())):
                    matched.setdefault(name, value)
        absent = [name for name in self.read if name not in matched]
        if needed := [name for name in absent if self._schema[name].role != "target"]:
            raise ZeromeanError(
                f"the column {listed(needed)} is missing. The transform needs it; give None for no value."
            )
        return matched, absent

    def _typed(self, name: str, cells: Cells) -> Cells:
        if self._schema[name].shape:
            return self._vectors(name, cells)
        if name not in self._requests:
            return cells
        if not self._declared and (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
            cells = pc.utf8_trim(cells, " \t")  # as the cells of a CSV are
        typer = Typer(self._load.thousands, point_is_decimal=False)
        typed = typer.typed(cells, self._requests[name], self._load.markers(name), declared=self._declared)
        if typed.bad is not None:
            row = int(typed.bad.argmax())
            raise ZeromeanError(
                f"row {row}: column {name!r} takes numbers, not {cells[row].as_py()!r}. Give a number or None."
                + " Text is read as in train, with a decimal comma." * (self._decimal == ",")
            )
        return typed.cells

    def _vectors(self, name: str, cells: Cells) -> Cells:
        [length] = self._schema[name].shape
        vectors = np.full((len(cells), length or 0), np.nan)
        if cells.null_count < len(cells):
            values = to_floats(name, cells.drop_null())
            if values.shape[1:] != (length,):
                raise ZeromeanError(
                    f"column {name!r} takes {length} numbers a row.", "Give a list or an array of them."
                )
            vectors[arrow.flags(cells.is_valid())] = values
        return vectors

    def table(self, given: Mapping[str, Cells]) -> tuple[Batch, list[str]]:
        """The batch, in which absent targets are all missing, and their names."""
        columns, absent = self._matched(given)
        rows = len(next(iter(given.values()), ()))
        for name in self.read:
            try:
                columns[name] = self._typed(name, columns.get(name, pa.nulls(rows)))
            except pa.ArrowException:
                raise ZeromeanError(f"column {name!r} holds {columns[name].type}. Give numbers or text.") from None
        return Batch(columns), absent

    def row(self, given: Mapping[str, Any]) -> tuple[Batch, dict[str, Any]]:
        """The columns that the stages read, and the values that they do not, with `...` for an absent target."""
        values, absent = self._matched(given)
        plain = [name for name in self._plain_numbers if isinstance(values.get(name), _NUMBERS)]
        columns: dict[str, Cells] = {}
        with suppress(OverflowError):  # such a number, or infinity, takes the slow way to its error
            if not np.isinf(block := np.array([values[name] for name in plain], np.float64)).any():
                columns = dict(zip(plain, block[:, None], strict=True))
        for name in self.read:
            value = values.pop(name, None)
            if name not in columns:
                columns[name] = self._cell(name, value)
        return Batch(columns), values | dict.fromkeys([*absent, *self._made_of(tuple(absent))], ...)

    def _made_of(self, absent: tuple[str, ...]) -> set[str]:
        """The written columns that cannot be had without these."""
        if absent not in self._lacking:
            self._lacking[absent] = without(self._steps, absent)[1]
        return self._lacking[absent]

    def _cell(self, name: str, value: Any) -> Cells:
        if isinstance(value, str):
            if self._schema[name].kind == "text" and value and value == value.strip() and not self._load.markers(name):
                return arrow.strings([value])  # nothing to interpret
            return self._typed(name, arrow.strings([value]))
        try:
            return self._typed(name, pa.array([value], from_pandas=True))
        except (pa.ArrowException, OverflowError):
            raise ZeromeanError(f"column {name!r} cannot take {value!r}. Give one number, text or None.") from None

    def as_row(self, batch: Batch, untouched: dict[str, Any]) -> dict[str, Any]:
        row = {}
        for name in self._written:
            if (cells := batch.columns.get(name)) is None or name in untouched:
                if untouched.get(name, ...) is not ...:
                    row[name] = untouched[name]
            elif not isinstance(cells, np.ndarray):
                row[name] = cells[0].as_py()
            else:
                row[name] = None if name in batch.valid and not batch.valid[name][0] else cells[0]
        return row
