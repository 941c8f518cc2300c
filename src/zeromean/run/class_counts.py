"""How many rows and how many boxes each split has of each class, for the manifest."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job


def of_rows(job: Job, split: str) -> dict[str, int]:
    """Empty if there is no label, or if the stored rows no longer hold it as it was loaded."""
    label, plan = job.source.label, job.plan
    if label is None or label not in plan.loaded:
        return {}
    if any(label in step.names for step in plan.steps if step.stage_index < job.computed):
        return {}
    return _total(job, split, partial(_count_rows, label), plan.loaded[label].names)


def of_boxes(job: Job, split: str) -> dict[str, int]:
    for name, column in job.plan.written.items():
        if column.is_ragged and column.dtype == "int64":
            return {} if name in job.lacking(split) else _total(job, split, partial(_count_boxes, name), column.names)
    return {}


def _total(job: Job, split: str, count: Callable[[list[Rows]], Counter[int]], classes: Sequence[str]) -> dict[str, int]:
    counts = sum(job.engine.map("count", count, chunks.spans(job.splits[split])), Counter[int]())
    names = dict(enumerate(classes))
    return {names.get(number, str(number)): counts[number] for number in sorted(counts)}


def _count_rows(label: str, span: list[Rows]) -> Counter[int]:
    values = np.concatenate([batch.floats([label]) for batch in chunks.read(span, [label])])
    classes, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    return Counter(dict(zip(classes.astype(np.int64).tolist(), rows.tolist(), strict=True)))


def _count_boxes(labels: str, span: list[Rows]) -> Counter[int]:
    counts = Counter[int]()
    for batch in chunks.read(span, [labels]):
        counts.update(batch.columns[labels].flatten().to_pylist())
    return counts
