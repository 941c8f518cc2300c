"""Byte-identical pictures: `split` keeps them together, and the manifest lists those that several splits have."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.batch import CONTENT, Array, Batch
from zeromean.core.schema import id_in
from zeromean.core.source import Engine
from zeromean.record.manifest import LISTED, Listed
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider, Marker
from zeromean.run.job import Job
from zeromean.run.keys import row_name

#: A picture that more groups share is a blank or a placeholder, which would tie all of them into one.
_MOST_GROUPS = 8


def _content_keys(batch: Batch) -> Array:
    """The first 64 bits of the hash of each row's first file. The column holds the hashes as hexadecimal text."""
    cells = batch.columns[CONTENT]
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells), 4 * cells.offset)
    digits = np.frombuffer(cells.buffers()[2], np.uint8)[offsets[:, None] + np.arange(16)]
    return np.frombuffer(bytes.fromhex(digits.tobytes().decode()), np.uint64)


def _read_content_keys(span: list[Rows]) -> Array:
    return np.concatenate([_content_keys(batch) for batch in chunks.read(span, [CONTENT])])


def _survey(divider: Divider, task: tuple[Rows, Marker]) -> tuple[Array, Array, Array]:
    rows, marker = task
    return _read_content_keys([rows]), divider.draws(rows), marker(rows).astype(np.uint8)


def _fixed_marks(marks: Array, rows: Rows) -> Array:
    return marks


def kept_together(engine: Engine, divider: Divider, runs: list[Rows], markers: Sequence[Marker]) -> list[Marker]:
    """New markers that send each copy, with its group, to the split of the first copy. No other row moves."""
    surveys = engine.map("copies", partial(_survey, divider), list(zip(runs, markers, strict=True)))
    contents, draws, marks = map(np.concatenate, zip(*surveys, strict=True))
    if divider.split.group is None:
        marks = marks[_first_rows(contents)]
    else:
        marks = marks[_leaders(_first_rows(contents), _first_rows(draws))]
    stops = np.cumsum([rows.length for rows in runs])
    return [partial(_fixed_marks, part) for part in np.split(marks, stops[:-1])]


def _first_rows(keys: Array) -> Array:
    """For each row, the first that has its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _leaders(pictures: Array, groups: Array) -> Array:
    """Connected components: for each row, the first row of all the groups that share a picture with its group.

    Both arguments come from `_first_rows`.
    """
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


def across_splits(job: Job) -> Listed:
    """The pictures that several splits have, each with the name of a row in each of those splits."""
    if len(job.splits) < 2 or not job.source.file_columns:
        return Listed(0, [])
    spans = {split: chunks.spans(pieces) for split, pieces in job.splits.items()}
    distinct = []
    for tasks in spans.values():
        distinct.append(np.unique(np.concatenate(list(job.engine.map("count", _read_content_keys, tasks)))))
    keys, counts = np.unique(np.concatenate(distinct), return_counts=True)
    shared = keys[counts > 1]
    if not len(shared):
        return Listed(0, [])
    names_by_key: dict[int, dict[str, str]] = {}
    for split, tasks in spans.items():
        for found in job.engine.map("count", partial(_first_names, id_in(job.plan.written), shared[:LISTED]), tasks):
            for key, name in found.items():
                names_by_key.setdefault(key, {}).setdefault(split, name)
    return Listed(len(shared), sorted(names_by_key.values(), key=lambda names: list(names.values())))


def _first_names(id: str | None, wanted: Array, span: list[Rows]) -> dict[int, str]:
    """For each of the wanted content keys, the name of the first row that has it."""
    found: dict[int, str] = {}
    for batch in chunks.read(span, [CONTENT, id] if id else [CONTENT]):
        keys, rows = np.unique(_content_keys(batch), return_index=True)
        is_wanted = np.isin(keys, wanted)
        for key, row in zip(keys[is_wanted].tolist(), rows[is_wanted].tolist(), strict=True):
            if key not in found:
                found[key] = row_name(batch, id, row)
    return found
