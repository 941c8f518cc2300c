"""The pass that learns the parameters, in one or more sweeps over the train split."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.summary import has_trait
from zeromean.plan import learning
from zeromean.plan.learning import Learned
from zeromean.plan.output import values_in
from zeromean.plan.planner import Plan, plan
from zeromean.plan.program import Program
from zeromean.plan.step import Fits, Step, add_fits, upstream
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.shared_parameters import shared
from zeromean.summaries import Histogram
from zeromean.system import platform

_MB = 1 << 20
_BATCH_VALUES = 1 << 20
#: A task that needs quantiles holds this many values at once, of at least this many columns.
_SORTED_VALUES, _LEAST_COLUMNS = 1 << 22, 2


class _Bundle(NamedTuple):
    """Steps whose summaries one task gathers together."""

    steps: list[Step]
    #: The bytes of chunks in one task.
    span: float
    #: The 8- or 16-bit columns of which a histogram is taken.
    pixel_columns: Sequence[str] = ()
    #: The rest of the `Plan.chain` of the one step in `steps`.
    later: Sequence[Step] = ()


class _Task(NamedTuple):
    pieces: list[Rows]
    bundle: _Bundle
    #: The bundle's steps with the work that leads up to them, and the loaded columns that this reads.
    steps: list[Step]
    names: list[str]
    #: Such a task also fits, since sending back exact quantiles would mean sending all of its values.
    has_all_rows: bool


class _Result(NamedTuple):
    summaries: list[Learned]
    histograms: dict[str, Histogram]
    fits: Fits | None = None


def _summarize(task: _Task) -> _Result:
    bundle, histograms, summaries = task.bundle, {}, []
    for name in bundle.pixel_columns:
        batches = chunks.read(task.pieces, [name])
        histograms[name] = Histogram.over((batch.columns[name], batch.valid.get(name)) for batch in batches)
    if task.steps:
        batches = chunks.capped(chunks.read(task.pieces, task.names), _batch_rows(task.steps))
        if task.has_all_rows and bundle.later and not any(step.column.shape for step in task.steps):
            return _Result([], {}, _fit_chain(task, batches))
        summaries = learning.summarize(task.steps, batches)
    _release_after(bundle.steps)
    if task.has_all_rows:
        return _Result([], histograms, learning.fitted(bundle.steps, summaries, learning.followers_among(bundle.later)))
    return _Result(summaries, histograms)


def _fit_chain(task: _Task, batches: Iterable[Batch]) -> Fits:
    """Quantiles need the columns in memory anyway, so the later stages are fitted there too, with no further sweep."""
    *leading, first = task.steps
    values, start = np.empty((len(first.names), chunks.count(task.pieces))).T, 0
    for batch in map(Program(leading, on_train=True), batches):
        values[start : start + len(batch)] = batch.floats(first.names)
        start += len(batch)
    return learning.fitted_in_turn([first, *task.bundle.later], values)


def _batch_rows(steps: list[Step]) -> int:
    """About `_BATCH_VALUES` at the widest step. A wide table takes more, since each column of a batch has a cost."""
    widest = max(sum(map(values_in, (step.needed | step.outputs).values())) for step in steps) or 1
    is_table = not any(step.column.is_dense for step in steps)
    return max(_BATCH_VALUES // widest, 1024 if is_table and widest < 1 << 14 else 1)


def _release_after(steps: list[Step]) -> None:
    """Summaries by key leave much freed memory behind, which would add to the next sweep's peak."""
    if any(has_trait(step.collector, "keyed") for step in steps):
        platform.return_freed_memory()


def run(job: Job, stop: int) -> None:
    """Learns all that the stages before `stop` need, in as few sweeps over train as their order allows."""
    histograms: dict[str, Histogram] = {}
    while ready := [step for step in job.plan.ready if step.stage_index < stop]:
        if not job.splits["train"]:
            raise ZeromeanError("the split train has no rows to learn from.", "Add data, or give it a larger share.")
        if not _fit_from_histograms(job, ready, histograms):
            histograms |= _sweep(job, list(_bundles(job.plan, ready, job.splits["train"])))
        job.plan = plan(job.pipeline, job.plan.loaded, job.plan.fits)
        _release_after(ready)


