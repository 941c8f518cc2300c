"""`split` with `stratify`: gives each split its exact share of each class, from each chunk's counts alone.

A continuous column is first cut into bins at its quantiles, which then serve as its classes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import stable_order
from zeromean.core.source import Engine
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider, Marker, SplitColumn
from zeromean.run.keys import names_of
from zeromean.summaries import Quantiles

#: A numeric column holds classes up to the first count of distinct values, and is continuous above the second.
_FEW_VALUES, _MOST_VALUES = 20, 100_000
_MANY_CLASSES, _MOST_BINS = 1000, 100


class _Classes(NamedTuple):
    column: SplitColumn
    #: The edges between the bins of a continuous column.
    edges: Floats | None

    def read(self, rows: Rows) -> tuple[Array, list[str | None]]:
        """Each row's class number, and the classes in the order of their first rows."""
        if self.edges is None:
            cells = self.column.read(rows)
        else:
            values = self.column.numbers(rows)
            cells = arrow.from_numpy(np.searchsorted(self.edges, values), ~np.isnan(values))
        encoded = names_of(cells).dictionary_encode(null_encoding="encode")
        return arrow.numbers(encoded.indices)[0], encoded.dictionary.to_pylist()


def markers(engine: Engine, divider: Divider, runs: list[Rows]) -> list[Marker]:
    """For each run, a function that gives its rows' splits."""
    assert divider.classes is not None
    classes = _Classes(divider.classes, _quantile_edges(engine, divider.classes, runs, divider.shares.min()))
    if divider.grouped:
        placed = _place_groups(engine.map("classes", partial(_count_by_group, divider, classes), runs), divider)
        return [partial(_marks_of_groups, divider, draws, marks) for draws, marks in placed]
    quotas = _deal_rows(engine.map("classes", partial(_count, classes), runs), divider)
    return [partial(_marks_by_quota, divider, classes, quota) for quota in quotas]


class _Distribution(NamedTuple):
    """The quantiles of some numbers, and the counts of their first distinct values."""

    quantiles: Quantiles
    values: Floats
    counts: Array

    def merge(self, other: "_Distribution") -> "_Distribution":
        quantiles = self.quantiles.merge(other.quantiles)
        if len(self.values) > _MOST_VALUES:
            return self._replace(quantiles=quantiles)
        values, inverse = np.unique(np.append(self.values, other.values), return_inverse=True)
        return _Distribution(quantiles, values, np.bincount(inverse, np.append(self.counts, other.counts)))

    @property
    def is_continuous(self) -> bool:
        """Whether it has many distinct values, of which some are fractions or a tenth occur only once."""
        if not _FEW_VALUES < len(self.values) <= _MOST_VALUES:
            return len(self.values) > _FEW_VALUES
        return bool((self.values != self.values.round()).any() or (self.counts == 1).mean() >= 0.1)


def _distribution(column: SplitColumn, rows: Rows) -> _Distribution:
    numbers = column.numbers(rows)
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    return _Distribution(Quantiles.of(values[:, None], counts[:, None]), values, counts)


def _quantile_edges(engine: Engine, column: SplitColumn, runs: list[Rows], least_share: float) -> Floats | None:
    """None if the column holds classes. Each bin is large enough to give the smallest split about two rows."""
    if column.column.kind != "number" or column.column.names:
        return None
    distribution = reduce(_Distribution.merge, engine.map("classes", partial(_distribution, column), runs))
    if not distribution.is_continuous:
        return None
    bins = min(max(int(chunks.count(runs) * least_share / 2), 2), _MOST_BINS)
    return distribution.quantiles.at((np.arange(1, bins) / bins).tolist())[:, 0]


def _count(classes: _Classes, rows: Rows) -> Counter[Any]:
    numbers, names = classes.read(rows)
    return Counter(dict(zip(names, np.bincount(numbers).tolist(), strict=True)))


def _count_by_group(divider: Divider, classes: _Classes, rows: Rows) -> Counter[Any]:
    numbers, names = classes.read(rows)
    return Counter(zip(divider.draws(rows).tolist(), map(names.__getitem__, numbers.tolist()), strict=True))


def _marks_by_quota(divider: Divider, classes: _Classes, quotas: Array, rows: Rows) -> Array:
    """`quotas` is (classes, splits). The rows of a class fill them in the order of their draws."""
    by_draw = stable_order(divider.draws(rows))
    numbers = classes.read(rows)[0].astype(np.min_scalar_type(len(quotas)))  # small integers sort in linear time
    order = by_draw[np.argsort(numbers[by_draw], kind="stable")]
    marks = np.empty(rows.length, np.intp)
    marks[order] = np.repeat(np.tile(np.arange(quotas.shape[1]), len(quotas)), quotas.ravel())
    return marks


