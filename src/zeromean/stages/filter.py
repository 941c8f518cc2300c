from typing import Annotated, Self

from msgspec import structs

from zeromean.core.batch import Array, Batch, Flags
from zeromean.core.schema import Schema
from zeromean.core.stage import Names, RowStage, about, several
from zeromean.stages._expression import parsed


class Filter(RowStage, frozen=True):
    """Keep the rows where a condition is true. A row whose condition is missing is dropped."""

    keep: Annotated[str, about("The condition, as in `price > 0 and city != 'Oslo'`.")]
    splits: Annotated[Names, about("The splits to filter. By default all.")] = None

    def __post_init__(self) -> None:
        parsed(self.keep)

    def bound(self, schema: Schema) -> Self:
        return structs.replace(self, keep=parsed(self.keep).with_class_numbers(schema))

    def reads(self, schema: Schema) -> tuple[str, ...]:
        condition = parsed(self.keep)
        result = condition.check(schema)
        if result.dtype != "bool":
            example = f"lower({self.keep}) == 'true'" if result.kind == "text" else f"{self.keep} > 0"
            raise ValueError(f"`keep` must be a condition. Compare it, as in `{example}`.")
        if not condition.columns:
            raise ValueError("`keep` reads no column. Put a name with spaces or signs in backticks, not in quotes.")
        return condition.columns

    def acts_on(self) -> tuple[str, ...]:
        return several(self.splits)

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        from zeromean.expressions import measure_image

        return measure_image(pixels, valid)

    def keeps(self, batch: Batch) -> Flags:
        return parsed(self.keep).holds(batch)

    def formula(self) -> str:
        return f"keep the rows where {self.keep}"
