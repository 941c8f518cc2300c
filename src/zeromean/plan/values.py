"""Runs neighbouring value steps as one: on one array, or over 8- and 16-bit pixels through a lookup table."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from zeromean.core.batch import Array, Batch, Flags, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.plan.output import Output
from zeromean.plan.step import Step
from zeromean.summaries.histogram import level_indices, levels

_CACHED_VALUES, _LARGEST_TABLE = 1 << 17, 1 << 20
_LOOKUPS = 1 << 16  # values at a time: np.take widens its indices to 64 bits


class Values:
    """Applies consecutive value steps on the same scalar columns. With an `output`, it gives the written dtype."""

    def __init__(self, steps: Sequence[Step], output: Output | None) -> None:
        self.steps, self.output, self.names = steps, output, steps[0].names
        self.columnwise = all(step.columnwise for step in steps)
        #: The steps that are not elementwise, until a check has shown that they treat each row independently.
        self._unproven = {id(step) for step in steps if not step.columnwise}
        self._narrow: dict[int, list[Values]] = {}

    def __call__(self, batch: Batch) -> Batch:
        batch.columns.update(self.results(batch))
        if batch.valid:
            for name in self.names:
                batch.valid.pop(name, None)  # missing values are NaN now
        return batch

    def results(self, batch: Batch) -> dict[str, Array]:
        results: dict[str, Array] = {}
        groups = self.groups_of(batch)
        for part in self._parts(len(batch)):
            results.update(zip(part.names, part.evaluated(batch.floats(part.names), groups).T, strict=True))
        return results

    def _parts(self, rows: int) -> list["Values"]:
        """Divides the work into groups of a few columns, so that their values stay in the processor's cache."""
        most = max(_CACHED_VALUES // max(rows, 1), 1)
        width = 2 ** (most.bit_length() - 1)  # a power of two, so that batches of similar sizes share their groups
        if width >= len(self.names) or not self.columnwise:
            return [self]
        if width not in self._narrow:
            groups = (self.names[start : start + width] for start in range(0, len(self.names), width))
            narrowed = ([step.narrowed(names) for step in self.steps] for names in groups)
            self._narrow[width] = [Values(steps, self.output) for steps in narrowed]
        return self._narrow[width]

    def groups_of(self, batch: Batch) -> list[Array | None]:
        """For each step that has parameters by group, the group of each row."""
        return [step.groups_of(batch) for step in self.steps]

    def evaluated(self, values: Floats, groups: Sequence[Array | None] = ()) -> Array:
        for step, groups_of_rows in zip_longest(self.steps, groups):
            shape = values.shape
            first_row = values[:1].copy() if id(step) in self._unproven else None
            values = step.apply(values, groups_of_rows)
            if getattr(values, "shape", None) != shape:
                raise ZeromeanError("its `apply` must return an array of the shape that it is given.", place=step.place)
            if first_row is not None and len(values) > 1:
                _check_rows_are_independent(step, first_row, values[:1])
                self._unproven.discard(id(step))
        return self.output.cast(values, self.names, self.steps[0].column.is_dense) if self.output else values


def _check_rows_are_independent(step: Step, row: Floats, result_in_batch: Floats) -> None:
    if not np.allclose(step.apply(row), result_in_batch, rtol=1e-6, atol=1e-9, equal_nan=True):
        fact = "gives a row a different result alone than in a batch, so it could not be served."
        raise ZeromeanError(fact, "Learn what it needs of the other rows with `needs` and `fit`.", place=step.place)


class TensorValues(Values):
    """The same for one tensor column."""

    def __init__(self, steps: Sequence[Step], output: Output | None) -> None:
        super().__init__(steps, output)
        #: The steps that were fitted pixel by pixel, each with its height and width.
        self._sized = [(step, fit.shape[:2]) for step in steps for fit in step.arguments.values() if fit.ndim == 3]
        self._tables: dict[tuple[np.dtype[np.generic], int], Array | None] = {}

    def results(self, batch: Batch) -> dict[str, Array]:
        [name] = self.names
        cells = batch.columns[name]
        if (table := self._table(cells)) is not None:
            return {name: _looked_up(table, level_indices(cells), batch.valid.get(name))}
        for step, size in self._sized:
            if size != cells.shape[1:3]:
                fact = "was fitted pixel by pixel on {} x {}, but an image is {} x {}.".format(*size, *cells.shape[1:3])
                raise ZeromeanError(fact, "Put `resize` before the fit.", place=step.place)
        return {name: self.evaluated(batch.floats([name]), self.groups_of(batch))}

    def _table(self, cells: Array) -> Array | None:
        """A lookup table of the result for each channel and pixel value. None if the steps must run directly."""
        if any(step.grouping for step in self.steps):
            return None
        has_levels = cells.ndim == 4 and cells.dtype.kind in "iu" and cells.itemsize <= 2
        if not (has_levels and self.columnwise) or self._sized or cells.shape[3] * 256**cells.itemsize > _LARGEST_TABLE:
            return None
        key = (cells.dtype, cells.shape[3])
        if key not in self._tables:
            try:
                with np.errstate(all="ignore"):
                    self._tables[key] = np.ascontiguousarray(self.evaluated(levels(*key)).T)
            except ZeromeanError:  # the pixel value at fault may never occur
                self._tables[key] = None
        return self._tables[key]


def _looked_up(table: Array, pixels: Array, valid: Flags | None) -> Array:
    """Maps pixels through the table. The result is channels-first in memory, as it is usually written."""
    count, height, width, channels = pixels.shape
    result = np.empty((count, channels, height, width), table.dtype)
    step = max(_LOOKUPS // (height * width), 1)
    for start in range(0, count, step):
        for channel in range(channels):
            planes, target = pixels[start : start + step, :, :, channel], result[start : start + step, channel]
            if target.flags.c_contiguous:
                table[channel].take(planes, out=target, mode="wrap")
            else:  # `take` would first copy what the target holds
                target[...] = table[channel].take(planes, mode="wrap")
    result = result.transpose(0, 2, 3, 1)
    if valid is not None:
        np.copyto(result, table[:, -1], where=~valid)
    return result
