"""Adds a step to an ONNX graph, through the `onnx` method of its stage."""

from typing import Any, TypeAlias

from zeromean.core.graph import NoOperator, index_among, side_by_side
from zeromean.core.stage import TableStage, ValueStage
from zeromean.export.graph import Graph
from zeromean.export.targets import refusal
from zeromean.plan.selection import as_one
from zeromean.plan.step import Step

#: The name of each column's value in the graph. Missing is NaN, or empty text.
Values: TypeAlias = dict[str, str]


def add_step(graph: Graph, word: str, step: Step, values: Values) -> Values:
    """Returns the values of the step's outputs. `word` names the stage in an error."""
    stage = step.stage
    try:
        if isinstance(stage, TableStage):
            given = {name: values[name] for name in step.needed if name in values}
            return dict(zip(step.outputs, stage.onnx(graph, given, step.needed, **step.arguments), strict=True))
        if isinstance(stage, ValueStage):
            return _add_value_step(graph, stage, step, values)
        raise NoOperator("the graph holds only value and table stages")
    except NoOperator as error:
        raise refusal(word, "onnx", error.fact) from None


def _add_value_step(graph: Graph, stage: ValueStage, step: Step, values: Values) -> Values:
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
    """The value that holds each row's group number, if the parameters differ by group."""
    grouping = step.grouping
    if grouping is None:
        return ""
    return index_among(graph, values[grouping.key], step.reads[grouping.key], grouping.groups.to_pylist())


def _arguments(graph: Graph, step: Step, groups: str) -> dict[str, Any]:
    if step.grouping is None:
        return step.arguments
    row_shape = (*[1] * (len(step.column.shape) - 1), -1) if step.column.shape else ()
    tables = step.grouping.fitted.items()
    return {name: graph.op("Gather", table.reshape(len(table), *row_shape), groups) for name, table in tables}
