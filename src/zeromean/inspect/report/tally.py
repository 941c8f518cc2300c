"""Running totals over the batches of one split: exact statistics, class counts, and a sample of the values."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zeromean.core.batch import Array, Floats
from zeromean.summaries import Moments

#: (values, entries) arrays, each with the names of its entries. An entry is a scalar column or a channel.
Blocks: TypeAlias = Iterator[tuple[tuple[str, ...], Floats]]

#: The most values that are converted to float64 at a time.
_SLAB_VALUES = 1 << 21


class Statistics(NamedTuple):
    """The statistics of one channel or column."""

    values: int
    missing: int
    mean: float
    std: float
    min: float
    max: float


class Tally:
    """`before` and `after` sample each entry's values, at most `values_a_row` from each row."""

    def __init__(self, values_a_row: int) -> None:
        self._values_a_row, self._moments = values_a_row, dict[tuple[str, ...], Moments]()
        self.after, self.before = defaultdict[str, list[Floats]](list), defaultdict[str, list[Floats]](list)
        self.classes = Counter[Any]()

    def measure(self, blocks: Blocks) -> None:
        for names, values in blocks:
            step = max(_SLAB_VALUES // len(names), 1)  # a large image is never float64 all at once
            for start in range(0, len(values), step):
                found = Moments.of(np.asarray(values[start : start + step], np.float64, order="F"))
                self._moments[names] = self._moments[names].merge(found) if names in self._moments else found

    def count(self, labels: Array, most: int) -> None:
        """Stops past `most` distinct values, which are then unlikely to be classes."""
        if len(self.classes) <= most:
            self.classes.update(label for label in labels.tolist() if not _is_missing(label))

    def sample(self, samples: dict[str, list[Floats]], blocks: Blocks, rows: int) -> None:
        most = rows * self._values_a_row
        for names, values in blocks:
            if len(values) > most:
                # Seeded by the batch's number, so that before and after get the same pixels.
                values = values[np.random.default_rng(len(samples[names[0]])).integers(len(values), size=most)]
            for name, column in zip(names, values.T, strict=True):
                samples[name].append(column[np.isfinite(column)])

    def figures(self) -> dict[str, Statistics]:
        found: dict[str, Statistics] = {}
        for names, moments in self._moments.items():
            with np.errstate(all="ignore"):
                std = np.sqrt(moments.squares / moments.count)  # std() refuses an extreme spread, which a page may show
            statistics = statistics_of(moments.count, moments.missing, moments.mean, std, moments.min, moments.max)
            found |= zip(names, statistics, strict=True)
        return found


def statistics_of(counts: Array, missing: Array, *others: Floats) -> Iterator[Statistics]:
    """From an array for each field, one `Statistics` for each entry."""
    return map(
        Statistics, counts.astype(int).tolist(), missing.astype(int).tolist(), *(array.tolist() for array in others)
    )


def _is_missing(label: Any) -> bool:
    return label in (None, "") or label != label
