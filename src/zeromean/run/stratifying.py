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
    lacking = {name: (total * divider.shares).tolist() for name, total in totals.items()}
    shares = divider.shares.tolist()
    places, marks = range(len(shares)), {}
    for key in sorted(groups, key=lambda key: (-sum(groups[key].values()), key)):
        members = groups[key].items()
        # Counted against its share, a small split gets its part of the large groups too.
        marks[key] = max(
            places, key=lambda at: sum(n * (lacking[c][at] - n / 2) / totals[c] for c, n in members) / shares[at]
        )
        for name, count in members:
            lacking[name][marks[key]] -= count
    return [(own, np.array([marks[key] for key in own.tolist()])) for own in keys]
