"""What is asked of a column before it is read, and what its cells turned out to be."""

from operator import add
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, structs

TypeName: TypeAlias = Literal["integer", "number", "text", "boolean"]


class TypeRequest(NamedTuple):
    """How to read a column."""

    type: TypeName | None = None
    decimal: str | None = None
    #: A cell of another type is a fault. Otherwise `type` is only a guess, which makes parsing fast if it is right.
    binding: bool = False
    #: Infinity is a fault too.
    finite: bool = False
    #: A cell such as 1.234, if the column has no other kind, so that `decimal` is only assumed.
    unproven: str = ""
    #: The categories of a saved fit that are numbers, such as 007 or 1.0. A cell that holds that number means it.
    categories: tuple[str, ...] = ()


class Evidence(Struct, array_like=True, gc=False):
    """Counts of one column's cells."""

    #: Neither empty nor one of the usual markers.
    filled: int = 0
    markers: int = 0
    numbers: int = 0
    #: Numbers that are more than digits, and digits that an integer would not keep: 007, or past int64.
    fractions: int = 0
    codes: int = 0
    #: Such as 038.9 beside 250.10. Numbers that are padded with zeros would all have as many decimals.
    dotted_codes: int = 0
    #: Numbers that need a decimal point, that need a decimal comma, and that change their value with the choice.
    point: int = 0
    comma: int = 0
    either: int = 0
    infinite: int = 0
    gaps: int = 0
    #: One of the cells that `either` counts, and the mark that was used to convert.
    example: str = ""
    decimal: str | None = None

    def __add__(self, other: "Evidence") -> "Evidence":
        counts = map(add, structs.astuple(self)[:-2], structs.astuple(other)[:-2])
        total = Evidence(*counts)
        total.example = self.example or other.example
        return total

    @property
    def vote(self) -> str | None:
        """The decimal mark that the cells speak for."""
        return "," if self.comma > self.point else "." if self.point else None

    @property
    def is_code(self) -> bool:
        """Whether the digits are names, such as postcodes, and not amounts."""
        return bool(self.dotted_codes or (self.codes and not self.fractions))
