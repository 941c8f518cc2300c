import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph, log1p
from zeromean.core.schema import Column
from zeromean.core.stage import ValueStage


class Log1p(ValueStage, frozen=True):
    """Compress a long right tail: log(1 + x)."""

    def apply(self, values: Floats) -> Floats:
        undefined = values <= -1
        if undefined.any():
            first = tuple(np.argwhere(undefined)[0])
            fact = f"holds {values[first]:g}, and log(1 + x) needs x above -1. Clip it first, or set `columns`."
            raise BadValues(int(first[-1]), fact)
        return np.log1p(values)

    def invert(self, values: Floats) -> Floats:
        return np.expm1(values)

    def elementwise(self) -> bool:
        return True

    def onnx(self, graph: Graph, values: str, column: Column) -> str:
        return log1p(graph, values)

    def formula(self) -> str:
        return "log(1 + x)"
