"""The encodings that list their categories: ordinal, one-hot and multi-hot."""

import json
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
from msgspec import field

from zeromean.core.batch import Array, Batch, Cells, Flags
from zeromean.core.errors import BadValues, listed
from zeromean.core.graph import Graph, NoOperator, index_among, is_missing
from zeromean.core.schema import Column, Role, Schema
from zeromean.core.stage import Coverage, Params, TableStage
from zeromean.core.summary import Collector
from zeromean.summaries import Vocabulary, vocabulary

OTHER, MISSING = "(other)", "(missing)"


def can_be_category(column: Column) -> bool:
    """Whether its cells are plain, unscaled values. Arrow's nested types have names such as list<...>."""
    return not (column.scaled or column.shape or "<" in column.dtype or "binary" in column.dtype)


def is_list(column: Column) -> bool:
    """Whether its cells are lists of plain values, as in Parquet or JSON."""
    return column.dtype.startswith(("list<", "large_list<")) and column.dtype.count("<") == 1 and not column.shape


class Ordinal(TableStage, frozen=True):
    """Give each category or class its number in train."""

    limit: int = vocabulary.LIMIT
    same_as: dict[str, str] = field(default_factory=dict)
    order: tuple[str, ...] | None = None
    min_count: int | None = None
    top: int | None = None
    has_missing: bool = False
    #: Whether it encodes the target, in which a class that train lacks is an error.
    for_target: bool = False

    def accepts(self, column: Column) -> bool:
        return can_be_category(column) and (column.role == "target") == self.for_target

    def needs(self, column: Column) -> type[Vocabulary] | Collector:
        return Vocabulary

    def fit(self, summary: Vocabulary) -> Params:
        counts = Counter[str]()
        for text, count in summary.counts("Use `as: target` or `as: frequency`, or `drop` it in load.").items():
            counts[self.same_as.get(text, text)] += count
        categories = self._ordered(counts) if self.order else self._common(counts)
        fitted: dict[str, object] = {"categories": categories, "counts": [counts[name] for name in categories]}
        if self._pools:
            fitted["pooled"] = counts.total() - sum(counts[name] for name in categories)
        return fitted

    def _ordered(self, counts: Counter[str]) -> list[str]:
        categories = list(self.order or ())
        if unlisted := vocabulary.in_order(counts.keys() - self._codes(categories).keys()):
            remedy = "Add it there, map it to a listed value with `same-as`, or make it `missing` in load."
            raise BadValues(0, f"holds {listed(unlisted)}, which `order` does not list.", remedy)
        return categories

    def _common(self, counts: Counter[str]) -> list[str]:
        if not counts and not self.has_missing:
            raise BadValues(0, "has no value in train.", "`drop` it in load, or choose `columns`.")
        categories = vocabulary.in_order(counts.keys() - set(self._extra_labels))
        frequent = [name for name in categories if counts[name] >= (self.min_count or 0)]
        kept = set(sorted(frequent, key=counts.__getitem__, reverse=True)[: self.top])
        if len(kept) > self.limit:
            remedy = "Keep the commonest with `top`, use `as: target`, raise `max-categories`, or `drop` it in load."
            raise BadValues(0, f"has {len(kept):,} categories, more than {self.limit}.", remedy)
        return [name for name in categories if name in kept]

    @property
    def _role(self) -> Role:
        return "target" if self.for_target else "category"

    @property
    def _pools(self) -> bool:
        return self.min_count is not None or self.top is not None

    @property
    def _extra_labels(self) -> list[str]:
        return ([OTHER] if self._pools else []) + ([MISSING] if self.has_missing else [])

    def labels(self, categories: list[str]) -> list[str]:
        """What each number stands for."""
        return categories + self._extra_labels

    def _codes(self, categories: list[str]) -> dict[str, int]:
        return vocabulary.codes(self.labels(categories), self.same_as)

    def _unseen_code(self, categories: list[str]) -> int:
        return len(categories) if self._pools else -1

    def numbered(self, texts: Cells, categories: list[str]) -> tuple[Array, Flags | None]:
        """The number of each text, and which are not missing."""
        import pyarrow.compute as pc

        from zeromean.core import arrow

        known, valid = self._codes(categories), arrow.validity(texts)
        places, found = arrow.numbers(pc.index_in(texts, arrow.strings(known)))
        table = np.array([*known.values(), self._unseen_code(categories)])
        codes = table[places if found is None else np.where(found, places, -1)]
        if self.has_missing and valid is not None:
            return np.where(valid, codes, known[MISSING]), None
        return codes, valid

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        names = tuple(self.labels(fitted["categories"])) if fitted else ()
        gaps = column.gaps and not self.has_missing
        return {name: Column(kind="number", dtype="int64", role=self._role, gaps=gaps, names=names)}

    def apply(self, batch: Batch, categories: list[str]) -> Batch:
        from zeromean.core import arrow

        [(name, cells)] = batch.columns.items()
        texts = arrow.text(cells, batch.valid.get(name))
        codes, valid = self.numbered(texts, categories)
        if self.for_target:
            _check_classes(texts, codes, categories, "Give train every class: `stratify: true` in split does.")
        return Batch({name: codes}, {} if valid is None else {name: valid})

    def invert(self, batch: Batch, columns: Schema, categories: list[str]) -> dict[str, Cells]:
        return _decoded(batch.floats(list(batch.columns))[:, 0].round(), categories, columns)

    def coverage(self, fitted: Params) -> Coverage | None:
        known, counts = vocabulary.codes(fitted["categories"], self.same_as), tuple(fitted["counts"])
        return Coverage(list(known), sum(counts) + fitted.get("pooled", 0), counts, tuple(known.values()))

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, categories: list[str]) -> list[str]:
        [(name, cells)] = values.items()
        column, known = columns[name], self._codes(categories)
        if column.kind == "number":
            known = {text: code for text, code in known.items() if text not in (OTHER, MISSING)}
        table = np.array([*known.values(), self._unseen_code(categories)], np.float64)
        code = graph.op("Gather", table, index_among(graph, cells, column, list(known)))
        gaps, count = is_missing(graph, cells, column), len(self.labels(categories))
        if self.has_missing:
            code = graph.op("Where", gaps, count - 1.0, code)
        results = self._onnx_outputs(graph, code, count)
        if self.has_missing or "" in known:
            return results
        return [graph.op("Where", gaps, np.nan, result) for result in results]

    def _onnx_outputs(self, graph: Graph, code: str, count: int) -> list[str]:
        return [code]


