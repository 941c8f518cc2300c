"""New table rows, matched and typed as a build would."""

import re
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
from zeromean.readers.tables.cells import Typer, is_numeric
from zeromean.readers.tables.evidence import TypeRequest
from zeromean.routing.load import Load
from zeromean.stages.encode import Encode

_NUMBERS = (float, int, np.floating, np.integer)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def _spellings(categories: list[str]) -> dict[str, str]:
    """The categories that pandas would read as numbers, such as 1.0 or 007, by Arrow's text for that number."""
    numeric = [text for text in categories if _PLAIN_NUMBER.fullmatch(text)]
    spellings = dict(zip(arrow.text(np.array(numeric, np.float64)).to_pylist(), numeric, strict=True))
    return {text: spellings[text] for text in spellings.keys() - set(categories)}


def _respelled(cells: Cells, spellings: dict[str, str]) -> Cells:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not is_numeric(cells.type):
        return cells
    texts = arrow.text(cells)
    places = pc.index_in(texts, arrow.strings(list(spellings)))
    return pc.coalesce(arrow.strings(list(spellings.values())).take(places), texts)


class RowReader:
    def __init__(self, load: Load, plan: Plan, found: Mapping[str, Any]) -> None:
        self._load, self._schema, self._written = load, plan.loaded, plan.written
        reads = plan.reads()
        self._read = [name for name in plan.loaded if name in reads]
        self._by_plain = {name.casefold(): name for name in plan.loaded}
        self._decimal = load.decimal or found.get("decimal") or "."
        # Empty text is a value where the fit came from Parquet, and a gap where it came from CSV.
        self._declared = "delimiter" not in found
        computed = plan.reads(as_numbers=True)
        self._spellings = {
            step.names[0]: _spellings(step.fitted["categories"])
            for step in plan.steps
            if step.fitted and isinstance(step.stage, Encode)
        }
        self._plain_numbers = [name for name in self._read if name in computed and not load.markers(name)]

    def _matched(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The values under the build's names, and the targets that are absent."""
        matched = {name: value for name, value in given.items() if name in self._schema}
        if len(matched) < len(self._schema):
            for key, value in given.items():
                if key not in self._schema and (name := self._by_plain.get(str(key).strip().casefold())):
                    matched.setdefault(name, value)
        absent = [name for name in self._read if name not in matched]
        if needed := [name for name in absent if self._schema[name].role != "target"]:
            raise ZeromeanError(
                f"the column {listed(needed)} is missing. The transform needs it; give None for no value."
            )
        return matched, absent

    def _typed(self, name: str, cells: Cells) -> Cells:
        is_number = self._schema[name].kind == "number"
        if self._schema[name].kind == "other":
            return cells
        if not self._declared and (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
            cells = pc.utf8_trim(cells, " \t")  # as the cells of a CSV are
        elif not is_number and (spellings := self._spellings.get(name)):
            cells = _respelled(cells, spellings)
        request = TypeRequest("number" if is_number else "text", self._decimal, binding=True, finite=True)
        typed = Typer(self._load.thousands, point_is_decimal=False).typed(
            cells, request, self._load.markers(name), declared=self._declared
        )
        if typed.bad is not None:
            row = int(typed.bad.argmax())
            raise ZeromeanError(
                f"row {row}: column {name!r} takes numbers, not {cells[row].as_py()!r}. Give a number or None."
                + " Text is read as in train, with a decimal comma." * (self._decimal == ",")
            )
        return typed.cells

    def table(self, given: Mapping[str, Cells]) -> tuple[Batch, list[str]]:
        """The batch, in which absent targets are all missing, and their names."""
        columns, absent = self._matched(given)
        rows = len(next(iter(given.values()), ()))
        for name in self._read:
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
        for name in self._read:
            value = values.pop(name, None)
            if name not in columns:
                columns[name] = self._cell(name, value)
        return Batch(columns), values | dict.fromkeys(absent, ...)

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
