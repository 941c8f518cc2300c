"""Every operator and function of the language: what it takes, what it gives, and how it is computed."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Cells, Floats
from zeromean.dates import read_dates
from zeromean.expressions import values
from zeromean.expressions.images import MEASURES
from zeromean.expressions.values import Values, all_text, condition, numbers, texts

#: `value` is a type variable: any type, but the same for all such arguments and for a result of that type.
#: A `constant` argument must be a literal, and reaches the function as a Python value.
Type: TypeAlias = Literal[
    "number", "condition", "text", "image", "value", "constant text", "constant integer", "constant value"
]


class Function(NamedTuple):
    compute: Callable[..., Values]
    takes: tuple[Type, ...]
    gives: Type
    #: How many of the last arguments may be left out.
    optional: int = 0
    #: Whether the last argument may be given any number of times.
    repeats: bool = False

    def parameter(self, index: int) -> Type:
        return self.takes[min(index, len(self.takes) - 1)]


def _math(compute: Callable[..., Floats], count: int = 1) -> Function:
    takes: tuple[Type, ...] = ("number",)
    return Function(lambda *operands: compute(*map(numbers, operands)), takes * count, "number")


def _add(left: Values, right: Values) -> Values:
    if all_text(left, right):
        return pc.binary_join_element_wise(texts(left), texts(right), values.scalar(""))
    return numbers(left) + numbers(right)


def _power(base: Floats, exponent: Floats) -> Floats:
    # IEEE 754 makes 1 of both 1 ** NaN and NaN ** 0.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


def _remainder(dividend: Values, divisor: Values) -> Values:
    if values.is_text(dividend) or dividend.dtype != object:
        return np.remainder(numbers(dividend), numbers(divisor))
    # A long integer stays exact only beside another integer.
    exact_divisors = [int(number) if number % 1 == 0 else number for number in divisor.tolist()]
    return numbers(dividend % np.array([number or np.nan for number in exact_divisors], object))


def _extreme(pick: np.ufunc, *operands: Values) -> Floats:
    return reduce(pick, map(numbers, operands))


def _round(operand: Values, digits: int = 0) -> Floats:
    return np.round(numbers(operand), digits)


def _compare(name: str, left: Values, right: Values) -> Floats:
    """`name` is that of the function in both NumPy and Arrow."""
    if all_text(left, right):
        return values.of_arrow(pc.call_function(name, [texts(left), texts(right)]))
    left, right = (numbers(side) if values.is_text(side) else side for side in (left, right))
    return condition(getattr(np, name)(left, right), left, right)


def _comparison(name: str) -> Function:
    return Function(partial(_compare, name), ("value", "value"), "condition")


def _is_in(operand: Values, *choices: Any) -> Floats:
    if isinstance(choices[0], str):
        return condition(arrow.flags(pc.is_in(texts(operand), arrow.strings(choices))), operand)
    if values.is_text(operand) or operand.dtype != object:
        return condition(np.isin(numbers(operand), np.array(choices, np.float64)), operand)
    chosen = set(choices)
    return condition(np.array([number in chosen for number in operand], bool), operand)


def _connective(decisive: float, left: Values, right: Values) -> Floats:
    """Three-valued logic, as in SQL: one false side decides `and`, and one true side `or`, whatever the other is."""
    left, right = numbers(left), numbers(right)
    return np.where((left == decisive) | (right == decisive), decisive, left * right)


def _choose(test: Values, if_true: Values, if_false: Values) -> Values:
    test = numbers(test)
    if all_text(if_true, if_false):
        return pc.if_else(values.to_flags(test), texts(if_true), texts(if_false))
    return np.where(np.isnan(test), np.nan, np.where(test == 1, numbers(if_true), numbers(if_false)))


def _coalesce(*operands: Values) -> Values:
    if all_text(*operands):
        return pc.coalesce(*map(texts, operands))
    return reduce(lambda first, second: np.where(np.isnan(first), second, first), map(numbers, operands))


def _text_to_text(compute: Callable[..., Cells], *constants: Type, optional: int = 0) -> Function:
    return Function(lambda operand, *options: compute(texts(operand), *options), ("text", *constants), "text", optional)


def _text_test(compute: Callable[[Cells, str], Cells]) -> Function:
    def test(operand: Values, pattern: str) -> Floats:
        return values.of_arrow(compute(texts(operand), pattern))

    return Function(test, ("text", "constant text"), "condition")


def _part(cells: Cells, separator: str, index: int) -> Cells:
    """`text.split(separator)[index]`, and missing where there is no such part."""
    parts = pc.split_pattern(cells, separator)
    offsets = arrow.numbers(parts.offsets)[0].astype(np.int64)
    starts, ends = offsets[:-1], offsets[1:]
    positions = (starts if index >= 0 else ends) + index
    return parts.values.take(arrow.from_numpy(positions, (starts <= positions) & (positions < ends)))


def _number(operand: Values) -> Floats:
    """Text that is not a plain number is missing."""
    cells = pc.utf8_trim_whitespace(texts(operand))
    is_number = arrow.flags(pc.match_substring_regex(cells, r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"))
    return values.of_arrow(arrow.without(cells, ~is_number).cast(pa.float64()))


def _timestamp(operand: Values, *formats: str) -> Floats:
    return read_dates(operand if values.is_text(operand) else numbers(operand), formats).seconds()


def _measure(index: int, measures: Floats) -> Floats:
    return measures[:, index]


OPERATORS = {
    "+": Function(_add, ("value", "value"), "value"),
    "-": _math(np.subtract, 2),
    "*": _math(np.multiply, 2),
    "/": _math(np.divide, 2),
    "//": _math(np.floor_divide, 2),
    "%": Function(_remainder, ("number", "number"), "number"),
    "**": _math(_power, 2),
    "==": _comparison("equal"),
    "!=": _comparison("not_equal"),
    "<": _comparison("less"),
    "<=": _comparison("less_equal"),
    ">": _comparison("greater"),
    ">=": _comparison("greater_equal"),
    "in": Function(_is_in, ("value", "constant value"), "condition", repeats=True),
    "and": Function(partial(_connective, 0.0), ("condition", "condition"), "condition"),
    "or": Function(partial(_connective, 1.0), ("condition", "condition"), "condition"),
    "not": Function(lambda operand: 1 - numbers(operand), ("condition",), "condition"),
    "if": Function(_choose, ("condition", "value", "value"), "value"),
}
FUNCTIONS = {
    "abs": _math(np.abs),
    "sqrt": _math(np.sqrt),
    "exp": _math(np.exp),
    "log": _math(np.log),
    "log1p": _math(np.log1p),
    "log2": _math(np.log2),
    "log10": _math(np.log10),
    "floor": _math(np.floor),
    "ceil": _math(np.ceil),
    "round": Function(_round, ("number", "constant integer"), "number", optional=1),
    "min": Function(partial(_extreme, np.minimum), ("number", "number"), "number", repeats=True),
    "max": Function(partial(_extreme, np.maximum), ("number", "number"), "number", repeats=True),
    "radians": _math(np.radians),
    "sin": _math(np.sin),
    "cos": _math(np.cos),
    "tan": _math(np.tan),
    "asin": _math(np.arcsin),
    "acos": _math(np.arccos),
    "atan2": _math(np.arctan2, 2),
    "missing": Function(lambda operand: condition(values.missing(operand)), ("value",), "condition"),
    "coalesce": Function(_coalesce, ("value", "value"), "value", repeats=True),
    "number": Function(_number, ("text",), "number"),
    "text": Function(texts, ("value",), "text"),
    "timestamp": Function(_timestamp, ("value", "constant text"), "number", optional=1),
    "length": Function(lambda operand: values.of_arrow(pc.utf8_length(texts(operand))), ("text",), "number"),
    "lower": _text_to_text(pc.utf8_lower),
    "upper": _text_to_text(pc.utf8_upper),
    "strip": _text_to_text(pc.utf8_trim_whitespace),
    "replace": _text_to_text(pc.replace_substring, "constant text", "constant text"),
    "slice": _text_to_text(pc.utf8_slice_codeunits, "constant integer", "constant integer", optional=1),
    "part": _text_to_text(_part, "constant text", "constant integer"),
    "contains": _text_test(pc.match_substring),
    "startswith": _text_test(pc.starts_with),
    "endswith": _text_test(pc.ends_with),
    **{name: Function(partial(_measure, index), ("image",), "number") for index, name in enumerate(MEASURES)},
}
CALLABLES = OPERATORS | FUNCTIONS
