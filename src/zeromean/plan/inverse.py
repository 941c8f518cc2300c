"""The inverse transform: runs the steps backwards, on any subset of the written columns."""

import numpy as np

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.stage import Derivation, TableStage, ValueStage
from zeromean.plan.planner import Plan
from zeromean.plan.step import Step


def undone(plan: Plan) -> list[Step]:
    """The steps that the inverse must undo, last first.

    A step that loses values but keeps their units, such as clip or resize, is not among them.
    """

    def matters(step: Step) -> bool:
        if isinstance(step.stage, ValueStage):
            return not step.measures and (step.stage.scales or step.stage.invertible())
        if isinstance(step.stage, TableStage):
            return step.stage.invertible() or not step.only_adds
        return False

    return [step for step in reversed(plan.steps) if matters(step)]


def inverted(plan: Plan, batch: Batch) -> Batch:
    """Converts a batch of written columns back to the units in which they were loaded."""
    columns = batch.columns
    for step in undone(plan):
        if present := [name for name in step.outputs if name in columns]:
            groups = step.groups_of(Batch(columns))
            restored = _restored(step, Batch({name: columns[name] for name in present}), groups)
            if isinstance(step.stage, Derivation) and step.only_adds:  # recovers its source, unless that is given
                columns = columns | {name: cells for name, cells in restored.items() if name not in columns}
            else:
                columns = _replaced(columns, present, restored)
    return Batch(columns)


def _restored(step: Step, batch: Batch, groups: Array | None) -> dict[str, Cells]:
    stage, names = step.stage, list(batch.columns)
    assert isinstance(stage, ValueStage | TableStage)
    if not stage.invertible():
        raise ZeromeanError(f"{step.place} cannot be undone: it keeps no record of what {names[0]!r} was.")
    if isinstance(stage, TableStage):
        with step.blamed():
            return stage.invert(batch, step.inputs, **step.arguments)
    step = step.narrowed(names) if step.columnwise else step
    # A stage that may mix its columns gets the others as missing, and shows by its result whether it needed them.
    given = Batch({name: batch.columns.get(name, np.full(len(batch), np.nan)) for name in step.names})
    with step.blamed():
        values = stage.invert(given.floats(step.names), **step.arguments_for(groups))
    if step.column.shape:
        return {names[0]: values}
    restored = {name: column for name, column in zip(step.names, values.T, strict=True) if name in names}
    is_partial = len(names) < len(step.names)
    if is_partial and np.isnan(list(restored.values())).sum() > np.isnan(batch.floats(names)).sum():
        raise ZeromeanError("cannot be undone for some columns alone.", f"Give {listed(step.names)}.", place=step.place)
    return restored


def _replaced(columns: dict[str, Cells], old: list[str], new: dict[str, Cells]) -> dict[str, Cells]:
    """Replaces a stage's output columns with the input columns that `invert` recovered."""
    if new.keys() == set(old):
        return columns | new
    result: dict[str, Cells] = {}
    for name, cells in columns.items():
        if name == old[0]:
            result |= new
        elif name not in old:
            result[name] = cells
    return result | new
