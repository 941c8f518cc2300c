"""For `check`: follows the bounds of the values through the value stages, as in [0, 255] to [0, 1] to [-1, 1]."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Range
from zeromean.core.stage import ValueStage
from zeromean.core.wording import number
from zeromean.plan.binder import range_reached
from zeromean.plan.selection import as_one
from zeromean.plan.step import Step

#: By a value step's `id()`, the bounds of its values before and after it.
Ranges: TypeAlias = dict[int, tuple[Range | None, Range | None]]

_OPEN = 1e308  # an open end is recorded as the largest float


def ranges_of(steps: Sequence[Step]) -> Ranges:
    """The schema has the range that a stage aims at. With given constants, the real range may be another."""
    ranges: Ranges = {}
    reached: dict[str, Range | None] = {}
    for step in steps:
        if not isinstance(step.stage, ValueStage):
            reached = {name: bounds for name, bounds in reached.items() if name not in step.outputs}
        elif not step.measures:
            inputs = {name: column.but(range=reached.get(name, column.range)) for name, column in step.inputs.items()}
            before = as_one(inputs).range
            after = _range_after(step, step.stage, before)
            ranges[id(step)] = before, after
            reached |= dict.fromkeys(step.outputs, after)
    return ranges


def _range_after(step: Step, stage: ValueStage, before: Range | None) -> Range | None:
    is_affine = step.has_constants and stage.affine(**step.arguments) is not None
    if before == as_one(step.inputs).range and not is_affine:
        return as_one(step.outputs).range
    if before is None:
        return None if is_affine else stage.range_after(None)
    if not (step.has_constants and step.columnwise) or stage.fills:
        return stage.range_after(before)
    # Runs the stage on values from across the range.
    ends = _with_infinity(before)
    tried = np.linspace(*before, 257) if np.isfinite(ends).all() else np.array(ends)
    with suppress(ZeromeanError), np.errstate(all="ignore"):
        return range_reached(step, tried)
    return stage.range_after(before)


def interval(bounds: Range | None) -> str:
    if bounds is None:
        return "any range"
    low, high = _with_infinity(bounds)
    return f"[{number(low, 5)}, {number(high, 5)}]"


def _with_infinity(bounds: Range) -> list[float]:
    return [end * math.inf if abs(end) >= _OPEN else end for end in bounds]
