"""Divides the train rows. A chunk is not copied: a small file marks each of its rows with a split."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zeromean.core.source import Conform, Engine
from zeromean.run import stratifying
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider
from zeromean.system import storage


class _Task(NamedTuple):
    rows: Rows
    conform: Conform
    divider: Divider
    marks: str = ""
    #: For `stratify`: the rows of each class that go to each split, or the sorted keys of groups and their splits.
    quotas: Any = None


def _count(task: _Task) -> Counter[Any]:
    keys, classes = task.divider.read(task.rows, task.conform)
    return Counter(zip(keys.tolist(), classes, strict=True) if task.divider.grouped else classes)


def _mark(task: _Task) -> list[int]:
    divider = task.divider
    keys, classes = divider.read(task.rows, task.conform)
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
    storage.write(task.marks, marks.astype(np.uint8).tobytes())
    return list(np.bincount(marks, minlength=len(divider.names)).tolist())


def divide(
    train: Sequence[Rows], divider: Divider, conform: Conform, engine: Engine, scratch: str
) -> dict[str, list[Rows]]:
    tasks = [_Task(rows, conform, divider, f"{scratch}/marks-{at}") for at, rows in enumerate(train)]
    if divider.classes:
        share_out = stratifying.place_groups if divider.grouped else stratifying.deal_rows
        quotas = share_out(engine.map("classes", _count, tasks), divider)
        tasks = [task._replace(quotas=own) for task, own in zip(tasks, quotas, strict=True)]
    splits: dict[str, list[Rows]] = {name: [] for name in divider.names}
    for task, lengths in zip(tasks, engine.map("split", _mark, tasks), strict=True):
        for mark, (name, length) in enumerate(zip(splits, lengths, strict=True)):
            if length:
                splits[name].append(task.rows.part(0, length)._replace(marks=(task.marks, mark)))
    return splits
