from typing import Annotated, Literal

import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph, log1p
from zeromean.core.schema import Column
from zeromean.core.stage import Params, ValueStage, about
from zeromean.stages._box_cox import best_exponent, box_cox
from zeromean.summaries.rounded_counts import RoundedCounts, Tally


class Power(ValueStage, frozen=True):
    """Make values more nearly normal, like PowerTransformer(standardize=False). The exponent is fitted on train."""

    keeps_order = True

    method: Annotated[Literal["yeo-johnson", "box-cox"], about("`box-cox` needs values above 0.")] = "yeo-johnson"

    def elementwise(self) -> bool:
        return True

    def needs(self, column: Column) -> type[RoundedCounts]:
        return RoundedCounts

    def fit(self, summary: RoundedCounts) -> Params:
        exponents = []
        for channel, tally in enumerate(summary.channels):
            try:
                exponents.append(self._exponent(tally))
            except BadValues as error:
                raise BadValues(channel, error.fact, error.remedy) from None
        return {"exponent": np.array(exponents)}

    def _exponent(self, tally: Tally) -> float:
        logs = self._logs(tally.values[:, None])[:, 0]
        if len(logs) < 2:
            return 1.0
        exponent = best_exponent(logs, tally.values < 0, tally.counts)
        # For values far from 0, such as years, the best exponent can round them all to one number.
        if self._resolution(tally, exponent) < 1e-10:
            while self._resolution(tally, exponent) < 1e-4 and abs(exponent - 1) > 0.01:
                exponent = (exponent + 1) / 2
        return exponent

    def _resolution(self, tally: Tally, exponent: float) -> float:
        """The span of the results, as a share of their size."""
        ends = self.apply(tally.values[[0, -1]], np.array(exponent))
        return float(np.ptp(ends) / np.abs(ends).max())

    def _logs(self, values: Floats) -> Floats:
        if self.method == "yeo-johnson":
            return np.log1p(np.abs(values))
        undefined = values <= 0
        if undefined.any():
            first = tuple(np.argwhere(undefined)[0])
            fact = f"holds {values[first]:g}, and Box-Cox needs values above 0."
            raise BadValues(int(first[-1]), fact, "Use `method: yeo-johnson`, or set `columns`.")
        return np.log(values)

    def apply(self, values: Floats, exponent: Floats) -> Floats:
        if self.method == "box-cox":
            return box_cox(self._logs(values), exponent)
        return np.copysign(box_cox(self._logs(values), np.where(values < 0, 2 - exponent, exponent)), values)

    def invert(self, values: Floats, exponent: Floats) -> Floats:
        """A value that no input could have given comes back as missing."""
        if self.method == "box-cox":
            return np.exp(_inverse_box_cox(values, exponent))
        logs = _inverse_box_cox(np.abs(values), np.where(values < 0, 2 - exponent, exponent))
        return np.copysign(np.expm1(logs), values)

    def onnx(self, graph: Graph, values: str, column: Column, exponent: Floats) -> str:
        if self.method == "box-cox":
            return _onnx_box_cox(graph, graph.op("Log", values), graph.op("Identity", exponent))
        is_negative = graph.op("Less", values, 0.0)
        logs = log1p(graph, graph.op("Abs", values))
        sizes = _onnx_box_cox(graph, logs, graph.op("Where", is_negative, 2 - exponent, exponent))
        return graph.op("Where", is_negative, graph.op("Neg", sizes), sizes)

    def formula(self) -> str:
        if self.method == "box-cox":
            return "(x^exponent - 1) / exponent"
        return "((1 + x)^p - 1) / p, with p = exponent; below 0, -((1 - x)^p - 1) / p, with p = 2 - exponent"


def _inverse_box_cox(results: Floats, exponent: Floats) -> Floats:
    """The logarithms that `box_cox` was given."""
    products = results * exponent
    logs = np.log1p(np.where(products > -1, products, np.nan)) / np.where(exponent == 0, 1.0, exponent)
    return np.where(exponent == 0, results, logs)


def _onnx_box_cox(graph: Graph, logs: str, exponent: str) -> str:
    """ONNX has no expm1. Near 0, where Exp would lose the digits, the start of the series stands in."""
    product = graph.op("Mul", logs, exponent)
    series = graph.op("Mul", logs, graph.op("Add", 1.0, graph.op("Mul", product, 0.5)))
    direct = graph.op("Div", graph.op("Sub", graph.op("Exp", product), 1.0), exponent)
    return graph.op("Where", graph.op("Less", graph.op("Abs", product), 1e-5), series, direct)
