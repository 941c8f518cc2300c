"""An expression as ONNX operators. They cover numbers and conditions, and tell whether two texts are equal."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from zeromean.core.graph import Graph, NoOperator, log1p, text_constant
from zeromean.core.schema import Schema
from zeromean.expressions.checking import type_of
from zeromean.expressions.tree import Call, Constant, Name, Node

_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "floor": "Floor",
    "ceil": "Ceil",
    "sin": "Sin",
    "cos": "Cos",
}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


class Translator:
    """Adds expressions to a graph, in which each column of `schema` has its entry in `values`."""

    def __init__(self, graph: Graph, values: dict[str, str], schema: Schema) -> None:
        self._graph, self._op, self._values, self._schema = graph, graph.op, values, schema

    def value(self, node: Node, is_text: bool = False) -> str:
        """`is_text` gives a bare `None` its type."""
        if isinstance(node, Name):
            column = self._schema[node.column]
            if column.shape or column.kind not in ("number", "text"):
                raise NoOperator(f"ONNX expressions read only numbers and text, and {node.column!r} is neither")
            return self._values[node.column]
        if isinstance(node, Constant):
            if is_text or isinstance(node.value, str):
                return self._op("Identity", text_constant(str(node.value or "")))
            return self._op("Identity", np.nan if node.value is None else float(node.value))
        if any(type_of(argument, self._schema) == "text" for argument in node.arguments):
            return self._of_text(node)
        result = self._of_numbers(node, [self.value(argument) for argument in node.arguments])
        return self._op("Where", self._op("IsInf", result), np.nan, result)

    def _of_text(self, call: Call) -> str:
        def is_missing(text: str) -> str:
            return self._op("Equal", text, text_constant(""))

        if call.function == "if":
            test = self.value(call.arguments[0])
            is_true = self._op("Equal", test, 1.0)
            chosen = self._op("Where", is_true, *(self.value(branch, is_text=True) for branch in call.arguments[1:]))
            return self._op("Where", self._op("IsNaN", test), text_constant(""), chosen)
        return self._of_any_type(call, [self.value(argument, True) for argument in call.arguments], is_missing)

    def _of_any_type(self, call: Call, operands: list[str], is_missing: Callable[[str], str]) -> str:
        """The functions that are the same for numbers and text."""
        op = self._op
        first, *others = operands
        if call.function == "missing":
            return self._graph.cast(is_missing(first))
        if call.function == "coalesce":
            return reduce(lambda kept, following: op("Where", is_missing(kept), following, kept), operands)
        if call.function not in ("==", "!=", "in"):
            raise NoOperator(f"ONNX has no operator for {call.source!r}")
        equal = self._any([op("Equal", first, other) for other in others])
        holds = self._graph.cast(op("Not", equal) if call.function == "!=" else equal)
        varying = [
            value for value, node in zip(operands, call.arguments, strict=True) if not isinstance(node, Constant)
        ]
        return op("Where", self._any(list(map(is_missing, varying or operands))), np.nan, holds)

    def _of_numbers(self, call: Call, operands: list[str]) -> str:
        op, function, first = self._op, call.function, operands[0]
        if function in _OPERATORS:
            return op(_OPERATORS[function], *operands)
        if function in _COMPARISONS:
            return self._unless_missing(self._graph.cast(op(_COMPARISONS[function], *operands)), operands)
        if function in ("**", "min", "max"):
            return self._unless_missing(op("Pow" if function == "**" else function.title(), *operands), operands)
        if function in ("and", "or"):
            decisive = float(function == "or")
            is_decided = self._any([op("Equal", operand, decisive) for operand in operands])
            return op("Where", is_decided, decisive, op("Mul", *operands))
        if function == "not":
            return op("Sub", 1.0, first)
        if function == "if":
            return self._unless_missing(op("Where", op("Equal", first, 1.0), *operands[1:]), [first])
        if function == "%":
            return self._remainder(*operands)
        if function == "//":
            return op("Round", op("Div", op("Sub", first, self._remainder(*operands)), operands[1]))
        if function == "round":
            digits: Any = call.arguments[-1].value if isinstance(call.arguments[-1], Constant) and operands[1:] else 0
            scale, unscale = ("Mul", "Div") if digits >= 0 else ("Div", "Mul")
            unit = 10.0 ** min(abs(digits), 308)
            return op(unscale, op("Round", op(scale, first, unit)), unit)
        if function in ("log2", "log10"):
            return op("Div", op("Log", first), math.log(int(function[3:])))
        if function == "log1p":
            return log1p(self._graph, first)
        if function == "radians":
            return op("Mul", first, math.pi / 180)
        if function == "tan":
            return op("Div", op("Sin", first), op("Cos", first))
        return self._of_any_type(call, operands, lambda number: op("IsNaN", number))

    def _remainder(self, dividend: str, divisor: str) -> str:
        """ONNX's takes the sign of the dividend, and Python's that of the divisor."""
        rest = self._op("Mod", dividend, divisor, fmod=1)
        signs_differ = self._op("Less", self._op("Mul", rest, divisor), 0.0)
        return self._op("Where", signs_differ, self._op("Add", rest, divisor), rest)

    def _any(self, flags: list[str]) -> str:
        return reduce(lambda first, second: self._op("Or", first, second), flags)

    def _unless_missing(self, result: str, operands: list[str]) -> str:
        return self._op("Where", self._any([self._op("IsNaN", operand) for operand in operands]), np.nan, result)
