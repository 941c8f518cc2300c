"""Each built-in stage as ONNX operators."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from zeromean.core.stage import divisor
from zeromean.export.files import refusal
from zeromean.export.graph import Graph
from zeromean.plan.step import Step
from zeromean.summaries import vocabulary

#: The name of each column's value in the graph. Missing is NaN, or empty text.
Values: TypeAlias = dict[str, str]


def translated(graph: Graph, word: str, step: Step, values: Values) -> Values:
    """The step's outputs, given its inputs."""
    stage: Any = step.stage
    kind = None if word.endswith(".py") else type(stage).__name__
    if kind in _TABLE_STAGES:
        return _TABLE_STAGES[kind](graph, step, values)
    if kind not in _VALUE_STAGES:
        raise refusal(word, "onnx", "the graph holds only built-in value and table stages")
    if step.column.shape:
        return {name: _VALUE_STAGES[kind](graph, step, values[name], **step.arguments) for name in step.names}
    if step.columnwise:
        alone = {name: step.narrowed([name]) for name in step.names}
        return {name: _VALUE_STAGES[kind](graph, own, values[name], **own.arguments) for name, own in alone.items()}
    matrix = _VALUE_STAGES[kind](graph, step, _side_by_side(graph, step, values))
    return {name: graph.op("Gather", matrix, at, axis=1) for at, name in enumerate(step.names)}


def _side_by_side(graph: Graph, step: Step, values: Values) -> str:
    return graph.op("Concat", *(graph.op("Unsqueeze", values[name], [1]) for name in step.names), axis=1)


def _to_unit_range(graph: Graph, step: Step, x: str, low: Any, high: Any) -> str:
    return graph.op("Div", graph.op("Sub", x, low), divisor(high - low))


def _clip(graph: Graph, step: Step, x: str, low: Any, high: Any) -> str:
    """Runtimes disagree on what Clip makes of NaN."""
    x = graph.op("Where", graph.op("Less", x, low), low, x)
    return graph.op("Where", graph.op("Greater", x, high), high, x)


def _log1p(graph: Graph, step: Step, x: str) -> str:
    """ONNX has only Log. Kahan's factor restores the digits of a small x that 1 + x rounds away."""
    rounded = graph.op("Add", x, 1.0)
    factor = graph.op("Div", x, graph.op("Sub", rounded, 1.0))
    return graph.op("Where", graph.op("Equal", rounded, 1.0), x, graph.op("Mul", graph.op("Log", rounded), factor))


def _normalize(graph: Graph, step: Step, x: str, center: Any = None, scale: Any = None) -> str:
    stage: Any = step.stage
    if not step.columnwise:
        center, scale = _of_sample(graph, stage, x, [1, 2, 3] if step.column.is_image else [1])
        scale = graph.op("Where", graph.op("Equal", scale, 0.0), 1.0, scale)
    result, (low, high) = graph.op("Div", graph.op("Sub", x, center), scale), map(float, stage.range)
    return result if (low, high) == (0, 1) else graph.op("Add", graph.op("Mul", result, high - low), low)


def _of_sample(graph: Graph, stage: Any, x: str, axes: list[int]) -> tuple[Any, str]:
    """Each sample's own centre and scale, over the values that it has."""

    def reduced(kind: str, values: str, neutral: float = 0.0) -> str:
        return graph.op(f"Reduce{kind}", graph.fill(values, neutral), axes)

    def average(values: str) -> str:
        return graph.op("Div", reduced("Sum", values), reduced("Sum", graph.cast(graph.op("Equal", x, x))))

    method = stage.norm if stage.method == "unit-length" else stage.method
    if method == "robust":
        raise refusal("normalize", "onnx", "it has no quantiles for `per: sample`")
    if method in ("max", "max-abs", "l1"):
        return 0.0, reduced("Sum" if method == "l1" else "Max", graph.op("Abs", x))
    if method == "l2":
        return 0.0, graph.op("Sqrt", reduced("Sum", graph.op("Mul", x, x)))
    low, high = reduced("Min", x, np.inf), reduced("Max", x, -np.inf)
    if method == "min-max":
        return low, graph.op("Sub", high, low)
    mean = graph.op("Add", low, average(graph.op("Sub", x, low)))  # exact for a constant sample
    if method == "mean":
        return mean, graph.op("Sub", high, low)
    centred = graph.op("Sub", x, mean)
    return mean, graph.op("Sqrt", average(graph.op("Mul", centred, centred)))


def _text(text: str) -> Any:
    return np.array([text], object)


def _encode(graph: Graph, step: Step, values: Values) -> Values:
    [name], categories = step.names, step.arguments["categories"]
    codes = vocabulary.codes(categories, getattr(step.stage, "same_as", None))
    x, is_number = values[name], step.column.kind == "number"
    missing = graph.op("IsNaN", x) if is_number else graph.op("Equal", x, _text(""))
    spellings = np.array(list(codes), float if is_number else object)
    matches = graph.cast(graph.op("Equal", graph.op("Unsqueeze", x, [1]), spellings))
    code = graph.op("Sub", graph.op("MatMul", matches, np.add(list(codes.values()), 1.0)), 1.0)
    is_ordinal = name in step.outputs
    results = (
        [code] if is_ordinal else [graph.cast(graph.op("Equal", code, float(at))) for at in range(len(categories))]
    )
    if "" not in codes:
        results = [graph.op("Where", missing, np.nan, result) for result in results]
    return dict(zip(step.outputs, results, strict=True))


def _mark_missing(graph: Graph, step: Step, values: Values) -> Values:
    flag = graph.cast(graph.op("IsNaN", values[step.names[0]]))
    return {name: values[name] if name in step.inputs else flag for name in step.outputs}


def _fill_text(graph: Graph, step: Step, values: Values) -> Values:
    [name], filler = step.names, _text(step.arguments["fill"] or "")
    return {name: graph.op("Where", graph.op("Equal", values[name], _text("")), filler, values[name])}


_VALUE_STAGES: dict[str | None, Callable[..., str]] = {
    "ToUnitRange": _to_unit_range,
    "Normalize": _normalize,
    "Clip": _clip,
    "Log1p": _log1p,
    "Impute": lambda graph, step, x, fill: graph.fill(x, fill),
}
_TABLE_STAGES: dict[str | None, Callable[[Graph, Step, Values], Values]] = {
    "Encode": _encode,
    "_EncodeTarget": _encode,
    "_MarkMissing": _mark_missing,
    "_FillText": _fill_text,
    "Stack": lambda graph, step, values: dict.fromkeys(step.outputs, _side_by_side(graph, step, values)),
}
