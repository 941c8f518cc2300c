"""The passes over the train split that learn the parameters."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice, takewhile
from typing import NamedTuple

from zeromean.core.source import Conform, Engine
from zeromean.core.stage import ImageStage
from zeromean.plan import learning
from zeromean.plan.learning import Learned
from zeromean.plan.output import values_in
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits, Step, add_fits, upstream
from zeromean.routing.pipeline import Pipeline
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.summaries import Histogram

_MB = 1 << 20
_BATCH_VALUES = 1 << 20
#: A task that needs quantiles holds this many values at once, of at least this many columns.
_SORTED_VALUES, _LEAST_COLUMNS = 1 << 22, 2


class _Bundle(NamedTuple):
    """What is learned in one sweep over the rows."""

    steps: list[Step]
    #: The bytes of chunks in one task.
    span: float
    #: The column whose levels are counted.
    levels: str | None = None
    #: The steps that are fitted from the quantiles of the one in `steps`.
    followers: Sequence[Step] = ()


class _Task(NamedTuple):
    pieces: list[Rows]
    conform: Conform
    bundle: _Bundle
    #: The bundle's steps with the work that leads up to them, and the loaded columns that this reads.
    steps: list[Step]
    names: list[str]
    #: Whether it has all the rows. It then fits too, since exact quantiles would be all of its values to send.
    is_alone: bool


class _Found(NamedTuple):
    summaries: list[Learned]
    histogram: Histogram | None
    fits: Fits | None = None


def _summarize(task: _Task) -> _Found:
    bundle, histogram, summaries = task.bundle, None, []
    if name := bundle.levels:
        batches = chunks.read(task.pieces, task.conform, [name])
        histogram = Histogram.over((batch.columns[name], batch.valid.get(name)) for batch in batches)
    if task.steps:
        widest = max(sum(map(values_in, step.outputs.values())) for step in task.steps) or 1
        is_table = not any(step.column.is_image for step in task.steps)
        rows = max(_BATCH_VALUES // widest, 1024 if is_table and widest < 1 << 14 else 1)
        batches = chunks.capped(chunks.read(task.pieces, task.conform, task.names), rows)
        summaries = learning.summarize(task.steps, batches)
    if task.is_alone:
        return _Found([], histogram, learning.fitted(bundle.steps, summaries, bundle.followers))
    return _Found(summaries, histogram)


def fit(pipeline: Pipeline, current: Plan, train: Sequence[Rows], conform: Conform, engine: Engine) -> Plan:
    """The plan with nothing left to learn."""
    histogram = None
    while current.fit_passes:
        on_levels = [step for step in current.ready if step.on_levels]
        if on_levels and histogram is not None:
            summaries = learning.summarize_levels(upstream(current.steps, on_levels)[0], histogram)
            add_fits(current.fits, learning.fitted(on_levels, summaries))
        else:
            histogram = _pass(current, list(_bundles(current, train)), train, conform, engine) or histogram
        current = plan(pipeline, current.loaded, current.fits)
    return current


def _bundles(current: Plan, train: Sequence[Rows]) -> Iterator[_Bundle]:
    """All light summaries share a bundle. Bulky ones take a few columns at a time, so that memory stays flat."""
    total, rows = sum(each.bytes for each in train), sum(each.length for each in train)
    levels = next((step.names[0] for step in current.ready if step.on_levels), None)
    others = [step for step in current.ready if not step.on_levels]
    if (light := [step for step in others if not learning.summary_type(step).bulky]) or levels:
        yield _Bundle(light, min(max(total / 16, 4 * _MB), 256 * _MB), levels)
    for step in (step for step in others if learning.summary_type(step).bulky):
        later = current.steps[next(at for at, each in enumerate(current.steps) if each is step) + 1 :]
        followers = list(takewhile(lambda each: each.follows, later))
        divisible = step.columnwise and step.pooling == "channel"
        width = max(_SORTED_VALUES // rows, _LEAST_COLUMNS) if divisible else len(step.names)
        for at in range(0, len(step.names), width):
            first, *rest = (each.narrowed(step.names[at : at + width]) for each in (step, *followers))
            values = rows * sum(map(values_in, first.inputs.values()))
            span = 8 * _MB if step.column.is_image else total * _SORTED_VALUES / values
            yield _Bundle([first], span, followers=rest)


def _pass(
    current: Plan, bundles: list[_Bundle], train: Sequence[Rows], conform: Conform, engine: Engine
) -> Histogram | None:
    """Adds to the plan's fits. Summaries are merged in task order, so the workers do not matter."""
    sweeps = [_tasks(current, bundle, train, conform) for bundle in bundles]
    results, histogram = engine.map("fit", _summarize, [task for tasks in sweeps for task in tasks]), None
    for bundle, tasks in zip(bundles, sweeps, strict=True):
        total = reduce(partial(_merged, bundle.steps), islice(results, len(tasks)))
        histogram = histogram or total.histogram
        add_fits(current.fits, total.fits or learning.fitted(bundle.steps, total.summaries, bundle.followers))
    next(results, None)  # ends the pass
    return histogram


def _tasks(current: Plan, bundle: _Bundle, train: Sequence[Rows], conform: Conform) -> list[_Task]:
    steps, names = upstream(current.steps, bundle.steps)
    names += ["place"] if any(isinstance(step.stage, ImageStage) for step in steps) else []
    spans = chunks.spans(train, bundle.span)
    return [_Task(pieces, conform, bundle, steps, names, len(spans) == 1) for pieces in spans]


def _merged(steps: list[Step], first: _Found, second: _Found) -> _Found:
    histogram = first.histogram and second.histogram and first.histogram.merge(second.histogram)
    return _Found(list(map(learning.merged, steps, first.summaries, second.summaries)), histogram)
