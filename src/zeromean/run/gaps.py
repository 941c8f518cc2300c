"""Finds the integer columns that have missing values in a split. npz and `Dataset` give those as floats, with NaN."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.batch import Batch, is_bookkeeping
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Engine
from zeromean.plan.program import Program
from zeromean.plan.step import Step, upstream
from zeromean.run import chunks
from zeromean.run.chunks import Rows


def may_become_float(column: Column) -> bool:
    is_whole = column.dtype == "bool" or column.dtype.startswith(("int", "uint"))
    return is_whole and column.gaps and not (column.shape or column.scaled)


def with_gaps(engine: Engine, pieces: Sequence[Rows], steps: Sequence[Step], columns: Schema) -> set[str]:
    """Those of the written `columns` that have a missing value in these rows, once the steps have run."""
    if not columns:
        return set()
    leading, needed = upstream(steps, [], list(columns))
    stored = [name for name in needed if not is_bookkeeping(name)]
    search = partial(_search, leading, stored, list(columns))
    return set[str]().union(*engine.map("count", search, chunks.spans(pieces)))


def _search(steps: Sequence[Step], stored: list[str], written: list[str], span: list[Rows]) -> set[str]:
    found = set[str]()
    for batch in map(Program(steps), chunks.read(span, stored)):
        found.update(name for name in written if _has_gaps(batch, name))
        if len(found) == len(written):
            break
    return found


def _has_gaps(batch: Batch, name: str) -> bool:
    cells = batch.columns[name]
    if not isinstance(cells, np.ndarray):
        return bool(cells.null_count)
    return bool(np.isnan(batch.floats([name])).any())
