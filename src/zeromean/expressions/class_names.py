"""Lets `label == 'cat'` mean what it says, where the column holds class numbers."""

from collections.abc import Iterator

from zeromean.core.errors import suggestion
from zeromean.core.schema import Schema
from zeromean.expressions.tree import Call, Constant, ExpressionError, Name, Node


def with_class_numbers(text: str, tree: Node, schema: Schema) -> str:
    """The text, with each class name that is compared with its column replaced by its number."""
    numbers = dict(_class_names(tree, schema))
    for constant in sorted(numbers, key=lambda constant: -constant.start):
        text = f"{text[: constant.start]}{numbers[constant]} {text[constant.start + len(constant.source) :]}"
    return text.rstrip()


def _class_names(node: Node, schema: Schema) -> Iterator[tuple[Constant, int]]:
    if not isinstance(node, Call):
        return
    for argument in node.arguments:
        yield from _class_names(argument, schema)
    columns = [schema.get(argument.column) for argument in node.arguments if isinstance(argument, Name)]
    classes = next((column.names for column in columns if column and not column.shape), ())
    if node.function not in ("==", "!=", "in") or not classes:
        return
    for argument in node.arguments:
        if isinstance(argument, Constant) and isinstance(argument.value, str):
            if argument.value not in classes:
                raise ExpressionError(f"there is no class {argument.source}.", suggestion(argument.value, classes))
            yield argument, classes.index(argument.value)
