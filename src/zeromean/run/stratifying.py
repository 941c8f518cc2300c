"""Exact shares of each class, from each chunk's counts alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.run.divider import Divider

_MANY_CLASSES = 1000


def deal_rows(by_chunk: Iterable[Counter[Any]], divider: Divider) -> list[dict[Any, Array]]:
    """Exact quotas for each class, drawn chunk by chunk as from an urn, so no list of all rows is needed."""
    totals, counts = Counter[Any](), []
    for own in by_chunk:
        if len(own) > _MANY_CLASSES and len(own) > 0.8 * own.total():
            fact = f"{divider.classes!r} has too many values to be classes."
            raise ZeromeanError(f"{divider.place}: {fact} Remove `stratify`.")
        totals.update(own)
        counts.append(own)
    left, owed = {}, np.zeros(len(divider.names))
    for name, total in totals.items():
        exact = total * divider.shares
        left[name] = np.floor(exact + 1e-9).astype(np.int64)
        # A spare row goes to the split that rounding has cost most so far, so that small classes even out.
        claims = np.where(exact - left[name] > 1e-9, exact - left[name] + owed, -np.inf)
        left[name][np.argsort(-claims, kind="stable")[: total - left[name].sum()]] += 1
        if not left[name][0]:  # a class that train lacks could never be learned
            left[name][[0, left[name].argmax()]] += 1, -1
        owed += exact - left[name]
    random, quotas = np.random.default_rng(divider.split.seed), []
    for own in counts:
        quotas.append({name: random.multivariate_hypergeometric(left[name], count) for name, count in own.items()})
        for name, drawn in quotas[-1].items():
            left[name] -= drawn
    return quotas


def place_groups(by_chunk: Iterable[Counter[Any]], divider: Divider) -> list[tuple[Array, Array]]:
    """Each group, the largest first, goes to the split that most lacks its classes."""
    pairs, keys = Counter[Any](), []
    for own in by_chunk:
        pairs.update(own)
        keys.append(np.unique(np.array([key for key, _ in own], np.uint64)))
    groups: dict[int, dict[Any, int]] = defaultdict(dict)
    totals = Counter[Any]()
    for (key, name), count in pairs.items():
        groups[key][name] = count
        totals[name] += count
    placing = _Placing(groups, totals, divider.shares.tolist())
    order = sorted(groups, key=lambda key: (-sum(groups[key].values()), key))
    for key in order:
        placing.put(key, placing.best_for(key))
    for at in range(len(divider.names)):
        placing.top_up(at, order)
    return [(own, np.array([placing.marks[key] for key in own.tolist()])) for own in keys]


class _Placing:
    """Splits are numbered, and train is 0."""

    def __init__(self, groups: dict[int, dict[Any, int]], totals: Counter[Any], shares: list[float]) -> None:
        self._groups, self._totals, self._shares = groups, totals, shares
        self.marks: dict[int, int] = {}
        #: The rows that each split still lacks of each class, and in all.
        self._lacking = {name: [total * share for share in shares] for name, total in totals.items()}
        self._short = [totals.total() * share for share in shares]

    def best_for(self, key: int) -> int:
        def need(at: int) -> float:
            # Counted against its share, a small split gets its part of the large groups too.
            gains = (
                n * (self._lacking[name][at] - n / 2) / self._totals[name] for name, n in self._groups[key].items()
            )
            return sum(gains) / self._shares[at]

        return max(range(len(self._shares)), key=need)

    def put(self, key: int, at: int) -> None:
        for place, sign in [(at, -1), *([(self.marks[key], 1)] if key in self.marks else [])]:
            for name, count in self._groups[key].items():
                self._lacking[name][place] += sign * count
                self._short[place] += sign * count
        self.marks[key] = at

    def top_up(self, at: int, order: list[int]) -> None:
        """Classes of a few groups all round the same way, which may leave a split with none."""
        for key in order:
            members, source = self._groups[key].items(), self.marks[key]
            size = sum(count for _, count in members)
            if self._short[at] < 0.999 * size or -self._short[source] < size / 2:
                continue
            suits = sum(n * (self._lacking[name][at] - self._lacking[name][source]) for name, n in members) > 0
            in_train = ((self._totals[name] * self._shares[0] - self._lacking[name][0], n) for name, n in members)
            if suits and (source or all(round(count) > n for count, n in in_train)):  # train keeps every class
                self.put(key, at)
