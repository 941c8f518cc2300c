"""The scikit-learn transformer of `Transform.to_sklearn`, and the base class that it shares with `Preprocessor`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.frames import columns_of, library_of

if TYPE_CHECKING:
    from zeromean.serve.transform import Transform

try:
    from sklearn.base import BaseEstimator, TransformerMixin
except ImportError:
    raise ZeromeanError("`Preprocessor` and `to_sklearn` need scikit-learn.", "Run: pip install scikit-learn") from None


class MatrixTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives the numeric features of a `Transform` as a matrix, and never the id or the target."""

    def _transform(self) -> "Transform":
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self._transform().features.names, object)

    def inverse_transform(self, X: Any) -> Array:
        """Returns the features in the units and the order that were loaded. With text, it is an array of objects.

        Args:
            X: A matrix as `transform` returns it.

        >>> from zeromean import Preprocessor
        >>> Preprocessor().fit([[2], [4]]).inverse_transform([[0.0]]).tolist()
        [[3.0]]
        """
        transform = self._transform()
        recovered = transform.features.inverted(np.asarray(X, np.float64))
        columns = [np.asarray(recovered[name]) for name in transform.plan.loaded if name in recovered]
        if len(columns) == 1 and transform.takes_images:
            return columns[0]
        return np.column_stack([column.reshape(len(column), -1) for column in columns])


class FittedTransformer(MatrixTransformer):
    """A `Transform` as a frozen transformer: its `fit` learns nothing.

    It takes a table, an array whose columns are `feature_names_in_`, or a sequence of images or of rows with images.
    """

    def __init__(self, fitted: "Transform") -> None:
        self.fitted = fitted

    def _transform(self) -> "Transform":
        return self.fitted

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string = False, True
        return tags

    @property
    def feature_names_in_(self) -> Array:
        plan = self.fitted.plan
        read = plan.reads()
        needed = (
            name
            for name, column in plan.loaded.items()
            if column.role == "feature" or (column.role == "key" and name in read)
        )
        return np.array(list(needed), object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Array:
        has_names = hasattr(X, "columns") and not all(isinstance(name, int) for name in X.columns)
        if self.fitted.takes_images:
            return self.fitted.features.of_samples(_rows_of(X) if has_names else X)
        columns = columns_of(X) if has_names else self._by_position(X)
        return self.fitted.features.of_table(columns, from_pandas=library_of(X) == "pandas")

    def _by_position(self, X: Any) -> dict[str, Any]:
        rows, names = X if isinstance(X, np.ndarray) else np.array(X, object), self.feature_names_in_
        if not len(rows):
            return {}
        if rows.shape[1:] != names.shape:
            raise ZeromeanError(f"this takes rows of {listed(names)}, not an array of shape {rows.shape}.")
        return dict(zip(names, columns_of(rows).values(), strict=True))


def _rows_of(table: Any) -> list[dict[str, Any]]:
    columns = {name: cells.to_pylist() for name, cells in columns_of(table).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
