"""Binds every stage to its columns, checks the chain, and derives the passes. It reads no data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from zeromean.core.errors import BadValues, ZeromeanError, listed, suggestion
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.stage import ColumnStage, ImageStage, Params, TableStage, ValueStage
from zeromean.plan.profile import Profile
from zeromean.plan.step import Fits, Step
from zeromean.routing.load import several
from zeromean.routing.pipeline import Entry, Pipeline

_STATS = ("count", "mean", "std", "min", "max")


@dataclass(frozen=True)
class Plan:
    #: The columns as loaded, and as written.
    loaded: Schema
    written: Schema
    #: The image stages that run while decoding, and the steps that run on what that gives.
    early: tuple[Step, ...]
    steps: tuple[Step, ...]
    #: What was learned, and the parameters that follow from it or from the options.
    fits: Fits

    @property
    def fit_passes(self) -> int:
        """How many passes over the train split are still needed. Independent fits share one."""
        return max((step.wave for step in self.steps), default=0)

    @property
    def reshapes(self) -> bool:
        """Whether an image stage comes after a value stage."""
        return any(isinstance(step.stage, ImageStage) for step in self.steps)

    def reads(self, as_numbers: bool = False) -> set[str]:
        """The loaded columns that the stages use, or only those that they compute with."""
        used: set[str] = set()
        made: set[str] = set()
        for step in self.steps:
            stage = step.stage
            counts = (
                not as_numbers or isinstance(stage, ValueStage) or (isinstance(stage, TableStage) and stage.together)
            )
            if counts and not isinstance(stage, Profile):
                used |= step.inputs.keys() - made
            made |= {name for name, column in step.outputs.items() if column.role == "category" or column.names}
        return used & self.loaded.keys()


def plan(pipeline: Pipeline, schema: Schema, fits: Fits | None = None, profiled: bool = True) -> Plan:
    """With `profiled`, the columns that the stages read are also measured as they were loaded."""
    state = _State(
        dict(schema), {at: {name: dict(own) for name, own in fit.items()} for at, fit in (fits or {}).items()}
    )
    state.on_levels = {name for name, column in schema.items() if column.has_levels}
    mistakes, early, cut = [], len(pipeline.early), dict(schema)
    for index, (at, entry) in enumerate(pipeline.computing):
        try:
            if isinstance(entry.stage, ImageStage):
                state.add_image_stage(at, entry, entry.stage, is_early=index < early)
            elif isinstance(entry.stage, ColumnStage):
                state.add_column_stage(at, entry, entry.stage)
        except ValueError as error:
            mistakes.append(f"{entry}: {error}")
        cut = dict(state.schema) if index < early else cut
    if mistakes:
        raise ZeromeanError("\n".join(mistakes))
    result = Plan(schema, state.schema, tuple(state.steps[:early]), tuple(state.steps[early:]), state.fits)
    read = result.reads()
    if profiled and (
        names := [n for n, column in cut.items() if column.kind == "number" and (n in read or column.is_image)]
    ):
        first = _State(cut, state.fits, on_levels={name for name in names if cut[name].has_levels})
        first.add_value_steps(0, str(pipeline.entries[0]), Profile(), names)
        result = replace(result, steps=(*first.steps, *result.steps))
    return result


@dataclass
class _State:
    """The columns after the stages so far."""

    schema: Schema
    fits: Fits
    steps: list[Step] = field(default_factory=list)
    #: For each column, the pass after which its values can be computed.
    ready: dict[str, int] = field(default_factory=dict)
    #: The pass after which it is known which columns there are.
    complete: int = 0
    #: The columns that are still a function of their 8- or 16-bit input, value by value.
    on_levels: set[str] = field(default_factory=set)
    #: For each column, the step that measured it, or the stage that has changed it since.
    stats: dict[str, Step | str] = field(default_factory=dict)
    #: The columns that were last measured pixel by pixel.
    per_pixel: set[str] = field(default_factory=set)

    def add_image_stage(self, at: int, entry: Entry, stage: ImageStage, is_early: bool) -> None:
        if not (inputs := {name: column for name, column in self.schema.items() if column.is_image}):
            raise ValueError("works on images, but load gives a table. Remove it.")
        height, width = stage.size_after(*inputs["image"].shape[:2])
        outputs = {name: column.but(shape=(height, width, column.shape[2])) for name, column in inputs.items()}
        self.steps.append(Step(at, str(entry), stage, inputs, outputs, {}))
        self.schema |= outputs
        if not is_early:
            self.on_levels.clear()
            if "image" in self.per_pixel or not stage.keeps_values:
                self._changed(["image"], entry.word)

    def add_column_stage(self, at: int, entry: Entry, stage: ColumnStage) -> None:
        parts = stage.parts()
        chosen = self._chosen(stage, parts)
        taken = [
            [n for n in chosen if part.accepts(self.schema[n]) and not part.leaves(self.schema[n])] for part in parts
        ]
        for part, names in zip(parts, taken, strict=True):
            if isinstance(part, ValueStage):
                self.add_value_steps(at, str(entry), part, names)
            elif isinstance(part, TableStage) and names:
                self._add_table_steps(at, str(entry), part, names)

    def _chosen(self, stage: ColumnStage, parts: tuple[ColumnStage, ...]) -> list[str]:
        def accepted(column: Column) -> bool:
            return any(part.accepts(column) for part in parts)

        if stage.columns is None:
            names = [name for name, column in self.schema.items() if stage.by_default(column) and accepted(column)]
            if not names and not self.complete and (isinstance(stage, ValueStage) or getattr(stage, "together", False)):
                texts = [
                    name for name, column in self.schema.items() if column.kind == "text" and column.role == "feature"
                ]
                hint = (
                    f"{listed(texts)} hold text: see `types`, `decimal` and `missing` in load."
                    if texts
                    else "Set `columns`."
                )
                raise ValueError(f"there is no numeric column for it to work on. {hint}")
            return names
        chosen: dict[str, None] = {}
        for pattern in several(stage.columns):
            if pattern in self.schema:
                if not accepted(column := self.schema[pattern]):
                    holds = column.dtype if column.kind == "other" else "text" if column.kind == "text" else "tensors"
                    remedy = (
                        f"If it holds numbers, set `types: {{{pattern}: number}}` in load."
                        if holds == "text"
                        else "Leave it out."
                    )
                    raise ValueError(f"cannot take column {pattern!r}, which holds {holds}. {remedy}")
                chosen[pattern] = None
                continue
            # A glob is no way to scale the id or the target by accident.
            matches = [
                n
                for n, c in self.schema.items()
                if fnmatchcase(n, pattern) and accepted(c) and c.role not in ("id", "target")
            ]
            if not matches and not self.complete:
                raise ValueError(f"no column that it can take matches {pattern!r}. {suggestion(pattern, self.schema)}")
            chosen |= dict.fromkeys(matches)
        return list(chosen)

    def _groups(self, names: list[str]) -> Iterator[Schema]:
        if scalars := {name: self.schema[name] for name in names if not self.schema[name].shape}:
            yield scalars
        yield from ({name: self.schema[name]} for name in names if self.schema[name].shape)

    def _after(self, names: tuple[str, ...], every: bool) -> int:
        """The pass after which these columns can be computed. A stage that takes `every` one waits for them all."""
        return max(self.complete if every else 0, *(self.ready.get(name, 0) for name in names))

    def add_value_steps(self, at: int, place: str, stage: ValueStage, names: list[str]) -> None:
        for inputs in self._groups(names):
            step = Step(at, place, stage, inputs, inputs)
            whole, pooling = as_one(inputs), stage.pooling()
            if pooling == "pixel" and not whole.is_image:
                raise ValueError("`per: pixel` is for images. Remove it.")
            after, summary = (
                self._after(step.names, every=not stage.elementwise() or pooling == "all"),
                stage.needs(whole),
            )
            on_levels = step.names[0] in self.on_levels and stage.elementwise() and pooling != "pixel"
            if summary is not None:
                if summary.of_text and step.column.shape:
                    raise ValueError("cannot count the values of a tensor. Choose another statistic, or a number.")
                fitted = step.restored(self.fits, at, stage.parameters())
                wave = 0 if fitted is not None else max(after, 1) if on_levels else after + 1
                step = replace(step, fitted=fitted, learns=True, wave=wave, on_levels=on_levels)
                after = max(after, wave)
            else:
                stats, waits = self._stats(step) if stage.needs_stats() else ({}, 0)
                after = max(after, waits)
                on_levels = on_levels and not (stage.needs_stats() and step.names[0] in self.per_pixel)
                if stats is not None and not (self.complete and after):
                    self._give(step, stage.given(whole, stats))
                    step = replace(step, fitted=step.restored(self.fits, at, stage.parameters()))
            if stage.measures:
                self.stats |= dict.fromkeys(inputs, step)
                self.per_pixel = self.per_pixel | set(inputs) if pooling == "pixel" else self.per_pixel - set(inputs)
            else:
                changed = {column: _column_after(column, step, stage, whole) for column in set(inputs.values())}
                step = replace(step, outputs={name: changed[column] for name, column in inputs.items()})
                self.schema |= step.outputs
                self.ready |= dict.fromkeys(inputs, after)
                self.on_levels -= set() if on_levels else set(inputs)
                self._changed(step.names, place.rpartition(": ")[2])
            self.steps.append(step)

    def _give(self, step: Step, params: Params) -> None:
        own = self.fits.setdefault(step.at, {})
        for name, values in step.recorded(params).items() if params else ():
            own[name] = own.get(name, {}) | values

    def _changed(self, names: Sequence[str], word: str) -> None:
        self.stats |= {name: word for name in names if name in self.stats}

    def _stats(self, step: Step) -> tuple[Params | None, int]:
        """What fit-stats found for the step's columns, or None and the pass that will find it."""
        measured = {}
        for name in step.names:
            if isinstance(source := self.stats.get(name), str):
                raise ValueError(
                    f"{source} has changed {name!r} since fit-stats measured it. Put `- fit-stats` after {source}."
                )
            if source is None:
                if self.complete:
                    return None, self.complete
                raise ValueError(
                    f"no fit-stats has measured {name!r}. Put one before this stage, with the same `columns`."
                )
            measured[name] = source
        if waits := max(source.wave for source in measured.values()):
            return None, waits
        return step.restored({0: {name: self.fits[source.at][name] for name, source in measured.items()}}, 0, _STATS), 0

    def _add_table_steps(self, at: int, place: str, stage: TableStage, names: list[str]) -> None:
        replacements: dict[str, Schema] = {name: {} for name in names}
        for own in [names] if stage.together else [[name] for name in names]:
            step = Step(at, place, stage, {name: self.schema[name] for name in own}, {})
            after, learns = self._after(step.names, every=stage.together), stage.needs(step.column) is not None
            if not learns:
                self._give(step, stage.given(as_one(step.inputs), {}))
            fitted = step.restored(self.fits, at, stage.parameters())
            wave = after + 1 if fitted is None else 0
            step = replace(step, outputs=stage.outputs(step.inputs, fitted), fitted=fitted, learns=learns, wave=wave)
            replacements[own[0]] = step.outputs
            for name in own:
                if step.outputs.get(name) != step.inputs[name]:
                    self.stats.pop(name, None)
                    self.on_levels.discard(name)
            self.ready |= dict.fromkeys(step.outputs, max(after, wave))
            self.complete = max(self.complete, wave)
            self.steps.append(step)
        schema: Schema = {}
        for name, column in self.schema.items():
            for new, made in replacements.get(name, {name: column}).items():
                if new in schema:
                    raise ValueError(f"would make a second column named {new!r}. Rename or `drop` the first.")
                schema[new] = made
        self.schema = schema


