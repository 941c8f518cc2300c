"""For `stats`: the moments of each channel of vectors, signals and volumes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Batch, is_bookkeeping
from zeromean.summaries import Moments

#: The most values that are converted to float64 at a time.
_SLAB = 1 << 18


class Tensor(NamedTuple):
    name: str
    channels: int


def moments_of(batch: Batch) -> Iterator[tuple[Tensor, Moments]]:
    """A column of lists counts if they all have one length in this batch. The caller checks it against the schema."""
    from zeromean.core import vectors

    for name, cells in batch.columns.items():
        if not isinstance(cells, np.ndarray) and vectors.is_list_of_numbers(cells.type):
            lengths = set(np.unique(vectors.lengths(cells)).tolist()) - {-1}  # a null has the length -1
            if len(lengths) == 1 and lengths != {0}:
                cells = vectors.as_matrix(cells, lengths.pop(), "float64")
        if isinstance(cells, np.ndarray) and cells.ndim > 1 and not is_bookkeeping(name):
            values = cells.reshape(-1, cells.shape[-1])
            step = max(_SLAB // values.shape[1], 1)
            for start in range(0, len(values), step):
                yield Tensor(name, values.shape[1]), Moments.of(values[start : start + step].astype(np.float64))
