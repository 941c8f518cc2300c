"""Finds the mistakes in an expression before any row is read."""

from zeromean.core import arrow
from zeromean.core.errors import BadValues, suggestion
from zeromean.core.schema import Schema
from zeromean.dates import check_format, read_dates
from zeromean.expressions.functions import CALLABLES, FUNCTIONS, Type
from zeromean.expressions.tree import Call, Constant, ExpressionError, Name, Node

_MAX_INTEGER = 10**6
_NOUNS = {"number": "a number", "condition": "a condition", "text": "text", "image": "an image"}
#: What people type out of habit from Python and pandas, and the function to suggest.
_OTHER_NAMES = {
    "len": "length",
    "ln": "log",
    "isna": "missing",
    "isnull": "missing",
    "isnan": "missing",
    "fillna": "coalesce",
    "float": "number",
    "int": "floor",
    "str": "text",
    "split": "part",
}


def check_calls(node: Node) -> None:
    """What needs no schema: each function exists, and gets as many arguments as it takes."""
    if not isinstance(node, Call):
        return
    if node.function not in CALLABLES:
        meant = _OTHER_NAMES.get(node.function, node.function)
        raise ExpressionError(f"there is no function {node.function!r}.", suggestion(meant, FUNCTIONS))
    function, count = CALLABLES[node.function], len(node.arguments)
    if count < len(function.takes) - function.optional or (count > len(function.takes) and not function.repeats):
        takes = ", ".join(kind.removeprefix("constant ") for kind in function.takes)
        usage = f"{node.function}({takes}{', ...' if function.repeats else ''})"
        remedy = "List some values." if node.function == "in" else f"Write {usage}."
        raise ExpressionError(f"{node.source!r} has the wrong number of arguments.", remedy)
    for index, argument in enumerate(node.arguments):
        if function.parameter(index).startswith("constant"):
            _check_constant(node, index, function.parameter(index))
        check_calls(argument)
    if node.function == "timestamp":
        _check_date(*node.arguments)


def _check_date(date: Node, format: Node | None = None) -> None:
    formats = [str(format.value)] if isinstance(format, Constant) else []
    for text in formats:
        check_format(text)
    if isinstance(date, Constant) and isinstance(date.value, str):
        try:
            read_dates(arrow.strings([date.value]), formats)
        except BadValues:
            raise ExpressionError(f"{date.source} is not a clear date.", "Write it as '2024-01-31'.") from None


def _check_constant(call: Call, index: int, wanted: Type) -> None:
    argument = call.arguments[index]
    value = argument.value if isinstance(argument, Constant) else None
    if wanted == "constant integer":
        fits = type(value) is int and abs(value) <= _MAX_INTEGER
        remedy = "Write a whole number there, up to a million."
    elif wanted == "constant text":
        # Only what `replace` puts in may be empty.
        fits = isinstance(value, str) and (value != "" or index == 2)
        remedy = "Write some text in quotes there."
    else:
        fits = value is not None
        remedy = "List numbers, or texts in quotes. For a missing value, use `missing(x)`."
    if not fits:
        raise ExpressionError(f"{call.source!r} cannot take {argument.source}.", remedy)


def type_of(node: Node, schema: Schema) -> Type | None:
    """`number`, `condition`, `text` or `image`. A bare `None` has no type, and fits anywhere."""
    if isinstance(node, Name):
        return _type_of_column(node.column, schema)
    if isinstance(node, Constant):
        by_class: dict[type, Type] = {bool: "condition", int: "number", float: "number", str: "text"}
        return by_class.get(type(node.value))

    function = CALLABLES[node.function]
    same_typed: list[tuple[Node, Type | None]] = []
    for index, argument in enumerate(node.arguments):
        wanted, found = function.parameter(index), type_of(argument, schema)
        if wanted.endswith("value"):
            same_typed.append((argument, found))
        elif not wanted.startswith("constant"):
            _check_argument(node, argument, found, wanted)
    shared = _shared_type(node, same_typed)
    has_constant = any(isinstance(argument, Constant) for argument in node.arguments)
    if node.function in ("<", "<=", ">", ">=") and shared == "text" and not has_constant:
        remedy = "Put each side in timestamp(...) if they are dates, or in number(...)."
        raise ExpressionError(f"{node.source!r} would compare two texts by the alphabet.", remedy)
    if function.gives != "value":
        return function.gives
    return "number" if node.function == "+" and shared == "condition" else shared


def _type_of_column(name: str, schema: Schema) -> Type:
    if name not in schema:
        if name.title() in ("True", "False", "None"):
            raise ExpressionError(f"there is no column {name!r}.", f"Did you mean {name.title()}?")
        raise ExpressionError(f"there is no column {name!r}.", suggestion(name, schema))
    column = schema[name]
    if column.on_grid:
        return "image"
    if not column.shape and column.dtype == "bool":
        return "condition"
    if not column.shape and column.kind in ("number", "labels"):
        return "number"
    if column.kind == "text" or column.dtype.startswith(("date", "time")):
        return "text"
    holds = "several values in each row" if column.shape else column.dtype
    raise ExpressionError(f"column {name!r} holds {holds}.", "An expression reads numbers, text and images.")


def _check_argument(call: Call, argument: Node, found: Type | None, wanted: Type) -> None:
    if found == wanted or (found, wanted) == ("condition", "number") or (found is None and wanted != "image"):
        return
    fact = f"in {call.source!r}, {argument.source} is {_NOUNS.get(found or '', 'no value')}, not {_NOUNS[wanted]}."
    raise ExpressionError(fact, _conversion(argument, found, wanted))


def _conversion(node: Node, found: Type | None, wanted: Type) -> str:
    """The remedy for an argument of the wrong type."""
    if found == "image":
        return f"Measure it, as in mean({node.source}) or width({node.source})."
    if wanted == "image":
        return "It measures one picture. For a column's own mean or spread, see `fit-stats`."
    if wanted == "condition":
        example = f"lower({node.source}) == 'true'" if found == "text" else f"{node.source} != 0"
        return f"Compare it, as in {example}."
    if wanted == "number":
        return f"Write number({node.source}) if it spells a number, or timestamp({node.source}) if it is a date."
    return f"Write text({node.source}), or keep the column as typed with `types` in load."


def _shared_type(call: Call, arguments: list[tuple[Node, Type | None]]) -> Type | None:
    """The common type of the `value` arguments."""
    types = {found for _, found in arguments if found}
    if call.function in ("==", "!=") and any(found is None for _, found in arguments):
        raise ExpressionError(f"{call.source!r} is never true or false.", "Write `missing(x)` or `not missing(x)`.")
    if not types:
        return None
    if types == {"condition"}:
        return "condition"
    # A constant is what the user typed, so the remedy is for the other side.
    constants = {found for argument, found in arguments if isinstance(argument, Constant) and found}
    wanted: Type = "text" if "text" in (constants or types) else "number"
    for argument, found in arguments:
        spells_truth = found == "text" and constants == {"condition"}
        _check_argument(call, argument, found, "condition" if spells_truth else wanted)
    return wanted
