"""Which list columns are vectors: those whose lists all have one length in train."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from zeromean.core import arrow, vectors
from zeromean.core.batch import Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column


class ListEvidence(Struct, array_like=True):
    """What some lists of numbers are like."""

    #: The least and the greatest, if there is any list.
    lengths: frozenset[int] = frozenset()
    has_floats: bool = False
    has_gaps: bool = False
    has_infinity: bool = False

    @classmethod
    def of(cls, lists: Cells) -> "ListEvidence":
        lengths, entries = vectors.lengths(lists), lists.flatten()
        lengths = lengths[lengths >= 0]
        evidence = cls(frozenset([int(lengths.min()), int(lengths.max())] if len(lengths) else []))
        evidence.has_gaps = bool(lists.null_count or entries.null_count)
        evidence.has_floats = pa.types.is_floating(entries.type)
        if evidence.has_floats and not np.isfinite(values := arrow.numbers(entries)[0]).all():
            evidence.has_gaps |= bool(np.isnan(values).any())
            evidence.has_infinity = bool(np.isinf(values).any())
        return evidence

    @classmethod
    def merged(cls, parts: Iterable["ListEvidence"]) -> "ListEvidence":
        total = cls()
        for part in parts:
            total.lengths |= part.lengths
            total.has_floats |= part.has_floats
            total.has_gaps |= part.has_gaps
            total.has_infinity |= part.has_infinity
        return total


class VectorRequest(NamedTuple):
    """What each list of a column must be."""

    length: int
    finite: bool

    def is_met_by(self, evidence: ListEvidence) -> bool:
        return evidence.lengths <= {self.length} and not (self.finite and evidence.has_infinity)


def survey(by_piece: Sequence[tuple[str, ListEvidence]], is_target: bool) -> tuple[ListEvidence, bool]:
    """What train showed, and whether a value is missing anywhere. Each piece comes with its split, train first."""
    train = ListEvidence.merged(evidence for split, evidence in by_piece if split == by_piece[0][0])
    with_lists = {split for split, evidence in by_piece if evidence.lengths}
    # JSON may lack the key in a whole piece. A target that a whole split lacks is not written there.
    written = (evidence for split, evidence in by_piece if split in with_lists or not is_target)
    return train, any(evidence.has_gaps or not evidence.lengths for evidence in written)


def vector_column(name: str, type: pa.DataType, train: ListEvidence, gaps: bool, saved: Column | None) -> Column | None:
    """None for lists that pass through as they are. A `saved` fit decides in place of train."""
    if saved is not None:
        if not vectors.is_list_of_numbers(type):
            fact = f"column {name!r} holds {type}, but the saved fit has vectors of {saved.shape[0]} numbers there."
            raise ZeromeanError(fact, "Give lists, in Parquet, Feather or JSON Lines.")
        column = saved
    elif vectors.is_list_of_numbers(type) and len(train.lengths) == 1 and max(train.lengths) > 0:
        # Integers are mostly the numbers of tokens or classes, which scaling would destroy.
        column = Column(kind="number", shape=tuple(train.lengths), role="feature" if train.has_floats else "category")
    else:
        return None
    dtype = arrow.dtype_of(type.value_type)
    return column.but(dtype="float64" if dtype is None or (gaps and dtype.kind != "f") else dtype.name, gaps=gaps)


def bad_lists(columns: Mapping[str, Cells], requests: Mapping[str, VectorRequest]) -> dict[int, tuple[str, str]]:
    """The fact and the remedy for each row with a list that breaks its request."""
    faults = {}
    for name, request in requests.items():
        if name not in columns or not vectors.is_list_of_numbers(columns[name].type):
            continue
        lengths = vectors.lengths(columns[name])
        if request.finite and pa.types.is_floating(columns[name].type.value_type):
            entries, valid = arrow.numbers(columns[name].flatten())
            rows = np.repeat(np.arange(len(lengths)), lengths.clip(0))
            for row in np.unique(rows[np.isinf(entries) & (True if valid is None else valid)]).tolist():
                faults[row] = f"column {name!r} holds infinity.", "Make that entry null."
        for row in np.flatnonzero((lengths >= 0) & (lengths != request.length)).tolist():
            fact = f"column {name!r} has {lengths[row]} numbers here, but {request.length} in every row of train."
            faults[row] = fact, "Cut or pad the list, or make it null."
    return faults
