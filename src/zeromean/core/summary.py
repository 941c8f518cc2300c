"""The interface of summaries: the mergeable statistics that stages are fitted on."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

from zeromean.core.batch import Batch


class Summary(Protocol):
    """A small, immutable statistic of some values, which can be merged with that of other values.

    A stage names a summary's class in `needs`. Workers call `of` on their batches, the results are merged in order,
    and `fit` gets the total. So a fit never holds all the data.

    The class may set these to True:

    - `bulky`: it is large for each column, so a few columns are summarized at a time.
    - `of_text`: `of` takes one table column as Arrow text, in place of floats.
    - `weighted`: `of` takes a second array, of how often each value occurs, so a histogram can stand in for pixels.

    >>> import numpy as np
    >>> class Largest:
    ...     def __init__(self, value):
    ...         self.value = value
    ...     @classmethod
    ...     def of(cls, values):
    ...         return cls(np.fmax.reduce(values, initial=-np.inf))
    ...     def merge(self, other):
    ...         return Largest(np.fmax(self.value, other.value))
    >>> Largest.of(np.array([[1.0], [np.nan]])).merge(Largest.of(np.array([[3.0]]))).value
    array([3.])
    """

    @classmethod
    def of(cls, values: Any, /) -> Self:
        """Summarizes one batch.

        Args:
            values: Floats of shape (values, channels), with NaN for what is missing.
        """

    def merge(self, other: Self) -> Self:
        """The summary of both sets of values.

        Args:
            other: The summary of the values that come next.
        """


class Collector(ABC):
    """Makes a summary that takes options, or other columns than the stage's own."""

    #: Whether the summary has an entry for each distinct key, and so may be large. Tasks then take fewer rows, and
    #: the summary must have `running()`, which returns an accumulator whose `merge` works in place.
    keyed: ClassVar[bool] = False

    def reads(self) -> tuple[str, ...]:
        """The names of the columns that it needs besides the stage's own."""
        return ()

    @abstractmethod
    def collect(self, batch: Batch, names: tuple[str, ...]) -> Any:
        """The summary of one batch, as any object that has `merge`.

        Args:
            batch: Rows of the train split.
            names: The stage's own columns.
        """


def has_trait(summary: object, trait: str) -> bool:
    """Whether a summary's class is `bulky`, `keyed`, `of_text` or `weighted`."""
    return bool(getattr(summary, trait, False))
