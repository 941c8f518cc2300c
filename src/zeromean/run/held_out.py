"""Refuses to fit on rows that a column of the input marks as held out."""

from functools import partial

from zeromean.core import arrow
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.stage import RowStage
from zeromean.readers.splits import split_in
from zeromean.routing.split import Split
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job

_COLUMNS = ("split", "subset", "partition")
#: A column with more distinct values than this names no splits.
_MOST_SPLITS = 16


def check_unused_split_column(job: Job) -> None:
    """A pipeline that divides, names or chooses its train rows has said what it means."""
    pipeline, steps = job.pipeline, job.plan.steps
    is_divided = pipeline.find(Split) is not None or len(job.splits) > 1 or isinstance(pipeline.load.path, dict)
    if is_divided or not any(step.learns and step.at for step in steps):
        return
    chosen_by = {name for step in steps if isinstance(step.stage, RowStage) for name in step.reads}
    for name, column in job.plan.loaded.items():
        if name.lower() not in _COLUMNS or column.kind != "text" or column.role == "target" or name in chosen_by:
            continue
        values = set[str]().union(*job.engine.map("count", partial(_some_values, name), job.splits.get("train", [])))
        held_out = sorted(value for value in values if split_in(value) not in (None, "train"))
        if "train" in values and held_out and len(values) <= _MOST_SPLITS:
            raise ZeromeanError(
                f"column {name!r} marks rows as {listed(held_out)}, and they would be fitted.",
                f"To hold them out, add `- split: {{column: {name}}}`. To fit all, give `path: {{train: PATH}}`.",
                place=str(pipeline.entries[0]),
            )


def _some_values(name: str, rows: Rows) -> set[str]:
    values: set[str] = set()
    for batch in chunks.read([rows], [name]):
        values.update(arrow.text(batch.columns[name]).drop_null().unique()[: _MOST_SPLITS + 1].to_pylist())
    return values
