"""Walks the stages in order, and turns each into steps: the stage with its columns and its parameters.

Fits are learned in sweeps over train. A fit that needs the result of another comes one sweep later. Some fits, such as
that of one-hot encoding, decide which columns exist. Until they are learned, an unknown column name is not an error.
The runner plans again after each sweep, with what it has learned.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from zeromean.core.batch import CONTENT, Floats, is_bookkeeping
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
    """Holds the schema and the steps after the stages added so far. `add` raises ValueError for a stage's mistake."""

    schema: Schema
    fits: Fits
    #: The columns that stages order or group rows by, each with the index of the last such stage.
    keys: dict[str, int] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    #: What runs on each picture as it is decoded: geometry, and the measures that row stages take.
    early: list[Step] = field(default_factory=list)
    #: The indices of the row stages that can choose before any file is read.
    before_decoding: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._is_split = False
        # For each column, the sweep after which its values can be computed.
        self._ready_after: dict[str, int] = {}
        # The sweep after which it is known which columns there are, or 0 if that is known now.
        self._schema_known_after = 0
        # For each column, the fit-stats step that measured it last, or else the stage that has changed it since.
        self._measured_by: dict[str, Step] = {}
        self._changed_by: dict[str, str] = {}
        # The columns that are still an elementwise function of their 8- or 16-bit input, so its histogram can fit them.
        self._histogram_columns = {name for name, column in self.schema.items() if column.has_levels}
        # The images and masks that no stage has computed with.
        self._as_decoded = {name for name, column in self.schema.items() if column.on_grid}

    def add(self, index: int, entry: Entry) -> None:
        stage = entry.stage
        self.schema = with_keys(self.schema, [name for name, last in self.keys.items() if index <= last])
        if isinstance(stage, Geometry):
            self._add_geometry_step(index, entry, stage)
        elif isinstance(stage, RowStage):
            self._add_row_step(index, entry, stage.bound(self.schema))
        elif isinstance(stage, Split):
            self._is_split = True
        elif isinstance(stage, DerivingStage):
            for derivation in stage.derivations():
                self._add_derivation(index, entry, derivation.bound(self.schema))
        elif isinstance(stage, ColumnStage):
            self._add_column_steps(index, entry, stage)

    def _add_column_steps(self, index: int, entry: Entry, stage: ColumnStage) -> None:
        before = dict(self.schema)
        names = chosen(stage, before, is_complete=not self._schema_known_after)
        for part in stage.parts(before):
            taken = [name for name in names if part.accepts(before[name]) and not part.leaves(before[name])]
            self._as_decoded.difference_update(taken)
            if isinstance(part, ValueStage):
                self.add_value_steps(index, entry, part, taken)
            elif isinstance(part, TableStage):
                self._add_table_steps(index, entry, part, taken)

    def _add_geometry_step(self, index: int, entry: Entry, stage: Geometry) -> None:
        images = chosen_images(stage, self.schema)
        inputs = with_followers(self.schema, images)
        outputs: Schema = {}
        for image in images:
            size = stage.size_after(*self.schema[image].shape[:2])
            grid = with_followers(self.schema, [image])
            if isinstance(stage, ImageStage) and (len(grid) > 2 or any(column.is_ragged for column in grid.values())):
                raise ValueError("an ImageStage cannot move boxes or a second mask. Make it a GridStage.")
            for name, column in grid.items():
                outputs[name] = column.but(shape=(*size, column.shape[2])) if column.on_grid else column
        step = Step(index, str(entry), stage, inputs, outputs, {})
        # A stage that is fitted or chooses rows before `tile` must see whole images, so the tiling waits for it.
        waits = stage.tiles and any(earlier.learns or self._chooses_late(earlier) for earlier in self.steps)
        if self._as_decoded.issuperset(name for name in inputs if inputs[name].on_grid) and not waits:
            self.early.append(step)
        else:
            self.steps.append(step)
            self._as_decoded.clear()
            self._histogram_columns.clear()  # the histogram is not of these pixels
        self._mark_changed([name for name in images if self._measured_per_pixel(name) or not stage.keeps_values], entry)
        self.schema |= outputs

    def _add_row_step(self, index: int, entry: Entry, stage: RowStage) -> None:
        step = Step(index, str(entry), stage, {}, {}, {}, reads=self._reads_of(stage))
        pictures = {name for name, column in step.reads.items() if column.on_grid}
        if pictures and pictures <= self._as_decoded:
            self.early.append(step)
        is_tiled = any(isinstance(earlier.stage, Geometry) and earlier.stage.tiles for earlier in self.early)
        needs_files = any(earlier.learns or _reads_files(earlier) for earlier in (*self.steps, step))
        if not (self._is_split or is_tiled or needs_files):
            self.before_decoding.add(index)
        self.steps.append(step)

    def _chooses_late(self, step: Step) -> bool:
        return isinstance(step.stage, RowStage) and step.stage_index not in self.before_decoding

    def _reads_of(self, stage: RowStage | TableStage) -> Schema:
        """The columns that a stage reads. If a fit may still create one that it names, the next plan asks again."""
        try:
            names = stage.reads(self.schema)
        except ValueError:
            if not self._schema_known_after:
                raise
            names = ()
        return {name: Column(kind="other") if is_bookkeeping(name) else self.schema[name] for name in names}

    def add_value_steps(self, index: int, entry: Entry, stage: ValueStage, names: list[str]) -> None:
        for group, key in self._by_key(stage, names):
            for inputs in blocks(group, self.schema):
                self._add_value_step(Step(index, str(entry), stage, inputs, inputs, reads=key), stage, entry)

    def _add_value_step(self, step: Step, stage: ValueStage, entry: Entry) -> None:
        self._check_value_step(step, stage)
        step, ready_after = self._with_parameters(step, stage)
        if stage.measures:
            self._measured_by |= dict.fromkeys(step.names, step)
        else:
            # Most columns of a wide table are alike, so each distinct one is worked out once.
            after = {column: _column_after(column, step, stage) for column in set(step.inputs.values())}
            step = replace(step, outputs={name: after[column] for name, column in step.inputs.items()})
            self.schema |= step.outputs
            self._ready_after |= dict.fromkeys(step.names, ready_after)
            if not (step.fits_from_histogram and step.columnwise):
                self._histogram_columns.difference_update(step.names)
            self._mark_changed(step.names, entry)
        self.steps.append(step)

    def _by_key(self, stage: ValueStage, names: list[str]) -> list[tuple[list[str], Schema]]:
        """Groups the names by the `by` column of the fit-stats that measured them. Most have none."""
        if stage.measures:
            key = self._key_of(stage, names)
            return [] if key is None else [(names, key)]
        by_source: dict[int | None, list[str]] = {}
        for name in names:
            source, index = self._measured_by.get(name), None
            if source and source.key:
                if stage.scales and not (stage.needs_stats() and stage.elementwise()):
                    raise ValueError(
                        f"would not use the fit of {name!r} for each {source.key!r}. Put it before that fit-stats, "
                        "or let `normalize` take the fit, with z-score, min-max, mean or max-abs."
                    )
                index = source.stage_index if stage.needs_stats() else None
            by_source.setdefault(index, []).append(name)
        return [(group, {} if index is None else self._unchanged_key(group[0])) for index, group in by_source.items()]

    def _key_of(self, stage: ValueStage, names: list[str]) -> Schema | None:
        """The column that a measuring stage groups by, if any. None while a fit may yet make it."""
        for key in stage.key_columns():
            if key not in self.schema and self._schema_known_after:
                return None
            if key not in self.schema or self.schema[key].shape:
                scalars = [name for name, column in self.schema.items() if not column.shape]
                raise ValueError(f"`by` names {key!r}, which is not a plain column. {suggestion(key, scalars)}")
            if key in names or self.schema[key].role == "target":
                what = "it also measures" if key in names else "is the target and so is unknown for new rows"
                raise ValueError(f"cannot group by {key!r}, which {what}. Choose another column.")
        return {key: self.schema[key] for key in stage.key_columns()}

    def _unchanged_key(self, name: str) -> Schema:
        """The key by which fit-stats grouped a column. No stage may have changed it since."""
        source = self._measured_by[name]
        for step in self.steps:
            changes_key = source.key in step.inputs and not (step.measures or step.only_adds)
            if changes_key and step.stage_index > source.stage_index:
                raise ValueError(f"needs {source.key!r} as fit-stats saw it. Put this stage before {step.place}.")
        return source.reads

    def _check_value_step(self, step: Step, stage: ValueStage) -> None:
        if step.pooling == "pixel" and not step.column.is_image:
            raise ValueError("`per: pixel` is for images. Remove it.")
        if not (stage.fills and step.column.is_image):
            return
        for before in (*self.early, *self.steps):
            if isinstance(before.stage, Geometry) and before.stage.pads():
                word = before.stage.word()
                raise ValueError(
                    f"would fill the padding of {word} too, which would then be fitted. Put it before {word}."
                )

    def _with_parameters(self, step: Step, stage: ValueStage) -> tuple[Step, int]:
        """The step with its parameters or the sweep that learns them, and the sweep after which it can run."""
        after = self._sweeps_before(step.needed_to_fit, all_columns=not stage.elementwise() or step.pooling == "all")
        per_pixel = step.pooling == "pixel" or (stage.needs_stats() and self._measured_per_pixel(step.names[0]))
        takes_counts = not step.key and (step.collector is None or has_trait(step.collector, "weighted"))
        if step.names[0] in self._histogram_columns and takes_counts and not per_pixel:
            step = replace(step, fits_from_histogram=True)
        if step.collector is not None:
            step = self._with_learned(step, stage, after)
            return step, max(after, step.sweep)
        stats, measured_in = self._stats_for(step) if stage.needs_stats() else ({}, 0)
        after = max(after, measured_in)
        # Constants may be meant for columns that are yet to come.
        if stage.columns and not stage.needs_stats():
            after = max(after, self._schema_known_after)
        if stats is None or (self._schema_known_after and after):
            return step, after
        step = self._with_given(step, stage, stats)
        if step.key:
            step = self._by_group(step, stage, stats)
        return step, after

    def _by_group(self, step: Step, stage: ValueStage, overall: Params) -> Step:
        """Adds the parameters of each group. They follow from the recorded statistics, so they are not recorded."""
        assert step.key is not None
        recorded = self.fits[self._measured_by[step.names[0]].stage_index]
        params = stage.given(as_one(step.inputs), stats_by_group([recorded[name] for name in step.names], overall))
        key = as_arrays(recorded[step.key])
        fitted = {name: params[name] for name in stage.parameters()}
        return replace(step, grouping=Grouping(step.key, key["groups"], key["count"], fitted))

    def _with_learned(self, step: Step, stage: ValueStage, after: int) -> Step:
        """The step with what it has learned, or with the sweep in which it will."""
        if has_trait(step.collector, "of_text") and step.column.shape:
            raise ValueError("cannot count the values of a tensor. Choose another statistic, or a number.")
        fitted = step.saved_fit(self.fits)
        if fitted is not None:
            return replace(step, fitted=fitted, learns=True)
        if step.fits_from_histogram:
            return replace(step, learns=True, sweep=max(after, 1))
        if self.steps and _can_share_quantiles(self.steps[-1], step):
            return replace(step, learns=True, sweep=self.steps[-1].sweep, shares_quantiles=True)
        return replace(step, learns=True, sweep=after + 1)

    def _with_given(self, step: Step, stage: ColumnStage, stats: Params) -> Step:
        """The step with parameters that need no sweep of their own. They are recorded like those that are learned."""
        if params := stage.given(as_one(step.inputs or step.reads), stats):
            add_fits(self.fits, {step.stage_index: step.recorded(params)})
        return replace(step, fitted=step.saved_fit(self.fits))

    def _add_table_steps(self, index: int, entry: Entry, stage: TableStage, names: list[str]) -> None:
        reads, steps = self._reads_of(stage), []
        self._as_decoded.difference_update(reads)
        groups = [names] if stage.together and (names or reads) else [[name] for name in names]
        for group in groups:
            step = Step(index, str(entry), stage, {name: self.schema[name] for name in group}, {}, reads=reads)
            after = self._sweeps_before((*step.needed_to_fit, *reads), all_columns=stage.together)
            if step.collector is None:
                step = self._with_given(step, stage, {})
            else:
                fitted = step.saved_fit(self.fits)
                step = replace(step, fitted=fitted, learns=True, sweep=after + 1 if fitted is None else 0)
            step = replace(step, outputs=self._outputs(step, stage))
            self._mark_changed([name for name in group if step.outputs.get(name) != step.inputs[name]], entry)
            self._histogram_columns.difference_update(group)
            self._ready_after |= dict.fromkeys(step.outputs, max(after, step.sweep))
            steps.append(step)
        if not stage.outputs_are_known():
            self._schema_known_after = max([self._schema_known_after, *(step.sweep for step in steps)])
        self.steps += steps
        self.schema = _replaced(self.schema, steps)
        if stage.drops and not (self.schema or self._schema_known_after):
            raise ValueError("would drop every column. Name fewer.")

    def _add_derivation(self, index: int, entry: Entry, derivation: Derivation) -> None:
        # A column that is unknown may be one that a fit is yet to make, such as a one-hot flag. The step then waits.
        awaited = [name for name in derivation.uses() if name not in self.schema and self._schema_known_after]
        result = derivation.result(self.schema | dict.fromkeys(awaited, Column(kind="number")))
        reads = {name: self.schema[name] for name in derivation.uses() if name not in awaited}
        name = derivation.name
        replaced = {name: self.schema[name]} if name in self.schema else {}
        step = Step(index, str(entry), derivation, replaced, {name: result}, None if awaited else {}, reads=reads)
        self._as_decoded.difference_update(reads)
        self._ready_after[name] = self._sweeps_before(tuple(step.needed), all_columns=bool(awaited))
        self._mark_changed([name], entry)
        self.steps.append(step)
        self.schema[name] = result

    def _outputs(self, step: Step, stage: TableStage) -> Schema:
        try:
            return stage.outputs(step.inputs, step.fitted)
        except ValueError:
            if self._schema_known_after and stage.together:  # it has not got all of its columns yet
                return {}
            raise

    def _sweeps_before(self, names: tuple[str, ...], all_columns: bool) -> int:
        """How many sweeps must end before these columns, or with `all_columns` any, can be computed."""
        return max(
            [self._schema_known_after if all_columns else 0, *(self._ready_after.get(name, 0) for name in names)]
        )

    def _mark_changed(self, names: Iterable[str], entry: Entry) -> None:
        """Notes that what fit-stats found for these columns no longer holds."""
        for name in names:
            if self._measured_by.pop(name, None) or name in self._changed_by:
                self._changed_by[name] = entry.word

    def _measured_per_pixel(self, name: str) -> bool:
        return name in self._measured_by and self._measured_by[name].pooling == "pixel"

    def _stats_for(self, step: Step) -> tuple[Params | None, int]:
        """What fit-stats found for the step's columns and 0, or else None and the sweep that will find it."""
        for name in step.names:
            if name in self._measured_by:
                continue
            if word := self._changed_by.get(name):
                raise ValueError(
                    f"{word} has changed {name!r} since fit-stats measured it. Put `- fit-stats` after {word}."
                )
            if self._schema_known_after:
                return None, self._schema_known_after
            raise ValueError(f"no fit-stats has measured {name!r}. Put one before this stage, with the same `columns`.")
        if sweep := max(self._measured_by[name].sweep for name in step.names):
            return None, sweep
        recorded = {name: self.fits[self._measured_by[name].stage_index][name] for name in step.names}
        return step.restored(recorded, _STATS), 0


