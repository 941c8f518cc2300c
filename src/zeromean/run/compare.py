"""The pass that compares new data with train: its gaps, its unseen values, and its shift and spread."""

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch
from zeromean.core.stage import Coverage
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step, upstream
from zeromean.record import files
from zeromean.record.comparison import Comparison, Figures
from zeromean.record.params import ParamsFile
from zeromean.run import chunks, drift_figures
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.summaries import Histogram, Moments

_TASK_BYTES = 32 << 20


class _NumberTally(NamedTuple):
    moments: Moments
    outside: int

    def merge(self, other: "_NumberTally") -> "_NumberTally":
        return _NumberTally(self.moments.merge(other.moments), self.outside + other.outside)


class _Numbers(NamedTuple):
    """A column of numbers or a tensor, with train's extremes in each channel."""

    name: str
    low: Array
    high: Array

    def tally(self, pieces: list[Rows]) -> _NumberTally:
        return reduce(_NumberTally.merge, map(self._tally, chunks.read(pieces, [self.name])))

    def _tally(self, batch: Batch) -> _NumberTally:
        cells = batch.columns[self.name]
        if isinstance(cells, np.ndarray) and cells.ndim > 2 and cells.dtype == np.uint8:
            histogram = Histogram.of(cells, batch.valid.get(self.name))  # far faster than pixels as floats
            values, weights = histogram.values(), histogram.counts
        else:
            values, weights = batch.floats([self.name]), None
            values = values.reshape(-1, values.shape[-1])
        is_outside = (values < self.low) | (values > self.high)
        outside = is_outside.sum() if weights is None else weights[is_outside].sum()
        return _NumberTally(Moments.of(values, weights), int(outside))


class _CategoryTally(NamedTuple):
    #: The number of rows in each category. The last entry counts the rows with an unseen value.
    counts: Array
    missing: int

    def merge(self, other: "_CategoryTally") -> "_CategoryTally":
        return _CategoryTally(self.counts + other.counts, self.missing + other.missing)


class _Categories(NamedTuple):
    name: str
    train: Coverage
    #: The steps that change its values before they are treated as categories, and the loaded columns that those read.
    steps: list[Step]
    reads: list[str]

    def tally(self, pieces: list[Rows]) -> _CategoryTally:
        program = Program(self.steps)
        batches = chunks.read(pieces, list(dict.fromkeys([self.name, *self.reads])))
        return reduce(_CategoryTally.merge, (self._tally(batch, program(batch)) for batch in batches))

    def _tally(self, loaded: Batch, changed: Batch) -> _CategoryTally:
        import pyarrow.compute as pc

        texts = arrow.text(changed.columns[self.name], changed.valid.get(self.name)).drop_null()
        indices, found = arrow.numbers(pc.index_in(texts, arrow.strings(self.train.known)))
        codes = self.train.codes or range(len(self.train.known))
        unseen = len(self.train.counts or codes)
        if found is not None:
            indices = np.where(found, indices, -1)
        counts = np.bincount(np.array([*codes, unseen])[indices], minlength=unseen + 1)
        return _CategoryTally(counts, missing=arrow.text(loaded.columns[self.name]).null_count)


def _tally(columns: list[_Numbers | _Categories], pieces: list[Rows]) -> list[Any]:
    return [column.tally(pieces) for column in columns]


def run(job: Job) -> None:
    assert job.saved is not None
    params, rows = job.saved.params, chunks.count(job.splits["train"])
    lacking = job.lacking("train")
    try:
        columns = [column for column in _columns(params, job.plan) if column.name not in lacking]
    except (LookupError, TypeError, ValueError) as error:
        raise files.damaged(files.PARAMS, f"its figures of train: {error}") from None
    spans = chunks.spans(job.splits["train"], _TASK_BYTES) if columns else []
    totals: list[Any] = reduce(_merged, job.engine.map("compare", partial(_tally, columns), spans), [])
    job.comparison = Comparison(rows, {})
    for column, total in zip(columns, totals, strict=True):
        found = _figures(column, total, params, job.plan, rows)
        if found.missing < 1 or job.plan.loaded[column.name].role != "target":  # new data need not have a target
            job.comparison.columns[column.name] = found


def _merged(totals: list[Any], tallies: list[Any]) -> list[Any]:
    return [total.merge(tally) for total, tally in zip(totals, tallies, strict=True)] if totals else tallies


def _columns(params: ParamsFile, plan: Plan) -> Iterable[_Numbers | _Categories]:
    """The columns that the stages read. A numeric one counts as categories if it is encoded just as it was loaded."""
    categories = {name: _categories(name, plan) for name in plan.coverage}
    profiles: Mapping[str, Mapping[str, Any]] = params.stages[0].fitted
    for name, profile in profiles.items():
        if name in plan.loaded and (name not in categories or categories[name].steps):
            categories.pop(name, None)
            yield _Numbers(name, np.array(profile["min"], float), np.array(profile["max"], float))
    yield from categories.values()


def _categories(name: str, plan: Plan) -> _Categories:
    steps, reads = upstream(plan.before_counting(name), [], [name])
    return _Categories(name, plan.coverage[name], steps, reads)


def _figures(column: _Numbers | _Categories, total: Any, params: ParamsFile, plan: Plan, rows: int) -> Figures:
    if isinstance(column, _Numbers):
        profile = params.stages[0].fitted[column.name]
        return drift_figures.of_numbers(profile, params.train_rows, total.moments, total.outside, rows)
    missing_in_train = plan.missing_in_train(column.name, params.train_rows)
    return drift_figures.of_categories(column.train, missing_in_train, total.counts, total.missing, rows)
