"""Undoes an expression that is a chain of one-to-one steps on one column, such as `log(price / 1000)`."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from zeromean.core.batch import Floats
from zeromean.expressions.tree import Call, Constant, Name, Node

Undo: TypeAlias = Callable[[Floats], Floats]

_FUNCTION_INVERSES: dict[str, Undo] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda result: 10.0**result,
    "exp": np.log,
    "sqrt": lambda result: np.square(np.maximum(result, 0)),
    "radians": np.degrees,
}
#: For `x OPERATOR constant`, and for `constant OPERATOR x`.
_OPERATOR_INVERSES: dict[str, tuple[Callable[[Floats, float], Floats], ...]] = {
    "+": (np.subtract, np.subtract),
    "-": (np.add, lambda result, constant: constant - result),
    "*": (np.divide, np.divide),
    "/": (np.multiply, lambda result, constant: constant / result),
}


def inverse_steps(node: Node) -> list[Undo] | None:
    """The steps that lead from the result back to the column, or None if there are none."""
    if not isinstance(node, Call):
        return [] if isinstance(node, Name) else None
    if node.function in _FUNCTION_INVERSES:
        return _then_undo(_FUNCTION_INVERSES[node.function], node.arguments[0])
    if node.function not in _OPERATOR_INVERSES:
        return None
    left, right = node.arguments
    inverse, mirrored = _OPERATOR_INVERSES[node.function]
    if isinstance(left, Constant):
        left, right, inverse = right, left, mirrored
    if not isinstance(right, Constant) or not isinstance(right.value, int | float):
        return None
    constant = float(right.value)
    if constant == 0 and node.function in ("*", "/"):
        return None
    return _then_undo(lambda result: inverse(result, constant), left)


def _then_undo(step: Undo, operand: Node) -> list[Undo] | None:
    rest = inverse_steps(operand)
    return None if rest is None else [step, *rest]
