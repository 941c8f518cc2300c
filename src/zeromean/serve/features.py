"""The numeric features of a transform as one matrix, which is what scikit-learn takes."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column
from zeromean.plan.output import Output, values_in
from zeromean.plan.program import Program
from zeromean.plan.step import without
from zeromean.run import chunks
from zeromean.run.in_memory import Threads
from zeromean.serve.frames import to_floats
from zeromean.serve.row_reader import RowReader, missing_columns

if TYPE_CHECKING:
    from zeromean.serve.transform import Transform

#: Rows at a time, so that each stage finds its columns in the processor's cache.
_BATCH_ROWS = 1 << 15


def is_numeric(column: Column) -> bool:
    return column.kind == "number" or column.dtype == "bool"


class Features:
    """The written columns that hold numbers, side by side. They never include the id, a target or a key."""

    def __init__(self, transform: "Transform", reader: RowReader) -> None:
        self._reader = reader
        self._transform = transform
        plan, write = transform.plan, transform.pipeline.write
        written = transform.params.written.items()
        self.columns = {
            name: column for name, column in written if column.role in ("feature", "category") and is_numeric(column)
        }
        targets = [name for name, column in plan.loaded.items() if column.role == "target"]
        self._steps = without(plan.steps, targets)[0]
        self.dtype = write.dtype if all(column.scaled for column in self.columns.values()) else "float64"
        self._output = Output(write, self.columns)
        #: Where each column starts in the matrix, and where the last one ends.
        self._edges = np.cumsum([0, *map(values_in, self.columns.values())]).tolist()

    @cached_property
    def _program(self) -> Program:
        return Program(self._steps, self._output)

    @property
    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        names: list[str] = []
        for name, column in self.columns.items():
            numbered = [f"{name}{number}" for number in range(values_in(column))]
            names += (column.names or numbered) if column.shape else [name]
        return names

    def of_table(self, given: Mapping[str, Cells], from_pandas: bool = False) -> Array:
        rows = len(next(iter(given.values()), ()))
        batches = [self._reader.table(given, from_pandas)[0]] if rows else []
        return self._matrix(batches, rows, self._program)

    def of_train(self, batches: Iterable[Batch], rows: int) -> Array:
        """For the rows that were fitted on. Their batches have the fold keys, so target encoding is cross-fitted."""
        return self._matrix(batches, rows, Program(self._steps, self._output, on_train=True))

    def of_samples(self, samples: Iterable[Any]) -> Array:
        """Each sample is what `Transform.apply` takes."""
        rows = [self._flat(self._transform.apply(sample)) for sample in samples]
        return np.array(rows).reshape(len(rows), self._edges[-1])

    def _flat(self, row: Mapping[str, Any]) -> Array:
        self._check_present(row)
        if self._transform.plan.tiles:
            raise ZeromeanError("this transform cuts each image into several rows.", "Call `apply` for each image.")
        return np.concatenate([np.ravel(np.nan if row[name] is None else row[name]) for name in self.columns])

    def _check_present(self, given: Mapping[str, Any]) -> None:
        if absent := [name for name in self.columns if name not in given]:
            raise missing_columns(absent, "Give all the features.")

    def _matrix(self, batches: Iterable[Batch], rows: int, program: Program) -> Array:
        matrix = np.empty((rows, self._edges[-1]), self.dtype, order="F")

        def fill(task: tuple[Batch, int]) -> None:
            batch, start = task
            result, block = program(batch), matrix[start : start + len(batch)]
            self._check_present(result.columns)
            for name, left, right in zip(self.columns, self._edges, self._edges[1:], strict=False):
                block[:, left:right] = _floats(result, name).reshape(len(block), -1)

        parts = list(chunks.capped(batches, _BATCH_ROWS))
        starts = accumulate(map(len, parts), initial=0)
        list(Threads().map("transform", fill, list(zip(parts, starts, strict=False))))
        return matrix

    def inverted(self, matrix: Array) -> dict[str, Any]:
        """The loaded columns that these rows came from."""
        if matrix.shape[1:] != (self._edges[-1],):
            raise ZeromeanError(f"this takes rows of {self._edges[-1]} features, not an array of shape {matrix.shape}.")
        written = {}
        for (name, column), block in zip(self.columns.items(), np.split(matrix, self._edges[1:-1], 1), strict=True):
            no_rows = np.empty((0, *(length or 1 for length in column.shape)))
            written[name] = block.reshape(-1, *self._output.laid_out(column, no_rows).shape[1:])
        return dict(self._transform.invert(written))


def _floats(batch: Batch, name: str) -> Array:
    cells = batch.columns[name]
    if isinstance(cells, pa.Array):
        return to_floats(name, cells)
    return batch.floats([name]) if name in batch.valid else np.asarray(cells)
