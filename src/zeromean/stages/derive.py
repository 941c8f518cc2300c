from typing import Annotated, Self

import numpy as np
from msgspec import Meta, structs

from zeromean.core.batch import Batch, Cells
from zeromean.core.graph import Graph
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Derivation, DerivingStage, about
from zeromean.stages._expression import parsed


class Derive(DerivingStage, frozen=True):
    """Compute columns from expressions, in the order written, as in `derive: {density: people / area}`."""

    rest = "expressions"

    expressions: Annotated[
        dict[Annotated[str, Meta(min_length=1)], str],
        about("Each new or replaced column, with its expression. Write them directly under `derive`."),
    ]

    def __post_init__(self) -> None:
        if not self.expressions:
            raise ValueError("needs a name and an expression, as in `derive: {density: people / area}`.")
        for name, text in self.expressions.items():
            if not parsed(text).columns:
                raise ValueError(
                    f"the expression for {name!r} reads no column. Put a name with spaces or signs in backticks."
                )

    def derivations(self) -> list[Derivation]:
        return [_Assignment(name=name, text=text) for name, text in self.expressions.items()]

    def formula(self) -> str:
        return "; ".join(derivation.formula() for derivation in self.derivations())


class _Assignment(Derivation, frozen=True, kw_only=True):
    text: str
    #: Whether it adds a column that comes from one target alone. A model's predictions of it then give that target.
    transforms_target: bool = False

    def bound(self, schema: Schema) -> Self:
        text = parsed(self.text).with_class_numbers(schema)
        roles = [schema[name].role if name in schema else None for name in self.uses()]
        return structs.replace(self, text=text, transforms_target=self.name not in schema and roles == ["target"])

    def uses(self) -> tuple[str, ...]:
        return parsed(self.text).columns

    def result(self, schema: Schema) -> Column:
        column = parsed(self.text).check(schema)
        used, replaced = [schema[name] for name in self.uses()], schema.get(self.name)
        if replaced is not None and (replaced.role == "id" or replaced.shape):
            raise ValueError(f"cannot replace {self.name!r}, which is the id or a tensor. Choose a new name.")
        is_target = replaced is not None and replaced.role == "target"
        if any(source.role == "target" for source in used):
            if replaced is not None and not is_target:
                raise ValueError(f"would put the target into the feature {self.name!r}. Choose a new name.")
            # As a feature it would leak the target, and new rows would not have it.
            is_target = True
        is_scaled = column.dtype == "bool" or (column.kind == "number" and any(source.scaled for source in used))
        return column.but(role="target" if is_target else column.role, scaled=is_scaled)

    def apply(self, batch: Batch) -> Batch:
        return Batch({self.name: parsed(self.text).evaluate(batch)})

    def invertible(self) -> bool:
        return (self.uses() == (self.name,) or self.transforms_target) and parsed(self.text).is_invertible

    def invert(self, batch: Batch, columns: Schema) -> dict[str, Cells]:
        return {self.uses()[0]: parsed(self.text).invert(np.ravel(batch.floats([self.name])))}

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema) -> list[str]:
        return [parsed(self.text).onnx(graph, values, columns)]

    def formula(self) -> str:
        return f"{self.name} = {self.text}"
