"""Learning by key: the moments of some values for each value of a column, for up to millions of keys."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from zeromean.core.batch import Array, Batch, Cells, Floats
from zeromean.core.summary import Collector
from zeromean.summaries.vocabulary import codes, respelled

_SLAB = 1 << 16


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
            distances = values - low.take(groups)
            above = np.bincount(groups, distances, size) / np.maximum(count, 1)
            squares = np.bincount(groups, np.square(distances - above.take(groups)), size).astype(np.float64)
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


class _Total:
    """Moments that are added to in place, by Chan's merge as in `Moments`."""

    def __init__(self, size: int = 0) -> None:
        self._arrays: list[Array] = [np.zeros(size, np.int64), np.zeros(size), np.zeros(size)]

    @property
    def moments(self) -> GroupMoments:
        count, mean, squares, *extremes = self._arrays
        return GroupMoments(count, mean, squares, tuple(extremes))

    def grow(self, size: int) -> None:
        for number, array in enumerate(self._arrays):
            if len(array) < size:
                self._arrays[number] = np.pad(
                    array, (0, size - len(array)), constant_values=0 if number < 3 else np.nan
                )

    def add(self, channel: _Channel, places: Array) -> None:
        """`places` has the number here of each of the channel's groups."""
        added = channel.moments
        if added.extremes and len(self._arrays) == 3:
            self._arrays += [np.full(len(self._arrays[0]), np.nan) for _ in added.extremes]
        total = self.moments
        for start in range(0, len(channel.groups), _SLAB):
            slab = slice(start, start + _SLAB)
            groups = places[channel.groups[slab]]
            before, delta = total.count[groups], added.mean[slab] - total.mean[groups]
            total.count[groups] = after = before + added.count[slab]
            share = added.count[slab] / after
            with np.errstate(over="ignore", invalid="ignore"):
                total.squares[groups] += added.squares[slab] + delta * (delta * before * share)
                total.mean[groups] += delta * share
            for extreme, other, further in zip(total.extremes, added.extremes, (np.fmin, np.fmax), strict=False):
                extreme[groups] = further(extreme[groups], other[slab])


@dataclass(frozen=True)
class Groups:
    """The moments of each group in each channel. A channel has any name, such as a column's or a fold's.

    >>> from zeromean.core.arrow import strings
    >>> groups = Groups.of(strings(["b", "a", "b"]), {"x": (slice(None), np.array([1.0, 5.0, 3.0]))})
    >>> table = groups.merge(groups).table()
    >>> table.keys.to_pylist(), table.moments(["x"]).mean
    (['a', 'b'], array([5., 2., 0.]))
    """

    #: Distinct Arrow text. The rows with no key are the group null.
    keys: Cells
    channels: dict[Hashable, _Channel]
    #: The rows that have a key.
    filled: int

    @classmethod
    def of(
        cls, keys: Cells, channels: Mapping[Hashable, tuple[Array | slice, Floats]], with_extremes: bool = False
    ) -> Self:
        """`keys` is Arrow text. A channel is some of its rows and their values, with NaN for what is missing."""
        from zeromean.core import arrow

        encoded = keys.dictionary_encode(null_encoding="encode")
        groups = arrow.numbers(encoded.indices)[0].astype(np.intp)  # once, or NumPy would for each look-up
        size, measured = len(encoded.dictionary), {}
        for name, (rows, values) in channels.items():
            groups_of_values, missing = groups[rows], np.isnan(values)
            if missing.any():
                groups_of_values, values = groups_of_values[~missing], values[~missing]
            measured[name] = _Channel.of(GroupMoments.of(groups_of_values, values, size, with_extremes))
        return cls(encoded.dictionary, measured, len(keys) - keys.null_count)

    def merge(self, other: "Groups") -> "Groups":
        return self.running().merge(other).finished()

    def running(self) -> "RunningGroups":
        return RunningGroups(self.keys[:0]).merge(self)

    def table(self) -> "GroupTable":
        return GroupTable(self)


class RunningGroups:
    """The merge of many `Groups`, with one copy of the result in memory."""

    def __init__(self, keys: Cells) -> None:
        self._keys, self._totals = keys, defaultdict[Hashable, _Total](_Total)
        self._filled = 0

    def merge(self, other: Groups) -> Self:
        self._keys, places = _extended(self._keys, other.keys)
        self._filled += other.filled
        for name, channel in other.channels.items():
            self._totals[name].grow(len(self._keys))
            self._totals[name].add(channel, places)
        return self

    def finished(self) -> Groups:
        """It is empty afterwards."""
        channels = {name: _Channel.of(self._totals.pop(name).moments) for name in list(self._totals)}
        return Groups(self._keys, channels, self._filled)

    def table(self) -> "GroupTable":
        return self.finished().table()


def _extended(known: Cells, keys: Cells) -> tuple[Cells, Array]:
    """The known keys with the new ones after them, and where each of `keys` is there."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from zeromean.core import arrow

    # The known ones are looked up among the others, which are fewer and so make the smaller hash table.
    found, places = pc.index_in(known, keys), np.full(len(keys), -1)
    places[arrow.numbers(found.drop_null())[0]] = np.flatnonzero(arrow.flags(found.is_valid()))
    if not (is_new := places < 0).any():
        return known, places
    places[is_new] = len(known) + np.arange(is_new.sum())
    return pa.concat_arrays([known, keys.filter(arrow.from_numpy(is_new))]), places


class GroupTable:
    """Groups in the order of their sorted `keys`. The rows with no key are one more group, the last."""

    def __init__(self, groups: Groups) -> None:
        import pyarrow.compute as pc

        from zeromean.core import arrow

        order = pc.sort_indices(groups.keys)
        self.keys, self.channels = groups.keys.take(order).drop_null(), list(groups.channels)
        self.filled = groups.filled
        self._channels, self._places = groups.channels, np.empty(len(order), np.int32)
        self._places[arrow.numbers(order)[0]] = np.arange(len(order))

    def moments(self, names: Iterable[Hashable]) -> GroupMoments:
        """Of the values of these channels together."""
        total = _Total(len(self.keys) + 1)
        for name in names:
            total.add(self._channels[name], self._places)
        return total.moments


def indices_among(keys: Cells, texts: Cells) -> Array:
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
        # A binary search for all texts at once. Arrow has `search_sorted` only since version 26.
        nearest, span = np.zeros(len(distinct), np.int64), len(keys)
        while half := span // 2:
            nearest += half * arrow.flags(pc.less_equal(keys.take(arrow.from_numpy(nearest + half)), distinct))
            span -= half
        np.copyto(places, nearest, "unsafe", arrow.flags(pc.equal(keys.take(arrow.from_numpy(nearest)), distinct)))
    return places[arrow.numbers(encoded.indices)[0]]


@dataclass(frozen=True)
class By(Collector):
    """The `Groups` of the stage's own columns by the column `key`. Its channels are numbered."""

    keyed: ClassVar[bool] = True

    key: str

    def reads(self) -> tuple[str, ...]:
        return (self.key,)

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        from zeromean.core import arrow

        values = batch.floats(names)
        values = values.reshape(-1, values.shape[-1])
        rows = np.arange(len(batch)).repeat(len(values) // len(batch))  # an image has many values in a row
        keys = arrow.key_text(batch.columns[self.key], batch.valid.get(self.key))
        return Groups.of(keys, {number: (rows, channel) for number, channel in enumerate(values.T)}, with_extremes=True)
