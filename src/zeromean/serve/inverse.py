"""`Transform.invert`: reshapes a caller's values into a batch, undoes the stages, and restores their shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.schema import Column, Schema
from zeromean.plan.inverse import inverted, undone
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan


def invert_arrays(plan: Plan, output: Output, given: Mapping[str, Any]) -> dict[str, Any]:
    """Each value is that of one row, or has leading axes, such as (batch,) or (batch, horizon)."""
    changed = _to_undo(plan, given)
    rows, leading = {}, set()
    for name in changed:
        values, column = as_floats(given[name]), plan.written[name]
        if values is None:
            raise ZeromeanError(f"`invert`: {name!r} takes numbers, as it was written.")
        axes = max(values.ndim - len(column.shape), 0)
        leading.add(values.shape[:axes])
        rows[name] = _channels_last(name, values.reshape(-1, *values.shape[axes:]), column, output)
    if len(leading) > 1:
        raise ZeromeanError(
            f"{listed(changed)} differ in their number of rows.", "Invert them one at a time.", place="`invert`"
        )
    shape = next(iter(leading), ())

    result = {name: value for name, value in given.items() if name not in rows}
    grouped_by = {step.key for step in plan.steps}
    keys = {name: _group_keys(name, given[name], shape) for name in result if name in grouped_by}
    restored = inverted(plan, Batch(rows | keys))
    restored = restored.only(name for name in restored.columns if name not in result)
    for name, cells in _laid_out(restored, plan, output).columns.items():
        values = cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist(), object)
        result[name] = values.reshape((*shape, *values.shape[1:]))[()]  # a single value becomes a scalar
    return result


def invert_table(plan: Plan, written: Schema, output: Output, table: Any) -> Any:
    """A table holds each image flat, so its size comes from `written`."""
    from zeromean.serve import frames

    frame = frames.Frame(table)
    columns, changed = dict(frame.columns), _to_undo(plan, frame.columns)
    for name in changed:
        column, values = written[name], frames.to_floats(name, columns[name])
        shape = [length or 0 for length in column.shape]
        if column.is_dense and values[:1].size == np.prod(shape):
            values = values.reshape(-1, *output.laid_out(column, np.empty((0, *shape))).shape[1:])
        columns[name] = _channels_last(name, values, column, output)
    result = _laid_out(inverted(plan, Batch(columns)), plan, output)
    return frame.like(result, plan.loaded, untouched=columns.keys() - changed)


def _to_undo(plan: Plan, given: Mapping[str, Any]) -> list[str]:
    """The given columns that a stage changed. The others pass through."""
    if not given.keys() & plan.written.keys():
        remedy = suggestion(str(next(iter(given), "")), plan.written)
        raise ZeromeanError("`invert` got none of the columns that this transform gives.", remedy)
    made = {name for step in undone(plan) for name in step.outputs}
    return [name for name in given if name in made and name in plan.written]


def _group_keys(name: str, values: Any, shape: tuple[int, ...]) -> Cells:
    """The group of each value. A key covers the later axes too, such as the steps of a forecast."""
    import pyarrow as pa

    keys = np.array(values.tolist() if hasattr(values, "tolist") else values, object)
    try:
        spread = np.broadcast_to(keys.reshape(keys.shape + (1,) * (len(shape) - keys.ndim)), shape)
        return pa.array(spread.ravel().tolist(), from_pandas=True)
    except (ValueError, TypeError, OverflowError):
        raise ZeromeanError(f"`invert`: {name!r} takes one number or text, or one for each row.") from None


def as_floats(values: Any) -> Array | None:
    """None if they are not numbers."""
    if hasattr(values, "detach"):  # a PyTorch tensor, straight from a model
        values = values.detach().cpu().double()
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return None


def _channels_last(name: str, rows: Array, column: Column, output: Output) -> Array:
    """Raises an error unless the rows have the shape that was written."""
    if rows.ndim == 1 + len(column.shape):
        restored = output.restored(column, rows)
        if restored.shape[1:][-1:] == column.shape[-1:]:
            return restored
    if column.is_dense:
        wanted = f"{column.shape[-1]} channels, laid out {output.write.layout}"
    else:
        wanted = f"{column.shape[-1]} values" if len(column.shape) == 1 else "one value"
    raise ZeromeanError(f"`invert`: a row of {name!r} has the shape {rows.shape[1:]}, but was written with {wanted}.")


def _laid_out(batch: Batch, plan: Plan, output: Output) -> Batch:
    columns = plan.written | plan.loaded
    arrays = {name: cells for name, cells in batch.columns.items() if getattr(cells, "ndim", 1) > 2}
    return Batch(batch.columns | {name: output.laid_out(columns[name], arrays[name]) for name in arrays}, batch.valid)