def _fit_from_histograms(job: Job, ready: list[Step], histograms: dict[str, Histogram]) -> bool:
    """Returns whether it fitted any step. One histogram of the input serves every fit along a run of value stages."""
    has_fitted = False
    for name, histogram in histograms.items():
        if steps := [step for step in ready if step.fits_from_histogram and step.names[0] == name]:
            leading, _ = upstream(job.remaining, steps)
            add_fits(job.plan.fits, learning.fitted(steps, learning.summarize_histogram(leading, histogram)))
            has_fitted = True
    return has_fitted


def _bundles(current: Plan, ready: list[Step], train: Sequence[Rows]) -> Iterator[_Bundle]:
    """All light summaries share a bundle. Bulky ones take a few columns at a time, so that memory stays flat."""
    total, rows = sum(piece.bytes for piece in train), chunks.count(train)
    pixel_columns = list(dict.fromkeys(step.names[0] for step in ready if step.fits_from_histogram))
    others = [step for step in ready if not step.fits_from_histogram]
    light = [step for step in others if not has_trait(step.collector, "bulky")]
    bulky = [step for step in others if has_trait(step.collector, "bulky")]
    if light or pixel_columns:
        is_keyed = any(has_trait(step.collector, "keyed") for step in light)
        yield _Bundle(light, min(max(total / 16, 4 * _MB), (8 if is_keyed else 256) * _MB), pixel_columns)
    for step in bulky:
        chain = current.chain(step)
        divisible = step.columnwise and step.pooling == "channel"
        width = max(_SORTED_VALUES // rows, _LEAST_COLUMNS) if divisible else len(step.names)
        for start in range(0, len(step.names), width):
            first, *rest = (member.narrowed(step.names[start : start + width]) for member in chain)
            values = rows * sum(map(values_in, first.inputs.values()))
            span = 8 * _MB if step.column.is_dense else total * _SORTED_VALUES / values
            yield _Bundle([first], span, later=rest)


def _sweep(job: Job, bundles: list[_Bundle]) -> dict[str, Histogram]:
    """Adds to the plan's fits. Summaries are merged in task order, so the result does not depend on the workers."""
    sweeps = [_tasks(job, bundle) for bundle in bundles]
    results = job.engine.map("fit", _summarize, [task for tasks in sweeps for task in tasks])
    histograms: dict[str, Histogram] = {}
    for bundle, tasks in zip(bundles, sweeps, strict=True):
        total = _total(bundle.steps, islice(results, len(tasks)))
        histograms |= total.histograms
        add_fits(
            job.plan.fits,
            total.fits or learning.fitted(bundle.steps, total.summaries, learning.followers_among(bundle.later)),
        )
    next(results, None)  # ends the pass
    return histograms


def _tasks(job: Job, bundle: _Bundle) -> list[_Task]:
    steps, names = upstream(job.remaining, bundle.steps)
    if absent := job.lacking("train") & {*names, *bundle.pixel_columns}:
        raise ZeromeanError(
            f"train has no column {listed(sorted(absent))} to learn from.", "Leave it out with `except`."
        )
    spans = chunks.spans(job.splits["train"], min(bundle.span, job.most_task_bytes))
    steps = shared(steps, job.scratch)
    return [_Task(pieces, bundle, steps, names, len(spans) == 1) for pieces in spans]


def _total(steps: list[Step], results: Iterator[_Result]) -> _Result:
    first = next(results)
    running = [
        Learned(
            [summary.running() for summary in summaries] if has_trait(step.collector, "keyed") else summaries, shape
        )
        for step, (summaries, shape) in zip(steps, first.summaries, strict=False)  # a lone task sends only its fits
    ]
    return reduce(partial(_merged, steps), results, first._replace(summaries=running))


def _merged(steps: list[Step], first: _Result, second: _Result) -> _Result:
    histograms = {name: histogram.merge(second.histograms[name]) for name, histogram in first.histograms.items()}
    return _Result(list(map(learning.merged, steps, first.summaries, second.summaries)), histograms)
