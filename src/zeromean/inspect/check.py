"""`zeromean check`: what a pipeline will do, from its YAML and the first rows of its input."""

from collections.abc import Iterator

from zeromean.api import saved_fit
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Source
from zeromean.core.stage import ImageStage, ValueStage
from zeromean.engines import Runner
from zeromean.inspect import scanning
from zeromean.inspect.formulas import formula, interval
from zeromean.inspect.wording import counted, one_line
from zeromean.plan.planner import Plan
from zeromean.plan.selection import as_one
from zeromean.plan.step import Step
from zeromean.routing.pipeline import Pipeline
from zeromean.run import opening, space
from zeromean.stages.normalize import Normalize
from zeromean.system import storage


def check(pipeline: Pipeline, engine: Runner) -> str:
    """Raises what a build would raise before it reads the data."""
    with scanning.surroundings(engine) as context:
        source, plan = opening.open_input(pipeline, engine, context.scratch, saved_fit(pipeline))
        if source.doubt and pipeline.load.on_error == "fail":
            raise ZeromeanError(source.doubt)
        return _described(pipeline, source, plan)


def _described(pipeline: Pipeline, source: Source, plan: Plan) -> str:
    rows = [
        (one_line(entry.word), list(_stage(pipeline, plan, source, at))) for at, entry in enumerate(pipeline.entries)
    ]
    built, work = (space.in_units(size) for size in space.estimate(source, plan, pipeline.write))
    rows += [("", [""]), ("passes", list(_passes(pipeline, plan)))]
    rows += [("disk", [f"roughly {built} for the build, and {work} of work files"])]
    width = max(len(word) for word, _ in rows)
    lines = [f"{'' if at else word:{width}}  {line}".rstrip() for word, own in rows for at, line in enumerate(own)]
    return "\n".join([f"{storage.shown(pipeline.file or 'The pipeline')} has no mistakes.", "", *lines])


def _stage(pipeline: Pipeline, plan: Plan, source: Source, at: int) -> Iterator[str]:
    entry = pipeline.entries[at]
    if at == 0:
        yield counted(source.rows(), "image") if source.has_samples else f"about {counted(source.rows(), 'row')}"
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
                columns.setdefault(_effect(step) or entry.stage.formula().removesuffix("."), []).extend(step.names)
        for effect, names in columns.items():
            yield from (effect, f"  on {listed(names)}")
        if not columns:
            yield entry.stage.formula()
            yield "  on no column that is known before fitting"


def _columns(schema: Schema) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, column in schema.items():
        kind = f"{column.dtype} pixels" if column.is_image else column.kind if column.role == "feature" else column.role
        classes = f" with {counted(len(column.names), 'class')}" if column.role == "target" and column.names else ""
        groups.setdefault(kind + classes, []).append(name)
    return (f"  {kind}: {listed(names)}" for kind, names in groups.items())


def _effect(step: Step) -> str:
    stage, rule = step.stage, formula(step).removesuffix(".")
    if isinstance(stage, ImageStage):
        sizes = _size(step.column), _size(step.outputs[step.names[0]])
        return rule if sizes[0] == sizes[1] else "{}: {} to {}".format(rule, *sizes)
    if step.measures or not isinstance(stage, ValueStage):
        return rule
    after = interval(as_one(step.outputs).range)
    if isinstance(stage, Normalize) and not stage.constants:
        after = {"z-score": "mean 0, std 1", "robust": "median 0, interquartile range 1"}.get(stage.method, after)
    before = interval(as_one(step.inputs).range)
    return rule if before == after == interval(None) else f"{rule}: {before} to {after}"


def _size(image: Column) -> str:
    height, width, _ = image.shape
    return f"{height} x {width}" if height and width else "any size"


def _passes(pipeline: Pipeline, plan: Plan) -> Iterator[str]:
    passes = ["decode the input, once"]
    for wave in range(1, plan.fit_passes + 1):
        words = dict.fromkeys(pipeline.entries[step.at].word for step in plan.steps if step.wave == wave and step.at)
        passes.append(f"learn from train: {', '.join(map(one_line, words))}" if words else "measure train as loaded")
    return (f"{count}. {each}" for count, each in enumerate([*passes, "transform and write"], 1))
