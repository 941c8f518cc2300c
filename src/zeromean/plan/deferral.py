"""`write: {scale: on-read}`: which steps wait until the rows are read, and what is stored for them.

The same steps run on the same pixels, only later, so the result has the bits of a plain build.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Geometry, RowStage, ValueStage
from zeromean.plan.output import Output
from zeromean.plan.program import Program
from zeromean.plan.step import Step
from zeromean.routing.write import Write


def deferred_steps(write: Write, steps: Sequence[Step], loaded: Schema) -> dict[str, list[Step]]:
    """The value steps of each image, signal or volume that has any. No other step may need their results."""
    deferred: dict[str, list[Step]] = {}
    if write.scale != "on-read":
        return deferred
    for step in steps:
        if step.measures or isinstance(step.stage, RowStage):
            continue
        name = next(iter(step.names), "")
        if isinstance(step.stage, ValueStage) and name in loaded and step.column.is_dense:
            if step.key:
                fact = f"scales {name!r} by {step.key!r}, which `scale: on-read` does not support."
                raise ZeromeanError(fact, "Remove `scale` from write.", place=step.place)
            if name in deferred or not step.column.scaled:
                deferred.setdefault(name, []).append(step)
            continue
        # Geometry stores the results of all steps before it, whichever columns it moves.
        waiting = deferred.keys() if isinstance(step.stage, Geometry) else deferred.keys() & step.needed
        if waiting and step.outputs:
            fact = f"comes after the scaling of {min(waiting)!r}, which `scale: on-read` leaves for last."
            raise ZeromeanError(fact, "Move it before the value stages.", place=step.place)
        for dropped in deferred.keys() & step.inputs:
            del deferred[dropped]
    return deferred


def flags_name(name: str) -> str:
    """The column with one bit for each value of `name`, which is 0 at padding and nodata."""
    return f"{name}.valid"


class Deferral:
    """Handles the deferred columns: `stored` gives what is written, and `scaled` finishes them when they are read."""

    def __init__(self, steps: dict[str, list[Step]], output: Output) -> None:
        self.steps = {name: steps[name] for name in output.schema if name in steps}
        self.output = replace(output, schema={name: output.schema[name] for name in self.steps})
        self._program = Program([step for waiting in self.steps.values() for step in waiting], self.output)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.steps, self.output)

    def covers(self, step: Step) -> bool:
        return isinstance(step.stage, ValueStage) and step.names[0] in self.steps

    def schema(self, written: Schema, with_flags: Sequence[str]) -> Schema:
        """The columns that a part stores: deferred ones unscaled, and validity flags for those in `with_flags`."""
        stored = dict(written)
        for name, steps in self.steps.items():
            stored[name] = written[name].but(dtype=steps[0].column.dtype, scaled=False)
            if flags_name(name) in written:
                fact = f"`scale: on-read` needs the name {flags_name(name)!r} for the padding of {name!r}."
                raise ZeromeanError(fact, "Rename that column.", place="write")
            if name in with_flags:
                stored[flags_name(name)] = Column(kind="labels", dtype="uint8", shape=(None,), follows=name)
        return stored

    def stored(self, batch: Batch, schema: Schema) -> dict[str, Array]:
        """The deferred columns of a batch in their written layout, and the flags that `schema` has."""
        columns = {}
        for name, column in self.output.schema.items():
            cells, valid = batch.columns[name], batch.valid.get(name)
            columns[name] = self.output.laid_out(column, cells if valid is None else np.where(valid, cells, 0))
            if flags_name(name) in schema:
                flags = self.output.laid_out(column, np.ones(cells.shape, bool) if valid is None else valid)
                columns[flags_name(name)] = np.packbits(flags.reshape(len(cells), -1), axis=1)
            elif valid is not None and not valid.all():
                raise AssertionError(f"{name} has gaps that its schema does not state")
        return columns

    def scaled(self, pixels: dict[str, Array], valid: dict[str, Flags]) -> dict[str, Array]:
        """Runs the deferred steps on stored pixels, which gives what a plain build would have written."""
        if not any(map(len, pixels.values())):  # a stage need not take an empty batch
            return {name: cells.astype(self.output.write.dtype) for name, cells in pixels.items()}
        schema = self.output.schema
        batch = Batch(
            {name: self.output.restored(schema[name], cells) for name, cells in pixels.items()},
            {name: self.output.restored(schema[name], flags) for name, flags in valid.items()},
        )
        return {name: np.ascontiguousarray(cells) for name, cells in self._program(batch).columns.items()}


def unpacked(packed: Array, shape: tuple[int, ...]) -> Flags:
    """The inverse of the packing in `stored`."""
    return np.unpackbits(packed, axis=1, count=int(np.prod(shape[1:]))).view(bool).reshape(shape)
