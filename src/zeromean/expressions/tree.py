"""A parsed expression. Each node keeps the text that it came from, for error messages."""

from dataclasses import dataclass
from typing import TypeAlias

Literal: TypeAlias = bool | int | float | str | None


class ExpressionError(ValueError):
    """A mistake in an expression. The stage that holds it knows its place."""

    def __init__(self, fact: str, remedy: str) -> None:
        super().__init__(f"{fact} {remedy}")


@dataclass(frozen=True)
class Constant:
    source: str
    value: Literal
    #: Where its source starts in the expression.
    start: int


@dataclass(frozen=True)
class Name:
    source: str
    column: str


@dataclass(frozen=True)
class Call:
    """A function or an operator, with its arguments."""

    source: str
    function: str
    arguments: tuple["Node", ...]
    #: The most calls that lie within one another, counting this one.
    depth: int


Node: TypeAlias = Constant | Name | Call


def columns_in(node: Node) -> list[str]:
    """The columns that a node reads, once for each mention."""
    if isinstance(node, Call):
        return [column for argument in node.arguments for column in columns_in(argument)]
    return [node.column] if isinstance(node, Name) else []
