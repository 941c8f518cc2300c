"""Frequency encoding, and target encoding (Micci-Barreca, 2001): a category becomes a statistic of its train rows.

Target encoding is cross-fitted. A train row gets the means of the other folds, so that its code cannot leak its target.

A fit is a lookup table, with an entry for each of the sorted categories, then one for missing, then one for unseen.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from zeromean.core.batch import FOLD_KEY, Array, Batch, Cells, Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph, index_among, is_missing
from zeromean.core.hashing import mixed
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Coverage, Params, TableStage
from zeromean.core.summary import Collector
from zeromean.stages.encode.categories import can_be_category
from zeromean.summaries import Groups, vocabulary
from zeromean.summaries.groups import GroupMoments, GroupTable, indices_among

_MAX_CLASSES = 100


def _texts(batch: Batch, name: str, spellings: Mapping[str, str]) -> Cells:
    """A column as text, with each of the `spellings` replaced by what it means."""
    from zeromean.core import arrow

    return vocabulary.respelled(arrow.key_text(batch.columns[name], batch.valid.get(name)), spellings)


class _Lookup(TableStage, frozen=True):
    """Replaces each category by its entry in a lookup table."""

    keeps_arrays = True

    same_as: dict[str, str]

    def accepts(self, column: Column) -> bool:
        return can_be_category(column) and column.role != "target"

    def _categories(self, table: GroupTable) -> dict[str, Any]:
        if not len(table.keys):
            raise BadValues(0, "has no value in train.", "`drop` it in load, or choose `columns`.")
        counts = table.moments(table.channels).count[:-1]
        return {"categories": table.keys, "count": table.filled, "counts": counts}

    def _places(self, batch: Batch, name: str, categories: Cells) -> Array:
        return indices_among(categories, _texts(batch, name, self.same_as))

    def _onnx_places(self, graph: Graph, cells: str, column: Column, categories: Cells) -> str:
        known = vocabulary.codes(categories.to_pylist(), self.same_as)
        place_of_spelling = np.array([*known.values(), len(categories) + 1])
        places = graph.op("Gather", place_of_spelling, index_among(graph, cells, column, list(known)))
        return places if "" in known else graph.op("Where", is_missing(graph, cells, column), len(categories), places)

    def coverage(self, fitted: Params) -> Coverage:
        known = vocabulary.codes(fitted["categories"].to_pylist(), self.same_as)
        return Coverage(list(known), fitted["count"], tuple(map(int, fitted["counts"])), tuple(known.values()))


@dataclass(frozen=True)
class _Counts(Collector):
    keyed: ClassVar[bool] = True

    same_as: tuple[tuple[str, str], ...]

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        return Groups.of(_texts(batch, names[0], dict(self.same_as)), {"rows": (slice(None), np.zeros(len(batch)))})


class Frequency(_Lookup, frozen=True):
    """Give each category its share of train."""

    has_missing: bool = False

    def needs(self, column: Column) -> Collector:
        return _Counts(tuple(self.same_as.items()))

    def fit(self, summary: Groups) -> Params:
        table = summary.table()
        fitted = self._categories(table)
        counts = table.moments(table.channels).count  # the last is of the missing cells
        if self.has_missing:
            return fitted | {"shares": np.append(counts / counts.sum(), 0.0)}
        return fitted | {"shares": np.append(counts[:-1] / table.filled, [np.nan, 0.0])}

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        share = Column(kind="number", range=(0.0, 1.0), scaled=True)
        return {name: share.but(gaps=column.gaps and not self.has_missing) for name, column in columns.items()}

    def outputs_are_known(self) -> bool:
        return True

    def apply(self, batch: Batch, categories: Cells, shares: Floats) -> Batch:
        [name] = batch.columns
        return Batch({name: shares[self._places(batch, name, categories)]})

    def onnx(
        self, graph: Graph, values: dict[str, str], columns: Schema, categories: Cells, shares: Floats
    ) -> list[str]:
        [(name, cells)] = values.items()
        return [graph.op("Gather", shares, self._onnx_places(graph, cells, columns[name], categories))]


def _folds_of_rows(batch: Batch, folds: int) -> Array:
    """A row stays in its fold when rows are appended."""
    return (mixed(batch.columns[FOLD_KEY]) % np.uint64(folds)).astype(np.uint8)


@dataclass(frozen=True)
class _Targets(Collector):
    """Summarizes the target by category. A channel is (fold, class), where the class of a numeric target is None."""

    keyed: ClassVar[bool] = True

    target: str
    has_classes: bool
    folds: int
    same_as: tuple[tuple[str, str], ...]

    def reads(self) -> tuple[str, ...]:
        return self.target, FOLD_KEY

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Groups:
        from zeromean.core import arrow

        folds, spellings = _folds_of_rows(batch, self.folds), dict(self.same_as)
        if self.has_classes:
            encoded = _texts(batch, self.target, spellings).dictionary_encode(null_encoding="encode")
            classes, numbers = encoded.dictionary.to_pylist(), arrow.numbers(encoded.indices)[0]
            values = np.array([np.nan if name is None else 1.0 for name in classes])[numbers]
            _check_class_count(classes)
        else:
            classes, numbers, values = [None], np.zeros(len(batch), np.int32), batch.floats([self.target])[:, 0]
        channels: dict[Hashable, tuple[Array, Floats]] = {}
        for fold in range(self.folds):
            in_fold = np.flatnonzero(folds == fold)
            for number, name in enumerate(classes):
                rows = in_fold[numbers[in_fold] == number]
                channels[fold, name] = rows, values[rows]
        return Groups.of(_texts(batch, names[0], spellings), channels)


def _check_class_count(classes: Sequence[str | None]) -> None:
    if len(set(classes) - {None}) > _MAX_CLASSES:
        fact = f"would get a column for each of the target's classes, which are over {_MAX_CLASSES}."
        raise BadValues(0, fact, "Use `as: frequency`. If the target is a quantity, set its type to number in load.")


class TargetMean(_Lookup, frozen=True, kw_only=True):
    """Give each category its smoothed mean target; in train, that of the other folds."""

    target: str
    has_classes: bool
    #: The names of the target's classes, if it holds class numbers already.
    class_names: tuple[str, ...]
    smooth: float | None
    folds: int

    def reads(self, schema: Schema) -> tuple[str, ...]:
        return (FOLD_KEY,)

    def needs(self, column: Column) -> Collector:
        return _Targets(self.target, self.has_classes, self.folds, tuple(self.same_as.items()))

    def fit(self, summary: Groups) -> Params:
        table = summary.table()
        channels: list[Any] = table.channels
        fitted = self._categories(table)
        classes = vocabulary.in_order({name for _, name in channels} - {None})
        _check_class_count(classes)
        if not table.moments(channels).count.any():
            raise BadValues(0, f"has no row with a value of {self.target!r} in train.")
        # Two classes need one column: the share of the second.
        wanted = classes[-1:] if len(classes) <= 2 else classes
        means = self._means(table, channels, wanted)
        fold_means = np.empty((self.folds, *means.shape))
        for fold in range(self.folds):
            fold_means[fold] = self._means(table, [channel for channel in channels if channel[0] != fold], wanted)
        if len(wanted) > 1:
            fitted["classes"] = [self.class_names[int(name)] if self.class_names else name for name in classes]
        return fitted | {"means": means, "_fold_means": fold_means}

    def _means(self, table: GroupTable, channels: list[Any], classes: list[str]) -> Floats:
        """A lookup table for each class, or one for a numeric target, from the rows of these channels."""
        moments = table.moments(channels)
        if not classes:
            return self._smoothed(moments)[None]
        tables = []
        for name in classes:
            hits = table.moments(channel for channel in channels if channel[1] == name).count
            share = hits / np.maximum(moments.count, 1)
            tables.append(self._smoothed(GroupMoments(moments.count, share, hits * (1 - share), ())))
        return np.array(tables)

    def _smoothed(self, moments: GroupMoments) -> Floats:
        """Shrinks each mean towards the overall one. `auto` is empirical Bayes, as in scikit-learn's TargetEncoder."""
        count, mean, squares = moments.count, moments.mean, moments.squares
        rows = max(count.sum(), 1)
        with np.errstate(all="ignore"):
            overall = (count * mean).sum() / rows
            variance = (squares + count * np.square(mean - overall)).sum() / rows
            weight = squares / count / variance if self.smooth is None else self.smooth
            trust = np.nan_to_num(count / (count + weight))
        if not np.isfinite(variance):
            raise BadValues(0, f"has values of {self.target!r} that float64 cannot square.", "Change its unit.")
        return np.append(trust * mean + (1 - trust) * overall, overall)

    def _names(self, name: str, classes: Cells | None) -> list[str]:
        return [name] if classes is None else [f"{name}_{label}" for label in classes.to_pylist()]

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [name] = columns
        if fitted is None and self.has_classes:
            return {}
        names = self._names(name, (fitted or {}).get("classes"))
        return dict.fromkeys(names, Column(kind="number", scaled=True))

    def outputs_are_known(self) -> bool:
        return not self.has_classes

    def apply(
        self, batch: Batch, categories: Cells, means: Floats, classes: Cells = None, _fold_means: Any = None
    ) -> Batch:
        name = next(iter(batch.columns))
        places = self._places(batch, name, categories)
        if FOLD_KEY in batch.columns and _fold_means is not None:
            codes = _fold_means[_folds_of_rows(batch, self.folds), :, places].T
        else:
            codes = means[:, places]
        return Batch(dict(zip(self._names(name, classes), codes, strict=True)))

    def onnx(
        self, graph: Graph, values: dict[str, str], columns: Schema, categories: Cells, means: Floats, **_: Any
    ) -> list[str]:
        [(name, cells)] = values.items()
        places = self._onnx_places(graph, cells, columns[name], categories)
        return [graph.op("Gather", table, places) for table in means]
