from typing import Annotated

import numpy as np
from msgspec import Meta

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph
from zeromean.core.schema import Column, Range
from zeromean.core.stage import Params, ValueStage, about
from zeromean.core.wording import number
from zeromean.summaries import Quantiles

Share = Annotated[float, Meta(ge=0, le=1)]


class Clip(ValueStage, frozen=True):
    """Limit values to a range: between fixed bounds, or between two quantiles of train."""

    scales, keeps_order = False, True

    quantiles: Annotated[tuple[Share, Share] | None, about("The quantiles to clip at, as in `[0.01, 0.99]`.")] = None
    to: Annotated[
        tuple[float | None, float | None] | None, about("Fixed bounds, as [low, high]. `null` means no bound.")
    ] = None

    def __post_init__(self) -> None:
        if (self.quantiles is None) == (self.to is None):
            raise ValueError("give either `quantiles: [0.01, 0.99]` or `to: [low, high]`.")
        low, high = self.quantiles or self._bounds()
        if not low < high:
            raise ValueError("the bounds are [low, high], with low below high.")

    def _bounds(self) -> Range:
        low, high = self.to or (None, None)
        largest = float(np.finfo(np.float64).max)  # JSON has no infinity
        return -largest if low is None else max(low, -largest), largest if high is None else min(high, largest)

    def needs(self, column: Column) -> type[Quantiles] | None:
        return Quantiles if self.quantiles else None

    def fit(self, summary: Quantiles) -> Params:
        low, high = summary.at(self.quantiles or ())
        return {"low": low, "high": high, "rank-error": summary.rank_error}

    def given(self, column: Column, stats: Params) -> Params:
        return dict(zip(("low", "high"), self._bounds(), strict=True))

    def apply(self, values: Floats, low: Floats, high: Floats) -> Floats:
        return np.clip(values, low, high)

    def elementwise(self) -> bool:
        return True

    def onnx(self, graph: Graph, values: str, column: Column, low: Floats, high: Floats) -> str:
        """Not ONNX's Clip, since runtimes disagree on what it makes of NaN."""
        raised = graph.op("Where", graph.op("Less", values, low), low, values)
        return graph.op("Where", graph.op("Greater", raised, high), high, raised)

    def range_after(self, before: Range | None) -> Range | None:
        return before if self.quantiles else self._bounds()

    def formula(self) -> str:
        if self.to is None:
            return f"min(max(x, low), high), at the quantiles {list(self.quantiles or ())}"
        low, high = self.to
        raised = "x" if low is None else f"max(x, {number(low)})"
        return raised if high is None else f"min({raised}, {number(high)})"
