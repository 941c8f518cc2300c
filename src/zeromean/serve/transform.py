"""A saved fit, applied to new samples by the code that built the dataset."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import ColumnStage, ImageStage
from zeromean.plan.inverse import inverted
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.record.params import Params
from zeromean.record.restore import restore
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage


class Transform:
    """Safe to share between threads and to send to other processes."""

    def __init__(self, params: Params, pipeline: Pipeline, plan: Plan) -> None:
        self.params, self.pipeline, self.plan = params, pipeline, plan
        self._output = Output(pipeline.write, plan.written)
        self._program = Program(plan.steps, self._output)
        self.takes_images = any(column.is_image for column in params.loaded.values())
        self._reader: Any
        if self.takes_images:
            from zeromean.serve.pictures import PictureReader

            self._reader = PictureReader(pipeline, plan)
        else:
            from zeromean.serve.rows import RowReader

            self._reader = RowReader(pipeline.load, plan, params.stages[0].found)

    @classmethod
    def load(cls, build: str | os.PathLike[str], plugins: str | os.PathLike[str] | None = None) -> Self:
        """Reads a build's params.json, or that file itself. A plug-in stage runs only from the folder `plugins`."""
        location = storage.resolve(".", os.fspath(build))
        params = Params.read(location)
        return cls(params, *restore(params, Params.location(location), plugins))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.params, self.pipeline, self.plan)

    def __repr__(self) -> str:
        return f"Transform({', '.join(entry.word for _, entry in self.pipeline.computing)})"

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the label's or the target's class numbers."""
        return next((each.names for each in self.plan.written.values() if each.role == "target" and each.names), ())

    @property
    def irreversible(self) -> list[str]:
        """The stages that `invert` cannot undo."""
        steps = (step for step in (*self.plan.early, *self.plan.steps) if not step.measures)
        lost = (step.at for step in steps if not (isinstance(step.stage, ColumnStage) and step.stage.invertible()))
        return [self.pipeline.entries[at].word for at in dict.fromkeys(lost)]

    def apply(self, sample: Any, mask: Any = None) -> dict[str, Any]:
        """One image, as a path, bytes, a Pillow image or an array with its channels last; or one row, as a dict.

        A pipeline that cuts tiles gives all of them along a first axis, and their places under `place`.
        """
        if not self.takes_images:
            if not isinstance(sample, Mapping):
                raise ZeromeanError(f"`apply` takes one row as a dict, not {type(sample).__name__}. See `apply_table`.")
            batch, untouched = self._reader.row(sample)
            row: dict[str, Any] = self._reader.as_row(self._program(batch), untouched)
            return row
        batch = self._reader.picture(sample, mask)
        columns = {name: np.ascontiguousarray(cells) for name, cells in self._program(batch).columns.items()}
        tiled = any(entry.word == "tile" for entry in self.pipeline.entries) or len(columns["image"]) != 1
        if not tiled:
            return {name: cells[0] for name, cells in columns.items()}
        late = [step for step in self.plan.steps if isinstance(step.stage, ImageStage)]
        return columns | {"place": (Program(self.plan.steps)(batch) if late else batch).columns["place"]}

    __call__ = apply

    def apply_table(self, table: Any) -> Any:
        """An Arrow, pandas or Polars table in, and the same kind out."""
        from zeromean.serve import frames

        if self.takes_images:
            raise ZeromeanError("this transform is for images. Call `apply` for each.")
        batch, absent = self._reader.table(frames.to_columns(table))
        result = self._program(batch)
        return frames.like(table, result.only(name for name in result.columns if name not in absent), self.plan.written)

    def invert(self, values: Any) -> Any:
        """Written columns, or a model's predictions of some of them, back in the units that were loaded.

        Takes a table, or a dict of single values or of arrays, and returns the same kind.
        """
        from zeromean.serve import frames

        if not isinstance(values, Mapping):
            return frames.like(values, inverted(self.plan, frames.to_batch(values)), self.plan.loaded)
        known = {name: np.asarray(value) for name, value in values.items() if name in self.plan.written}
        changed = {name for step in self.plan.steps if not step.measures for name in step.outputs} - {"mask"}
        known = {name: value for name, value in known.items() if name in changed}
        if not known and not values.keys() & self.plan.written.keys():
            raise ZeromeanError(
                f"`invert` got none of the written columns, such as {next(reversed(self.plan.written))!r}."
            )
        columns, leading = {}, ()
        for name, value in known.items():
            depth = len(self.plan.written[name].shape)
            if value.ndim < depth:
                raise ZeromeanError(
                    f"`invert`: {name!r} has the shape {value.shape}, but was written with {depth} axes."
                )
            leading = value.shape[: value.ndim - depth]
            rows = (
                value.astype(np.float64)
                if value.dtype == object and self.plan.written[name].kind == "number"
                else value
            ).reshape(-1, *value.shape[value.ndim - depth :])
            columns[name] = self._output.restored(name, rows) if depth == 3 else rows
            if depth and columns[name].shape[-1] != self.plan.written[name].shape[-1]:
                raise ZeromeanError(f"`invert`: {name!r} has the shape {value.shape}, which is not how it was written.")
        result = {name: value for name, value in values.items() if name not in known}
        for name, cells in inverted(self.plan, Batch(columns)).columns.items():
            rows = cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist(), object)
            rows = self._output.laid_out(name, rows) if rows.ndim == 4 else rows
            result[name] = rows.reshape((*leading, *rows.shape[1:]))[()]
        return result
