"""Matches the columns of new table rows to the fitted ones, and types their cells as the build did."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.plan.planner import Plan
from zeromean.plan.step import without
from zeromean.readers.tables import digits
from zeromean.readers.tables.cells import Typer
from zeromean.readers.tables.requests import requests_for, with_lost_category
from zeromean.record.params import ParamsFile
from zeromean.routing.load import Load
from zeromean.serve.frames import to_floats

_NUMBERS = (float, int, np.floating, np.integer)


class RowReader:
    def __init__(self, load: Load, plan: Plan, params: ParamsFile) -> None:
        found = params.stages[0].found
        self._load, self._plan = load, plan
        self._schema = {
            name: column for name, column in plan.loaded.items() if not (column.is_dense or column.is_ragged)
        }
        reads = plan.reads()
        #: The columns that the stages read.
        self.read = [name for name in self._schema if name in reads]
        self._unread = [name for name in self._schema if name not in reads and name in plan.written]
        self._by_folded_name = {name.casefold(): name for name in self._schema}
        #: By the targets that a row lacks, the written columns that need them.
        self._lacking: dict[tuple[str, ...], set[str]] = {}

        self._decimal = load.decimal or found.get("decimal") or "."
        self._typer = Typer(point_is_decimal=False, thousands=load.thousands, strip=load.affixes)
        # Empty text is a value where the fit came from Parquet, and a gap where it came from CSV.
        self._fitted_on_text = "delimiter" in found
        self._categories = plan.spellings
        self._without_gaps = plan.without_gaps(params.train_rows)
        requests = requests_for(self._schema, reads, self._categories)
        self._requests = {name: request._replace(decimal=self._decimal) for name, request in requests.items()}
        #: The columns in which a Python number needs no interpreting.
        self._plain_numbers = {
            name
            for name in plan.reads(as_numbers=True) & self._schema.keys()
            if self._schema[name].kind == "number" and not self._schema[name].shape and not load.markers(name)
        }

    def table(self, given: Mapping[str, Cells], from_pandas: bool = False) -> tuple[Batch, Set[str]]:
        """The typed columns, and the written columns that cannot be computed since a target is absent."""
        columns, lacking = self.matched(given)
        rows = len(next(iter(given.values()), ()))
        for name in self.read:
            cells = columns[name] if name in columns else pa.nulls(rows)
            try:
                columns[name] = self._typed(name, cells, from_pandas and name in columns)
            except pa.ArrowException:
                raise ZeromeanError(f"column {name!r} holds {cells.type}.", "Give numbers or text.") from None
        return Batch(columns), lacking

    def matched(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], Set[str]]:
        """Like `table`, but only renames: names match in any letter case, and unknown ones are left out."""
        matched = {name: value for name, value in given.items() if name in self._schema}
        if len(matched) == len(self._schema):
            return matched, frozenset()
        for key, value in given.items():
            name = self._by_folded_name.get(str(key).strip().casefold())
            if name and key not in self._schema:
                matched.setdefault(name, value)
        absent = tuple(name for name in self.read if name not in matched)
        if needed := [name for name in absent if self._schema[name].role != "target"]:
            raise missing_columns(needed, "Give every column that the stages read, with None for no value.")
        if absent not in self._lacking:
            self._lacking[absent] = without(self._plan.steps, absent)[1]
        return matched, self._lacking[absent]

    def cells(self, values: Mapping[str, Any], names: Sequence[str]) -> Batch:
        """The columns `names` of one row, typed. Plain numbers are converted together, which is faster."""
        plain = [name for name in names if name in self._plain_numbers and isinstance(values.get(name), _NUMBERS)]
        columns: dict[str, Cells] = {}
        with suppress(OverflowError):  # a number that is too large, or infinite, gets its error from `cell`
            numbers = np.array([values[name] for name in plain], np.float64)
            if not np.isinf(numbers).any():
                columns = dict(zip(plain, numbers[:, None], strict=True))
        if len(columns) < len(names):
            columns |= {name: self.cell(name, values.get(name)) for name in names if name not in columns}
        return Batch(columns)

    def cell(self, name: str, value: Any) -> Cells:
        if isinstance(value, str):
            return self._typed(name, arrow.strings([value]))
        if value is None and name in self._plain_numbers:
            return np.full(1, np.nan)
        if self._schema[name].shape and hasattr(value, "tolist"):  # an array or a tensor, of any type
            value = value.tolist()
        try:
            # In a column of text, NaN comes from pandas.
            return self._typed(name, pa.array([value], from_pandas=True), from_pandas=value is not None)
        except (pa.ArrowException, OverflowError):
            raise ZeromeanError(f"column {name!r} cannot take {value!r}.", "Give one number, text or None.") from None

    def completed(self, computed: dict[str, Any], values: Mapping[str, Any], lacking: Set[str]) -> dict[str, Any]:
        """The written row, in order: what the stages computed, and the given values that none of them reads."""
        row = {name: values[name] for name in self._unread if name in values} | computed
        return {name: row[name] for name in self._plan.written if name in row and name not in lacking}

    def _typed(self, name: str, cells: Cells, from_pandas: bool = False) -> Cells:
        if self._schema[name].shape:
            return self._vectors(name, cells)
        if name not in self._requests:
            return cells
        if self._fitted_on_text:
            cells = self._as_in_text_file(name, cells, from_pandas)
        typed = self._typer.typed(
            cells, self._requests[name], self._load.markers(name), declared=not self._fitted_on_text
        )
        if typed.bad is not None:
            raise self._bad_cell(name, cells, int(typed.bad.argmax()))
        return typed.cells

    def _bad_cell(self, name: str, cells: Cells, row: int) -> ZeromeanError:
        if self._requests[name].type == "boolean":
            takes, remedy = "true or false", "Give a boolean or None."
        else:
            takes, remedy = "numbers", "Give a number or None."
        if self._decimal == ",":
            remedy += " Text is read as in train, with a decimal comma."
        return ZeromeanError(f"column {name!r} takes {takes}, not {cells[row].as_py()!r}.", remedy, place=f"row {row}")

    def _as_in_text_file(self, name: str, cells: Cells, from_pandas: bool) -> Cells:
        """The cells as the CSV reader would give them: plain, trimmed text, with no category lost to NaN."""
        if from_pandas and name in self._categories:
            had_gaps = name not in self._without_gaps
            cells = with_lost_category(name, cells, self._schema[name], self._categories[name], had_gaps)
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.type in (pa.large_string(), pa.string_view()):
            cells = cells.cast(pa.string())
        if cells.type == pa.string() and digits.is_padded(cells):
            import pyarrow.compute as pc

            return pc.utf8_trim(cells, " \t")
        return cells

    def _vectors(self, name: str, cells: Cells) -> Cells:
        [length] = self._schema[name].shape
        vectors = np.full((len(cells), length or 0), np.nan)
        if cells.null_count < len(cells):
            values = to_floats(name, cells.drop_null())
            if values.shape[1:] != (length,):
                remedy = "Give a list or an array of them."
                raise ZeromeanError(f"column {name!r} takes {length} numbers a row.", remedy)
            vectors[arrow.flags(cells.is_valid())] = values
        return vectors


def missing_columns(names: Sequence[str], remedy: str) -> ZeromeanError:
    fact = f"the column {names[0]!r} is missing." if len(names) == 1 else f"the columns {listed(names)} are missing."
    return ZeromeanError(fact, remedy)


def first_row(batch: Batch) -> dict[str, Any]:
    """As a dict of single values, with None for those that are not valid."""
    row = {
        name: cells[0] if isinstance(cells, np.ndarray) else cells[0].as_py() for name, cells in batch.columns.items()
    }
    return row | {name: None for name, valid in batch.valid.items() if not valid[0]}
