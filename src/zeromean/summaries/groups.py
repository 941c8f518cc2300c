"""A mergeable group-by: the count, mean and variance of some values for each key, for up to millions of keys."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from msgspec import Struct

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells, Floats
from zeromean.core.summary import Collector
from zeromean.summaries.vocabulary import codes, respelled

_SLAB = 1 << 16


class GroupMoments(Struct, frozen=True):
    """Arrays with one entry per group. Where nothing was counted, the mean and the squares are 0."""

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
            mean_distance = np.bincount(groups, distances, size) / np.maximum(count, 1)
            squares = np.bincount(groups, np.square(distances - mean_distance.take(groups)), size).astype(np.float64)
        mean = np.where(count > 0, low + mean_distance, 0.0)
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
            mean_distance = (self.count * distances).sum() / max(count, 1)
            squares = (self.squares + self.count * np.square(distances - mean_distance)).sum()
        return count, 0, low + mean_distance, squares, low, high


class _Channel(NamedTuple):
    """One channel in sparse form: the numbers of the groups that have values in it, and their moments."""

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
        self._count, self._mean, self._squares = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
        self._extremes: tuple[Floats, ...] = ()

    @property
    def moments(self) -> GroupMoments:
        return GroupMoments(self._count, self._mean, self._squares, self._extremes)

    def grow(self, size: int) -> None:
        """Appends empty groups, up to `size` in all."""
        if size > len(self._count):
            padding = 0, size - len(self._count)
            self._count = np.pad(self._count, padding)
            self._mean = np.pad(self._mean, padding)
            self._squares = np.pad(self._squares, padding)
            self._extremes = tuple(np.pad(extreme, padding, constant_values=np.nan) for extreme in self._extremes)

    def add(self, channel: _Channel, renumbering: Array) -> None:
        """`renumbering` maps the channel's group numbers to those of this total."""
        added = channel.moments
        if added.extremes and not self._extremes:
            self._extremes = tuple(np.full(len(self._count), np.nan) for _ in added.extremes)
        total = self.moments
        for start in range(0, len(channel.groups), _SLAB):
            slab = slice(start, start + _SLAB)
            groups = renumbering[channel.groups[slab]]
            before, delta = total.count[groups], added.mean[slab] - total.mean[groups]
            total.count[groups] = after = before + added.count[slab]
            share = added.count[slab] / after
            with np.errstate(over="ignore", invalid="ignore"):
                total.squares[groups] += added.squares[slab] + delta * (delta * before * share)
                total.mean[groups] += delta * share
            if added.extremes:
                (low, high), (added_low, added_high) = total.extremes, added.extremes
                low[groups] = np.fmin(low[groups], added_low[slab])
                high[groups] = np.fmax(high[groups], added_high[slab])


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
    #: How many rows have a key.
    filled: int

    @classmethod
    def of(
        cls, keys: Cells, channels: Mapping[Hashable, tuple[Array | slice, Floats]], with_extremes: bool = False
    ) -> Self:
        """`keys` is Arrow text. A channel is some of its rows and their values, with NaN for what is missing."""

        encoded = keys.dictionary_encode(null_encoding="encode")
        groups = arrow.numbers(encoded.indices)[0].astype(np.intp)  # spares NumPy a cast at every look-up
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
        self._keys, renumbering = _extended(self._keys, other.keys)
        self._filled += other.filled
        for name, channel in other.channels.items():
            self._totals[name].grow(len(self._keys))
            self._totals[name].add(channel, renumbering)
        return self

    def finished(self) -> Groups:
        """The result. It takes over the accumulator's channels."""
        channels = {name: _Channel.of(self._totals.pop(name).moments) for name in list(self._totals)}
        return Groups(self._keys, channels, self._filled)

    def table(self) -> "GroupTable":
        return self.finished().table()


def _extended(known: Cells, keys: Cells) -> tuple[Cells, Array]:
    """The known keys followed by the new ones, and the index of each of `keys` in that result."""
    import pyarrow.compute as pc

    # The known keys are looked up among the others, which are fewer and so make the smaller hash table.
    found = pc.index_in(known, keys)
    indices = np.full(len(keys), -1)
    indices[arrow.numbers(found.drop_null())[0]] = np.flatnonzero(arrow.flags(found.is_valid()))
    is_new = indices < 0
    if not is_new.any():
        return known, indices
    indices[is_new] = len(known) + np.arange(is_new.sum())
    return pa.concat_arrays([known, keys.filter(arrow.from_numpy(is_new))]), indices


class GroupTable:
    """Groups in the order of their sorted `keys`. The rows with no key are one more group, the last."""

    def __init__(self, groups: Groups) -> None:
        import pyarrow.compute as pc

        order = pc.sort_indices(groups.keys)
        self.keys, self.channels = groups.keys.take(order).drop_null(), list(groups.channels)
        self.filled = groups.filled
        self._channels = groups.channels
        self._ranks = np.empty(len(order), np.int32)
        self._ranks[arrow.numbers(order)[0]] = np.arange(len(order))

    def moments(self, names: Iterable[Hashable]) -> GroupMoments:
        """Each group's moments, with the values of the named channels pooled."""
        total = _Total(len(self.keys) + 1)
        for name in names:
            total.add(self._channels[name], self._ranks)
        return total.moments


def indices_among(keys: Cells, texts: Cells) -> Array:
    """The index of each text in the sorted `keys`. A null gets `len(keys)`, and an unknown text `len(keys) + 1`."""
    import pyarrow.compute as pc

    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    if len(keys) <= 2:  # they may be booleans, which file formats spell differently
        categories = keys.to_pylist()
        distinct = respelled(distinct, {text: categories[code] for text, code in codes(categories, None).items()})
    indices = np.where(arrow.flags(distinct.is_null()), len(keys), len(keys) + 1).astype(np.int32)
    if len(keys):
        nearest = _binary_search(keys, distinct)
        is_known = arrow.flags(pc.equal(keys.take(arrow.from_numpy(nearest)), distinct))
        np.copyto(indices, nearest, casting="unsafe", where=is_known)
    return indices[arrow.numbers(encoded.indices)[0]]


def _binary_search(keys: Cells, texts: Cells) -> Array:
    """For each text, the index of the last key that is not greater, or 0. Arrow before 26 has no `search_sorted`."""
    import pyarrow.compute as pc

    lowest, span = np.zeros(len(texts), np.int64), len(keys)
    while span > 1:
        half = span // 2
        lowest += half * arrow.flags(pc.less_equal(keys.take(arrow.from_numpy(lowest + half)), texts))
        span -= half
    return lowest


@dataclass(frozen=True)
class By(Collector):
    """The `Groups` of the stage's own columns by the column `key`. Its channels are numbered."""

    keyed: ClassVar[bool] = True

    key: str

    def reads(self) -> tuple[str, ...]:
        return (self.key,)

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        values = batch.floats(names)
        values = values.reshape(-1, values.shape[-1])
        rows = np.arange(len(batch)).repeat(len(values) // len(batch))  # an image has many values in a row
        keys = arrow.key_text(batch.columns[self.key], batch.valid.get(self.key))
        return Groups.of(keys, {number: (rows, channel) for number, channel in enumerate(values.T)}, with_extremes=True)
