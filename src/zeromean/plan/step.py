"""A step is a stage bound to its columns and its parameters. A plan is a list of steps."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias, TypeVar, cast

import msgspec
import numpy as np
from msgspec.structs import replace

from zeromean.core.batch import Array, Batch, is_bookkeeping
from zeromean.core.errors import BadValues, ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import ColumnStage, Coverage, Derivation, Geometry, Params, RowStage, TableStage, ValueStage
from zeromean.core.summary import Collector, Summary
from zeromean.plan.grouping import PREFIX, Grouping
from zeromean.plan.selection import as_one

#: One stage's parameters: `fit[column][name]`. They are plain data, unless the stage `keeps_arrays`.
RecordedFit: TypeAlias = dict[str, dict[str, Any]]
#: The parameters of all stages, by each stage's index in the pipeline.
Fits: TypeAlias = dict[int, RecordedFit]
#: The column name under which a fit is recorded if it covers several columns together.
TOGETHER = "*"

Data = TypeVar("Data")


class Step(msgspec.Struct, frozen=True, dict=True):
    """A stage bound to some columns. A value stage has one step for all its scalar columns, and one for each tensor."""

    #: The stage's index in the pipeline.
    stage_index: int
    #: For messages, as in `pipeline.yaml:7: normalize`.
    place: str
    stage: ColumnStage | Geometry | RowStage
    #: The columns that it replaces, and those that take their place.
    inputs: Schema
    outputs: Schema
    #: Its parameters. None until they, and any that they depend on, have been learned.
    fitted: Params | None = None
    #: Whether it learns from the data.
    learns: bool = False
    #: Which of the coming sweeps over train will fit it, counted from 1. It is 0 if there is nothing left to learn.
    sweep: int = 0
    #: Whether the histogram of 8- or 16-bit input is enough to fit it.
    fits_from_histogram: bool = False
    #: Whether it is fitted from the previous step's quantiles, mapped through that step, which saves a sweep.
    shares_quantiles: bool = False
    #: The columns that it uses and leaves as they are.
    reads: Schema = {}
    #: For a value step whose parameters differ by group. `fitted` then has the overall ones.
    grouping: Grouping | None = None

    @cached_property
    def needed(self) -> Schema:
        """All the columns that it is given."""
        return self.inputs | self.reads

    @cached_property
    def collector(self) -> type[Summary] | Collector | None:
        """The kind of summary that it is fitted from, if any."""
        return self.stage.needs(as_one(self.inputs or self.reads)) if isinstance(self.stage, ColumnStage) else None

    @property
    def needed_to_fit(self) -> tuple[str, ...]:
        if isinstance(self.collector, Collector):
            return tuple(dict.fromkeys((*self.names, *self.collector.reads())))
        return self.names

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    @cached_property
    def _column_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.inputs)}

    @property
    def _record_name(self) -> str:
        """The name under which the fit of a table stage or of a tensor is recorded."""
        return self.names[0] if len(self.names) == 1 else TOGETHER

    @property
    def column(self) -> Column:
        return next(iter(self.needed.values()))

    @property
    def has_constants(self) -> bool:
        """Whether its parameters are known and do not depend on the data."""
        assert isinstance(self.stage, ValueStage)
        return self.fitted is not None and not self.learns and not self.stage.needs_stats()

    @property
    def measures(self) -> bool:
        return isinstance(self.stage, ValueStage) and self.stage.measures

    @property
    def drops(self) -> bool:
        return isinstance(self.stage, TableStage) and self.stage.drops

    @property
    def only_adds(self) -> bool:
        """Whether it is a table stage that leaves the values of all columns as they were."""
        if isinstance(self.stage, Derivation):
            return not self.inputs
        return isinstance(self.stage, TableStage) and all(
            name in self.outputs and self.outputs[name].but(role=column.role) == column
            for name, column in self.inputs.items()
        )

    @property
    def columnwise(self) -> bool:
        return isinstance(self.stage, ValueStage) and self.stage.elementwise()

    @property
    def pooling(self) -> str:
        return self.stage.pooling() if isinstance(self.stage, ColumnStage) else "channel"

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The keywords of `apply`."""
        assert self.fitted is not None and isinstance(self.stage, ColumnStage)
        return {key: self.fitted[key] for key in self.stage.parameters() if key in self.fitted}

    def required(self, keys: Sequence[str]) -> Sequence[str]:
        """The parameters that a fit must have. A stage that keeps arrays may leave out those with a default."""
        if not (isinstance(self.stage, TableStage) and self.stage.keeps_arrays):
            return keys
        declared = inspect.signature(self.stage.apply).parameters
        return [key for key in keys if declared[key].default is inspect.Parameter.empty]

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        """If it treats a column as categories: that column's name, and the categories that it knows."""
        if self.grouping:
            return {self.grouping.key: Coverage(self.grouping.groups.to_pylist(), self.grouping.filled)}
        if not (isinstance(self.stage, ColumnStage) and self.fitted and len(self.names) == 1):
            return {}
        coverage = self.stage.coverage(self.fitted)
        return {self.names[0]: coverage} if coverage else {}

    def formula(self) -> str:
        """The stage's formula, with any constants that are known before a fit."""
        formula = self.stage.formula_for(self.column) if self.needed else self.stage.formula()
        return f"{formula}, within each {self.key!r}" if self.key and not self.measures else formula

    @property
    def key(self) -> str | None:
        """The column by whose values a value step's parameters differ."""
        return next(iter(self.reads), None) if isinstance(self.stage, ValueStage) else None

    def groups_of(self, batch: Batch) -> Array | None:
        return self.grouping.group_numbers(batch, self.place) if self.grouping else None

    def arguments_for(self, groups: Array | None) -> dict[str, Any]:
        """The keywords of `apply` for rows in these groups, which come from `groups_of`."""
        if self.grouping is None or groups is None:
            return self.arguments
        return self.grouping.of_rows(groups, 1 + max(len(self.column.shape), 1))

    def apply(self, data: Data, groups: Array | None = None) -> Data:
        """Applies the stage: a value stage to an array, or a table stage to a batch."""
        stage: Any = self.stage
        try:
            return cast(Data, stage.apply(data, **self.arguments_for(groups)))
        except BadValues as error:
            raise self.blame(error) from None

    def narrowed(self, names: Sequence[str]) -> "Step":
        """A copy of a columnwise step that covers only the named columns."""
        if tuple(names) == self.names:
            return self
        chosen = [self._column_numbers[name] for name in names]
        fitted = self.fitted and {key: value[..., chosen] for key, value in self.fitted.items()}
        inputs, outputs = ({name: schema[name] for name in names} for schema in (self.inputs, self.outputs))
        grouping = self.grouping and self.grouping.narrowed(chosen)
        return replace(self, inputs=inputs, outputs=outputs, fitted=fitted, grouping=grouping)

    def recorded(self, params: Params) -> RecordedFit:
        """Converts what a fit returned into plain data by column, as params.json stores it."""
        if self.key and "groups" in params:
            return self._recorded_by_group(self.key, params)
        if isinstance(self.stage, TableStage):
            return {self._record_name: as_arrays(params) if self.stage.keeps_arrays else _as_lists(params)}
        if self.column.shape:
            return {self._record_name: {key: np.atleast_1d(value).tolist() for key, value in params.items()}}
        by_key = {key: _by_column(value, len(self.names)) for key, value in params.items()}
        return {name: {key: by_key[key][number] for key in by_key} for name, number in self._column_numbers.items()}

    def _recorded_by_group(self, key: str, params: Params) -> RecordedFit:
        """The groups are listed once, under their key. There may be millions, so their statistics stay arrays."""
        groups, filled, statistics = params["groups"]
        columns = self.recorded({name: value for name, value in params.items() if name != "groups"})
        for number, column in enumerate(self.names):
            chosen = slice(None) if self.column.shape else number
            columns[column] |= {PREFIX + name: table[:, chosen] for name, table in statistics.items()}
        return columns | {key: {"groups": groups, "count": filled}}

    def saved_fit(self, fits: Fits) -> Params | None:
        """The parameters of `apply`, or None if `fits` does not have them all."""
        assert isinstance(self.stage, ColumnStage)
        return self.restored(fits.get(self.stage_index, {}), self.stage.parameters())

    def restored(self, saved: RecordedFit, keys: Sequence[str]) -> Params | None:
        """The inverse of `recorded`, for the parameters named in `keys`. None if one is missing."""
        try:
            if isinstance(self.stage, TableStage):
                params = saved[self._record_name] if keys else {}
                params = {key: params[key] for key in self.required(keys)} | params
                return as_arrays(params) if self.stage.keeps_arrays else params
            if self.column.shape:
                return {key: np.array(saved[self.names[0]][key], np.float64) for key in keys}
            by_column = {key: np.array([saved[name][key] for name in self.names], np.float64) for key in keys}
            return {key: values.transpose(*range(1, values.ndim), 0) for key, values in by_column.items()}
        except KeyError:
            return None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the stage's place and the column's name to a `BadValues` error."""
        try:
            yield
        except BadValues as error:
            raise self.blame(error) from None

    def blame(self, error: BadValues) -> ZeromeanError:
        name = list(self.needed)[0 if self.column.shape else error.channel]
        return ZeromeanError(f"column {name!r} {error.fact}", error.remedy, place=self.place)


def _as_lists(params: Params) -> dict[str, Any]:
    return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in params.items()}


def as_arrays(params: Params) -> dict[str, Any]:
    """Lists of numbers become NumPy arrays, and lists of text Arrow arrays."""
    from zeromean.core import arrow

    def array(values: list[Any]) -> Any:
        return arrow.strings(values) if not values or isinstance(values[0], str) else np.array(values, np.float64)

    return {key: array(value) if isinstance(value, list) else value for key, value in params.items()}


def as_saved(columns: RecordedFit) -> RecordedFit:
    """Leaves out the parameters whose names start with an underscore. Only the build needs those."""
    return {
        name: {key: value for key, value in params.items() if not key.startswith("_")}
        for name, params in columns.items()
    }


def as_json(value: Any) -> bytes:
    """Encodes anything that holds fits. Arrays become lists one at a time, which saves memory."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())


