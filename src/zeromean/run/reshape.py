"""The pass that runs geometry after a value stage, and stores the result, since the rows' count and size may change."""

from collections.abc import Sequence
from typing import NamedTuple

from zeromean.core.batch import KEYS
from zeromean.core.stage import Geometry
from zeromean.plan.program import Program
from zeromean.plan.step import Step, without
from zeromean.run import chunks
from zeromean.run.chunks import Chunk, Rows
from zeromean.run.job import Job


class _Task(NamedTuple):
    rows: Rows
    steps: Sequence[Step]
    on_train: bool
    folder: str
    stem: str


def _reshape(task: _Task) -> list[Chunk]:
    # The keys are stored too, since the cells that they come from may change here.
    batches = chunks.read([task.rows], also=KEYS)
    return chunks.store(task.folder, task.stem, map(Program(task.steps, on_train=task.on_train), batches))


def run(job: Job, stop: int) -> None:
    """Stores the results of the stages up to the last geometry stage before `stop`."""
    geometry = [step.stage_index for step in job.remaining if isinstance(step.stage, Geometry)]
    end = 1 + max(index for index in geometry if index < stop)
    steps = [step for step in job.remaining if step.stage_index < end]
    tasks, owners = list[_Task](), list[str]()
    for split, pieces in job.splits.items():
        needed, job.source.lacking[split] = without(steps, job.lacking(split))
        for rows in pieces:
            tasks.append(_Task(rows, needed, job.is_fitted_on(split), job.scratch, f"grid-{end}-{len(tasks)}"))
            owners.append(split)
    job.splits, job.computed, job.sizes = {split: [] for split in job.splits}, end, None
    for split, stored in zip(owners, job.engine.map("reshape", _reshape, tasks), strict=True):
        job.splits[split] += [chunks.whole(job.scratch, chunk) for chunk in stored]
