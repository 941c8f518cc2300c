"""A step's formula, with the constants that are known before any fit."""

from typing import Any

import numpy as np

from zeromean.core.schema import Range
from zeromean.inspect.wording import number
from zeromean.plan.step import Step
from zeromean.stages.clip import Clip
from zeromean.stages.normalize import Normalize
from zeromean.stages.to_unit_range import ToUnitRange

_OPEN = 1e308  # clip records an open end as the largest float


def formula(step: Step) -> str:
    stage = step.stage
    if isinstance(stage, ToUnitRange):
        if step.learns:
            return "(x - min) / (max - min)"
        low, high = stage.from_ or (0, step.column.full_scale or 1)
        return _scaled(low, high - low)
    if isinstance(stage, Normalize) and stage.constants:
        return _scaled(*stage.constants)
    if isinstance(stage, Normalize) and stage.method == "min-max":
        low, high = stage.range
        stretched = "" if stage.range == (0, 1) else f"{number(low)} + {number(high - low)} "
        return stage.formula().replace("a + (x - min) (b - a)", f"{stretched}(x - min)")
    if isinstance(stage, Clip) and stage.to:
        floor, ceiling = stage.to
        raised = "x" if floor is None else f"max(x, {number(floor)})"
        return raised if ceiling is None else f"min({raised}, {number(ceiling)})"
    return stage.formula()


def _scaled(center: Any, scale: Any) -> str:
    if not np.any(center):
        return f"x / {_constant(scale)}"
    shift = f"+ {number(-center)}" if np.ndim(center) == 0 and center < 0 else f"- {_constant(center)}"
    return f"(x {shift}) / {_constant(scale)}"


def _constant(value: Any) -> str:
    return f"[{', '.join(number(each, 10) for each in value)}]" if np.ndim(value) else number(value, 10)


def interval(bounds: Range | None) -> str:
    if bounds is None:
        return "any range"
    return "[{}, {}]".format(*(number(end if abs(end) < _OPEN else end * np.inf, 5) for end in bounds))
