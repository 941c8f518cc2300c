"""Arrow lists of numbers as the rows of a matrix."""

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells


def is_list_of_numbers(type: pa.DataType) -> bool:
    """A list whose entries are all null counts too, since other rows may have numbers."""
    is_list = pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)
    return bool(is_list and (arrow.dtype_of(type.value_type) is not None or pa.types.is_null(type.value_type)))


def lengths(lists: Cells) -> Array:
    """The length of each list, or -1 for a null."""
    if pa.types.is_fixed_size_list(lists.type):
        counts = np.full(len(lists), lists.type.list_size)
    else:
        counts = np.diff(arrow.numbers(lists.offsets)[0]) if len(lists) else np.zeros(0, int)
    valid = arrow.validity(lists)
    return counts if valid is None else np.where(valid, counts, -1)


def as_matrix(lists: Cells, length: int, dtype: str) -> Array:
    """Lists of one `length` as (rows, length). Nulls become NaN, so `dtype` must be a float if there are any."""
    if lists.null_count == len(lists):
        return np.full((len(lists), length), np.nan if np.dtype(dtype).kind == "f" else 0, dtype)
    entries, has_entry = arrow.numbers(lists.flatten())
    entries = entries.astype(dtype, copy=False)
    if has_entry is not None:
        entries = np.where(has_entry, entries, entries.dtype.type(np.nan))
    has_list = arrow.validity(lists)
    if has_list is None:
        return entries.reshape(-1, length)
    matrix = np.full((len(lists), length), np.nan, dtype)
    matrix[has_list] = entries.reshape(-1, length)
    return matrix
