"""Rows on their way through a pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
#: One column of a batch. Tensors and computed numbers are NumPy arrays. Text, ragged columns and cells that are as
#: they were loaded are Arrow arrays.
Cells: TypeAlias = Any

# Bookkeeping columns. They are in no schema and are never written. Their names start with a control character, so that
# they cannot clash with a user's.
#: A stable pseudo-random uint64, from the row's id or else its cells. A stage gets it by naming it in `reads`.
ROW_KEY = "\x1fkey"
#: The same for cross-fitting. With no id it ignores the targets, and tells equal rows apart.
FOLD_KEY = "\x1ffold"
#: A table stage gets these only for the rows that it was fitted on.
KEYS = ROW_KEY, FOLD_KEY
#: The hashes of the files that the row was decoded from, as hexadecimal text.
CONTENT = "\x1fcontent"
#: Where a tile lies in its scene, as in `#y00256-x00512`. It is added to the id when the row is written.
PLACE = "\x1fplace"
#: The file and line of a row that names files, for messages about them.
LINE = "\x1fline"


def is_bookkeeping(name: str) -> bool:
    return name.startswith("\x1f")


@dataclass(frozen=True, slots=True)
class Batch:
    """Some rows, as named read-only columns of equal length. Images are (rows, height, width, channels).

    A value is missing where it is NaN, null, or False in the column's entry in `valid`. That covers empty cells,
    nodata and padding alike.

    Args:
        columns: By name, a NumPy array, or an Arrow array for text and for cells that are as they were loaded.
        valid: For some columns, flags of the column's shape that are False where a value is missing.

    >>> import numpy as np
    >>> from zeromean import Batch
    >>> batch = Batch({"a": np.array([1, 2]), "b": np.array([3, 4])}, valid={"b": np.array([True, False])})
    >>> batch.floats(["a", "b"]).tolist()
    [[1.0, 3.0], [2.0, nan]]
    >>> batch.only(["a"]).take(slice(1, 2)).columns
    {'a': array([2])}
    """

    columns: dict[str, Cells]
    valid: dict[str, Flags] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def nbytes(self) -> int:
        """The memory that the columns and their flags take."""
        return sum(cells.nbytes for cells in (*self.columns.values(), *self.valid.values()))

    def only(self, names: Iterable[str]) -> "Batch":
        """A batch with some of the columns.

        Args:
            names: The columns to keep. Names that the batch lacks are ignored.
        """
        kept = {name: self.columns[name] for name in names if name in self.columns}
        return Batch(kept, {name: flags for name, flags in self.valid.items() if name in kept})

    def take(self, rows: slice | Array) -> "Batch":
        """A batch with some of the rows.

        Args:
            rows: A slice, or an array of row numbers.
        """

        def pick(cells: Cells) -> Cells:
            if isinstance(cells, np.ndarray) or isinstance(rows, slice):
                return cells[rows]
            from zeromean.core import arrow

            return arrow.take(cells, rows)

        return Batch(
            {name: pick(cells) for name, cells in self.columns.items()},
            {name: flags[rows] for name, flags in self.valid.items()},
        )

    def floats(self, names: Sequence[str]) -> Floats:
        """Values as a new float64 array, with NaN for what is missing.

        Args:
            names: One tensor column, which keeps its shape, or scalar columns, which come side by side.
        """
        first = self.columns[names[0]]
        block: Floats
        if isinstance(first, np.ndarray) and first.ndim > 1:
            block = np.empty(first.shape)
            targets = [block]
        else:
            block = np.empty((len(names), len(first))).T  # column-major, so that copies and sums run along a column
            targets = list(block.T)
        for name, target in zip(names, targets, strict=True):
            cells = self.columns[name]
            if isinstance(cells, np.ndarray):
                target[...] = cells
            else:
                from zeromean.core.arrow import copy_floats

                copy_floats(cells, target)
            if name in self.valid:
                target[~self.valid[name]] = np.nan
        return block


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Batches with the same columns and shapes, as one."""
    if len(batches) == 1:
        return batches[0]

    def join(parts: list[Cells]) -> Cells:
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        import pyarrow as pa

        return pa.concat_arrays(parts)

    def flags(batch: Batch, name: str) -> Flags:
        return batch.valid[name] if name in batch.valid else np.ones(batch.columns[name].shape, bool)

    flagged = [name for name in batches[0].columns if any(name in batch.valid for batch in batches)]
    return Batch(
        {name: join([batch.columns[name] for batch in batches]) for name in batches[0].columns},
        {name: np.concatenate([flags(batch, name) for batch in batches]) for name in flagged},
    )
