"""Divides the train rows. A chunk is not copied: a small file marks each of its rows with a split."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch, Cells, concatenate
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import Schema
from zeromean.core.source import Conform, Engine
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.split import Split
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.system import storage

_MANY_CLASSES = 1000


@dataclass(frozen=True)
class Divider:
    """What decides a row's split."""

    split: Split
    place: str
    #: The column that names a row, or that of its group. With none, all cells do.
    key: str | None
    pattern: str | None
    classes: str | None
    #: Whether several rows may share a key and must then stay together.
    grouped: bool
    columns: tuple[str, ...]

    @classmethod
    def of(cls, pipeline: Pipeline, schema: Schema) -> "Divider | None":
        if (split := pipeline.find(Split)) is None:
            return None
        place = next(str(entry) for entry in pipeline.entries if entry.stage is split)
        tiled = any(entry.word == "tile" or entry.word.endswith(".py") for entry in pipeline.early)
        images = any(column.is_image for column in schema.values())
        scalars = [name for name, column in schema.items() if not column.shape]
        key = "scene" if images else next((name for name, column in schema.items() if column.role == "id"), None)
        pattern, classes = None, None
        if split.group in scalars:
            key = "scene" if images and split.group == "id" else split.group
        elif (pattern := split.group) is not None:
            if key is None:
                raise ZeromeanError(
                    f"{place}: `group` is no column. {suggestion(pattern, scalars)} A pattern needs `id` in load."
                )
            try:
                re.compile(pattern)
            except re.error as error:
                raise ZeromeanError(
                    f"{place}: `group` is neither a column nor a regular expression ({error})."
                ) from None
        if split.stratify:
            targets = [name for name in scalars if schema[name].role == "target"]
            classes = split.stratify if isinstance(split.stratify, str) else next(iter(targets), None)
            if classes not in scalars:
                hint = suggestion(classes, scalars) if classes else "Name a column, or set `target` in load."
                raise ZeromeanError(f"{place}: `stratify` has no classes to go by. {hint}")
        return cls(split, place, key, pattern, classes, tiled or split.group is not None, tuple(scalars))

    def check_names(self, loaded: Sequence[str]) -> None:
        if taken := [name for name in loaded if name != "train" and name in self.names]:
            raise ZeromeanError(f"{self.place}: load already gives {listed(taken)}. Share out only the other splits.")
        if "train" not in loaded:
            raise ZeromeanError(f"{self.place}: divides train, but load gives only {listed(loaded)}. Name one train.")

    @property
    def names(self) -> list[str]:
        """In an order of their own, so that the order in the YAML moves no row."""
        return sorted(filter(self.split.shares.get, self.split.shares), key=lambda name: (name != "train", name))

    @property
    def shares(self) -> Array:
        shares = np.array([self.split.shares[name] for name in self.names])
        return shares / shares.sum()  # type: ignore[no-any-return]

    def read(self, rows: Rows, conform: Conform) -> tuple[Array, list[Any]]:
        """Each row's random but fixed number, and its class."""
        names = [name for name in (self.key, self.classes) if name] if self.key else list(self.columns)
        batch = concatenate(list(chunks.read([rows], conform, names)))
        if self.key is None:
            keys = _keys_of_cells(batch)
        else:
            texts = _texts(batch.columns[self.key])
            if None in texts:
                raise ZeromeanError(
                    f"{self.place}: some rows have no {self.key!r} to be split by. Fill it in, or use another column."
                )
            keys = text_keys(map(self._group, texts) if self.pattern else texts)
        seed = mixed(np.array([(self.split.seed + 1) % 2**64], np.uint64))
        return mixed(keys ^ seed), _texts(batch.columns[self.classes]) if self.classes else []

    def _group(self, name: str) -> str:
        if not (match := re.search(self.pattern or "", name)):
            hint = suggestion(self.pattern or "", self.columns)
            raise ZeromeanError(
                f"{self.place}: `group` is no column, and as a pattern does not match the id {name!r}. {hint}"
            )
        return "\0".join(filter(None, match.groups())) or match[0]


def _texts(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return list(cells.astype(str).tolist())
    from zeromean.core import arrow

    return list(arrow.text(cells).to_pylist())


def _keys_of_cells(batch: Batch) -> Array:
    """The order of the columns does not matter, nor whether a number is held as an integer."""
    import pyarrow as pa

    from zeromean.core import arrow

    keys = np.zeros(len(batch), np.uint64)
    for (name, cells), salt in zip(batch.columns.items(), text_keys(batch.columns), strict=True):
        if arrow.dtype_of(cells.type) is not None:
            values = batch.floats([name])[:, 0] + 0.0
            own, absent = values.view(np.uint64), np.isnan(values)
        else:
            castable = not (pa.types.is_nested(cells.type) or "binary" in str(cells.type))
            texts = (arrow.text(cells) if castable else cells).to_pylist()
            own, absent = text_keys(map(str, texts)), arrow.flags(cells.is_null())
        keys += np.where(absent, np.uint64(0), mixed(own ^ salt))
    return keys


class _Task(NamedTuple):
    rows: Rows
    conform: Conform
    divider: Divider
    marks: str = ""
    #: For `stratify`: the rows of each class that go to each split, or the sorted keys of groups and their splits.
    quotas: Any = None


def _count(task: _Task) -> Counter[Any]:
    keys, classes = task.divider.read(task.rows, task.conform)
    return Counter(zip(keys.tolist(), classes, strict=True) if task.divider.grouped else classes)


def _mark(task: _Task) -> list[int]:
    divider = task.divider
    keys, classes = divider.read(task.rows, task.conform)
    if task.quotas is None:
        edges = divider.shares.cumsum()[:-1]
        marks = np.searchsorted(edges, (keys >> np.uint64(11)) / 2.0**53, "right")
    elif divider.grouped:
        marks = task.quotas[1][np.searchsorted(task.quotas[0], keys)]
    else:
        numbers = {name: at for at, name in enumerate(task.quotas)}
        marks = np.empty(len(keys), np.intp)
        quotas = np.array(list(task.quotas.values()))
        order = np.lexsort((keys, np.fromiter(map(numbers.__getitem__, classes), np.intp)))
        marks[order] = np.repeat(np.tile(np.arange(quotas.shape[1]), len(quotas)), quotas.ravel())
    storage.write(task.marks, marks.astype(np.uint8).tobytes())
    return list(np.bincount(marks, minlength=len(divider.names)).tolist())


def divide(
    train: Sequence[Rows], divider: Divider, conform: Conform, engine: Engine, scratch: str
) -> dict[str, list[Rows]]:
    tasks = [_Task(rows, conform, divider, f"{scratch}/marks-{at}") for at, rows in enumerate(train)]
    if divider.classes:
        quotas = (_place_groups if divider.grouped else _deal_rows)(engine.map("classes", _count, tasks), divider)
        tasks = [task._replace(quotas=own) for task, own in zip(tasks, quotas, strict=True)]
    splits: dict[str, list[Rows]] = {name: [] for name in divider.names}
    for task, lengths in zip(tasks, engine.map("split", _mark, tasks), strict=True):
        for mark, (name, length) in enumerate(zip(splits, lengths, strict=True)):
            if length:
                splits[name].append(task.rows.part(0, length)._replace(marks=(task.marks, mark)))
    return splits


def _deal_rows(by_chunk: Iterable[Counter[Any]], divider: Divider) -> list[dict[Any, Array]]:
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


def _place_groups(by_chunk: Iterable[Counter[Any]], divider: Divider) -> list[tuple[Array, Array]]:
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
