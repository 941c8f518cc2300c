"""`zeromean check`: what a pipeline will do, from its YAML and the first rows of its input."""

from collections.abc import Iterator

from zeromean.api import saved_fit
from zeromean.core.batch import is_bookkeeping
from zeromean.core.errors import listed
from zeromean.core.schema import Column
from zeromean.core.stage import Geometry, ValueStage
from zeromean.core.wording import counted, one_line
from zeromean.engines import Runner
from zeromean.inspect import scanning
from zeromean.inspect.ranges import Ranges, interval, ranges_of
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


def check(pipeline: Pipeline, engine: Runner) -> str:
    """The text to print. Raises any error that a build would raise before it reads the data."""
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
    pipeline, ranges = job.pipeline, ranges_of(job.plan.steps)
    load, *between, write = pipeline.entries
    sections = [(load.word, _load_lines(job))]
    sections += [(entry.word, _stage_lines(job, position, ranges)) for position, entry in enumerate(between, 1)]
    built, work = (space.in_units(size) for size in space.estimate(job))
    sections += [
        (write.word, _write_lines(job)),
        ("", [""]),
        ("passes", [f"{count}. {line}" for count, line in enumerate(_passes(job), 1)]),
        ("disk", [f"roughly {built} for the build, and {work} of work files"]),
    ]
    width = max(len(one_line(label)) for label, _ in sections)
    lines = [f"{storage.shown(pipeline.file or 'The pipeline')} has no mistakes.", ""]
    for label, section in sections:
        for number, line in enumerate(section):
            lines.append(f"{'' if number else one_line(label):{width}}  {line}".rstrip())
    return "\n".join(lines)


def _load_lines(job: Job) -> list[str]:
    source = job.source
    is_counted_exactly = source.file_columns and not source.found
    size = counted(source.rows(), "image") if is_counted_exactly else f"about {counted(source.rows(), 'row')}"
    names_by_kind: dict[str, list[str]] = {}
    for name, column in job.plan.loaded.items():
        names_by_kind.setdefault(_kind(column), []).append(name)
    return [size, *(f"  {kind}: {listed(names)}" for kind, names in names_by_kind.items())]


def _kind(column: Column) -> str:
    kind = column.kind if column.role == "feature" else column.role
    classes = f" with {counted(len(column.names), 'class')}" if column.role == "target" and column.names else ""
    return (f"{column.dtype} pixels" if column.on_grid else kind) + classes


def _write_lines(job: Job) -> list[str]:
    write = job.pipeline.write
    folder = storage.shown(storage.resolve(job.pipeline.base, write.path))
    lines = [f"{write.formula()}, to {one_line(folder)}"]
    if unscaled := [
        name for name, column in job.plan.written.items() if column.role == "feature" and not column.scaled
    ]:
        lines.append(f"  not scaled: {listed(unscaled)}")
    return lines


def _stage_lines(job: Job, position: int, ranges: Ranges) -> list[str]:
    """Each formula of a stage, and the columns that it applies to."""
    formula = job.pipeline.entries[position].stage.formula()
    if position not in dict(job.pipeline.computing):
        return [formula]
    names_by_effect: dict[str, list[str]] = {}
    for step in job.plan.all_steps:
        if step.stage_index == position:
            effect = _effect(step, ranges) or formula.removesuffix(".")
            names = step.names or [name for name in step.needed if not is_bookkeeping(name)]
            names_by_effect.setdefault(effect, []).extend(names)
    if not names_by_effect:
        return [formula, "  on no column that is known before fitting"]
    return [line for effect, names in names_by_effect.items() for line in (effect, f"  on {listed(names)}")]


def _effect(step: Step, ranges: Ranges) -> str:
    """The step's formula, with the size or the range of its values before and after."""
    stage, rule = step.stage, step.formula().removesuffix(".")
    if isinstance(stage, Geometry):
        before, after = _size(step.column), _size(step.outputs[step.names[0]])
        return rule if before == after else f"{rule}: {before} to {after}"
    if step.measures or not isinstance(stage, ValueStage):
        return rule
    before, after = map(interval, ranges[id(step)])
    after = stage.outcome() or after
    return rule if before == after == interval(None) else f"{rule}: {before} to {after}"


def _size(image: Column) -> str:
    height, width, _ = image.shape
    return f"{height} x {width}" if height and width else "any size"


def _passes(job: Job) -> Iterator[str]:
    """A line for each pass that reads all the rows' values."""
    fitted = 0
    for step in job.passes():
        if step.kind == "fit":
            yield from _fit_passes(job, fitted, step.stage_index)
            fitted = step.stage_index
        elif step.kind == "choose":
            yield f"choose rows: {one_line(job.pipeline.entries[step.stage_index].word)}"
        elif step.kind == "read" and job.source.file_columns:
            if job.source.found:
                yield "read the table"
        elif step.kind in _PASSES:
            yield _PASSES[step.kind]


def _fit_passes(job: Job, start: int, stop: int) -> Iterator[str]:
    steps = [step for step in job.plan.steps if step.sweep and start <= step.stage_index < stop]
    for sweep in sorted({step.sweep for step in steps}):
        words = dict.fromkeys(
            job.pipeline.entries[step.stage_index].word for step in steps if step.sweep == sweep and step.stage_index
        )
        yield f"learn from train: {', '.join(map(one_line, words))}" if words else "measure train as loaded"
