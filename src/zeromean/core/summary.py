"""The contracts of what a stage learns from."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

from zeromean.core.batch import Batch


class Summary(Protocol):
    """An immutable digest of some values, which merges with the digest of others.

    Its class may set these to True:
        bulky: It holds many values for each column, so the runner takes a few columns at a time.
        of_text: `of` takes one table column as Arrow text, in place of floats.
        weighted: `of` takes a second array, of how often each value occurs, so a histogram can stand in for pixels.
    """

    @classmethod
    def of(cls, values: Any, /) -> Self:
        """`values` is a (values, channels) array of floats, with NaN for what is missing."""

    def merge(self, other: Self) -> Self: ...


class Collector(ABC):
    """Makes a summary that takes options, or other columns than the stage's own."""

    #: The summary has an entry for each distinct key, so a task takes few rows. Its `running` gives a
    #: stand-in whose `merge` adds in place.
    keyed: ClassVar[bool] = False

    def reads(self) -> tuple[str, ...]:
        """The other columns."""
        return ()

    @abstractmethod
    def collect(self, batch: Batch, names: tuple[str, ...]) -> Any:
        """The summary of one batch, which has `merge`. `names` are the stage's own columns."""


def has_trait(summary: object, trait: str) -> bool:
    """Whether a summary's class is `bulky`, `keyed`, `of_text` or `weighted`."""
    return bool(getattr(summary, trait, False))
