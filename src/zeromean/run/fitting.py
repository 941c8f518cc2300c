"""The passes over the train split that learn the parameters."""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from zeromean.core.batch import Batch
from zeromean.core.source import Conform, Engine
from zeromean.core.stage import ImageStage
from zeromean.plan import learning
from zeromean.plan.learning import Learned
from zeromean.plan.output import values_in
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Step, upstream
from zeromean.routing.pipeline import Pipeline
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.summaries import Histogram

_MB = 1 << 20
_BATCH_VALUES = 1 << 20
#: A task that needs quantiles holds this many values at once, of at least this many columns.
_SORTED_VALUES, _LEAST_COLUMNS = 1 << 22, 4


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
    names: list[str]
    steps: list[Step]
    levels: str | None


def _summarize(task: _Task) -> tuple[list[Learned], Histogram | None]:
    histogram = None

    def batches() -> Iterator[Batch]:
        nonlocal histogram
        for batch in chunks.read(task.pieces, task.conform, task.names):
            if task.levels:
                own = learning.histogram_of(batch, task.levels)
                histogram = histogram.merge(own) if histogram else own
            if task.steps:
                yield batch

    widest = max([1, *(sum(map(values_in, step.outputs.values())) for step in task.steps)])
    is_table = not any(step.column.is_image for step in task.steps)
    rows = max(_BATCH_VALUES // widest, 1024 if is_table and widest < 1 << 14 else 1)
    return learning.summarize(task.steps, chunks.capped(batches(), rows)), histogram


def fit(pipeline: Pipeline, current: Plan, train: Sequence[Rows], conform: Conform, engine: Engine) -> Plan:
    """The plan with nothing left to learn."""
    histogram = None
    while current.fit_passes:
        on_levels = [step for step in current.ready if step.on_levels]
        if on_levels and histogram is not None:
            summaries = learning.summarize_levels(upstream(current.steps, on_levels)[0], histogram)
            for step, learned in zip(on_levels, summaries, strict=True):
                step.remember(current.fits, learning.fitted(step, learned))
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
    tasks, owners = [], []
    for index, bundle in enumerate(bundles):
        steps, names = upstream(current.steps, bundle.steps)
        names += [bundle.levels] if bundle.levels and bundle.levels not in names else []
        names += ["place"] if any(isinstance(step.stage, ImageStage) for step in steps) else []
        for pieces in chunks.spans(train, bundle.span):
            tasks.append(_Task(pieces, conform, names, steps, bundle.levels))
            owners.append(index)
    histogram = None
    for index, results in groupby(zip(owners, engine.map("fit", _summarize, tasks), strict=True), lambda pair: pair[0]):
        bundle, totals = bundles[index], list[Learned]()
        for _, (summaries, counts) in results:
            totals = list(map(learning.merged, bundle.steps, totals, summaries)) if totals else summaries
            histogram = histogram.merge(counts) if histogram and counts else histogram or counts
        for step, learned in zip(bundle.steps, totals, strict=True):
            step.remember(current.fits, learning.fitted(step, learned))
            for before, follower in zip([step, *bundle.followers], bundle.followers, strict=False):
                learned = learning.passed_through(before, current.fits, learned)
                follower.remember(current.fits, learning.fitted(follower, learned))
    return histogram
