"""Finds the earlier picture that a new one is a copy of, without comparing all pairs.

A picture's perceptual hash is the signs of the 63 lowest frequencies of its sketch's cosine transform. Each third of
the hash is the key of a table. A copy flips only bits whose frequencies are near zero, so a search also tries the keys
with the weakest bits flipped (multi-probe hashing: Lv, Josephson, Wang, Charikar and Li, 2007). The sketches of the few
pictures that it finds then decide. They wait in a temporary file, so memory holds 24 bytes for each picture.
"""

from array import array
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

from zeromean.core.batch import Array
from zeromean.stages.dedupe.sketch import SIDE, SKETCH, are_copies, has_detail

_TABLES, _KEY_BITS, _WEAK_BITS = 3, 21, 3
#: Whole numbers, so that every machine gets the same bits.
_COSINES = np.round(1024 * np.cos(np.outer(np.arange(8), np.arange(SIDE) + 0.5) * np.pi / SIDE)).astype(np.int64)
#: Every subset of the weak bits, as a row of 0 and 1.
_FLIPS = np.arange(1 << _WEAK_BITS)[:, None] >> np.arange(_WEAK_BITS) & 1
#: The largest Hamming distance between the hashes of two copies.
_MAX_DISTANCE = 12
#: These bound a search among many look-alikes, such as a fixed camera's frames.
_MAX_PER_KEY, _MAX_COMPARED = 128, 64
_IN_MEMORY, _ROWS_AT_ONCE = 8 << 20, 1024


class NearIndex:
    """Two rows are copies if they have the same `group`, and each picture of one is a copy of the other's."""

    def __init__(self) -> None:
        self._records = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        # A chained hash table. Entries count from 1: entry n is picture (n - 1) // 3 in table (n - 1) % 3.
        self._latest, self._earlier = array("I", [0]) * (_TABLES << _KEY_BITS), array("I", [0])
        self._hashes, self._numbers = array("Q"), array("I")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._records.close()

    def originals(self, numbers: Array, groups: Array, sketches: Array) -> Array:
        """For each row the number of the one that it copies, or -1. Those that copy none are added."""
        originals = np.full(len(numbers), -1)
        for start in range(0, len(numbers), _ROWS_AT_ONCE):
            rows = start + np.flatnonzero(has_detail(sketches[start : start + _ROWS_AT_ONCE]).all(1))
            records = np.empty(len(rows), [("group", "<u8"), ("sketches", SKETCH, sketches.shape[1:])])
            records["group"], records["sketches"] = groups[rows], sketches[rows]
            for row, record, bits, probes in zip(rows, records, *_hashed(sketches[rows, 0]), strict=True):
                originals[row] = self._original(record, bits, probes)
                if originals[row] < 0:
                    self._add(record, bits, probes, int(numbers[row]))
        return originals

    def _original(self, record: np.void, bits: int, probes: list[int]) -> int:
        distances = {picture: (self._hashes[picture] ^ bits).bit_count() for picture in self._pictures_at(probes)}
        near = sorted((distance, -picture) for picture, distance in distances.items() if distance <= _MAX_DISTANCE)
        if not near:
            return -1
        pictures = [-negated for _, negated in near[:_MAX_COMPARED]]
        known = np.frombuffer(b"".join(self._read(picture, record.nbytes) for picture in pictures), record.dtype)
        is_original = known["group"] == record["group"]
        for column, sketch in enumerate(record["sketches"]):
            is_original &= are_copies(known["sketches"][:, column], sketch)
        return self._numbers[pictures[is_original.argmax()]] if is_original.any() else -1

    def _pictures_at(self, probes: list[int]) -> Iterator[int]:
        for entry in filter(None, map(self._latest.__getitem__, probes)):
            for _ in range(_MAX_PER_KEY):
                yield (entry - 1) // _TABLES
                entry = self._earlier[entry]
                if not entry:
                    break

    def _read(self, picture: int, size: int) -> bytes:
        self._records.seek(picture * size)
        return self._records.read(size)

    def _add(self, record: np.void, bits: int, probes: list[int], number: int) -> None:
        self._records.seek(len(self._hashes) * record.nbytes)
        self._records.write(record.tobytes())
        self._hashes.append(bits)
        self._numbers.append(number)
        for key in probes[:: len(_FLIPS)]:
            self._earlier.append(self._latest[key])
            self._latest[key] = len(self._earlier) - 1


def _hashed(sketches: Array) -> tuple[list[int], list[list[int]]]:
    """Each sketch's hash, and the places to try in the tables. For each table, its own key comes first."""
    frequencies = (_COSINES @ sketches["grey"].astype(np.int64) @ _COSINES.T).reshape(-1, 64)[:, 1:]
    by_table = frequencies.reshape(-1, _KEY_BITS, _TABLES).swapaxes(1, 2)  # each gets low and high frequencies
    keys = (by_table > 0) @ (1 << np.arange(_KEY_BITS))
    weakest = np.argsort(abs(by_table), kind="stable")[..., :_WEAK_BITS]
    probes = (keys[..., None] ^ (1 << weakest) @ _FLIPS.T) + (np.arange(_TABLES)[:, None] << _KEY_BITS)
    hashes = keys @ (1 << _KEY_BITS * np.arange(_TABLES))
    return hashes.tolist(), probes.reshape(-1, _TABLES * len(_FLIPS)).tolist()
