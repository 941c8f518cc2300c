"""The value stages as an ONNX model. It takes decoded, resized pixels, or one input a table column."""

from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, images_in
from zeromean.core.stage import Geometry, ImageStage, RowStage
from zeromean.export.graph import Graph
from zeromean.export.operators import add_step
from zeromean.export.targets import Export, refusal
from zeromean.plan.output import Output
from zeromean.plan.program import Program
from zeromean.serve.transform import Transform

FILE_NAME = "transform.onnx"
MARK = b"\x12\x08zeromean"  # the model's producer_name, in protobuf

_PROBES = 64


def export(transform: Transform) -> Export:
    plan, pipeline = transform.plan, transform.pipeline
    graph, read = Graph([*plan.loaded, *plan.written]), plan.reads()
    values = {name: _input(graph, transform, name) for name in plan.loaded if name in read}
    for step in plan.early:
        if isinstance(step.stage, ImageStage):
            raise refusal(pipeline.entries[step.stage_index].word, "onnx", "it is a plug-in's code")
    made: set[str] = set()
    for step in plan.steps:
        if not (step.measures or step.drops or isinstance(step.stage, RowStage)):
            values |= add_step(graph, pipeline.entries[step.stage_index].word, step, values)
            made.update(step.outputs)
    features = [name for name, column in plan.written.items() if name in made and column.role not in ("id", "target")]
    if not features:
        raise ZeromeanError("no stage of this transform changes a feature, so an ONNX model would do nothing.")
    outputs = {name: _output(graph, transform, name, values[name]) for name in features}
    model = graph.model()
    notes = [*_usage(transform, [given.name for given in model.graph.input]), f"It gives {listed(outputs.values())}."]
    return Export(model.SerializeToString(), [*notes, _measured_difference(transform, model, outputs)])


def _shape(column: Column) -> list[Any]:
    if not column.is_image:
        return ["rows", *column.shape]
    height, width, channels = column.shape
    return ["rows", height or "height", width or "width", channels]


def _nodata(transform: Transform, name: str) -> float | None:
    """The nodata value from `load`, or else the one that train's files stated."""
    given = transform.pipeline.load.nodata
    return transform.plan.decoded[name].nodata if given is None else given


def _input(graph: Graph, transform: Transform, name: str) -> str:
    column, nodata = transform.plan.decoded[name], _nodata(transform, name)
    if not column.is_image:
        return graph.input(name, np.float64 if column.kind == "number" else object, _shape(column))
    pixels = graph.cast(graph.input(name, column.dtype, _shape(column)))
    if nodata is None:
        return pixels
    marker = float(np.array(nodata).astype(column.dtype)) if column.dtype.startswith("float") else float(nodata)
    return graph.op("Where", graph.op("Equal", pixels, marker), np.nan, pixels)


def _output(graph: Graph, transform: Transform, name: str, value: str) -> str:
    column, write = transform.plan.written[name], transform.pipeline.write
    shape = _shape(column)
    if column.is_dense:
        value = graph.fill(value, float(write.fill))
        if write.layout == "chw":
            order = [0, len(shape) - 1, *range(1, len(shape) - 1)]
            value, shape = graph.op("Transpose", value, perm=order), [shape[axis] for axis in order]
    if column.kind != "number":
        return graph.output(name, value, object, shape)
    return graph.output(name, value, write.dtype if column.scaled else np.float64, shape)


def _usage(transform: Transform, inputs: list[str]) -> list[str]:
    plan, notes = transform.plan, []
    images = [name for name in inputs if name in images_in(plan.loaded)]
    notes += [f"It takes {name!r} as {plan.loaded[name].dtype} (rows, height, width, channels)." for name in images]
    if early := [step.stage.word() for step in plan.early if isinstance(step.stage, Geometry)]:
        notes.append(f"Not in the graph, so do them first: {', '.join(early)}. It scales padding like any pixel.")
    if cells := [name for name in inputs if name not in images]:
        notes.append(f"It takes {listed(cells)}, each as float64 or text. Missing is NaN or empty text.")
        if transform.pipeline.load.missing:
            notes.append("Not in the graph: the markers under `missing` in load. Replace them first.")
    return [*notes, "Where a stage would refuse a value, the result is not finite."]


def _measured_difference(transform: Transform, model: Any, outputs: dict[str, str]) -> str:
    """Runs made-up rows through the model and through the stages, and says how far the results differ."""
    from onnx.reference import ReferenceEvaluator

    from zeromean.core import arrow

    plan = transform.plan
    probes = {name: _probe(transform, name) for name in plan.reads()}
    cells = {name: arrow.strings(probe.tolist()) if probe.dtype == object else probe for name, probe in probes.items()}
    markers = {name: _nodata(transform, name) for name in images_in(plan.loaded) if name in probes}
    valid = {name: probes[name] != marker for name, marker in markers.items() if marker is not None}
    ours = Program(plan.steps, Output(transform.pipeline.write, plan.written))(Batch(cells, valid))
    feeds = {given.name: probes.get(given.name, probes.get("")) for given in model.graph.input}  # "" was renamed
    with np.errstate(all="ignore"):
        theirs: Any = ReferenceEvaluator(model).run(list(outputs.values()), feeds)
    errors = [
        np.nan_to_num(abs(ours.floats([name]).reshape(result.shape) - result)).max()
        for name, result in zip(outputs, theirs, strict=True)
        if result.dtype.kind == "f"
    ]
    return (
        "Measured with ONNX's reference runtime over train's range, "
        f"it differs from the build by at most {max(errors, default=0):.2g}."
    )


def _probe(transform: Transform, name: str) -> Array:
    """Made-up values of one loaded column, within train's range or among its categories."""
    column, random = transform.plan.loaded[name], np.random.default_rng(list(name.encode()))
    fits = [stage.fitted[name] for stage in transform.params.stages if name in stage.fitted]
    if name in transform.plan.coverage:
        categories = transform.plan.coverage[name].known
        return random.choice(np.array(categories, float if column.kind == "number" else object), _PROBES)
    if column.kind != "number":
        return np.full(_PROBES, "text", object)
    low, high = (np.nan_to_num(np.array(fits[0].get(key) if fits else 0, float)) for key in ("min", "max"))
    if not column.is_image:
        return random.uniform(low, high, (_PROBES, *(length or 1 for length in column.shape)))
    shape = [length or 1 for length in (transform.params.written.get(name) or transform.plan.decoded[name]).shape]
    return random.uniform(low, high, (1, *shape)).astype(column.dtype)
