"""Keeps byte-identical pictures in one split: each goes where the first of its copies went. No other row moves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import CONTENT, Array
from zeromean.core.source import Engine
from zeromean.run import chunks
from zeromean.run.census import content_keys
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider

#: A picture that more groups share is a blank or a placeholder, which would tie all of them into one.
_MOST_GROUPS = 8


class _Task(NamedTuple):
    divider: Divider
    rows: Rows
    marker: Callable[[Rows], Array]


def _survey(task: _Task) -> tuple[Array, Array, Array]:
    contents = np.concatenate([content_keys(batch) for batch in chunks.read([task.rows], [CONTENT])])
    return contents, task.divider.draws(task.rows), task.marker(task.rows).astype(np.uint8)


def _known(marks: Array, rows: Rows) -> Array:
    return marks


def kept_together(
    engine: Engine, divider: Divider, runs: list[Rows], markers: Sequence[Callable[[Rows], Array]]
) -> list[Callable[[Rows], Array]]:
    """Markers that agree with the given ones, but for copies and the rest of their groups."""
    tasks = [_Task(divider, rows, marker) for rows, marker in zip(runs, markers, strict=True)]
    contents, draws, marks = map(np.concatenate, zip(*engine.map("copies", _survey, tasks), strict=True))
    if divider.split.group is None:
        marks = marks[_first_rows(contents)]
    else:
        marks = marks[_leaders(_first_rows(contents), _first_rows(draws))]
    stops = np.cumsum([rows.length for rows in runs])
    return [partial(_known, part) for part in np.split(marks, stops[:-1])]


def _first_rows(keys: Array) -> Array:
    """For each row, the first that has its key."""
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return first[places]


def _leaders(pictures: Array, groups: Array) -> Array:
    """For each row, the first row of all the groups that copies tie to its own. Both are given by their first rows."""
    is_tie = groups != groups[pictures]
    tied_pictures, tied_groups = np.unique([pictures[is_tie], groups[is_tie]], axis=1)
    binds = np.bincount(tied_pictures)[tied_pictures] < _MOST_GROUPS
    left, right = tied_groups[binds], groups[tied_pictures[binds]]
    leaders = np.arange(len(groups))
    while (leaders[left] != leaders[right]).any():
        earlier = np.minimum(leaders[left], leaders[right])
        np.minimum.at(leaders, left, earlier)
        np.minimum.at(leaders, right, earlier)
        leaders = leaders[leaders]
    return leaders[groups]
