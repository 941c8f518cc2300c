import math
from typing import Annotated

from msgspec import Meta

from zeromean.core.batch import Batch, Cells
from zeromean.core.graph import Graph, side_by_side
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Length, Names, Params, TableStage, about


class Stack(TableStage, frozen=True):
    """Join columns into one vector for each row, like the rows of scikit-learn's X, or into an image."""

    together = True

    columns: Annotated[
        Names, about("Names or globs. By default every numeric, boolean and encoded column, but no id, key or target.")
    ] = None
    into: Annotated[str, Meta(min_length=1), about("The new column's name.")] = "features"
    shape: Annotated[
        Annotated[tuple[Length, ...], Meta(min_length=2, max_length=3)] | None,
        about("For columns that are pixels, the image's shape: [height, width], or [height, width, channels]."),
    ] = None

    def accepts(self, column: Column) -> bool:
        return (column.kind == "number" or column.dtype == "bool") and not column.shape

    def by_default(self, column: Column) -> bool:
        return column.role in ("feature", "category")

    def _image_shape(self) -> tuple[int, ...]:
        return (*self.shape, 1)[:3] if self.shape else ()

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        stacked = Column(kind="number", scaled=True, gaps=any(column.gaps for column in columns.values()))
        if self.shape is None:
            return {self.into: stacked.but(shape=(len(columns),), names=tuple(columns))}
        if math.prod(self.shape) != len(columns):
            raise ValueError(
                f"`shape` takes {math.prod(self.shape):,} columns, but there are {len(columns):,}. "
                "Choose the pixels with `columns` or `except`."
            )
        return {self.into: stacked.but(shape=self._image_shape())}

    def apply(self, batch: Batch) -> Batch:
        values = batch.floats(list(batch.columns))
        return Batch({self.into: values.reshape(len(batch), *self._image_shape()) if self.shape else values})

    def invert(self, batch: Batch, columns: Schema) -> dict[str, Cells]:
        values = batch.columns[self.into].reshape(len(batch), -1)
        return dict(zip(columns, values.T, strict=True))

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema) -> list[str]:
        matrix = side_by_side(graph, list(values.values()))
        return [graph.op("Reshape", matrix, [-1, *self._image_shape()]) if self.shape else matrix]
