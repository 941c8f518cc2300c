"""A caller's pandas, Polars or Arrow table, or a NumPy array, as Arrow columns. Neither library is a dependency."""

import sys
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells
from zeromean.core.errors import ZeromeanError

Library: TypeAlias = Literal["pandas", "polars", "numpy", "arrow"]


def library_of(table: Any) -> Library | None:
    """The library that a table belongs to, or None if it is not a table. Neither pandas nor Polars is imported."""
    if isinstance(table, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return "pandas"
    if isinstance(table, getattr(sys.modules.get("polars"), "DataFrame", ())):
        return "polars"
    if isinstance(table, np.ndarray):
        return "numpy"
    return "arrow" if hasattr(table, "__arrow_c_stream__") else None


def columns_of(table: Any) -> dict[str, Cells]:
    """The columns by name. Those of a plain array are x0, x1 and so on, as in scikit-learn."""
    library = library_of(table)
    if library is None:
        raise ZeromeanError(f"expected an Arrow, pandas or Polars table or an array, not {type(table).__name__}.")
    if library == "pandas":
        named = [(str(name), as_cells(series)) for name, series in table.items()]
    elif library == "numpy":
        named = _array_columns(table)
    else:
        named = _arrow_columns(table.to_arrow() if library == "polars" else table)
    columns = dict(named)
    if len(columns) < len(named):
        raise ZeromeanError("two columns have the same name.", "Rename one.")
    return columns


def _arrow_columns(table: Any) -> list[tuple[str, Cells]]:
    try:
        table = table if isinstance(table, pa.Table | pa.RecordBatch) else pa.table(table)
    except pa.ArrowException:
        raise ZeromeanError(f"expected a table with columns, not {type(table).__name__}.") from None
    return list(zip(table.column_names, map(_joined, table.columns), strict=True))


def _array_columns(array: Array) -> list[tuple[str, Cells]]:
    if array.dtype.names and array.ndim == 1:
        return [(name, as_cells(array[name])) for name in array.dtype.names]
    if array.ndim != 2:
        remedy = "Give it two axes, or save images and signals as a .npy file for `load`."
        raise ZeromeanError(f"an array of shape {array.shape} is not a table of rows and columns.", remedy)
    array = array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)  # a column of np.matrix has two axes
    return [(f"x{number}", as_cells(values)) for number, values in enumerate(array.T)]


def as_cells(values: Any) -> Cells:
    """One column of pandas or NumPy. NaN is null."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu" and not np.ma.isMaskedArray(values):
        # Arrow would go through the values one by one.
        dtype = values.dtype.newbyteorder("=") if values.dtype.itemsize <= 8 else np.float64
        array = np.asarray(values, dtype)
        if array.dtype.kind == "f":
            missing = np.isnan(array)
            if missing.any():
                return arrow.from_numpy(array, ~missing)
        return arrow.from_numpy(array)
    try:
        return _joined(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # mixed types become text, whose type is inferred as for a CSV
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.string())


def _is_missing(value: Any) -> bool:
    try:
        return not pa.scalar(value, from_pandas=True).is_valid
    except (pa.ArrowException, OverflowError):
        return False


def _joined(cells: Any) -> Cells:
    return arrow.whole(cells) if isinstance(cells, pa.ChunkedArray) else cells