def add_fits(fits: Fits, new: Fits) -> None:
    """Merges `new` into `fits`. Two parts of one stage may both have parameters for a column."""
    for index, columns in new.items():
        saved = fits.setdefault(index, {})
        saved.update({name: saved.get(name, {}) | values for name, values in columns.items()})


def _by_column(value: Any, columns: int) -> Any:
    """Splits a value along its last axis into one entry a column. A single entry is repeated for all."""
    value = np.atleast_1d(value)
    if value.shape[-1] != columns:
        value = np.broadcast_to(value, (*value.shape[:-1], columns))
    return value.transpose(-1, *range(value.ndim - 1)).tolist()


def upstream(
    steps: Sequence[Step], wanted: Sequence[Step], columns: Sequence[str] = ()
) -> tuple[list[Step], list[str]]:
    """Prunes `steps` to the `wanted` ones and those that they or `columns` depend on.

    Returns those steps and the stored columns that they read. A wanted step is one that is to be fitted or that chooses
    rows. It may be a narrowed copy of one in `steps`.
    """
    by_identity = {_identity(step, next(iter(step.needed), "")): step for step in wanted}
    needed = dict.fromkeys(columns)
    kept = []
    for step in reversed(steps):
        identities = (_identity(step, name) for name in step.needed or [""])
        found = next(filter(None, map(by_identity.get, identities)), None)
        if found:
            needed |= dict.fromkeys(found.needed if isinstance(found.stage, RowStage) else found.needed_to_fit)
            kept.append(found)
            continue
        made = [name for name in step.outputs if name in needed]
        adds_rows = isinstance(step.stage, Geometry) and bool(needed)
        if step.measures or not (made or adds_rows):
            continue
        kept.append(step.narrowed(made) if step.columnwise else step)
        for name in made:
            del needed[name]
        needed |= dict.fromkeys(kept[-1].needed)
    return kept[::-1], list(needed)


def _identity(step: Step, name: str) -> tuple[object, ...]:
    return step.stage_index, type(step.stage), name


def without(steps: Sequence[Step], absent: Iterable[str]) -> tuple[list[Step], set[str]]:
    """Adapts steps to rows that lack some columns, such as the target of a test split.

    Returns the steps that can still run, and the columns that are absent after them.
    """
    absent, kept = set(absent), []
    for step in steps:
        uses = [name for name in step.needed if not is_bookkeeping(name) and name != step.key]
        present = [name for name in uses if name not in absent]
        needs_all = isinstance(step.stage, Derivation)
        if present != uses and (needs_all or not present):
            absent.update(step.outputs)
            continue
        kept.append(step.narrowed([name for name in present if name in step.inputs]) if step.columnwise else step)
        absent -= step.outputs.keys() - step.inputs.keys()
    return kept, absent