def with_keys(schema: Schema, keys: Iterable[str]) -> Schema:
    """A copy of the schema in which the `keys` that are unscaled scalar features have the role `key`."""
    schema = dict(schema)
    for name in keys:
        column = schema.get(name)
        if column and column.role == "feature" and not (column.shape or column.scaled):
            schema[name] = column.but(role="key")
    return schema


def _can_share_quantiles(first: Step, second: Step) -> bool:
    """Whether one sweep fits both. A monotonic first step maps the quantiles of its input to those of its output."""
    is_monotonic = isinstance(first.stage, ValueStage) and first.stage.keeps_order
    if not (is_monotonic and first.sweep and first.names == second.names):
        return False
    return all(
        step.collector is Quantiles and step.columnwise and step.pooling == "channel" and not step.fits_from_histogram
        for step in (first, second)
    )


def _reads_files(step: Step) -> bool:
    return CONTENT in step.reads or any(column.shape for column in step.needed.values())


def _replaced(schema: Schema, steps: list[Step]) -> Schema:
    """The schema after these steps. New columns stand where their step's first input stood, or else last."""
    successors: dict[str, Schema] = {}
    added: Schema = {}
    for step in steps:
        successors |= {name: {name: step.outputs[name]} if name in step.outputs else {} for name in step.names}
        new = {name: column for name, column in step.outputs.items() if name not in step.inputs}
        if step.names:
            successors[step.names[0]] |= new
        else:
            added |= new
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
    """The bounds of a column after a step. They never depend on a fit, so every plan of a pipeline agrees on them."""
    declared = stage.range_after(column.range)
    # A stage that mixes its columns is tried on values only if it declares no bounds.
    may_try = step.columnwise or type(stage).range_after is ValueStage.range_after
    if column.range and declared != (0, 1) and step.has_constants and may_try and not stage.fills:
        with suppress(Exception), np.errstate(all="ignore"):
            reached = range_reached(step, np.linspace(*column.range, 257))
            if np.isfinite(reached).all():
                return reached
    return declared


def range_reached(step: Step, values: Floats) -> Range:
    """The least and the greatest result of a value step when each of its channels is given these values."""
    width = 1 if step.columnwise else as_one(step.inputs).shape[-1] or 3
    channels = max([width, *(value.shape[-1] for value in step.arguments.values())])
    results = step.apply(values[:, None].repeat(channels, 1))
    return float(results.min()), float(results.max())
