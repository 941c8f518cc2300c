"""The contract of a summary."""

from typing import Any, ClassVar, Protocol, Self


class Summary(Protocol):
    """An immutable digest of some values, which merges with the digest of others."""

    #: Holds many values for each column, so the runner takes a few columns at a time.
    bulky: ClassVar[bool]
    #: Takes one table column as text, where others take a (values, channels) array of floats.
    of_text: ClassVar[bool]

    @classmethod
    def of(cls, values: Any, weights: Any = None) -> Self:
        """`weights`, of the same shape as `values`, says how many times each value occurs."""

    def merge(self, other: Self) -> Self: ...
