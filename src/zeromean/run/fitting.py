"""The passes over the train split that learn the parameters."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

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

_BATCH_VALUES = 1 << 20
#: A task that needs quantiles holds this many values at once, of at least this many columns.
_SORTED_VALUES, _LEAST_COLUMNS = 1 << 22, 4


class _Task(NamedTuple):
    pieces: list[Rows]
    conform: Conform
    names: list[str]
    steps: list[Step]
    #: The column to count the levels of, if any.
    levels: str | None


def _summarize(task: _Task) -> tuple[list[Learned], Histogram | None]:
    histograms = []

    def batches() -> Any:
        for batch in chunks.read(task.pieces, task.conform, task.names):
            if task.levels:
                pixels, valid = batch.columns[task.levels], batch.valid.get(task.levels)
                flat = (-1, pixels.shape[3])
                histograms.append(Histogram.of(pixels.reshape(flat), None if valid is None else valid.reshape(flat)))
                histograms[:] = [reduce(Histogram.merge, histograms)]
            if task.steps:
                yield batch

    widest = max([1, *(sum(map(values_in, step.outputs.values())) for step in task.steps)])
    rows = max(_BATCH_VALUES // widest, 1024 if widest < 1 << 14 and not task.levels else 1)
    return learning.summarize(task.steps, chunks.resized(batches(), rows)), next(iter(histograms), None)


def fit(pipeline: Pipeline, current: Plan, train: Sequence[Rows], conform: Conform, engine: Engine) -> Plan:
    """The plan with nothing left to learn."""
    histogram = None
    while current.fit_passes:
        ready = _ready(current)
        on_levels = [step for step in ready if step.on_levels]
        learned: list[tuple[Step, dict[str, dict[str, Any]]]] = []
        if on_levels and histogram is not None:
            steps, _ = upstream(current.steps, on_levels)
            summaries = learning.summarize_levels(steps, histogram)
            learned = [(step, learning.fitted(step, own)) for step, own in zip(on_levels, summaries, strict=True)]
        else:
            others = [step for step in ready if not step.on_levels]
            learned, found = _pass(
                current, others, on_levels[0].names[0] if on_levels else None, train, conform, engine
            )
            histogram = found or histogram
        for step, columns in learned:
            learning.remember(current.fits, step, columns)
        current = plan(pipeline, current.loaded, current.fits)
    return current


def _ready(current: Plan) -> list[Step]:
    """The unfitted steps that wait for no other."""
    waiting: set[str] = set()
    ready = []
    for step in current.steps:
        blocked = not waiting.isdisjoint(step.names)
        if step.wave == 1 and not blocked:
            ready.append(step)
        if (blocked or step.fitted is None) and not step.measures:
            waiting.update(step.outputs)
    return ready


def _pass(
    current: Plan, ready: list[Step], levels: str | None, train: Sequence[Rows], conform: Conform, engine: Engine
) -> tuple[list[tuple[Step, dict[str, dict[str, Any]]]], Histogram | None]:
    total, rows = sum(each.bytes for each in train), sum(each.length for each in train)
    light = [step for step in ready if not learning.summary_type(step).bulky]
    bundles = [(light, levels, min(max(total / 16, 4 << 20), 256 << 20))] if light or levels else []
    for step in ready:
        if learning.summary_type(step).bulky:
            width = (
                max(_SORTED_VALUES // rows, _LEAST_COLUMNS)
                if step.columnwise and step.pooling == "channel"
                else len(step.names)
            )
            for at in range(0, len(step.names), width):
                part = step.narrowed(step.names[at : at + width])
                span = (
                    total / 8
                    if part.column.is_image
                    else _SORTED_VALUES / sum(map(values_in, part.inputs.values())) * total / rows
                )
                bundles.append(([part], None, min(span, 8 << 20) if part.column.is_image else span))
    tasks, owners = [], []
    for index, (wanted, counted, span) in enumerate(bundles):
        steps, names = upstream(current.steps, wanted)
        if counted and counted not in names:
            names.append(counted)
        if any(isinstance(step.stage, ImageStage) for step in steps):
            names.append("place")
        for pieces in chunks.spans(train, span):
            tasks.append(_Task(pieces, conform, names, steps, counted))
            owners.append(index)
    learned, histogram = [], None
    for index, results in groupby(zip(owners, engine.map("fit", _summarize, tasks), strict=True), lambda pair: pair[0]):
        wanted, total_summaries = bundles[index][0], list[Learned]()
        for _, (summaries, counts) in results:
            total_summaries = (
                list(map(learning.merged, wanted, total_summaries, summaries)) if total_summaries else summaries
            )
            histogram = histogram.merge(counts) if histogram and counts else histogram or counts
        learned += [(step, learning.fitted(step, own)) for step, own in zip(wanted, total_summaries, strict=True)]
    return learned, histogram
