from typing import Annotated

from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Names, Params, TableStage, about


class Drop(TableStage, frozen=True):
    """Remove columns. If no earlier stage needs a column, `drop` in load is faster."""

    drops = True

    columns: Annotated[Names, about("Names or globs. Required.")] = None

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError("needs `columns`, as in `drop: {columns: [name, ticket]}`.")

    def accepts(self, column: Column) -> bool:
        return column.role != "id" and len(column.shape) < 2 and not column.is_ragged

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        return {}

    def formula(self) -> str:
        return "leave out"
