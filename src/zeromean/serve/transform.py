"""A saved fit, applied to new samples by the code that built the dataset."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from zeromean.core import notebook
from zeromean.core.batch import PLACE, Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import ColumnStage, RowStage
from zeromean.core.wording import counted
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import without
from zeromean.record import files
from zeromean.record.journal import whole_build
from zeromean.record.overview import fitted_table
from zeromean.record.params import ParamsFile
from zeromean.record.restore import restore
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage

if TYPE_CHECKING:
    from zeromean.serve.estimator import FittedTransformer
    from zeromean.serve.features import Features
    from zeromean.serve.one_row import OneRow
    from zeromean.serve.rows import RowReader
    from zeromean.serve.samples import SampleReader


class Transform:
    """A fitted pipeline, which prepares new rows and images exactly as the build prepared train.

    Get one from `Transform.load` or `zeromean.fit`. It is safe to share between threads and to send to other processes.

    >>> import pandas as pd, zeromean
    >>> transform = zeromean.fit(["fit-stats", "normalize"], pd.DataFrame({"area": [50, 150]}))
    >>> transform({"area": 200})
    {'area': np.float32(2.0)}
    """

    def __init__(self, params: ParamsFile, pipeline: Pipeline, plan: Plan) -> None:
        self.params, self.pipeline, self.plan = params, pipeline, plan
        self.takes_images = any(column.is_dense for column in params.loaded.values())
        #: For rows that lack some columns, the work that the others allow.
        self._narrowed: dict[frozenset[str], Program] = {}
        self._output = Output(pipeline.write, plan.written)
        self._program = Program(plan.steps, self._output)

    @classmethod
    def load(cls, build: str | os.PathLike[str], plugins: str | os.PathLike[str] | None = None) -> Self:
        """Loads the fit of a build, or one that `save` wrote.

        Args:
            build: The folder or URL that holds params.json, or that file itself.
            plugins: The folder of the pipeline's plug-in stages, if it has any. No code runs from anywhere else.

        >>> import pandas as pd, zeromean
        >>> homes = pd.DataFrame({"area": [50, 150]})
        >>> _ = zeromean.build([{"load": {"path": homes}}, "fit-stats", "normalize", {"write": {"path": "homes"}}])
        >>> zeromean.Transform.load("homes")
        Transform(fit-stats, normalize)
        """
        location = whole_build(storage.resolve(".", os.fspath(build)))
        params = ParamsFile.read(location)
        return cls(params, *restore(params, ParamsFile.location(location), plugins))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the fit as params.json, for `load`, `zeromean apply`, `drift` and `export`.

        Args:
            folder: Where to write it. An earlier saved fit is replaced, but a build or any other file is not.

        >>> import pandas as pd, zeromean
        >>> zeromean.fit(["impute"], pd.DataFrame({"area": [50, 150]})).save("fit")
        >>> zeromean.Transform.load("fit/params.json")
        Transform(impute)
        """
        location = storage.resolve(".", os.fspath(folder))
        file = ParamsFile.location(location)
        _check_replaceable(file)
        storage.write(file, files.encoded(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.params, self.pipeline, self.plan)

    def __repr__(self) -> str:
        return f"Transform({', '.join(entry.word for _, entry in self.pipeline.computing)})"

    def _repr_html_(self) -> str:
        """The stages and what they learned, for a notebook."""
        stages = ", ".join(entry.word for _, entry in self.pipeline.computing) or "no stages"
        sizes = f"{counted(len(self.params.loaded), 'column')} to {len(self.params.written):,}"
        title = f"{stages}: {sizes}, fitted on {counted(self.params.train_rows, 'row')}"
        return notebook.card("Transform", title, [fitted_table(self.params)])

    @property
    def fitted(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The learned parameters, by stage, column and name. Of a stage that occurs twice, those of the last.

        >>> import pandas as pd, zeromean
        >>> zeromean.fit(["fit-stats"], pd.DataFrame({"area": [50, 150]})).fitted["fit-stats"]["area"]["std"]
        50.0
        """
        return {stage.stage: stage.fitted for stage in self.params.stages if stage.fitted}

    @property
    def classes(self) -> tuple[str, ...]:
        """The target's class names, by class number. Empty if the target is not encoded as classes.

        >>> import pandas as pd, zeromean
        >>> pets = pd.DataFrame({"weight": [30, 4], "kind": ["dog", "cat"]})
        >>> zeromean.fit(["encode"], pets, target="kind").classes
        ('cat', 'dog')
        """
        return class_names(self.params.written)

    @property
    def irreversible(self) -> list[str]:
        """The names of the stages that `invert` cannot undo.

        >>> import pandas as pd, zeromean
        >>> zeromean.fit(["impute", "fit-stats", "normalize"], pd.DataFrame({"area": [50, None, 150]})).irreversible
        ['impute']
        """
        steps = sorted((*self.plan.early, *self.plan.steps), key=lambda step: step.at)
        steps = [step for step in steps if not step.measures and not isinstance(step.stage, RowStage)]
        # `impute` on text gives the same kind of column, but a stage that makes new ones beside it loses nothing.
        steps = [step for step in steps if not (step.only_adds and len(step.outputs) > len(step.inputs))]
        lost = (step.at for step in steps if not (isinstance(step.stage, ColumnStage) and step.stage.invertible()))
        return [self.pipeline.entries[at].word for at in dict.fromkeys(lost)]

    def apply(self, sample: Any, mask: Any = None) -> dict[str, Any]:
        """Transforms one row or one image. Calling the transform does the same.

        Args:
            sample: A dict of the row's columns, or its image or vector alone. An image is a path, bytes, a Pillow
                image or an array with its channels last. An image alone gives only the columns that come from it.
            mask: The mask of an image that is given alone.

        Returns:
            The written columns as a dict. With `tile`, all tiles come along a first axis, and `place` names each.

        >>> import pandas as pd, zeromean
        >>> transform = zeromean.fit(["impute"], pd.DataFrame({"area": [50, 150]}))
        >>> transform.apply({"area": None})
        {'area': np.float64(100.0)}
        """
        is_row = hasattr(sample, "items") and not hasattr(sample, "columns")  # a pandas Series is a row too
        if self.takes_images:
            row = self._from_array_files(dict(sample) if is_row else self._alone(sample))
            return self._apply_to_tensors(self._with_mask(row, mask), is_row)
        if self._vectors:
            is_alone = not is_row and len(self._vectors) == 1 and not hasattr(sample, "columns")
            if is_row or is_alone:
                sample, is_row = self._from_array_files(dict(sample) if is_row else {self._vectors[0]: sample}), True
        if not is_row:
            raise ZeromeanError(f"`apply` takes one row as a dict, not {type(sample).__name__}.", "See `apply_table`.")
        return self._one_row(sample)

    __call__ = apply

    def _alone(self, sample: Any) -> dict[str, Any]:
        return {next(iter(self._samples.columns)): sample}

    @cached_property
    def _vectors(self) -> list[str]:
        return [name for name, column in self.plan.loaded.items() if column.axes == ("channel",)]

    def _from_array_files(self, row: dict[str, Any]) -> dict[str, Any]:
        if not self.pipeline.load.layout:
            return row
        from zeromean.serve.array_files import loaded

        tensors = [name for name, column in self.plan.loaded.items() if column.shape and name in row]
        return row | {name: loaded(row[name], self.pipeline.load) for name in tensors}

    def _with_mask(self, row: dict[str, Any], mask: Any) -> dict[str, Any]:
        if mask is None:
            return row
        if not (masks := [name for name, column in self._samples.columns.items() if column.kind == "labels"]):
            raise ZeromeanError("this transform was fitted without masks.", "Leave `mask` out.")
        return row | {masks[0]: mask}

    def _apply_to_tensors(self, row: dict[str, Any], has_cells: bool) -> dict[str, Any]:
        from zeromean.formats import plain
        from zeromean.serve.rows import first_row

        dense = self._samples.columns
        tensors = {name: row[name] for name in (*dense, *self._samples.ragged) if row.get(name) is not None}
        tensors |= {} if has_cells else row  # so that whatever was given in place of an image is named
        if needed := [name for name, column in dense.items() if name not in tensors and column.role != "target"]:
            raise ZeromeanError(f"the column {listed(needed)} is missing.", "Give `apply` a dict with each image.")
        batch = self._samples.batch(tensors)
        values, lacking = self._rows.matched_row(row) if has_cells else ({}, frozenset[str]())
        if has_cells:
            cells = self._rows.cells(values, self._rows.read)
            batch.columns.update(cells.take(np.zeros(len(batch), np.intp)).columns)  # one for each tile
        result = self._program_for(batch)(batch)
        arrays = {name: cells for name, cells in result.columns.items() if self._is_dense(name)}
        arrays = {name: np.require(cells, None, ["C", "W"]) for name, cells in arrays.items()}
        arrays |= {
            name: plain.to_objects(result.columns[name], self.plan.written[name])
            for name in self._samples.ragged
            if name in tensors
        }
        others = first_row(result.only(result.columns.keys() - arrays.keys())) if has_cells else {}
        others = self._rows.completed(others, values, lacking) if has_cells else {}
        if len(result) == 1 and not self.plan.tiles:
            return others | {name: cells[0] for name, cells in arrays.items()}
        return others | arrays | {"place": np.array(result.columns[PLACE].to_pylist())}

    def _is_dense(self, name: str) -> bool:
        return name in self.plan.written and self.plan.written[name].is_dense

    def _program_for(self, batch: Batch) -> Program:
        absent = frozenset(self.plan.loaded.keys() - batch.columns.keys())
        if absent not in self._narrowed:
            steps, lacking = without(self.plan.steps, absent)
            written = {name: column for name, column in self.plan.written.items() if name not in lacking}
            # The places of tiles are kept, as a column of the result.
            output = Output(self.pipeline.write, written | {PLACE: Column(kind="text")})
            self._narrowed[absent] = Program(steps, output)
        return self._narrowed[absent]

    def apply_table(self, table: Any) -> Any:
        """Transforms many rows at once.

        Args:
            table: A pandas, Polars or Arrow table, whose columns are matched by name. Or a NumPy array, if the fit
                was of one.

        Returns:
            The same kind of table. An array gives the matrix of numeric features.

        >>> import pandas as pd, zeromean
        >>> transform = zeromean.fit(["fit-stats", "normalize"], pd.DataFrame({"area": [50, 150]}))
        >>> transform.apply_table(pd.DataFrame({"area": [100, 200]}))
           area
        0   0.0
        1   2.0
        """
        from zeromean.core.frames import columns_of
        from zeromean.serve.frames import Frame

        if self.takes_images:
            raise ZeromeanError("this transform is for images.", "Call `apply` for each.")
        if isinstance(table, np.ndarray):
            return self.features.of_table(columns_of(table))
        frame = Frame(table)
        batch, lacking = self._rows.table(frame.columns, from_pandas=frame.library == "pandas")
        result = self._program(batch)
        result = result.only(name for name in result.columns if name not in lacking)
        return frame.like(result, self.plan.written, untouched=self._untouched)

    def invert(self, values: Any, source: Any = None) -> Any:
        """Brings transformed columns, or a model's predictions of them, back to the units that were loaded.

        Args:
            values: A table, or a dict of single values, arrays or tensors, with any of the written columns.
            source: For boxes, the photo that they were found in. They come back in its pixels.

        Returns:
            The same kind of table, or a dict. What the `irreversible` stages lost stays lost.

        >>> import pandas as pd, zeromean
        >>> transform = zeromean.fit(["fit-stats", "normalize"], pd.DataFrame({"price": [50, 150]}))
        >>> transform.invert({"price": [0.0, 2.0]})
        {'price': array([100., 200.])}
        """
        from zeromean.serve import inverting

        if isinstance(values, Mapping):
            result = inverting.of_arrays(self.plan, self._output, values)
            if source is not None or any(column.kind == "boxes" for column in self.plan.written.values()):
                from zeromean.serve.box_inverting import boxes_on_source

                result |= boxes_on_source(self.pipeline.load, self.plan, values, source)
            return result
        if source is not None:
            raise ZeromeanError("`invert` takes a `source` only with a dict.", "Give `{'boxes': predicted}`.")
        if isinstance(values, np.ndarray | list | float):
            target = next((name for name, column in self.plan.written.items() if column.role == "target"), "NAME")
            raise ZeromeanError("`invert` needs the column's name.", f"Call `invert({{{target!r}: predictions}})`.")
        return inverting.of_table(self.plan, self.params.written, self._output, values)

    def to_sklearn(self) -> "FittedTransformer":
        """This fit as a scikit-learn transformer, which gives the numeric features as a matrix.

        Its `fit` learns nothing. For cross-validation, use `Preprocessor`.

        >>> import pandas as pd, zeromean
        >>> transform = zeromean.fit(["fit-stats", "normalize"], pd.DataFrame({"area": [50, 150]}))
        >>> transform.to_sklearn().transform([[200]]).tolist()
        [[2.0]]
        """
        from zeromean.serve.estimator import FittedTransformer

        return FittedTransformer(self)

    @cached_property
    def features(self) -> "Features":
        """The numeric features as one matrix, for `to_sklearn` and `Preprocessor`."""
        from zeromean.serve.features import Features

        return Features(self, self._rows)

    @cached_property
    def _one_row(self) -> "OneRow":
        from zeromean.serve.one_row import OneRow

        return OneRow(self.plan, self._output, self._rows)

    @cached_property
    def _untouched(self) -> set[str]:
        """The loaded columns that no stage reads or replaces."""
        made = {name for step in self.plan.steps if not step.measures for name in step.outputs}
        return self.plan.loaded.keys() - self.plan.reads() - made

    @cached_property
    def _samples(self) -> "SampleReader":
        from zeromean.serve.samples import SampleReader

        return SampleReader(self.pipeline.load, self.plan)

    @cached_property
    def _rows(self) -> "RowReader":
        from zeromean.serve.rows import RowReader

        return RowReader(self.pipeline.load, self.plan, self.params)


def _check_replaceable(file: str) -> None:
    """Only a saved fit is replaced. A build's own would no longer match its parts."""
    store, folder = storage.at(file), file.rpartition("/")[0]
    if store.kind(file) is None:
        return
    if file.endswith(f"/{files.PARAMS}") and store.kind(f"{folder}/{files.MANIFEST}"):
        raise ZeromeanError("is a build.", "Save to another folder.", place=storage.shown(folder))
    try:
        ParamsFile.read(file)
    except ZeromeanError:
        raise ZeromeanError("is no saved fit.", "Remove it, or save elsewhere.", place=storage.shown(file)) from None


def class_names(written: Schema) -> tuple[str, ...]:
    return next((column.names for column in written.values() if column.role == "target" and column.names), ())
