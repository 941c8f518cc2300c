"""Runs the steps backwards, on whichever of the written columns are at hand."""

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import TableStage, ValueStage
from zeromean.plan.planner import Plan


def inverted(plan: Plan, batch: Batch) -> Batch:
    """A step that loses values but keeps their units, such as clip or resize, is passed over."""
    columns, valid = dict(batch.columns), dict(batch.valid)
    for step in reversed(plan.steps):
        stage, present = step.stage, [name for name in step.outputs if name in columns]
        if not present or step.measures or not isinstance(stage, ValueStage | TableStage):
            continue
        own = Batch(columns, valid).only(present)
        with step.blamed():
            if not stage.invertible():
                if stage.scales if isinstance(stage, ValueStage) else step.inputs.keys() - step.outputs.keys():
                    raise ZeromeanError(
                        f"{step.place} cannot be undone: it keeps no record of what {present[0]!r} was."
                    )
                continue
            if isinstance(stage, TableStage):
                restored = stage.invert(own, step.inputs, **step.arguments)
            else:
                values = stage.invert(own.floats(present), **step.narrowed(present).arguments)
                restored = {present[0]: values} if step.column.shape else dict(zip(present, values.T, strict=True))
        # What comes back takes the place of what it was made into.
        order = [
            new
            for name in columns
            for new in (restored if name == present[0] else () if name in own.columns else [name])
        ]
        columns = {name: restored[name] if name in restored else columns[name] for name in order}
        valid = {name: flags for name, flags in valid.items() if name not in own.columns}
    return Batch(columns, valid)
