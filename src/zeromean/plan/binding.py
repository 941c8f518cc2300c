"""Walks the stages in order, and binds each to its columns, its parameters and its pass."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from zeromean.core.errors import BadValues
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.stage import ColumnStage, ImageStage, Params, TableStage, ValueStage
from zeromean.core.summary import Summary
from zeromean.plan.selection import as_one, blocks, chosen
from zeromean.plan.step import Fits, Step, add_fits
from zeromean.routing.pipeline import Entry
from zeromean.summaries import Quantiles

_STATS = ("count", "mean", "std", "min", "max")


@dataclass
class Binder:
    """What is known after the stages so far. A stage that does not fit it raises ValueError."""

    schema: Schema
    fits: Fits
    steps: list[Step] = field(default_factory=list)
    #: For each column, the pass after which its values can be computed.
    _ready: dict[str, int] = field(default_factory=dict)
    #: The pass after which it is known which columns there are.
    _complete: int = 0
    #: For each column, the step that measured it, or the stage that has changed it since.
    _stats: dict[str, Step | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The columns that are still a function of their 8- or 16-bit input, value by value.
        self._on_levels = {name for name, column in self.schema.items() if column.has_levels}

    def add(self, at: int, entry: Entry) -> None:
        if isinstance(entry.stage, ImageStage):
            self._add_image_step(at, entry, entry.stage)
        elif isinstance(entry.stage, ColumnStage):
            names, before = chosen(entry.stage, self.schema, not self._complete), dict(self.schema)
            for part in entry.stage.parts():
                own = [name for name in names if part.accepts(before[name]) and not part.leaves(before[name])]
                if isinstance(part, ValueStage):
                    self.add_value_steps(at, entry, part, own)
                elif isinstance(part, TableStage) and own:
                    self._add_table_steps(at, entry, part, own)

    def _add_image_step(self, at: int, entry: Entry, stage: ImageStage) -> None:
        if not (inputs := {name: column for name, column in self.schema.items() if column.is_image}):
            raise ValueError("works on images, but load gives a table. Remove it.")
        height, width = stage.size_after(*inputs["image"].shape[:2])
        outputs = {name: column.but(shape=(height, width, column.shape[2])) for name, column in inputs.items()}
        if any(isinstance(step.stage, ColumnStage) for step in self.steps):  # so the histogram is not of these pixels
            self._on_levels.clear()
        if self._measured_per_pixel("image") or not stage.keeps_values:
            self._changed(["image"], entry)
        self.steps.append(Step(at, str(entry), stage, inputs, outputs, {}))
        self.schema |= outputs

    def add_value_steps(self, at: int, entry: Entry, stage: ValueStage, names: list[str]) -> None:
        for inputs in blocks(names, self.schema):
            step = Step(at, str(entry), stage, inputs, inputs)
            self._check_value_step(step, stage)
            step, ready = self._with_parameters(step, stage)
            if stage.measures:
                self._stats |= dict.fromkeys(inputs, step)
            else:
                changed = {column: _column_after(column, step, stage) for column in set(inputs.values())}
                step = replace(step, outputs={name: changed[column] for name, column in inputs.items()})
                self.schema |= step.outputs
                self._ready |= dict.fromkeys(inputs, ready)
                self._on_levels -= set() if step.on_levels else set(inputs)
                self._changed(inputs, entry)
            self.steps.append(step)

    def _check_value_step(self, step: Step, stage: ValueStage) -> None:
        if step.pooling == "pixel" and not step.column.is_image:
            raise ValueError("`per: pixel` is for images. Remove it.")
        for before in self.steps if stage.fills and step.column.is_image else ():
            if isinstance(before.stage, ImageStage) and before.stage.pads():
                word = before.stage.word()
                raise ValueError(
                    f"would fill the padding of {word} too, which would then be fitted. Put it before {word}."
                )

    def _with_parameters(self, step: Step, stage: ValueStage) -> tuple[Step, int]:
        """The step with its parameters or the pass that learns them, and the pass after which it can run."""
        after = self._after(step.names, every=not stage.elementwise() or step.pooling == "all")
        per_pixel = step.pooling == "pixel" or (stage.needs_stats() and self._measured_per_pixel(step.names[0]))
        step = replace(step, on_levels=step.names[0] in self._on_levels and stage.elementwise() and not per_pixel)
        if (summary := stage.needs(as_one(step.inputs))) is not None:
            step = self._learning(step, stage, summary, after)
            return step, max(after, step.wave)
        stats, measured_in = self._stats_for(step) if stage.needs_stats() else ({}, 0)
        # Constants may be meant for columns that are yet to come.
        after = max(after, measured_in, self._complete if stage.columns and not stage.needs_stats() else 0)
        is_known = stats is not None and not (self._complete and after)
        return self._given(step, stage, stats or {}) if is_known else step, after

    def _learning(self, step: Step, stage: ValueStage, summary: type[Summary], after: int) -> Step:
        if summary.of_text and step.column.shape:
            raise ValueError("cannot count the values of a tensor. Choose another statistic, or a number.")
        if (fitted := step.restored(self.fits, step.at, stage.parameters())) is not None:
            return replace(step, fitted=fitted, learns=True)
        if step.on_levels:
            return replace(step, learns=True, wave=max(after, 1))
        last = self.steps[-1] if self.steps else step
        follows = summary is Quantiles and last.wave > 0 and last.names == step.names and _passes_quantiles_on(last)
        follows = follows and step.columnwise and step.pooling == "channel"
        return replace(step, learns=True, wave=last.wave if follows else after + 1, follows=follows)

    def _given(self, step: Step, stage: ColumnStage, stats: Params) -> Step:
        if params := stage.given(as_one(step.inputs), stats):
            add_fits(self.fits, {step.at: step.recorded(params)})
        return replace(step, fitted=step.restored(self.fits, step.at, stage.parameters()))

    def _add_table_steps(self, at: int, entry: Entry, stage: TableStage, names: list[str]) -> None:
        replacements: dict[str, Schema] = {name: {} for name in names}
        for own in [names] if stage.together else [[name] for name in names]:
            step = Step(at, str(entry), stage, {name: self.schema[name] for name in own}, {})
            after = self._after(step.names, every=stage.together)
            if stage.needs(as_one(step.inputs)) is None:
                step = self._given(step, stage, {})
            else:
                fitted = step.restored(self.fits, at, stage.parameters())
                step = replace(step, fitted=fitted, learns=True, wave=after + 1 if fitted is None else 0)
            step = replace(step, outputs=stage.outputs(step.inputs, step.fitted))
            replacements[own[0]] = step.outputs
            remade = [name for name in own if step.outputs.get(name) != step.inputs[name]]
            self._changed(remade, entry)
            self._on_levels.difference_update(own)
            self._ready |= dict.fromkeys(step.outputs, max(after, step.wave))
            self._complete = max(self._complete, step.wave)
            self.steps.append(step)
        self.schema = _replaced(self.schema, replacements)

    def _after(self, names: tuple[str, ...], every: bool) -> int:
        """The pass after which these columns can be computed. A stage that takes `every` one waits for them all."""
        return max(self._complete if every else 0, *(self._ready.get(name, 0) for name in names))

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


def _passes_quantiles_on(step: Step) -> bool:
    stage = step.stage
    is_plain = step.columnwise and step.pooling == "channel" and not step.on_levels
    return is_plain and isinstance(stage, ValueStage) and stage.keeps_order and stage.needs(step.column) is Quantiles


def _replaced(schema: Schema, replacements: dict[str, Schema]) -> Schema:
    result: Schema = {}
    for name, column in schema.items():
        for new, made in replacements.get(name, {name: column}).items():
            if new in result:
                raise ValueError(f"would make a second column named {new!r}. Rename or `drop` the first.")
            result[new] = made
    return result


def _column_after(column: Column, step: Step, stage: ValueStage) -> Column:
    scaled = column.scaled or stage.scales or bool(column.shape)
    full_scale = None if stage.scales else column.full_scale
    return column.but(dtype="float64", scaled=scaled, full_scale=full_scale, range=_range_after(column, step, stage))


def _range_after(column: Column, step: Step, stage: ValueStage) -> Range | None:
    """The bounds never depend on a fit, so every plan of a pipeline agrees on them."""
    declared = stage.range_after(column.range)
    is_fixed = step.fitted is not None and not step.learns and not stage.needs_stats()
    # A plug-in declares no bounds, so a fixed stage is tried on values from all of the range.
    if column.range and declared != (0, 1) and is_fixed and step.columnwise and not stage.fills:
        channels = max([1, *(value.shape[-1] for value in step.arguments.values())])
        with suppress(BadValues), np.errstate(all="ignore"):
            values = stage.apply(np.linspace(*column.range, 257)[:, None].repeat(channels, 1), **step.arguments)
            if np.isfinite(values).all():
                return float(values.min()), float(values.max())
    return declared
