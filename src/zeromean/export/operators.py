"""A step as ONNX operators. Each stage states its own."""

from typing import Any, TypeAlias

from zeromean.core.graph import NoOperator, place_among, side_by_side
from zeromean.core.stage import TableStage, ValueStage
from zeromean.export.files import refusal
from zeromean.export.graph import Graph
from zeromean.plan.selection import as_one
from zeromean.plan.step import Step

#: The name of each column's value in the graph. Missing is NaN, or empty text.
Values: TypeAlias = dict[str, str]


def translated(graph: Graph, word: str, step: Step, values: Values) -> Values:
    """The step's outputs, given its inputs."""
    stage = step.stage
    try:
        if isinstance(stage, TableStage):
            given = {name: values[name] for name in step.needed if name in values}
            return dict(zip(step.outputs, stage.onnx(graph, given, step.needed, **step.arguments), strict=True))
        if isinstance(stage, ValueStage):
            return _of_values(graph, stage, step, values)
        raise NoOperator("the graph holds only value and table stages")
    except NoOperator as error:
        raise refusal(word, "onnx", error.fact) from None


def _of_values(graph: Graph, stage: ValueStage, step: Step, values: Values) -> Values:
    if step.column.shape or step.columnwise:
        alone = {name: step.narrowed([name]) for name in step.names}
        groups = _groups(graph, step, values)
        return {
            name: stage.onnx(graph, values[name], one.column, **_arguments(graph, one, groups))
            for name, one in alone.items()
        }
    matrix = side_by_side(graph, [values[name] for name in step.names])
    matrix = stage.onnx(graph, matrix, as_one(step.inputs), **step.arguments)
    return {name: graph.op("Gather", matrix, number, axis=1) for number, name in enumerate(step.names)}


def _groups(graph: Graph, step: Step, values: Values) -> str:
    """Each row's entry in the parameters, if they differ by group."""
    if (grouping := step.grouping) is None:
        return ""
    return place_among(graph, values[grouping.key], step.reads[grouping.key], grouping.groups.to_pylist())


def _arguments(graph: Graph, step: Step, groups: str) -> dict[str, Any]:
    if step.grouping is None:
        return step.arguments
    row_shape = (*[1] * (len(step.column.shape) - 1), -1) if step.column.shape else ()
    tables = step.grouping.fitted.items()
    return {name: graph.op("Gather", table.reshape(len(table), *row_shape), groups) for name, table in tables}
