"""Walks the stages in order, and binds each to its columns, its parameters and its pass."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from zeromean.core.batch import CONTENT, is_bookkeeping
from zeromean.core.errors import suggestion
from zeromean.core.schema import Column, Range, Schema, with_followers
from zeromean.core.stage import (
    ColumnStage,
    Derivation,
    DerivingStage,
    Geometry,
    ImageStage,
    Params,
    RowStage,
    TableStage,
    ValueStage,
)
from zeromean.core.summary import has_trait
from zeromean.plan.grouping import Grouping, stats_by_group
from zeromean.plan.selection import as_one, blocks, chosen, chosen_images
from zeromean.plan.step import Fits, Step, add_fits, as_arrays
from zeromean.routing.pipeline import Entry
from zeromean.routing.split import Split
from zeromean.summaries import Quantiles

_STATS = ("count", "mean", "std", "min", "max")


@dataclass
class Binder:
    """What is known after the stages so far. A stage that does not fit it raises ValueError."""

    schema: Schema
    fits: Fits
    #: The columns that stages order or group rows by, each with the index of the last such stage.
    keys: dict[str, int] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    #: What runs on each picture as it is decoded: geometry, and the measures that row stages take.
    early: list[Step] = field(default_factory=list)
    #: The indices of the row stages that can choose before any file is read.
    before_decoding: set[int] = field(default_factory=set)
    _is_split: bool = False
    #: For each column, the pass after which its values can be computed.
    _ready: dict[str, int] = field(default_factory=dict)
    #: The pass after which it is known which columns there are.
    _complete: int = 0
    #: For each column, the step that measured it, or the stage that has changed it since.
    _stats: dict[str, Step | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The columns that are still a function of their 8- or 16-bit input, value by value.
        self._on_levels = {name for name, column in self.schema.items() if column.has_levels}
        # The images and masks that no stage has computed with.
        self._as_decoded = {name for name, column in self.schema.items() if column.on_grid}

    def add(self, at: int, entry: Entry) -> None:
        stage = entry.stage
        self.schema = with_keys(self.schema, [name for name, last in self.keys.items() if at <= last])
        if isinstance(stage, Geometry):
            self._add_geometry_step(at, entry, stage)
        elif isinstance(stage, RowStage):
            self._add_row_step(at, entry, stage.bound(self.schema))
        elif isinstance(stage, Split):
            self._is_split = True
        elif isinstance(stage, DerivingStage):
            for derivation in stage.derivations():
                self._add_derivation(at, entry, derivation.bound(self.schema))
        elif isinstance(stage, ColumnStage):
            names, before = chosen(stage, self.schema, not self._complete), dict(self.schema)
            for part in stage.parts(before):
                taken = [name for name in names if part.accepts(before[name]) and not part.leaves(before[name])]
                self._as_decoded.difference_update(taken)
                if isinstance(part, ValueStage):
                    self.add_value_steps(at, entry, part, taken)
                elif isinstance(part, TableStage):
                    self._add_table_steps(at, entry, part, taken)

    def _add_geometry_step(self, at: int, entry: Entry, stage: Geometry) -> None:
        images = chosen_images(stage, self.schema)
        inputs, outputs = with_followers(self.schema, images), dict[str, Column]()
        for image in images:
            size = stage.size_after(*self.schema[image].shape[:2])
            grid = with_followers(self.schema, [image])
            if isinstance(stage, ImageStage) and (len(grid) > 2 or any(column.is_ragged for column in grid.values())):
                raise ValueError("sees an image with one mask, so it cannot move the rest. Make it a GridStage.")
            outputs |= {
                name: old.but(shape=(*size, old.shape[2])) if old.on_grid else old for name, old in grid.items()
            }
        step = Step(at, str(entry), stage, inputs, outputs, {})
        # A stage that learned or chose before `tile` did so by scenes, so the tiles must come after it.
        waits = stage.tiles and any(earlier.learns or self._chooses_late(earlier) for earlier in self.steps)
        if self._as_decoded.issuperset(name for name in inputs if inputs[name].on_grid) and not waits:
            self.early.append(step)
        else:
            self.steps.append(step)
            self._as_decoded.clear()
            self._on_levels.clear()  # the histogram is not of these pixels
        self._changed([name for name in images if self._measured_per_pixel(name) or not stage.keeps_values], entry)
        self.schema |= outputs

    def _add_row_step(self, at: int, entry: Entry, stage: RowStage) -> None:
        step = Step(at, str(entry), stage, {}, {}, {}, reads=self._read(stage))
        pictures = {name for name, column in step.reads.items() if column.on_grid}
        if pictures and pictures <= self._as_decoded:
            self.early.append(step)
        is_tiled = any(isinstance(earlier.stage, Geometry) and earlier.stage.tiles for earlier in self.early)
        needs_files = any(earlier.learns or _reads_files(earlier) for earlier in (*self.steps, step))
        if not (self._is_split or is_tiled or needs_files):
            self.before_decoding.add(at)
        self.steps.append(step)

    def _chooses_late(self, step: Step) -> bool:
        return isinstance(step.stage, RowStage) and step.at not in self.before_decoding

    def _read(self, stage: RowStage | TableStage) -> Schema:
        """The columns that a stage reads. It may name one that a fit is yet to make, and is then asked again."""
        try:
            names = stage.reads(self.schema)
        except ValueError:
            if not self._complete:
                raise
            names = ()
        return {name: Column(kind="other") if is_bookkeeping(name) else self.schema[name] for name in names}

    def add_value_steps(self, at: int, entry: Entry, stage: ValueStage, names: list[str]) -> None:
        for inputs, key in self._value_blocks(stage, names):
            step = Step(at, str(entry), stage, inputs, inputs, reads=key)
            self._check_value_step(step, stage)
            step, ready = self._with_parameters(step, stage)
            if stage.measures:
                self._stats |= dict.fromkeys(inputs, step)
            else:
                changed = {column: _column_after(column, step, stage) for column in set(inputs.values())}
                step = replace(step, outputs={name: changed[column] for name, column in inputs.items()})
                self.schema |= step.outputs
                self._ready |= dict.fromkeys(inputs, ready)
                self._on_levels -= set() if step.on_levels and step.columnwise else set(inputs)
                self._changed(inputs, entry)
            self.steps.append(step)

    def _value_blocks(self, stage: ValueStage, names: list[str]) -> Iterator[tuple[Schema, Schema]]:
        """The columns of each step, and the key that groups their rows if there is one."""
        if stage.measures:
            if (key := self._key_of(stage, names)) is not None:
                yield from ((inputs, key) for inputs in blocks(names, self.schema))
            return
        by_source: dict[int | None, list[str]] = {}
        for name in names:
            source = self._grouped_stats(name)
            if source and stage.scales and not (stage.needs_stats() and stage.elementwise()):
                raise ValueError(
                    f"would not use the fit of {name!r} for each {source.key!r}. Put it before that fit-stats, or let "
                    "`normalize` take the fit, with z-score, min-max, mean or max-abs."
                )
            by_source.setdefault(source.at if source and stage.needs_stats() else None, []).append(name)
        for at, sharing in by_source.items():
            key = {} if at is None else self._unchanged_key(sharing)
            yield from ((inputs, key) for inputs in blocks(sharing, self.schema))

    def _key_of(self, stage: ValueStage, names: list[str]) -> Schema | None:
        """What a measuring stage groups by. None while a fit may yet make it."""
        for key in stage.key_columns():
            if key not in self.schema and self._complete:
                return None
            if key not in self.schema or self.schema[key].shape:
                scalars = [name for name, column in self.schema.items() if not column.shape]
                raise ValueError(f"`by` names {key!r}, which is no column of cells. {suggestion(key, scalars)}")
            if key in names or self.schema[key].role == "target":
                what = "it measures" if key in names else "is the target, which new rows do not have"
                raise ValueError(f"cannot go by {key!r}, which {what}. Choose another column.")
        return {key: self.schema[key] for key in stage.key_columns()}

    def _grouped_stats(self, name: str) -> Step | None:
        source = self._stats.get(name)
        return source if isinstance(source, Step) and source.key else None

    def _unchanged_key(self, names: list[str]) -> Schema:
        source = self._grouped_stats(names[0])
        assert source is not None and source.key is not None
        changes = (step for step in self.steps if step.at > source.at and source.key in step.inputs)
        if changed := next((step for step in changes if not (step.measures or step.only_adds)), None):
            raise ValueError(f"needs {source.key!r} as fit-stats saw it. Put it before {changed.place}.")
        return source.reads

    def _check_value_step(self, step: Step, stage: ValueStage) -> None:
        if step.pooling == "pixel" and not step.column.is_image:
            raise ValueError("`per: pixel` is for images. Remove it.")
        for before in (*self.early, *self.steps) if stage.fills and step.column.is_image else ():
            if isinstance(before.stage, Geometry) and before.stage.pads():
                word = before.stage.word()
                raise ValueError(
                    f"would fill the padding of {word} too, which would then be fitted. Put it before {word}."
                )

    def _with_parameters(self, step: Step, stage: ValueStage) -> tuple[Step, int]:
        """The step with its parameters or the pass that learns them, and the pass after which it can run."""
        after = self._after(step.needed_to_fit, every=not stage.elementwise() or step.pooling == "all")
        per_pixel = step.pooling == "pixel" or (stage.needs_stats() and self._measured_per_pixel(step.names[0]))
        takes_counts = not step.key and (step.collector is None or has_trait(step.collector, "weighted"))
        if step.names[0] in self._on_levels and takes_counts and not per_pixel:
            step = replace(step, on_levels=True)
        if step.collector is not None:
            step = self._learning(step, stage, after)
            return step, max(after, step.wave)
        stats, measured_in = self._stats_for(step) if stage.needs_stats() else ({}, 0)
        # Constants may be meant for columns that are yet to come.
        after = max(after, measured_in, self._complete if stage.columns and not stage.needs_stats() else 0)
        is_known = stats is not None and not (self._complete and after)
        if not is_known:
            return step, after
        step = self._given(step, stage, stats or {})
        return self._by_group(step, stage, stats or {}) if step.key else step, after

    def _by_group(self, step: Step, stage: ValueStage, overall: Params) -> Step:
        """These parameters follow from the recorded figures, so they are not recorded themselves."""
        source = self._grouped_stats(step.names[0])
        assert source is not None and step.key is not None
        recorded = self.fits[source.at]
        params = stage.given(as_one(step.inputs), stats_by_group([recorded[name] for name in step.names], overall))
        key = as_arrays(recorded[step.key])
        fitted = {name: params[name] for name in stage.parameters()}
        return replace(step, grouping=Grouping(step.key, key["groups"], key["count"], fitted))

    def _learning(self, step: Step, stage: ValueStage, after: int) -> Step:
        if has_trait(step.collector, "of_text") and step.column.shape:
            raise ValueError("cannot count the values of a tensor. Choose another statistic, or a number.")
        if (fitted := step.restored(self.fits, step.at, stage.parameters())) is not None:
            return replace(step, fitted=fitted, learns=True)
        if step.on_levels:
            return replace(step, learns=True, wave=max(after, 1))
        last = self.steps[-1] if self.steps else step
        follows = (
            step.collector is Quantiles and last.wave > 0 and last.names == step.names and _passes_quantiles_on(last)
        )
        follows = follows and step.columnwise and step.pooling == "channel"
        return replace(step, learns=True, wave=last.wave if follows else after + 1, follows=follows)

    def _given(self, step: Step, stage: ColumnStage, stats: Params) -> Step:
        if params := stage.given(as_one(step.inputs or step.reads), stats):
            add_fits(self.fits, {step.at: step.recorded(params)})
        return replace(step, fitted=step.restored(self.fits, step.at, stage.parameters()))

    def _add_table_steps(self, at: int, entry: Entry, stage: TableStage, names: list[str]) -> None:
        reads, steps = self._read(stage), []
        self._as_decoded.difference_update(reads)
        for group in [names] * bool(names or reads) if stage.together else [[name] for name in names]:
            step = Step(at, str(entry), stage, {name: self.schema[name] for name in group}, {}, reads=reads)
            after = self._after((*step.needed_to_fit, *reads), every=stage.together)
            if step.collector is None:
                step = self._given(step, stage, {})
            else:
                fitted = step.restored(self.fits, at, stage.parameters())
                step = replace(step, fitted=fitted, learns=True, wave=after + 1 if fitted is None else 0)
            step = replace(step, outputs=self._outputs(step, stage))
            self._changed([name for name in group if step.outputs.get(name) != step.inputs[name]], entry)
            self._on_levels.difference_update(group)
            self._ready |= dict.fromkeys(step.outputs, max(after, step.wave))
            steps.append(step)
        if not stage.outputs_are_known():
            self._complete = max([self._complete, *(step.wave for step in steps)])
        self.steps += steps
        self.schema = _replaced(self.schema, steps)
        if stage.drops and not (self.schema or self._complete):
            raise ValueError("leaves no column. Name fewer.")

    def _add_derivation(self, at: int, entry: Entry, derivation: Derivation) -> None:
        # A column that is unknown may be one that a fit is yet to make, such as a one-hot flag. The step then waits.
        awaited = [name for name in derivation.uses() if name not in self.schema and self._complete]
        result = derivation.result(self.schema | dict.fromkeys(awaited, Column(kind="number")))
        reads = {name: self.schema[name] for name in derivation.uses() if name not in awaited}
        name = derivation.name
        replaced = {name: self.schema[name]} if name in self.schema else {}
        step = Step(at, str(entry), derivation, replaced, {name: result}, None if awaited else {}, reads=reads)
        self._as_decoded.difference_update(reads)
        self._ready[name] = self._after(tuple(step.needed), every=bool(awaited))
        self._changed([name], entry)
        self.steps.append(step)
        self.schema[name] = result

    def _outputs(self, step: Step, stage: TableStage) -> Schema:
        try:
            return stage.outputs(step.inputs, step.fitted)
        except ValueError:
            if self._complete and stage.together:  # it has not got all of its columns yet
                return {}
            raise

    def _after(self, names: tuple[str, ...], every: bool) -> int:
        """The pass after which these columns can be computed. A stage that takes `every` one waits for them all."""
        return max([self._complete if every else 0, *(self._ready.get(name, 0) for name in names)])

    def _changed(self, names: Iterable[str], entry: Entry) -> None:
        self._stats |= {name: entry.word for name in names if name in self._stats}

    def _measured_per_pixel(self, name: str) -> bool:
        return isinstance(step := self._stats.get(name), Step) and step.pooling == "pixel"

    def _stats_for(self, step: Step) -> tuple[Params | None, int]:
        """What fit-stats found for the step's columns, or None and the pass that will find it."""
        measured = {}
        for name in step.names:
            if isinstance(source := self._stats.get(name), str):
                raise ValueError(
                    f"{source} has changed {name!r} since fit-stats measured it. Put `- fit-stats` after {source}."
                )
            if source is None and self._complete:
                return None, self._complete
            if source is None:
                raise ValueError(
                    f"no fit-stats has measured {name!r}. Put one before this stage, with the same `columns`."
                )
            measured[name] = source
        if wave := max(source.wave for source in measured.values()):
            return None, wave
        return step.restored({0: {name: self.fits[each.at][name] for name, each in measured.items()}}, 0, _STATS), 0