def _marks_of_groups(divider: Divider, draws: Array, marks: Array, rows: Rows) -> Array:
    return marks[np.searchsorted(draws, divider.draws(rows))]


def _deal_rows(by_run: Iterable[Counter[Any]], divider: Divider) -> list[Array]:
    """Each run's rows by class and split. They are drawn without replacement, so no list of all rows is needed."""
    assert divider.classes is not None
    totals, runs = Counter[Any](), []
    for counts in by_run:
        if len(counts) > _MANY_CLASSES and len(counts) > 0.8 * counts.total():
            fact = f"{divider.classes.name!r} has too many values to be classes."
            raise ZeromeanError(fact, "Remove `stratify`.", place=divider.place)
        totals.update(counts)
        runs.append(counts)
    left, random, quotas = _class_quotas(totals, divider), np.random.default_rng(divider.split.seed), []
    for counts in runs:
        quotas.append(np.array([random.multivariate_hypergeometric(left[name], rows) for name, rows in counts.items()]))
        for name, drawn in zip(counts, quotas[-1], strict=True):
            left[name] -= drawn
    return quotas


def _class_quotas(totals: Counter[Any], divider: Divider) -> dict[Any, Array]:
    """How many rows of each class each split gets."""
    shares = divider.shares
    quotas, owed = {}, np.zeros(len(shares))
    for name, total in totals.items():
        exact = total * shares
        quota = np.floor(exact + 1e-9).astype(np.int64)
        # A spare row goes to the split that rounding has cost most so far, so that small classes even out.
        claims = np.where(exact - quota > 1e-9, exact - quota + owed, -np.inf)
        quota[np.argsort(-claims, kind="stable")[: total - quota.sum()]] += 1
        if not quota[0] and not divider.split.folds:  # a class that train lacks could never be learned
            quota[quota.argmax()] -= 1
            quota[0] += 1
        owed += exact - quota
        quotas[name] = quota
    return quotas


def _place_groups(by_run: Iterable[Counter[Any]], divider: Divider) -> list[tuple[Array, Array]]:
    """Each run's sorted draws and their splits. Largest first, each group goes where its classes are most needed."""
    groups: dict[int, dict[Any, int]] = defaultdict(dict)
    totals, draws_by_run = Counter[Any](), []
    for counts in by_run:
        draws_by_run.append(np.unique(np.array([draw for draw, _ in counts], np.uint64)))
        for (draw, name), count in counts.items():
            groups[draw][name] = groups[draw].get(name, 0) + count
            totals[name] += count
    placing = _Placing(groups, totals, divider.shares.tolist())
    order = sorted(groups, key=lambda group: (-sum(groups[group].values()), group))
    for group in order:
        placing.put(group, placing.best_for(group))
    for split in range(len(divider.shares)):
        placing.top_up(split, order)
    return [(draws, np.array([placing.marks[draw] for draw in draws.tolist()])) for draws in draws_by_run]


class _Placing:
    """A greedy assignment of groups to splits or folds, which are numbered. Train is 0."""

    def __init__(self, groups: dict[int, dict[Any, int]], totals: Counter[Any], shares: list[float]) -> None:
        self._groups, self._totals, self._shares = groups, totals, shares
        self.marks: dict[int, int] = {}
        #: The rows that each split still lacks of each class, and in all.
        self._lacking = {name: [total * share for share in shares] for name, total in totals.items()}
        self._short = [totals.total() * share for share in shares]

    def best_for(self, group: int) -> int:
        def need(split: int) -> float:
            # Counted against its share, a small split gets its part of the large groups too.
            gains = (
                n * (self._lacking[name][split] - n / 2) / self._totals[name] for name, n in self._groups[group].items()
            )
            return sum(gains) / self._shares[split]

        return max(range(len(self._shares)), key=need)

    def put(self, group: int, split: int) -> None:
        self._count_in(group, split, 1)
        if group in self.marks:
            self._count_in(group, self.marks[group], -1)
        self.marks[group] = split

    def _count_in(self, group: int, split: int, sign: int) -> None:
        for name, count in self._groups[group].items():
            self._lacking[name][split] -= sign * count
            self._short[split] -= sign * count

    def top_up(self, split: int, order: list[int]) -> None:
        """Moves groups from overfull splits into this one. Small classes all round alike, which may leave it short."""
        for group in order:
            members, source = self._groups[group].items(), self.marks[group]
            size = sum(count for _, count in members)
            if self._short[split] < 0.999 * size or -self._short[source] < size / 2:
                continue
            suits = sum(n * (self._lacking[name][split] - self._lacking[name][source]) for name, n in members) > 0
            in_train = ((self._totals[name] * self._shares[0] - self._lacking[name][0], n) for name, n in members)
            if suits and (source or all(round(count) > n for count, n in in_train)):  # train keeps every class
                self.put(group, split)
