"""Gives values their final form before they are written or served: the dtype, the fill for gaps, and the layout."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import PLACE, Array, Batch, Cells, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.routing.write import Write


@dataclass(frozen=True)
class Output:
    write: Write
    schema: Schema

    def cast(self, values: Array, names: tuple[str, ...], is_dense: bool) -> Array:
        """Casts scaled values to the written dtype. In a tensor, missing values become `fill`."""
        with np.errstate(over="ignore"):
            result = values.astype(self.write.dtype)
        if not np.isfinite(result).all():
            if (infinite := np.isinf(result)).any():
                first = tuple(np.argwhere(infinite)[0])
                name, value = names[first[-1] if len(names) > 1 else 0], values[first]
                fact = f"column {name!r} reaches {value:g}, which {self.write.dtype} cannot hold."
                if np.isfinite(value):
                    raise ZeromeanError(fact, "Choose a wider `dtype`, or scale or clip it first.", place="write")
                raise ZeromeanError(fact, "Make it missing.", place="write")
            if is_dense:
                result[np.isnan(result)] = self.write.fill
        return result

    def __call__(self, batch: Batch, done: frozenset[str]) -> Batch:
        """Finishes those columns of the schema that the batch has. The columns in `done` are cast already."""
        columns, valid = {}, {}
        for name, column in self.schema.items():
            if (cells := batch.columns.get(name)) is None:
                continue
            if column.scaled and name not in done:
                if name in batch.valid or not isinstance(cells, np.ndarray):
                    cells = batch.floats([name]).reshape(len(batch), *getattr(cells, "shape", ())[1:])
                cells = self.cast(cells, (name,), column.is_dense)
            elif name in batch.valid and column.is_dense:
                cells = self._filled(name, cells, batch.valid[name])
            elif name in batch.valid:
                valid[name] = batch.valid[name]
            elif column.role == "id" and PLACE in batch.columns:
                cells = with_places(cells, batch.columns[PLACE]) if column.kind == "text" else cells
            columns[name] = self.laid_out(column, cells)
        return Batch(columns, valid)

    def _filled(self, name: str, cells: Array, valid: Flags) -> Array:
        is_mask = self.schema[name].kind == "labels"
        option, fill = ("mask-fill", self.write.mask_fill) if is_mask else ("fill", self.write.fill)
        if fill is None and self.schema[name].top_is_class:
            fact = f"{name!r} needs padding, and the usual value for that, the largest of {cells.dtype}, is a class."
            remedy = (
                "Give write `mask-fill: 0` to pad with background. Or give load `mask-values: {0: 0, 255: 1}`, "
                "or for soft edges `{0-127: 0, 128-255: 1}`, which leaves 255 for padding."
            )
            raise ZeromeanError(fact, remedy, place="write")
        limits: Any = np.finfo(cells.dtype) if cells.dtype.kind == "f" else np.iinfo(cells.dtype)
        fill = limits.max if fill is None else fill
        if cells.dtype.kind != "f" and not (limits.min <= fill <= limits.max and fill == int(fill)):
            raise ZeromeanError(
                f"{name!r} holds {cells.dtype}, which cannot be {fill:g}.", f"Choose another `{option}`.", place="write"
            )
        return np.where(valid, cells, cells.dtype.type(fill))

    def laid_out(self, column: Column, cells: Cells) -> Cells:
        """A mask loses its one channel. Other dense columns have their channels first or last."""
        if not column.is_dense:
            return cells
        if column.kind == "labels":
            return cells[..., 0]
        return np.moveaxis(cells, -1, 1) if self.write.layout == "chw" else cells

    def restored(self, column: Column, cells: Array) -> Array:
        """The inverse of `laid_out`."""
        if not column.is_dense:
            return cells
        if column.kind == "labels":
            return cells[..., None]
        return np.moveaxis(cells, 1, -1) if self.write.layout == "chw" else cells

    def dtype(self, column: Column) -> str:
        return self.write.dtype if column.scaled else column.dtype

    def row_bytes(self) -> int:
        """About how many bytes a written row takes, before compression."""
        return sum(
            (np.dtype(self.dtype(column)).itemsize if column.shape or column.scaled else 8) * values_in(column)
            for column in self.schema.values()
        )


def with_places(ids: Cells, places: Cells) -> Cells:
    """Appends each tile's position to the id of the image that it was cut from."""
    if not places.buffers()[2]:  # there are no tiles, which spares most builds a slow import
        return ids
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(ids, places, arrow.strings([""])[0])


def values_in(column: Column) -> int:
    """How many values one row of a column has. An axis of unknown length counts as 1."""
    return math.prod(length or 1 for length in column.shape)
