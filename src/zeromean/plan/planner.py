"""Checks the whole chain of stages, and binds each to its columns. It reads no data."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from zeromean.core.batch import KEYS
from zeromean.core.errors import Mistakes, ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Coverage, Derivation, Geometry, RowStage, TableStage, ValueStage
from zeromean.plan.binder import Binder, with_keys
from zeromean.plan.deferral import deferred_steps
from zeromean.plan.profile import Profile
from zeromean.plan.step import Fits, Step
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.write import Write
from zeromean.summaries import Moments, Quantiles


@dataclass(frozen=True)
class Plan:
    """The steps of a pipeline, for one schema and for what has been learned so far."""

    #: The columns as loaded, and as written.
    loaded: Schema
    written: Schema
    #: The steps that run while decoding, and those that run on the decoded rows. A row stage may be in both.
    early: tuple[Step, ...]
    steps: tuple[Step, ...]
    #: What was learned, and the parameters that follow from it or from the options.
    fits: Fits
    #: The indices of the row stages that choose before any file is read.
    before_decoding: frozenset[int] = frozenset()

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return (*self.early, *self.steps)

    @cached_property
    def decoded(self) -> Schema:
        """The columns after the early steps, as the work folder holds them."""
        return self.loaded | {name: column for step in self.early for name, column in step.outputs.items()}

    @cached_property
    def ready(self) -> list[Step]:
        """The unfitted steps that depend on no other unfitted step. One sweep over train fits them all."""
        ready, waiting = [], set[str]()
        for step in self.steps:
            blocked = not waiting.isdisjoint(step.needed)
            if step.sweep == 1 and not blocked and waiting.isdisjoint(step.needed_to_fit):
                ready.append(step)
            if (blocked or step.fitted is None) and not step.measures:
                waiting.update(step.outputs)
        return ready

    def chain(self, first: Step) -> list[Step]:
        """A step, and those right after it that need nothing but its columns and can be fitted column by column."""

        def continues(step: Step) -> bool:
            is_plain = step.columnwise and step.pooling == "channel" and not step.reads
            can_be_fitted = step.fitted is not None or step.collector in (Moments, Quantiles)
            return is_plain and can_be_fitted and step.names == first.names

        number = next(number for number, step in enumerate(self.steps) if step is first)
        return list(takewhile(continues, self.steps[number:])) or [first]

    @property
    def tiles(self) -> bool:
        return any(isinstance(step.stage, Geometry) and step.stage.tiles for step in self.all_steps)

    def reads(self, as_numbers: bool = False, choosing: bool = False) -> set[str]:
        """The loaded columns that the stages use.

        Args:
            as_numbers: Only those that must hold numbers.
            choosing: Also those that only a row stage looks at, which serving does not need.
        """
        used: set[str] = set()
        made: set[str] = set()
        for step in self.steps:
            stage = step.stage
            if isinstance(stage, Profile) or step.drops or (isinstance(stage, RowStage) and not choosing):
                continue
            computes = isinstance(stage, ValueStage) or _computes_with_inputs(stage)
            if computes or not as_numbers:
                used |= step.inputs.keys() - made
            used |= {name for name, column in step.reads.items() if column.kind == "number" or not as_numbers} - made
            if isinstance(stage, Derivation):
                made.update(step.outputs)
            elif isinstance(stage, TableStage):
                made |= {name for name, column in step.outputs.items() if _is_made(column)}
        return used & self.loaded.keys()

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        """For each loaded column that a fitted stage treats as categories, the categories that it knows."""
        found: dict[str, Coverage] = {}
        for step in sorted(self.steps, key=lambda step: step.grouping is not None):  # groups last: they have no counts
            for name in step.coverage.keys() & self.loaded.keys():
                found.setdefault(name, step.coverage[name])
        return found

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """For each column of `coverage`, the categories that any step knows. Steps may know different ones."""
        known: dict[str, dict[str, None]] = {name: {} for name in self.coverage}
        for step in self.steps:
            for name in step.coverage.keys() & known.keys():
                known[name] |= dict.fromkeys(step.coverage[name].known)
        return {name: list(values) for name, values in known.items()}

    @property
    def row_keys(self) -> list[str]:
        """The runner's row and fold keys that some table stage reads."""
        steps = [step for step in self.steps if isinstance(step.stage, TableStage)]
        return [key for key in KEYS if any(key in step.reads for step in steps)]

    def before_counting(self, name: str) -> tuple[Step, ...]:
        """The steps before the first one that treats this column as categories."""
        return tuple(takewhile(lambda step: name not in step.coverage, self.steps))

    def missing_in_train(self, name: str, train_rows: int) -> float | None:
        """The share of gaps in a column of `coverage`. None if a stage may have filled them, or dropped rows since."""
        earlier = self.before_counting(name)
        is_changed = any(name in step.outputs and not step.measures for step in earlier)
        if is_changed or any(isinstance(step.stage, RowStage) for step in self.steps[len(earlier) :]):
            return None
        return max(1 - self.coverage[name].filled / max(train_rows, 1), 0.0)

    def without_gaps(self, train_rows: int) -> frozenset[str]:
        """The columns of `coverage` that are known to have had a value in every row of train."""
        return frozenset(name for name in self.coverage if self.missing_in_train(name, train_rows) == 0)


def _is_made(column: Column) -> bool:
    """Whether a table stage's output holds other values than the loaded column of its name."""
    return column.scaled or column.role == "category" or bool(column.names)


def _computes_with_inputs(stage: object) -> bool:
    """Whether a table stage needs its own columns as numbers. A derivation's are among those that it reads."""
    if not isinstance(stage, TableStage) or isinstance(stage, Derivation):
        return False
    return stage.together or not stage.accepts(Column(kind="text"))


def plan(pipeline: Pipeline, schema: Schema, fits: Fits | None = None, profiled: bool = True) -> Plan:
    """Binds every stage to its columns, and raises all of the pipeline's mistakes at once.

    Args:
        schema: The columns as loaded.
        fits: What has been learned so far.
        profiled: Adds a first step that measures the loaded numbers, for `drift` and `report` to compare with.
    """
    keys = {name: index for index, entry in enumerate(pipeline.entries) for name in entry.stage.key_columns()}
    schema = with_keys(schema, keys)
    binder = Binder(dict(schema), {index: dict(columns) for index, columns in (fits or {}).items()}, keys)
    mistakes = []
    for index, entry in enumerate(pipeline.entries):
        try:
            binder.add(index, entry)
        except ValueError as error:
            mistakes.append(ZeromeanError(str(error), place=str(entry)))
    if mistakes:
        raise Mistakes(mistakes)
    early, steps = tuple(binder.early), tuple(binder.steps)
    if isinstance(pipeline.entries[-1].stage, Write):
        deferred_steps(pipeline.write, steps, schema)  # for its checks
    result = Plan(schema, binder.schema, early, steps, binder.fits, frozenset(binder.before_decoding))
    if not profiled:
        return result
    read, profiler = result.reads(), Binder(result.decoded, binder.fits)
    names = [name for name, column in schema.items() if column.kind == "number" and (name in read or column.is_image)]
    profiler.add_value_steps(0, pipeline.entries[0], Profile(), names)
    return replace(result, steps=(*profiler.steps, *steps))
