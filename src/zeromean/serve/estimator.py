"""A transform as a step of a scikit-learn `Pipeline`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin

from zeromean.core.batch import Array, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Schema
from zeromean.plan.output import values_in
from zeromean.serve import frames

if TYPE_CHECKING:
    from zeromean.serve.transform import Transform


class FittedTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives the numeric features as a matrix, and never the id or the target. `fit` keeps the build's fit.

    It takes a table, an array whose columns are `feature_names_in_`, or a sequence of images.
    """

    def __init__(self, fitted: "Transform") -> None:
        self.fitted = fitted

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.allow_nan, tags.input_tags.string = False, True, True
        return tags

    @property
    def feature_names_in_(self) -> Array:
        return np.array([name for name, column in self.fitted.plan.loaded.items() if column.role == "feature"], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    @property
    def _features(self) -> Schema:
        return {
            name: column
            for name, column in self.fitted.params.written.items()
            if column.role in ("feature", "category") and (column.kind == "number" or column.dtype == "bool")
        }

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names: list[str] = []
        for name, column in self._features.items():
            names += (column.names or [f"{name}{at}" for at in range(values_in(column))]) if column.shape else [name]
        return np.array(names, object)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Array:
        if not len(X):
            return np.empty((0, len(self.get_feature_names_out())))
        if self.fitted.takes_images:
            return np.array([self.fitted.apply(sample)["image"].ravel() for sample in X])
        given = {
            name: cells for name, cells in self._columns(X).items() if name not in self.fitted.pipeline.load.targets
        }
        table = self.fitted.apply_table(pa.table(given))
        if absent := [name for name in self._features if name not in table.column_names]:
            raise ZeromeanError(f"the column {listed(absent)} is missing. It is one of the features.")
        matrix = np.column_stack([frames.to_floats(name, table[name].combine_chunks()) for name in self._features])
        is_all_scaled = all(column.scaled for column in self._features.values())
        return matrix.astype(self.fitted.pipeline.write.dtype) if is_all_scaled else matrix

    def _columns(self, X: Any) -> dict[str, Cells]:
        """By name where there are names, else by position."""
        if hasattr(X, "columns") and not all(isinstance(name, int) for name in X.columns):
            return frames.Frame(X).columns
        rows, names = X if isinstance(X, np.ndarray) else np.array(X, object), self.feature_names_in_
        if rows.shape[1:] != names.shape:
            raise ZeromeanError(f"this takes rows of {listed(names)}, not an array of shape {rows.shape}.")
        return {name: pa.array(cells, from_pandas=True) for name, cells in zip(names, rows.T, strict=True)}

    def inverse_transform(self, X: Any) -> Array:
        """The features in the units and the order that were loaded. With text among them, an array of objects."""
        matrix, features = np.asarray(X, np.float64), self._features
        edges = np.cumsum([values_in(column) for column in features.values()])
        if matrix.shape[1:] != (edges[-1],):
            raise ZeromeanError(f"this takes rows of {edges[-1]} features, not an array of shape {matrix.shape}.")
        if self.fitted.takes_images:
            height, width, channels = (length or 1 for length in features["image"].shape)
            is_chw = self.fitted.pipeline.write.layout == "chw"
            images = matrix.reshape(-1, *((channels, height, width) if is_chw else (height, width, channels)))
            return np.asarray(self.fitted.invert({"image": images})["image"])
        blocks = zip(features.items(), np.split(matrix, edges[:-1], 1), strict=True)
        back = self.fitted.invert({name: block if column.shape else block[:, 0] for (name, column), block in blocks})
        return np.column_stack([back[name] for name in self.feature_names_in_ if name in back])
