"""`zeromean check`: what a pipeline will do, from its YAML and the first rows of its input."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from zeromean.api import saved_fit
from zeromean.core.batch import is_bookkeeping
from zeromean.core.errors import BadValues, listed
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.stage import Geometry, ValueStage
from zeromean.core.wording import counted, number, one_line
from zeromean.engines import Runner
from zeromean.inspect import scanning
from zeromean.plan.selection import as_one
from zeromean.plan.step import Step
from zeromean.publish import check_target
from zeromean.routing.pipeline import Pipeline
from zeromean.run import space, workspace
from zeromean.run.job import Job, open_job
from zeromean.system import storage

_PASSES = {
    **dict.fromkeys(("read", "decode"), "decode the input, once"),
    "reshape": "store the pictures in their new size",
    "shuffle": "shuffle",
    "write": "transform and write",
}
_OPEN = 1e308  # an open end is recorded as the largest float
#: By a value step's id, the bounds of its values before and after it.
_Ranges = dict[int, tuple[Range | None, Range | None]]


def check(pipeline: Pipeline, engine: Runner) -> str:
    """Raises what a build would raise before it reads the data."""
    saved, path = saved_fit(pipeline), storage.resolve(pipeline.base, pipeline.write.path)
    check_target(path)
    with scanning.surroundings(engine) as context:
        job = open_job(pipeline, engine, context.scratch, saved)
        workspace.check_work_folder(workspace.work_folder(pipeline))
        if not job.source.file_columns and not storage.at(path).kind(path):  # a build that is there may need no work
            space.check_room({path: space.estimate(job)[0]})
        if job.first_look.fault and pipeline.load.on_error == "fail":
            raise job.first_look.fault
        return _described(job)


def _described(job: Job) -> str:
    pipeline = job.pipeline
    ranges = _ranges(job.plan.steps)
    rows = [(one_line(entry.word), list(_stage(job, at, ranges))) for at, entry in enumerate(pipeline.entries)]
    built, work = (space.in_units(size) for size in space.estimate(job))
    rows += [("", [""]), ("passes", [f"{count}. {line}" for count, line in enumerate(_passes(job), 1)])]
    rows += [("disk", [f"roughly {built} for the build, and {work} of work files"])]
    width = max(len(word) for word, _ in rows)
    lines = [f"{'' if at else word:{width}}  {line}".rstrip() for word, own in rows for at, line in enumerate(own)]
    return "\n".join([f"{storage.shown(pipeline.file or 'The pipeline')} has no mistakes.", "", *lines])


def _stage(job: Job, at: int, ranges: _Ranges) -> Iterator[str]:
    pipeline, plan, source = job.pipeline, job.plan, job.source
    entry = pipeline.entries[at]
    if at == 0:
        yield (
            counted(source.rows(), "image")
            if not source.found and source.file_columns
            else f"about {counted(source.rows(), 'row')}"
        )
        yield from _columns(plan.loaded)
    elif entry is pipeline.entries[-1]:
        folder = storage.shown(storage.resolve(pipeline.base, pipeline.write.path))
        yield f"{entry.stage.formula()}, to {one_line(folder)}"
        if plain := [name for name, each in plan.written.items() if each.role == "feature" and not each.scaled]:
            yield f"  not scaled: {listed(plain)}"
    elif at not in dict(pipeline.computing):
        yield entry.stage.formula()
    else:
        columns: dict[str, list[str]] = {}
        for step in (*plan.early, *plan.steps):
            if step.at == at:
                columns.setdefault(_effect(step, ranges) or entry.stage.formula().removesuffix("."), []).extend(
                    step.names or [name for name in step.needed if not is_bookkeeping(name)]
                )
        for effect, names in columns.items():
            yield from (effect, f"  on {listed(names)}")
        if not columns:
            yield entry.stage.formula()
            yield "  on no column that is known before fitting"


def _columns(schema: Schema) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, column in schema.items():
        kind = f"{column.dtype} pixels" if column.on_grid else column.kind if column.role == "feature" else column.role
        classes = f" with {counted(len(column.names), 'class')}" if column.role == "target" and column.names else ""
        groups.setdefault(kind + classes, []).append(name)
    return (f"  {kind}: {listed(names)}" for kind, names in groups.items())


def _effect(step: Step, ranges: _Ranges) -> str:
    stage, rule = step.stage, step.formula().removesuffix(".")
    if isinstance(stage, Geometry):
        sizes = _size(step.column), _size(step.outputs[step.names[0]])
        return rule if sizes[0] == sizes[1] else "{}: {} to {}".format(rule, *sizes)
    if step.measures or not isinstance(stage, ValueStage):
        return rule
    before, after = map(_interval, ranges[id(step)])
    after = stage.outcome() or after
    return rule if before == after == _interval(None) else f"{rule}: {before} to {after}"


def _ranges(steps: Sequence[Step]) -> _Ranges:
    """The schema has the range that a stage aims at. Constants need not reach it, nor keep values within it."""
    ranges: _Ranges = {}
    reached: dict[str, Range | None] = {}
    for step in steps:
        if not isinstance(step.stage, ValueStage):
            reached = {name: bounds for name, bounds in reached.items() if name not in step.outputs}
        elif not step.measures:
            inputs = {name: column.but(range=reached.get(name, column.range)) for name, column in step.inputs.items()}
            before = as_one(inputs).range
            after = _range_after(step, step.stage, before)
            ranges[id(step)] = before, after
            reached |= dict.fromkeys(step.outputs, after)
    return ranges


def _range_after(step: Step, stage: ValueStage, before: Range | None) -> Range | None:
    has_constants = step.fitted is not None and not step.learns and not stage.needs_stats()
    is_affine = has_constants and stage.affine(**step.arguments) is not None
    if before == as_one(step.inputs).range and not is_affine:
        return as_one(step.outputs).range
    if before is None:
        return None if is_affine else stage.range_after(None)
    if not (has_constants and step.columnwise) or stage.fills:
        return stage.range_after(before)
    ends = [end * math.inf if abs(end) >= _OPEN else end for end in before]
    tried = np.linspace(*before, 257) if np.isfinite(ends).all() else np.array(ends)
    with suppress(BadValues), np.errstate(all="ignore"):
        reached = stage.apply(tried[:, None], **step.arguments)
        return float(reached.min()), float(reached.max())
    return stage.range_after(before)


def _interval(bounds: Range | None) -> str:
    if bounds is None:
        return "any range"
    return "[{}, {}]".format(*(number(end if abs(end) < _OPEN else end * math.inf, 5) for end in bounds))


def _size(image: Column) -> str:
    height, width, _ = image.shape
    return f"{height} x {width}" if height and width else "any size"


def _passes(job: Job) -> Iterator[str]:
    """Those that read all the rows' values."""
    fitted = 0
    for step in job.passes():
        if step.kind == "fit":
            yield from _sweeps(job, fitted, step.at)
            fitted = step.at
        elif step.kind == "choose":
            yield f"choose rows: {one_line(job.pipeline.entries[step.at].word)}"
        elif step.kind == "read" and job.source.file_columns:
            yield from ["read the table"] * bool(job.source.found)
        elif step.kind in _PASSES:
            yield _PASSES[step.kind]


def _sweeps(job: Job, start: int, stop: int) -> Iterator[str]:
    steps = [step for step in job.plan.steps if step.wave and start <= step.at < stop]
    for wave in sorted({step.wave for step in steps}):
        words = dict.fromkeys(job.pipeline.entries[step.at].word for step in steps if step.wave == wave and step.at)
        yield f"learn from train: {', '.join(map(one_line, words))}" if words else "measure train as loaded"
