from typing import Annotated

from zeromean.core.batch import Array, Batch, Flags
from zeromean.core.schema import Schema
from zeromean.core.stage import Names, RowStage, about, several
from zeromean.expressions import Expression, measure_image


class Filter(RowStage, frozen=True):
    """Keep the rows where a condition is true. A row whose condition is missing is dropped."""

    keep: Annotated[str, about("The condition, as in `price > 0 and city != 'Oslo'`.")]
    splits: Annotated[Names, about("The splits to filter. By default all.")] = None

    def __post_init__(self) -> None:
        Expression(self.keep)

    def reads(self, schema: Schema) -> tuple[str, ...]:
        condition = Expression(self.keep)
        if condition.check(schema).dtype != "bool":
            raise ValueError(f"`keep` must be a condition, such as `{self.keep} > 0`.")
        return condition.columns

    def acts_on(self) -> tuple[str, ...]:
        return several(self.splits)

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        return measure_image(pixels, valid)

    def keeps(self, batch: Batch) -> Flags:
        return Expression(self.keep).holds(batch)

    def formula(self) -> str:
        return f"keep the rows where {self.keep}"
