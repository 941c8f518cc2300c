"""The tensors of one row. Geometry works on single rows, since pictures differ in size."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from zeromean.core import arrow
from zeromean.core.batch import PLACE, Array, Batch, Flags


class Sample(Struct, gc=False):
    """Like a batch of one row, without the axis of rows."""

    values: dict[str, Array]
    #: Only for the columns that have missing values.
    valid: dict[str, Flags]
    #: A tile's place in its scene.
    place: str = ""


def to_batch(samples: Sequence[Sample], ragged: Iterable[str] = ()) -> Batch:
    """Stacks samples. They must have the same types, and the same shapes except in the `ragged` columns."""
    columns, valid = {PLACE: arrow.strings([sample.place for sample in samples])}, {}
    for name in samples[0].values:
        rows = [sample.values[name] for sample in samples]
        columns[name] = arrow.ragged(rows) if name in ragged else _stacked(rows)
    for name in dict.fromkeys(name for sample in samples for name in sample.valid):
        all_valid = np.broadcast_to(True, columns[name].shape[1:])
        valid[name] = _stacked([sample.valid.get(name, all_valid) for sample in samples])
    return Batch(columns, valid)


def _stacked(rows: list[Array]) -> Array:
    return rows[0][None] if len(rows) == 1 else np.array(rows)


def from_batch(batch: Batch, names: Iterable[str]) -> Iterator[Sample]:
    """Each row as a sample of the named columns. Names that the batch lacks are ignored."""
    columns = {
        name: cells if isinstance(cells, np.ndarray) else arrow.ragged_rows(cells)
        for name, cells in batch.only(names).columns.items()
    }
    places = batch.columns[PLACE].to_pylist() if PLACE in batch.columns else [""] * len(batch)
    for row, place in enumerate(places):
        # All-true flags are dropped: they are there for other rows' gaps, and would change how this one is resized.
        valid = {name: flags[row] for name, flags in batch.valid.items() if name in columns and not flags[row].all()}
        yield Sample({name: cells[row] for name, cells in columns.items()}, valid, place)
