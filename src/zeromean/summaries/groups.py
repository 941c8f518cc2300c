"""Learning by key: the moments of some values for each value of a column, for up to millions of keys."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from zeromean.core.batch import Array, Batch, Cells, Floats
from zeromean.core.summary import Collector
from zeromean.summaries.vocabulary import codes, respelled


@dataclass(frozen=True)
class GroupMoments:
    """One entry a group. Where nothing was counted, the mean and the squares are 0."""

    count: Array
    mean: Floats
    #: The sum of squared distances from the mean.
    squares: Floats
    #: The minima and the maxima, if they were asked for.
    extremes: tuple[Floats, ...]

    @classmethod
    def of(cls, groups: Array, values: Floats, size: int, with_extremes: bool) -> Self:
        """`groups` has the number of each value's group, below `size`."""
        count, low = np.bincount(groups, minlength=size), np.full(size, np.nan)
        np.fmin.at(low, groups, values)
        with np.errstate(over="ignore", invalid="ignore"):
            # Counted from the minimum, a large offset costs no digits and a constant gives exactly zero.
            distances = values - low[groups]
            above = np.bincount(groups, distances, size) / np.maximum(count, 1)
            squares = np.bincount(groups, np.square(distances - above[groups]), size).astype(np.float64)
        mean = np.where(count > 0, low + above, 0.0)
        if not with_extremes:
            return cls(count, mean, squares, ())
        high = np.full(size, np.nan)
        np.fmax.at(high, groups, values)
        return cls(count, mean, squares, (low + 0.0, high + 0.0))

    def overall(self) -> tuple[float, ...]:
        """The fields of `Moments` for all groups together, with no count of missing values."""
        count, low, high = self.count.sum(), np.fmin.reduce(self.extremes[0]), np.fmax.reduce(self.extremes[1])
        with np.errstate(over="ignore", invalid="ignore"):
            distances = np.where(self.count > 0, self.mean - low, 0.0)
            above = (self.count * distances).sum() / max(count, 1)
            squares = (self.squares + self.count * np.square(distances - above)).sum()
        return count, 0, low + above, squares, low, high


class _Channel(NamedTuple):
    """The moments of just the groups that have values in it."""

    groups: Array
    moments: GroupMoments

    @classmethod
    def of(cls, dense: GroupMoments) -> Self:
        groups = np.flatnonzero(dense.count).astype(np.int32)
        count = dense.count[groups].astype(np.min_scalar_type(dense.count.max(initial=0)))
        extremes = tuple(extreme[groups] for extreme in dense.extremes)
        return cls(groups, GroupMoments(count, dense.mean[groups], dense.squares[groups], extremes))


def _pooled(channels: Iterable[_Channel], size: int) -> GroupMoments:
    """Chan's merge, as in `Moments`, group by group and in place."""
    total = GroupMoments(np.zeros(size, np.int64), np.zeros(size), np.zeros(size), ())
    for groups, added in channels:
        if added.extremes and not total.extremes:
            total = replace(total, extremes=(np.full(size, np.nan), np.full(size, np.nan)))
        before = total.count[groups]
        share, delta = added.count / (before + added.count), added.mean - total.mean[groups]
        with np.errstate(over="ignore", invalid="ignore"):
            total.squares[groups] += added.squares + delta * (delta * before * share)
            total.mean[groups] += delta * share
        total.count[groups] = before + added.count
        for extreme, other, further in zip(total.extremes, added.extremes, (np.fmin, np.fmax), strict=False):
            extreme[groups] = further(extreme[groups], other)
    return total


class _Part(NamedTuple):
    #: Distinct Arrow text. The rows with no key are the group null.
    keys: Cells
    channels: dict[Hashable, _Channel]


def _joined(parts: tuple[_Part, ...]) -> _Part:
    import pyarrow as pa

    from zeromean.core import arrow

    encoded = pa.concat_arrays([part.keys for part in parts]).dictionary_encode(null_encoding="encode")
    places = np.split(arrow.numbers(encoded.indices)[0], np.cumsum([len(part.keys) for part in parts[:-1]]))
    channels = {}
    for name in dict.fromkeys(name for part in parts for name in part.channels):
        found = (
            (part.channels[name], place) for part, place in zip(parts, places, strict=True) if name in part.channels
        )
        renumbered = (channel._replace(groups=place[channel.groups]) for channel, place in found)
        channels[name] = _Channel.of(_pooled(renumbered, len(encoded.dictionary)))
    return _Part(encoded.dictionary, channels)


