"""Serves one row of a table. What the steps make of a category is worked out once, and then looked up."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from zeromean.core.batch import Batch, is_bookkeeping
from zeromean.core.stage import RowStage
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step
from zeromean.serve.rows import RowReader, first_row

#: Room beside a column's categories for unseen values, and the most values that are remembered of one column.
_SPARE, _MOST = 16, 4096
#: Floats are left out, since -0.0 equals 0.0. NaN is found again only as the very same object.
_REMEMBERED = (str, int, type(None))


class _Lookup:
    """The first steps of a column, as far as they need no other column."""

    def __init__(self, name: str, plan: Plan, output: Output, reader: RowReader) -> None:
        self._name, self._reader = name, reader
        self.steps, self._made, is_used_later = _steps_of(name, plan)
        #: Whether its results are the written values. Otherwise they are cells for the steps that follow.
        self.is_final = not is_used_later and not any(plan.written[made].shape for made in self._made)
        self._program = Program(self.steps, output if self.is_final else None)
        size = min(len(plan.coverage[name].known) + _SPARE, _MOST)
        self._remembered: Callable[[Any], Any] = lru_cache(size, typed=True)(self._computed)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, _REMEMBERED):
            return self._remembered(value)
        is_nan = isinstance(value, float) and math.isnan(value)
        return self._remembered(math.nan) if is_nan else self._computed(value)

    def _computed(self, value: Any) -> Any:
        result = self._program(Batch({self._name: self._reader.cell(self._name, value)}))
        return first_row(result) if self.is_final else result


def _steps_of(name: str, plan: Plan) -> tuple[list[Step], set[str], bool]:
    """The steps, the columns that they leave, and whether a later step takes one of these."""
    steps, made = list[Step](), {name}
    for step in plan.steps:
        needed = {column for column in step.needed if not is_bookkeeping(column)}
        if step.measures or isinstance(step.stage, RowStage) or needed.isdisjoint(made):
            continue
        takes_a_name = not plan.loaded.keys().isdisjoint(step.outputs.keys() - made)
        if not needed <= made or step.drops or takes_a_name:
            return steps, made, True
        steps.append(step)
        made = made - step.inputs.keys() | step.outputs.keys()
    return steps, made, False


class OneRow:
    def __init__(self, plan: Plan, output: Output, reader: RowReader) -> None:
        self._reader = reader
        categories = [name for name in plan.coverage if plan.loaded[name].role != "target"]
        self._lookups = {name: _Lookup(name, plan, output, reader) for name in categories}
        self._others = [name for name in reader.read if name not in self._lookups]
        self._program = Program(self._remaining(plan.steps), output)

    def _remaining(self, steps: Sequence[Step]) -> list[Step]:
        done = {id(step) for lookup in self._lookups.values() for step in lookup.steps}
        return [step for step in steps if id(step) not in done]

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values, lacking = self._reader.matched_row(given)
        batch, row = self._reader.cells(values, self._others), dict[str, Any]()
        for name, lookup in self._lookups.items():
            result = lookup(values[name])
            if lookup.is_final:
                row.update(result)
            else:
                batch.columns.update(result.columns)
                batch.valid.update(result.valid)
        row.update(first_row(self._program(batch)))
        return self._reader.completed(row, values, lacking)
