"""Shuffles a split in bounded memory (Rao, 1961; Sandelius, 1962).

Rows are dealt at random onto piles until each pile fits in memory. Each pile is then permuted, and the piles are
laid end to end. Every order is as likely as any other.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import concatenate
from zeromean.core.hashing import text_keys
from zeromean.core.source import Conform, Engine
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.system import storage

_PILE_BYTES, _MOST_PILES = 16 << 20, 64


class _Hand(NamedTuple):
    pieces: list[Rows]
    conform: Conform
    folder: str
    #: Names the output and seeds the draw.
    seed: tuple[int, ...]
    piles: int


def _deal(hand: _Hand) -> list[list[Rows]]:
    """The hand's rows on each pile, in a random order."""
    random = np.random.default_rng(hand.seed)
    batch = concatenate(list(chunks.read(hand.pieces, hand.conform)))
    order = random.permutation(len(batch))
    stops = random.multinomial(len(batch), [1 / hand.piles] * hand.piles).cumsum()
    is_images = isinstance(batch.columns.get("image"), np.ndarray)
    step = max((1 << 20) * len(batch) // batch.nbytes, 1) if is_images else len(batch)
    mixed = (batch.take(order[at : at + step]) for at in range(0, len(batch), step))
    stored = [
        chunks.whole(hand.folder, each) for each in chunks.store(hand.folder, "-".join(map(str, hand.seed)), mixed)
    ]
    return chunks.cut(stored, [0, *stops.tolist()])


def shuffle(
    pieces: Sequence[Rows], seed: int, split: str, conform: Conform, engine: Engine, scratch: str
) -> list[Rows]:
    piles, folder, salt = [list(pieces)], f"{scratch}/shuffle", int(text_keys([split])[0])
    for depth in count():
        # The last round deals each pile onto one, which permutes it.
        is_last = not any(map(_is_large, piles))
        hands = {}
        for at, pile in enumerate(piles):
            if is_last or _is_large(pile):
                spans, shares = ([pile], 1) if is_last else (chunks.spans(pile, _PILE_BYTES), _shares(pile))
                for number, span in enumerate(spans):
                    hands[at, number] = _Hand(span, conform, folder, (seed, salt, depth, at, number), shares)
        dealt: dict[int, list[list[Rows]]] = {}
        for (at, _), found in zip(hands, engine.map("shuffle", _deal, list(hands.values())), strict=True):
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
