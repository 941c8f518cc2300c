"""The ONNX graph that a stage adds its operators to, and helpers that several stages use."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column

_MOST_COMPARED = 200_000


class Graph(Protocol):
    """A graph under construction. A value is known by its name. Numbers are float64; missing is NaN or empty text."""

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Adds an operator. An operand is the name of a value, or a constant."""

    def cast(self, value: str, dtype: Any = np.float64) -> str: ...

    def fill(self, value: str, filler: Any) -> str:
        """`filler` where the value is NaN."""


class NoOperator(ZeromeanError):
    """ONNX cannot do what a stage does. The fact says why."""


def text_constant(text: str) -> Any:
    """Text as an operand, where a plain string would name a value."""
    return np.array([text], object)


def is_missing(graph: Graph, cells: str, column: Column) -> str:
    return graph.op("IsNaN", cells) if column.kind == "number" else graph.op("Equal", cells, text_constant(""))


def index_among(graph: Graph, cells: str, column: Column, known: Sequence[str]) -> str:
    """The index of each cell in `known`, or `len(known)` for a cell that is not there."""
    if len(known) > _MOST_COMPARED:
        raise NoOperator(f"it would compare each row with {len(known):,} values, and the limit is {_MOST_COMPARED:,}")
    spellings = np.array(known, float if column.kind == "number" else object)
    matches = graph.cast(graph.op("Equal", graph.op("Unsqueeze", cells, [1]), spellings), np.float32)
    with_fallback = graph.op("Pad", matches, [0, 0, 0, 1], np.float32(0.5))  # a last column that wins if none matches
    return graph.op("ArgMax", with_fallback, axis=1, keepdims=0)


def side_by_side(graph: Graph, values: Sequence[str]) -> str:
    """Scalar columns as one (rows, columns) matrix."""
    return graph.op("Concat", *(graph.op("Unsqueeze", value, [1]) for value in values), axis=1)


def log1p(graph: Graph, values: str) -> str:
    """ONNX has only Log. Kahan's factor restores the digits of a small x that 1 + x rounds away."""
    rounded = graph.op("Add", values, 1.0)
    factor = graph.op("Div", values, graph.op("Sub", rounded, 1.0))
    logarithm = graph.op("Mul", graph.op("Log", rounded), factor)
    return graph.op("Where", graph.op("Equal", rounded, 1.0), values, logarithm)
