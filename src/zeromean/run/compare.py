"""The pass that compares new data with train: its rates of missing, unseen and out-of-range values."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.plan.planner import Plan
from zeromean.record import files
from zeromean.record.params import ParamsFile
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job


class Rates(NamedTuple):
    """Shares of one column's values. By their meaning, train has none that are unseen or out of range."""

    missing: float
    missing_in_train: float | None
    unseen: float | None = None
    out_of_range: float | None = None


class _Task(NamedTuple):
    pieces: list[Rows]
    ranges: dict[str, tuple[Array, Array]]
    categories: dict[str, list[str]]


class _Counts(NamedTuple):
    total: int
    missing: int
    #: Unseen, or out of range.
    uncovered: int


def _against_range(batch: Batch, name: str, low: Array, high: Array) -> _Counts:
    cells = batch.columns[name]
    is_whole = isinstance(cells, np.ndarray) and name not in batch.valid and cells.size
    if is_whole and cells.min() >= low.max() and cells.max() <= high.min():
        return _Counts(cells.size, 0, 0)  # most pixels need no closer look
    values = batch.floats([name])
    return _Counts(values.size, int(np.isnan(values).sum()), int(((values < low) | (values > high)).sum()))


def _against_categories(batch: Batch, name: str, known: list[str]) -> _Counts:
    import pyarrow.compute as pc

    from zeromean.core import arrow

    texts = arrow.text(batch.columns[name])
    seen = int(arrow.flags(pc.is_in(texts, arrow.strings(known))).sum())
    return _Counts(len(texts), texts.null_count, len(texts) - texts.null_count - seen)


def _count(task: _Task) -> Array:
    """One row of counts for each column, those with ranges first."""
    counts = np.zeros((len(task.ranges) + len(task.categories), 3), np.int64)
    for batch in chunks.read(task.pieces, [*task.ranges, *task.categories]):
        counts += [
            *(_against_range(batch, name, *bounds) for name, bounds in task.ranges.items()),
            *(_against_categories(batch, name, known) for name, known in task.categories.items()),
        ]
    return counts


def run(job: Job) -> None:
    assert job.saved is not None
    try:
        ranges, categories, gaps = _of_train(job.saved.params, job.plan)
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise files.damaged(files.PARAMS, f"its figures of train: {error}") from None
    lacking = job.source.lacking.get("train", set())
    ranges = {name: bounds for name, bounds in ranges.items() if name in job.plan.loaded and name not in lacking}
    categories = {name: known for name, known in categories.items() if name not in lacking}
    if not ranges and not categories:
        return
    tasks = [_Task(span, ranges, categories) for span in chunks.spans(job.splits["train"], 32 << 20)]
    counts = np.sum(list(job.engine.map("compare", _count, tasks)), 0)
    for name, (total, missing, uncovered) in zip([*ranges, *categories], counts.tolist(), strict=True):
        if missing < total or job.plan.loaded[name].role != "target":  # new data need not have a target
            kind = "out_of_range" if name in ranges else "unseen"
            job.rates[name] = Rates(missing / total, gaps[name], **{kind: uncovered / total})


def _of_train(
    params: ParamsFile, plan: Plan
) -> tuple[dict[str, tuple[Array, Array]], dict[str, list[str]], dict[str, float | None]]:
    """The range or else the categories of each column that the stages read, and its share of missing values."""
    profile, gaps = params.stages[0].fitted, dict[str, float | None]()
    for name, figures in profile.items():
        gaps[name] = float(np.sum(figures["missing"]) / (np.sum(figures["missing"]) + np.sum(figures["count"])))
    for name, coverage in plan.coverage.items():
        # If an earlier stage has the column, it may have filled the gaps before they were counted.
        is_first = sum(name in step.inputs and not step.measures for step in plan.steps) == 1
        gaps.setdefault(name, 1 - coverage.filled / params.train_rows if is_first else None)
    ranges = {
        name: (np.array(figures["min"], float), np.array(figures["max"], float))
        for name, figures in profile.items()
        if name not in plan.coverage
    }
    return ranges, {name: coverage.known for name, coverage in plan.coverage.items()}, gaps
