"""An expression, from its text to its values."""

from typing import Any

import numpy as np

from zeromean.core.batch import Batch, Cells, Flags, Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph
from zeromean.core.schema import Column, Schema
from zeromean.expressions import values
from zeromean.expressions.checking import check_calls, type_of
from zeromean.expressions.class_names import with_class_numbers
from zeromean.expressions.functions import CALLABLES
from zeromean.expressions.images import measures_of
from zeromean.expressions.inverse import inverse_steps
from zeromean.expressions.onnx import Translator
from zeromean.expressions.parser import parse
from zeromean.expressions.tree import Constant, ExpressionError, Name, Node, columns_in
from zeromean.expressions.values import Values


class Expression:
    """A formula over the columns of a row. What is missing or not finite gives missing.

    Args:
        text: Such as `log(price / area) if area > 0 else None`.

    Raises:
        ValueError: If the text is not a valid expression.

    >>> batch = Batch({"a": np.array([1.0, 4.0]), "b": np.array([0.0, 2.0])})
    >>> Expression("a / b").evaluate(batch)
    array([nan,  2.])
    >>> Expression("a / b < 3").holds(batch)
    array([False,  True])
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = parse(text)
        check_calls(self.tree)
        #: The names of the columns that it reads.
        self.columns = tuple(dict.fromkeys(columns_in(self.tree)))

    def with_class_numbers(self, schema: Schema) -> str:
        """Its text, with `label == 'cat'` as `label == 0` where `label` holds class numbers."""
        return with_class_numbers(self.text, self.tree, schema)

    def check(self, schema: Schema) -> Column:
        """The column that it gives. Raises ValueError if it does not fit the schema."""
        result = type_of(self.tree, schema)
        if result == "image":
            raise ExpressionError(f"{self.text!r} is a whole image.", f"Measure it, as in mean({self.text}).")
        if result == "text":
            return Column(kind="text", dtype="string", gaps=True)
        if result == "condition":
            return Column(kind="number", dtype="bool", role="category", range=(0.0, 1.0), gaps=True)
        return Column(kind="number", gaps=True)

    def evaluate(self, batch: Batch) -> Cells:
        """One value a row: text as an Arrow array, and else float64 with NaN for missing. A condition is 0 or 1.

        An image column holds either its pixels, or the (rows, 5) results of `measure_image`. Raises
        BadValues, with the column's place in the batch, for a date that cannot be read.
        """
        with np.errstate(all="ignore"):
            result = _evaluate(self.tree, batch)
        return result if values.is_text(result) else np.ascontiguousarray(result, np.float64)

    def holds(self, batch: Batch) -> Flags:
        """Where a condition is true. Where it is missing, it is not."""
        flags: Flags = values.numbers(self.evaluate(batch)) == 1
        return flags

    @property
    def is_invertible(self) -> bool:
        """Whether it is a chain of one-to-one steps on one column."""
        return bool(inverse_steps(self.tree))

    def invert(self, results: Floats) -> Floats:
        """The column's values again, if it `is_invertible`."""
        with np.errstate(all="ignore"):
            for undo in inverse_steps(self.tree) or ():
                results = undo(results)
        return values.finite(results)

    def onnx(self, graph: Graph, inputs: dict[str, str], schema: Schema) -> str:
        """Its value in a graph, given that of each column. Raises NoOperator for what ONNX cannot do."""
        return Translator(graph, inputs, schema).value(self.tree)


def _evaluate(node: Node, batch: Batch) -> Values:
    if isinstance(node, Constant):
        return values.of_constant(node.value, len(batch))
    if isinstance(node, Name):
        return values.of_column(batch, node.column)

    function = CALLABLES[node.function]
    arguments: list[Any] = []
    for index, argument in enumerate(node.arguments):
        parameter = function.parameter(index)
        if parameter.startswith("constant") and isinstance(argument, Constant):
            arguments.append(argument.value)
        elif parameter == "image" and isinstance(argument, Name):
            arguments.append(measures_of(batch, argument.column))
        else:
            arguments.append(_evaluate(argument, batch))
    try:
        result = function.compute(*arguments)
    except BadValues as error:  # only a date can fail to be read
        date = node.arguments[0].source
        remedy = error.remedy if len(arguments) > 1 else f"Give its format, as in timestamp({date}, '%d/%m/%Y')."
        column = list(batch.columns).index(columns_in(node)[0]) if columns_in(node) else 0
        raise BadValues(column, error.fact, remedy) from None
    return result if values.is_text(result) or function.gives == "condition" else values.finite(result)
