"""The pass that divides the train rows. No chunk is copied: a small file marks each of its rows with a split.

Each way of splitting returns a `Marker` for each run of rows, which a worker then calls.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Engine
from zeromean.routing.load import check_split_name
from zeromean.routing.split import MOST_SPLITS
from zeromean.run import chunks, copies, split_by_class, split_by_order
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider, Marker, train_first
from zeromean.run.job import Job


class _Task(NamedTuple):
    rows: Rows
    marker: Marker
    splits: int
    #: The fold that is held out, if the marker gives folds.
    fold: int | None
    location: str


def _mark(task: _Task) -> list[Rows]:
    marks = task.marker(task.rows)
    if task.fold is not None:
        marks = (marks == task.fold).astype(np.uint8)
    return chunks.marked(task.rows, marks, task.splits, task.location)


def run(job: Job) -> None:
    divider, runs = Divider.of(job.pipeline, job.plan), job.splits["train"]
    assert divider is not None
    if not runs:
        raise ZeromeanError("train has no rows to divide.", "Check the stages before this one.", place=divider.place)
    names, markers = _division(job, divider, runs)
    fold = divider.split.fold if divider.split.folds else None
    tasks = [
        _Task(rows, marker, len(names), fold, f"{job.scratch}/marks-{number}")
        for number, (rows, marker) in enumerate(zip(runs, markers, strict=True))
    ]
    divided: dict[str, list[Rows]] = {name: [] for name in train_first(names)}
    for parts in job.engine.map("split", _mark, tasks):
        for name, rows in zip(names, parts, strict=True):
            if rows.length:
                divided[name].append(rows)
    job.splits = divided | {name: pieces for name, pieces in job.splits.items() if name != "train"}
    job.source.lacking |= {name: job.lacking("train") for name in divided}


def _division(job: Job, divider: Divider, runs: list[Rows]) -> tuple[list[str], Sequence[Marker]]:
    """The splits in the order of their marks, and a marker for each run."""
    if divider.split.order:
        return split_by_order.divide(job.engine, divider, runs, job.scratch)
    if divider.split.column:
        names = _named_splits(job.engine, divider, runs)
        divider.check_names(list(job.splits), names)
        return names, [partial(_by_name, divider, names)] * len(runs)
    markers: Sequence[Marker] = [partial(_by_hash, divider)] * len(runs)
    if divider.classes:
        markers = split_by_class.markers(job.engine, divider, runs)
    if job.source.file_columns:
        markers = copies.kept_together(job.engine, divider, runs, markers)
    return divider.names, markers


def _by_hash(divider: Divider, rows: Rows) -> Array:
    uniform = (divider.draws(rows) >> np.uint64(11)) / 2.0**53  # the top 53 bits, in [0, 1)
    return np.searchsorted(divider.shares.cumsum()[:-1], uniform, "right")


def _by_name(divider: Divider, names: list[str], rows: Rows) -> Array:
    return arrow.numbers(pc.index_in(arrow.text(divider.key_column.read(rows)), arrow.strings(names)))[0]


def _names_in(divider: Divider, rows: Rows) -> list[str]:
    texts = arrow.text(divider.key_column.read(rows))
    if texts.null_count:
        raise divider.gap_error()
    return list(texts.unique()[: MOST_SPLITS + 1].to_pylist())


def _named_splits(engine: Engine, divider: Divider, runs: list[Rows]) -> list[str]:
    found = engine.map("count", partial(_names_in, divider), runs)
    names, column = train_first(list(set[str]().union(*found))), divider.split.column
    example = f"""`derive: {{part: "'train' if {column} == {names[0]!r} else 'test'"}}`"""
    remedy = f"Name the splits in a stage before this one, as in {example}, and set `column: part`."
    if len(names) > MOST_SPLITS:
        raise ZeromeanError(f"{column!r} has more than {MOST_SPLITS} values.", remedy, place=divider.place)
    if "train" not in names:
        raise ZeromeanError(f"{column!r} holds {listed(names)}, but not 'train'.", remedy, place=divider.place)
    if len({name.casefold() for name in names}) < len(names):
        fact = f"{column!r} holds {listed(names)}, some of which differ only in letter case."
        raise ZeromeanError(fact, remedy, place=divider.place)
    try:
        for name in names:
            check_split_name(name)
    except ValueError as error:
        raise ZeromeanError(f"in {column!r}, {error}", remedy, place=divider.place) from None
    return names