def _decoded(codes: Array, categories: list[str], columns: Schema) -> dict[str, Cells]:
    """The category of each number. Unseen, pooled and missing values are null."""
    from zeromean.core import arrow

    [(name, column)] = columns.items()
    is_known = (codes >= 0) & (codes < len(categories))
    texts = arrow.strings(categories).take(arrow.from_numpy(np.where(is_known, codes, 0).astype(np.int64), is_known))
    return {name: texts.cast(column.dtype) if column.kind == "number" else texts}


def _check_classes(texts: Cells, codes: Array, classes: list[str], remedy: str) -> None:
    from zeromean.core import arrow

    if not (codes < 0).any():
        return
    unseen = sorted(texts.filter(arrow.from_numpy(codes < 0)).drop_null().unique().to_pylist())
    if not unseen:
        return
    misspelled = {text: match for text in unseen[:20] for match in get_close_matches(text, classes, 1)}
    if misspelled:
        remedy = f"If they are the same, add `same-as: {json.dumps(misspelled, ensure_ascii=False)}`."
    raise BadValues(0, f"holds {listed(unseen)}, but train has only the classes {listed(classes)}.", remedy)


class OneHot(Ordinal, frozen=True):
    """Make a column of 0 and 1 for each category."""

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        gaps = column.gaps and not self.has_missing
        flag = Column(kind="number", role=self._role, range=(0.0, 1.0), scaled=True, gaps=gaps)
        return {f"{name}={label}": flag for label in self.labels(fitted["categories"])} if fitted else {}

    def apply(self, batch: Batch, categories: list[str]) -> Batch:
        numbers, labels = super().apply(batch, categories), self.labels(categories)
        [(name, codes)] = numbers.columns.items()
        flags = (np.arange(len(labels))[:, None] == codes).astype(np.float32)
        if name in numbers.valid:
            flags[:, ~numbers.valid[name]] = np.nan
        return Batch({f"{name}={label}": row for label, row in zip(labels, flags, strict=True)})

    def _all_flags(self, batch: Batch, categories: list[str]) -> Array:
        if len(batch.columns) < len(self.labels(categories)):
            raise BadValues(0, "cannot be decoded from some of its one-hot columns.", "Give all of them.")
        return batch.floats(list(batch.columns))

    def invert(self, batch: Batch, columns: Schema, categories: list[str]) -> dict[str, Cells]:
        flags = self._all_flags(batch, categories)
        return _decoded(np.where(flags.max(1) > 0, flags.argmax(1), -1), categories, columns)

    def _onnx_outputs(self, graph: Graph, code: str, count: int) -> list[str]:
        return [graph.cast(graph.op("Equal", code, float(number))) for number in range(count)]


