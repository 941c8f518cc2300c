from typing import Annotated

from msgspec import field

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph
from zeromean.core.schema import MIXED_DEPTHS, Column, Range
from zeromean.core.stage import Params, ValueStage, about, divisor
from zeromean.core.wording import shifted_and_scaled
from zeromean.summaries import Moments


class ToUnitRange(ValueStage, frozen=True):
    """Scale to [0, 1]: pixels by their bit depth, as x / 255 for 8 bits, and other values by train's min and max."""

    from_: Annotated[tuple[float, float] | None, about("The values that become 0 and 1.")] = field(
        default=None, name="from"
    )

    def __post_init__(self) -> None:
        if self.from_ and not self.from_[0] < self.from_[1]:
            raise ValueError("`from` is [low, high], with low below high.")

    def prefers_images(self) -> bool:
        return self.from_ is not None

    def leaves(self, column: Column) -> bool:
        return not self.from_ and column.scaled and column.range == (0, 1)

    def needs(self, column: Column) -> type[Moments] | None:
        return None if self.from_ or column.full_scale is not None else Moments

    def given(self, column: Column, stats: Params) -> Params:
        if column.full_scale == MIXED_DEPTHS and not self.from_:
            raise ValueError("the files differ in depth, so white has no one value. Set `depth: 16` in load.")
        low, high = self.from_ or (0, column.full_scale or 1)
        if column.scaled and column.range == (0, 1) and high - low >= 255:
            raise ValueError(f"the values are from 0 to 1 already, and `from` would divide them by {high - low:g}.")
        return {"low": low, "high": high}

    def fit(self, summary: Moments) -> Params:
        return {"low": summary.min, "high": summary.max}

    def apply(self, values: Floats, low: Floats, high: Floats) -> Floats:
        return (values - low) / divisor(high - low)

    def invert(self, values: Floats, low: Floats, high: Floats) -> Floats:
        return values * divisor(high - low) + low

    def elementwise(self) -> bool:
        return True

    def affine(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return low, divisor(high - low)

    def onnx(self, graph: Graph, values: str, column: Column, low: Floats, high: Floats) -> str:
        return graph.op("Div", graph.op("Sub", values, low), divisor(high - low))

    def range_after(self, before: Range | None) -> Range:
        return 0.0, 1.0

    def formula(self) -> str:
        return "(x - low) / (high - low)"

    def formula_for(self, column: Column) -> str:
        if self.needs(column):
            return "(x - min) / (max - min)"
        low, high = self.from_ or (0, column.full_scale or 1)
        return shifted_and_scaled(low, high - low)
