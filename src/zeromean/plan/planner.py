"""Checks the whole chain of stages and derives its passes. It reads no data."""

from dataclasses import dataclass, replace
from functools import cached_property

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.core.stage import ImageStage, TableStage, ValueStage
from zeromean.plan.binding import Binder
from zeromean.plan.profile import Profile
from zeromean.plan.step import Fits, Step
from zeromean.routing.pipeline import Pipeline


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

    @cached_property
    def ready(self) -> list[Step]:
        """The unfitted steps that wait for no other."""
        ready, waiting = [], set[str]()
        for step in self.steps:
            blocked = not waiting.isdisjoint(step.names)
            if step.wave == 1 and not blocked:
                ready.append(step)
            if (blocked or step.fitted is None) and not step.measures:
                waiting.update(step.outputs)
        return ready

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
    binder = Binder(dict(schema), {at: dict(columns) for at, columns in (fits or {}).items()})
    mistakes, early, cut = [], len(pipeline.early), dict(schema)
    for index, (at, entry) in enumerate(pipeline.computing):
        try:
            binder.add(at, entry)
        except ValueError as error:
            mistakes.append(f"{entry}: {error}")
        cut = dict(binder.schema) if index < early else cut
    if mistakes:
        raise ZeromeanError("\n".join(mistakes))
    result = Plan(schema, binder.schema, tuple(binder.steps[:early]), tuple(binder.steps[early:]), binder.fits)
    if not profiled:
        return result
    read, first = result.reads(), Binder(cut, binder.fits)
    names = [name for name, column in cut.items() if column.kind == "number" and (name in read or column.is_image)]
    first.add_value_steps(0, pipeline.entries[0], Profile(), names)
    return replace(result, steps=(*first.steps, *result.steps))
