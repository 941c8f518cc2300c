"""A step as ONNX operators. Each stage states its own."""

from typing import TypeAlias

from zeromean.core.graph import NoOperator, side_by_side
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
        return {name: stage.onnx(graph, values[name], one.column, **one.arguments) for name, one in alone.items()}
    matrix = side_by_side(graph, [values[name] for name in step.names])
    matrix = stage.onnx(graph, matrix, as_one(step.inputs), **step.arguments)
    return {name: graph.op("Gather", matrix, number, axis=1) for number, name in enumerate(step.names)}
