"""The pass of a row stage, such as `filter` or `dedupe`. No chunk is copied: a small file marks the rows that stay."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import PLACE, Array, Batch
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.stage import RowStage
from zeromean.geometry.chain import measure_column
from zeromean.geometry.sample import from_batch
from zeromean.plan.program import Program
from zeromean.plan.step import Step, upstream, without
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.dropped_rows import DroppedRows
from zeromean.run.job import Job
from zeromean.run.shared_parameters import shared


class _Task(NamedTuple):
    rows: Rows
    #: The row stage's step comes last, after the work that leads up to it.
    steps: list[Step]
    names: list[str]
    #: Whether its images were measured as they were decoded.
    is_measured: bool
    on_train: bool


def _describe(task: _Task) -> Array:
    """What the stage needs to know of each row in order to choose."""
    step, program = task.steps[-1], Program(task.steps, on_train=task.on_train)
    assert isinstance(step.stage, RowStage)
    pictures = [name for name, column in step.reads.items() if column.on_grid]
    measures = {name: measure_column(step.stage_index, name) for name in pictures if task.is_measured}
    described = []
    for batch in map(program, chunks.read([task.rows], [*task.names, *measures.values(), PLACE])):
        # PLACE is there for a stage that tells the tiles of a scene apart.
        given = batch.only([*step.reads, PLACE]) if step.reads or PLACE in batch.columns else batch
        for name in pictures:
            given.valid.pop(name, None)
            given.columns[name] = _measures(step, batch, name, measures.get(name))
        with step.blamed():
            described.append(np.asarray(step.stage.describe(given)))
        if len(described[-1]) != len(batch):
            raise ZeromeanError(f"judges {len(described[-1]):,} rows of {len(batch):,}.", place=step.place)
    return np.concatenate(described)


def _measures(step: Step, batch: Batch, name: str, stored: str | None) -> Array:
    assert isinstance(step.stage, RowStage)
    if name not in batch.columns:
        remedy = "Name the splits that have it in `splits`."
        raise ZeromeanError(f"looks at {name!r}, which a split does not have.", remedy, place=step.place)
    if stored:
        return np.asarray(batch.columns[stored])
    samples = from_batch(batch, [name])
    return np.array([step.stage.measure(sample.values[name], sample.valid.get(name)) for sample in samples])


def run(job: Job, stage_index: int) -> None:
    step = next(step for step in job.plan.steps if step.stage_index == stage_index)
    stage, word = step.stage, job.pipeline.entries[stage_index].word
    assert isinstance(stage, RowStage)
    for name in stage.acts_on():
        if name not in job.splits:
            remedy = f"{suggestion(name, job.splits)} The splits that `split` makes exist only after that stage."
            raise ZeromeanError(f"there is no split {name!r} here.", remedy, place=step.place)

    steps, names = upstream(job.remaining, [step])
    steps = shared(steps, job.scratch)
    is_measured = any(early.stage_index == stage_index for early in job.plan.early)
    splits = sorted(stage.acts_on() or job.splits, key=lambda name: name == "train")  # train last
    runs = [(split, rows) for split in splits for rows in job.splits[split]]
    tasks = [_Task(rows, steps, names, is_measured, job.is_fitted_on(split)) for split, rows in runs]
    described = zip((split for split, _ in runs), job.engine.map("choose", _describe, tasks), strict=True)
    choices = stage.originals(described) if stage.finds_copies else stage.choose(described)

    job.splits |= {split: [] for split in splits}
    dropped_rows = DroppedRows(job, word, runs)
    for number, ((split, rows), choice) in enumerate(zip(runs, choices, strict=True)):
        stays = choice < 0 if stage.finds_copies else choice
        if stays.all():
            job.splits[split].append(rows)
            continue
        dropped = np.flatnonzero(np.logical_not(stays))
        dropped_rows.note(number, choice[dropped] if stage.finds_copies else np.full(len(dropped), -1), dropped)
        [kept] = chunks.marked(rows, np.where(stays, 0, 1), 1, f"{job.scratch}/kept-{stage_index}-{number}")
        if kept.length:
            job.splits[split].append(kept)
        counts = job.dropped.setdefault(split, {})
        counts[word] = counts.get(word, 0) + len(dropped)
    _check_rows_remain(job, steps, splits)
    dropped_rows.record()


def _check_rows_remain(job: Job, steps: list[Step], splits: list[str]) -> None:
    *earlier, step = steps
    for split in splits:
        _, absent = without(earlier, job.lacking(split))
        names = sorted(absent & step.reads.keys())
        if names and not job.splits[split]:
            fact = f"looks at {listed(names)}, which the split {split!r} does not have, and so drops all of it."
            raise ZeromeanError(fact, "Name the splits that have it, as in `splits: train`.", place=step.place)
    if not any(job.splits.values()):
        raise ZeromeanError("leaves no rows.", "Check its options.", place=step.place)
