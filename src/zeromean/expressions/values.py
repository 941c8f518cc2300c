"""The values that an expression computes with, one for each row.

Numbers are a float64 array with NaN for missing. Conditions are the numbers 0 and 1. Text is an Arrow array.
Integers past 2**53, such as long ids, are an array of Python objects, so that they compare exactly.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells, Flags, Floats
from zeromean.expressions.tree import Literal

Values: TypeAlias = Any
_EXACT_IN_FLOAT = 2**53


def is_text(values: Values) -> bool:
    return not isinstance(values, np.ndarray)


def scalar(text: str) -> pa.Scalar:
    return arrow.strings([text])[0]


def of_constant(value: Literal, rows: int) -> Values:
    if isinstance(value, str):
        return pa.repeat(scalar(value), rows)
    if isinstance(value, int) and abs(value) > _EXACT_IN_FLOAT:
        return np.full(rows, value, object)
    return np.broadcast_to(np.nan if value is None else float(value), rows)


def of_column(batch: Batch, name: str) -> Values:
    cells, valid = batch.columns[name], batch.valid.get(name)
    if isinstance(cells, np.ndarray):
        return arrow.text(cells, valid) if cells.dtype.kind == "U" else _of_numbers(cells, valid)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_null(cells.type):
        return of_constant(None, len(cells))
    if arrow.dtype_of(cells.type) is not None or pa.types.is_boolean(cells.type) or pa.types.is_decimal(cells.type):
        return _of_numbers(*arrow.numbers(cells))
    return arrow.text(cells)


def _of_numbers(cells: Array, valid: Flags | None) -> Array:
    is_long = cells.dtype.kind in "iu" and max(int(cells.max(initial=0)), -int(cells.min(initial=0))) > _EXACT_IN_FLOAT
    values = cells.astype(object) if is_long else finite(cells.astype(np.float64, copy=False))
    return values if valid is None else np.where(valid, values, np.nan)


def finite(values: Floats) -> Floats:
    """Infinity becomes missing."""
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def numbers(values: Values) -> Floats:
    if is_text(values):
        # Only a column of True and False gets here: Parquet stores as booleans what a CSV spells out.
        return of_arrow(pc.index_in(pc.ascii_lower(values), arrow.strings(["false", "true"])))
    return np.asarray(values, np.float64)


def texts(values: Values) -> Cells:
    """Numbers are spelled out. A whole number has no decimal point."""
    if is_text(values):
        return values
    if values.dtype == object:
        return arrow.without(arrow.strings([str(value) for value in values]), missing(values))
    return arrow.text(values + 0.0)  # -0 is 0


def missing(values: Values) -> Flags:
    return arrow.flags(values.is_null()) if is_text(values) else np.isnan(numbers(values))


def all_text(*operands: Values) -> bool:
    """Whether operands of one type are text. A bare `None` is held as numbers, and goes with either."""
    return any(map(is_text, operands)) and all(is_text(values) or missing(values).all() for values in operands)


def of_arrow(cells: Cells) -> Floats:
    """The numbers or conditions that an Arrow function returned."""
    return numbers(_of_numbers(*arrow.numbers(cells)))


def condition(holds: Flags, *operands: Values) -> Floats:
    """`holds` as 0 and 1, and missing where an operand is."""
    result = holds.astype(np.float64)
    for values in operands:
        result[missing(values)] = np.nan
    return result


def to_flags(conditions: Floats) -> Cells:
    """An Arrow array of booleans."""
    return arrow.from_numpy(conditions == 1, ~np.isnan(conditions))
