"""`Transform.apply` for one row of a table. For speed, the encoding of each category is computed once and cached."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from zeromean.core.batch import Batch, is_bookkeeping
from zeromean.core.stage import RowStage
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step
from zeromean.serve.row_reader import RowReader, first_row

#: A column's cache holds its categories and a few unseen values, up to a limit.
_UNSEEN_VALUES, _MOST_CACHED = 16, 4096
#: Floats are not cached, since -0.0 equals 0.0. NaN is, as the one object `math.nan`, since it equals no other.
_CACHED_TYPES = (str, int, type(None))


class _Lookup:
    """Runs one column's first steps, those that need no other column, behind a cache."""

    def __init__(self, name: str, plan: Plan, output: Output, reader: RowReader) -> None:
        self._name, self._reader = name, reader
        self.steps, made, is_used_later = _leading_steps(name, plan)
        #: Whether its results are the written values. Otherwise they are cells for the steps that follow.
        self.is_final = not is_used_later and not any(plan.written[column].shape for column in made)
        self._program = Program(self.steps, output if self.is_final else None)
        size = min(len(plan.coverage[name].known) + _UNSEEN_VALUES, _MOST_CACHED)
        self._cached: Callable[[Any], Any] = lru_cache(size, typed=True)(self._computed)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, _CACHED_TYPES):
            return self._cached(value)
        is_nan = isinstance(value, float) and math.isnan(value)
        return self._cached(math.nan) if is_nan else self._computed(value)

    def _computed(self, value: Any) -> Any:
        result = self._program(Batch({self._name: self._reader.cell(self._name, value)}))
        return first_row(result) if self.is_final else result


def _leading_steps(name: str, plan: Plan) -> tuple[list[Step], set[str], bool]:
    """The steps that depend on this column alone, the columns that they make, and whether a later step uses those."""
    steps, made = list[Step](), {name}
    for step in plan.steps:
        needed = {column for column in step.needed if not is_bookkeeping(column)}
        if step.measures or isinstance(step.stage, RowStage) or needed.isdisjoint(made):
            continue
        replaces_another = not plan.loaded.keys().isdisjoint(step.outputs.keys() - made)
        if not needed <= made or step.drops or replaces_another:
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
        looked_up = {id(step) for lookup in self._lookups.values() for step in lookup.steps}
        self._program = Program([step for step in plan.steps if id(step) not in looked_up], output)

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values, lacking = self._reader.matched(given)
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
