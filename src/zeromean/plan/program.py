"""Runs steps on a batch. Building, applying and serving all come through here."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from zeromean.core.batch import Array, Batch, Flags, Floats
from zeromean.core.errors import BadInput, BadValues, ZeromeanError
from zeromean.core.picture import from_batch, to_batch
from zeromean.core.stage import ImageStage, TableStage, ValueStage
from zeromean.plan.output import Output
from zeromean.plan.step import Step
from zeromean.summaries.histogram import levels, places

_CACHED_VALUES = 1 << 17
_LOOKUPS = 1 << 16  # values at a time: np.take widens its indices to 64 bits


class Program:
    """Neighbouring value steps share one array, and over 8- or 16-bit data become one lookup table.

    `observe` is shown the batch at each step that is not yet fitted. It is safe to share between threads.
    """

    def __init__(
        self, steps: Sequence[Step], output: Output | None = None, observe: Callable[[Step, Batch], None] | None = None
    ) -> None:
        steps = [step for step in steps if step.fitted is None or not step.measures]
        runs: list[list[Step]] = []
        for step in steps:
            if runs and _is_value(step) and _is_value(runs[-1][0]) and step.names == runs[-1][0].names:
                runs[-1].append(step)
            else:
                runs.append([step])
        self._actions: list[Callable[[Batch], Batch]] = []
        self._output, done, later = output, set[str](), set[str]()
        for run in reversed(runs):
            first, action = run[0], None
            if first.fitted is None:
                assert observe is not None
                action = partial(_observed, observe, first)
            elif isinstance(first.stage, ValueStage):
                is_last = output and later.isdisjoint(first.names) and all(c.scaled for c in run[-1].outputs.values())
                done.update(first.names if is_last else ())
                action = _Values(run, output if is_last else None)  # type: ignore[assignment]
            self._actions.append(action or partial(_table if isinstance(first.stage, TableStage) else _images, first))
            later.update(first.names)
        self._actions.reverse()
        self._done = frozenset(done)

    def __call__(self, batch: Batch) -> Batch:
        batch = Batch(dict(batch.columns), dict(batch.valid))  # the actions change this copy in place
        for action in self._actions:
            batch = action(batch)
        return self._output(batch, self._done) if self._output else batch


def _is_value(step: Step) -> bool:
    return isinstance(step.stage, ValueStage) and step.fitted is not None


def _observed(observe: Callable[[Step, Batch], None], step: Step, batch: Batch) -> Batch:
    observe(step, batch)
    return batch


def _table(step: Step, batch: Batch) -> Batch:
    with step.blamed():
        result: Batch = step.stage.apply(batch.only(step.names), **step.arguments)  # type: ignore[arg-type, assignment]
    for name in step.names:
        del batch.columns[name]
        batch.valid.pop(name, None)
    batch.columns.update(result.columns)
    batch.valid.update(result.valid)
    return batch


def _images(step: Step, batch: Batch) -> Batch:
    assert isinstance(step.stage, ImageStage)
    made = []
    for row, picture in enumerate(from_batch(batch)):
        try:
            made += [(row, each) for each in step.stage.apply(picture)]
        except BadInput as error:
            name = batch.columns["id"][row] if "id" in batch.columns else "the image"
            raise ZeromeanError(f"{step.place}: {name} {error}") from None
    others = {name: cells for name, cells in batch.columns.items() if name not in ("image", "mask", "place", "id")}
    batches = []
    for _, alike in groupby(made, lambda pair: pair[1].form):
        rows, pictures = zip(*alike, strict=True)
        batches.append(to_batch(pictures, {name: cells[list(rows)] for name, cells in others.items()}))
    if len(batches) != 1:
        raise ZeromeanError(f"{step.place}: gives images of several sizes, or none. Move it before the value stages.")
    return batches[0]


class _Values:
    def __init__(self, steps: list[Step], output: Output | None) -> None:
        self._steps, self._output, self._names = steps, output, steps[0].names
        self._narrow: dict[int, list[_Values]] = {}
        self._is_tensor = bool(steps[0].column.shape)
        by_channel = all(step.columnwise and all(v.ndim < 3 for v in step.arguments.values()) for step in steps)
        self._tables: dict[tuple[object, int], Array | None] | None = (
            {} if by_channel and steps[0].column.is_image else None
        )

    def _parts(self, rows: int) -> "list[_Values]":
        """The same for a few columns at a time, so that their values stay in the processor's cache."""
        width = 1 << max(_CACHED_VALUES // max(rows, 1), 1).bit_length() - 1
        if width >= len(self._names) or not all(step.columnwise for step in self._steps):
            return [self]
        if width not in self._narrow:
            groups = (self._names[at : at + width] for at in range(0, len(self._names), width))
            self._narrow[width] = [
                _Values([step.narrowed(names) for step in self._steps], self._output) for names in groups
            ]
        return self._narrow[width]

    def _evaluated(self, values: Floats) -> Array:
        for step in self._steps:
            try:
                values = step.stage.apply(values, **step.arguments)  # type: ignore[arg-type, assignment]
            except BadValues as error:
                raise step.blame(error) from None
        return self._output.cast(values, self._names, self._steps[0].column.is_image) if self._output else values

    def _check_size(self, size: tuple[int, ...]) -> None:
        for step in self._steps:
            for fitted in (value.shape[:2] for value in step.arguments.values() if value.ndim == 3):
                if fitted != size:
                    fact = "was fitted pixel by pixel on {} x {}, but an image is {} x {}.".format(*fitted, *size)
                    raise ZeromeanError(f"{step.place}: {fact} Put `resize` before the fit.")

    def _table(self, pixels: Array) -> Array | None:
        """The result for every level of each channel, unless a level that may never occur would be an error."""
        if self._tables is None or pixels.dtype.kind not in "iu" or pixels.itemsize > 2:
            return None
        if (key := (pixels.dtype, pixels.shape[3])) not in self._tables:
            try:
                with np.errstate(all="ignore"):
                    self._tables[key] = np.ascontiguousarray(self._evaluated(levels(*key)).T)
            except ZeromeanError:
                self._tables[key] = None
        return self._tables[key]

    def __call__(self, batch: Batch) -> Batch:
        name = self._names[0]
        if not self._is_tensor:
            for part in self._parts(len(batch)):
                batch.columns.update(zip(part._names, part._evaluated(batch.floats(part._names)).T, strict=True))
        elif (table := self._table(batch.columns[name])) is not None:
            batch.columns[name] = _looked_up(table, places(batch.columns[name]), batch.valid.get(name))
        else:
            self._check_size(batch.columns[name].shape[1:3])
            batch.columns[name] = self._evaluated(batch.floats(self._names))
        for name in self._names if batch.valid else ():
            batch.valid.pop(name, None)
        return batch


def _looked_up(table: Array, pixels: Array, valid: Flags | None) -> Array:
    """The result lies channel by channel in memory, as it is usually written."""
    count, height, width, channels = pixels.shape
    result = np.empty((count, channels, height, width), table.dtype)
    step = max(_LOOKUPS // (height * width), 1)
    for at in range(0, count, step):
        for channel in range(channels):
            table[channel].take(pixels[at : at + step, :, :, channel], out=result[at : at + step, channel], mode="wrap")
    result = result.transpose(0, 2, 3, 1)
    if valid is not None:
        np.copyto(result, table[:, -1], where=~valid)
    return result
