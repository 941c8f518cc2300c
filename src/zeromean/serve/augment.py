"""Calls a user's augmentation on each row of a batch. zeromean has no augmentations of its own."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.serve.stored_rows import Columns, row_of

#: Takes a row, and a `seed` if it has a parameter of that name. Returns a row.
Augment: TypeAlias = Callable[..., Mapping[str, Any]]


class UnevenRows(ZeromeanError):
    """Augmented rows do not stack into a batch."""


class Augmentation:
    """Calls a function of one row on every row of a batch, and stacks the results."""

    def __init__(self, function: Augment, schema: Schema) -> None:
        self._function, self._schema = function, schema
        self._takes_seed = "seed" in inspect.signature(function).parameters

    def __call__(self, columns: Columns, draw_seed: Callable[[], int]) -> Columns:
        count = len(next(iter(columns.values()), ()))
        given = [row_of(columns, number) for number in range(count)]
        results = [self._augmented(row, draw_seed) for row in given]
        if not results:
            return columns
        if any(result.keys() != results[0].keys() for result in results):
            raise UnevenRows("gave the rows of one batch different columns.", place="augment")
        augmented = {}
        for name in results[0]:
            cells = [result[name] for result in results]
            is_untouched = name in columns and all(cell is row[name] for cell, row in zip(cells, given, strict=True))
            augmented[name] = columns[name] if is_untouched else self._stacked(name, cells)
        return augmented

    def _augmented(self, row: dict[str, Any], draw_seed: Callable[[], int]) -> Mapping[str, Any]:
        result = self._function(dict(row), seed=draw_seed()) if self._takes_seed else self._function(dict(row))
        if not isinstance(result, Mapping):
            fact = f"returned {type(result).__name__}."
            raise ZeromeanError(fact, "Return the row, as in `return row | {'image': changed}`.", place="augment")
        return result

    def _stacked(self, name: str, cells: Sequence[Any]) -> Array:
        column = self._schema.get(name)
        if column and column.is_ragged:
            # A library may give an empty list for no boxes, or floats for their labels.
            shape = (-1, *(length or 0 for length in column.shape[1:]))
            return np.fromiter((np.asarray(cell).astype(column.dtype).reshape(shape) for cell in cells), object)
        arrays = list(map(np.asarray, cells))
        for array in arrays:
            if array.shape != arrays[0].shape:
                fact = f"gave {name!r} the shapes {arrays[0].shape} and {array.shape} in one batch."
                raise UnevenRows(fact, "End with a crop or a resize to one size.", place="augment")
        return np.stack(arrays)
