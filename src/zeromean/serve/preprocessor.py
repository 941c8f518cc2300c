"""A pipeline's stages as a scikit-learn transformer that learns in every `fit`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Array, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.frames import as_cells, columns_of, library_of
from zeromean.core.stage import Derivation, ValueStage
from zeromean.plan.step import Step
from zeromean.readers.tables.naming import free_name
from zeromean.run import chunks, in_memory
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.serve import stage_options
from zeromean.serve.estimator import MatrixTransformer
from zeromean.serve.features import is_numeric
from zeromean.serve.fit import pipeline_on, transform_of
from zeromean.serve.transform import Transform

# isort: split
# After `estimator`, whose import gives a plain error if scikit-learn is missing.
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data


class Preprocessor(MatrixTransformer):
    """A scikit-learn transformer that turns a table into a matrix of numeric features.

    It learns anew in every `fit`, so it is safe in cross-validation.

    Args:
        stages: The stages between `load` and `write`, as `zeromean.fit` takes them. A grid search reaches an option
            as `STAGE__OPTION`, with underscores for dashes. A stage that is given twice is `STAGE_1` and `STAGE_2`.
        load: Options of `load`, such as `drop`, `types` and `missing`. The target is `y`.
        dtype: The type of scaled values.

    Attributes:
        transform_: The fitted `Transform`, to save or to serve.

    >>> from zeromean import Preprocessor
    >>> Preprocessor(["fit-stats", "normalize"]).fit_transform([[2], [4]]).tolist()
    [[-1.0], [1.0]]
    """

    def __init__(
        self,
        stages: Sequence[Any] = ("impute", "fit-stats", "normalize", "encode"),
        *,
        load: Mapping[str, Any] | None = None,
        dtype: str = "float64",
    ) -> None:
        self.stages = stages
        self.load = load
        self.dtype = dtype

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, as in scikit-learn.

        Args:
            deep: Whether to include each stage's options, as `STAGE__OPTION`.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().get_params()["normalize__method"]
        'z-score'
        """
        return dict(super().get_params(deep=False)) | (stage_options.options_of(self.stages) if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Sets parameters, as in scikit-learn.

        Args:
            **params: Arguments of the constructor, or a stage's options as `STAGE__OPTION`.

        >>> from zeromean import Preprocessor
        >>> Preprocessor(["fit-stats", "normalize"]).set_params(normalize__method="min-max").stages
        ['fit-stats', {'normalize': {'method': 'min-max'}}]
        """
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key, value in params.items():
            if "__" in key:
                self.stages = stage_options.with_option(self.stages, key, value)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns the stages' parameters.

        Args:
            X: A pandas, Polars or Arrow table, an array or a list of rows.
            y: The target, for stages that learn from it.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().fit([[2], [4]]).transform_.fitted["fit-stats"]["x0"]["mean"]
        3.0
        """
        with self._fitted_job(X, y) as (job, _):
            self._store_fit(job)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fits, and returns the matrix of the same rows.

        Target encoding is cross-fitted, as in `TargetEncoder`, so the result differs from `fit(X, y).transform(X)`.

        Args:
            X: A pandas, Polars or Arrow table, an array or a list of rows.
            y: The target, for stages that learn from it.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().fit_transform([[2, "red"], [4, "blue"]]).tolist()
        [[-1.0, 0.0, 1.0], [1.0, 1.0, 0.0]]
        """
        with self._fitted_job(X, y) as (job, loaded):
            self._store_fit(job)
            return self.transform_.features.of_train(chunks.read(loaded, also=job.plan.row_keys), chunks.count(loaded))

    def transform(self, X: Any) -> Array:
        """Returns the matrix of features.

        Args:
            X: A table with the columns that were fitted, in the same order.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().fit([[2], [4]]).transform([[5]]).tolist()
        [[2.0]]
        """
        transform = self._transform()
        return transform.features.of_table(self._columns(X, is_fitting=False), from_pandas=library_of(X) == "pandas")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column of the matrix.

        Args:
            input_features: Names for the input's columns, if it had none.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().fit([[2, "red"], [4, "blue"]]).get_feature_names_out(["size", "colour"]).tolist()
        ['size', 'colour=blue', 'colour=red']
        """
        names = super().get_feature_names_out()
        if input_features is None:
            return names
        given = list(input_features)
        if hasattr(self, "feature_names_in_") and given != self._names_in():
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(given) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to number of features ({self.n_features_in_})")
        return np.array(list(_renamed(names, dict(zip(self._names_in(), given, strict=True)))), object)

    def _transform(self) -> Transform:
        check_is_fitted(self, "transform_")
        return self.transform_

    def _names_in(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{number}" for number in range(self.n_features_in_)]))

    def _columns(self, X: Any, is_fitting: bool) -> dict[str, Cells]:
        """As in scikit-learn, the columns must come in the order that was fitted."""
        is_frame = library_of(X) not in ("numpy", None)
        table = X if is_frame else _as_array(X, self)
        validate_data(self, table, reset=is_fitting, skip_check_array=True)
        return dict(zip(self._names_in(), columns_of(table).values(), strict=True))

    def _fitted_job(self, X: Any, y: Any) -> AbstractContextManager[tuple[Job, list[Rows]]]:
        columns, load = self._columns(X, is_fitting=True), dict(self.load or {})
        if fixed := sorted(load.keys() & {"path", "target", "files", "join", "on-error", "on_error"}):
            raise ZeromeanError(
                f"a Preprocessor's `load` takes no {listed(fixed)}.",
                "Give the rows and the target to `fit`, as X and y.",
            )
        if y is not None:
            targets = {free_name(name, list(columns)): cells for name, cells in _target_columns(y).items()}
            check_consistent_length(*islice(columns.values(), 1), *targets.values())
            columns, load["target"] = columns | targets, list(targets)
        table = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
        return in_memory.fitted(pipeline_on(table, self.stages, self.dtype, load))

    def _store_fit(self, job: Job) -> None:
        written = job.plan.written.items()
        if lost := [name for name, column in written if column.role == "feature" and not is_numeric(column)]:
            remedy = "Add `encode` or `dates`, or leave it out with `drop`."
            raise ZeromeanError(f"the column {listed(lost)} holds no numbers, and so cannot be in the matrix.", remedy)
        for step in job.plan.steps:
            if _changes_target(step):
                fact = "changes the target, but a scikit-learn transformer cannot change `y`."
                remedy = "Leave the target out of this stage, and wrap the model in a TransformedTargetRegressor."
                raise ZeromeanError(fact, remedy, place=step.place)
        self.transform_ = transform_of(job)


def _changes_target(step: Step) -> bool:
    """Whether it gives the target other values. Numbering its classes, as `encode` does, is harmless."""
    computes = isinstance(step.stage, ValueStage | Derivation) and not step.measures
    return computes and any(column.role == "target" for column in step.inputs.values())


def _as_array(rows: Any, estimator: Preprocessor) -> Array:
    """Rows as a 2-D array. Anything else gets scikit-learn's usual errors."""
    if isinstance(rows, list | tuple) and np.asarray(rows).dtype.kind == "U":
        rows = np.array(rows, object)  # the numbers beside the text stay numbers
    array: Array = check_array(rows, dtype=None, ensure_all_finite=False, estimator=estimator)
    for kind in set(map(type, array.flat)) if array.dtype == object else ():
        if issubclass(kind, Mapping | list | set):
            raise TypeError(f"each cell of the argument must be a string or a number, not {kind.__name__}.")
    return array


def _target_columns(y: Any) -> dict[str, Cells]:
    if hasattr(y, "columns"):
        return columns_of(y)
    name = getattr(y, "name", None)
    if isinstance(name, str) and name:
        return {name: as_cells(y)}
    values = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if values.ndim == 2 and values.shape[1] > 1:
        return {f"y{number}": as_cells(column) for number, column in enumerate(values.T)}
    return {"y": as_cells(values.ravel())}


def _renamed(outputs: Array, new_names: Mapping[str, str]) -> Iterator[str]:
    """Puts the new name of its input into each output's name: `x1=red` becomes `colour=red`."""
    for output in outputs:
        start = output if output in new_names else output.replace("=", "_").partition("_")[0]
        yield new_names.get(start, start) + output[len(start) :]
