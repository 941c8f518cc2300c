"""A saved fit, applied to new samples by the code that built the dataset."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from zeromean.core import notebook
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import ColumnStage, RowStage
from zeromean.core.wording import counted
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step
from zeromean.record import files
from zeromean.record.journal import locate_build
from zeromean.record.overview import fitted_table
from zeromean.record.params import ParamsFile
from zeromean.record.restore import restore
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage

if TYPE_CHECKING:
    from zeromean.serve.estimator import FittedTransformer
    from zeromean.serve.features import Features
    from zeromean.serve.one_row import OneRow
    from zeromean.serve.one_sample import OneSample
    from zeromean.serve.row_reader import RowReader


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
        self._vectors = [name for name, column in plan.loaded.items() if column.axes == ("channel",)]
        #: The columns that may be given as the path of an array file.
        self._from_files = [name for name, column in plan.loaded.items() if column.shape and pipeline.load.layout]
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
        location = locate_build(build)
        params = ParamsFile.read(location)
        return cls(params, *restore(params, location, plugins))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the fit as params.json, for `load`, `zeromean apply`, `drift` and `export`.

        Args:
            folder: Where to write it. An earlier saved fit is replaced, but a build or any other file is not.

        >>> import pandas as pd, zeromean
        >>> zeromean.fit(["impute"], pd.DataFrame({"area": [50, 150]})).save("fit")
        >>> zeromean.Transform.load("fit/params.json")
        Transform(impute)
        """
        file = ParamsFile.location(storage.resolve(".", os.fspath(folder)))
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
        return self.params.fitted

    @property
    def classes(self) -> tuple[str, ...]:
        """The target's class names, by class number. Empty if the target is not encoded as classes.

        >>> import pandas as pd, zeromean
        >>> pets = pd.DataFrame({"weight": [30, 4], "kind": ["dog", "cat"]})
        >>> zeromean.fit(["encode"], pets, target="kind").classes
        ('cat', 'dog')
        """
        return self.params.classes

    @property
    def irreversible(self) -> list[str]:
        """The names of the stages that `invert` cannot undo.

        >>> import pandas as pd, zeromean
        >>> zeromean.fit(["impute", "fit-stats", "normalize"], pd.DataFrame({"area": [50, None, 150]})).irreversible
        ['impute']
        """
        positions = {step.stage_index for step in self.plan.all_steps if _loses_information(step)}
        return [self.pipeline.entries[position].word for position in sorted(positions)]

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
            row = dict(sample) if is_row else {self._one_sample.first_column: sample}
            return self._one_sample(self._with_files_read(row), mask, is_row)
        if not is_row:
            if len(self._vectors) != 1 or hasattr(sample, "columns"):
                fact = f"`apply` takes one row as a dict, not {type(sample).__name__}."
                raise ZeromeanError(fact, "For a table, call `apply_table`.")
            sample = {self._vectors[0]: sample}
        return self._one_row(self._with_files_read(sample))

    __call__ = apply

    def _with_files_read(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self._from_files:
            return row
        from zeromean.serve.array_files import read_if_path

        load = self.pipeline.load
        return dict(row) | {name: read_if_path(row[name], load) for name in self._from_files if name in row}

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
            raise ZeromeanError(
                "`apply_table` takes no images.", "Call `apply` for each image, or run `zeromean apply`."
            )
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
        from zeromean.serve import inverse

        if isinstance(values, Mapping):
            result = inverse.invert_arrays(self.plan, self._output, values)
            if source is not None or any(column.kind == "boxes" for column in self.plan.written.values()):
                from zeromean.serve.inverse_boxes import boxes_on_source

                result |= boxes_on_source(self.pipeline.load, self.plan, values, source)
            return result
        if source is not None:
            raise ZeromeanError("`invert` takes a `source` only with a dict.", "Give `{'boxes': predicted}`.")
        if isinstance(values, np.ndarray | list | float):
            target = next((name for name, column in self.plan.written.items() if column.role == "target"), "NAME")
            raise ZeromeanError(
                "`invert` needs to know which column these values are of.",
                f"Call `invert({{{target!r}: predictions}})`.",
            )
        return inverse.invert_table(self.plan, self.params.written, self._output, values)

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
    def _one_sample(self) -> "OneSample":
        from zeromean.serve.one_sample import OneSample

        return OneSample(self.pipeline, self.plan, self._rows)

    @cached_property
    def _untouched(self) -> set[str]:
        """The loaded columns that no stage reads or replaces."""
        made = {name for step in self.plan.steps if not step.measures for name in step.outputs}
        return self.plan.loaded.keys() - self.plan.reads() - made

    @cached_property
    def _rows(self) -> "RowReader":
        from zeromean.serve.row_reader import RowReader

        return RowReader(self.pipeline.load, self.plan, self.params)


def _check_replaceable(file: str) -> None:
    """Only a file from an earlier `save` is replaced. A build's params.json must keep matching its data."""
    store, folder = storage.at(file), file.rpartition("/")[0]
    if store.kind(file) is None:
        return
    if file.endswith(f"/{files.PARAMS}") and store.kind(f"{folder}/{files.MANIFEST}"):
        raise ZeromeanError(
            "is a build, whose params.json must stay as it is.", "Save to another folder.", place=storage.shown(folder)
        )
    try:
        ParamsFile.read(file)
    except ZeromeanError:
        raise ZeromeanError(
            "exists, and is not a saved fit.", "Remove it, or save elsewhere.", place=storage.shown(file)
        ) from None


def _loses_information(step: Step) -> bool:
    stage = step.stage
    if step.measures or isinstance(stage, RowStage):
        return False
    # `impute` on text also leaves the kind of its columns as it was, but it adds none.
    if step.only_adds and len(step.outputs) > len(step.inputs):
        return False
    return not (isinstance(stage, ColumnStage) and stage.invertible())