@dataclass(frozen=True)
class _Items(Collector):
    """Counts the values within the cells."""

    separator: str | None

    def collect(self, batch: Batch, names: tuple[str, ...]) -> Vocabulary:
        _, items = _explode(batch.only(names), self.separator)
        return Vocabulary.of(items)


def _explode(batch: Batch, separator: str | None) -> tuple[Array, Cells]:
    """For a batch of one column: the row of each value within its cells, and those values, with no empty ones."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from zeromean.core import arrow

    [(name, lists)] = batch.columns.items()
    if isinstance(lists, np.ndarray) or not pa.types.is_nested(lists.type):
        lists = pc.split_pattern(arrow.text(lists, batch.valid.get(name)), separator or ",")
    items = pc.utf8_trim_whitespace(arrow.text(lists.flatten()))
    lengths, valid = arrow.numbers(pc.list_value_length(lists))
    rows = np.arange(len(lists)).repeat(lengths if valid is None else np.where(valid, lengths, 0))
    is_filled = arrow.flags(pc.binary_length(items).cast(pa.bool_()))
    return rows[is_filled], items.filter(arrow.from_numpy(is_filled))


class MultiHot(OneHot, frozen=True):
    """One-hot for cells that hold several values: a list, or text with a separator."""

    separator: str | None = None

    def accepts(self, column: Column) -> bool:
        return (can_be_category(column) or is_list(column)) and (column.role == "target") == self.for_target

    def needs(self, column: Column) -> Collector:
        return _Items(self.separator)

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        if self.separator is None and not is_list(column):
            raise ValueError(f"needs the `separator` between the values in a cell of {name!r}, such as ',' or ' '.")
        return {name: flag.but(gaps=False) for name, flag in super().outputs(columns, fitted).items()}

    def apply(self, batch: Batch, categories: list[str]) -> Batch:
        [name], labels = batch.columns, self.labels(categories)
        rows, items = _explode(batch, self.separator)
        codes = self.numbered(items, categories)[0]
        if self.for_target:
            _check_classes(items, codes, categories, "List every class in `order`, or pool rare ones with `min-count`.")
        flags = np.zeros((len(labels), len(batch)), np.float32)
        flags[codes[codes >= 0], rows[codes >= 0]] = 1
        if self.has_missing:
            flags[-1] = np.bincount(rows, minlength=len(batch)) == 0
        return Batch({f"{name}={label}": row for label, row in zip(labels, flags, strict=True)})

    def invert(self, batch: Batch, columns: Schema, categories: list[str]) -> dict[str, Cells]:
        """The values whose flags, or predicted probabilities, are over a half."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from zeromean.core import arrow

        [(name, column)] = columns.items()
        is_set = self._all_flags(batch, categories)[:, : len(categories)] > 0.5
        lengths = is_set.sum(1)
        offsets = arrow.from_numpy(np.append(0, lengths.cumsum()).astype(np.int32))
        items = arrow.strings(categories).take(arrow.from_numpy(is_set.nonzero()[1]))
        lists = pa.ListArray.from_arrays(offsets, items)
        if is_list(column):
            return {name: lists}
        joined = pc.binary_join(lists, arrow.strings([self.separator or ""])[0])
        return {name: arrow.without(joined, lengths == 0)}

    def coverage(self, fitted: Params) -> None:
        """New data is matched by whole cells, and the categories are only parts of cells."""

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, categories: list[str]) -> list[str]:
        raise NoOperator("it has no operator that splits text, as `as: multi-hot` does")
