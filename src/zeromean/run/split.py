"""Divides the train rows. A chunk is not copied: a small file marks each of its rows with a split."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from zeromean.run import chunks, stratifying
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider
from zeromean.run.job import Job


class _Task(NamedTuple):
    rows: Rows
    divider: Divider
    marks: str = ""
    #: For `stratify`: the rows of each class that go to each split, or the sorted keys of groups and their splits.
    quotas: Any = None


def _count(task: _Task) -> Counter[Any]:
    keys, classes = task.divider.read(task.rows)
    return Counter(zip(keys.tolist(), classes, strict=True) if task.divider.grouped else classes)


def _mark(task: _Task) -> list[Rows]:
    divider = task.divider
    keys, classes = divider.read(task.rows)
    if task.quotas is None:
        edges = divider.shares.cumsum()[:-1]
        marks = np.searchsorted(edges, (keys >> np.uint64(11)) / 2.0**53, "right")
    elif divider.grouped:
        marks = task.quotas[1][np.searchsorted(task.quotas[0], keys)]
    else:
        numbers = {name: at for at, name in enumerate(task.quotas)}
        marks = np.empty(len(keys), np.intp)
        quotas = np.array(list(task.quotas.values()))
        order = np.lexsort((keys, np.fromiter(map(numbers.__getitem__, classes), np.intp)))
        marks[order] = np.repeat(np.tile(np.arange(quotas.shape[1]), len(quotas)), quotas.ravel())
    return chunks.marked(task.rows, marks, len(divider.names), task.marks)


def run(job: Job, at: int) -> None:
    divider = Divider.of(job.pipeline, job.plan)
    assert divider is not None
    tasks = [_Task(rows, divider, f"{job.scratch}/marks-{number}") for number, rows in enumerate(job.splits["train"])]
    if divider.classes:
        share_out = stratifying.place_groups if divider.grouped else stratifying.deal_rows
        quotas = share_out(job.engine.map("classes", _count, tasks), divider)
        tasks = [task._replace(quotas=quota) for task, quota in zip(tasks, quotas, strict=True)]
    divided: dict[str, list[Rows]] = {name: [] for name in divider.names}
    for shares in job.engine.map("split", _mark, tasks):
        for name, rows in zip(divided, shares, strict=True):
            divided[name] += [rows] * bool(rows.length)
    job.splits = divided | {name: pieces for name, pieces in job.splits.items() if name != "train"}
    job.source.lacking |= {name: set(job.source.lacking.get("train", ())) for name in divided}
