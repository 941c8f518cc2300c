"""Shuffles a split in bounded memory (Rao, 1961; Sandelius, 1962).

Rows are dealt at random onto piles until each pile fits in memory. Each pile is then permuted, and the piles are
laid end to end. Every order is as likely as any other.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import FOLD_KEY, concatenate
from zeromean.core.hashing import text_keys
from zeromean.core.source import Engine
from zeromean.routing.shuffle import Shuffle
from zeromean.run import census, chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.system import storage

_PILE_BYTES, _MOST_PILES = 16 << 20, 64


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
    mixed = (batch.take(order[at : at + step]) for at in range(0, len(batch), step))
    stored = [
        chunks.whole(task.folder, each, task.pieces[0].form)
        for each in chunks.store(task.folder, "-".join(map(str, task.seed)), mixed)
    ]
    return chunks.cut(stored, [0, *stops.tolist()])


def run(job: Job) -> None:
    stage = job.pipeline.find(Shuffle)
    assert stage is not None
    job.sizes = census.sizes(job) if job.sizes is None else job.sizes  # a pile holds one size
    keys = [FOLD_KEY] if FOLD_KEY in job.plan.row_keys else []
    for name, pieces in job.splits.items():
        job.splits[name] = shuffle(pieces, stage.seed, name, job.engine, job.scratch, keys) if pieces else []


def shuffle(
    pieces: Sequence[Rows], seed: int, split: str, engine: Engine, scratch: str, keys: Sequence[str] = ()
) -> list[Rows]:
    piles, folder, salt = [list(pieces)], f"{scratch}/shuffle", int(text_keys([split])[0])
    for depth in count():
        # The last round deals each pile onto one, which permutes it.
        is_last = not any(map(_is_large, piles))
        tasks = {}
        for at, pile in enumerate(piles):
            if is_last or _is_large(pile):
                spans, shares = ([pile], 1) if is_last else (chunks.spans(pile, _PILE_BYTES), _shares(pile))
                for number, span in enumerate(spans):
                    tasks[at, number] = _Task(span, folder, (seed, salt, depth, at, number), shares, keys)
        dealt: dict[int, list[list[Rows]]] = {}
        for (at, _), found in zip(tasks, engine.map("shuffle", _deal, list(tasks.values())), strict=True):
            for pile, rows in zip(dealt.setdefault(at, [[] for _ in found]), found, strict=True):
                pile += rows
        old = {rows.location for pile in piles for rows in pile if rows.location.startswith(folder)}
        piles = [pile for at, kept in enumerate(piles) for pile in dealt.get(at, [kept]) if pile]
        storage.at(folder).remove(old - {rows.location for pile in piles for rows in pile})
        if is_last:
            break
    return [rows for pile in piles for rows in pile]


def _is_large(pile: list[Rows]) -> bool:
    return sum(rows.bytes for rows in pile) > 1.5 * _PILE_BYTES and sum(rows.length for rows in pile) > 1


def _shares(pile: list[Rows]) -> int:
    """How many piles it is dealt onto."""
    return min(-(-sum(rows.bytes for rows in pile) // _PILE_BYTES), _MOST_PILES)
