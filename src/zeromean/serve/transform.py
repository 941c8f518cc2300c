"""A saved fit, applied to new samples by the code that built the dataset."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.core.stage import ColumnStage
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.record.journal import whole_build
from zeromean.record.params import ParamsFile
from zeromean.record.restore import restore
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage

if TYPE_CHECKING:
    from zeromean.serve.estimator import FittedTransformer
    from zeromean.serve.pictures import PictureReader
    from zeromean.serve.rows import RowReader


class Transform:
    """Safe to share between threads and to send to other processes."""

    def __init__(self, params: ParamsFile, pipeline: Pipeline, plan: Plan) -> None:
        self.params, self.pipeline, self.plan = params, pipeline, plan
        self.takes_images = any(column.is_image for column in params.loaded.values())
        self._output = Output(pipeline.write, plan.written)
        self._program = Program(plan.steps, self._output)

    @classmethod
    def load(cls, build: str | os.PathLike[str], plugins: str | os.PathLike[str] | None = None) -> Self:
        """Reads a build's params.json, or that file itself. A plug-in stage runs only from the folder `plugins`."""
        location = whole_build(storage.resolve(".", os.fspath(build)))
        params = ParamsFile.read(location)
        return cls(params, *restore(params, ParamsFile.location(location), plugins))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.params, self.pipeline, self.plan)

    def __repr__(self) -> str:
        return f"Transform({', '.join(entry.word for _, entry in self.pipeline.computing)})"

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the label's or the target's class numbers."""
        return class_names(self.params.written)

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
        if self.takes_images:
            return self._apply_picture(sample, mask)
        if not hasattr(sample, "items") or hasattr(sample, "columns"):  # a pandas Series is a row too
            raise ZeromeanError(f"`apply` takes one row as a dict, not {type(sample).__name__}. See `apply_table`.")
        batch, untouched = self._rows.row(sample)
        return self._rows.as_row(self._program(batch), untouched)

    __call__ = apply

    def _apply_picture(self, sample: Any, mask: Any) -> dict[str, Array]:
        batch = self._pictures.picture(sample, mask)
        columns = {name: np.require(cells, None, ["C", "W"]) for name, cells in self._program(batch).columns.items()}
        if len(columns["image"]) == 1 and not self.pipeline.tiles:
            return {name: cells[0] for name, cells in columns.items()}
        return columns | {"place": (Program(self.plan.steps)(batch) if self.plan.reshapes else batch).columns["place"]}

    def apply_table(self, table: Any) -> Any:
        """An Arrow, pandas or Polars table in, and the same kind out."""
        from zeromean.serve.frames import Frame

        if self.takes_images:
            raise ZeromeanError("this transform is for images. Call `apply` for each.")
        frame = Frame(table)
        batch, absent = self._rows.table(frame.columns)
        result = self._program(batch)
        result = result.only(name for name in result.columns if name not in absent)
        return frame.like(result, self.plan.written, untouched=self.plan.loaded.keys() - self.plan.reads())

    def invert(self, values: Any) -> Any:
        """Written columns, or a model's predictions of some of them, back in the units that were loaded.

        Takes a table, or a dict of single values or of arrays, and returns the same kind. See `irreversible`.
        """
        from zeromean.serve import inverting

        if isinstance(values, Mapping):
            return inverting.of_arrays(self.plan, self._output, values)
        if isinstance(values, np.ndarray | list | float):
            target = next((name for name, column in self.plan.written.items() if column.role == "target"), "NAME")
            raise ZeromeanError(f"`invert` needs the column's name, as in `invert({{{target!r}: predictions}})`.")
        return inverting.of_table(self.plan, self.params.written, self._output, values)

    def to_sklearn(self) -> "FittedTransformer":
        """A scikit-learn transformer that gives the numeric features as a matrix. Its `fit` learns nothing."""
        try:
            from zeromean.serve.estimator import FittedTransformer
        except ImportError:
            raise ZeromeanError("`to_sklearn` needs scikit-learn. Run: pip install scikit-learn") from None
        return FittedTransformer(self)

    @cached_property
    def _pictures(self) -> "PictureReader":
        from zeromean.serve.pictures import PictureReader

        return PictureReader(self.pipeline, self.plan)

    @cached_property
    def _rows(self) -> "RowReader":
        from zeromean.serve.rows import RowReader

        return RowReader(self.pipeline.load, self.plan, self.params.stages[0].found)


def class_names(written: Schema) -> tuple[str, ...]:
    return next((column.names for column in written.values() if column.role == "target" and column.names), ())
