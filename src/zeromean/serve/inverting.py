"""Between a caller's values, in any shape, and the batch that the plan's inverse takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.schema import Column, Schema
from zeromean.plan.inverse import inverted, undone
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan


def of_arrays(plan: Plan, output: Output, given: Mapping[str, Any]) -> dict[str, Any]:
    """Each value is one row's, or has any leading axes, as a model's predictions do."""
    changed = _changed(plan, given)
    rows, leading = {}, set()
    for name in changed:
        values, column = _numbers(name, given[name]), plan.written[name]
        axes = max(values.ndim - len(column.shape), 0)
        leading.add(values.shape[:axes])
        rows[name] = _checked(name, values.reshape(-1, *values.shape[axes:]), column, output)
    if len(leading) > 1:
        raise ZeromeanError(
            f"{listed(changed)} differ in their number of rows.", "Invert them one at a time.", place="`invert`"
        )
    result = {name: value for name, value in given.items() if name not in rows}
    shape = next(iter(leading), ())
    keys = {step.key: _keys(step.key, given[step.key], shape) for step in plan.steps if step.key and step.key in result}
    restored = inverted(plan, Batch(rows | keys))
    restored = restored.only(name for name in restored.columns if name not in keys)
    for name, cells in _laid_out(restored, plan, output).columns.items():
        values = cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist(), object)
        result[name] = values.reshape((*shape, *values.shape[1:]))[()]
    return result


def of_table(plan: Plan, written: Schema, output: Output, table: Any) -> Any:
    """`written` has the size of the images, which a table holds flat."""
    from zeromean.serve import frames

    frame = frames.Frame(table)
    columns, changed = dict(frame.columns), _changed(plan, frame.columns)
    for name in changed:
        column, values = written[name], frames.to_floats(name, columns[name])
        if column.is_dense and values[:1].size == np.prod(shape := [length or 0 for length in column.shape]):
            values = values.reshape(-1, *output.laid_out(column, np.empty((0, *shape))).shape[1:])
        columns[name] = _checked(name, values, column, output)
    result = _laid_out(inverted(plan, Batch(columns)), plan, output)
    return frame.like(result, plan.loaded, untouched=columns.keys() - changed)


def _changed(plan: Plan, given: Mapping[str, Any]) -> list[str]:
    """The given columns that there is something to undo for. The others pass through."""
    if not given.keys() & plan.written.keys():
        remedy = suggestion(str(next(iter(given), "")), plan.written)
        raise ZeromeanError("`invert` got none of the written columns.", remedy)
    made = {name for step in undone(plan) for name in step.outputs}
    return [name for name in given if name in made and name in plan.written]


def _keys(name: str, values: Any, shape: tuple[int, ...]) -> Cells:
    """The group of each value. A key covers the later axes too, such as the steps of a forecast."""
    import pyarrow as pa

    keys = np.array(values.tolist() if hasattr(values, "tolist") else values, object)
    try:
        spread = np.broadcast_to(keys.reshape(keys.shape + (1,) * (len(shape) - keys.ndim)), shape)
        return pa.array(spread.ravel().tolist(), from_pandas=True)
    except (ValueError, TypeError, OverflowError):
        raise ZeromeanError(f"`invert`: {name!r} takes one number or text, or one for each row.") from None


def _numbers(name: str, values: Any) -> Array:
    if hasattr(values, "detach"):  # a PyTorch tensor, straight from a model
        values = values.detach().cpu().double()
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ZeromeanError(f"`invert`: {name!r} takes numbers, as it was written.") from None


def _checked(name: str, rows: Array, column: Column, output: Output) -> Array:
    """The rows with their channels last, if they have the written shape."""
    if rows.ndim == 1 + len(column.shape):
        turned = output.restored(column, rows)
        if turned.shape[1:][-1:] == column.shape[-1:]:
            return turned
    wanted = f"{column.shape[-1]} values" if len(column.shape) == 1 else "one value"
    wanted = f"{column.shape[-1]} channels, laid out {output.write.layout}" if column.is_dense else wanted
    raise ZeromeanError(f"`invert`: a row of {name!r} has the shape {rows.shape[1:]}, but was written with {wanted}.")


def _laid_out(batch: Batch, plan: Plan, output: Output) -> Batch:
    columns = plan.written | plan.loaded
    arrays = {name: cells for name, cells in batch.columns.items() if getattr(cells, "ndim", 1) > 2}
    return Batch(batch.columns | {name: output.laid_out(columns[name], arrays[name]) for name in arrays}, batch.valid)