def as_one(columns: Schema) -> Column:
    """A tensor as it is, and scalar columns as one vector."""
    first = next(iter(columns.values()))
    if first.shape:
        return first
    shared = first.range if all(column.range == first.range for column in columns.values()) else None
    return Column(kind=first.kind, shape=(len(columns),), range=shared)


def _column_after(column: Column, step: Step, stage: ValueStage, whole: Column) -> Column:
    scaled = column.scaled or stage.scales or bool(column.shape)
    full_scale = None if stage.scales else column.full_scale
    return column.but(dtype="float64", scaled=scaled, full_scale=full_scale, range=_range(column, step, stage, whole))


def _range(column: Column, step: Step, stage: ValueStage, whole: Column) -> Range | None:
    """The bounds after a stage. They never depend on a fit, so every plan of a pipeline agrees on them."""
    if column.range and step.fitted is not None and not step.learns and not stage.needs_stats() and stage.elementwise():
        channels = max([whole.shape[-1] or 1, *(value.shape[-1] for value in step.arguments.values())])
        with suppress(BadValues), np.errstate(all="ignore"):
            values = stage.apply(np.linspace(*column.range, 257)[:, None].repeat(channels, 1), **step.arguments)
            if np.isfinite(values).all() and stage.range_after(column.range) != (0, 1):
                return float(values.min()), float(values.max())
    return stage.range_after(column.range)
