from collections.abc import Iterator
from typing import Annotated

import numpy as np

from zeromean.core.batch import CONTENT, Array, Batch, Flags, is_bookkeeping
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.schema import Schema, images_in
from zeromean.core.stage import Names, RowStage, about, several
from zeromean.stages.dedupe.fingerprints import FingerprintSet, fingerprints_of

#: With `near`, a row's description starts with three uint64: its fingerprint, and a hash of its table cells alone.
_KEY_BYTES = 3 * 8


class Dedupe(RowStage, frozen=True):
    """Drop duplicate rows, and keep the first. Of a row that is in train and in another split, train's copy goes."""

    finds_copies = True

    by: Annotated[
        Names, about("The columns to compare. By default the bytes of the image files, or in a table all but the id.")
    ] = None
    near: Annotated[bool, about("Also drop resized and re-encoded copies of images.")] = False

    def key_columns(self) -> tuple[str, ...]:
        return several(self.by)

    def reads(self, schema: Schema) -> tuple[str, ...]:
        for name in several(self.by):
            if name not in schema:
                raise ValueError(f"`by` names {name!r}, which is not a column. {suggestion(name, schema)}")
        files = [name for name, column in schema.items() if column.is_dense or column.follows]
        names = several(self.by) or files or [name for name, column in schema.items() if column.role != "id"]
        if not names:
            raise ValueError("has only the id to compare. Name it in `by`.")
        images = [name for name in images_in(schema) if self.near and name in names]
        if self.near and not images:
            raise ValueError("`near` compares pictures, and there are none to compare. Remove it.")
        return (*dict.fromkeys(CONTENT if name in files else name for name in names), *images)

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        from zeromean.stages.dedupe.sketch import sketch_of

        return sketch_of(pixels, valid)

    def describe(self, batch: Batch) -> Array:
        """Each row's fingerprint. With `near`, as bytes: its keys, and then the sketch of each image."""
        if CONTENT not in batch.columns and (not batch.columns or set(several(self.by)) - set(batch.columns)):
            fact = "compares images, signals and volumes by their files, and these rows have none."
            raise ZeromeanError(fact, "Put it before `stack`, or name only other columns in `by`.", place="dedupe")
        if not self.near:
            return fingerprints_of(batch, batch.columns)
        from zeromean.stages.dedupe.sketch import are_sketches

        sketches = [name for name, cells in batch.columns.items() if are_sketches(cells)]
        others = [name for name in batch.columns if name not in sketches]
        groups = fingerprints_of(batch, (name for name in others if not is_bookkeeping(name)))[:, :1]
        keys = np.hstack([fingerprints_of(batch, others), groups])
        return np.hstack([keys.view(np.uint8), *(batch.columns[name] for name in sketches)])

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        return (originals < 0 for originals in self.originals(described))

    def originals(self, described: Iterator[tuple[str, Array]]) -> Iterator[Array]:
        runs = (run for _, run in described)
        return _near_originals(runs) if self.near else map(FingerprintSet().add, runs)

    def formula(self) -> str:
        near = " and of pictures that look the same" if self.near else ""
        by = f", by {listed(several(self.by))}" if self.by else ""
        return f"keep the first of equal rows{near}{by}"


def _near_originals(runs: Iterator[Array]) -> Iterator[Array]:
    """Only the rows that equal no earlier one are looked up by their sketches."""
    from zeromean.stages.dedupe.near_index import NearIndex
    from zeromean.stages.dedupe.sketch import SKETCH

    seen = FingerprintSet()
    with NearIndex() as index:
        for run in runs:
            keys = run[:, :_KEY_BYTES].copy().view(np.uint64)
            sketches = run[:, _KEY_BYTES:].copy().view(SKETCH)
            start = seen.rows_seen
            originals = seen.add(keys[:, :2])
            new = np.flatnonzero(originals < 0)
            originals[new] = index.originals(start + new, keys[new, 2], sketches[new])
            yield originals
