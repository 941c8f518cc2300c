"""The passes over the train split that learn the parameters."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice, takewhile
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.summary import has_trait
from zeromean.plan import learning
from zeromean.plan.learning import Learned
from zeromean.plan.output import values_in
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits, Step, add_fits, upstream
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.sharing import shared
from zeromean.summaries import Histogram
from zeromean.system import platform

_MB = 1 << 20
_BATCH_VALUES = 1 << 20
#: A task that needs quantiles holds this many values at once, of at least this many columns.
_SORTED_VALUES, _LEAST_COLUMNS = 1 << 22, 2


class _Bundle(NamedTuple):
    """What is learned in one sweep over the rows."""

    steps: list[Step]
    #: The bytes of chunks in one task.
    span: float
    #: The columns whose levels are counted.
    levels: Sequence[str] = ()
    #: The steps that are fitted from the quantiles of the one in `steps`.
    followers: Sequence[Step] = ()


class _Task(NamedTuple):
    pieces: list[Rows]
    bundle: _Bundle
    #: The bundle's steps with the work that leads up to them, and the loaded columns that this reads.
    steps: list[Step]
    names: list[str]
    #: Whether it has all the rows. It then fits too, since exact quantiles would be all of its values to send.
    is_alone: bool


class _Found(NamedTuple):
    summaries: list[Learned]
    histograms: dict[str, Histogram]
    fits: Fits | None = None


def _summarize(task: _Task) -> _Found:
    bundle, histograms, summaries = task.bundle, {}, []
    for name in bundle.levels:
        batches = chunks.read(task.pieces, [name])
        histograms[name] = Histogram.over((batch.columns[name], batch.valid.get(name)) for batch in batches)
    if task.steps:
        widest = max(sum(map(values_in, (step.needed | step.outputs).values())) for step in task.steps) or 1
        is_table = not any(step.column.is_dense for step in task.steps)
        rows = max(_BATCH_VALUES // widest, 1024 if is_table and widest < 1 << 14 else 1)
        batches = chunks.capped(chunks.read(task.pieces, task.names), rows)
        summaries = learning.summarize(task.steps, batches)
    _release_after(bundle.steps)
    if task.is_alone:
        return _Found([], histograms, learning.fitted(bundle.steps, summaries, bundle.followers))
    return _Found(summaries, histograms)


def _release_after(steps: list[Step]) -> None:
    """The tables of many keys leave much freed memory behind, which the next pass would add to."""
    if any(has_trait(step.collector, "keyed") for step in steps):
        platform.return_freed_memory()


def run(job: Job, stop: int) -> None:
    """Learns all that the stages before `stop` need, in as few sweeps over train as their order allows."""
    histograms: dict[str, Histogram] = {}
    while ready := [step for step in job.plan.ready if step.at < stop]:
        if not job.splits["train"]:
            raise ZeromeanError("the split train has no rows to learn from.", "Add data, or give it a larger share.")
        # The histogram of 8- or 16-bit input serves every fit along a run of value stages.
        if counted := [name for name in histograms if any(step.on_levels and step.names[0] == name for step in ready)]:
            for name in counted:
                steps = [step for step in ready if step.on_levels and step.names[0] == name]
                summaries = learning.summarize_levels(upstream(job.remaining, steps)[0], histograms[name])
                add_fits(job.plan.fits, learning.fitted(steps, summaries))
        else:
            histograms |= _sweep(job, list(_bundles(job.plan, ready, job.splits["train"])))
        job.plan = plan(job.pipeline, job.plan.loaded, job.plan.fits)
        _release_after(ready)


def _bundles(current: Plan, ready: list[Step], train: Sequence[Rows]) -> Iterator[_Bundle]:
    """All light summaries share a bundle. Bulky ones take a few columns at a time, so that memory stays flat."""
    total, rows = sum(piece.bytes for piece in train), chunks.count(train)
    levels = list(dict.fromkeys(step.names[0] for step in ready if step.on_levels))
    others = [step for step in ready if not step.on_levels]
    if (light := [step for step in others if not has_trait(step.collector, "bulky")]) or levels:
        is_keyed = any(has_trait(step.collector, "keyed") for step in light)
        yield _Bundle(light, min(max(total / 16, 4 * _MB), (8 if is_keyed else 256) * _MB), levels)
    for step in (step for step in others if has_trait(step.collector, "bulky")):
        later = current.steps[next(at for at, other in enumerate(current.steps) if other is step) + 1 :]
        followers = list(takewhile(lambda other: other.follows, later))
        divisible = step.columnwise and step.pooling == "channel"
        width = max(_SORTED_VALUES // rows, _LEAST_COLUMNS) if divisible else len(step.names)
        for at in range(0, len(step.names), width):
            first, *rest = (member.narrowed(step.names[at : at + width]) for member in (step, *followers))
            values = rows * sum(map(values_in, first.inputs.values()))
            span = 8 * _MB if step.column.is_dense else total * _SORTED_VALUES / values
            yield _Bundle([first], span, followers=rest)


def _sweep(job: Job, bundles: list[_Bundle]) -> dict[str, Histogram]:
    """Adds to the plan's fits. Summaries are merged in task order, so the workers do not matter."""
    sweeps = [_tasks(job, bundle) for bundle in bundles]
    results = job.engine.map("fit", _summarize, [task for tasks in sweeps for task in tasks])
    histograms: dict[str, Histogram] = {}
    for bundle, tasks in zip(bundles, sweeps, strict=True):
        total = _total(bundle.steps, islice(results, len(tasks)))
        histograms |= total.histograms
        add_fits(job.plan.fits, total.fits or learning.fitted(bundle.steps, total.summaries, bundle.followers))
    next(results, None)  # ends the pass
    return histograms


def _tasks(job: Job, bundle: _Bundle) -> list[_Task]:
    steps, names = upstream(job.remaining, bundle.steps)
    if absent := job.source.lacking.get("train", set()) & {*names, *bundle.levels}:
        raise ZeromeanError(
            f"train has no column {listed(sorted(absent))} to learn from.", "Leave it out with `except`."
        )
    spans = chunks.spans(job.splits["train"], min(bundle.span, job.most_task_bytes))
    steps = shared(steps, job.scratch)
    return [_Task(pieces, bundle, steps, names, len(spans) == 1) for pieces in spans]


def _total(steps: list[Step], results: Iterator[_Found]) -> _Found:
    first = next(results)
    running = [
        ([summary.running() if has_trait(step.collector, "keyed") else summary for summary in summaries], shape)
        for step, (summaries, shape) in zip(steps, first.summaries, strict=False)  # a lone task sends only its fits
    ]
    return reduce(partial(_merged, steps), results, first._replace(summaries=running))


def _merged(steps: list[Step], first: _Found, second: _Found) -> _Found:
    histograms = {name: histogram.merge(second.histograms[name]) for name, histogram in first.histograms.items()}
    return _Found(list(map(learning.merged, steps, first.summaries, second.summaries)), histograms)