def with_keys(schema: Schema, keys: Iterable[str]) -> Schema:
    """The same, where those of the `keys` that are plain features have the role of a key."""
    columns = ((name, schema[name]) for name in keys if name in schema)
    plain = {name: column for name, column in columns if not (column.shape or column.scaled)}
    return schema | {name: column.but(role="key") for name, column in plain.items() if column.role == "feature"}


def _passes_quantiles_on(step: Step) -> bool:
    stage = step.stage
    is_plain = step.columnwise and step.pooling == "channel" and not step.on_levels
    return is_plain and isinstance(stage, ValueStage) and stage.keeps_order and stage.needs(step.column) is Quantiles


def _reads_files(step: Step) -> bool:
    return CONTENT in step.reads or any(column.shape for column in step.needed.values())


def _replaced(schema: Schema, steps: list[Step]) -> Schema:
    """An output with an input's name keeps its place. New ones stand where the first input stood, or else last."""
    successors: dict[str, Schema] = {}
    added: Schema = {}
    for step in steps:
        successors |= {name: {name: step.outputs[name]} if name in step.outputs else {} for name in step.names}
        new = {name: column for name, column in step.outputs.items() if name not in step.inputs}
        (successors[step.names[0]] if step.names else added).update(new)
    result: Schema = {}
    for columns in (*(successors.get(name, {name: column}) for name, column in schema.items()), added):
        for name, column in columns.items():
            if name in result:
                raise ValueError(f"would make a second column named {name!r}. Rename or `drop` the first.")
            result[name] = column
    return result


def _column_after(column: Column, step: Step, stage: ValueStage) -> Column:
    scaled = column.scaled or stage.scales or bool(column.shape)
    full_scale = None if stage.scales else column.full_scale
    return column.but(dtype="float64", scaled=scaled, full_scale=full_scale, range=_range_after(column, step, stage))


def _range_after(column: Column, step: Step, stage: ValueStage) -> Range | None:
    """The bounds never depend on a fit, so every plan of a pipeline agrees on them."""
    declared = stage.range_after(column.range)
    is_fixed = step.fitted is not None and not step.learns and not stage.needs_stats()
    # A stage that declares no bounds is tried on values from all of the range.
    may_try = step.columnwise or type(stage).range_after is ValueStage.range_after
    if column.range and declared != (0, 1) and is_fixed and may_try and not stage.fills:
        channels = max(
            [
                1 if step.columnwise else as_one(step.inputs).shape[-1] or 3,
                *(value.shape[-1] for value in step.arguments.values()),
            ]
        )
        with suppress(Exception), np.errstate(all="ignore"):
            values = stage.apply(np.linspace(*column.range, 257)[:, None].repeat(channels, 1), **step.arguments)
            if np.isfinite(values).all():
                return float(values.min()), float(values.max())
    return declared
