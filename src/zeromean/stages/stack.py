from typing import Annotated

from msgspec import Meta

from zeromean.core.batch import Batch, Cells
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Params, TableStage, about


class Stack(TableStage, frozen=True):
    """Join columns into one vector column: by default the numeric features and the encoded categories."""

    together = True

    into: Annotated[str, Meta(min_length=1), about("The new column's name.")] = "features"

    def accepts(self, column: Column) -> bool:
        return column.kind == "number" and not column.shape

    def by_default(self, column: Column) -> bool:
        return column.role in ("feature", "category")

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        gaps = any(column.gaps for column in columns.values())
        return {self.into: Column(kind="number", shape=(len(columns),), scaled=True, gaps=gaps, names=tuple(columns))}

    def apply(self, batch: Batch) -> Batch:
        return Batch({self.into: batch.floats(list(batch.columns))})

    def invert(self, batch: Batch, columns: Schema) -> dict[str, Cells]:
        return dict(zip(columns, batch.columns[self.into].T, strict=True))
