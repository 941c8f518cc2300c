"""Learning by key: one `Moments` for each value of a column, and one summary for each fold."""

from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from zeromean.core.batch import ROW_KEY, Array, Batch, Cells, Floats
from zeromean.core.hashing import mixed
from zeromean.core.summary import Collector
from zeromean.summaries.moments import Moments


@dataclass(frozen=True)
class Groups:
    """The moments of each group. Every array of `moments` is (groups, channels), in the order of `keys`."""

    #: Arrow text, in the order of first appearance. The rows with no key are the group null.
    keys: Cells
    moments: Moments

    @classmethod
    def of(cls, keys: Cells, values: Floats) -> Self:
        from zeromean.core import arrow

        encoded = keys.dictionary_encode(null_encoding="encode")
        groups, count = arrow.numbers(encoded.indices)[0], len(encoded.dictionary)
        channels = [_of_channel(groups, count, channel) for channel in values.T]
        return cls(encoded.dictionary, Moments(*(np.column_stack(field) for field in zip(*channels, strict=True))))

    def merge(self, other: Self) -> Self:
        import pyarrow as pa

        from zeromean.core import arrow

        encoded = pa.concat_arrays([self.keys, other.keys]).dictionary_encode(null_encoding="encode")
        places, count = arrow.numbers(encoded.indices)[0], len(encoded.dictionary)
        first, second = np.split(places, [len(self.keys)])
        merged = _spread(self.moments, first, count).merge(_spread(other.moments, second, count))
        return type(self)(encoded.dictionary, merged)


def _of_channel(groups: Array, count: int, values: Floats) -> tuple[Array, ...]:
    """The fields of `Moments`, with one entry a group."""
    present = ~np.isnan(values)
    missing = np.bincount(groups[~present], minlength=count)
    groups, values = groups[present], values[present]
    rows, low, high = np.bincount(groups, minlength=count), np.full(count, np.nan), np.full(count, np.nan)
    np.fmin.at(low, groups, values)
    np.fmax.at(high, groups, values)
    # Counted from the minimum, a large offset costs no digits and a constant gives exactly zero.
    distances = values - low[groups]
    above = np.bincount(groups, distances, count) / np.maximum(rows, 1)
    squares = np.bincount(groups, np.square(distances - above[groups]), count)
    return rows, missing, low + above, squares, low + 0.0, high + 0.0


def _spread(moments: Moments, places: Array, count: int) -> Moments:
    """The same groups at their places among `count`. The others have counted nothing."""
    fields = []
    for field, nothing in zip(vars(moments).values(), astuple(Moments.of(np.empty((0, 1)))), strict=True):
        fields.append(np.full((count, field.shape[1]), nothing[0]))
        fields[-1][places] = field
    return Moments(*fields)


@dataclass(frozen=True)
class By(Collector):
    """The `Groups` of the column `of`, by the column `key`. Whichever is not named is the stage's own."""

    key: str | None = None
    of: str | None = None

    def reads(self) -> tuple[str, ...]:
        return tuple(name for name in (self.key, self.of) if name)

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        from zeromean.core import arrow

        key = self.key or names[0]
        keys = arrow.text(batch.columns[key], batch.valid.get(key))
        return Groups.of(keys, batch.floats([self.of] if self.of else names))


class ByFold(tuple[Any, ...]):
    """One summary for each fold."""

    def merge(self, other: "ByFold") -> "ByFold":
        return ByFold(first.merge(second) for first, second in zip(self, other, strict=True))


@dataclass(frozen=True)
class Folds(Collector):
    """What another collector gives, for each of `count` folds. A row stays in its fold when rows are added."""

    count: int
    collector: Collector

    def reads(self) -> tuple[str, ...]:
        return (*self.collector.reads(), ROW_KEY)

    def of_rows(self, batch: Batch) -> Array:
        """Each row's fold."""
        return (mixed(batch.columns[ROW_KEY]) % np.uint64(self.count)).astype(np.intp)

    def collect(self, batch: Batch, names: tuple[str, ...]) -> ByFold:
        batch, folds = batch.only([*names, *self.reads()]), self.of_rows(batch)
        rows = (np.flatnonzero(folds == fold) for fold in range(self.count))
        return ByFold(self.collector.collect(batch.take(chosen), names) for chosen in rows)
