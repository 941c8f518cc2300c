from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph
from zeromean.core.schema import Column, Range
from zeromean.core.stage import Params, ValueStage, about, divisor
from zeromean.stages import _normal
from zeromean.stages._onnx_search import look_up, search_sorted
from zeromean.summaries import Quantiles


class QuantileTransform(ValueStage, frozen=True):
    """Map values to a uniform or normal distribution by their rank in train, like QuantileTransformer."""

    keeps_order = True

    to: Annotated[Literal["uniform", "normal"], about("The output distribution.")] = "uniform"
    count: Annotated[
        int, Meta(ge=2, le=100_000), about("How many quantiles to store. At most as many as train has rows.")
    ] = 1000

    def elementwise(self) -> bool:
        return True

    def needs(self, column: Column) -> type[Quantiles]:
        return Quantiles

    def fit(self, summary: Quantiles) -> Params:
        rows = summary.channels[0].count + summary.channels[0].missing
        # By way of percentages, as in scikit-learn: the last bit decides whether a quantile falls on a tied value.
        shares = np.linspace(0, 1, max(min(self.count, rows), 2)) * 100 / 100
        quantiles = summary.at(shares.tolist())
        return {"quantiles": np.maximum.accumulate(quantiles), "rank-error": summary.rank_error}

    def apply(self, values: Floats, quantiles: Floats) -> Floats:
        shares = np.empty_like(values)
        for channel, knots in enumerate(quantiles.T):
            shares[..., channel] = _shares(values[..., channel], knots)
        return _normal.ppf(shares) if self.to == "normal" else shares

    def invert(self, values: Floats, quantiles: Floats) -> Floats:
        shares = _normal.cdf(values) if self.to == "normal" else values
        steps = np.linspace(0, 1, len(quantiles))
        channels = [np.interp(shares[..., channel], steps, knots) for channel, knots in enumerate(quantiles.T)]
        return np.stack(channels, -1)

    def onnx(self, graph: Graph, values: str, column: Column, quantiles: Floats) -> str:
        from_above = _onnx_position(graph, values, quantiles)
        from_below = _onnx_position(graph, graph.op("Neg", values), -quantiles[::-1])
        last = len(quantiles) - 1.0
        shares = graph.op("Div", graph.op("Add", graph.op("Sub", from_above, from_below), last), 2 * last)
        shares = graph.op("Where", graph.op("GreaterOrEqual", values, quantiles[-1]), 1.0, shares)
        shares = graph.op("Where", graph.op("LessOrEqual", values, quantiles[0]), 0.0, shares)
        return _normal.onnx_ppf(graph, shares) if self.to == "normal" else shares

    def range_after(self, before: Range | None) -> Range:
        return (0.0, 1.0) if self.to == "uniform" else (-5.2, 5.2)

    def formula(self) -> str:
        share = f"the share of train below x, between {self.count} quantiles"
        return f"the normal score of {share}" if self.to == "normal" else share


def _shares(values: Floats, quantiles: Floats) -> Floats:
    if np.isnan(quantiles[0]):  # train had no value
        return np.full_like(values, np.nan)
    steps = np.linspace(0, 1, len(quantiles))
    shares: Floats = np.interp(values, quantiles, steps)
    if (quantiles[1:] == quantiles[:-1]).any():
        # A value that several quantiles share gets the last of their steps from above, and the first from below.
        shares = (shares + np.interp(-values, -quantiles[::-1], steps[::-1])) / 2
        shares[values == quantiles[-1]] = 1.0
        shares[values == quantiles[0]] = 0.0
    return shares


def _onnx_position(graph: Graph, values: str, quantiles: Floats) -> str:
    """Each value's fractional index among the quantiles. It is valid only between the first and the last."""
    index = search_sorted(graph, values, quantiles[1:-1])
    past = graph.op("Sub", values, look_up(graph, quantiles, index))
    width = look_up(graph, divisor(np.diff(quantiles, axis=0)), index)
    return graph.op("Add", graph.cast(index), graph.op("Div", past, width))
