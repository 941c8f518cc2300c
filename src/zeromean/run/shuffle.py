"""Shuffles a split in bounded memory (Rao, 1961; Sandelius, 1962).

Rows are dealt at random onto piles until each pile fits in memory. Each pile is then permuted, and the piles are
laid end to end. Every order is as likely as any other.
"""

from collections.abc import Sequence
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import FOLD_KEY, concatenate
from zeromean.core.hashing import text_keys
from zeromean.core.source import Engine
from zeromean.routing.shuffle import Shuffle
from zeromean.run import chunks, sizes
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.system import storage

#: Each pile gets a slice of each task's rows, and reading a slice has a cost of its own. So the piles are limited.
_PILE_BYTES, _MOST_PILES = 16 << 20, 96


class _Task(NamedTuple):
    pieces: list[Rows]
    folder: str
    #: Names the output and seeds the draw.
    seed: tuple[int, ...]
    piles: int
    #: The keys to store with the rows, since they depend on where a row stood.
    keys: Sequence[str]


def _deal(task: _Task) -> list[list[Rows]]:
    """The task's rows on each pile, in a random order."""
    random = np.random.default_rng(task.seed)
    batch = concatenate(list(chunks.read(task.pieces, also=task.keys)))
    order = random.permutation(len(batch))
    stops = random.multinomial(len(batch), [1 / task.piles] * task.piles).cumsum()
    # Large rows are stored a few at a time, as they were decoded, so that reading some copies few.
    is_dense = any(getattr(cells, "ndim", 1) > 2 for cells in batch.columns.values())
    step = max((1 << 20) * len(batch) // batch.nbytes, 1) if is_dense else len(batch)
    mixed = (batch.take(order[start : start + step]) for start in range(0, len(batch), step))
    stored = chunks.store(task.folder, "-".join(map(str, task.seed)), mixed)
    pieces = [chunks.whole(task.folder, chunk, task.pieces[0].reading) for chunk in stored]
    return chunks.cut(pieces, [0, *stops.tolist()])


def run(job: Job) -> None:
    stage = job.pipeline.find(Shuffle)
    assert stage is not None
    sizes.written_schema(job)  # for its check: the tensors of a pile must have one size
    keys = [FOLD_KEY] if FOLD_KEY in job.plan.row_keys else []
    for name, pieces in job.splits.items():
        job.splits[name] = shuffle(pieces, stage.seed, name, job.engine, job.scratch, keys) if pieces else []


def shuffle(
    pieces: Sequence[Rows], seed: int, split: str, engine: Engine, scratch: str, keys: Sequence[str] = ()
) -> list[Rows]:
    piles, folder, salt = [list(pieces)], f"{scratch}/shuffle", int(text_keys([split])[0])
    # Larger piles take more memory, but spare a large split a round.
    pile_bytes = min(max(_bytes(pieces) / _MOST_PILES, _PILE_BYTES), 3 * _PILE_BYTES)
    for depth in count():
        # The last round deals each pile onto one, which permutes it.
        is_last = not any(_is_large(pile, pile_bytes) for pile in piles)
        tasks = {}
        for index, pile in enumerate(piles):
            if is_last:
                tasks[index, 0] = _Task(pile, folder, (seed, salt, depth, index, 0), 1, keys)
            elif _is_large(pile, pile_bytes):
                new_piles = min(ceil(_bytes(pile) / pile_bytes), _MOST_PILES)
                for number, span in enumerate(chunks.spans(pile, pile_bytes)):
                    tasks[index, number] = _Task(span, folder, (seed, salt, depth, index, number), new_piles, keys)
        dealt: dict[int, list[list[Rows]]] = {}
        for (index, _), found in zip(tasks, engine.map("shuffle", _deal, list(tasks.values())), strict=True):
            for pile, rows in zip(dealt.setdefault(index, [[] for _ in found]), found, strict=True):
                pile += rows
        old = {rows.location for pile in piles for rows in pile if rows.location.startswith(folder)}
        piles = [pile for index, kept in enumerate(piles) for pile in dealt.get(index, [kept]) if pile]
        storage.at(folder).remove(old - {rows.location for pile in piles for rows in pile})
        if is_last:
            break
    return [rows for pile in piles for rows in pile]


def _is_large(pile: list[Rows], pile_bytes: float) -> bool:
    return _bytes(pile) > 1.5 * pile_bytes and chunks.count(pile) > 1


def _bytes(pile: Sequence[Rows]) -> int:
    return sum(rows.bytes for rows in pile)