@dataclass(frozen=True)
class Groups:
    """The moments of each group in each channel. A channel has any name, such as a column's or a fold's.

    >>> from zeromean.core.arrow import strings
    >>> groups = Groups.of(strings(["b", "a", "b"]), {"x": (slice(None), np.array([1.0, 5.0, 3.0]))})
    >>> table = groups.merge(groups).table()
    >>> table.keys.to_pylist(), table.moments(["x"]).mean
    (['a', 'b'], array([5., 2., 0.]))
    """

    #: The later parts are joined to the first once they are as large, so merging takes linear time.
    _parts: tuple[_Part, ...]

    @classmethod
    def of(
        cls, keys: Cells, channels: Mapping[Hashable, tuple[Array | slice, Floats]], with_extremes: bool = False
    ) -> Self:
        """`keys` is Arrow text. A channel is some of its rows and their values, with NaN for what is missing."""
        from zeromean.core import arrow

        encoded = keys.dictionary_encode(null_encoding="encode")
        groups, size, measured = arrow.numbers(encoded.indices)[0], len(encoded.dictionary), {}
        for name, (rows, values) in channels.items():
            present = ~np.isnan(values)
            measured[name] = _Channel.of(GroupMoments.of(groups[rows][present], values[present], size, with_extremes))
        return cls((_Part(encoded.dictionary, measured),))

    def merge(self, other: Self) -> Self:
        parts = self._parts + other._parts
        is_due = sum(len(part.keys) for part in parts[1:]) >= len(parts[0].keys)
        return type(self)((_joined(parts),) if is_due else parts)

    def table(self) -> "GroupTable":
        return GroupTable(self._parts)


class GroupTable:
    """Groups in the order of their sorted `keys`. The rows with no key are one more group, the last."""

    def __init__(self, parts: tuple[_Part, ...]) -> None:
        import pyarrow as pa

        self.keys = pa.concat_arrays([part.keys for part in parts]).unique().drop_null().sort()
        self.channels = list(dict.fromkeys(name for part in parts for name in part.channels))
        self._parts = [(part.channels, places_among(self.keys, part.keys)) for part in parts]

    def moments(self, names: Iterable[Hashable]) -> GroupMoments:
        """Of the values of these channels together."""
        found = ((channels[name], places) for name in names for channels, places in self._parts if name in channels)
        renumbered = (channel._replace(groups=places[channel.groups]) for channel, places in found)
        return _pooled(renumbered, len(self.keys) + 1)


def places_among(keys: Cells, texts: Cells) -> Array:
    """Where each text is among the sorted `keys`. Null comes after them, and an unknown text after that."""
    import pyarrow.compute as pc

    from zeromean.core import arrow

    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    if len(keys) <= 2:  # each file format has its own True
        truths = keys.to_pylist()
        distinct = respelled(distinct, {text: truths[code] for text, code in codes(truths, None).items()})
    places = np.where(arrow.flags(distinct.is_null()), len(keys), len(keys) + 1).astype(np.int32)
    if len(keys):
        nearest = np.minimum(arrow.numbers(pc.search_sorted(keys, distinct))[0], len(keys) - 1)
        np.copyto(places, nearest, "unsafe", arrow.flags(pc.equal(keys.take(arrow.from_numpy(nearest)), distinct)))
    return places[arrow.numbers(encoded.indices)[0]]


@dataclass(frozen=True)
class By(Collector):
    """The `Groups` of the stage's own columns by the column `key`. Its channels are numbered."""

    keyed: ClassVar[bool] = True
    #: One more channel, which counts the rows.
    ROWS: ClassVar[str] = "rows"

    key: str

    def reads(self) -> tuple[str, ...]:
        return (self.key,)

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        from zeromean.core import arrow

        values = batch.floats(names)
        values = values.reshape(-1, values.shape[-1])
        rows = np.arange(len(batch)).repeat(len(values) // len(batch))  # an image has many values in a row
        keys = arrow.key_text(batch.columns[self.key], batch.valid.get(self.key))
        channels: dict[Hashable, tuple[Array | slice, Floats]] = {self.ROWS: (slice(None), np.zeros(len(batch)))}
        channels.update((number, (rows, channel)) for number, channel in enumerate(values.T))
        return Groups.of(keys, channels, with_extremes=True)
