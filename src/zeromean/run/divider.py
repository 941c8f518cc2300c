"""The `split` stage, bound to the columns that it divides the rows by."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import ROW_KEY, Array, Batch, Cells, Floats
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import Column, id_in
from zeromean.core.stage import ColumnStage, GridStage, ImageStage, TableStage
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step, upstream
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.split import Split
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.keys import names_of

#: Gives the number of each row's split, or of its fold.
Marker: TypeAlias = Callable[[Rows], Array]


class SplitColumn(NamedTuple):
    """A column as it was loaded, or as the stages before `split` derive it."""

    name: str
    column: Column
    #: The steps that compute it, and the stored columns that they read.
    steps: Sequence[Step]
    stored: Sequence[str]

    def read(self, rows: Rows) -> Cells:
        """As one Arrow array."""
        parts = []
        for batch in map(Program(self.steps), chunks.read([rows], self.stored)):
            cells = batch.columns[self.name]
            is_arrow = not isinstance(cells, np.ndarray)
            parts.append(cells if is_arrow else arrow.from_numpy(cells, batch.valid.get(self.name)))
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def numbers(self, rows: Rows) -> Floats:
        return Batch({self.name: self.read(rows)}).floats([self.name])[:, 0]


class _Columns:
    """The columns that `split` can use. Nothing is learned before the split, so none may depend on a fit."""

    def __init__(self, plan: Plan, split_index: int, place: str) -> None:
        self._loaded, self._place = plan.loaded, place
        self._earlier = [
            step for step in plan.steps if 0 < step.stage_index < split_index and isinstance(step.stage, ColumnStage)
        ]
        made = {name: column for step in self._earlier for name, column in step.outputs.items()}
        self.names = [name for name, column in (made | plan.loaded).items() if not column.shape]

    def get(self, name: str, option: str) -> SplitColumn:
        if name not in self.names:
            fact = f"`{option}` names {name!r}, which is not a column."
            raise ZeromeanError(fact, suggestion(name, self.names), place=self._place)
        for index, step in reversed(list(enumerate(self._earlier))):
            if isinstance(step.stage, TableStage) and name in step.outputs and not step.learns:
                steps, stored = upstream(self._earlier[: index + 1], [], [name])
                if any(map(_depends_on_train, steps)):
                    raise self._too_early(name, option)
                return SplitColumn(name, step.outputs[name], steps, stored)
        if name not in self._loaded:
            raise self._too_early(name, option)
        return SplitColumn(name, self._loaded[name], (), [name])

    def _too_early(self, name: str, option: str) -> ZeromeanError:
        fact = f"`{option}` names {name!r}, which depends on what a stage learns from train, and so on the split."
        return ZeromeanError(fact, "Name a loaded column, or `derive` one from loaded columns.", place=self._place)


def _depends_on_train(step: Step) -> bool:
    return step.learns or step.fitted is None or (isinstance(step.stage, ColumnStage) and step.stage.needs_stats())


@dataclass(frozen=True)
class Divider:
    """All that a worker needs to tell which split a row belongs to."""

    split: Split
    place: str
    #: The column that decides a row's split: the `order`, `column`, `group` or id. With None, all its cells do.
    key: SplitColumn | None
    #: The part of the id that names a group.
    pattern: str | None = None
    #: The column of `stratify`.
    classes: SplitColumn | None = None
    #: Whether several rows may share a key and must then stay together.
    grouped: bool = False
    column_names: Sequence[str] = ()

    @classmethod
    def of(cls, pipeline: Pipeline, plan: Plan) -> "Divider | None":
        split = pipeline.find(Split)
        if split is None:
            return None
        index = next(index for index, entry in enumerate(pipeline.entries) if entry.stage is split)
        place = str(pipeline.entries[index])
        columns = _Columns(plan, index, place)
        if split.key_columns():
            return cls(split, place, columns.get(split.key_columns()[0], "order" if split.order else "column"))
        id = id_in(plan.loaded)
        key = None if id is None else SplitColumn(id, plan.loaded[id], (), [id])
        pattern = None
        if split.group in columns.names:
            key = columns.get(split.group, "group")
        elif split.group is not None:
            pattern = _checked_pattern(split.group, id, columns.names, place)
        classes = columns.get(_class_column(split, plan, place), "stratify") if split.stratify else None
        return cls(split, place, key, pattern, classes, _may_tile(plan) or split.group is not None, columns.names)

    def check_names(self, loaded: Sequence[str], made: Sequence[str] = ()) -> None:
        """Checks the splits that load gives against those that this stage makes, and those that a `column` names."""
        if taken := [name for name in loaded if name != "train" and name in (*self.split.names, *made)]:
            fact = f"load already gives {listed(taken)}."
            raise ZeromeanError(fact, "Remove it from `split` or from load.", place=self.place)
        if "train" not in loaded:
            fact = f"divides train, but load gives only {listed(loaded)}."
            raise ZeromeanError(fact, "Name one of them train.", place=self.place)

    @property
    def names(self) -> list[str]:
        """Train and then the rest by name, so that their order in the YAML moves no row."""
        return train_first(self.split.names)

    @property
    def shares(self) -> Array:
        """The share of each of the `names`, or of each fold."""
        if self.split.folds:
            return np.full(self.split.folds, 1 / self.split.folds)
        shares = np.array([self.split.shares[name] for name in self.names])
        return shares / shares.sum()  # type: ignore[no-any-return]

    def draws(self, rows: Rows) -> Array:
        """A seeded pseudo-random number for each row. The rows of a group get the same one."""
        if self.key is None:
            keys = np.concatenate([batch.columns[ROW_KEY] for batch in chunks.read([rows], [ROW_KEY])])
        else:
            is_id = self.key.column.role == "id"  # which is read as it was typed
            names = names_of(self.key.read(rows), None if is_id else rows.reading.numbers_in_text.get(self.key.name))
            if names.null_count:
                raise self.gap_error()
            if is_id:
                keys = text_keys(map(self._group, names.to_pylist()) if self.pattern else names.to_pylist())
            else:
                encoded = names.dictionary_encode()
                keys = text_keys(encoded.dictionary.to_pylist())[arrow.numbers(encoded.indices)[0]]
        return mixed(keys ^ mixed(np.array([(self.split.seed + 1) % 2**64], np.uint64)))

    @property
    def key_column(self) -> SplitColumn:
        """`key`, for the ways of splitting that always have one."""
        assert self.key is not None
        return self.key

    def gap_error(self) -> ZeromeanError:
        fact = f"some rows have no {self.key_column.name!r} to be split by."
        remedy = "Fill it in, leave them out with a `filter` before this stage, or use another column."
        return ZeromeanError(fact, remedy, place=self.place)

    def _group(self, id: str) -> str:
        if not (match := re.search(self.pattern or "", id)):
            fact = f"`group` is not a column, and as a pattern does not match the id {id!r}."
            raise ZeromeanError(fact, suggestion(self.pattern or "", self.column_names), place=self.place)
        return "\0".join(filter(None, match.groups())) or match[0]


def train_first(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: (name != "train", name))


def _checked_pattern(pattern: str, id: str | None, columns: Sequence[str], place: str) -> str:
    if id is None:
        remedy = f"{suggestion(pattern, columns)} A pattern needs `id` in load."
        raise ZeromeanError("`group` is not a column.", remedy, place=place)
    try:
        re.compile(pattern)
    except re.error as error:
        raise ZeromeanError(f"`group` is neither a column nor a regular expression ({error}).", place=place) from None
    return pattern


def _class_column(split: Split, plan: Plan, place: str) -> str:
    if isinstance(split.stratify, str):
        return split.stratify
    for name, column in plan.loaded.items():
        if column.role == "target" and not column.shape:
            return name
    raise ZeromeanError("`stratify` has no classes to balance.", "Name a column, or set `target` in load.", place=place)


def _may_tile(plan: Plan) -> bool:
    """Whether one picture may become several rows. An ImageStage can do that without declaring it."""
    stages = (step.stage for step in plan.early)
    return any(isinstance(stage, ImageStage) or (isinstance(stage, GridStage) and stage.tiles) for stage in stages)
